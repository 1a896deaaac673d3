use jiff::civil::date;

use super::*;
use crate::engine::tests::policy_of;
use crate::engine::vocabulary;

fn layered(specs: &[&str]) -> Result<Policy, crate::syntax::SyntaxError> {
    let mut layers = Layers::new(vocabulary())?;
    for spec in specs {
        layers.add("test.yaml", &format!("apiVersion: berth/v1\nkind: Policy\nspec:\n  {spec}\n"), false)?;
    }
    Ok(layers.finish())
}

#[test]
fn layers_merge_key_by_key_and_only_overrides_add_up() {
    let exception = "overrides: [{reason: r, match: {}}]";
    let first = format!(
        "hostPorts: {{allow: [80, 81]}}\n  rules: {{node-name-set: deny, cordon-tolerated: deny}}\n  {exception}"
    );
    let second = format!("hostPorts: {{allow: [53/udp]}}\n  rules: {{node-name-set: audit}}\n  {exception}");
    let spec = serde_json::to_value(layered(&[&first, &second]).unwrap().spec).unwrap();
    assert_eq!(spec["hostPorts"]["allow"], serde_json::json!(["53/UDP"]));
    assert_eq!(spec["hostPorts"]["reserved"][0], 22);
    assert_eq!(spec["rules"], serde_json::json!({"cordon-tolerated": "deny", "node-name-set": "audit"}));
    assert_eq!(spec["overrides"].as_array().unwrap().len(), 4);
}

#[test]
fn errors_name_the_line_and_the_nearest_valid_name() {
    for (spec, line, words) in [
        ("maxAction: ignore", 4, "deny, warn or audit"),
        ("hostPort: {}", 4, "did you mean `hostPorts`"),
        ("rules:\n    node-name-set: warn\n    no-matching-nodes: deny", 6, "did you mean `no-matching-node`"),
        ("rules:\n    node-name-set: warning", 5, "did you mean `warn`"),
        ("mutations: {avoid-controlplane: true}", 4, "did you mean `avoid-control-plane`"),
        ("mutations: {avoid-control-plane: 'yes'}", 4, "true or false"),
        ("hostPorts:\n    allow:\n      - 80\n      - 90-80", 7, "`90-80` is not a port"),
        ("defaultNodeSelector: 'a in (b)'", 4, "not a `key=value` pair"),
        ("overrides:\n    - match: {}", 5, "`reason` is missing"),
        (
            "overrides:\n    - reason: r\n      match:\n        labelSelector: {matchLabel: {a: b}}",
            7,
            "did you mean `matchLabels`",
        ),
        ("overrides:\n    - reason: r\n      match:\n        namespaces:", 7, "has no value"),
        ("overrides:\n    - reason: r\n      match:", 6, "has no value"),
        ("overrides:\n    - {reason: r, match: {}, expires: 30.06.2027}", 5, "YYYY-MM-DD"),
        ("rules: {node-name-set: deny}\n  rules: {}", 5, "already set on line 4"),
        ("workloadKinds: [{group: a.io/v1, kind: A, podTemplates: [spec]}]", 4, "leave out the version"),
        ("controlPlane: {taints: ['a:NoSchedul']}", 4, "did you mean `NoSchedule`"),
    ] {
        let error = layered(&[spec]).unwrap_err();
        assert!(error.at.line == line && error.message.contains(words), "{spec}: {error}");
    }
}

#[test]
fn lint_warns_of_expiry_and_of_what_a_tenant_could_match() {
    let warnings = |exception: &str| {
        let policy = policy_of(&format!("overrides: [{{reason: r, {exception}}}]"));
        policy.lint(date(2027, 6, 1), |_| Action::Warn).into_iter().map(|(_, text)| text).collect::<String>()
    };
    let fenced = "match: {namespaces: [a]}, rules: {node-name-set: ignore}";
    assert!(warnings(&format!("{fenced}, expires: 2027-06-30")).contains("in 29 days"));
    assert!(warnings(&format!("{fenced}, expires: 2027-05-31")).contains("expired"));
    assert_eq!(warnings(&format!("{fenced}, expires: 2028-01-01")), "");
    assert!(warnings("match: {names: [a]}, rules: {node-name-set: ignore}").contains("what a tenant chooses"));
    assert!(warnings("match: {names: [a]}, hostPorts: {reserved: []}").contains("loosens `hostPorts`"));
    assert_eq!(warnings("match: {names: [a]}, rules: {node-name-set: deny}, hostPorts: {allow: [80]}"), "");
}
