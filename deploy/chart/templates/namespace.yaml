{{- if ne .Release.Namespace (include "berth.namespace" .) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "berth.namespace" . }}
  {{- $profile := .Values.hostNetwork | ternary "privileged" "restricted" }}
  {{- include "berth.metadata" (dict "root" . "labels" (dict "pod-security.kubernetes.io/enforce" $profile)) | nindent 2 }}
{{- end }}
