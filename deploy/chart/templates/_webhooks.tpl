{{/* The labels and annotations of both webhook configurations. */}}
{{- define "berth.webhookMetadata" -}}
{{- $annotations := .Values.webhooks.annotations | default dict | deepCopy }}
{{- if eq .Values.certificates.source "cert-manager" }}
{{- $_ := set $annotations "cert-manager.io/inject-ca-from" (printf "%s/berth" (include "berth.namespace" .)) }}
{{- else if eq .Values.certificates.source "openshift" }}
{{- $_ := set $annotations "service.beta.openshift.io/inject-cabundle" "true" }}
{{- end }}
{{- include "berth.metadata" (dict "root" . "annotations" $annotations) }}
{{- end }}

{{/*
Some text if the installed webhooks have no secret in their paths. The replicas that are running then know no other path,
so an upgrade must leave it to the new ones to change it.
*/}}
{{- define "berth.hasPlainPaths" -}}
{{- if .Release.IsUpgrade }}
{{- $installed := lookup "admissionregistration.k8s.io/v1" "ValidatingWebhookConfiguration" "" "berth" }}
{{- range $installed.webhooks }}
{{- if eq ((.clientConfig.service).path | default "") "/validate" }}true{{ end }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the webhooks have in common. It takes a dict of `root`, `path`, and perhaps a `failurePolicy` of its own. */}}
{{- define "berth.webhookFields" -}}
{{- $values := .root.Values }}
{{- $namespace := include "berth.namespace" .root -}}
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .failurePolicy | default $values.failurePolicy }}
timeoutSeconds: {{ $values.timeoutSeconds }}
clientConfig:
  service:
    name: berth
    namespace: {{ $namespace }}
    {{- if or (not $values.webhooks.managed) (include "berth.hasPlainPaths" .root) }}
    path: {{ .path }}
    {{- end }}
    port: 443
# Whatever else is selected, Berth must never stand in the way of its own pods or of kube-system's.
namespaceSelector:
  {{- with ($values.webhooks.namespaceSelector).matchLabels }}
  matchLabels: {{ toJson . }}
  {{- end }}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ concat (list "kube-system" $namespace) ($values.exemptNamespaces | default list) | toJson }}
    {{- range ($values.webhooks.namespaceSelector).matchExpressions }}
    - {{ toJson . }}
    {{- end }}
{{- with $values.webhooks.objectSelector }}
objectSelector: {{ toJson . }}
{{- end }}
{{- end }}
