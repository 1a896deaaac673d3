{{- if .Values.webhooks.managed }}
# For --manage-webhooks.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-webhooks
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [get, patch]
  # To find a configuration of your own that calls Berth at /validate or /mutate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-webhooks
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-webhooks
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: {{ include "berth.namespace" . }}
{{- end }}
