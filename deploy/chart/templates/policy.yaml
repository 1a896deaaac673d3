{{- include "berth.checkPolicies" . }}
# Every .yaml key is a policy layer, in name order. Berth reloads them without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-policy
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
data:
  {{- range $name, $text := .Values.policyLayers }}
  layer-{{ $name }}.yaml: {{ toJson $text }}
  {{- end }}
  policy.yaml: |
    apiVersion: berth/v1
    kind: Policy
    metadata:
      name: cluster
    {{- toYaml (dict "spec" (.Values.policy | default dict)) | nindent 4 }}
