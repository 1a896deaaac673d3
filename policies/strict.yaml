# yaml-language-server: $schema=policy.schema.json
# For clusters whose tenants are not trusted: every rule about permission denies, for DaemonSets too.
# Lay your own overrides over it, and run the webhooks with `failurePolicy: Fail`.
apiVersion: berth/v1
kind: Policy
metadata:
  name: strict
spec:
  hostPorts:
    allow: []
  rules:
    namespace-empty-selector: deny
    namespace-control-plane: deny
    control-plane-requested: deny
    control-plane-tolerated: deny
    control-plane-reachable: deny
    node-group-forbidden: deny
    node-group-required: deny
    cordon-tolerated: deny
    node-name-set: deny
    node-name-bypass: deny
    host-network-used: deny
    host-port-forbidden: deny
