//! Under the default policy, beside a master that nothing guards.

use rstest::rstest;
use serde_json::{Value, json};

use crate::engine::mutate;
use crate::model::{PREFERRED, REQUIRED};
use crate::testing::{
    BLANKET, GENERAL, MASTER, Scenario, alone, anti_affinity, in_cluster, namespace, node, owned_by, pod, pod_with,
    ports, ready_pod, resources, sized_node, workload,
};

const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";
const SIZE: &str = "cpu: '4', memory: 16Gi, pods: '110'";

fn one_worker() -> Scenario {
    let master = sized_node("master", "", SIZE).replace("labels: {", &format!("labels: {{{MASTER}, "));
    alone().with(&master).with(&sized_node("worker", "", SIZE)).with(&namespace(&[])).at_webhook()
}

fn node_affinity(scenario: &Scenario, manifest: &str) -> Value {
    scenario.patched(manifest)["spec"]["affinity"]["nodeAffinity"].take()
}

fn off_the_master() -> Value {
    json!({"matchExpressions": [{"key": "node-role.kubernetes.io/control-plane", "operator": "DoesNotExist"}]})
}

#[rstest]
#[case::no_taint(one_worker(), pod(""))]
#[case::a_tolerated_taint(in_cluster().at_webhook(), pod(BLANKET))]
fn a_pod_that_could_get_there_is_kept_off_by_one_expression(#[case] scenario: Scenario, #[case] manifest: String) {
    assert_eq!(node_affinity(&scenario, &manifest), json!({REQUIRED: {"nodeSelectorTerms": [off_the_master()]}}));
    assert_eq!(scenario.admitted(&manifest), "");
}

#[rstest]
#[case::a_taint_keeps_it_off(in_cluster(), pod(""))]
#[case::a_selector_keeps_it_off(in_cluster(), pod(&format!("{BLANKET}, {GENERAL}")))]
#[case::there_is_no_control_plane(alone().with(&node("worker", "", "")), pod(BLANKET))]
#[case::there_is_no_worker(alone().with(&node("master", MASTER, "")), pod(""))]
#[case::it_is_switched_off(one_worker().under("mutations: {avoid-control-plane: false}"), pod(""))]
fn no_other_pod_is_patched(#[case] scenario: Scenario, #[case] manifest: String) {
    assert_eq!(scenario.at_webhook().run(&manifest, mutate).patch.0, []);
}

#[rstest]
#[case::cpu(resources("requests: {cpu: '3'}"))]
#[case::a_host_port(ports(&[80]))]
fn a_pod_for_which_only_the_master_has_room_is_warned_of(#[case] fields: String) {
    let scenario = one_worker().with(&ready_pod("name: other", &format!("nodeName: worker, {fields}")));
    assert_eq!(node_affinity(&scenario, &pod(&fields)), Value::Null);
    assert_eq!(scenario.verdicts(&pod(&fields)), "warn:control-plane-reachable");
}

#[rstest]
#[case::cpu(resources("requests: {cpu: '3'}"))]
#[case::a_host_port(ports(&[80]))]
#[case::anti_affinity(anti_affinity("topologyKey: kubernetes.io/hostname, labelSelector: {}"))]
fn replicas_that_do_not_all_fit_on_the_workers_only_prefer_them(#[case] fields: String) {
    let scenario = one_worker().with(&workload("ReplicaSet", "replicas: 2", &fields)).by(CONTROLLER);
    let replica = pod_with(&format!("name: p, {}", owned_by("ReplicaSet", "app")), &fields);
    let expected = json!({PREFERRED: [{"weight": 100, "preference": off_the_master()}]});
    assert_eq!(node_affinity(&scenario, &replica), expected);
}

#[test]
fn a_jobs_pods_that_do_not_all_fit_only_prefer_the_workers() {
    let fields = resources("requests: {cpu: '3'}");
    let owner = owned_by("Job", "app").replace("apps/", "batch/");
    let affinity = |job: &str| {
        let scenario = one_worker().with(&workload("Job", job, &fields)).by(CONTROLLER);
        node_affinity(&scenario, &pod_with(&format!("name: p, {owner}"), &fields))
    };
    assert!(affinity("parallelism: 2")[PREFERRED].is_array());
    assert!(affinity("")[REQUIRED].is_object());
}

fn with_cpu(amount: &str) -> String {
    resources(&format!("requests: {{cpu: '{amount}'}}"))
}

#[rstest]
#[case::a_pod_that_is_yet_to_be_made(workload("ReplicaSet", "", &with_cpu("2")), PREFERRED)]
#[case::a_pod_that_is_yet_to_be_bound(pod_with("name: other", &with_cpu("2")), PREFERRED)]
#[case::one_that_fits_no_worker(workload("ReplicaSet", "", &with_cpu("5")), REQUIRED)]
#[case::one_that_asks_for_nothing(workload("ReplicaSet", "", ""), REQUIRED)]
#[case::a_workload_at_zero(workload("ReplicaSet", "replicas: 0", &with_cpu("2")), REQUIRED)]
fn the_last_place_is_not_counted_on_if_another_pod_may_take_it(#[case] rival: String, #[case] term: &str) {
    let affinity = node_affinity(&one_worker().with(&rival), &pod_with("name: p", &with_cpu("3")));
    assert_eq!(affinity.as_object().unwrap().keys().collect::<Vec<_>>(), [term]);
}

#[rstest]
#[case::cordoned("unschedulable: true", "ReplicaSet", PREFERRED)]
#[case::lost("taints: [{key: node.kubernetes.io/unreachable, effect: NoExecute}]", "ReplicaSet", PREFERRED)]
#[case::a_daemon_stays_there("unschedulable: true", "DaemonSet", REQUIRED)]
#[case::in_good_health("", "ReplicaSet", REQUIRED)]
fn nor_if_one_is_about_to_lose_its_node(#[case] state: &str, #[case] owner: &str, #[case] term: &str) {
    let meta = format!("name: other, {}", owned_by(owner, "other"));
    let other = ready_pod(&meta, &format!("nodeName: old, {}", with_cpu("2")));
    let scenario = one_worker().with(&sized_node("old", state, SIZE)).with(&other);
    let affinity = node_affinity(&scenario, &pod_with("name: p", &with_cpu("3")));
    assert_eq!(affinity.as_object().unwrap().keys().collect::<Vec<_>>(), [term]);
}

#[test]
fn the_default_silences_no_warning_and_lifts_no_denial() {
    let deployment = workload("Deployment", "", "");
    assert_eq!(one_worker().verdicts(&deployment), "warn:control-plane-reachable");
    let strict = one_worker().under("rules: {control-plane-reachable: deny}");
    assert_eq!(strict.verdicts(&deployment), "deny:control-plane-reachable");
    assert_eq!(strict.admitted(&pod("")), "deny:control-plane-reachable");
}
