# The pool `cheap` has only spot nodes.
apiVersion: v1
kind: Node
metadata:
  name: cheap-a
  labels:
    kubernetes.io/hostname: cheap-a
    topology.kubernetes.io/zone: eu-west-1a
    karpenter.sh/capacity-type: spot
    pool: cheap
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: cheap-b
  labels:
    kubernetes.io/hostname: cheap-b
    topology.kubernetes.io/zone: eu-west-1b
    karpenter.sh/capacity-type: spot
    pool: cheap
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: steady-a
  labels:
    kubernetes.io/hostname: steady-a
    topology.kubernetes.io/zone: eu-west-1a
    karpenter.sh/capacity-type: on-demand
    pool: steady
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Node
metadata:
  name: steady-b
  labels:
    kubernetes.io/hostname: steady-b
    topology.kubernetes.io/zone: eu-west-1b
    karpenter.sh/capacity-type: on-demand
    pool: steady
status:
  allocatable: {cpu: "16", memory: 64Gi, pods: "110"}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop-prod, labels: {team: shop}}
---
apiVersion: v1
kind: Namespace
metadata: {name: guests, labels: {trust: low}}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 10000
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: payments, namespace: shop-prod}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: payments}}
