apiVersion: berth/v1
kind: PolicyTest
metadata: {name: default}
spec:
  policies: [../default.yaml]
  cluster: [../../examples/cluster.yaml]
  cases:
    - name: an ordinary host port passes
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: shop}
        spec: {containers: [{name: c, ports: [{containerPort: 8080, hostPort: 8080}]}]}
      expect: {deny: [], warn: []}
    - name: the kubelet's port is reserved
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: shop}
        spec: {containers: [{name: c, ports: [{containerPort: 10250, hostPort: 10250}]}]}
      expect: {deny: [host-port-forbidden]}
    - name: an empty selector is denied
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: shop, annotations: {openshift.io/node-selector: ""}}
      expect: {deny: [namespace-empty-selector]}
    - name: kube-system may have one
      object:
        apiVersion: v1
        kind: Namespace
        metadata: {name: kube-system, annotations: {openshift.io/node-selector: ""}}
      expect: {deny: [], warn: []}
    - name: a DaemonSet may tolerate everything
      object:
        apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: agent, namespace: shop}
        spec:
          selector: {matchLabels: {app: agent}}
          template:
            spec: {tolerations: [{operator: Exists}]}
      expect: {deny: [], warn: [], audit: [control-plane-tolerated]}
    - name: kube-system is still told of mistakes
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: kube-system}
        spec: {nodeSelector: {kubernetes.io/os: Linux}}
      expect: {warn: [label-value-suspect, no-matching-node]}
    - name: a node may mirror its static pod
      as: {user: "system:node:control-1"}
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: shop, annotations: {kubernetes.io/config.mirror: x}}
        spec: {nodeName: control-1, containers: [{name: c, ports: [{containerPort: 6443, hostPort: 6443}]}]}
      expect: {deny: [], warn: []}
