{{- /* Under a name of its own, so that the Service and the budget do not take it for a replica. */}}
{{- $labels := merge (dict "app.kubernetes.io/name" "berth-test") (.Values.podLabels | default dict) }}
{{- /* It stays after the test, since a Helm before 3.18 does not print its log. */}}
{{- $hook := dict
  "helm.sh/hook" "test"
  "helm.sh/hook-delete-policy" "before-hook-creation"
  "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed"
}}
apiVersion: v1
kind: Pod
metadata:
  name: berth-test
  namespace: {{ include "berth.namespace" . }}
  {{- $annotations := merge $hook (.Values.podAnnotations | default dict) }}
  {{- include "berth.metadata" (dict "root" . "labels" $labels "annotations" $annotations) | nindent 2 }}
spec:
  serviceAccountName: berth-test
  restartPolicy: Never
  {{- include "berth.podFields" . | nindent 2 }}
  containers:
    - name: doctor
      {{- include "berth.image" . | nindent 6 }}
      args:
        - doctor
        - --namespace={{ .Values.tests.namespace }}
        {{- if include "berth.deniesTheTestPod" . }}
        - --expect-denial
        {{- end }}
      resources:
        requests: {cpu: 10m, memory: 32Mi}
        limits: {cpu: 500m, memory: 64Mi}
      {{- include "berth.containerSecurity" . | nindent 6 }}
