apiVersion: berth/v1
kind: PolicyTest
metadata: {name: company}
spec:
  policies: [company.yaml]
  cluster: [spot/cluster.yaml]
  cases:
    - name: a critical service on a pool that has only spot nodes
      manifest: spot/payments.yaml
      expect: {deny: [critical-not-only-on-spot], warn: []}
    - name: production without a budget or a spread
      object: &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: shop-prod}
        spec:
          replicas: 3
          selector: {matchLabels: {app: web}}
          template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: web}]}}
      expect: {deny: [prod-needs-a-budget], warn: [prod-is-spread]}
    - name: a critical service gets its spread from the default
      object:
        <<: *web
        metadata: {name: web, namespace: shop-prod, labels: {tier: critical}}
      expect: {deny: [prod-needs-a-budget], warn: []}
    - name: a pod that breaks the rest
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: tool, namespace: guests}
        spec:
          priorityClassName: system-node-critical
          schedulerName: mine
          nodeSelector: {kubernetes.io/hostname: steady-a}
          containers: [{name: tool, image: tool, resources: {requests: {memory: 60Gi}}}]
      expect:
        deny: [allowed-priority-classes, sandboxed-runtime]
        warn: [allowed-selector-keys, default-scheduler-only, fits-a-small-node]
