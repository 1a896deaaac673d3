{{- if eq .Values.certificates.source "berth" }}
# Only needed while Berth makes its own certificates.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-certificates
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-certificates
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-certificates
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: {{ include "berth.namespace" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-certificates
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
rules:
  # RBAC cannot limit `create` to a name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [berth-tls]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-certificates
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: berth-certificates
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: {{ include "berth.namespace" . }}
{{- end }}
