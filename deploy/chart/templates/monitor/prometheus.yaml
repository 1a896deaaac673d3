{{- if and (.Values.monitor).enabled .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: berth-monitor
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.monitorMetadata" (dict "root" . "labels" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: berth-monitor
  endpoints:
    - port: https
      scheme: https
      path: /metrics
      # Without this, every finding would get the monitor's own namespace.
      honorLabels: true
      {{- with .Values.serviceMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- if .Values.monitor.tokenSecret }}
      authorization:
        credentials: {name: {{ quote .Values.monitor.tokenSecret }}, key: token}
      {{- else if not .Values.monitor.allowAnonymous }}
      bearerTokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
      {{- end }}
      {{- include "berth.scrapeTLS" . | nindent 6 }}
{{- end }}
{{- if and (.Values.monitor).enabled .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: berth-monitor
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.monitorMetadata" (dict "root" . "labels" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "files/monitor-alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
