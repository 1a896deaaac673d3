apiVersion: berth/v1
kind: PolicyTest
metadata: {name: local-volumes}
spec:
  policies: [../strict.yaml, ../local-volumes.yaml]
  cluster: [../../examples/cluster.yaml]
  cases:
    - name: the provisioner may put its helper on a tainted control-plane node
      as: {user: "system:serviceaccount:local-path-storage:local-path-provisioner-service-account"}
      object: &helper
        apiVersion: v1
        kind: Pod
        metadata: {name: helper-pod-create-pvc-1, namespace: local-path-storage}
        spec: {nodeName: control-1, tolerations: [{operator: Exists}]}
      expect: {deny: [], warn: []}
    - name: nobody else may
      as: {user: tenant}
      object: *helper
      expect: {deny: [control-plane-requested, node-name-set]}
