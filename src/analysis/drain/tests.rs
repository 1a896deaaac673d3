use super::*;
use crate::engine::tests::{CLUSTER, cluster_of, pod_with, policy_of, ports, workload};
use crate::model::{REQUIRED, User};

fn replica(name: &str, node: &str, fields: &str, is_ready: bool) -> String {
    let meta = format!(
        "name: {name}, labels: {{app: app}}, ownerReferences: [{{apiVersion: apps/v1, kind: StatefulSet, name: app, controller: true}}]"
    );
    let status = format!(
        "status: {{phase: Running, conditions: [{{type: Ready, status: '{}'}}]}}",
        if is_ready { "True" } else { "False" }
    );
    pod_with(&meta, &format!("nodeName: {node}, {fields}")).replace("kind: Pod,", &format!("kind: Pod, {status},"))
}

fn budget(name: &str, limit: &str) -> String {
    format!(
        "---\n{{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {{name: {name}}}, spec: {{selector: {{matchLabels: {{app: app}}}}, {limit}}}}}\n"
    )
}

/// Drains the two general workers of the example cluster, which leaves edge-1. One line a pod.
fn drain(objects: &str, policy: &str) -> Vec<String> {
    let (mut cluster, policy, user) = (cluster_of(&format!("{CLUSTER}{objects}")), policy_of(policy), User::default());
    let options =
        DrainOptions { pod_selector: "app=app".parse().unwrap(), lists_destinations: true, ..DrainOptions::default() };
    let snapshot = |cluster: &Cluster| {
        let mut bytes = Vec::new();
        crate::cluster::write_snapshot(cluster, false, &mut bytes).map(|()| bytes).unwrap()
    };
    let before = snapshot(&cluster);
    let plans = plan(
        &mut cluster,
        &["worker-1".into(), "worker-2".into()],
        &options,
        RunContext::new(&policy, &user, jiff::Timestamp::UNIX_EPOCH),
    );
    assert!(before == snapshot(&cluster), "the plan must leave the cluster as it was");
    plans
        .iter()
        .map(|plan| format!("{:?} [{}] {}", plan.outcome, plan.destinations.join(","), plan.reasons.join("; ")))
        .collect()
}

fn two(fields: &str) -> String {
    workload("StatefulSet", "replicas: 2", "")
        + &replica("app-0", "worker-1", fields, true)
        + &replica("app-1", "worker-2", fields, true)
}

#[test]
fn replacements_use_up_ports_resources_and_domains() {
    let apart = format!(
        "affinity: {{podAntiAffinity: {{{REQUIRED}: [{{labelSelector: {{matchLabels: {{app: app}}}}, topologyKey: kubernetes.io/hostname}}]}}}}"
    );
    for (fields, reason) in [
        (ports(&[80]), "1 node(s) didn't have free ports"),
        ("containers: [{resources: {requests: {cpu: 3}}}]".into(), "1 Insufficient cpu"),
        (apart, "1 node(s) didn't match pod anti-affinity rules"),
    ] {
        let plans = drain(&two(&fields), "");
        assert_eq!(plans[0], "Evict [edge-1] ");
        assert!(
            plans[1].starts_with("Evict [] its replacement has nowhere to go: 0/5") && plans[1].contains(reason),
            "{plans:?}"
        );
    }
    assert_eq!(
        drain(&two(&ports(&[80])), "nodePools: [{name: spare}]")[1],
        "Evict [] its replacement needs a new node from the pool `spare`"
    );
}

#[test]
fn a_budget_comes_back_only_when_the_replacement_can_run() {
    let one_at_a_time = budget("b", "maxUnavailable: 1");
    assert_eq!(
        drain(&(two("") + &one_at_a_time), "")[1],
        "Evict [edge-1] will wait its turn: the budget `b` allows 1 eviction at a time"
    );
    let plans = drain(&(two("nodeSelector: {pool: general}") + &one_at_a_time), "");
    assert!(plans[0].starts_with("Evict []") && plans[1].starts_with("Blocked [] will hang for ever"), "{plans:?}");
    assert_eq!(
        drain(&(two("") + &budget("b", "minAvailable: 2")), "")[0],
        "Blocked [edge-1] will hang for ever: the budget `b` needs 2 healthy pods and has 2"
    );
    assert!(
        drain(&(two("") + &one_at_a_time + &budget("c", "minAvailable: 0")), "")[0]
            .contains("`b` and `c` all cover it")
    );
}

#[test]
fn unready_pods_follow_the_eviction_api() {
    let outcome = |limit: &str| drain(&(replica("app-0", "worker-1", "", false) + &budget("b", limit)), "").remove(0);
    assert!(outcome("minAvailable: 0").starts_with("Blocked"));
    assert!(outcome("minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow").starts_with("Evict"));
}

#[test]
fn every_reason_is_given() {
    let volumes = "volumes: [{name: tmp, emptyDir: {}}, {name: v, persistentVolumeClaim: {claimName: uploads}}]";
    let plan = drain(
        &pod_with("name: p, labels: {app: app}", &format!("nodeName: worker-1, {volumes}")),
        "evictions: {guardDrains: true}",
    )
    .remove(0);
    for words in ["Blocked", "--delete-emptydir-data", "--force", "--delete-local-data", "[eviction-local-storage]"] {
        assert!(plan.contains(words), "{plan}");
    }
}
