apiVersion: v1
kind: Pod
metadata: {name: db, namespace: shop}
spec:
  containers: [{name: db, image: example.com/db:1}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}]
          - matchExpressions: [{key: kubernetes.io/os, operator: In, values: [linux]}]
