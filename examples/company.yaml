# yaml-language-server: $schema=../policies/policy.schema.json
# Ten rules that a company might have, and a default. company-test.yaml tests them.
apiVersion: berth/v1
kind: Policy
metadata:
  name: company
spec:
  customRules:
    - id: critical-not-only-on-spot
      match: {labelSelector: tier=critical}
      require: "'on-demand' in reach.capacityTypes"
      message: A critical service must be able to run on on-demand nodes.
      hint: Select a pool that has some, or none.
      field: nodeSelector
      action: deny
    - id: critical-in-two-zones
      match: {labelSelector: tier=critical}
      require: size(reach.values('topology.kubernetes.io/zone').filter(zone, zone != '')) >= 2
      message: A critical service must be able to run in two zones.
    - id: prod-needs-a-budget
      match: {namespaces: ["*-prod"]}
      require: workload.maxReplicas < 2 || size(workload.budgets) > 0
      message: No PodDisruptionBudget covers it.
      hint: "Add one with `maxUnavailable: 1`."
      action: deny
    - id: prod-is-spread
      match: {namespaces: ["*-prod"]}
      require: workload.maxReplicas < 2 || 'topology.kubernetes.io/zone' in pod.spreadKeys
      message: Spread the replicas over zones.
    - id: replica-limit
      require: workload.maxReplicas <= 200
      message: Ask the platform team before you scale past 200 replicas.
      field: replicas
    - id: allowed-priority-classes
      require: pod.priorityClassName in ['', 'batch', 'standard', 'high']
      message: The priority classes for tenants are batch, standard and high.
      field: priorityClassName
      action: deny
    - id: sandboxed-runtime
      match: {namespaceSelector: trust=low}
      require: pod.runtimeClassName == 'gvisor'
      message: Pods of this namespace must run in gVisor.
      field: runtimeClassName
      action: deny
    - id: allowed-selector-keys
      require: pod.nodeSelector.all(key, key != 'kubernetes.io/hostname')
      message: Select nodes by pool, zone or architecture, and not by name.
      field: nodeSelector
    - id: default-scheduler-only
      require: pod.schedulerName == 'default-scheduler'
      message: This cluster has no other scheduler.
      field: schedulerName
    - id: fits-a-small-node
      require: "!('memory' in pod.requests) || pod.requests.memory <= quantity('56Gi') || 'large' in reach.values('pool')"
      message: A pod of more than 56Gi must be able to use the pool `large`.
  podDefaults:
    - match: {labelSelector: tier=critical}
      priorityClassName: high
      spreadOver: [topology.kubernetes.io/zone, kubernetes.io/hostname]
  overrides:
    - reason: The cluster's own components use the system classes.
      match: {namespaces: [kube-system]}
      rules: {allowed-priority-classes: ignore}
