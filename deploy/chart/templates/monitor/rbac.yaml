{{- if (.Values.monitor).enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-monitor
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.monitorMetadata" (dict "root" .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-monitor
  {{- include "berth.monitorMetadata" (dict "root" .) | nindent 2 }}
rules:
  {{- range include "berth.factRules" . | fromYamlArray }}
  - {{ toJson (set . "verbs" (list "list")) }}
  {{- end }}
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list]
  {{- if not .Values.monitor.allowAnonymous }}
  # To ask who a caller is, and whether they may read the metrics. Neither stores anything.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-monitor
  {{- include "berth.monitorMetadata" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth-monitor
subjects:
  - kind: ServiceAccount
    name: berth-monitor
    namespace: {{ include "berth.namespace" . }}
---
# What a scraper needs. The role of most installations of Prometheus has it already.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-monitor-reader
  {{- include "berth.monitorMetadata" (dict "root" .) | nindent 2 }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}
