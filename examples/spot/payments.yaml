apiVersion: apps/v1
kind: Deployment
metadata: {name: payments, namespace: shop-prod}
spec:
  replicas: 3
  selector: {matchLabels: {app: payments}}
  template:
    metadata:
      labels: {app: payments, tier: critical}
    spec:
      nodeSelector: {pool: cheap}
      containers: [{name: payments, image: example.com/payments:1}]
