# yaml-language-server: $schema=../policies/policy.schema.json
apiVersion: berth/v1
kind: Policy
metadata: {name: production}
spec:
  defaultNodeSelector: pool=general
  hostPorts:
    allow: ["9100-9199"]
  nodePools:
    - name: burst
      labels: {pool: general, size: [m, l]}
      taints: [{key: burst, effect: NoSchedule}]
      maxNodes: 8
  rules:
    no-matching-node: deny
  overrides:
    - reason: The routers own ports 80 and 443 on the edge nodes.
      match:
        namespaces: ["ingress*"]
      hostPorts: {allow: [80, 443]}
