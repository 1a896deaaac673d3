apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
---
# `get` is for an object that the cache may not have seen yet: a new namespace, class or claim, a pod's owner, or the
# target of an Eviction, a Binding or a Scale.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
rules:
  {{- include "berth.factRules" . | nindent 2 }}
  # To ask whether a requester may see what a finding would show. It stores nothing.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: berth
subjects:
  - kind: ServiceAccount
    name: berth
    namespace: {{ include "berth.namespace" . }}
