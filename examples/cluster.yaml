# A small cluster to try `--cluster` with. The examples of `berth rules` are judged against it.
apiVersion: v1
kind: Node
metadata:
  name: control-1
  labels: {kubernetes.io/hostname: control-1, kubernetes.io/os: linux, node-role.kubernetes.io/control-plane: ""}
spec: {taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {kubernetes.io/hostname: worker-1, kubernetes.io/os: linux, pool: general, disk: ssd}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata:
  name: worker-2
  labels: {kubernetes.io/hostname: worker-2, kubernetes.io/os: linux, pool: general, disk: hdd}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata:
  name: edge-1
  labels: {kubernetes.io/hostname: edge-1, kubernetes.io/os: linux, pool: edge}
status: {allocatable: {cpu: "4", memory: 8Gi, pods: "110"}}
---
apiVersion: v1
kind: Node
metadata:
  name: gpu-1
  labels: {kubernetes.io/hostname: gpu-1, kubernetes.io/os: linux, pool: gpu}
spec: {taints: [{key: dedicated, value: gpu, effect: NoSchedule}]}
status: {allocatable: {cpu: "4", memory: 16Gi, pods: "110"}}
---
apiVersion: v1
kind: Namespace
metadata: {name: shop}
---
apiVersion: v1
kind: Namespace
metadata:
  name: ingress
  annotations: {scheduler.alpha.kubernetes.io/node-selector: pool=edge}
---
apiVersion: v1
kind: Namespace
metadata: {name: team}
---
apiVersion: v1
kind: LimitRange
metadata: {name: defaults, namespace: team}
spec:
  limits: [{type: Container, default: {memory: 512Mi}}]
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: share, namespace: team}
spec:
  hard: {limits.memory: 8Gi}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: high}
value: 1000
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: disk.example.com
volumeBindingMode: WaitForFirstConsumer
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: uploads-disk}
spec:
  claimRef: {namespace: shop, name: uploads}
  hostPath: {path: /srv/uploads}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: uploads, namespace: shop}
spec: {accessModes: [ReadWriteOnce], volumeName: uploads-disk}
---
apiVersion: v1
kind: PersistentVolume
metadata: {name: ledger-disk}
spec:
  claimRef: {namespace: shop, name: ledger}
  local: {path: /mnt/ledger}
  nodeAffinity:
    required:
      nodeSelectorTerms:
        - matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [worker-1]}]
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ledger, namespace: shop}
spec: {accessModes: [ReadWriteOnce], volumeName: ledger-disk}
---
apiVersion: v1
kind: Pod
metadata:
  name: web-0
  namespace: shop
  creationTimestamp: "2026-11-02T08:00:00Z"
  labels: {app: web}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: web, controller: true}]
spec:
  nodeName: worker-1
  containers: [{name: app, image: example.com/app:1}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: gallery-0
  namespace: shop
  creationTimestamp: "2026-11-02T08:00:00Z"
  labels: {app: gallery}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: gallery, controller: true}]
spec:
  nodeName: worker-1
  containers: [{name: app, image: example.com/app:1}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: ledger-0
  namespace: shop
  creationTimestamp: "2026-11-02T08:00:00Z"
  labels: {app: ledger}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: ledger, controller: true}]
spec:
  nodeName: worker-1
  containers: [{name: app, image: example.com/app:1}]
  volumes: [{name: data, persistentVolumeClaim: {claimName: ledger}}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
---
apiVersion: v1
kind: Pod
metadata:
  name: router-0
  namespace: ingress
  creationTimestamp: "2026-11-02T08:00:00Z"
  labels: {app: router}
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: router, controller: true}]
spec:
  nodeName: edge-1
  nodeSelector: {pool: edge}
  containers: [{name: router, image: example.com/router:1, ports: [{containerPort: 8443, hostPort: 443}]}]
status: {phase: Running, conditions: [{type: Ready, status: "True"}]}
