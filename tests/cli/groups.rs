//! Node groups in the commands and at the webhook, and the way from an audit to an enforced policy.

use serde_json::{Value, json};

use crate::support::server::{Server, review};
use crate::support::{assert_contains, berth, berth_with, example, folder, policy, text};

const GPU_GROUP: &str = "nodeGroups: [{name: gpu, selector: pool=gpu, allow: [{namespaces: [ml]}]}]";

fn tolerating() -> Value {
    let spec = json!({"containers": [{"name": "app"}], "tolerations": [{"key": "dedicated", "value": "gpu"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "shop"}, "spec": spec})
}

fn files_with(spec: &str) -> tempfile::TempDir {
    folder(&[("policy.yaml", &policy(spec)), ("cluster.yaml", &example("cluster.yaml"))])
}

fn serving(spec: &str) -> Server {
    Server::start(&[("policy.yaml", &policy(spec))], "--policy policy.yaml")
}

#[test]
fn explain_shows_the_groups_that_a_pod_can_reach() {
    let files = files_with(GPU_GROUP);
    let explain = |format: &str| {
        let args = format!("explain - --policy policy.yaml --cluster cluster.yaml -o {format}");
        berth_with(&files, &args, &tolerating().to_string())
    };
    assert_contains(&explain("text").out, "NODE GROUP   CAN REACH   POLICY\ngpu          1 node      not allowed\n");
    let reached =
        json!({"name": "gpu", "allowed": false, "required": false, "certain": true, "nodes": 1, "pool": null});
    assert_eq!(explain("json").json()["objects"][0]["nodeGroups"], json!([reached]));
}

#[test]
fn policy_check_holds_the_groups_against_the_nodes() {
    let files = files_with(&GPU_GROUP.replace("pool=gpu", "pool=gpus"));
    let checked = berth(&files, "policy check policy.yaml --cluster cluster.yaml --fail-on warn");
    assert_contains(&checked.out, "policy.yaml:3:21: the node group `gpu` matches no known node or pool");
    assert_eq!(checked.code, 1);
    let alone = berth(&files, "policy check policy.yaml --fail-on warn");
    assert_contains(&alone.err, "members are not checked");
    assert_eq!(alone.code, 0);
}

#[test]
fn what_runs_on_the_wrong_group_is_found_and_can_be_adopted() {
    let files = files_with("nodeGroups: [{name: edge, selector: pool=edge, allow: []}]");
    let audit = |more: &str| berth(&files, &format!("audit -n ingress --cluster cluster.yaml {more}"));
    assert_contains(&audit("--policy policy.yaml -o json").findings(), "deny:node-group-forbidden");
    std::fs::write(files.path().join("adoption.yaml"), audit("--policy policy.yaml --suggest-overrides").out).unwrap();
    assert_eq!(audit("--policy adoption.yaml --policy policy.yaml").code, 0);
    assert_eq!(audit("--policy policy.yaml --policy adoption.yaml").code, 0);
}

#[test]
fn a_denial_ends_with_the_contact_and_has_no_override() {
    let server = serving(&format!("{GPU_GROUP}, contact: \"Ask in #platform\\e[2J\""));
    let response = server.respond("/validate", &review(&tolerating()));
    let message = text(&response["status"]["message"]);
    assert!(message.starts_with("[node-group-forbidden] ") && !message.contains("overrides"), "{message}");
    assert!(message.lines().last().unwrap().starts_with("Ask in #platform"), "{message}");
    assert!(!message.contains('\u{1b}'), "{message}");
}

#[test]
fn a_trial_run_says_what_it_would_deny_to_the_user_the_log_and_the_metrics() {
    let server = serving(&format!("{GPU_GROUP}, maxAction: warn"));
    let response = server.respond("/validate", &review(&tolerating()));
    assert_eq!(response["allowed"], true);
    assert_contains(text(&response["warnings"][0]), "[node-group-forbidden] would be denied: ");
    assert_contains(text(&server.logged("warned")["findings"]), "warn[node-group-forbidden] would be denied: ");
    assert_eq!(server.metric(r#"berth_would_deny_total{rule="node-group-forbidden",dry_run="false"}"#), 1);
}

#[test]
fn a_trial_run_over_files_says_so_too() {
    let files = files_with(&format!("{GPU_GROUP}, maxAction: warn"));
    let run = berth_with(&files, "validate - --policy policy.yaml -o json", &tolerating().to_string());
    assert_eq!((run.code, &run.json()["findings"][0]["wouldDeny"]), (0, &json!(true)));
}
