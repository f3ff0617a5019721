apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gmpd
  labels:
    app.kubernetes.io/name: gmpd
spec:
  maxUnavailable: 1
  # Every pod is unready while the database is away, which must not block the draining of a node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: gmpd
