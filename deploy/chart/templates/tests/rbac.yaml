{{- /*
Helm removes all of this when the test ends. It is named like the pod, since `helm test --logs` asks for a pod of each
hook's name, and fails if there is none.
*/}}
{{- if eq .Values.tests.namespace (include "berth.namespace" .) }}
{{- fail "tests.namespace cannot be Berth's own, which the webhooks leave out" }}
{{- end }}
{{- $hook := dict
  "helm.sh/hook" "test"
  "helm.sh/hook-weight" "-1"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed"
}}
{{- $labels := dict "app.kubernetes.io/name" "berth-test" }}
{{- $metadata := include "berth.metadata" (dict "root" . "labels" $labels "annotations" $hook) }}
{{- $namespace := include "berth.namespace" . }}
{{- $target := .Values.tests.namespace | quote }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: berth-test
  namespace: {{ $namespace }}
  {{- $metadata | nindent 2 }}
---
# A dry run takes the same verb as the real thing.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-test
  namespace: {{ $target }}
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-test
  namespace: {{ $target }}
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-test}
subjects:
  - {kind: ServiceAccount, name: berth-test, namespace: {{ $namespace }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: berth-test
  namespace: {{ $namespace }}
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [services, pods, pods/proxy]
    verbs: [get, list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: berth-test
  namespace: {{ $namespace }}
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: berth-test}
subjects:
  - {kind: ServiceAccount, name: berth-test, namespace: {{ $namespace }} }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: berth-test
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations]
    resourceNames: [berth]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ $target }}]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: berth-test
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: berth-test}
subjects:
  - {kind: ServiceAccount, name: berth-test, namespace: {{ $namespace }} }
