apiVersion: berth/v1
kind: PolicyTest
metadata: {name: production}
spec:
  policies: [../production.yaml]
  cluster: [../../examples/spot/cluster.yaml]
  cases:
    - name: one replica that may never be evicted
      object: &web
        apiVersion: apps/v1
        kind: Deployment
        metadata: {name: web, namespace: shop-prod}
        spec:
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}, annotations: {karpenter.sh/do-not-disrupt: "true"}}
            spec: {containers: [{name: web, image: web}]}
      expect: {deny: [], warn: [single-replica, priority-class-missing, disruption-blocked]}
    - name: the same in kube-system
      object:
        <<: *web
        metadata: {name: web, namespace: kube-system}
      expect: {deny: [], warn: []}
    - name: replicas on spot nodes, with nothing to protect them
      object:
        <<: *web
        spec:
          replicas: 3
          selector: {matchLabels: {app: web}}
          template:
            metadata: {labels: {app: web}, annotations: {karpenter.sh/do-not-disrupt: 30m}}
            spec: {priorityClassName: high, nodeSelector: {pool: cheap}, containers: [{name: web, image: web}]}
      expect: {deny: [], warn: [budget-missing, spread-missing, only-spot]}
    - name: a service that has it all
      object:
        <<: *web
        spec:
          replicas: 3
          selector: {matchLabels: {app: payments}}
          template:
            metadata: {labels: {app: payments}}
            spec:
              priorityClassName: high
              topologySpreadConstraints:
                - maxSkew: 1
                  topologyKey: topology.kubernetes.io/zone
                  whenUnsatisfiable: ScheduleAnyway
                  labelSelector: {matchLabels: {app: payments}}
              containers: [{name: web, image: web}]
      expect: {deny: [], warn: []}
    - name: a Job is no service
      object:
        apiVersion: batch/v1
        kind: Job
        metadata: {name: export, namespace: shop-prod}
        spec:
          template:
            metadata: {annotations: {karpenter.sh/do-not-disrupt: "true"}}
            spec: {nodeSelector: {pool: cheap}, containers: [{name: export, image: export}]}
      expect: {deny: [], warn: []}
