{{/* The webhooks leave this namespace out, so it must never be `default`, where tenants' pods land too. */}}
{{- define "berth.namespace" -}}
{{- if eq .Release.Namespace "default" }}berth-system{{ else }}{{ .Release.Namespace }}{{ end }}
{{- end }}

{{/* "true", or nothing. A trial run leaves the guard out, so that it also ends while no replica is there to end it. */}}
{{- define "berth.guardsSelectors" -}}
{{- $isEnforcing := eq (include "berth.maxAction" .) "deny" }}
{{- if and $isEnforcing .Values.webhooks.mutating .Values.webhooks.managed }}true{{ end }}
{{- end }}

{{/* The `image` and `imagePullPolicy` of a container. */}}
{{- define "berth.image" -}}
{{- with .Values.image -}}
{{- if .digest -}}
image: {{ printf "%s@%s" .repository .digest | quote }}
{{- else -}}
image: {{ printf "%s:%s" .repository (include "berth.text" (.tag | default $.Chart.AppVersion)) | quote }}
{{- end }}
{{- with .pullPolicy }}
imagePullPolicy: {{ . }}
{{- end }}
{{- end }}
{{- end }}

{{/* What the pods of the Deployment and of the test have in common. Both pass the restricted profile. */}}
{{- define "berth.podFields" -}}
enableServiceLinks: false
nodeSelector: {{ toJson .Values.nodeSelector }}
{{- with .Values.tolerations }}
tolerations: {{ toJson . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{ toJson . }}
{{- end }}
# No user is named, so that OpenShift can assign one.
securityContext:
  runAsNonRoot: true
  seccompProfile:
    type: RuntimeDefault
{{- end }}

{{- define "berth.containerSecurity" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
{{- end }}

{{/* The Secret that has the serving certificate. */}}
{{- define "berth.servingSecret" -}}
{{- eq .Values.certificates.source "berth" | ternary "berth-tls" "berth-serving" }}
{{- end }}

{{/* How Prometheus verifies that certificate. */}}
{{- define "berth.scrapeTLS" -}}
tlsConfig:
  serverName: berth.{{ include "berth.namespace" . }}.svc
  ca:
    {{- if eq .Values.certificates.source "openshift" }}
    configMap: {name: openshift-service-ca.crt, key: service-ca.crt}
    {{- else }}
    secret: {name: {{ include "berth.servingSecret" . }}, key: ca.crt}
    {{- end }}
{{- end }}

{{/* The metadata of one of the monitor's objects. It takes a dict of `root`, and of any `labels` more. */}}
{{- define "berth.monitorMetadata" -}}
{{- /* By this label the webhook's Service, budget and replicas tell its pods from the monitor's. */}}
{{- $labels := merge (dict "app.kubernetes.io/name" "berth-monitor") (.labels | default dict) }}
{{- include "berth.metadata" (dict "root" .root "labels" $labels "annotations" .annotations) }}
{{- end }}

{{/* A string, number or boolean as it was written. Go would print 20250101 as 2.0250101e+07. */}}
{{- define "berth.text" -}}
{{- kindIs "string" . | ternary . (toJson .) }}
{{- end }}

{{/* Merges a list of maps, of which the last wins. `--set` makes numbers and booleans, but metadata takes only text. */}}
{{- define "berth.mergedText" -}}
{{- $merged := dict }}
{{- range . }}
{{- range $key, $value := . }}
{{- $_ := set $merged $key (include "berth.text" $value) }}
{{- end }}
{{- end }}
{{- with $merged }}{{ toYaml . }}{{ end }}
{{- end }}

{{/* The labels and annotations of an object. It takes a dict of `root`, and of any `labels` and `annotations` more. */}}
{{- define "berth.metadata" -}}
{{- $root := .root }}
{{- $standard := dict
  "app.kubernetes.io/name" "berth"
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_" | trunc 63 | trimAll "-_.")
-}}
labels:
  {{- include "berth.mergedText" (list $standard $root.Values.commonLabels .labels) | nindent 2 }}
{{- with include "berth.mergedText" (list $root.Values.commonAnnotations .annotations) }}
annotations:
  {{- . | nindent 2 }}
{{- end }}
{{- end }}
