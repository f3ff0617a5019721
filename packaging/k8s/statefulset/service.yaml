apiVersion: v1
kind: Service
metadata:
  name: gmpd
  labels:
    app.kubernetes.io/name: gmpd
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: gmpd
  ports:
    - name: http
      port: 9464
      targetPort: http
