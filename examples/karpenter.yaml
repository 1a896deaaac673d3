# The Job asks for a processor that its pool does not offer. No cluster is needed to see that.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: batch}
spec:
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      requirements:
        - {key: kubernetes.io/arch, operator: In, values: [amd64]}
        - {key: karpenter.sh/capacity-type, operator: In, values: [spot]}
  limits: {cpu: 100}
---
apiVersion: batch/v1
kind: Job
metadata: {name: resize, namespace: shop}
spec:
  template:
    spec:
      restartPolicy: Never
      nodeSelector:
        karpenter.sh/nodepool: batch
        kubernetes.io/arch: arm64
      containers: [{name: resize, image: example.com/resize:1}]
