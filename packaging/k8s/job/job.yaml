apiVersion: batch/v1
kind: Job
metadata:
  name: gmpd-sha256
spec:
  backoffLimit: 2
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gmpd
          image: gmpd
          imagePullPolicy: IfNotPresent
          args: [run, sha256, /usr/lib/gmpd]
          resources:
            requests:
              cpu: 500m
              memory: 64Mi
            limits:
              cpu: 1500m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
