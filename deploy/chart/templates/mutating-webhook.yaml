{{- if include "berth.mutates" . }}
# No caBundle here: Berth sets it, so that this file never changes.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: berth
  {{- include "berth.webhookMetadata" . | nindent 2 }}
webhooks:
  - name: mutate.berth.berth-system.svc
    {{- include "berth.webhookFields" (dict "root" . "path" "/mutate") | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources:
          - pods
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources:
          - namespaces
          - namespaces/status
          - namespaces/finalize
{{- end }}
