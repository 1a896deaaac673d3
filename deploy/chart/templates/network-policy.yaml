{{- if .Values.networkPolicy.enabled }}
{{- if .Values.hostNetwork }}
{{- fail "a NetworkPolicy does not apply to pods with hostNetwork; switch one of the two off" }}
{{- end }}
{{- range $name := (.Values.monitor).enabled | default false | ternary (list "berth" "berth-monitor") (list "berth") }}
{{- with $ }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" . "labels" (dict "app.kubernetes.io/name" $name)) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: {{ $name }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports:
        # The name still fits the old replicas while `port` changes. Not every network plugin resolves names.
        - {protocol: TCP, port: https}
        - {protocol: TCP, port: {{ .Values.port }} }
      {{- with .Values.networkPolicy.ingressFrom }}
      from: {{ toJson . }}
      {{- end }}
  egress:
    {{- range .Values.networkPolicy.egress }}
    - {{ toJson . }}
    {{- else }}
    # The API server, and DNS, since some clusters give pods its name and not its address. OpenShift's is on 5353.
    - ports:
        - {protocol: TCP, port: 443}
        - {protocol: TCP, port: 6443}
        - {protocol: UDP, port: 53}
        - {protocol: TCP, port: 53}
        - {protocol: UDP, port: 5353}
        - {protocol: TCP, port: 5353}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
