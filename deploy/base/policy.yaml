# Every .yaml key is a policy layer, in name order. Berth reloads them without a restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: berth-policy
  namespace: berth-system
  labels:
    app.kubernetes.io/name: berth
data:
  policy.yaml: |
    apiVersion: berth/v1
    kind: Policy
    metadata:
      name: cluster
    spec: {}
