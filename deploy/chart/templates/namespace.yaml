{{- if ne .Release.Namespace (include "berth.namespace" .) }}
apiVersion: v1
kind: Namespace
metadata:
  name: {{ include "berth.namespace" . }}
  labels:
    app.kubernetes.io/name: berth
    pod-security.kubernetes.io/enforce: restricted
{{- end }}
