//! What a pod gets, that a template is judged with it, and that it opens no way past a guard.

use rstest::rstest;
use serde_json::{Value, json};

use crate::engine::{mutate, with_admitted_pods};
use crate::model::Kind;
use crate::scheduler::Priority;
use crate::testing::{
    GROUPS, Scenario, alone, in_cluster, in_groups, namespace, node, object, owned_by, pod, pod_with, quota, spread,
    workload,
};

const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";
const HIGH: &str = "podDefaults: [{priorityClassName: high}]";
const ZONES: &str = "podDefaults: [{spreadOver: [zone]}]";
/// What the Priority plugin leaves in a pod without a class.
const NO_CLASS: &str = "priority: 0, preemptionPolicy: PreemptLowerPriority";

fn class(name: &str, fields: &str) -> String {
    object(Kind::PriorityClass, &format!("name: {name}"), fields)
}

fn with_classes() -> Scenario {
    alone().with(&class("high", "value: 900, preemptionPolicy: Never")).under(HIGH)
}

fn priority_of(pod: &Value) -> Value {
    json!([pod["spec"]["priorityClassName"], pod["spec"]["priority"], pod["spec"]["preemptionPolicy"]])
}

/// The ReplicaSet `app-abc` of the Deployment `app`, whose pods have these fields.
fn replica_set(selector: &str, fields: &str) -> String {
    let set = workload("ReplicaSet", "", fields).replace("selector: {}", &format!("selector: {{{selector}}}"));
    workload("Deployment", "", fields)
        + &set.replacen("name: app", &format!("name: app-abc, {}", owned_by("Deployment", "app")), 1)
}

fn replica(fields: &str) -> String {
    let labels = "labels: {app: app, version: v2, pod-template-hash: abc}";
    pod_with(&format!("generateName: app-abc-, {labels}, {}", owned_by("ReplicaSet", "app-abc")), fields)
}

#[test]
fn a_class_brings_its_priority_and_its_policy() {
    assert_eq!(priority_of(&with_classes().at_webhook().patched(&pod(NO_CLASS))), json!(["high", 900, "Never"]));
    let own = with_classes().at_webhook().patched(&pod("priorityClassName: low, priority: 1"));
    assert_eq!(priority_of(&own), json!(["low", 1, null]));
}

#[test]
fn it_wins_over_a_global_default_that_no_template_names() {
    let scenario = with_classes().with(&class("usual", "value: 5, globalDefault: true")).at_webhook().by(CONTROLLER);
    let filled_in = replica("priorityClassName: usual, priority: 5, preemptionPolicy: PreemptLowerPriority");
    assert_eq!(scenario.with(&replica_set("", "")).patched(&filled_in)["spec"]["priority"], 900);
    assert_eq!(scenario.with(&replica_set("", "priorityClassName: usual")).patched(&filled_in)["spec"]["priority"], 5);
}

#[test]
fn a_class_that_does_not_exist_gets_no_pod_refused() {
    let scenario = alone().with(&class("other", "value: 1")).under(HIGH);
    let mutated = scenario.at_webhook().run(&pod(NO_CLASS), mutate);
    assert_eq!(mutated.patch.0, []);
    assert_eq!(mutated.warnings, ["[pod-defaults] the pod does not get the PriorityClass `high`, which is not known."]);
    assert_eq!(scenario.verdicts(&workload("Deployment", "", "")), "");
}

#[test]
fn without_a_cluster_a_file_gets_only_the_name() {
    let scenario = alone().under(HIGH);
    assert_eq!(priority_of(&scenario.patched(&pod(""))), json!(["high", null, null]));
    assert_eq!(scenario.run(&pod(""), mutate).warnings, [""; 0]);
}

#[test]
fn a_priority_without_a_class_is_still_refused() {
    assert_eq!(with_classes().verdicts(&workload("Deployment", "", "priority: 900")), "warn:pod-refused");
}

#[rstest]
#[case::the_last_match("{priorityClassName: low}, {priorityClassName: high}", Some(900))]
#[case::key_by_key("{priorityClassName: high}, {spreadOver: [zone]}", Some(900))]
#[case::taken_back("{priorityClassName: high}, {match: {namespaces: [shop]}, priorityClassName: ''}", Some(0))]
#[case::by_the_workloads_kind("{match: {kinds: [Deployment]}, priorityClassName: high}", Some(900))]
#[case::by_the_pods_kind("{match: {kinds: [Pod], names: ['app-*']}, priorityClassName: high}", Some(900))]
#[case::by_who_wrote_the_template("{match: {users: [ada]}, priorityClassName: high}", Some(0))]
#[case::elsewhere("{match: {labelSelector: tier=critical}, priorityClassName: high}", Some(0))]
fn a_template_is_judged_with_what_its_pods_get(#[case] entries: &str, #[case] expected: Option<i64>) {
    let scenario = with_classes().under(&format!("podDefaults: [{entries}]")).with(&replica_set("", ""));
    let of_template = scenario.by("ada").run(&workload("Deployment", "", ""), |request, facts| {
        with_admitted_pods(request, facts, |pod| Priority::of(pod).map(|priority| priority.value))
    });
    assert_eq!(of_template, [expected]);
    assert_eq!(scenario.at_webhook().by(CONTROLLER).patched(&replica(NO_CLASS))["spec"]["priority"].as_i64(), expected);
}

#[test]
fn a_quota_on_the_class_counts_the_default() {
    let scope = "scopeSelector: {matchExpressions: [{scopeName: PriorityClass, operator: In, values: [high]}]}";
    let scenario = with_classes().with(&quota(&format!("hard: {{pods: 0}}, {scope}")));
    assert_eq!(scenario.verdicts(&workload("Deployment", "", "")), "warn:pod-refused");
    assert_eq!(scenario.under("").verdicts(&workload("Deployment", "", "")), "");
}

#[rstest]
#[case::switched_off(format!("{HIGH}, mutations: {{pod-defaults: false}}"), pod(NO_CLASS))]
#[case::a_trial_run(format!("{HIGH}, maxAction: warn"), pod(NO_CLASS))]
#[case::kube_system(HIGH.into(), pod_with("name: p, namespace: kube-system", NO_CLASS))]
#[case::a_template(HIGH.into(), workload("Deployment", "", ""))]
fn nothing_is_patched(#[case] policy: String, #[case] manifest: String) {
    assert_eq!(with_classes().under(&policy).at_webhook().run(&manifest, mutate).patch.0, []);
}

#[rstest]
#[case::added("{key: b, operator: Exists}", "{key: a}", json!([{"key": "a"}, {"key": "b", "operator": "Exists"}]))]
#[case::tolerated("{key: spot, value: a}", "{operator: Exists}", json!([{"operator": "Exists"}]))]
#[case::for_less_time(
    "{key: a, effect: NoExecute}",
    "{key: a, effect: NoExecute, tolerationSeconds: 5}",
    json!([{"key": "a", "effect": "NoExecute", "tolerationSeconds": 5}])
)]
#[case::in_place_of_the_api_servers(
    "{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 30}",
    "{key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 300}",
    json!([{"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute",
        "tolerationSeconds": 30}])
)]
fn a_toleration_is_added_unless_it_is_there(#[case] default: &str, #[case] own: &str, #[case] expected: Value) {
    let scenario = alone().under(&format!("podDefaults: [{{tolerations: [{default}]}}]")).at_webhook();
    assert_eq!(scenario.patched(&pod(&format!("tolerations: [{own}]")))["spec"]["tolerations"], expected);
}

#[test]
fn a_toleration_gains_nodes_for_a_deployment_and_none_for_a_daemon_set() {
    let scenario = alone().with(&node("a", "", "taints: [{key: spot, effect: NoSchedule}]")).with(&namespace(&[]));
    let scenario = scenario.under("podDefaults: [{tolerations: [{key: spot, operator: Exists}]}]");
    assert_eq!(scenario.verdicts(&workload("Deployment", "", "")), "");
    assert_eq!(scenario.verdicts(&workload("DaemonSet", "", "")), "warn:no-matching-node");
}

#[rstest]
#[case::the_owners("matchLabels: {app: app, pod-template-hash: abc}", json!({"matchLabels": {"app": "app"}}))]
#[case::with_expressions(
    "matchLabels: {pod-template-hash: abc}, matchExpressions: [{key: app, operator: Exists}]",
    json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]})
)]
#[case::not_its_own("matchLabels: {app: other}", json!({"matchLabels": {"app": "app", "version": "v2"}}))]
fn a_spread_has_the_real_selector_and_counts_one_revision(#[case] selector: &str, #[case] expected: Value) {
    let patched = alone().under(ZONES).with(&replica_set(selector, "")).at_webhook().patched(&replica(""));
    let spread = json!({"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "ScheduleAnyway",
        "labelSelector": expected, "matchLabelKeys": ["pod-template-hash"]});
    assert_eq!(patched["spec"]["topologySpreadConstraints"], json!([spread]));
}

#[rstest]
#[case::its_own(replica(&spread("topologyKey: rack")))]
#[case::a_bare_pod(pod_with("name: p, labels: {app: app}", ""))]
#[case::a_daemon(pod_with(&format!("name: p, labels: {{app: app}}, {}", owned_by("DaemonSet", "app")), ""))]
#[case::bound(replica("nodeName: a"))]
fn these_get_no_spread(#[case] manifest: String) {
    assert_eq!(alone().under(ZONES).at_webhook().run(&manifest, mutate).patch.0, []);
}

#[test]
fn a_default_that_may_apply_raises_no_alarm() {
    let policy = "rules: {zone-not-survived: warn},
        podDefaults: [{match: {namespaceSelector: tier=prod}, spreadOver: [topology.kubernetes.io/zone],
            priorityClassName: high}],
        customRules: [{id: own, require: has(pod.priorityClassName), message: m}]";
    let web = workload("Deployment", "replicas: 2", "");
    assert_eq!(alone().under(policy).verdicts(&web), "");
    assert_eq!(alone().under(policy).with(&namespace(&[])).verdicts(&web), "warn:zone-not-survived warn:own");
}

#[test]
fn a_guard_judges_the_template_with_its_default() {
    let scenario =
        in_groups().under(&format!("{GROUPS}, podDefaults: [{{tolerations: [{{key: team, operator: Exists}}]}}]"));
    let finding = scenario.only_finding(&workload("Deployment", "", ""));
    assert_eq!(finding.verdict, "deny:node-group-forbidden");
    finding.assert_says("(added by the policy) tolerates `team=payments:NoSchedule`");
}

/// A tenant can label their namespace, and so make a default match long after the workload was admitted.
#[test]
fn a_pod_inherits_no_excuse_for_a_default_and_is_steered() {
    let policy = "rules: {control-plane-tolerated: deny}, mutations: {avoid-control-plane: false},
        podDefaults: [{tolerations: [{operator: Exists}]}]";
    let scenario = in_cluster().with(&replica_set("", "")).under(policy).at_webhook().by(CONTROLLER);
    assert_eq!(scenario.verdicts(&replica("tolerations: [{operator: Exists}]")), "deny:control-plane-tolerated");
    assert_eq!(scenario.run(&replica(""), mutate).ids, ["pod-defaults", "avoid-control-plane"]);
    assert!(!scenario.admitted(&replica("")).contains("control-plane"));
}
