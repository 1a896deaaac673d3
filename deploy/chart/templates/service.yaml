apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  labels:
    app.kubernetes.io/name: berth
  {{- if eq .Values.certificates.source "openshift" }}
  annotations:
    service.beta.openshift.io/serving-cert-secret-name: berth-serving
  {{- end }}
spec:
  selector:
    app.kubernetes.io/name: berth
  ports:
    - name: https
      port: 443
      targetPort: https
