apiVersion: berth/v1
kind: PolicyTest
metadata: {name: company}
spec:
  policies: [groups.yaml]
  cases:
    - name: the team runs in its pool
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: ledger, namespace: payments-eu}
        spec: {nodeSelector: {team: payments}, tolerations: [{key: team, value: payments}]}
      expect: {deny: [], warn: []}
    - name: a toleration alone does not hold it there
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: ledger, namespace: payments-eu}
        spec: {tolerations: [{key: team, value: payments}]}
      expect: {deny: [node-group-required]}
    - name: others stay out
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop}
        spec: {nodeSelector: {team: payments}, tolerations: [{key: team, value: payments}]}
      expect: {deny: [node-group-forbidden]}
    - name: a pod that requests a GPU may have one
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: train, namespace: shop}
        spec: {containers: [{name: train, resources: {limits: {nvidia.com/gpu: 1}}}]}
      expect: {deny: [], warn: []}
    - name: one that only tolerates the taint may not
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: web, namespace: shop}
        spec: {tolerations: [{key: nvidia.com/gpu, operator: Exists}]}
      expect: {deny: [node-group-forbidden]}
    - name: the routers may tolerate the edge taint
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: router, namespace: ingress}
        spec: {tolerations: [{key: dedicated, value: edge}]}
      expect: {deny: [], warn: []}
    - name: nobody else may, not even without naming it
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: agent, namespace: monitoring}
        spec: {tolerations: [{operator: Exists}]}
      expect: {deny: [node-group-forbidden]}
    - name: a claim may go on an on-demand node
      object:
        apiVersion: v1
        kind: Pod
        metadata: {name: db, namespace: shop}
        spec:
          nodeSelector: {karpenter.sh/capacity-type: on-demand}
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
      expect: {deny: [], warn: []}
    - name: a second term must keep it off spot nodes too
      manifest: database.yaml
      expect: {deny: [node-group-forbidden]}
    - name: production needs a spread over zones
      namespace: shop-prod
      object: &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web}
        spec: {replicas: 3, selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}}}
      expect: {deny: [zone-not-survived]}
    - name: staging does not
      namespace: shop-staging
      object: *web
      expect: {deny: [], warn: []}
