//! Who may land on a node group: the verdicts, from files to updates and controllers. Each rule has its wording.

use rstest::rstest;

use super::CONTROLLER;
use crate::check::Missing;
use crate::engine::judge;
use crate::model::{DEFAULT_TOLERATIONS, SCHEDULER_SELECTOR};
use crate::testing::{
    BLANKET, GENERAL, GPU_TOLERATION, GROUPS, Scenario, TEAM_SELECTOR, TEAM_TOLERATION, UPLOADS, alone, binding,
    expression, groups_alone, in_groups, limit_range, named, namespace, node, node_pool, of_payments, owned_by, pod,
    pod_with, resources, terms, workload,
};

const FORBIDDEN: &str = "deny:node-group-forbidden";
const REQUIRED: &str = "deny:node-group-required";
const CAPACITY: &str = "karpenter.sh/capacity-type";
const ON_DEMAND: &str = "nodeSelector: {karpenter.sh/capacity-type: on-demand}";
const CLAIM_TEMPLATE: &str = "volumeClaimTemplates: [{metadata: {name: data}}]";

/// Only those of the two rules.
fn verdicts(scenario: &Scenario, manifest: &str) -> String {
    let all = scenario.verdicts(manifest);
    all.split(' ').filter(|verdict| verdict.contains("node-group")).collect::<Vec<_>>().join(" ")
}

fn with(fields: &[&str]) -> String {
    pod(&fields.join(", "))
}

fn gpu() -> String {
    resources("limits: {nvidia.com/gpu: 1}")
}

#[rstest]
#[case::plain(pod(""), "")]
#[case::selects_but_cannot_land(pod(TEAM_SELECTOR), "")]
#[case::selects_and_tolerates(with(&[TEAM_SELECTOR, TEAM_TOLERATION]), FORBIDDEN)]
#[case::tolerates_another_effect(pod("tolerations: [{operator: Exists, effect: NoExecute}]"), "")]
#[case::tolerates_but_selects_elsewhere(with(&[GENERAL, GPU_TOLERATION]), "")]
#[case::only_linux(with(&[&terms(&[&expression("kubernetes.io/os", "NotIn", "windows")]), UPLOADS]), FORBIDDEN)]
#[case::requests_a_gpu(with(&[&gpu(), GPU_TOLERATION]), "")]
#[case::in_an_init_container(with(&[&gpu().replace("containers", "initContainers"), GPU_TOLERATION]), "")]
#[case::requests_no_gpu(with(&[&resources("limits: {nvidia.com/gpu: 0}"), GPU_TOLERATION]), FORBIDDEN)]
#[case::a_claim_template(workload("StatefulSet", CLAIM_TEMPLATE, ""), FORBIDDEN)]
#[case::an_ephemeral_claim(pod("volumes: [{name: v, ephemeral: {}}]"), FORBIDDEN)]
#[case::a_claim_kept_off(with(&[UPLOADS, ON_DEMAND]), "")]
#[case::kube_system(named("app, namespace: kube-system", &with(&[BLANKET, UPLOADS])), "")]
#[case::the_team_at_home(of_payments(&with(&[TEAM_SELECTOR, TEAM_TOLERATION])), "")]
#[case::the_team_at_large(of_payments(&pod(TEAM_TOLERATION)), REQUIRED)]
fn nodes_and_the_policy_alone_agree(
    #[values(in_groups(), groups_alone())] scenario: Scenario,
    #[case] manifest: String,
    #[case] expected: &str,
) {
    assert_eq!(verdicts(&scenario, &manifest), expected);
}

#[rstest]
#[case::a_cordon("unschedulable: true")]
#[case::a_transient_taint("taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]")]
#[case::a_preference("taints: [{key: spot, effect: PreferNoSchedule}]")]
fn what_passes_keeps_no_pod_off(#[case] spec: &str) {
    let scenario = in_groups().with(&node("spot-1", &format!("{CAPACITY}: spot"), spec));
    assert_eq!(verdicts(&scenario, &pod(UPLOADS)), FORBIDDEN);
}

#[test]
fn a_member_without_the_groups_taint_is_open_to_all() {
    assert_eq!(verdicts(&in_groups().with(&node("payments-2", "team: payments", "")), &pod("")), FORBIDDEN);
}

#[test]
fn nodes_show_that_another_label_holds_the_team_at_home() {
    assert_eq!(verdicts(&in_groups(), &of_payments(&with(&["nodeSelector: {pool: pay}", TEAM_TOLERATION]))), "");
}

fn pool_of(capacity: &str, more: &str) -> String {
    node_pool("p", &format!("requirements: [{}], {more}", expression(CAPACITY, "In", capacity)), "limits: {cpu: 0}")
}

#[rstest]
#[case::at_its_limit(pool_of("spot", ""), "", FORBIDDEN)]
#[case::tainted(pool_of("spot", "taints: [{key: spot, effect: NoSchedule}]"), "", "")]
#[case::without_the_selected_label(pool_of("spot", ""), GENERAL, "")]
#[case::in_any_zone(pool_of("spot", ""), "nodeSelector: {topology.kubernetes.io/zone: a}", FORBIDDEN)]
#[case::not_a_member(pool_of("on-demand", ""), "nodeSelector: {karpenter.sh/nodepool: p}", "")]
#[case::another_pool(pool_of("on-demand", ""), "nodeSelector: {karpenter.sh/nodepool: q}", "warn:node-group-forbidden")]
fn a_pool_is_a_known_member(#[case] pool: String, #[case] fields: &str, #[case] expected: &str) {
    assert_eq!(verdicts(&groups_alone().with(&pool), &with(&[UPLOADS, fields])), expected);
}

#[rstest]
#[case::any_instance("", FORBIDDEN)]
#[case::by_another_label("nodeSelector: {node.kubernetes.io/instance-type: m5.large}", "warn:node-group-forbidden")]
#[case::by_the_same_label("nodeSelector: {karpenter.k8s.aws/instance-category: m}", "")]
fn instance_types_are_not_known(#[case] fields: &str, #[case] expected: &str) {
    let category = "karpenter.k8s.aws/instance-category";
    let scenario = alone()
        .under(&format!("nodeGroups: [{{name: gpu, selector: {category}=g, allow: []}}]"))
        .with(&node_pool("p", &format!("requirements: [{{key: {category}, operator: In, values: [m, g]}}]"), ""));
    assert_eq!(verdicts(&scenario, &pod(fields)), expected);
}

#[test]
fn a_pool_can_lead_out_of_a_group() {
    let anywhere_but = with(&[&terms(&[&expression("pool", "NotIn", "general")]), TEAM_TOLERATION]);
    assert_eq!(verdicts(&in_groups(), &of_payments(&anywhere_but)), "");
    assert_eq!(verdicts(&in_groups().with(&pool_of("spot", "")), &of_payments(&anywhere_but)), REQUIRED);
}

#[rstest]
#[case::plain("", "")]
#[case::both_taints("tolerations: [{key: a}, {key: b, operator: Exists}]", FORBIDDEN)]
#[case::blanket(BLANKET, FORBIDDEN)]
#[case::one_of_them("tolerations: [{key: b, value: any}]", "warn:node-group-forbidden")]
fn a_group_may_be_known_by_its_taints(#[case] fields: &str, #[case] expected: &str) {
    let scenario = alone().under("nodeGroups: [{name: edge, taints: ['a:NoSchedule', 'b:NoExecute'], allow: []}]");
    assert_eq!(verdicts(&scenario, &pod(fields)), expected);
}

#[test]
fn each_template_of_an_object_answers_for_itself() {
    let kind = "workloadKinds: [{group: example.com, kind: Training, podTemplates: ['spec.roles[]']}]";
    let roles = format!("[{{spec: {{{}, {GPU_TOLERATION}}}}}, {{spec: {{{GPU_TOLERATION}}}}}]", gpu());
    let training =
        format!("{{apiVersion: example.com/v1, kind: Training, metadata: {{name: t}}, spec: {{roles: {roles}}}}}");
    let finding = in_groups().under(&format!("{GROUPS}, {kind}")).only_finding(&training);
    assert_eq!(finding.field, "spec.roles[1].spec.tolerations[0]");
}

#[test]
fn a_limit_ranges_default_is_no_request() {
    let defaulted = in_groups().with(&limit_range("type: Container, default: {nvidia.com/gpu: 1}"));
    assert_eq!(verdicts(&defaulted, &workload("Deployment", "", "containers: [{name: app}]")), FORBIDDEN);
}

#[test]
fn an_unknown_namespaces_labels_deny_nothing() {
    let scenario = alone().under("nodeGroups: [{name: g, selector: a=b, allow: [{namespaceSelector: tier=gold}]}]");
    assert_eq!(verdicts(&scenario, &pod("")), "");
    assert_eq!(scenario.run(&pod(""), judge).skipped.of("node-group-forbidden"), [Missing::Namespace]);
    assert_eq!(verdicts(&scenario.with(&namespace(&[])), &pod("")), FORBIDDEN);
}

#[test]
fn without_nodes_a_name_says_nothing() {
    let skipped = groups_alone().run(&of_payments(&pod("nodeName: gpu-1")), judge).skipped;
    assert_eq!([skipped.of("node-group-forbidden"), skipped.of("node-group-required")], [[Missing::Nodes]; 2]);
}

#[test]
fn forbid_beats_allow() {
    let group = "{name: g, selector: pool=general, allow: [{namespaces: [shop]}], forbid: [{hasClaims: true}]}";
    let scenario = in_groups().under(&format!("nodeGroups: [{group}]"));
    assert_eq!([verdicts(&scenario, &pod("")), verdicts(&scenario, &pod(UPLOADS))], ["", FORBIDDEN]);
}

#[rstest]
#[case::unchanged(&[UPLOADS], &[UPLOADS], "warn:node-group-forbidden")]
#[case::no_longer_asking(&[TEAM_SELECTOR, TEAM_TOLERATION], &[TEAM_TOLERATION], "warn:node-group-forbidden")]
#[case::now_asking(&[TEAM_TOLERATION], &[TEAM_SELECTOR, TEAM_TOLERATION], FORBIDDEN)]
#[case::the_last_obstacle_goes(&[TEAM_SELECTOR], &[TEAM_SELECTOR, TEAM_TOLERATION], FORBIDDEN)]
#[case::a_claim_is_added(&[], &[UPLOADS], FORBIDDEN)]
#[case::the_gpu_is_dropped(&[GPU_TOLERATION, &gpu()], &[GPU_TOLERATION], FORBIDDEN)]
fn only_what_is_new_is_denied(#[case] old: &[&str], #[case] new: &[&str], #[case] expected: &str) {
    let deployment = |fields: &[&str]| workload("Deployment", "", &fields.join(", "));
    assert_eq!(verdicts(&in_groups().updating(&deployment(old)), &deployment(new)), expected);
}

#[test]
fn losing_the_label_that_allowed_it_is_new() {
    let scenario = in_groups().under("nodeGroups: [{name: g, selector: pool=general, allow: [{labelSelector: ok}]}]");
    assert_eq!(verdicts(&scenario.updating(&pod_with("name: app, labels: {ok: x}", "")), &pod("")), FORBIDDEN);
}

#[test]
fn a_bound_pod_can_be_updated_wherever_it_is() {
    let bound = pod("nodeName: gpu-1");
    assert_eq!(in_groups().updating(&bound).verdicts(&pod(&format!("nodeName: gpu-1, {BLANKET}"))), "");
}

#[rstest]
#[case::an_operator_will_be_denied_the_next("{}", FORBIDDEN)]
#[case::unless_that_is_steered("{node-groups: true}", "")]
fn in_an_audit_a_pod_speaks_for_its_successor(#[case] mutations: &str, #[case] expected: &str) {
    let running =
        pod_with(&format!("name: p, {}", owned_by("Database", "db")), &format!("nodeName: general-1, {UPLOADS}"));
    let report = in_groups().under(&format!("{GROUPS}, mutations: {mutations}")).with(&running).audit_report("db");
    assert_eq!(report.starts_with("deny[node-group-forbidden]"), expected == FORBIDDEN, "{report}");
}

#[rstest]
#[case::from_before("{}", "audit:node-group-forbidden")]
#[case::that_missed_its_mutation("{node-groups: true}", FORBIDDEN)]
fn a_controllers_pod(#[case] mutations: &str, #[case] expected: &str) {
    let scenario = in_groups().under(&format!("{GROUPS}, mutations: {mutations}")).at_webhook().by(CONTROLLER);
    assert_eq!(verdicts(&scenario, &pod_with(&format!("name: p, {}", owned_by("ReplicaSet", "x")), UPLOADS)), expected);
}

#[rstest]
#[case::a_tenant("tenant", "", FORBIDDEN)]
#[case::the_scheduler("system:kube-scheduler", "", "audit:node-group-forbidden")]
#[case::another_scheduler("volcano", "schedulerName: volcano", FORBIDDEN)]
#[case::where_the_pod_was_judged("volcano", "schedulerName: volcano, tolerations: [{key: team, operator: Exists}]", "")]
fn a_binding_to_a_forbidden_node(#[case] user: &str, #[case] fields: &str, #[case] expected: &str) {
    assert_eq!(verdicts(&in_groups().with(&pod(fields)).by(user), &binding("shop", "payments-1")), expected);
}

#[rstest]
#[case::barred("forbid: [{namespaces: [shop]}]", FORBIDDEN)]
#[case::required("require: [{namespaces: [shop]}]", "deny:node-group-required")]
#[case::free_to_land_anywhere("forbid: [{namespaces: [other]}]", "")]
fn a_binding_to_a_node_that_has_not_joined(#[case] terms: &str, #[case] expected: &str) {
    let scenario = in_groups().under(&format!("nodeGroups: [{{name: general, selector: pool=general, {terms}}}]"));
    assert_eq!(verdicts(&scenario.with(&pod("")).by("tenant"), &binding("shop", "next-1")), expected);
}

#[rstest]
#[case::narrower("pool=general", "pool=general,disk=ssd", "")]
#[case::onto_spot_nodes("karpenter.sh/capacity-type=on-demand", "pool=general", FORBIDDEN)]
#[case::off_them("pool=general", "kubernetes.io/hostname=general-1", "")]
fn a_namespace_may_not_open_a_group(#[case] old: &str, #[case] new: &str, #[case] expected: &str) {
    let selecting = |selector: &str| namespace(&[(SCHEDULER_SELECTOR, &format!("'{selector}'"))]);
    assert_eq!(verdicts(&in_groups().updating(&selecting(old)), &selecting(new)), expected);
    assert_eq!(verdicts(&in_groups(), &selecting(new)), "");
}

#[rstest]
#[case::its_own_groups("payments", "")]
#[case::anothers("shop", FORBIDDEN)]
fn a_namespace_may_come_to_tolerate_only(
    #[values(in_groups(), groups_alone())] scenario: Scenario,
    #[case] name: &str,
    #[case] expected: &str,
) {
    let called = |annotations| namespace(annotations).replace("name: shop", &format!("name: {name}"));
    let tolerating = called(&[(DEFAULT_TOLERATIONS, r#"'[{"key": "team", "value": "payments"}]'"#)]);
    assert_eq!(verdicts(&scenario.updating(&called(&[])), &tolerating), expected);
}
