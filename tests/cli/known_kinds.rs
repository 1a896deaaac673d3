//! An object counts as missing only if its kind is known.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Verb, failure, page};
use crate::support::server::{Server, review};
use crate::support::{Run, assert_contains, berth, folder};

const CLASSES: &str = "/apis/scheduling.k8s.io/v1/priorityclasses";
const KNOWS_CLASSES: &str = r#"berth_cache_known{kind="PriorityClass"}"#;

fn pod(spec: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": "shop"}, "spec": spec})
}

fn urgent_pod() -> Value {
    pod(&json!({"priorityClassName": "urgent"}))
}

fn urgent_job() -> Value {
    let metadata = json!({"name": "j", "namespace": "shop"});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": urgent_pod()}})
}

fn api_with_a_node() -> ApiServer {
    let api = ApiServer::start();
    api.script(Verb::Get, "/api/v1/nodes", [page(&[json!({"metadata": {"name": "a"}})], "1", "")]);
    api
}

fn serve(api: &ApiServer) -> Server {
    let server = Server::start(&[("config", &api.kubeconfig())], "--live --kubeconfig config");
    server.wait_until_ready();
    server
}

fn live(api: &ApiServer, args: &str) -> Run {
    let files = folder(&[("config", &api.kubeconfig()), ("pod.json", &urgent_pod().to_string())]);
    berth(&files, &format!("{args} --kubeconfig config"))
}

fn validate(manifests: &str, cluster: &str) -> Run {
    let files = folder(&[("pod.yaml", manifests), ("cluster.yaml", cluster)]);
    berth(&files, "validate pod.yaml --cluster cluster.yaml -o json")
}

#[rstest]
#[case::refused(403, true)]
#[case::not_served(404, false)]
fn the_webhook_goes_on_without_a_kind_and_reports_a_refusal(#[case] code: u16, #[case] is_a_fault: bool) {
    let api = api_with_a_node();
    // On a busy machine it tries again before the test has looked.
    api.script(Verb::Get, CLASSES, vec![failure(code); 10]);
    let server = serve(&api);
    assert_eq!(server.metric(KNOWS_CLASSES), 0);
    assert_eq!(server.metric(r#"berth_cache_staleness_seconds{kind="PriorityClass"}"#) > 0, is_a_fault);
    assert_eq!(server.verdicts(&review(&urgent_job())), "");

    let mut probe = review(&pod(&json!({})));
    probe["request"]["object"]["metadata"]["name"] = json!("berth-doctor-probe");
    probe["request"]["dryRun"] = json!(true);
    let warnings = server.respond("/validate", &probe)["warnings"].to_string();
    assert_eq!(warnings.contains("[probe] refused: PriorityClass"), is_a_fault, "{warnings}");
}

#[rstest]
#[case::a_class(urgent_job(), "/apis/scheduling.k8s.io/v1/priorityclasses/urgent")]
#[case::a_claim(
    pod(&json!({"volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "urgent"}}]})),
    "/api/v1/namespaces/shop/persistentvolumeclaims/urgent"
)]
fn what_was_made_a_moment_ago_is_not_called_missing(#[case] object: Value, #[case] path: &str) {
    let api = api_with_a_node();
    let server = serve(&api);
    let namespace = path.contains("/shop/").then_some("shop");
    let made = json!({"metadata": {"name": "urgent", "namespace": namespace}, "spec": {"volumeName": "disk"}});
    api.script(Verb::Get, path, [(200, made), failure(404), failure(403)]);
    let is_missing = || server.verdicts(&review(&object)).contains("reference-missing");
    assert_eq!([is_missing(), is_missing(), is_missing()], [false, true, true]);
}

#[test]
fn only_watched_kinds_have_cache_metrics() {
    let (_, metrics) = serve(&api_with_a_node()).ask("GET /metrics", "");
    assert!(metrics.contains(KNOWS_CLASSES) && !metrics.contains("PodTemplate"), "{metrics}");
}

#[test]
fn a_command_says_which_kinds_it_may_not_list() {
    let api = api_with_a_node();
    api.script(Verb::Get, CLASSES, [failure(403)]);
    let run = live(&api, "validate pod.json -o json");
    assert_eq!((run.code, run.findings().as_str()), (0, ""));
    assert_contains(&run.err, "warning: not known, since you may not list them: PriorityClasses");
}

#[rstest]
fn a_snapshot_tells_an_empty_kind_from_an_unknown_one(#[values("json", "yaml")] format: &str) {
    let findings_with = |api: &ApiServer| {
        let snapshot = live(api, &format!("snapshot -o {format}")).out;
        validate(&urgent_pod().to_string(), &snapshot).findings()
    };
    assert_eq!(findings_with(&api_with_a_node()), "warn:reference-missing");

    let refusing = api_with_a_node();
    refusing.script(Verb::Get, CLASSES, [failure(403)]);
    assert_eq!(findings_with(&refusing), "");
}

const NODE: &str = "{apiVersion: v1, kind: Node, metadata: {name: a}}\n---\n";
const UNREADABLE_CLASS: &str =
    "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: urgent}, value: high}\n";

#[test]
fn an_unreadable_class_of_the_cluster_is_named_and_is_not_missing() {
    let run = validate(&urgent_pod().to_string(), &[NODE, UNREADABLE_CLASS].concat());
    assert_eq!((run.code, run.findings().as_str()), (0, ""));
    assert_contains(&run.err, "cluster.yaml:3:");
    assert_contains(&run.err, "PriorityClass urgent");
}

#[test]
fn an_unreadable_class_among_the_manifests_is_an_error_and_is_not_missing() {
    let other = UNREADABLE_CLASS.replace("urgent", "other").replace("high", "1");
    let run = validate(&format!("{UNREADABLE_CLASS}---\n{}", urgent_pod()), &[NODE, &other].concat());
    assert_eq!((run.code, run.findings().as_str()), (2, ""));
    assert_contains(&run.out, "PriorityClass urgent");
}

#[test]
fn an_unreadable_autoscaler_makes_the_rules_on_replicas_count_as_skipped() {
    let autoscaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: a},
        spec: {maxReplicas: many}}";
    let deployment = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web},
        spec: {replicas: 2, selector: {}, template: {spec: {containers: [{ports: [{hostPort: 80}]}]}}}}";
    let files = folder(&[("web.yaml", deployment), ("cluster.yaml", &[NODE, autoscaler].concat())]);
    let shown = berth(&files, "validate web.yaml --cluster cluster.yaml").out;
    let line = shown.lines().find(|line| line.contains("an object that it needs cannot be read")).unwrap();
    assert_contains(line, "host-port-capacity");
}

#[rstest]
fn an_unreadable_class_stays_unknown_in_a_snapshot(
    #[values("json", "yaml")] format: &str,
    #[values(1, 40_000)] nodes: usize,
) {
    let nodes: String = (0..nodes).map(|number| NODE.replace("name: a", &format!("name: n{number}"))).collect();
    let files = folder(&[("cluster.yaml", &(nodes + UNREADABLE_CLASS))]);
    let snapshot = berth(&files, &format!("snapshot --cluster cluster.yaml -o {format}")).out;
    let run = validate(&urgent_pod().to_string(), &snapshot);
    assert_eq!((run.code, run.findings().as_str()), (0, ""));
    assert_contains(&run.err, "in PriorityClass urgent, which is taken as unknown");
}
