# The pods are those of the StatefulSet, with nothing left to keep on a volume.
- {op: replace, path: /kind, value: Deployment}
- {op: remove, path: /spec/serviceName}
- {op: remove, path: /spec/volumeClaimTemplates}
- {op: replace, path: /spec/replicas, value: 2}
- op: add
  path: /spec/strategy
  value:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
- op: add
  path: /spec/template/spec/containers/0/env
  value:
    - name: GMPD_STORE
      valueFrom:
        secretKeyRef: {name: gmpd-store, key: url}
    - name: GMPD_STORE_PASSWORD_FILE
      value: /run/secrets/gmpd-store/password
- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: {name: store, mountPath: /run/secrets/gmpd-store, readOnly: true}
- op: add
  path: /spec/template/spec/volumes/-
  value:
    name: store
    secret: {secretName: gmpd-store, defaultMode: 0440}
- op: add
  path: /spec/template/spec/volumes/-
  value: {name: state, emptyDir: {}}
