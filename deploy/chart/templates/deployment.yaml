{{- if and .Values.hostNetwork (eq (int .Values.port) 10250) }}
{{- fail "with hostNetwork, port cannot be 10250, which is the kubelet's" }}
{{- end }}
{{- $selector := dict "matchLabels" (dict "app.kubernetes.io/name" "berth") }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      {{- if .Values.hostNetwork }}
      # A new replica may find no node on which the port is free until an old one has gone.
      maxSurge: 0
      maxUnavailable: 1
      {{- else }}
      maxSurge: 1
      maxUnavailable: 0
      {{- end }}
  selector: {{ toJson $selector }}
  template:
    metadata:
      {{- $labels := .Values.podLabels | default dict | deepCopy }}
      {{- /* While a replica without this label runs, as in an upgrade, the webhooks keep their plain paths. */}}
      {{- if .Values.webhooks.managed }}
      {{- $_ := set $labels "berth/manages-webhooks" "true" }}
      {{- end }}
      {{- $metadata := dict "root" . "labels" $labels "annotations" .Values.podAnnotations }}
      {{- include "berth.metadata" $metadata | nindent 6 }}
    spec:
      serviceAccountName: berth
      {{- include "berth.podFields" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        {{- range .Values.topologySpreadConstraints }}
        - {{ toJson (hasKey . "labelSelector" | ternary . (merge (dict "labelSelector" $selector) .)) }}
        {{- else }}
        # Not required, so that a cluster with one node left can still run both replicas.
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - maxSkew: 1
          topologyKey: {{ . }}
          whenUnsatisfiable: ScheduleAnyway
          labelSelector: {{ toJson $selector }}
        {{- end }}
        {{- end }}
      containers:
        - name: berth
          {{- include "berth.image" . | nindent 10 }}
          args:
            - serve
            - --listen=:{{ .Values.port }}
            - --live
            - --policy=/etc/berth/policy
            - --namespace={{ include "berth.namespace" . }}
            {{- if eq .Values.certificates.source "berth" }}
            - --tls-secret=berth-tls
            {{- else }}
            - --tls-cert=/etc/berth/tls/tls.crt
            - --tls-key=/etc/berth/tls/tls.key
            {{- end }}
            {{- if .Values.webhooks.managed }}
            - --manage-webhooks
            {{- end }}
            {{- if .Values.clientCAConfigMap }}
            - --client-ca=/etc/berth/client-ca/ca.crt
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - name: https
              containerPort: {{ .Values.port }}
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          {{- include "berth.containerSecurity" . | nindent 10 }}
          volumeMounts:
            - {name: policy, mountPath: /etc/berth/policy, readOnly: true}
            {{- if not (eq .Values.certificates.source "berth") }}
            - {name: tls, mountPath: /etc/berth/tls, readOnly: true}
            {{- end }}
            {{- if .Values.clientCAConfigMap }}
            - {name: client-ca, mountPath: /etc/berth/client-ca, readOnly: true}
            {{- end }}
      volumes:
        - name: policy
          configMap:
            name: berth-policy
        {{- if not (eq .Values.certificates.source "berth") }}
        - {name: tls, secret: {secretName: berth-serving}}
        {{- end }}
        {{- with .Values.clientCAConfigMap }}
        - name: client-ca
          configMap:
            name: {{ quote . }}
        {{- end }}
