{{- if eq .Values.certificates.source "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
spec:
  selfSigned: {}
---
# A long-lived CA of its own, so that renewing the serving certificate never changes the caBundle.
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth-ca
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
spec:
  isCA: true
  commonName: berth-ca
  duration: 87600h
  secretName: berth-ca
  privateKey: {algorithm: ECDSA, rotationPolicy: Never}
  issuerRef: {name: berth}
---
apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: berth-ca
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
spec:
  ca: {secretName: berth-ca}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  {{- include "berth.metadata" (dict "root" .) | nindent 2 }}
spec:
  dnsNames: [berth.{{ include "berth.namespace" . }}.svc]
  secretName: berth-serving
  privateKey: {algorithm: ECDSA}
  issuerRef: {name: berth-ca}
{{- end }}
