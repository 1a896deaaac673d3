{{- if and (.Values.monitor).enabled (.Values.monitor).dashboard }}
# Grafana's sidecar finds it by its label.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-monitor-dashboard
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.monitorMetadata" (dict "root" . "labels" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  berth-findings.json: {{ .Files.Get "files/monitor-dashboard.json" | toJson }}
{{- end }}
