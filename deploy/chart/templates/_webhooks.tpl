{{/* The labels and annotations of both webhook configurations. */}}
{{- define "berth.webhookMetadata" -}}
{{- $annotations := (.Values.webhooks).annotations | default dict | deepCopy }}
{{- if eq .Values.certificates.source "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/berth" (include "berth.namespace" .)) }}
{{- else if eq .Values.certificates.source "openshift" }}
{{- $_ := set $annotations "service.beta.openshift.io/inject-cabundle" "true" }}
{{- end }}
{{- include "berth.metadata" (dict "root" . "annotations" $annotations) }}
{{- end }}

{{/* What the webhooks have in common. It takes a dict of `root` and `path`. */}}
{{- define "berth.webhookFields" -}}
{{- $values := .root.Values }}
{{- $namespace := include "berth.namespace" .root -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ $values.failurePolicy }}
timeoutSeconds: {{ $values.timeoutSeconds }}
clientConfig:
  service:
    name: berth
    namespace: {{ $namespace }}
    path: {{ .path }}
    port: 443
# Whatever else is selected, Berth must never stand in the way of its own pods or of kube-system's.
namespaceSelector:
  {{- with (($values.webhooks).namespaceSelector).matchLabels }}
  matchLabels: {{ toJson . }}
  {{- end }}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" $namespace) ($values.exemptNamespaces | default list) | toJson }}
    {{- range (($values.webhooks).namespaceSelector).matchExpressions }}
    - {{ toJson . }}
    {{- end }}
{{- with ($values.webhooks).objectSelector }}
objectSelector: {{ toJson . }}
{{- end }}
{{- end }}
