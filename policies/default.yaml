# yaml-language-server: $schema=policy.schema.json
# Built into the binary, and always the first layer. It guards against accidents; strict.yaml guards against tenants.
# Each rule's default action is listed by `berth rules`.
apiVersion: berth/v1
kind: Policy
metadata:
  name: default
spec:
  maxAction: deny
  defaultNodeSelector: ""
  controlPlane:
    schedulable: false
    labels:
      - node-role.kubernetes.io/control-plane
      - node-role.kubernetes.io/master
      - node-role.kubernetes.io/controlplane # RKE1
      - node-role.kubernetes.io/etcd # k3s, RKE
      - node-role.kubernetes.io/api-server # kOps
      - node.kubernetes.io/microk8s-controlplane
    taints:
      - node-role.kubernetes.io/control-plane:NoSchedule
      - node-role.kubernetes.io/master:NoSchedule
      - node-role.kubernetes.io/controlplane=true:NoSchedule
      - node-role.kubernetes.io/etcd=true:NoExecute
      - node-role.kubernetes.io/api-server:NoSchedule
  nodePools: []
  extendedResourceToleration: true # as on GKE and EKS; kubeadm leaves that plugin off
  hostPorts:
    allow: ["1-65535"]
    reserved:
      - 22 # SSH
      - "2379-2380" # etcd
      - 6443 # API server
      - "10248-10250" # kubelet, kube-proxy
      - "10255-10257" # kubelet, kube-proxy, controller manager
      - 10259 # scheduler
  evictions:
    guardDrains: false
    drainTaints:
      - ToBeDeletedByClusterAutoscaler
      - karpenter.sh/disrupted
      - karpenter.sh/disruption
  workloadKinds: []
  trustedControllers:
    - system:kube-controller-manager
    - system:kube-scheduler
    - system:serviceaccount:kube-system:cronjob-controller
    - system:serviceaccount:kube-system:daemon-set-controller
    - system:serviceaccount:kube-system:deployment-controller
    - system:serviceaccount:kube-system:generic-garbage-collector
    - system:serviceaccount:kube-system:job-controller
    - system:serviceaccount:kube-system:kube-scheduler
    - system:serviceaccount:kube-system:replicaset-controller
    - system:serviceaccount:kube-system:replication-controller
    - system:serviceaccount:kube-system:statefulset-controller
  mutations:
    namespace-selector: true
    namespace-tolerations: true
    remove-empty-selector: false
    pod-defaults: true
    pin-local-data: true
    node-groups: false
    avoid-control-plane: true
    rewrite-deprecated-labels: false
  overrides:
    - reason: The cluster's own components go wherever they are needed.
      match:
        namespaces: [kube-system]
      rules: &permitted
        namespace-empty-selector: ignore
        namespace-control-plane: ignore
        control-plane-requested: ignore
        control-plane-tolerated: ignore
        control-plane-reachable: ignore
        node-group-forbidden: ignore
        node-group-required: ignore
        cordon-tolerated: ignore
        node-name-set: ignore
        node-name-bypass: ignore
        host-network-used: ignore
        host-port-forbidden: ignore
    - reason: A static pod runs whether or not its mirror is admitted.
      match:
        mirrorPods: true
      rules: *permitted
