apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: gmpd
spec:
  secretTargetRef:
    - {parameter: connection, name: gmpd-scaler, key: connection}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: gmpd
spec:
  scaleTargetRef:
    name: gmpd
  # With no daemon, nothing would notice that a delayed or scheduled job is due.
  minReplicaCount: 1
  maxReplicaCount: 20
  triggers:
    - type: postgresql
      # The query asks the database once for the whole cluster. Summing the pods' metrics would count the
      # backlog once per pod. Running jobs are included so that busy pods are not taken away.
      metricType: AverageValue
      metadata:
        query: SELECT ready + running FROM gmpd.backlog
        targetQueryValue: "24" # jobs for each pod: four times what it runs at once
      authenticationRef:
        name: gmpd
