//! What each name holds, and what becomes of a rule that cannot tell.

use insta::assert_snapshot;
use rstest::rstest;
use serde_json::json;

use crate::engine::judge;
use crate::facts::Facts;
use crate::model::{DEFAULT_TOLERATIONS, Kind, SCHEDULER_SELECTOR};
use crate::testing::{
    BLANKET, GPU_TOLERATION, GROUPS, KATA_CLASS, Scenario, alone, anti_affinity, autoscaler, budget, cron_job,
    expression, in_cluster, in_groups, limit_range, namespace, node, node_pool, object, owned_by, pod, pod_with,
    ready_pod, resources, scale, spread, terms, workload,
};
use crate::work::Allowance;

const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";
const CAPACITY: &str = "karpenter.sh/capacity-type";
const NOT_ONLY_SPOT: &str = "reach.values('karpenter.sh/capacity-type').exists(t, t != 'spot')";
const NEEDS_A_BUDGET: &str = "workload.maxReplicas < 2 || size(workload.budgets) > 0";

/// The fields of a policy in which the rule `own` denies what does not meet a condition.
fn requiring(condition: &str) -> String {
    format!("customRules: [{{id: own, require: {}, message: No., action: deny}}]", json!(condition))
}

/// The action of the rule `own`, or what it lacked, or "holds".
fn outcome_under(scenario: &Scenario, manifest: &str) -> String {
    let verdict = scenario.run(manifest, judge);
    match (verdict.findings.iter().find(|finding| finding.rule.id == "own"), verdict.skipped.of("own").first()) {
        (Some(finding), _) => finding.action.name().into(),
        (None, Some(missing)) => format!("skipped:{missing:?}"),
        (None, None) => "holds".into(),
    }
}

fn outcome(scenario: &Scenario, condition: &str, manifest: &str) -> String {
    outcome_under(&scenario.under(&requiring(condition)), manifest)
}

/// It holds, and its opposite does not.
#[track_caller]
fn assert_holds(scenario: &Scenario, condition: &str, manifest: &str) {
    assert_eq!(outcome(scenario, condition, manifest), "holds", "{condition}");
    assert_eq!(outcome(scenario, &format!("!({condition})"), manifest), "deny", "not {condition}");
}

fn deployment(replicas: u32, fields: &str) -> String {
    workload("Deployment", &format!("replicas: {replicas}"), fields)
}

fn class(name: &str, fields: &str) -> String {
    object(Kind::PriorityClass, &format!("name: {name}"), fields)
}

fn on_spot() -> Scenario {
    alone().with(&node("s", &format!("pool: cheap, {CAPACITY}: spot"), "")).with(&namespace(&[]))
}

#[test]
fn a_finding_has_the_message_the_values_and_the_condition() {
    let scenario = alone().with(&budget("other", "maxUnavailable: 1").replace("app: app", "app: other"));
    assert_snapshot!(scenario.under(&requiring(NEEDS_A_BUDGET)).report(&deployment(3, "")), @r#"
    deny[own]: No.
    at spec.template.spec
    note: `workload.maxReplicas` is `3`; `workload.budgets` is empty
    help: the policy requires `workload.maxReplicas < 2 || size(workload.budgets) > 0`. If it is
        deliberate, add to the policy's overrides: {reason: "...", expires: 2027-09-28, match:
        {namespaces: [shop], kinds: [Deployment], names: [app]}, accept: {own: ["(as a whole)"]}}
    "#);
}

#[rstest]
#[case::labels("pod.labels == {'app': 'app'} && pod.labels.app == 'app'", "")]
#[case::a_missing_key("pod.labels[?'team'].orValue('') == '' && !has(pod.labels.team)", "")]
#[case::absent_texts("pod.priorityClassName == '' && pod.runtimeClassName == '' && pod.priority == 0", "")]
#[case::has("!has(pod.runtimeClassName) && !has(pod.nodeSelector) && has(pod.labels)", "")]
#[case::has_one("has(pod.runtimeClassName)", "runtimeClassName: kata")]
#[case::the_scheduler("pod.schedulerName == 'default-scheduler' && pod.schedulerName in ['', 'x']", "")]
#[case::the_scheduler_named("pod.schedulerName == ''", "schedulerName: default-scheduler")]
#[case::another_scheduler("pod.schedulerName != ''", "schedulerName: volcano")]
#[case::no_tolerations("size(pod.tolerations) == 0", "")]
#[case::a_toleration(
    "pod.tolerations.all(t, t.key == 'a' && t.operator == 'Equal' && t.effect == '' && !has(t.tolerationSeconds))",
    "tolerations: [{key: a, value: b}]"
)]
#[case::quantities(
    "pod.requests.cpu > quantity('499m') && pod.requests['cpu'].isLessThan(quantity('1')) && size(pod.requests) == 1",
    &resources("limits: {cpu: 500m}")
)]
#[case::affinity(
    "pod.nodeAffinityKeys == ['a', 'b']",
    &terms(&[&expression("b", "In", "x"), &expression("a", "In", "x")])
)]
#[case::a_pin(
    "pod.nodeAffinityKeys == ['metadata.name']",
    "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms:
        [{matchFields: [{key: metadata.name, operator: In, values: [a]}]}]}}}"
)]
#[case::a_spread("pod.spreadKeys == ['zone']", &spread("topologyKey: zone"))]
#[case::anti_affinity(
    "pod.spreadKeys == ['rack']",
    &anti_affinity("topologyKey: rack, labelSelector: {matchLabels: {app: app}}")
)]
#[case::apart_from_others(
    "pod.spreadKeys == []",
    &anti_affinity("topologyKey: rack, labelSelector: {matchLabels: {app: db}}")
)]
#[case::the_workload("workload.kind + ' ' + workload.namespace + '/' + workload.name == 'Deployment shop/app'", "")]
#[case::replicas("workload.minReplicas == 3 && workload.maxReplicas == 3", "")]
#[case::a_binding("cel.bind(pod, [1], pod[0] == 1) && sets.contains(['a', 'b'], ['a'])", "")]
fn a_name_holds_what_the_manual_says(#[case] condition: &str, #[case] fields: &str) {
    assert_holds(&alone(), condition, &deployment(3, fields));
}

#[rstest]
#[case::karpenter("karpenter.sh/do-not-disrupt: 'true'", true)]
#[case::for_a_time("karpenter.sh/do-not-disrupt: 30m", false)]
#[case::the_autoscaler("cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'", true)]
#[case::safe("cluster-autoscaler.kubernetes.io/safe-to-evict: 'true'", false)]
fn blocking_disruption_is_read_from_a_pod_and_from_a_template(#[case] annotation: &str, #[case] blocks: bool) {
    let (condition, annotations) =
        (format!("pod.blocksDisruption == {blocks}"), format!("annotations: {{{annotation}}}"));
    let template = deployment(1, "").replace("{labels:", &format!("{{{annotations}, labels:"));
    assert_holds(&alone(), &condition, &pod_with(&format!("name: app, {annotations}"), ""));
    assert_holds(&alone(), &condition, &template);
    let audited = alone().with(&template).under(&requiring("!pod.blocksDisruption")).audit_findings("app");
    assert_eq!(audited.len(), usize::from(blocks));
    let running = pod_with(&format!("name: app-0, {annotations}, {}", owned_by("StatefulSet", "app")), "nodeName: a");
    let scenario = alone().with(&workload("StatefulSet", "", "")).with(&running);
    assert_eq!(scenario.under(&requiring("!pod.blocksDisruption")).audit_findings("app").len(), usize::from(blocks));
}

#[test]
fn a_template_and_its_pod_at_the_webhook_have_the_same_values() {
    let annotations = [(SCHEDULER_SELECTOR, "pool=general"), (DEFAULT_TOLERATIONS, r#"'[{"key": "team"}]'"#)];
    let scenario = alone().with(&namespace(&annotations)).with(KATA_CLASS);
    let scenario = scenario.with(&class("usual", "value: 7, globalDefault: true"));
    let scenario = scenario.with(&limit_range("type: Container, defaultRequest: {cpu: 1}"));
    let condition = "pod.nodeSelector == {'pool': 'general', 'kata': 'true'} && pod.labels == {'app': 'app'}
        && pod.tolerations.map(t, t.key) == ['team', 'example.com/gpu'] && pod.nodeAffinityKeys == []
        && pod.priorityClassName == 'usual' && pod.priority == 7 && pod.requests.cpu == quantity('1')";
    let written = format!("runtimeClassName: kata, {}", resources("limits: {example.com/gpu: 1}"));
    assert_holds(&scenario, condition, &deployment(2, &written));
    let admitted = format!(
        "runtimeClassName: kata, nodeSelector: {{pool: general, kata: 'true'}}, priorityClassName: usual, priority: 7,
        tolerations: [{{key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute,
            tolerationSeconds: 300}},
            {{key: team}}, {{key: example.com/gpu, operator: Exists, effect: NoSchedule}}], {}, {}",
        resources("requests: {cpu: 1, example.com/gpu: 1}"),
        terms(&["{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}"]),
    );
    let its_pod = pod_with("name: p, labels: {app: app, pod-template-hash: abc}", &admitted);
    assert_holds(&scenario.at_webhook(), condition, &its_pod);
}

#[rstest]
#[case::a_job(workload("Job", "parallelism: 5", ""))]
#[case::a_cron_job(cron_job("schedule: '@daily'", "containers: [{name: c, image: i}]"))]
#[case::a_daemon_set(workload("DaemonSet", "", ""))]
#[case::a_pod(pod(""))]
fn a_kind_without_replicas_has_one(#[case] manifest: String) {
    assert_holds(&alone(), "workload.minReplicas == 1 && workload.maxReplicas == 1", &manifest);
}

#[test]
fn an_autoscaler_sets_the_replicas() {
    assert_holds(
        &alone().beside(&autoscaler(2, 9)),
        "[workload.minReplicas, workload.maxReplicas] == [2, 9]",
        &deployment(1, ""),
    );
}

#[test]
fn a_controllers_pod_has_its_topmost_workload_and_a_forged_one_has_none() {
    let set = workload("ReplicaSet", "", "").replacen(
        "name: app",
        &format!("name: app-1, {}", owned_by("Deployment", "app")),
        1,
    );
    let scenario = alone().with(&deployment(4, "")).with(&set).at_webhook();
    let its_pod = pod_with(&format!("name: p, {}", owned_by("ReplicaSet", "app-1")), "");
    let condition = "workload.kind == 'Deployment' && workload.maxReplicas == 4";
    assert_eq!(outcome(&scenario.by(CONTROLLER), condition, &its_pod), "holds");
    assert_eq!(outcome(&scenario.by(CONTROLLER), "workload.maxReplicas < 4", &its_pod), "audit");
    assert_eq!(outcome(&scenario.by("tenant"), condition, &its_pod), "deny");
}

#[test]
fn a_tightened_rule_stops_no_operator_from_replacing_its_pod() {
    let meta =
        "name: db-1, ownerReferences: [{apiVersion: example.com/v1, kind: Database, name: db, controller: true}]";
    let cluster = on_spot().with(&node("o", &format!("{CAPACITY}: on-demand"), "")).at_webhook();
    let never_spot = "!('spot' in reach.capacityTypes) && workload.kind == 'Database'";
    assert_eq!(outcome(&cluster, never_spot, &pod_with(meta, "")), "deny");
    assert_eq!(outcome(&cluster.with(&ready_pod(meta, "nodeName: o")), never_spot, &pod_with(meta, "")), "warn");
    assert_eq!(outcome(&cluster, "workload.minReplicas > 1", &pod_with(meta, "")), "skipped:Owner");
}

#[rstest]
#[case::only_spot(on_spot(), "", "deny")]
#[case::a_node_on_demand(on_spot().with(&node("o", &format!("{CAPACITY}: on-demand"), "")), "", "holds")]
#[case::a_node_without_the_label(on_spot().with(&node("o", "", "")), "", "holds")]
#[case::not_selected(on_spot().with(&node("o", "", "")), "nodeSelector: {pool: cheap}", "deny")]
#[case::tainted(on_spot().with(&node("o", "", "taints: [{key: a, effect: NoSchedule}]")), "", "deny")]
#[case::tolerated(on_spot().with(&node("o", "", "taints: [{key: a, effect: NoSchedule}]")), BLANKET, "holds")]
#[case::only_cordoned(on_spot().with(&node("o", "", "unschedulable: true")), "", "holds")]
#[case::a_pool_of_both(on_spot().with(&node_pool("any", "", "")), "", "holds")]
#[case::a_pool_of_spot(
    on_spot().with(&node_pool("any", &format!("requirements: [{}]", expression(CAPACITY, "In", "spot")), "")),
    "",
    "deny"
)]
#[case::a_pool_that_adds_nothing(on_spot().with(&node_pool("any", "", "limits: {nodes: 0}")), "", "deny")]
#[case::no_cluster(alone(), "", "skipped:Nodes")]
#[case::no_node(on_spot(), "nodeSelector: {pool: gone}", "skipped:Reach")]
#[case::pools_that_are_not_known(
    on_spot().with(&node("k", &format!("karpenter.sh/nodepool: a, {CAPACITY}: spot"), "")),
    "",
    "warn"
)]
fn reach_is_proven_over_nodes_and_pools(#[case] scenario: Scenario, #[case] fields: &str, #[case] expected: &str) {
    for condition in [NOT_ONLY_SPOT, "'on-demand' in reach.capacityTypes"] {
        assert_eq!(outcome(&scenario, condition, &deployment(2, fields)), expected, "{condition}");
    }
}

#[test]
fn spot_nodes_of_two_providers_are_still_only_spot() {
    let scenario = on_spot().with(&node("managed", "eks.amazonaws.com/capacityType: SPOT", ""));
    assert_holds(&scenario, "reach.capacityTypes == ['spot']", &pod(""));
}

#[test]
fn a_label_that_a_pool_leaves_open_is_unknown_unless_the_rest_decides() {
    let scenario = on_spot().with(&node_pool("any", "", ""));
    let in_two_zones = "size(reach.values('topology.kubernetes.io/zone')) > 1";
    assert_eq!(outcome(&scenario, in_two_zones, &pod("")), "skipped:PoolLabel");
    assert_eq!(outcome(&scenario, &format!("{in_two_zones} || true"), &pod("")), "holds");
    assert_eq!(outcome(&scenario, &format!("{in_two_zones} && false"), &pod("")), "deny");
}

#[test]
fn the_key_of_a_label_can_be_computed() {
    let scenario = on_spot().with(&node("a", "rack: r1", "")).with(&node("b", "rack: r2", ""));
    let condition = "pod.spreadKeys.all(key, reach.values(key) == ['r1', 'r2'])";
    assert_holds(&scenario, condition, &deployment(2, &spread("topologyKey: rack")));
    let many = requiring("lists.range(40).all(n, size(reach.values('key' + string(n))) > 0)");
    scenario.under(&many).only_finding(&pod("")).assert_says("reads more than 16 labels");
}

#[rstest]
#[case::plain("", "['spot']")]
#[case::tolerating(GPU_TOLERATION, "['gpu', 'spot']")]
#[case::elsewhere("nodeSelector: {karpenter.sh/capacity-type: on-demand}", "[]")]
fn the_groups_are_those_that_it_can_land_in(#[case] fields: &str, #[case] groups: &str) {
    let under = |condition: &str| in_groups().under(&format!("{GROUPS}, {}", requiring(condition)));
    assert_eq!(outcome_under(&under(&format!("reach.groups == {groups}")), &pod(fields)), "holds");
    assert_eq!(outcome_under(&under(&format!("reach.groups != {groups}")), &pod(fields)), "deny");
}

#[test]
fn a_tenant_is_not_told_the_labels_of_nodes() {
    let scenario = on_spot().under(&requiring("reach.values('pool') == ['other'] || size(reach.capacityTypes) > 1"));
    assert!(scenario.for_administrator().report(&pod("")).contains("`pool=cheap`"));
    let told = scenario.for_tenant().report(&pod(""));
    assert!(!told.contains("cheap") && !told.contains("spot"), "{told}");
}

#[rstest]
#[case::budgets_unknown(alone(), NEEDS_A_BUDGET, deployment(3, ""), "skipped:Kind(PodDisruptionBudget)")]
#[case::only_budgets_unknown(on_spot(), NEEDS_A_BUDGET, deployment(3, ""), "skipped:Kind(PodDisruptionBudget)")]
#[case::whatever_the_budgets(alone(), NEEDS_A_BUDGET, deployment(1, ""), "holds")]
#[case::beside_it(alone().beside(&budget("b", "maxUnavailable: 1")), NEEDS_A_BUDGET, deployment(3, ""), "holds")]
#[case::a_template_elsewhere(
    alone(),
    "false",
    object(Kind::Rollout, "name: app", "spec: {replicas: 5, workloadRef: {kind: Deployment, name: app}}"),
    "skipped:Pod"
)]
#[case::a_class_unknown(alone(), "pod.priority < 5", pod("priorityClassName: high"), "skipped:Priority")]
#[case::a_variable(alone(), "pod.runtimeClassName != 'x'", pod("runtimeClassName: '${CLASS}'"), "skipped:Variable")]
#[case::variable_replicas(
    alone(),
    "workload.maxReplicas < 9",
    workload("Deployment", "replicas: '${N}'", ""),
    "skipped:Variable"
)]
#[case::a_missing_key(alone(), "pod.labels['team'] != 'x'", pod(""), "deny")]
#[case::a_division(alone(), "1 / pod.priority == 0", pod(""), "deny")]
#[case::no_boolean(alone(), "dyn(pod.priority)", pod(""), "deny")]
#[case::too_costly(alone(), "lists.range(9999).all(a, lists.range(9999).all(b, true))", pod(""), "deny")]
fn a_rule_never_passes_for_a_failure_or_a_missing_fact(
    #[case] scenario: Scenario,
    #[case] condition: &str,
    #[case] manifest: String,
    #[case] expected: &str,
) {
    assert_eq!(outcome(&scenario, condition, &manifest), expected);
}

#[test]
fn a_failure_is_explained() {
    let finding = alone().under(&requiring("pod.labels.team == 'x'")).only_finding(&pod(""));
    finding.assert_says("the rule's expression fails on it (no such key: team), which counts as breaking the rule");
}

#[rstest]
#[case::elsewhere("namespaces: [other]", "holds")]
#[case::here("namespaces: [shop], labelSelector: app=app", "deny")]
#[case::an_unknown_namespace("namespaceSelector: tier=prod", "skipped:Namespace")]
fn it_is_asked_of_what_it_matches(#[case] matching: &str, #[case] expected: &str) {
    let policy = requiring("false").replace("id: own", &format!("id: own, match: {{{matching}}}"));
    assert_eq!(outcome_under(&alone().under(&policy), &deployment(1, "")), expected);
}

#[rstest]
#[case::a_budget(NEEDS_A_BUDGET, 3, "warn")]
#[case::replicas_left_to_an_autoscaler("workload.minReplicas >= 2", 1, "warn")]
#[case::replicas_of_its_own("workload.maxReplicas <= 8", 9, "deny")]
#[case::nodes(NOT_ONLY_SPOT, 1, "deny")]
fn at_admission_it_only_warns_of_what_the_next_object_may_mend(
    #[case] condition: &str,
    #[case] replicas: u32,
    #[case] at_admission: &str,
) {
    let scenario = on_spot().with(&budget("other", "maxUnavailable: 1").replace("app: app", "app: other"));
    assert_eq!(outcome(&scenario, condition, &deployment(replicas, "")), "deny");
    assert_eq!(outcome(&scenario.at_webhook(), condition, &deployment(replicas, "")), at_admission);
}

#[test]
fn only_what_is_new_is_denied() {
    let scenario = alone().at_webhook();
    let limit = "workload.maxReplicas <= 8";
    assert_eq!(outcome(&scenario.updating(&deployment(8, "")), limit, &deployment(9, "")), "deny");
    assert_eq!(outcome(&scenario.updating(&deployment(20, "")), limit, &deployment(9, "")), "warn");
    let scaled = scenario.with(&workload("StatefulSet", "replicas: 3", "")).updating(&scale(3));
    assert_eq!(outcome(&scaled, limit, &scale(9)), "deny");
    assert_eq!(outcome(&scaled, "workload.minReplicas >= 2", &scale(0)), "warn");
}

#[rstest]
#[case::rules("rules: {own: audit}", "audit")]
#[case::a_trial_run("maxAction: warn", "warn")]
#[case::an_override("overrides: [{reason: r, match: {namespaces: [shop]}, rules: {own: ignore}}]", "holds")]
#[case::accepted("overrides: [{reason: r, match: {names: [app]}, accept: {own: ['(as a whole)']}}]", "audit")]
fn its_action_is_set_like_any_other(#[case] more: &str, #[case] expected: &str) {
    assert_eq!(outcome_under(&in_cluster().under(&format!("{}, {more}", requiring("false"))), &pod("")), expected);
}

#[test]
fn a_rule_that_runs_out_of_a_reviews_work_denies() {
    let scenario = alone().at_webhook().under(&requiring("lists.range(5000).all(n, n >= 0)"));
    let denials = |steps: i64| {
        scenario.run(&pod(""), |request, facts| {
            let verdict = judge(request, Facts { work: Allowance::for_each_pass(steps).work(), ..facts });
            verdict.findings.iter().filter(|finding| finding.violation.is_unfinished()).count()
        })
    };
    assert_eq!((denials(20_000), denials(3_000_000)), (1, 0));
}
