# The PostgreSQL Deployment, scaled by KEDA. KEDA reads a Secret of its own, for a role that may only SELECT
# from gmpd.backlog. It would take a file's final line break as part of the URL, hence no --from-file:
#   kubectl create secret generic gmpd-scaler --from-literal=connection="$(cat FILE_WITH_URL)"
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../postgresql
  - scaler.yaml
patches:
  # Or each apply would undo the scaling.
  - target: {kind: Deployment, name: gmpd}
    patch: |
      - {op: remove, path: /spec/replicas}
