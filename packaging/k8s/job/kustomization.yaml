# One job, run by `gmpd run` with no daemon and no state.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - job.yaml
images:
  - name: gmpd
    newName: localhost/gmpd
    newTag: latest
