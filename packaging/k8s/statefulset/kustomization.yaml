# One daemon with its own SQLite queue on a volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - service.yaml
  - statefulset.yaml
configMapGenerator:
  - name: gmpd
    files:
      - gmpd.yaml
images:
  - name: gmpd
    newName: localhost/gmpd
    newTag: latest
