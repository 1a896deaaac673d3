//! What the webhook answers past its limits. What that costs is for `benches/costly.py` to measure.

use std::io::{Read, Write};

use serde_json::{Value, json};

use crate::support::server::{Server, review, update_review};
use crate::support::{assert_contains, items, policy, text};

fn pod(spec: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "shop"}, "spec": spec})
}

/// Each preferred term is held against all the values of the required one, by a rule that only warns.
fn with_dead_preferences(containers: &Value) -> Value {
    let values: Vec<String> = (0..3_000).map(|number| format!("{number:x}")).collect();
    let required = json!({"matchExpressions": [{"key": "k", "operator": "In", "values": values}]});
    let dead = json!({"weight": 1, "preference": {"matchExpressions": [{"key": "k", "operator": "DoesNotExist"}]}});
    let affinity = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [required]},
        "preferredDuringSchedulingIgnoredDuringExecution": vec![dead; 300],
    });
    review(&pod(json!({"affinity": {"nodeAffinity": affinity}, "containers": containers})))
}

fn too_large() -> Value {
    pod(json!({"tolerations": vec![json!({}); 100_001]}))
}

#[test]
fn skipped_rules_are_named_and_counted_and_hide_no_denial() {
    let server = Server::start(&[], "");
    let response = server.respond("/validate", &with_dead_preferences(&json!([])));
    assert_eq!(response["allowed"], true);
    let last_warning = text(items(&response["warnings"]).last().unwrap());
    assert_contains(last_warning, "[limit] not checked, past the limit of 3000000 steps of work: affinity-dead-term");
    assert_contains(text(&response["auditAnnotations"]["skipped"]), "no-matching-node");
    assert_eq!(server.metric("berth_limited_reviews_total"), 1);

    let on_ssh = with_dead_preferences(&json!([{"ports": [{"hostPort": 22}]}]));
    assert!(server.verdicts(&on_ssh).starts_with("deny:host-port-forbidden warn:"));
}

#[test]
fn a_denial_stays_short_and_says_that_more_was_not_judged() {
    let ports: Vec<Value> = (1..30_000).map(|port| json!({"hostPort": port})).collect();
    let server = Server::start(&[("policy.yaml", &policy("hostPorts: {allow: []}"))], "--policy policy.yaml");
    let response = server.respond("/validate", &review(&pod(json!({"containers": [{"ports": ports}]}))));
    let message = text(&response["status"]["message"]);
    assert_eq!(message.lines().count(), 202);
    assert_contains(message, "too complex to judge within the limit of 3000000 steps");
}

#[test]
fn an_object_that_is_too_large_to_read_is_denied_but_can_be_repaired() {
    let server = Server::start(&[], "");
    for route in ["/validate", "/mutate"] {
        let response = server.respond(route, &review(&too_large()));
        assert_eq!(response["allowed"], false);
        assert_contains(text(&response["status"]["message"]), "more than the limit of 100000 list elements");
    }
    assert_eq!(server.verdicts(&update_review(&too_large(), &pod(json!({})))), "");
}

#[test]
fn such_an_object_from_before_can_lose_its_finalizer_but_gain_nothing() {
    let server = Server::start(&[], "");
    let mut old = too_large();
    old["metadata"]["finalizers"] = json!(["example.com/wait"]);
    assert_eq!(server.verdicts(&update_review(&old, &too_large())), "warn:limit");
    old["spec"]["tolerations"][0] = json!({"key": "a"});
    assert_eq!(server.verdicts(&update_review(&old, &too_large())), "deny:limit");
}

#[test]
fn a_trial_run_denies_not_even_that() {
    let server = Server::start(&[("policy.yaml", &policy("maxAction: warn"))], "--policy policy.yaml");
    assert_eq!(server.verdicts(&review(&too_large())), "warn:limit");
}

#[test]
fn thousands_of_default_tolerations_are_merged_within_the_limit() {
    let defaults: Value = (0..16_000).map(|number| json!({"key": format!("{number:x}")})).collect();
    let annotations = json!({"scheduler.alpha.kubernetes.io/defaultTolerations": defaults.to_string()});
    let shop =
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop", "annotations": annotations}});
    let server = Server::start(&[("cluster.json", &shop.to_string())], "--cluster cluster.json");
    assert_eq!(server.respond("/mutate", &review(&pod(json!({}))))["patchType"], "JSONPatch");
}

#[test]
fn probes_answer_when_all_connections_are_taken() {
    let server = Server::start(&[], "--max-connections 2 --workers 1");
    let probe = || {
        let mut stream = server.connect();
        stream.write_all(b"GET /readyz HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
        let mut answer = Vec::new();
        while !answer.ends_with(b"ok\n") {
            let mut byte = [0];
            stream.read_exact(&mut byte).unwrap();
            answer.extend(byte);
        }
        (String::from_utf8(answer).unwrap().contains("connection: close"), stream)
    };
    let connections = [(); 4].map(|()| probe());
    assert_eq!(connections.each_ref().map(|(is_closed, _)| *is_closed), [false, false, true, true]);
}
