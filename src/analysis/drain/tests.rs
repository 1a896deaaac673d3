//! Drains of the two general workers of the example cluster, which leave edge-1 for the replacements.

use insta::assert_snapshot;
use jiff::Timestamp;
use rstest::rstest;

use super::{DrainOptions, PodOutcome, PodPlan, plan};
use crate::check::EXAMPLE_CLUSTER;
use crate::cluster::{SnapshotFormat, write_snapshot};
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::model::User;
use crate::testing::{GENERAL, anti_affinity, budget, cluster_with, owned_by, pod_with, policy_of, ports, workload};

fn replica(name: &str, node: &str, fields: &str, ready: &str) -> String {
    let meta = ["name: ", name, ", labels: {app: app}, ", &owned_by("StatefulSet", "app")].concat();
    let status = ["status: {phase: Running, conditions: [{type: Ready, status: '", ready, "'}]}"].concat();
    pod_with(&meta, &format!("nodeName: {node}, {fields}")).replace("kind: Pod,", &format!("kind: Pod, {status},"))
}

/// A StatefulSet with a ready pod on each of the two nodes.
fn two(fields: &str) -> String {
    workload("StatefulSet", "replicas: 2", fields)
        + &replica("app-0", "worker-1", fields, "True")
        + &replica("app-1", "worker-2", fields, "True")
}

fn snapshot(cluster: &Cluster) -> String {
    let mut bytes = Vec::new();
    write_snapshot(cluster, SnapshotFormat::Json, &mut bytes).unwrap();
    String::from_utf8(bytes).unwrap()
}

fn drain(objects: &str, policy: &str) -> Vec<PodPlan> {
    let mut cluster = cluster_with(&format!("{EXAMPLE_CLUSTER}{objects}"));
    let policy = policy_of(policy);
    let user = User::default();
    let context = RunContext::new(&policy, &user, Timestamp::UNIX_EPOCH);
    let options =
        DrainOptions { pod_selector: "app=app".parse().unwrap(), lists_destinations: true, ..DrainOptions::default() };
    let before = snapshot(&cluster);
    let plans = plan(&mut cluster, &["worker-1".into(), "worker-2".into()], &options, context, &mut |_, _| {}).pods;
    assert_eq!(snapshot(&cluster), before, "the plan must leave the cluster as it was");
    plans
}

/// Like "evict [edge-1] reason; reason".
fn line(plan: &PodPlan) -> String {
    format!("{} [{}] {}", plan.outcome, plan.destinations.join(","), plan.reasons.join("; "))
}

#[rstest]
#[case::a_port(&ports(&[80]), "1 node(s) didn't have free ports")]
#[case::cpu("containers: [{resources: {requests: {cpu: 3}}}]", "1 Insufficient cpu")]
#[case::a_domain(
    &anti_affinity("labelSelector: {matchLabels: {app: app}}, topologyKey: kubernetes.io/hostname"),
    "1 node(s) didn't match pod anti-affinity rules"
)]
fn the_first_replacement_uses_up(#[case] fields: &str, #[case] reason: &str) {
    let plans = drain(&two(fields), "");
    assert_eq!(line(&plans[0]), "evict [edge-1] ");
    let second = line(&plans[1]);
    assert!(second.starts_with("evict [] its replacement has nowhere to go: 0/5"), "{second}");
    assert!(second.contains(reason), "{second}");
}

#[test]
fn a_pool_adds_nodes_up_to_its_limit() {
    let plans =
        drain(&two("nodeSelector: {pool: spare}"), "nodePools: [{name: p, labels: {pool: spare}, maxNodes: 1}]");
    assert_eq!(line(&plans[0]), "evict [] its replacement needs a new node from the pool `p`");
    assert!(plans[1].stranded);
}

#[test]
fn a_budget_comes_back_when_the_replacement_can_run() {
    let plans = drain(&(two("") + &budget("b", "maxUnavailable: 1")), "");
    assert_eq!(line(&plans[1]), "evict [edge-1] will wait its turn: the budget `b` allows 1 eviction at a time");
}

#[test]
fn a_budget_stays_spent_when_the_replacement_cannot_run() {
    let plans = drain(&(two(GENERAL) + &budget("b", "maxUnavailable: 1")), "");
    assert!(line(&plans[0]).starts_with("evict []"), "{plans:?}");
    assert!(line(&plans[1]).starts_with("blocked [] will hang for ever"), "{plans:?}");
}

#[test]
fn a_budget_that_needs_every_pod_blocks_the_first() {
    let plans = drain(&(two("") + &budget("b", "minAvailable: 2")), "");
    assert_eq!(line(&plans[0]), "blocked [edge-1] will hang for ever: the budget `b` needs 2 healthy pods and has 2");
}

#[test]
fn a_pod_under_two_budgets_is_never_evicted() {
    let plans = drain(&(two("") + &budget("b", "maxUnavailable: 1") + &budget("c", "minAvailable: 0")), "");
    assert!(line(&plans[0]).contains("`b` and `c` all cover it"), "{plans:?}");
}

#[rstest]
#[case::by_default("minAvailable: 0", PodOutcome::Blocked)]
#[case::always_allowed("minAvailable: 1, unhealthyPodEvictionPolicy: AlwaysAllow", PodOutcome::Evict)]
fn an_unready_pod_follows_the_eviction_api(#[case] limit: &str, #[case] expected: PodOutcome) {
    let plans = drain(&(replica("app-0", "worker-1", "", "False") + &budget("b", limit)), "");
    assert_eq!(plans[0].outcome, expected);
}

#[test]
fn every_reason_is_given() {
    let volumes = "volumes: [{name: tmp, emptyDir: {}}, {name: v, persistentVolumeClaim: {claimName: uploads}}]";
    let bare = pod_with("name: p, labels: {app: app}", &format!("nodeName: worker-1, {volumes}"));
    let plans = drain(&bare, "evictions: {guardDrains: true}");
    assert_eq!(plans[0].outcome, PodOutcome::Blocked);
    assert_snapshot!(plans[0].reasons.join("\n"), @"
    the data in emptyDir `tmp` is lost (use --delete-emptydir-data)
    it has no controller, so nothing replaces it (use --force)
    the data of claim `uploads` stays behind in the hostPath volume `/srv/uploads` (use --delete-local-data)
    Berth's webhook refuses the eviction under this policy [eviction-local-storage]
    ");
}
