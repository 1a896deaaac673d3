# What runs today, for `berth plan pull-request --base main`.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata: {name: general}
spec:
  weight: 5
  template:
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: prod}
value: 1000
---
apiVersion: v1
kind: Node
metadata:
  name: node-a
  labels: {kubernetes.io/hostname: node-a, karpenter.sh/nodepool: general}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata:
  name: node-b
  labels: {kubernetes.io/hostname: node-b, karpenter.sh/nodepool: general}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cart, namespace: shop}
spec:
  replicas: 2
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      priorityClassName: prod
      tolerations: [{key: team, value: shop}]
      containers: [{name: cart, image: example.com/cart:1, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: cart-0
  namespace: shop
  labels: {app: cart}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cart, controller: true}]
spec:
  nodeName: node-a
  priorityClassName: prod
  tolerations: [{key: team, value: shop}]
  containers: [{name: cart, image: example.com/cart:1, resources: {requests: {cpu: "1"}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: cart-1
  namespace: shop
  labels: {app: cart}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cart, controller: true}]
spec:
  nodeName: node-b
  priorityClassName: prod
  tolerations: [{key: team, value: shop}]
  containers: [{name: cart, image: example.com/cart:1, resources: {requests: {cpu: "1"}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: indexer, namespace: search}
spec:
  replicas: 2
  selector: {matchLabels: {app: indexer}}
  template:
    metadata: {labels: {app: indexer}}
    spec:
      containers: [{name: indexer, image: example.com/indexer:1, resources: {requests: {cpu: "1"}}}]
---
apiVersion: v1
kind: Pod
metadata:
  name: indexer-0
  namespace: search
  labels: {app: indexer}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: indexer, controller: true}]
spec:
  nodeName: node-a
  containers: [{name: indexer, image: example.com/indexer:1, resources: {requests: {cpu: "1"}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: indexer-1
  namespace: search
  labels: {app: indexer}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: indexer, controller: true}]
spec:
  nodeName: node-b
  containers: [{name: indexer, image: example.com/indexer:1, resources: {requests: {cpu: "1"}}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
