{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      tlsConfig:
        serverName: berth.{{ include "berth.namespace" . }}.svc
        ca:
          {{- if eq .Values.certificates.source "openshift" }}
          configMap: {name: openshift-service-ca.crt, key: service-ca.crt}
          {{- else if eq .Values.certificates.source "cert-manager" }}
          secret: {name: berth-serving, key: ca.crt}
          {{- else }}
          secret: {name: berth-tls, key: ca.crt}
          {{- end }}
{{- end }}
