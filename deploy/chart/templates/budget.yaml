apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: berth
  namespace: {{ include "berth.namespace" . }}
  labels:
    app.kubernetes.io/name: berth
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: berth
