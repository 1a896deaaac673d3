//! Layers, errors and lint. Which override applies to an object is tested with the engine.

use jiff::civil::date;
use rstest::rstest;
use serde_json::json;

use super::{Action, Layers, Policy};
use crate::engine::vocabulary;
use crate::model::Kind;
use crate::syntax::SyntaxError;
use crate::testing::{Scenario, alone, in_cluster, object, pod, policy_of};

fn layered(specs: &[&str]) -> Result<Policy, SyntaxError> {
    let mut layers = Layers::new(vocabulary())?;
    for spec in specs {
        layers.add("test.yaml", &format!("apiVersion: berth/v1\nkind: Policy\nspec:\n  {spec}\n"), false)?;
    }
    layers.finish().map_err(|(location, problem)| SyntaxError::new(location.at, problem))
}

#[test]
fn layers_merge_key_by_key_and_only_overrides_add_up() {
    let first = "{hostPorts: {allow: [80, 81]}, rules: {node-name-set: deny, cordon-tolerated: deny},
        overrides: [{reason: r, match: {}}]}";
    let second = "{hostPorts: {allow: [53/udp]}, rules: {node-name-set: audit}, overrides: [{reason: r, match: {}}]}";
    let spec = serde_json::to_value(layered(&[first, second]).unwrap().spec).unwrap();
    assert_eq!(spec["hostPorts"]["allow"], json!(["53/UDP"]));
    assert_eq!(spec["hostPorts"]["reserved"][0], 22);
    assert_eq!(spec["rules"], json!({"cordon-tolerated": "deny", "node-name-set": "audit"}));
    assert_eq!(spec["overrides"].as_array().unwrap().len(), 4);
}

#[test]
fn layers_merge_node_groups_by_name() {
    let first = "nodeGroups: [{name: a, allow: [{namespaces: [x]}], forbid: [{hasClaims: true}]}]";
    let second = "nodeGroups: [{name: b, taints: [t]}, {name: a, selector: pool=a, allow: [{namespaces: [z]}]}]";
    let groups = serde_json::to_value(layered(&[first, second]).unwrap().spec).unwrap()["nodeGroups"].take();
    assert_eq!([&groups[0]["name"], &groups[1]["name"]], ["a", "b"]);
    assert_eq!(groups[0]["allow"], json!([{"namespaces": ["z"]}]));
    assert_eq!(groups[0]["forbid"], json!([{"hasClaims": true}]));
}

#[rstest]
#[case::max_action("maxAction: ignore", 4, "deny, warn or audit")]
#[case::key("hostPort: {}", 4, "did you mean `hostPorts`")]
#[case::rule("rules:\n    node-name-set: warn\n    no-matching-nodes: deny", 6, "did you mean `no-matching-node`")]
#[case::action("rules:\n    node-name-set: warning", 5, "did you mean `warn`")]
#[case::mutation("mutations: {avoid-controlplane: true}", 4, "did you mean `avoid-control-plane`")]
#[case::quoted_boolean("mutations: {avoid-control-plane: 'yes'}", 4, "true or false")]
#[case::port_range("hostPorts:\n    allow:\n      - 80\n      - 90-80", 7, "`90-80` is not a port")]
#[case::default_selector("defaultNodeSelector: 'a in (b)'", 4, "not a `key=value` pair")]
#[case::no_reason("overrides:\n    - match: {}", 5, "`reason` is missing")]
#[case::selector_key(
    "overrides:\n    - reason: r\n      match:\n        labelSelector: {matchLabel: {a: b}}",
    7,
    "did you mean `matchLabels`"
)]
#[case::empty_match_key("overrides:\n    - reason: r\n      match:\n        namespaces:", 7, "has no value")]
#[case::empty_match("overrides:\n    - reason: r\n      match:", 6, "has no value")]
#[case::date("overrides:\n    - {reason: r, match: {}, expires: 30.06.2027}", 5, "YYYY-MM-DD")]
#[case::repeated_key("rules: {node-name-set: deny}\n  rules: {}", 5, "already set on line 4")]
#[case::group("workloadKinds: [{group: a.io/v1, kind: A, podTemplates: [spec]}]", 4, "leave out the version")]
#[case::effect("controlPlane: {taints: ['a:NoSchedul']}", 4, "did you mean `NoSchedule`")]
#[case::a_match_key_in_a_group(
    "nodeGroups:\n    - name: a\n      namespaces: [b]",
    6,
    "in an entry of `spec.nodeGroups[].allow`"
)]
#[case::an_override_key_in_spec("reason: r", 4, "it belongs in an entry of `spec.overrides`")]
#[case::a_spec_key_in_a_match("overrides:\n    - {reason: r, match: {maxAction: warn}}", 5, "it belongs under `spec`")]
#[case::a_mutation_as_a_rule("rules: {node-groups: deny}", 4, "it belongs under `mutations`")]
#[case::an_accepted_rule("overrides: [{reason: r, match: {}, accept: {nodename-set: [a]}}]", 4, "mean `node-name-set`")]
#[case::a_nameless_group("nodeGroups:\n    - selector: a=b", 5, "`name` is missing")]
#[case::namesakes("nodeGroups:\n    - {name: a, selector: a=b}\n    - {name: a}", 6, "two groups called `a`")]
#[case::no_members("nodeGroups:\n    - {name: a, allow: []}", 5, "neither a `selector` nor `taints`")]
#[case::every_node("nodeGroups:\n    - {name: a, selector: ''}", 5, "the selector is empty")]
#[case::a_soft_taint("nodeGroups:\n    - {name: a, taints: ['a:PreferNoSchedule']}", 5, "keeps no pod off")]
#[case::an_allow_that_slipped("nodeGroups:\n    - name: a\n      selector: a=b\n      allow:", 7, "has no value")]
fn errors_name_the_line_and_the_nearest_valid_name(#[case] spec: &str, #[case] line: u32, #[case] words: &str) {
    let error = layered(&[spec]).unwrap_err();
    assert_eq!(error.at.line, line, "{error}");
    assert!(error.message.contains(words), "{error}");
}

#[rstest]
#[case::a_key("colour: red")]
#[case::a_rule("rules: {require-labels: deny}")]
fn nothing_far_off_is_suggested(#[case] spec: &str) {
    let error = layered(&[spec]).unwrap_err();
    assert!(!error.message.contains("did you mean"), "{error}");
}

fn lint(entry: &str) -> String {
    lint_in(&alone(), &["overrides: [{reason: r, ", entry, "}]"].concat())
}

fn lint_in(scenario: &Scenario, spec: &str) -> String {
    let policy = policy_of(spec);
    scenario.run(&pod(""), |_, facts| policy.lint(date(2027, 6, 1), facts).into_iter().map(|(_, text)| text).collect())
}

#[rstest]
#[case::expiring("match: {namespaces: [a]}, rules: {node-name-set: ignore}, expires: 2027-06-30", "in 29 days")]
#[case::expired("match: {namespaces: [a]}, rules: {node-name-set: ignore}, expires: 2027-05-31", "expired")]
#[case::a_rule_by_name("match: {names: [a]}, rules: {node-name-set: ignore}", "what a tenant chooses")]
#[case::ports_by_name("match: {names: [a]}, hostPorts: {reserved: []}", "loosens `hostPorts`")]
#[case::no_effect("match: {names: [a]}", "changes nothing")]
fn lint_warns(#[case] entry: &str, #[case] words: &str) {
    assert!(lint(entry).contains(words), "{}", lint(entry));
}

#[rstest]
#[case::far_from_expiry("match: {namespaces: [a]}, rules: {node-name-set: ignore}, expires: 2028-01-01")]
#[case::only_stricter("match: {names: [a]}, rules: {node-name-set: deny}, hostPorts: {allow: [80]}")]
fn lint_is_silent(#[case] entry: &str) {
    assert_eq!(lint(entry), "");
}
