apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: berth
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: berth}
  minReplicas: 2
  maxReplicas: 6
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 80}
