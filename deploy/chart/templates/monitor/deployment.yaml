{{- if (.Values.monitor).enabled }}
{{- $monitor := .Values.monitor }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth-monitor
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.monitorMetadata" (dict "root" .) | nindent 2 }}
spec:
  # A second replica would only list the cluster twice.
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: berth-monitor
  template:
    metadata:
      {{- $metadata := dict "root" . "labels" .Values.podLabels "annotations" .Values.podAnnotations }}
      {{- include "berth.monitorMetadata" $metadata | nindent 6 }}
    spec:
      serviceAccountName: berth-monitor
      {{- include "berth.podFields" . | nindent 6 }}
      containers:
        - name: monitor
          {{- include "berth.image" . | nindent 10 }}
          args:
            - monitor
            - --listen=:{{ .Values.port }}
            - --interval={{ $monitor.interval }}
            - --policy=/etc/berth/policy
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            {{- if $monitor.allowAnonymous }}
            - --allow-anonymous
            {{- end }}
            {{- range $monitor.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: https
              containerPort: {{ .Values.port }}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 5
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $monitor.resources }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: policy, mountPath: /etc/berth/policy, readOnly: true}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
      volumes:
        - name: policy
          configMap:
            name: berth-policy
        # The webhook's serving certificate, so that one CA verifies both. The CA's own key stays out.
        - name: tls
          secret:
            secretName: {{ include "berth.servingSecret" . }}
            items:
              - {key: tls.crt, path: tls.crt}
              - {key: tls.key, path: tls.key}
---
apiVersion: v1
kind: Service
metadata:
  name: berth-monitor
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.monitorMetadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    app.kubernetes.io/name: berth-monitor
  # A monitor whose passes all fail is not ready, and must still be scraped.
  publishNotReadyAddresses: true
  ports:
    - name: https
      port: 443
      targetPort: https
{{- end }}
