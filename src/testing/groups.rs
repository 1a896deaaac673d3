//! A policy with three node groups, and a cluster that has a node of each.

use super::{Scenario, alone, named, namespace, node};

/// Fields of a policy. The namespace `shop` is an outsider, and `payments` has a pool of its own.
pub const GROUPS: &str = "nodeGroups: [
    {name: payments, selector: team=payments, taints: ['team=payments:NoSchedule'],
        allow: [{namespaces: [payments]}], require: [{namespaces: [payments]}]},
    {name: gpu, selector: pool=gpu, taints: ['nvidia.com/gpu:NoSchedule'], allow: [{requests: [nvidia.com/gpu]}]},
    {name: spot, selector: karpenter.sh/capacity-type=spot, forbid: [{hasClaims: true}]}]";

// Fields of a pod spec.
pub const TEAM_SELECTOR: &str = "nodeSelector: {team: payments}";
pub const TEAM_TOLERATION: &str = "tolerations: [{key: team, value: payments}]";
pub const GPU_TOLERATION: &str = "tolerations: [{key: nvidia.com/gpu, operator: Exists}]";

/// A file by itself, under `GROUPS`.
pub fn groups_alone() -> Scenario {
    alone().under(GROUPS)
}

/// A file under `GROUPS`, against the nodes `general-1`, `spot-1`, `payments-1` and `gpu-1`.
pub fn in_groups() -> Scenario {
    let on_demand = "karpenter.sh/capacity-type: on-demand";
    let tainted = |pair: &str| format!("taints: [{{{pair}, effect: NoSchedule}}]");
    groups_alone()
        .with(&node("general-1", &format!("pool: general, {on_demand}"), ""))
        .with(&node("spot-1", "pool: general, karpenter.sh/capacity-type: spot", ""))
        .with(&node(
            "payments-1",
            &format!("pool: pay, team: payments, {on_demand}"),
            &tainted("key: team, value: payments"),
        ))
        .with(&node(
            "gpu-1",
            &format!("pool: gpu, model: a100, {on_demand}"),
            &tainted("key: nvidia.com/gpu, value: x"),
        ))
        .with(&namespace(&[]))
        .with(&namespace(&[]).replace("shop", "payments"))
}

/// The same at a webhook that has a contact, where hints end without the override.
pub fn brief(scenario: Scenario) -> Scenario {
    scenario.under(&format!("{GROUPS}, contact: ask")).at_webhook()
}

/// The same manifest in the namespace `payments`.
pub fn of_payments(manifest: &str) -> String {
    named("app, namespace: payments", manifest)
}
