//! `audit --group-by`, and findings as Markdown.

use serde_json::{Value, json};

use crate::support::{Run, assert_contains, berth, folder, items};

/// Each namespace has a pod that fits nowhere. That of `search` also selects the control plane.
fn audit(flags: &str) -> Run {
    let mut objects = vec![json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}})];
    for (name, team) in
        [("pay-1", Some("payments")), ("pay-2", Some("payments")), ("search", Some("search")), ("stray", None)]
    {
        let labels: Value = team.map_or(json!({}), |team| json!({"team": team}));
        objects.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}}));
        let key = if name == "search" { "node-role.kubernetes.io/control-plane" } else { "disk" };
        let metadata = json!({"name": "a|b`<img>", "namespace": name});
        objects.push(
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeSelector": {key: "x"}}}),
        );
    }
    let cluster = json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string();
    berth(folder(&[("cluster.json", &cluster)]), &format!("audit --cluster cluster.json {flags}"))
}

#[test]
fn the_groups_add_up_to_the_findings() {
    let report = audit("--group-by namespace-label:team -o json").json();
    let group = |name: &str, deny: u32, warn: u32| json!({"name": name, "deny": deny, "warn": warn, "audit": 0});
    assert_eq!(report["groups"], json!([group("(none)", 0, 1), group("payments", 0, 2), group("search", 1, 1)]));
    assert_eq!(items(&report["findings"]).iter().filter(|finding| finding["group"] == "payments").count(), 2);
    let by_rule = json!([group("control-plane-requested", 1, 0), group("no-matching-node", 0, 4)]);
    assert_eq!(audit("--group-by rule -o json").json()["groups"], by_rule);
    assert_eq!(items(&audit("--group-by namespace -o json").json()["groups"]).len(), 4);
    assert!(audit("-o json").json().get("groups").is_none());
}

#[test]
fn each_team_has_its_own_list_in_text_and_in_markdown() {
    for (flags, heading, next) in
        [("", "team: payments", "team: search"), ("-o markdown", "### `payments`", "### `search`")]
    {
        let run = audit(&format!("--group-by namespace-label:team {flags}"));
        let list = run.out.split_once(heading).unwrap().1.split_once(next).unwrap().0;
        assert!(list.contains("pay-1/") && list.contains("pay-2/") && !list.contains("search/"), "{list}");
        assert_eq!(run.code, 1);
    }
}

#[test]
fn a_name_stays_text_in_markdown() {
    assert_contains(&audit("-o markdown").out, "| `Pod stray/a\\|b'‹img>` | `no-matching-node` | warn |");
}

#[test]
fn a_label_that_no_namespace_has_is_an_error() {
    let run = audit("--group-by namespace-label:taem");
    assert_eq!(run.code, 2);
    assert_contains(&run.err, "no known Namespace has the label `taem`; did you mean `team`?");
    assert_contains(&audit("--group-by team").err, "namespace-label:KEY");
}
