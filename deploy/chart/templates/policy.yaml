# Every .yaml key is a policy layer, in name order. Berth reloads them without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-policy
  namespace: {{ include "berth.namespace" . }}
  labels:
    app.kubernetes.io/name: berth
data:
  {{- range $name, $text := .Values.policyLayers }}
  layer-{{ $name }}.yaml: {{ toJson $text }}
  {{- end }}
  policy.yaml: |
    apiVersion: berth/v1
    kind: Policy
    metadata:
      name: cluster
    spec:
      {{- toYaml .Values.policy | nindent 6 }}
