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

#[rstest]
#[case::a_field(
    "true || workload.maxReplica < 2",
    "`workload` has no field `maxReplica`; the nearest is `maxReplicas`"
)]
#[case::in_has("has(pod.priorityClass)", "the nearest is `priorityClassName`")]
#[case::in_a_loop("pod.tolerations.exists(t, false && t.kye == 'a')", "has no field `kye`; the nearest is `key`")]
#[case::after_a_filter("pod.tolerations.filter(t, true).all(u, u.efect == '')", "the nearest is `effect`")]
#[case::by_index("pod.tolerations[0]['operater'] == ''", "the nearest is `operator`")]
#[case::in_a_binding("cel.bind(all, pod.tolerations, all[0].?vaule.hasValue())", "the nearest is `value`")]
#[case::a_variable("wokload.name == ''", "did you mean `workload`?")]
#[case::a_foreign_variable("object.spec.replicas > 1", "there are `pod`, `workload` and `reach`")]
#[case::a_bare_field("size(budgets) > 0", "did you mean `workload.budgets`?")]
#[case::a_whole_variable("pod['labels'].a == ''", "`pod` must be followed by `.` and a field")]
#[case::a_loops_variable("pod.spreadKeys.all(key, kye != '')", "did you mean `key`?")]
#[case::a_method("size(reach.value('a')) > 0", "the nearest is `values`")]
#[case::no_key("size(reach.values) > 0", "takes one string")]
#[case::a_call("pod.labels('a') == ''", "is a field")]
#[case::a_function("workload.name.startWith('a')", "did you mean `startsWith`?")]
#[case::a_macro("pod.spreadKeys.exist(k, k == '')", "did you mean `exists`?")]
#[case::left_out("[1].max() == 1", "Berth does not have the function `max`")]
#[case::a_field_of_a_string("workload.name.first == ''", "a string has no field `first`")]
#[case::unlike_types("pod.priority != 'high'", "`!=` cannot take a number and a string")]
#[case::a_list_as_a_number("workload.budgets > 0", "`size()` counts")]
#[case::a_quantity("pod.requests.cpu < 2", "write an amount as `quantity('500m')`")]
#[case::an_argument("pod.requests.cpu.isLessThan('2')", "`isLessThan` cannot take a quantity and a string")]
#[case::a_bad_quantity("pod.requests.cpu < quantity('2 cores')", "`2 cores` is not a quantity")]
#[case::a_bad_pattern("workload.name.matches('(')", "is not a regular expression")]
#[case::no_boolean("workload.minReplicas", "it gives a number, and must give true or false")]
#[case::syntax("workload.minReplicas >", "it does not parse")]
#[case::empty("", "it does not parse")]
#[case::too_deep(&("(".repeat(500) + "true" + &")".repeat(500)), "levels deep")]
#[case::too_long(&"true && ".repeat(2000), "longer than 10 KiB")]
fn a_mistake_in_a_condition_is_refused(#[case] condition: &str, #[case] words: &str) {
    let error =
        layered(&[&format!("customRules:\n  - id: a\n    message: m\n    require: {}", json!(condition))]).unwrap_err();
    assert_eq!(error.at.line, 7, "{error}");
    assert!(error.message.contains(words), "{error}");
}

#[rstest]
#[case::in_a_block("customRules:\n  - id: a\n    require: >\n      true\n      || pod.lables == {}", 8, "`labels`")]
#[case::no_id("customRules:\n  - {require: 'true', message: m}", 5, "`id` is missing")]
#[case::a_bad_id("customRules:\n  - {id: 'a b', require: 'true', message: m}", 5, "is no id")]
#[case::built_in("customRules:\n  - {id: node-name-set, require: 'true', message: m}", 5, "is a built-in rule")]
#[case::reserved("customRules:\n  - {id: limit, require: 'true', message: m}", 5, "uses the id `limit`")]
#[case::twice("customRules:\n  - {id: a, require: 'true', message: m}\n  - {id: a}", 6, "two rules called `a`")]
#[case::no_condition("customRules:\n  - {id: a, message: m}", 5, "has no `require`")]
#[case::no_message("customRules:\n  - {id: a, require: 'true', message: ' '}", 5, "has no `message`")]
#[case::a_match_that_slipped("customRules:\n  - id: a\n    match:", 6, "has no value")]
#[case::a_field("customRules:\n  - {id: a, field: spec.priorityClasName}", 5, "did you mean `priorityClassName`")]
#[case::its_id("customRules: [{id: budget, require: 'true', message: m}]\n  rules: {budgte: deny}", 5, "mean `budget`")]
#[case::no_default("podDefaults:\n  - match: {}", 5, "it sets nothing")]
#[case::a_class("podDefaults:\n  - priorityClassName: High", 5, "no name for a PriorityClass")]
#[case::a_key_twice("podDefaults:\n  - spreadOver: [zone, zone]", 5, "stands twice")]
#[case::a_key("podDefaults:\n  - spreadOver: ['a b']", 5, "`a b`")]
#[case::an_operator("podDefaults:\n  - tolerations: [{key: a, operator: exists}]", 5, "did you mean `Exists`")]
#[case::a_keyless_toleration("podDefaults:\n  - tolerations: [{value: a}]", 5, "needs `operator: Exists`")]
#[case::seconds("podDefaults:\n  - tolerations: [{key: a, tolerationSeconds: 5}]", 5, "needs `effect: NoExecute`")]
fn a_mistake_in_a_rule_or_a_default_is_refused(#[case] spec: &str, #[case] line: u32, #[case] words: &str) {
    let error = layered(&[spec]).unwrap_err();
    assert_eq!(error.at.line, line, "{error}");
    assert!(error.message.contains(words), "{error}");
}

#[test]
fn layers_merge_custom_rules_by_id_and_any_layer_may_name_one() {
    let first = "rules: {b: audit}\n  customRules: [{id: a, require: 'true', message: old, match: {kinds: [Pod]}}]";
    let second = "customRules: [{id: b, require: 'true', message: m}, {id: a, action: deny, match: {names: [x]}}]";
    let policy = layered(&[first, second]).unwrap();
    let merged = json!({"id": "a", "match": {"names": ["x"]}, "require": "true", "message": "old", "action": "deny"});
    assert_eq!(serde_json::to_value(&policy.spec).unwrap()["customRules"][0], merged);
    assert_eq!(["a", "b"].map(|id| policy.rules.find(id).unwrap().default), [Action::Deny, Action::Warn]);
}

#[test]
fn the_number_of_custom_rules_is_bounded_over_all_layers() {
    let rules = |prefix: &str| {
        let rules: Vec<_> =
            (0..129).map(|n| json!({"id": format!("{prefix}{n}"), "require": "true", "message": "m"})).collect();
        format!("customRules: {}", json!(rules))
    };
    assert!(layered(&[&rules("a"), &rules("a")]).is_ok());
    assert!(layered(&[&rules("a"), &rules("b")]).unwrap_err().message.contains("at most 256"));
}

#[rstest]
#[case::a_kind(
    "customRules: [{id: a, require: 'true', message: m, match: {kinds: [Deploymnet]}}]",
    "mean `Deployment`"
)]
#[case::a_class("podDefaults: [{priorityClassName: hihg}]", "`hihg`, which does not exist")]
#[case::a_toleration("podDefaults: [{tolerations: [{operator: Exists}]}]", "tolerates the control plane")]
#[case::a_label("podDefaults: [{spreadOver: [pol]}]", "which no node has; did you mean `pool`?")]
#[case::a_label(
    "customRules: [{id: r, require: \"'a' in reach.values('pol')\", message: m}]",
    "reads `pol`, which no node has; did you mean `pool`?"
)]
#[case::a_kind_without_pods(
    "customRules: [{id: r, match: {kinds: [PodDisruptionBudget]}, require: 'false', message: m}]",
    "`PodDisruptionBudget`, which has no pods"
)]
fn lint_warns_of_rules_and_defaults(#[case] spec: &str, #[case] words: &str) {
    let warnings = lint_in(&in_cluster().with(&object(Kind::PriorityClass, "name: high", "value: 1")), spec);
    assert!(warnings.contains(words), "{warnings}");
}
