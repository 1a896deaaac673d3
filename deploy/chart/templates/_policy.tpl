{{/* The policies in the order in which Berth lays them, as JSON: `policies`, each with its `source` and `document`. */}}
{{- define "berth.policies" -}}
{{- $layerOfFile := dict }}
{{- range $name, $_ := .Values.policyLayers }}
{{- $_ := set $layerOfFile (printf "%s.yaml" $name) $name }}
{{- end }}
{{- $policies := list }}
{{- range $_, $name := $layerOfFile }}
{{- $source := printf "policyLayers.%s" $name }}
{{- $isEmpty := true }}
{{- range regexSplit `(?m)^(---|\.\.\.|%.*)(\s|$)` (get $.Values.policyLayers $name) -1 }}
{{- $document := fromYaml . }}
{{- if $document.Error }}
{{- fail (printf "%s is not a policy file (pass it with --set-file): %s" $source $document.Error) }}
{{- end }}
{{- $isEmpty = and $isEmpty (empty $document) }}
{{- /* Berth passes over tests, and over the Kubernetes objects that they use. */}}
{{- $kind := $document.kind | default "Policy" | toString }}
{{- $isBerths := or (eq $kind "Policy") (hasPrefix "berth" ($document.apiVersion | default "berth" | toString)) }}
{{- if and $document $isBerths (ne $kind "PolicyTest") }}
{{- $policies = append $policies (dict "source" $source "document" $document) }}
{{- end }}
{{- end }}
{{- if $isEmpty }}
{{- fail (printf "%s holds no policy" $source) }}
{{- end }}
{{- end }}
{{- $own := dict "apiVersion" "berth/v1" "kind" "Policy" "spec" (.Values.policy | default dict) }}
{{- toJson (dict "policies" (append $policies (dict "source" "policy" "document" $own))) }}
{{- end }}

{{/* What the policies together say at a path in their `spec`. It takes a dict of `root`, `path` and `default`. */}}
{{- define "berth.policySetting" -}}
{{- $setting := .default }}
{{- range (include "berth.policies" .root | fromJson).policies }}
{{- $found := .document.spec }}
{{- range $.path }}
{{- $found = get (kindIs "map" $found | ternary $found dict) . }}
{{- end }}
{{- if or $found (kindIs "bool" $found) }}
{{- $setting = $found }}
{{- end }}
{{- end }}
{{- $setting }}
{{- end }}

{{- define "berth.maxAction" -}}
{{- include "berth.policySetting" (dict "root" . "path" (list "maxAction") "default" "deny") }}
{{- end }}

{{/* "true" if the pod of `berth doctor` is sure to be denied. Any override of its rule might be the one for that pod. */}}
{{- define "berth.deniesTheTestPod" -}}
{{- include "berth.checkPolicies" . }}
{{- $rule := "affinity-unsatisfiable" }}
{{- $actions := list (include "berth.maxAction" .) }}
{{- $actions = append $actions (include "berth.policySetting" (dict "root" . "path" (list "rules" $rule) "default" "deny")) }}
{{- range (include "berth.policies" . | fromJson).policies }}
{{- range (.document.spec).overrides }}
{{- $actions = append $actions (get (.rules | default dict) $rule | default "deny") }}
{{- end }}
{{- end }}
{{- if not (without $actions "deny") }}true{{ end }}
{{- end }}

{{/* Fails the render for a policy of the wrong form, or one that could not take effect. */}}
{{- define "berth.checkPolicies" -}}
{{- $schema := .Files.Get "files/policy.schema.json" | fromJson }}
{{- $policies := (include "berth.policies" . | fromJson).policies }}
{{- include "berth.addCustomRules" (dict "policies" $policies "definitions" $schema.definitions) }}
{{- range $policies }}
{{- $start := dict "value" .document "schema" $schema "path" (printf "%s: " .source) }}
{{- if eq .source "policy" }}
{{- $start = dict "value" .document.spec "schema" $schema.definitions.Spec "path" "policy." }}
{{- end }}
{{- include "berth.checkForm" (set $start "definitions" $schema.definitions) }}
{{- end }}
{{- if not .Values.webhooks.mutating }}
{{- if include "berth.policySetting" (dict "root" . "path" (list "podDefaults") "default" "") }}
{{- fail "the policy has podDefaults, but webhooks.mutating is false" }}
{{- end }}
{{- /* These are on by default, so a layer that only restates the defaults has them. */}}
{{- $mutations := $schema.definitions.Mutations.properties }}
{{- range $id, $_ := omit $mutations "namespace-selector" "namespace-tolerations" "avoid-control-plane" "pin-local-data" "pod-defaults" }}
{{- if eq (include "berth.policySetting" (dict "root" $ "path" (list "mutations" $id) "default" false)) "true" }}
{{- fail (printf "the policy switches on the mutation %s, but webhooks.mutating is false" $id) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}

{{/* The schema takes any id for a rule. This narrows its `definitions` to the built-in ones and those of `policies`. */}}
{{- define "berth.addCustomRules" -}}
{{- range $ids := list .definitions.Rules .definitions.Accept }}
{{- range $.policies }}
{{- $rules := get (kindIs "map" .document.spec | ternary .document.spec dict) "customRules" }}
{{- range kindIs "slice" $rules | ternary $rules list }}
{{- if kindIs "map" . }}
{{- $_ := set $ids.properties (toString .id) $ids.additionalProperties }}
{{- end }}
{{- end }}
{{- end }}
{{- $_ := set $ids "additionalProperties" false }}
{{- end }}
{{- end }}

{{/*
Holds the shape, the keys and the fixed words of a `value` against a JSON `schema`. Helm can do that only for values,
and a layer is text. It also takes the schema's `definitions`, and the value's `path`, which ends in a separator. With
`isChoice`, the schema is one of several, and the value may have another's shape.
*/}}
{{- define "berth.checkForm" -}}
{{- $value := .value }}
{{- $schema := .schema }}
{{- $parts := concat ($schema.allOf | default list) ($schema.anyOf | default list) }}
{{- with get $schema "$ref" }}
{{- $parts = append $parts (get $.definitions (base .)) }}
{{- end }}
{{- range $parts }}
{{- $part := dict "value" $value "schema" . "path" $.path "isChoice" (or $.isChoice $schema.anyOf) }}
{{- include "berth.checkForm" (set $part "definitions" $.definitions) }}
{{- end }}

{{- $types := kindIs "string" $schema.type | ternary (list $schema.type) ($schema.type | default list) }}
{{- $choices := $schema.enum }}
{{- if has "boolean" $types }}
{{- $choices = has "null" $types | ternary (list true false nil) (list true false) }}
{{- end }}
{{- if and $choices (not (has $value $choices)) }}
{{- fail (printf "%s is %s, but must be one of: %s" (trimSuffix "." .path) (toJson $value) (join ", " $choices)) }}
{{- end }}

{{- if and $types (not .isChoice) (not (kindIs "invalid" $value)) }}
{{- $agreesOnMap := eq (kindIs "map" $value) (has "object" $types) }}
{{- $agreesOnList := eq (kindIs "slice" $value) (has "array" $types) }}
{{- if not (and $agreesOnMap $agreesOnList) }}
{{- fail (printf "%s must be of the type %s" (trimSuffix "." .path) (first $types)) }}
{{- end }}
{{- end }}

{{- if and $schema.items (kindIs "slice" $value) }}
{{- range $index, $item := $value }}
{{- $path := printf "%s[%d]." (trimSuffix "." $.path) $index }}
{{- include "berth.checkForm" (dict "value" $item "schema" $schema.items "definitions" $.definitions "path" $path) }}
{{- end }}
{{- end }}

{{- if and $schema.properties (kindIs "map" $value) }}
{{- range $key, $field := $value }}
{{- if hasKey $schema.properties $key }}
{{- $inner := dict "value" $field "schema" (get $schema.properties $key) "path" (printf "%s%s." $.path $key) }}
{{- include "berth.checkForm" (set $inner "definitions" $.definitions) }}
{{- else if kindIs "bool" $schema.additionalProperties }}
{{- fail (printf "%s%s is not a key that Berth knows" $.path $key) }}
{{- end }}
{{- end }}
{{- range $schema.required }}
{{- if not (hasKey $value .) }}
{{- fail (printf "%s%s is missing" $.path .) }}
{{- end }}
{{- end }}
{{- end }}
{{- end }}
