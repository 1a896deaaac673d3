{{/* The webhooks leave this namespace out, so it must never be `default`, where tenants' pods land too. */}}
{{- define "berth.namespace" -}}
{{- if eq .Release.Namespace "default" }}berth-system{{ else }}{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "berth.caInjection" -}}
{{- if eq .Values.certificates.source "cert-manager" -}}
annotations:
  cert-manager.io/inject-ca-from: {{ include "berth.namespace" . }}/berth
{{- else if eq .Values.certificates.source "openshift" -}}
annotations:
  service.beta.openshift.io/inject-cabundle: "true"
{{- end }}
{{- end }}
