# yaml-language-server: $schema=policy.schema.json
# Warns of a service that one node, one drain or one spot reclaim can take down. A later layer can change any key of
# these rules by their ids, such as `match` to keep them to your production namespaces, or `action` to deny.
apiVersion: berth/v1
kind: Policy
metadata:
  name: production
spec:
  customRules:
    - id: single-replica
      match: &services
        kinds: [Deployment, StatefulSet, Rollout, DeploymentConfig]
      require: workload.minReplicas != 1 && workload.maxReplicas != 1
      message: it can have a single replica, so a restart or a drain takes it down
      hint: set `replicas`, or its autoscaler's `minReplicas`, to 2 or more
      field: replicas
    - id: budget-missing
      match: *services
      require: workload.maxReplicas < 2 || size(workload.budgets) > 0
      message: no PodDisruptionBudget covers it, so a drain may evict all its replicas at once
      hint: "add a PodDisruptionBudget with `maxUnavailable: 1` that selects its pods"
    - id: spread-missing
      match: *services
      require: workload.maxReplicas < 2 || size(pod.spreadKeys) > 0
      message: it does not ask for its replicas to be kept apart, so they may all run on one node or in one zone
      hint: add `topologySpreadConstraints` that select its own pods
    - id: priority-class-missing
      match:
        kinds: [Deployment, StatefulSet, Rollout, DeploymentConfig, DaemonSet]
      require: pod.priorityClassName != ''
      message: it has no priority class, so any pod that has one can preempt it
      hint: set `priorityClassName`, or give it one in the policy's `podDefaults`
      field: priorityClassName
    - id: only-spot
      match: *services
      require: workload.maxReplicas == 0 || 'on-demand' in reach.capacityTypes
      message: it can run only on spot nodes, which the cloud may take back all at once
      hint: let it use on-demand nodes too
    - id: disruption-blocked
      match: *services
      require: "!pod.blocksDisruption"
      message: its pods may never be evicted by an autoscaler, so their nodes are never scaled down or replaced
      hint: remove the annotation `karpenter.sh/do-not-disrupt` or `safe-to-evict`, and use a PodDisruptionBudget
  overrides:
    - reason: The platform decides how its own components run.
      match:
        namespaces: [kube-system, openshift, "openshift-*", "gke-*", gmp-system]
      rules:
        single-replica: ignore
        budget-missing: ignore
        spread-missing: ignore
        priority-class-missing: ignore
        only-spot: ignore
        disruption-blocked: ignore
