//! What a pod is credited with at the webhook, and what it inherits.

use rstest::rstest;

use super::CONTROLLER;
use crate::engine::mutate;
use crate::model::{DEFAULT_TOLERATIONS, SCHEDULER_SELECTOR};
use crate::testing::{
    BLANKET, GENERAL, GPU_TOLERATION, GROUPS, MASTER, Scenario, TEAM_TOLERATION, alone, in_cluster, in_groups,
    limit_range, namespace, owned_by, pod, pod_with, ports, ready_pod, resources, running_set, sized_node, workload,
};

const BIG: &str = "cpu: '4', memory: 64Gi, pods: '110'";
const DENYING: &str = "rules: {host-port-forbidden: deny}";

fn on(node: &str, fields: &str) -> String {
    format!("nodeName: {node}, {fields}")
}

fn guarded() -> Scenario {
    in_cluster().under("rules: {control-plane-tolerated: deny}")
}

fn under_a_selector() -> Scenario {
    guarded().with(&namespace(&[(SCHEDULER_SELECTOR, "pool=general")]))
}

fn made_for(kind: &str, fields: &str) -> String {
    pod_with(&format!("name: p, {}", owned_by(kind, "app")), fields)
}

#[test]
fn a_pod_at_the_webhook_has_only_the_selector_that_it_carries() {
    assert_eq!(under_a_selector().verdicts(&pod(BLANKET)), "");
    let webhook = under_a_selector().at_webhook();
    assert_eq!(webhook.verdicts(&pod(BLANKET)), "deny:control-plane-tolerated");
    assert_eq!(webhook.verdicts(&pod(&format!("{BLANKET}, {GENERAL}"))), "");
}

#[test]
fn nor_is_it_credited_with_a_cluster_default_where_its_namespace_is_unknown() {
    let scenario = alone().under("defaultNodeSelector: pool=general, rules: {control-plane-tolerated: deny}");
    assert_eq!(scenario.verdicts(&pod(BLANKET)), "");
    assert_eq!(scenario.at_webhook().verdicts(&pod(BLANKET)), "deny:control-plane-tolerated");
    let from_before = made_for("ReplicaSet", BLANKET);
    assert_eq!(scenario.at_webhook().by(CONTROLLER).verdicts(&from_before), "audit:control-plane-tolerated");
}

#[rstest]
#[case::still_to_be_merged(in_cluster(), "warn:node-name-set")]
#[case::at_the_webhook(in_cluster().at_webhook(), "warn:node-name-set deny:node-name-bypass")]
#[case::never_merged(
    in_cluster().under("mutations: {namespace-tolerations: false}"),
    "warn:node-name-set deny:node-name-bypass"
)]
fn a_default_toleration_counts_only_if_it_will_be_merged(#[case] scenario: Scenario, #[case] expected: &str) {
    let tolerating = namespace(&[(DEFAULT_TOLERATIONS, r#"'[{"key": "dedicated", "operator": "Exists"}]'"#)]);
    assert_eq!(scenario.with(&tolerating).verdicts(&pod("nodeName: gpu-1")), expected);
}

#[rstest]
fn a_controllers_pod_that_missed_its_merge_inherits_nothing(#[values("ReplicaSet", "DaemonSet")] kind: &str) {
    let finding = under_a_selector().at_webhook().by(CONTROLLER).only_finding(&made_for(kind, BLANKET));
    assert_eq!(finding.verdict, "deny:control-plane-tolerated");
    finding.assert_says("(its workload was not admitted with this)");
}

#[rstest]
#[case::a_replica("ReplicaSet", "audit:control-plane-tolerated")]
#[case::a_daemon("DaemonSet", "")]
fn a_workload_from_before_keeps_replacing_its_pods(#[case] kind: &str, #[case] expected: &str) {
    assert_eq!(guarded().at_webhook().by(CONTROLLER).verdicts(&made_for(kind, BLANKET)), expected);
}

#[rstest]
#[case::from_its_template(&[22], "audit:host-port-forbidden")]
#[case::from_another_revision(&[], "deny:host-port-forbidden")]
#[case::with_another_violation(&[6443], "deny:host-port-forbidden")]
fn a_statefulsets_pod_is_held_against_the_template(#[case] template: &[u16], #[case] expected: &str) {
    let scenario = in_cluster().with(&workload("StatefulSet", "", &ports(template))).at_webhook().by(CONTROLLER);
    assert_eq!(scenario.verdicts(&made_for("StatefulSet", &ports(&[22]))), expected);
}

#[rstest]
#[case::none_runs(None, "deny:control-plane-tolerated")]
#[case::one_runs_elsewhere(Some("worker-1"), "deny:control-plane-tolerated")]
#[case::one_runs_there(Some("control-1"), "audit:control-plane-tolerated")]
fn what_another_plugin_merged_is_inherited_only_from_a_pod_that_uses_it(
    #[case] node: Option<&str>,
    #[case] expected: &str,
) {
    let scenario = guarded().with(&running_set("app", "", "", &[])).at_webhook().by(CONTROLLER);
    let running = |node| ready_pod(&format!("name: old, {}", owned_by("StatefulSet", "app")), &on(node, BLANKET));
    let scenario = scenario.with(&node.map(running).unwrap_or_default());
    assert_eq!(scenario.verdicts(&made_for("StatefulSet", BLANKET)), expected);
}

#[test]
fn a_pod_that_would_be_denied_is_steered_so_that_its_workload_keeps_running() {
    let policy = "rules: {control-plane-tolerated: deny}, mutations: {avoid-control-plane: false}";
    let scenario = in_cluster().under(policy).with(&running_set("app", "", "", &[])).at_webhook().by(CONTROLLER);
    let pod = made_for("StatefulSet", BLANKET);
    assert_eq!(scenario.run(&pod, mutate).ids, ["avoid-control-plane"]);
    assert_eq!(scenario.admitted(&pod), "");
}

#[rstest]
fn a_limit_range_opens_no_tainted_group(#[values("ReplicaSet", "StatefulSet", "DaemonSet")] kind: &str) {
    let groups = "nodeGroups: [{name: gpu, selector: pool=gpu, taints: ['nvidia.com/gpu:NoSchedule'], allow: []}]";
    let scenario = in_groups().under(groups).with(&workload(kind, "", ""));
    let scenario = scenario.with(&limit_range("type: Container, default: {nvidia.com/gpu: '0'}"));
    let merged = format!("{GPU_TOLERATION}, {}", resources("limits: {nvidia.com/gpu: '0'}"));
    assert_eq!(scenario.at_webhook().by(CONTROLLER).verdicts(&made_for(kind, &merged)), "deny:node-group-forbidden");
}

#[test]
fn nor_does_one_vouch_for_a_template_since_it_can_be_deleted() {
    let scenario = in_groups().with(&limit_range("type: Container, default: {nvidia.com/gpu: '1'}")).at_webhook();
    let deployment = workload("Deployment", "", &format!("{GPU_TOLERATION}, {}", resources("")));
    assert!(scenario.verdicts(&deployment).contains("deny:node-group-forbidden"));
}

#[test]
fn a_pod_that_grew_too_large_to_be_steered_inherits_nothing() {
    let master = sized_node("big", "taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]", BIG);
    let master = master.replace("labels: {", &format!("labels: {{{MASTER}, "));
    let policy = "rules: {control-plane-tolerated: deny}, mutations: {avoid-control-plane: true}";
    let tolerating = "tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]";
    let template = workload("ReplicaSet", "", tolerating);
    let scenario = in_cluster().with(&master).under(policy).with(&template).at_webhook();
    assert_eq!(scenario.verdicts(&template), "");
    let grown = made_for("ReplicaSet", &format!("{tolerating}, {}", resources("requests: {memory: 40Gi}")));
    assert_eq!(scenario.by(CONTROLLER).admitted(&grown), "deny:control-plane-requested");
}

#[test]
fn nor_does_one_that_its_namespace_now_sends_to_a_forbidden_group() {
    let template = workload("ReplicaSet", "", TEAM_TOLERATION);
    let scenario = in_groups().under(&format!("{GROUPS}, mutations: {{node-groups: true}}")).with(&template);
    assert_eq!(scenario.at_webhook().verdicts(&template), "");
    let narrowed = scenario.with(&namespace(&[(SCHEDULER_SELECTOR, "team=payments")])).at_webhook().by(CONTROLLER);
    assert_eq!(narrowed.admitted(&made_for("ReplicaSet", TEAM_TOLERATION)), "deny:node-group-forbidden");
}

#[test]
fn a_pod_whose_owner_is_gone_inherits_nothing() {
    let scenario = guarded().with(&workload("ReplicaSet", "", "")).at_webhook().by(CONTROLLER);
    assert_eq!(scenario.verdicts(&made_for("ReplicaSet", BLANKET)), "deny:control-plane-tolerated");
}

fn of_an_operator(name: &str, fields: &str) -> String {
    let owner = "{apiVersion: db.example.com/v1, kind: Cluster, name: db, controller: true}";
    ready_pod(&format!("name: {name}, ownerReferences: [{owner}]"), fields)
}

#[rstest]
#[case::it_still_runs(in_cluster(), &[22], "warn:host-port-forbidden")]
#[case::it_was_just_deleted(in_cluster().after_deleting("db-1"), &[22], "warn:host-port-forbidden")]
#[case::another_port(in_cluster(), &[6443], "deny:host-port-forbidden")]
#[case::a_policy_that_denies_it(in_cluster().under(DENYING), &[22], "deny:host-port-forbidden")]
#[case::and_trusts_the_operator(
    in_cluster().under(&format!("{DENYING}, trustedControllers: [operator]")),
    &[22],
    "warn:host-port-forbidden"
)]
fn an_operators_pod_is_taken_as_an_update_of_the_one_that_it_replaces(
    #[case] scenario: Scenario,
    #[case] wanted: &[u16],
    #[case] expected: &str,
) {
    let scenario = scenario.with(&of_an_operator("db-1", &on("worker-1", &ports(&[22])))).at_webhook().by("operator");
    assert_eq!(scenario.verdicts(&of_an_operator("db-2", &ports(wanted))), expected);
}

#[test]
fn an_operator_that_is_not_trusted_has_its_replacement_steered() {
    let scenario = guarded().at_webhook().by("operator");
    let replacement = of_an_operator("db-2", BLANKET);
    assert_eq!(scenario.admitted(&replacement), "deny:control-plane-tolerated");
    assert_eq!(scenario.with(&of_an_operator("db-1", &on("worker-1", BLANKET))).admitted(&replacement), "");
}

#[test]
fn an_operators_first_pod_is_judged_as_anyones() {
    let scenario = in_cluster().at_webhook().by("operator");
    assert_eq!(scenario.verdicts(&of_an_operator("db-1", &ports(&[22]))), "deny:host-port-forbidden");
}

#[test]
fn a_mistake_in_a_controllers_pod_is_never_denied() {
    let scenario = in_cluster().with(&workload("StatefulSet", "", "")).at_webhook().by(CONTROLLER);
    assert_eq!(scenario.verdicts(&made_for("StatefulSet", &ports(&[81, 81]))), "audit:host-port-duplicate");
}
