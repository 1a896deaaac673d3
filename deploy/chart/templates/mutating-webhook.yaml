{{- if .Values.webhooks.mutating }}
# No caBundle or path here: Berth sets them, so that this file never changes.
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
  # Gives a Binding the uid of its pod, so that it cannot bind another pod of that name than the one that is judged.
  - name: mutate-bindings.berth.berth-system.svc
    {{- include "berth.webhookFields" (dict "root" . "path" "/mutate") | nindent 4 }}
    matchConditions:
      - name: not-the-schedulers-binding
        expression: >-
          !(request.userInfo.username in ['system:kube-scheduler', 'system:serviceaccount:kube-system:kube-scheduler'])
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources:
          - pods/binding
          - bindings
{{- end }}
