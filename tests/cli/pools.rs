//! The ways in which a pool reaches Berth.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Verb, failure, page};
use crate::support::server::{Server, review};
use crate::support::{Run, assert_contains, berth, folder, wait_until};

const NODE_POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const NO_NODE: &str = "warn:no-matching-node";

fn node() -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a", "labels": {"karpenter.sh/nodepool": "old"}}})
}

fn pool(operator: &str, team: &str) -> Value {
    let requirements = json!([{"key": "team", "operator": operator, "values": [team]}]);
    let spec = json!({"template": {"spec": {"requirements": requirements}}});
    json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "teams"}, "spec": spec})
}

fn pod(team: &str) -> Value {
    let metadata = json!({"name": "p", "namespace": "shop"});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeSelector": {"team": team}}})
}

fn validate(manifests: &str, cluster: &str) -> Run {
    let files = folder(&[("pod.yaml", manifests), ("cluster.yaml", cluster)]);
    berth(&files, "validate pod.yaml --cluster cluster.yaml -o json")
}

fn api_with(pools: &[Value]) -> ApiServer {
    let api = ApiServer::start();
    api.script(Verb::Get, "/api/v1/nodes", [page(&[node()], "1", "")]);
    api.serve_kind("karpenter.sh/v1", "NodePool", "nodepools");
    api.script(Verb::Get, NODE_POOLS, [page(pools, "1", "")]);
    api
}

#[rstest]
fn a_live_pool_is_kept_in_a_snapshot(#[values("json", "yaml")] format: &str) {
    let api = api_with(&[pool("In", "data")]);
    let files = folder(&[("config", &api.kubeconfig())]);
    let snapshot = berth(&files, &format!("snapshot --kubeconfig config -o {format}")).out;
    assert_eq!(validate(&pod("data").to_string(), &snapshot).findings(), "");
    assert_eq!(validate(&pod("web").to_string(), &snapshot).findings(), NO_NODE);
}

#[test]
fn the_webhook_follows_a_pool() {
    let api = api_with(&[pool("In", "data")]);
    let server = Server::start(&[("config", &api.kubeconfig())], "--live --kubeconfig config");
    server.wait_until_ready();
    assert_eq!(server.verdicts(&review(&pod("web"))), NO_NODE);
    api.send(NODE_POOLS, "MODIFIED", &pool("In", "web"));
    wait_until("the pool serves the pod", || server.verdicts(&review(&pod("web"))).is_empty());
}

#[test]
fn pools_that_may_not_be_listed_are_not_taken_to_be_none() {
    let api = api_with(&[]);
    api.clear(Verb::Get, NODE_POOLS);
    api.script(Verb::Get, NODE_POOLS, [failure(403)]);
    let files = folder(&[("config", &api.kubeconfig()), ("pod.json", &pod("data").to_string())]);
    let run = berth(&files, "validate pod.json --kubeconfig config");
    assert_contains(&run.err, "since you may not list them: NodePools");
    assert_contains(&run.out, "Karpenter may add a node, but its NodePools are not known");
}

#[rstest]
#[case::an_operator(pool("Within", "data"), "Within")]
#[case::a_bound(pool("Gte", "many"), "the bound on `team` needs one integer")]
fn an_unreadable_pool_is_named_and_may_serve_any_pod(#[case] pool: Value, #[case] cause: &str) {
    let in_cluster = validate(&pod("web").to_string(), &format!("{}\n---\n{pool}", node()));
    assert_eq!((in_cluster.code, in_cluster.findings().as_str()), (0, ""));
    for words in ["cluster.yaml:3:", "NodePool teams", cause] {
        assert_contains(&in_cluster.err, words);
    }

    let among_manifests = validate(&format!("{}\n---\n{pool}", pod("web")), &node().to_string());
    assert_eq!((among_manifests.code, among_manifests.findings().as_str()), (2, ""));
    assert_eq!(among_manifests.json()["errors"][0]["line"], 3);
}

#[test]
fn each_overlay_is_held_against_its_own_pool() {
    let files = folder(&[
        ("cluster", &node().to_string()),
        ("live/pool.json", &pool("In", "data").to_string()),
        ("live/pod.json", &pod("data").to_string()),
        ("test/pool.json", &pool("In", "web").to_string()),
        ("test/pod.json", &pod("data").to_string()),
    ]);
    let run = berth(&files, "validate live test --cluster cluster -o json");
    assert_eq!(run.findings(), NO_NODE);
    assert_eq!(run.json()["findings"][0]["file"], "test/pod.json");
}
