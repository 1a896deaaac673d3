//! The mutations, through the patches that the webhook would send.

use rstest::rstest;
use serde_json::json;

use crate::engine::mutate;
use crate::model::{DEFAULT_TOLERATIONS, OPENSHIFT_SELECTOR, REQUIRED};
use crate::testing::{MASTER, Scenario, in_cluster, namespace, node, owned_by, pod, pod_with, terms, workload};

const ALL_ON: &str = "defaultNodeSelector: pool=general, \
    mutations: {avoid-control-plane: true, remove-empty-selector: true, rewrite-deprecated-labels: true}";
const LINUX: &str = "kubernetes.io/os: linux, disk: ssd";
const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";

fn all_on() -> Scenario {
    in_cluster().with(&node("open-master", &format!("{MASTER}, pool: general, {LINUX}"), "")).under(ALL_ON)
}

fn all_on_but(match_and_rules: &str) -> Scenario {
    all_on().under(&format!("{ALL_ON}, overrides: [{{reason: r, {match_and_rules}}}]"))
}

#[rstest]
#[case::absent_fields("containers: []")]
#[case::null_fields("nodeSelector: null, tolerations: null, affinity: null")]
#[case::empty_fields("nodeSelector: {}, tolerations: [], affinity: {nodeAffinity: {}}")]
#[case::filled_fields("nodeSelector: {beta.kubernetes.io/os: linux}, tolerations: [{key: other}]")]
#[case::another_affinity("affinity: {podAffinity: {}}")]
#[case::two_terms(&terms(&["{key: beta.kubernetes.io/os, operator: Exists}", "{key: disk, operator: Exists}"]))]
fn every_patch_applies_and_a_second_pass_changes_nothing(#[case] fields: &str) {
    let tolerating = namespace(&[(DEFAULT_TOLERATIONS, r#"'[{"KEY": "k", "operator": "Exists"}]'"#)]);
    let spec = all_on().with(&tolerating).patched(&pod(fields))["spec"].take();
    assert_eq!(spec["nodeSelector"]["pool"], "general");
    assert_eq!(spec["tolerations"].as_array().unwrap().last().unwrap(), &json!({"key": "k", "operator": "Exists"}));
    assert!(!spec.to_string().contains("beta.kubernetes.io"), "{spec}");
    let avoiding = json!({"key": "node-role.kubernetes.io/control-plane", "operator": "DoesNotExist"});
    for term in spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array().unwrap() {
        assert!(term["matchExpressions"].as_array().unwrap().contains(&avoiding), "{term}");
    }
}

#[test]
fn an_empty_selector_is_removed_and_so_not_denied() {
    let empty = namespace(&[(OPENSHIFT_SELECTOR, ""), ("keep", "me")]);
    assert_eq!(all_on().patched(&empty)["metadata"]["annotations"], json!({"keep": "me"}));
    assert_eq!(all_on().verdicts(&empty), "");
}

#[test]
fn the_pods_of_a_namespace_among_the_manifests_see_it_as_mutated() {
    let scenario = all_on().beside(&namespace(&[(OPENSHIFT_SELECTOR, "''")]));
    assert_eq!(scenario.verdicts(&pod("nodeSelector: {pool: edge}")), "deny:selector-conflict");
}

#[rstest]
#[case::an_update(all_on().updating(&pod("")), pod(""))]
#[case::a_template(all_on(), workload("Deployment", "", ""))]
#[case::kube_system(
    all_on().with("{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}"),
    pod_with("name: p, namespace: kube-system", "")
)]
#[case::a_mirror_pod(
    all_on().by("system:node:a"),
    pod_with("name: p, annotations: {kubernetes.io/config.mirror: x}", "nodeName: a")
)]
#[case::a_trial_run(in_cluster().under(&format!("{ALL_ON}, maxAction: warn")), pod(""))]
#[case::a_permitted_empty_selector(
    all_on_but("match: {}, rules: {namespace-empty-selector: audit}"),
    namespace(&[(OPENSHIFT_SELECTOR, "''")])
)]
fn leaves_alone(#[case] scenario: Scenario, #[case] manifest: String) {
    assert_eq!(scenario.run(&manifest, mutate).patch.0, []);
}

#[test]
fn a_pods_own_value_stays_so_that_the_conflict_is_seen() {
    let patched = all_on().patched(&pod("nodeSelector: {pool: edge}"));
    assert_eq!(patched["spec"]["nodeSelector"], json!({"pool": "edge"}));
}

#[test]
fn an_empty_term_stays_empty() {
    let patched = all_on().patched(&pod(&terms(&[""])));
    assert!(!patched.to_string().contains("DoesNotExist"), "{patched}");
}

#[rstest]
fn an_override_of_a_control_plane_rule_lets_a_pod_be(
    #[values("control-plane-requested", "control-plane-tolerated", "control-plane-reachable")] rule: &str,
) {
    let scenario = all_on_but(&format!("match: {{}}, rules: {{{rule}: audit}}"));
    assert_eq!(scenario.run(&pod(""), mutate).ids, ["namespace-selector"]);
}

#[test]
fn an_override_for_a_deployment_reaches_its_pods_only_from_a_controller() {
    let replica_set =
        workload("ReplicaSet", "", "").replace("name: app", &format!("name: app-1, {}", owned_by("Deployment", "app")));
    let scenario = all_on_but("match: {kinds: [Deployment]}, rules: {control-plane-requested: ignore}")
        .with(&replica_set)
        .with(&workload("Deployment", "", ""));
    let owned = pod_with(&format!("name: p, {}", owned_by("ReplicaSet", "app-1")), "");
    assert_eq!(scenario.by(CONTROLLER).run(&owned, mutate).ids, ["namespace-selector"]);
    assert_eq!(scenario.by("tenant").run(&owned, mutate).ids, ["namespace-selector", "avoid-control-plane"]);
}
