//! Suggested overrides, and what a trial run says.

use rstest::rstest;

use super::{CONTROLLER, deployment};
use crate::model::{OPENSHIFT_SELECTOR, SCHEDULER_SELECTOR};
use crate::testing::{
    BLANKET, GROUPS, ON_MASTER, Scenario, TEAM_SELECTOR, TEAM_TOLERATION, UPLOADS, alone, in_cluster, in_groups, named,
    namespace, owned_by, pod, pod_with, ports,
};

const STRICT: &str = "hostPorts: {allow: []},
    rules: {control-plane-tolerated: deny, node-name-set: deny, host-network-used: deny}";

/// The overrides in the hints for a manifest.
fn hinted(scenario: &Scenario, manifest: &str) -> Vec<String> {
    let findings = scenario.findings(manifest);
    findings.iter().filter_map(|finding| Some(finding.override_hint().split_once("overrides: ")?.1.into())).collect()
}

fn adopting(policy: &str, manifest: &str) -> Scenario {
    let overrides = hinted(&in_cluster().under(policy), manifest).join(", ");
    in_cluster().under(&format!("{policy}, overrides: [{overrides}]"))
}

#[rstest]
#[case::a_node("nodeName: worker-1", "nodeName: worker-2")]
#[case::two_ports(&ports(&[80, 443]), &ports(&[80, 443, 8080]))]
#[case::two_reserved_ports(&ports(&[10248, 10249]), &ports(&[10250]))]
#[case::a_port_on_loopback(
    "containers: [{ports: [{hostPort: 80, hostIP: 127.0.0.1}]}]",
    "containers: [{ports: [{hostPort: 80}]}]"
)]
#[case::a_toleration("tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]", BLANKET)]
#[case::a_rule_and_its_follow_on(&format!("{ON_MASTER}, {BLANKET}"), "nodeSelector: {node-role.kubernetes.io/etcd: x}")]
fn the_overrides_in_hints_allow_just_that_in_just_that_object(#[case] fields: &str, #[case] wider: &str) {
    let is_denied = |scenario: &Scenario, manifest: &str| scenario.verdicts(manifest).contains("deny:");
    let adopted = adopting(STRICT, &deployment(&[fields]));
    assert!(is_denied(&in_cluster().under(STRICT), &deployment(&[fields])));
    assert!(!is_denied(&adopted, &deployment(&[fields])));
    assert!(is_denied(&adopted, &deployment(&[wider])));
    assert!(is_denied(&adopted, &named("other", &deployment(&[fields]))));
}

#[rstest]
fn no_other_override_beats_a_suggestion(#[values(true, false)] is_first: bool) {
    let manifest = pod(&format!("nodeName: worker-1, {}", ports(&[80])));
    let suggested = hinted(&in_cluster().under(STRICT), &manifest).join(", ");
    let peers = "{reason: r, match: {}, hostPorts: {allow: [9100]}, rules: {node-name-set: deny}}";
    let overrides = if is_first { format!("{suggested}, {peers}") } else { format!("{peers}, {suggested}") };
    let verdicts = in_cluster().under(&format!("{STRICT}, overrides: [{overrides}]")).verdicts(&manifest);
    assert_eq!(verdicts, "audit:node-name-set audit:host-port-forbidden");
}

#[test]
fn a_suggestion_lasts_for_ninety_days() {
    let [suggested] = &hinted(&alone(), &pod(&ports(&[22])))[..] else { panic!("expected one") };
    assert!(suggested.contains("2027-09-28"), "{suggested}");
    let expired = alone().under(&format!("overrides: [{}]", suggested.replace("2027-09-28", "2027-06-29")));
    assert_eq!(expired.verdicts(&pod(&ports(&[22]))), "deny:host-port-forbidden");
}

#[test]
fn a_suggestion_for_a_group_lets_no_pod_ask_for_it() {
    let suggested = hinted(&in_groups(), &pod(TEAM_TOLERATION)).join(", ");
    let adopted = in_groups().under(&format!("{GROUPS}, overrides: [{suggested}]"));
    assert_eq!(adopted.verdicts(&pod(TEAM_TOLERATION)), "audit:node-group-forbidden");
    assert_eq!(adopted.verdicts(&pod(&format!("{TEAM_SELECTOR}, {TEAM_TOLERATION}"))), "deny:node-group-forbidden");
}

#[test]
fn a_suggestion_for_a_namespace_is_for_that_one_change() {
    let selecting = |selector: &str| namespace(&[(OPENSHIFT_SELECTOR, selector)]);
    let old = selecting("pool=general");
    let suggested = hinted(&in_cluster().under(STRICT).updating(&old), &selecting("kubernetes.io/os=linux")).join(", ");
    let adopted = in_cluster().under(&format!("{STRICT}, overrides: [{suggested}]")).updating(&old);
    assert_eq!(adopted.verdicts(&selecting("kubernetes.io/os=linux")), "audit:namespace-control-plane");
    assert_eq!(adopted.verdicts(&namespace(&[])), "deny:namespace-control-plane");
}

#[test]
fn a_contact_replaces_the_override_only_at_admission() {
    let scenario = alone().under("contact: 'Ask in #platform'");
    assert_eq!(hinted(&scenario, &pod(&ports(&[22]))).len(), 1);
    assert_eq!(hinted(&scenario.at_webhook(), &pod(&ports(&[22]))).len(), 0);
}

fn trial(more: &str) -> Scenario {
    in_groups().under(&format!("{GROUPS}, maxAction: warn, {more}"))
}

fn made_by_a_controller(fields: &str) -> String {
    pod_with(&format!("name: p, {}", owned_by("ReplicaSet", "x")), fields)
}

#[rstest]
#[case::a_denial(trial(""), pod(TEAM_TOLERATION), true)]
#[case::only_audited(in_groups().under("maxAction: audit"), pod(&ports(&[22])), true)]
#[case::enforced(in_groups(), pod(TEAM_TOLERATION), false)]
#[case::a_warning(trial(""), pod("nodeName: general-1"), false)]
#[case::not_new(trial("").updating(&deployment(&[TEAM_TOLERATION])), deployment(&[TEAM_TOLERATION]), false)]
#[case::inherited(trial("").at_webhook().by(CONTROLLER), made_by_a_controller(TEAM_TOLERATION), false)]
#[case::a_template_that_would_be_steered(trial("mutations: {node-groups: true}"), deployment(&[UPLOADS]), false)]
#[case::a_pod_that_would_be(trial("mutations: {node-groups: true}").at_webhook(), pod(UPLOADS), false)]
#[case::a_pod_that_would_get_its_namespaces_selector(
    trial("").with(&namespace(&[(SCHEDULER_SELECTOR, "pool=general")])).at_webhook(),
    pod(TEAM_TOLERATION),
    false
)]
fn a_trial_run_says_what_would_be_denied(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: bool) {
    let findings = scenario.findings(&manifest);
    assert!(!findings.is_empty());
    assert_eq!(findings.iter().any(|finding| finding.would_deny), expected);
}
