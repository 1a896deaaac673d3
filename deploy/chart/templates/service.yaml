apiVersion: v1
kind: Service
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  {{- $annotations := dict }}
  {{- if eq .Values.certificates.source "openshift" }}
  {{- $annotations = dict "service.beta.openshift.io/serving-cert-secret-name" "berth-serving" }}
  {{- end }}
  {{- include "berth.metadata" (dict "root" . "annotations" $annotations) | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: berth
  ports:
    - name: https
      port: 443
      targetPort: https
