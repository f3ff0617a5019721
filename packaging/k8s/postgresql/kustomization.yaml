# Any number of daemons on one PostgreSQL queue. First create the Secret that they read:
#   kubectl create secret generic gmpd-store --from-file=password=FILE \
#       --from-literal=url=postgresql://gmpd@HOST:5432/DATABASE
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../statefulset
  - disruption-budget.yaml
patches:
  - path: deployment.yaml
    target: {kind: StatefulSet, name: gmpd}
    options: {allowKindChange: true}
