//! Each kind of review, and a change of policy, through the real server.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::server::{Server, eviction_review, review, scale_review, update_review};
use crate::support::{assert_contains, example, policy, text};

fn stateful_set(replicas: u32, ports: &[u16]) -> Value {
    let ports: Value = ports.iter().map(|port| json!({"hostPort": port})).collect();
    let spec = json!({"nodeSelector": {"pool": "general"}, "containers": [{"name": "app", "ports": ports}]});
    json!({
        "apiVersion": "apps/v1",
        "kind": "StatefulSet",
        "metadata": {"name": "app", "namespace": "shop"},
        "spec": {"replicas": replicas, "template": {"spec": spec}},
    })
}

/// The example cluster, with a StatefulSet that has more replicas than its two nodes can hold.
fn server() -> Server {
    let files = [
        ("cluster.yaml", example("cluster.yaml")),
        ("app.json", stateful_set(4, &[80]).to_string()),
        ("policy.yaml", policy("rules: {host-port-capacity: deny}")),
    ];
    let files = files.each_ref().map(|(name, text)| (*name, text.as_str()));
    Server::start(&files, "--cluster cluster.yaml --cluster app.json --policy policy.yaml")
}

#[rstest]
#[case::keeps_its_violation(&[22], &[22], "warn:host-port-forbidden")]
#[case::adds_another(&[22], &[22, 6443], "deny:host-port-forbidden warn:host-port-forbidden")]
#[case::brings_the_first(&[80], &[22], "deny:host-port-forbidden")]
#[case::repairs_it(&[22], &[80], "")]
fn an_update_is_denied_only_for_what_is_new(#[case] old: &[u16], #[case] new: &[u16], #[case] expected: &str) {
    assert_eq!(server().verdicts(&update_review(&stateful_set(1, old), &stateful_set(2, new))), expected);
}

#[rstest]
#[case::further_up(5, "deny:host-port-capacity")]
#[case::down(3, "warn:host-port-capacity")]
#[case::down_to_what_fits(2, "")]
fn a_scale_is_judged_with_its_workloads_template(#[case] replicas: u32, #[case] expected: &str) {
    assert_eq!(server().verdicts(&scale_review(4, replicas)), expected);
}

#[test]
fn a_scale_of_another_resource_is_not_taken_for_its_namesake() {
    let mut of_a_deployment = scale_review(4, 5);
    of_a_deployment["request"]["resource"]["resource"] = json!("deployments");
    assert_eq!(server().verdicts(&of_a_deployment), "");
}

#[test]
fn an_eviction_is_refused_with_429_so_that_drainers_try_again() {
    let server = server();
    let response = server.respond("/validate", &eviction_review("gallery-0"));
    assert_eq!(response["allowed"], false);
    assert_eq!(response["status"]["code"], 429);
    assert_eq!(response["status"]["reason"], "TooManyRequests");
    assert_contains(text(&response["status"]["message"]), "[eviction-local-storage] evicting pod `gallery-0`");
    assert_eq!(server.verdicts(&eviction_review("web-0")), "");
}

#[test]
fn a_changed_policy_is_reloaded_and_a_broken_one_is_not() {
    let server = Server::start(&[("policy.yaml", &policy(""))], "--policy policy.yaml");
    let pinned = review(&json!({"apiVersion": "v1", "kind": "Pod", "spec": {"nodeName": "a"}}));
    let is_ok = || server.metric(r#"berth_reload_ok{source="policy"}"#);
    assert_eq!(server.verdicts(&pinned), "warn:node-name-set");

    server.write("policy.yaml", &policy("rules: {node-name-set: deny}"));
    server.logged("reloaded the policy");
    assert_eq!(server.verdicts(&pinned), "deny:node-name-set");

    server.write("policy.yaml", &policy("rules: {node-name-sett: ignore}"));
    assert_contains(text(&server.logged("cannot reload the policy")["error"]), "policy.yaml:3:16: unknown rule");
    assert_eq!(server.verdicts(&pinned), "deny:node-name-set");
    assert_eq!(is_ok(), 0);

    server.write("policy.yaml", &policy("rules: {node-name-set: ignore}"));
    server.logged("reloaded the policy");
    assert_eq!(server.verdicts(&pinned), "");
    assert_eq!(is_ok(), 1);
}
