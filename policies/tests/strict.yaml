apiVersion: berth/v1
kind: PolicyTest
metadata: {name: strict}
spec:
  policies: [../strict.yaml]
  cluster: [../../examples/cluster.yaml]
  cases:
    - name: an ordinary pod passes
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: shop}
        spec: {containers: [{name: c}]}
      expect: {deny: [], warn: []}
    - name: no host port is allowed
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: shop}
        spec: {containers: [{name: c, ports: [{containerPort: 8080, hostPort: 8080}]}]}
      expect: {deny: [host-port-forbidden]}
    - name: nor the host's network
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: shop}
        spec: {hostNetwork: true}
      expect: {deny: [host-network-used]}
    - name: nor nodeName
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: shop}
        spec: {nodeName: worker-1}
      expect: {deny: [node-name-set]}
    - name: a DaemonSet gets no leeway
      object:
        apiVersion: apps/v1
        kind: DaemonSet
        metadata: {name: agent, namespace: shop}
        spec:
          selector: {matchLabels: {app: agent}}
          template:
            spec: {tolerations: [{operator: Exists}]}
      expect: {deny: [control-plane-tolerated]}
    - name: kube-system keeps its own
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: p, namespace: kube-system}
        spec: {hostNetwork: true, tolerations: [{operator: Exists}]}
      expect: {deny: [], warn: []}
