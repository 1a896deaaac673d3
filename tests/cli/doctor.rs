//! `berth doctor` against a scripted API server, and what a replica tells it. tests/cluster breaks the real links.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rstest::rstest;
use serde_json::{Value, json};

use crate::reports::assert_report;
use crate::support::api_server::{ApiServer, Reply, Verb, failure, with_warnings};
use crate::support::server::{Server, review};
use crate::support::{Run, assert_contains, berth, command, folder, items, policy, run, text, wait_until};

const VALIDATING: &str = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/berth";
const MUTATING: &str = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/berth";
const NAMESPACE: &str = "/api/v1/namespaces/default";
const DRY_RUN: &str = "/api/v1/namespaces/default/pods";
const SERVICE: &str = "/api/v1/namespaces/berth-system/services/berth";
const PODS: &str = "/api/v1/namespaces/berth-system/pods";
const STATUS: &str = "/api/v1/namespaces/berth-system/pods/https:berth-a:8443/proxy/status";

const MUTATE_RECEIPT: &str = "[probe] /mutate: allowed";
const DENIAL: &str = "admission webhook \"validate\" denied the request: [affinity-unsatisfiable] no node can match";

/// What the cluster answers. It starts out in good order.
struct Cluster {
    validating: Reply,
    mutating: Reply,
    namespace: Reply,
    dry_run: Reply,
    service: Reply,
    pods: Reply,
    status: Reply,
}

fn refusal(message: &str) -> Reply {
    (403, json!({"kind": "Status", "status": "Failure", "code": 403, "message": message}))
}

fn admitted() -> Reply {
    (201, json!({}))
}

/// A `caBundle`, and the chain that it vouches for.
fn certificate_for(host: &str) -> (String, Value) {
    let made = rcgen::generate_simple_self_signed([host.into()]).unwrap().cert;
    (STANDARD.encode(made.pem()), json!([STANDARD.encode(made.der())]))
}

fn configuration(name: &str, bundle: &str) -> Reply {
    let exempt = json!({"key": "judged", "operator": "NotIn", "values": ["never"]});
    let service = json!({"namespace": "berth-system", "name": "berth", "port": 443, "path": format!("/{name}")});
    let webhook = json!({
        "name": name,
        "clientConfig": {"service": service, "caBundle": bundle},
        "namespaceSelector": {"matchExpressions": [exempt]},
        "rules": [{"apiGroups": [""], "resources": ["pods"], "operations": ["CREATE"]}],
    });
    (200, json!({"webhooks": [webhook]}))
}

impl Cluster {
    fn healthy() -> Self {
        let (bundle, chain) = certificate_for("berth.berth-system.svc");
        let pod = json!({
            "metadata": {"name": "berth-a"},
            "spec": {"containers": [{"name": "berth", "ports": [{"name": "https", "containerPort": 8443}]}]},
            "status": {"podIP": "fd00::7", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        let service = json!({"selector": {"app": "berth"}, "ports": [{"port": 443, "targetPort": "https"}]});
        Self {
            validating: configuration("validate", &bundle),
            mutating: configuration("mutate", &bundle),
            namespace: (200, json!({"metadata": {"name": "default", "labels": {"team": "a"}}})),
            dry_run: with_warnings(refusal(DENIAL), &[MUTATE_RECEIPT, "[probe] /validate: denied"]),
            service: (200, json!({"spec": service})),
            pods: (200, json!({"items": [pod]})),
            status: (200, json!({"version": "9.9.9", "isPolicyCurrent": true, "certificates": chain})),
        }
    }

    /// In good order to look at, but no call arrives.
    fn unreached() -> Self {
        Self { dry_run: admitted(), ..Self::healthy() }
    }

    fn webhook(&mut self) -> &mut Value {
        &mut self.validating.1["webhooks"][0]
    }

    fn pod_status(&mut self) -> &mut Value {
        &mut self.pods.1["items"][0]["status"]
    }

    fn serve(self) -> ApiServer {
        let api = ApiServer::start();
        api.script(Verb::Create, DRY_RUN, [self.dry_run]);
        for (path, reply) in [
            (VALIDATING, self.validating),
            (MUTATING, self.mutating),
            (NAMESPACE, self.namespace),
            (SERVICE, self.service),
            (PODS, self.pods),
            (STATUS, self.status),
        ] {
            api.script(Verb::Get, path, [reply]);
        }
        api
    }

    fn doctor(self, args: &str) -> Run {
        doctor(&self.serve(), args)
    }
}

fn doctor(api: &ApiServer, args: &str) -> Run {
    berth(folder(&[("kubeconfig", &api.kubeconfig())]), format!("doctor --kubeconfig kubeconfig {args}").trim())
}

/// The pod that the doctor sends to this cluster.
fn test_pod(cluster: Cluster) -> Value {
    let api = cluster.serve();
    doctor(&api, "");
    assert_eq!(api.asked(Verb::Create, DRY_RUN, "dryRun"), ["All"]);
    serde_json::from_str(&api.asked(Verb::Create, DRY_RUN, "body")[0]).unwrap()
}

#[test]
fn a_healthy_cluster() {
    let run = Cluster::healthy().doctor("--expect-denial");
    assert_eq!(run.code, 0);
    insta::assert_snapshot!(run.out, @"
    The API server reaches Berth.

    ok   validating webhook: answered for a test pod in `default`
    ok   mutating webhook: answered for a test pod in `default`
    ok   verdict: the test pod, which no node can match, was denied
    ok   Service berth-system/berth: has 1 replica ready, of 1
    ok   replica berth-a: Berth 9.9.9, reached at [fd00::7]:8443
    ok   caBundle of the validating webhook: vouches for berth.berth-system.svc
    ok   caBundle of the mutating webhook: vouches for berth.berth-system.svc
    ");
}

#[rstest]
fn a_firewall(#[values(80, 140)] width: usize) {
    let api = Cluster { status: failure(503), ..Cluster::unreached() }.serve();
    let files = folder(&[("kubeconfig", &api.kubeconfig())]);
    let shown = run(command(&files, "doctor --kubeconfig kubeconfig").env("COLUMNS", width.to_string()), "");
    assert_eq!(shown.code, 1);
    assert_report("doctor", width, &shown.out);
}

#[rstest]
#[case::switched_off(|cluster: &mut Cluster| cluster.validating = failure(404), "there is none named `berth`")]
#[case::no_rule_for_pods(
    |cluster: &mut Cluster| cluster.webhook()["rules"][0]["resources"] = json!(["pods/eviction"]),
    "none of its rules covers the creation of pods"
)]
#[case::another_path(
    |cluster: &mut Cluster| cluster.webhook()["clientConfig"]["service"]["path"] = json!("/mutate"),
    "its path is `/mutate`, and not `/validate`"
)]
#[case::no_service(|cluster: &mut Cluster| cluster.service = failure(404), "berth-system/berth: does not exist")]
#[case::another_port(|cluster: &mut Cluster| cluster.service.1["spec"]["ports"][0]["port"] = json!(80), "no port 443")]
#[case::no_pod(|cluster: &mut Cluster| cluster.pods.1["items"] = json!([]), "selects no pod")]
#[case::unschedulable(
    |cluster: &mut Cluster| {
        *cluster.pod_status() = json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "0/3"}]});
    },
    "is not ready: 0/3"
)]
#[case::unsynced(
    |cluster: &mut Cluster| {
        cluster.pod_status()["conditions"] = json!([]);
        cluster.status.1["obstacle"] = json!("the cache has not synced");
    },
    "is not ready: the cache has not synced"
)]
#[case::no_bundle(|cluster: &mut Cluster| cluster.webhook()["clientConfig"]["caBundle"] = json!(null), "is empty")]
#[case::another_ca(
    |cluster: &mut Cluster| cluster.status.1["certificates"] = certificate_for("berth.berth-system.svc").1,
    "does not vouch for the certificate of berth-a: another CA signed it"
)]
#[case::another_name(
    |cluster: &mut Cluster| {
        let (bundle, chain) = certificate_for("berth.elsewhere.svc");
        cluster.webhook()["clientConfig"]["caBundle"] = json!(bundle);
        cluster.status.1["certificates"] = chain;
    },
    "not valid for name \"berth.berth-system.svc\""
)]
#[case::a_client_certificate(
    |cluster: &mut Cluster| cluster.status.1["needsClientCertificate"] = json!(true),
    "lacks the client certificate"
)]
#[case::a_match_condition(
    |cluster: &mut Cluster| cluster.webhook()["matchConditions"] = json!([{"name": "never", "expression": "false"}]),
    "a match condition (`never`) is false or fails"
)]
#[case::failing_closed(
    |cluster: &mut Cluster| cluster.dry_run = refusal("failed calling webhook \"mutate\": no route to host"),
    "was refused: failed calling webhook \"mutate\": no route to host"
)]
fn a_lost_call_is_explained(#[case] damage: fn(&mut Cluster), #[case] cause: &str) {
    let mut cluster = Cluster::unreached();
    damage(&mut cluster);
    let run = cluster.doctor("");
    assert_eq!(run.code, 1, "{}{}", run.out, run.err);
    assert_contains(&run.out, cause);
    assert_contains(&run.out, "does not reach Berth");
}

#[rstest]
#[case::no_mutating_webhook(
    |cluster: &mut Cluster| {
        cluster.mutating = failure(404);
        cluster.dry_run = with_warnings(refusal(DENIAL), &["[probe] /validate: denied"]);
    },
    "warning   mutating webhook: there is none"
)]
#[case::another_webhook_denies_too(
    |cluster: &mut Cluster| cluster.dry_run.1["message"] = json!("a label is required"),
    "ok   verdict"
)]
#[case::a_broken_policy(|cluster: &mut Cluster| cluster.status.1["isPolicyCurrent"] = json!(false), "cannot load its")]
#[case::no_right_to_the_proxy(|cluster: &mut Cluster| cluster.status = failure(403), "you need `get` on `pods/proxy`")]
#[case::no_right_but_to_create_pods(
    |cluster: &mut Cluster| {
        (cluster.validating, cluster.mutating, cluster.namespace) = (failure(403), failure(403), failure(403));
    },
    "ok   validating webhook"
)]
fn these_lose_no_call(#[case] change: fn(&mut Cluster), #[case] remark: &str) {
    let mut cluster = Cluster::healthy();
    change(&mut cluster);
    let run = cluster.doctor("--expect-denial");
    assert_eq!(run.code, 0, "{}{}", run.out, run.err);
    assert_contains(&run.out, remark);
}

#[rstest]
#[case::a_refused_watch(
    |cluster: &mut Cluster| {
        let warnings = [MUTATE_RECEIPT, "[probe] /validate: denied", "[probe] refused: LimitRange"];
        cluster.dry_run = with_warnings(refusal(DENIAL), &warnings);
    },
    "may not list or watch LimitRange"
)]
#[case::something_else_behind_the_service(|cluster: &mut Cluster| cluster.status = failure(404), "this is not Berth")]
fn these_fail_although_the_calls_arrive(#[case] change: fn(&mut Cluster), #[case] cause: &str) {
    let mut cluster = Cluster::healthy();
    change(&mut cluster);
    let run = cluster.doctor("");
    assert_eq!(run.code, 1, "{}{}", run.out, run.err);
    assert_contains(&run.out, cause);
}

#[test]
fn an_exempt_namespace_says_nothing_against_berth() {
    let mut cluster = Cluster::unreached();
    cluster.namespace.1["metadata"]["labels"] = json!({"judged": "never"});
    let run = cluster.doctor("");
    assert_eq!(run.code, 2);
    assert_contains(&run.out, "unknown   validating webhook: was not asked: its namespaceSelector");
    assert!(!run.out.contains("failed") && !run.out.contains("cause"), "{}", run.out);
}

#[test]
fn the_way_is_not_blamed_if_the_other_webhook_took_it() {
    let run = Cluster { dry_run: with_warnings(admitted(), &[MUTATE_RECEIPT]), ..Cluster::healthy() }.doctor("");
    assert_eq!(run.code, 1);
    assert_contains(&run.out, "cause: perhaps Berth answers too late");
    assert_contains(&run.out, "Only one of the two webhooks reaches Berth.");
}

#[test]
fn a_replica_that_cannot_be_reached_fails_although_another_answered() {
    let run = Cluster { status: failure(503), ..Cluster::healthy() }.doctor("-o json");
    assert_eq!((run.code, &run.json()["reached"]), (1, &json!(true)));
}

#[rstest]
#[case::without_the_flag("", 0)]
#[case::with_it("--expect-denial", 1)]
fn a_trial_run_fails_only_if_a_denial_is_expected(#[case] args: &str, #[case] code: i32) {
    let warnings = [MUTATE_RECEIPT, "[affinity-unsatisfiable] would be denied: never", "[probe] /validate: allowed"];
    let run = Cluster { dry_run: with_warnings(admitted(), &warnings), ..Cluster::healthy() }.doctor(args);
    assert_eq!(run.code, code);
    assert_contains(&run.out, "this is a trial run");
}

#[test]
fn a_pod_that_is_refused_before_berths_turn_tells_nothing() {
    let run = Cluster { dry_run: refusal("pods is forbidden\x1b[2J"), ..Cluster::healthy() }.doctor("");
    assert_eq!(run.code, 2);
    assert_contains(&run.out, "was refused before its turn: pods is forbidden");
    assert!(!run.out.contains('\x1b'));
}

#[rstest]
#[case::a_missing_one("shop", "there is no namespace `shop`")]
#[case::a_path("../nodes", "`../nodes` is not a name")]
fn a_bad_namespace_is_an_error(#[case] namespace: &str, #[case] error: &str) {
    let run = Cluster::healthy().doctor(&format!("-n {namespace}"));
    assert_eq!(run.code, 2);
    assert_contains(&run.err, error);
}

#[test]
fn the_test_pod_gets_the_labels_that_the_webhooks_select() {
    let mut cluster = Cluster::healthy();
    let expressions = json!([
        {"key": "b", "operator": "Exists"},
        {"key": "c", "operator": "DoesNotExist"},
        {"key": "d", "operator": "In", "values": ["x", "y"]},
        {"key": "d", "operator": "NotIn", "values": ["x"]},
    ]);
    cluster.webhook()["objectSelector"] = json!({"matchLabels": {"a": "1"}, "matchExpressions": expressions});
    let expected = json!({"a": "1", "b": "true", "d": "y", "berth/lacks-namespace-selector": "true"});
    assert_eq!(test_pod(cluster)["metadata"]["labels"], expected);
}

#[test]
fn only_a_dry_run_of_the_test_pod_gets_receipts() {
    let server = Server::start(&[], "");
    let mut sent = review(&test_pod(Cluster::healthy()));
    let warnings = |route: &str, sent: &Value| server.respond(route, sent)["warnings"].clone();
    assert_eq!(warnings("/validate", &sent), Value::Null);

    sent["request"]["dryRun"] = json!(true);
    assert_eq!(warnings("/mutate", &sent), json!([MUTATE_RECEIPT]));
    assert_eq!(server.verdicts(&sent), "deny:affinity-unsatisfiable warn:probe");

    sent["request"]["object"]["metadata"]["name"] = json!("web");
    assert_eq!(warnings("/validate", &sent), Value::Null);
}

#[test]
fn a_replica_tells_its_certificate_and_whether_its_policy_loads() {
    let server = Server::start(&[("policy.yaml", &policy(""))], "--policy policy.yaml");
    let status = || serde_json::from_str::<Value>(&server.ask("GET /status", "").1).unwrap();
    assert_eq!(text(&items(&status()["certificates"])[0]), STANDARD.encode(server.identity.cert.der()));
    assert_eq!(status()["isPolicyCurrent"], true);

    server.write("policy.yaml", &policy("maxAction: wran"));
    wait_until("the reload has failed", || status()["isPolicyCurrent"] == false);
}
