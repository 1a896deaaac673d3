//! Kinds that only some clusters have: their API may be down, and their objects may be mistyped.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Verb, failure, page};
use crate::support::server::{Server, review, update_review};
use crate::support::{assert_contains, berth, berth_with, folder, policy, text, wait_until};

const ROLLOUTS: &str = "/apis/argoproj.io/v1alpha1/rollouts";
const FLEETS: &str = "/apis/example.com/v1/fleets";
const FLEET_KIND: &str = "workloadKinds: [{group: example.com, kind: Fleet, podTemplates: [spec.template]}]";
const CACHED_CUSTOM: &str = r#"berth_cache_objects{kind="Custom"}"#;

fn resource(kind: &str, container: &Value) -> Value {
    let api_version = if kind == "Rollout" { "argoproj.io/v1alpha1" } else { "example.com/v1" };
    let spec = json!({"template": {"spec": {"containers": [container]}}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "r", "namespace": "shop"}, "spec": spec})
}

fn needing(memory: &str) -> Value {
    json!({"resources": {"limits": {"memory": memory}}})
}

/// Too deep to be read at all.
fn unreadable(kind: &str) -> Value {
    let mut object = resource(kind, &needing("512MB"));
    object["status"] = (0..220).fold(json!(1), |inner, _| json!([inner]));
    object
}

fn offline() -> Server {
    Server::start(&[("policy.yaml", &policy(FLEET_KIND))], "--policy policy.yaml")
}

fn live(api: &ApiServer, spec: &str) -> Server {
    let files = [("config", api.kubeconfig()), ("policy.yaml", policy(spec))];
    let server = Server::start(
        &files.each_ref().map(|(name, text)| (*name, text.as_str())),
        "--kubeconfig config --policy policy.yaml",
    );
    server.wait_until_ready();
    server
}

#[rstest]
#[case::a_quantity(needing("512MB"), "warn:selector-invalid")]
#[case::a_name(json!({"name": 1}), "warn:selector-invalid")]
#[case::beside_a_violation(
    json!({"resources": {"limits": {"cpu": true}}, "ports": [{"hostPort": 22}]}),
    "deny:host-port-forbidden warn:selector-invalid"
)]
#[case::one_that_could_hide_a_violation(json!({"ports": [{"hostPort": "22"}]}), "deny:selector-invalid")]
fn a_mistyped_field_gets_a_verdict(
    #[values("Rollout", "Fleet")] kind: &str,
    #[case] container: Value,
    #[case] expected: &str,
) {
    assert_eq!(offline().verdicts(&review(&resource(kind, &container))), expected);
}

#[rstest]
fn an_old_object_never_blocks_its_repair(#[values("Rollout", "Fleet")] kind: &str) {
    let server = offline();
    let repaired = resource(kind, &needing("512Mi"));
    assert_eq!(server.verdicts(&update_review(&resource(kind, &needing("512MB")), &repaired)), "");
    assert_eq!(server.verdicts(&update_review(&unreadable(kind), &repaired)), "");
    assert_eq!(server.verdicts(&update_review(&repaired, &unreadable(kind))), "deny:limit");

    let quoted_port = resource(kind, &json!({"ports": [{"hostPort": "80"}]}));
    assert_eq!(server.verdicts(&update_review(&quoted_port, &quoted_port)), "warn:selector-invalid");
}

#[test]
fn a_command_names_a_mistyped_object_and_goes_on() {
    let api = ApiServer::start();
    api.serve_kind("argoproj.io/v1alpha1", "Rollout", "rollouts");
    let on_ssh = json!({"resources": {"limits": {"memory": "512MB"}}, "ports": [{"hostPort": 22}]});
    api.script(Verb::Get, ROLLOUTS, [page(&[resource("Rollout", &on_ssh)], "1", "")]);
    let run = berth(folder(&[("config", &api.kubeconfig())]), "audit --kubeconfig config -o json");
    assert_contains(&run.err, "warning: Rollout shop/r is read without its mistyped values");
    assert_contains(&run.err, "512MB");
    assert_eq!(run.findings(), "deny:host-port-forbidden");
}

#[test]
fn an_object_leaves_the_cache_when_it_is_deleted_however_it_reads_by_then() {
    let api = ApiServer::start();
    api.serve_kind("argoproj.io/v1alpha1", "Rollout", "rollouts");
    api.script(Verb::Get, ROLLOUTS, [page(&[resource("Rollout", &needing("512MB"))], "1", "")]);
    let server = live(&api, "");
    let cached = || server.metric(r#"berth_cache_objects{kind="Rollout"}"#);
    wait_until("it is cached", || cached() == 1);
    api.send(ROLLOUTS, "DELETED", &unreadable("Rollout"));
    wait_until("it is gone", || cached() == 0);
}

#[test]
fn an_optional_api_that_is_down_holds_nothing_back() {
    let api = ApiServer::start();
    api.script(Verb::Get, "/apis/apps.openshift.io/v1", vec![failure(503); 1000]);
    api.serve_kind("apps.openshift.io/v1", "DeploymentConfig", "deploymentconfigs");
    let server = live(&api, "");
    wait_until("it counts as stale", || server.metric(r#"berth_cache_staleness_seconds{kind="DeploymentConfig"}"#) > 0);

    let run = berth(folder(&[("config", &api.kubeconfig())]), "snapshot --kubeconfig config");
    assert_contains(&run.err, "warning: going on without the kind DeploymentConfig");
    assert_eq!(run.code, 0);
}

#[test]
fn a_policys_kinds_are_watched_for_as_long_as_it_names_them() {
    let api = ApiServer::start();
    api.serve_kind("example.com/v1", "Fleet", "fleets");
    let server = live(&api, "");
    server.write("policy.yaml", &policy(FLEET_KIND));
    api.send(FLEETS, "ADDED", &resource("Fleet", &json!({})));
    wait_until("it is cached", || server.metric(CACHED_CUSTOM) == 1);
    server.write("policy.yaml", &policy(""));
    wait_until("it is forgotten", || server.metric(CACHED_CUSTOM) == 0);
}

#[test]
fn an_override_for_a_custom_kind_reaches_its_pods() {
    let api = ApiServer::start();
    api.serve_kind("example.com/v1", "Fleet", "fleets");
    api.script(Verb::Get, FLEETS, [page(&[resource("Fleet", &json!({}))], "1", "")]);
    let lifted = "overrides: [{reason: r, match: {kinds: [Fleet]}, rules: {host-port-forbidden: ignore}}]";
    let server = live(&api, &format!("{FLEET_KIND}, trustedControllers: [dev], {lifted}"));
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Fleet", "name": "r", "controller": true});
    let metadata = json!({"name": "p", "namespace": "shop", "ownerReferences": [owner]});
    let spec = json!({"containers": [{"ports": [{"hostPort": 22}]}]});
    let made = review(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    wait_until("nothing is audited", || server.respond("/validate", &made)["auditAnnotations"].is_null());
}

#[test]
fn a_custom_kind_that_the_role_does_not_cover_is_a_fault_but_holds_nothing_back() {
    let api = ApiServer::start();
    api.serve_kind("example.com/v1", "Fleet", "fleets");
    api.script(Verb::Get, FLEETS, [failure(403)]);
    let server = live(&api, FLEET_KIND);
    assert_contains(text(&server.logged("watch refused")["error"]), "cannot list fleets");
    assert!(server.metric(r#"berth_cache_staleness_seconds{kind="Custom"}"#) > 0);
    assert_eq!(server.ask("GET /readyz", "").0, 200);
}

#[test]
fn pod_specs_are_judged_at_the_webhook_and_outlive_a_snapshot() {
    let kind = policy("workloadKinds: [{group: example.com, kind: Fleet, podSpecs: [spec.pooler, spec]}]");
    let mut fleet = resource("Fleet", &json!({}));
    fleet["spec"] = json!({
        "priority": "high",
        "nodeSelector": {"node-role.kubernetes.io/control-plane": ""},
        "pooler": {"nodeSelector": {"kubernetes.io/os": "Linux"}},
    });
    let server = Server::start(&[("policy.yaml", &kind)], "--policy policy.yaml");
    assert_eq!(server.verdicts(&review(&fleet)), "deny:control-plane-requested warn:label-value-suspect");

    let files = folder(&[("policy.yaml", &kind), ("fleet.json", &fleet.to_string())]);
    let snapshot = berth(&files, "snapshot --cluster fleet.json --policy policy.yaml").out;
    let audit = berth_with(&files, "audit --cluster - --policy policy.yaml -o json", &snapshot);
    assert_eq!(audit.findings(), "warn:label-value-suspect deny:control-plane-requested");
}
