//! What a pod is credited with at the webhook, and what it inherits.

use rstest::rstest;

use super::CONTROLLER;
use crate::model::{DEFAULT_TOLERATIONS, SCHEDULER_SELECTOR};
use crate::testing::{
    BLANKET, GENERAL, Scenario, alone, in_cluster, namespace, owned_by, pod, pod_with, ports, workload,
};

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

#[test]
fn a_statefulsets_pod_inherits_what_an_admission_plugin_merged() {
    let tolerating = namespace(&[(DEFAULT_TOLERATIONS, r#"'[{"operator": "Exists"}]'"#)]);
    let policy = "rules: {control-plane-tolerated: deny}, mutations: {namespace-tolerations: false}";
    let scenario = in_cluster().under(policy).with(&tolerating).with(&workload("StatefulSet", "", ""));
    let verdicts = scenario.at_webhook().by(CONTROLLER).verdicts(&made_for("StatefulSet", BLANKET));
    assert_eq!(verdicts, "audit:control-plane-tolerated");
}

#[test]
fn a_mistake_in_a_controllers_pod_is_never_denied() {
    let scenario = in_cluster().with(&workload("StatefulSet", "", "")).at_webhook().by(CONTROLLER);
    assert_eq!(scenario.verdicts(&made_for("StatefulSet", &ports(&[81, 81]))), "audit:host-port-duplicate");
}
