//! What is judged in objects that show only a part of a pod, or have variables in it.

use insta::assert_snapshot;
use rstest::rstest;

use crate::model::OPENSHIFT_SELECTOR;
use crate::testing::{
    KATA_CLASS, ON_MASTER, alone, budget, claim, expression, in_cluster, limit_range, mounting, namespace, pod,
    pod_with, resources, spread, terms, workload,
};

const WRONG_OS: &str = "nodeSelector: {kubernetes.io/os: Linux}";
const ODD_TOLERATION: &str = "tolerations: [{key: a, operator: Exists, group: b}]";
const NEAR_DB: &str = "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [
    {topologyKey: pool, labelSelector: {matchLabels: {app: db}}}]}}";

fn custom(group: &str, spec: &str) -> String {
    format!("{{apiVersion: {group}/v1, kind: Thing, metadata: {{name: a, namespace: shop}}, spec: {{{spec}}}}}")
}

fn release(values: &str) -> String {
    custom("helm.toolkit.fluxcd.io", &format!("values: {{{values}}}"))
}

fn json_patch(path: &str, value: &str) -> String {
    custom(
        "kustomize.toolkit.fluxcd.io",
        &format!("patches: [{{patch: '[{{op: add, path: {path}, value: {value}}}]'}}]"),
    )
}

#[rstest]
#[case::in_values(release(&format!("web: {{{WRONG_OS}}}")), "label-value-suspect", "spec.values.web.nodeSelector")]
#[case::in_a_list(
    custom("a.io", &format!("sets: [{{}}, {{pod: {{{WRONG_OS}}}}}]")),
    "label-value-suspect",
    "spec.sets[1].pod.nodeSelector"
)]
#[case::in_text(
    custom("argoproj.io", &format!("helm: {{values: '{WRONG_OS}'}}")),
    "label-value-suspect",
    "spec.helm.values.nodeSelector"
)]
#[case::as_text(release("nodeSelector: 'kubernetes.io/os: Linux'"), "label-value-suspect", "spec.values.nodeSelector")]
#[case::in_a_parameter(
    custom("argoproj.io", r"parameters: [{name: 'web.nodeSelector.kubernetes\.io/os', value: Linux}]"),
    "label-value-suspect",
    "spec.parameters[0].web.nodeSelector"
)]
#[case::in_a_json_patch(
    json_patch("/spec/tolerations/-", "{key: a, effect: Never}"),
    "selector-invalid",
    "spec.patches[0].patch[0].spec.tolerations[0]"
)]
#[case::unquoted(release("nodeSelector: {gpu: true}"), "selector-invalid", "spec.values.nodeSelector")]
#[case::twice(release("nodeSelector: {a: b}, nodeSelector: {c: d}"), "duplicate-key", "spec.values.nodeSelector")]
#[case::misspelled_inside(
    release("tolerations: [{key: a, efect: NoSchedule}]"),
    "misplaced-field",
    "spec.values.tolerations[0].efect"
)]
#[case::the_control_plane(release(ON_MASTER), "control-plane-requested", "spec.values.nodeSelector")]
fn a_field_is_found_by_its_shape_and_at_most_warns(#[case] manifest: String, #[case] rule: &str, #[case] field: &str) {
    let finding = alone().only_finding(&manifest);
    assert_eq!(finding.verdict, format!("warn:{rule}"));
    assert!(finding.field.starts_with(field), "{}", finding.field);
}

#[test]
fn fields_may_stand_together_in_affinity() {
    let terms = "nodeSelectorTerms: [{matchExpressions: [{key: disk, operator: In, values: [hdd]}]}]";
    let affinity = format!(
        "affinity: {{topologyKey: zone, nodeSelector: {{disk: ssd}},
         nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{{terms}}}}}}}"
    );
    assert_snapshot!(alone().report(&custom("postgresql.cnpg.io", &affinity)), @"
    warn[affinity-unsatisfiable]: `disk=ssd` (nodeSelector) and `disk=hdd` (nodeAffinity, required term
        1) contradict each other, so no node can ever match
    at spec.affinity.nodeSelector[disk] requires `disk=ssd`
    at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0] requires
        `disk=hdd`
    help: a node has one value for `disk`; if either will do, list both in a single `In` expression
    ");
}

#[rstest]
#[case::a_label("nodeSelector: {pol: gpu}".into(), "no node has the label `pol=gpu`; did you mean `pool`?")]
#[case::a_topology_key(spread("topologyKey: rack,"), "topology key `rack`")]
fn fields_are_held_against_the_labels_of_nodes(#[case] values: String, #[case] words: &str) {
    let finding = in_cluster().only_finding(&release(&values));
    assert_eq!(finding.verdict, "warn:no-matching-node");
    finding.assert_says(words);
}

#[rstest]
#[case::the_chart_may_tolerate_the_taint(release("nodeSelector: {pool: gpu}"))]
#[case::a_pool_has_the_label(release("nodeSelector: {pool: new}"))]
#[case::a_label_selector(custom("a.io", "nodeSelector: {matchLabels: {a: b}}"))]
#[case::another_language(custom("a.io", "nodeSelector: 'has(a) && b == 1'"))]
#[case::empty(release("nodeSelector: [], tolerations: {}, affinity: {}"))]
#[case::a_preset(release("podAntiAffinity: soft, nodeAffinity: {key: a, value: true}"))]
#[case::settings_beside_terms(release(&terms(&[&expression("pool", "In", "edge")]).replacen('{', "{mode: x, ", 1)))]
#[case::deleted(release("nodeSelector: {kubernetes.io/arch: null}"))]
#[case::switched_off(release("windows: {enabled: false, pod: {nodeSelector: {kubernetes.io/os: windows}}}"))]
#[case::a_template_action(release("nodeSelector: {pool: '{{ .Values.pool }}', a: $(params.a), b: 'ENC[a]'}"))]
#[case::filled_in_by_the_chart(release("topologySpreadConstraints: [{topologyKey: pool}]"))]
#[case::another_scheduler(release("schedulerName: volcano, nodeSelector: {a: b}"))]
#[case::a_piece_of_a_toleration(json_patch("/spec/tolerations/0/effect", "NoSchedule"))]
#[case::a_status(custom("a.io", &format!("a: {{status: {{{WRONG_OS}}}}}")))]
#[case::another_engine(custom("policies.kyverno.io", WRONG_OS))]
#[case::an_operators_own_key(custom("a.io", &format!("config: {{{ODD_TOLERATION}}}")))]
#[case::a_built_in_kind(custom("resource.k8s.io", "tolerations: [{key: a, effect: None}]"))]
#[case::bound_for_kube_system(custom("a.io", &format!("targetNamespace: kube-system, values: {{{ON_MASTER}}}")))]
fn what_only_looks_wrong_is_left_alone(#[case] manifest: String) {
    assert_eq!(in_cluster().under("nodePools: [{name: p, labels: {pool: new}, taints: [t]}]").verdicts(&manifest), "");
}

#[rstest]
#[case::a_subscription(
    custom("operators.coreos.com", &format!("config: {{{ODD_TOLERATION}}}")).replace("Thing", "Subscription")
)]
#[case::the_monitoring_stack(format!(
    "{{apiVersion: v1, kind: ConfigMap, metadata: {{name: cluster-monitoring-config}},
      data: {{config.yaml: 'prometheusK8s: {{{ODD_TOLERATION}}}'}}}}"
))]
fn an_unknown_key_is_reported_where_the_names_are_a_pods(#[case] manifest: String) {
    assert_eq!(alone().verdicts(&manifest), "warn:misplaced-field");
}

#[rstest]
#[case::right("values", "")]
#[case::misspelled("valuess", "warn:misplaced-field")]
#[case::as_in_argo_cd("valuesObject", "warn:misplaced-field")]
fn a_release_has_its_values_under_one_key(#[case] key: &str, #[case] expected: &str) {
    let manifest = custom("helm.toolkit.fluxcd.io", &format!("{key}: {{nodeSelector: {{pool: edge}}}}"));
    assert_eq!(alone().verdicts(&manifest.replace("Thing", "HelmRelease")), expected);
}

#[test]
fn a_release_may_install_into_another_namespace_than_its_own() {
    let scenario = in_cluster().with(&namespace(&[(OPENSHIFT_SELECTOR, "pool=general")]));
    assert_eq!(scenario.verdicts(&release("nodeSelector: {pool: edge}")), "");
}

#[rstest]
#[case::denied(ON_MASTER, "deny:control-plane-requested")]
#[case::inside_a_field("tolerations: [{key: a, efect: NoSchedule}]", "deny:misplaced-field")]
#[case::the_operators_own("priority: high, pooler: {nodeSelector: {a: b}}, affinity: {enableAntiAffinity: true}", "")]
fn declared_pod_specs_are_judged_as_pods(#[case] fields: &str, #[case] expected: &str) {
    let scenario = alone().under("workloadKinds: [{group: a.io, kind: Thing, podSpecs: [spec]}]");
    assert_eq!(scenario.verdicts(&custom("a.io", fields)), expected);
}

#[rstest]
#[case::a_label_value("nodeSelector: {pool: '${POOL}'}".into())]
#[case::a_label_key("nodeSelector: {'${KEY}': a}".into())]
#[case::unquoted_in_flow_style("nodeSelector: {pool: ${POOL:=general}}".into())]
#[case::beside_a_term(format!("nodeSelector: {{pool: '${{POOL}}'}}, {}", terms(&[&expression("pool", "In", "edge")])))]
#[case::in_one_of_two_terms(terms(&[&expression("pool", "In", "${POOL}"), &expression("pool", "In", "gone")]))]
#[case::a_whole_field("affinity: '${AFFINITY}'".into())]
#[case::a_toleration("nodeSelector: {pool: gpu}, tolerations: [{key: dedicated, value: '${POOL}'}]".into())]
#[case::a_topology_key(spread("topologyKey: '${KEY}',"))]
#[case::a_port("containers: [{ports: [{containerPort: '${{PORT}}', hostPort: '${{PORT}}'}]}]".into())]
#[case::a_device(format!("nodeSelector: {{pool: gpu}}, {}", resources("limits: {example.com/gpu: '${GPUS}'}")))]
#[case::a_limit(resources("requests: {memory: 1Gi}, limits: {memory: '${MEMORY}'}"))]
fn a_variable_is_unknown(#[case] fields: String) {
    let scenario = in_cluster().with(&limit_range("type: Container, min: {memory: 1Mi}"));
    assert_eq!(scenario.verdicts(&workload("Deployment", "", &fields)), "");
}

#[rstest]
#[case::another_label("", "nodeSelector: {pool: '${POOL}', pol: edge}".into(), "warn:no-matching-node")]
#[case::another_field("", format!("{ON_MASTER}, affinity: '${{AFFINITY}}'"), "deny:control-plane-requested")]
#[case::replicas("replicas: '${N}'", "nodeSelector: {pool: gpu}".into(), "warn:no-matching-node")]
#[case::a_request("", resources("requests: {cpu: '${CPU}', memory: 1Ti}"), "warn:no-matching-node")]
fn a_variable_hides_no_mistake_beside_it(#[case] spec: &str, #[case] fields: String, #[case] expected: &str) {
    assert_eq!(in_cluster().verdicts(&workload("Deployment", spec, &fields)), expected);
}

#[rstest]
#[case::known("1", "warn:budget-blocks-drain")]
#[case::unknown("'${N}'", "")]
fn unknown_replicas_are_not_one(#[case] replicas: &str, #[case] expected: &str) {
    let deployment = workload("Deployment", &format!("replicas: {replicas}"), "");
    assert_eq!(alone().beside(&deployment).verdicts(&budget("b", "minAvailable: 1")), expected);
}

#[test]
fn a_namespace_with_a_variable_for_its_selector_is_unknown() {
    let namespace = namespace(&[(OPENSHIFT_SELECTOR, "'pool=${POOL}'")]);
    assert_eq!(alone().verdicts(&namespace), "");
    assert_eq!(alone().beside(&namespace).verdicts(&pod("nodeSelector: {pool: edge}")), "");
}

#[test]
fn an_api_server_fills_in_no_variable() {
    let deployment = crate::testing::workload("Deployment", "", "nodeSelector: {pool: '${POOL}'}");
    assert_eq!(alone().at_webhook().verdicts(&deployment), "deny:selector-invalid");
}

#[rstest]
#[case::overridden("valuesObject: {nodeSelector: {pool: gone}}, parameters: [{name: nodeSelector.pool, value: edge}]")]
#[case::deleted("parameters: [{name: nodeSelector.gpu, value: 'null'}]")]
#[case::ignored("values: 'nodeSelector: {pool: gone}', valuesObject: {a: b}")]
#[case::filled_in("valuesObject: {nodeSelector: {pool: $ARGOCD_ENV_POOL, disk: '<path:a#b>'}}")]
fn what_argo_cd_replaces_is_not_judged(#[case] helm: &str) {
    assert_eq!(in_cluster().verdicts(&custom("argoproj.io", &format!("source: {{helm: {{{helm}}}}}"))), "");
}

#[rstest]
#[case::values("values.yaml", "warn:label-value-suspect")]
#[case::anything_else("sample.yaml", "")]
fn a_config_map_may_hold_the_values_of_a_release(#[case] key: &str, #[case] expected: &str) {
    assert_eq!(
        alone().verdicts(&format!("{{apiVersion: v1, kind: ConfigMap, data: {{{key}: '{WRONG_OS}'}}}}")),
        expected
    );
}

#[rstest]
#[case::a_name(claim("'${X}'", ""), mounting("data"))]
#[case::a_label(KATA_CLASS.replace("kata: ", "'${X}': "), "runtimeClassName: kata".into())]
#[case::the_labels_of_a_pod(pod_with("name: db, labels: {app: '${X}'}", ""), NEAR_DB.into())]
fn a_variable_in_another_manifest_is_unknown_too(#[case] other: String, #[case] fields: String) {
    assert_ne!(in_cluster().beside(&other.replace("${X}", "x")).verdicts(&pod(&fields)), "");
    assert_eq!(in_cluster().beside(&other).verdicts(&pod(&fields)), "");
}

#[test]
fn a_namespace_that_is_a_variable_may_be_one_with_an_override() {
    let manifest = pod_with("name: p, namespace: '${NS}'", &format!("{ON_MASTER}, {}", mounting("data")));
    assert_eq!(alone().verdicts(&manifest), "warn:control-plane-requested");
    assert!(!in_cluster().verdicts(&manifest).contains("reference-missing"));
}

#[test]
fn the_pods_of_a_declared_pod_spec_may_want_each_other() {
    let scenario = in_cluster().under("workloadKinds: [{group: a.io, kind: Thing, podSpecs: [spec]}]");
    assert_eq!(scenario.verdicts(&custom("a.io", NEAR_DB)), "");
}

#[test]
fn patches_inside_patches_are_read_only_so_deep() {
    let inside = |inner: String, _| format!("{{op: add, path: {}, value: {inner}}}", "/a".repeat(40));
    let nested = |depth: usize| release(&format!("a: {}", (0..depth).fold(format!("{{{WRONG_OS}}}"), inside)));
    assert_eq!(alone().verdicts(&nested(3)), "warn:label-value-suspect");
    assert_eq!(alone().verdicts(&nested(150)), "");
}
