//! The engine's own decisions: what is new, whom to trust, which override applies and what is a follow-on.

mod adoption;
mod groups;
mod inheritance;
mod limits;
mod new_features;
mod random_groups;
mod reader;
mod way_back;

use rstest::rstest;

use super::judge;
use crate::check::Missing;
use crate::testing::{
    BLANKET, GENERAL, ON_MASTER, Scenario, UPLOADS, alone, binding, budget, eviction, in_cluster, namespace, owned_by,
    pod, pod_with, ports, scale, terms, workload,
};

const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";

fn deployment(pod: &[&str]) -> String {
    workload("Deployment", "", &pod.join(", "))
}

fn clashing(values: &str) -> String {
    deployment(&["nodeSelector: {d: a}", &terms(&[&["{key: d, operator: In, values: [", values, "]}"].concat()])])
}

fn sized(selector: &str, cpu: &str) -> String {
    deployment(&[
        &format!("nodeSelector: {selector}"),
        &["containers: [{resources: {requests: {cpu: ", cpu, "}}}]"].concat(),
    ])
}

#[test]
fn only_what_is_new_is_denied() {
    let update = alone().updating(&deployment(&[&ports(&[22])]));
    let finding = update.only_finding(&workload("Deployment", "replicas: 5", &ports(&[22])));
    assert_eq!(finding.verdict, "warn:host-port-forbidden");
    finding.assert_says("(not new, so not denied)");
    assert_eq!(
        update.verdicts(&deployment(&[&ports(&[6443, 22])])),
        "deny:host-port-forbidden warn:host-port-forbidden"
    );
}

#[rstest]
#[case::reordered(clashing("b, c"), clashing("c, b"), "warn:affinity-unsatisfiable")]
#[case::fewer_values(clashing("b, c"), clashing("c"), "warn:affinity-unsatisfiable")]
#[case::another_value(clashing("b, c"), clashing("c, e"), "deny:affinity-unsatisfiable")]
#[case::size_plays_no_part(sized("{d: a}", "1"), sized("{d: a}", "2"), "warn:no-matching-node")]
#[case::another_label(sized("{d: a}", "1"), sized("{d: b}", "1"), "deny:no-matching-node")]
#[case::less_too_large(sized("{}", "60"), sized("{}", "50"), "warn:no-matching-node")]
#[case::even_larger(sized("{}", "60"), sized("{}", "70"), "deny:no-matching-node")]
fn an_update_is_new_by_its_culprits_and_their_extent(#[case] old: String, #[case] new: String, #[case] expected: &str) {
    assert_eq!(in_cluster().under("rules: {no-matching-node: deny}").updating(&old).verdicts(&new), expected);
}

#[rstest]
fn making_an_old_request_work_is_new(#[values(in_cluster(), alone())] scenario: Scenario) {
    let working =
        deployment(&[ON_MASTER, "tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]"]);
    assert_eq!(scenario.updating(&deployment(&[ON_MASTER])).verdicts(&working), "deny:control-plane-requested");
    assert_eq!(scenario.updating(&working).verdicts(&working), "warn:control-plane-requested");
}

#[test]
fn a_value_that_no_message_shows_is_new_too() {
    let scenario = in_cluster().under("rules: {host-port-capacity: deny}");
    let with_ports = |last: u16| workload("StatefulSet", "replicas: 9", &ports(&[81, 82, 83, 84, 85, last]));
    assert_eq!(scenario.updating(&with_ports(86)).verdicts(&with_ports(86)), "warn:host-port-capacity");
    assert_eq!(scenario.updating(&with_ports(86)).verdicts(&with_ports(87)), "deny:host-port-capacity");
}

#[rstest]
#[case::down_to_what_fits(2, "")]
#[case::down(4, "warn:host-port-capacity")]
#[case::further_up(6, "deny:host-port-capacity")]
fn a_scale_from_five_replicas_repeats_only_what_it_bears_on(#[case] replicas: u32, #[case] expected: &str) {
    let stateful = workload("StatefulSet", "replicas: 5", &format!("{GENERAL}, {}", ports(&[22, 80])));
    let scenario = in_cluster().with(&stateful).under("rules: {host-port-capacity: deny}").updating(&scale(5));
    assert_eq!(scenario.verdicts(&scale(replicas)), expected);
}

#[rstest]
#[case::from_a_controller(CONTROLLER, owned_by("ReplicaSet", "x"), "audit")]
#[case::from_a_tenant("tenant", owned_by("ReplicaSet", "x"), "deny")]
#[case::without_an_owner(CONTROLLER, String::new(), "deny")]
#[case::for_a_kind_that_was_never_judged(CONTROLLER, owned_by("Fleet", "x"), "deny")]
#[case::for_a_namesake_kind(CONTROLLER, owned_by("ReplicaSet", "x").replace("apps/", "example.com/"), "deny")]
fn only_a_trusted_controller_inherits_the_verdict(#[case] user: &str, #[case] owner: String, #[case] action: &str) {
    let owned = pod_with(&format!("name: p, {owner}"), &ports(&[22]));
    assert_eq!(alone().by(user).verdicts(&owned), format!("{action}:host-port-forbidden"));
}

#[test]
fn a_daemonsets_pod_is_not_judged_again() {
    let owned = pod_with(&format!("name: p, {}", owned_by("DaemonSet", "x")), &ports(&[22]));
    assert_eq!(alone().by("system:kube-controller-manager").verdicts(&owned), "");
}

#[test]
fn a_schedulers_binding_is_only_audited() {
    let to_master = binding("shop", "control-1");
    assert_eq!(in_cluster().by("system:kube-scheduler").verdicts(&to_master), "audit:control-plane-requested");
    assert_eq!(in_cluster().by("tenant").verdicts(&to_master), "deny:control-plane-requested");
}

#[rstest]
#[case::its_own_node("system:node:n1", "")]
#[case::another_node("system:node:n2", "warn:node-name-set deny:host-port-forbidden")]
fn a_mirror_pod_is_one_only_from_its_own_node(#[case] user: &str, #[case] expected: &str) {
    let meta = "name: p, annotations: {kubernetes.io/config.mirror: x}";
    assert_eq!(alone().by(user).verdicts(&pod_with(meta, &format!("nodeName: n1, {}", ports(&[6443])))), expected);
}

#[test]
fn kube_system_keeps_the_rules_about_mistakes() {
    let fields = ["nodeSelector: {kubernetes.io/os: Linux}, nodeName: n1", &ports(&[22])].join(", ");
    assert_eq!(alone().verdicts(&pod_with("name: p, namespace: kube-system", &fields)), "warn:label-value-suspect");
}

#[rstest]
#[case::on_its_last_day("match: {}, expires: 2027-06-30", true)]
#[case::by_kind_and_template_label("match: {kinds: [Deployment], labelSelector: app=app}", true)]
#[case::by_user("match: {users: ['ci:*']}", true)]
#[case::expired("match: {}, expires: 2027-06-29", false)]
#[case::another_name("match: {kinds: [Deployment], names: [other]}", false)]
#[case::a_user_without_groups("match: {groups: ['*']}", false)]
#[case::labels_of_an_unknown_namespace("match: {namespaceSelector: '!tier'}", false)]
fn the_last_matching_override_wins(#[case] second: &str, #[case] applies: bool) {
    let first = "{reason: r, match: {namespaces: ['sh*']}, rules: {host-port-forbidden: warn}}";
    let second = ["{reason: r, rules: {host-port-forbidden: ignore}, ", second, "}"].concat();
    let scenario = alone().by("ci:bot").under(&format!("overrides: [{first}, {second}]"));
    let expected = if applies { "" } else { "warn:host-port-forbidden" };
    assert_eq!(scenario.verdicts(&deployment(&[&ports(&[22])])), expected);
}

#[test]
fn an_override_reaches_an_unknown_pod_by_its_name() {
    let lift = "overrides: [{reason: r, match: {kinds: [Pod], names: [app]}, rules: {node-name-bypass: ignore}}]";
    assert_eq!(in_cluster().under(lift).verdicts(&binding("ingress", "worker-1")), "");
}

#[test]
fn max_action_caps_every_rule() {
    assert_eq!(alone().under("maxAction: warn").verdicts(&pod(&ports(&[22]))), "warn:host-port-forbidden");
}

#[test]
fn an_explicit_setting_replaces_the_default_for_daemonsets() {
    let daemon = workload("DaemonSet", "", BLANKET);
    assert_eq!(alone().verdicts(&daemon), "audit:control-plane-tolerated");
    assert_eq!(
        alone().under("rules: {control-plane-tolerated: warn}").verdicts(&daemon),
        "warn:control-plane-tolerated"
    );
}

#[rstest]
#[case::issues("{}", "deny:control-plane-requested")]
#[case::permitted_with_its_cause("{control-plane-requested: ignore}", "")]
#[case::kept_if_only_it_denies(
    "{control-plane-requested: warn, control-plane-tolerated: deny}",
    "warn:control-plane-requested deny:control-plane-tolerated"
)]
fn a_follow_on_of_a_permission(#[case] rules: &str, #[case] expected: &str) {
    let both = pod(&format!("{ON_MASTER}, {BLANKET}"));
    assert_eq!(in_cluster().under(&format!("rules: {rules}")).verdicts(&both), expected);
}

#[rstest]
#[case::issues("{no-matching-node: deny}", "deny:affinity-unsatisfiable")]
#[case::heard_if_its_cause_is_ignored("{affinity-unsatisfiable: ignore}", "warn:no-matching-node")]
fn a_follow_on_of_a_mistake(#[case] rules: &str, #[case] expected: &str) {
    assert_eq!(in_cluster().under(&format!("rules: {rules}")).verdicts(&clashing("b")), expected);
}

#[test]
fn an_unknown_namespace_is_not_an_unannotated_one() {
    let scenario = alone().under("defaultNodeSelector: pool=general");
    let edge = pod("nodeSelector: {pool: edge}");
    assert_eq!(scenario.verdicts(&edge), "");
    assert_eq!(scenario.run(&edge, judge).skipped.of("selector-conflict"), [Missing::Namespace]);
    assert_eq!(scenario.with(&namespace(&[])).verdicts(&edge), "deny:selector-conflict");
}

#[rstest]
#[case::no_nodes(alone(), pod(""), "no-matching-node", Missing::Nodes)]
#[case::another_scheduler(in_cluster(), pod("schedulerName: other"), "no-matching-node", Missing::Scheduler)]
#[case::a_patch(in_cluster(), pod("$patch: merge"), "cordon-tolerated", Missing::WholeObject)]
#[case::an_evicted_pod(in_cluster(), eviction("gone"), "eviction-local-storage", Missing::Pod)]
#[case::a_bound_pod(in_cluster(), binding("shop", "gpu-1"), "node-name-bypass", Missing::Pod)]
#[case::a_claim(alone(), pod(UPLOADS), "local-volume-unpinned", Missing::Volume)]
#[case::a_workload(alone(), budget("b", "minAvailable: 1"), "budget-blocks-drain", Missing::Workload)]
fn a_rule_without_its_facts_is_skipped(
    #[case] scenario: Scenario,
    #[case] manifest: String,
    #[case] rule: &str,
    #[case] missing: Missing,
) {
    assert_eq!(scenario.run(&manifest, judge).skipped.of(rule), [missing]);
}
