apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: gmpd
  labels:
    app.kubernetes.io/name: gmpd
spec:
  serviceName: gmpd
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: gmpd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gmpd
    spec:
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: gmpd
          image: gmpd
          imagePullPolicy: IfNotPresent
          ports:
            - name: http
              containerPort: 9464
          resources:
            requests:
              cpu: 500m
              memory: 256Mi
            limits:
              cpu: 1500m
              memory: 512Mi
          # Recovering a large queue may take a while.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: state, mountPath: /var/lib/gmpd}
            - {name: config, mountPath: /etc/gmpd, readOnly: true}
            - {name: run, mountPath: /run/gmpd}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: config
          configMap:
            name: gmpd
        - name: run
          emptyDir: {}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: state
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 1Gi
