# yaml-language-server: $schema=policy.schema.json
# For provisioners that make each local volume with a helper pod, which they put on the volume's node by name.
# It is needed where that may be a tainted node, a control-plane node or one of a node group, and under strict.yaml.
apiVersion: berth/v1
kind: Policy
metadata:
  name: local-volumes
spec:
  overrides:
    - reason: Rancher's local-path-provisioner, which kind ships, prepares a folder on the node that a claim needs.
      match:
        namespaces: [local-path-storage]
        kinds: [Pod]
        users: ["system:serviceaccount:local-path-storage:*"]
      rules: &permitted
        control-plane-requested: audit
        control-plane-tolerated: audit
        control-plane-reachable: audit
        node-group-forbidden: audit
        node-group-required: audit
        node-name-set: audit
        node-name-bypass: audit
    - reason: So does OpenEBS's Local PV provisioner.
      match:
        namespaces: [openebs]
        kinds: [Pod]
        users: ["system:serviceaccount:openebs:*"]
      rules: *permitted
