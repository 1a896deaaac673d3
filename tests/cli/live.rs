//! `--live` against a scripted API server: the watch loop, live reads, and one-off listings.

use std::time::{Duration, Instant};

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Verb, come_back_after, failure, kubeconfig_for, page};
use crate::support::server::{Server, eviction_review, review, scale_review};
use crate::support::{Run, assert_contains, berth, folder, items, text, wait_until};

const NODES: &str = "/api/v1/nodes";
const NAMESPACES: &str = "/api/v1/namespaces";
const SHOP: &str = "/api/v1/namespaces/shop";
const CACHED_NODES: &str = r#"berth_cache_objects{kind="Node"}"#;
const NODE_LISTS: &str = r#"berth_cache_lists_total{kind="Node"}"#;
const NODE_STALENESS: &str = r#"berth_cache_staleness_seconds{kind="Node"}"#;

/// As in a list, it states no kind.
fn node(name: &str, pool: &str, resource_version: &str) -> Value {
    json!({"metadata": {"name": name, "labels": {"pool": pool}, "resourceVersion": resource_version}})
}

fn shop_with_selector(selector: &str) -> Value {
    json!({"metadata": {"name": "shop", "annotations": {"openshift.io/node-selector": selector}}})
}

fn pod_for(pool: &str) -> Value {
    let metadata = json!({"name": "p", "namespace": "shop"});
    review(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeSelector": {"pool": pool}}}))
}

fn serve(api: &ApiServer) -> Server {
    Server::start(&[("config", &api.kubeconfig())], "--live --kubeconfig config")
}

/// A webhook that is ready, and has listed the node `a` of the pool `old` at version 10.
fn watching() -> (ApiServer, Server) {
    let api = ApiServer::start();
    api.script(Verb::Get, NODES, [page(&[node("a", "old", "9")], "10", "")]);
    let server = serve(&api);
    server.wait_until_ready();
    (api, server)
}

fn has_a_node_for(server: &Server, pool: &str) -> bool {
    server.verdicts(&pod_for(pool)) != "warn:no-matching-node"
}

fn watched_from(api: &ApiServer) -> Vec<String> {
    api.asked(Verb::Watch, NODES, "resourceVersion")
}

fn error_event(code: u16) -> String {
    json!({"type": "ERROR", "object": failure(code).1}).to_string()
}

#[test]
fn a_list_is_read_page_by_page_and_watched_from_its_version() {
    let api = ApiServer::start();
    let pages =
        [page(&[node("a", "x", "1")], "7", "second"), page(&[], "7", "third"), page(&[node("b", "y", "2")], "7", "")];
    api.script(Verb::Get, NODES, pages);
    let server = serve(&api);
    server.wait_until_ready();
    assert_eq!(api.asked(Verb::Get, NODES, "continue"), ["", "second", "third"]);
    assert_eq!(server.metric(CACHED_NODES), 2);
    assert_eq!(watched_from(&api), ["7"]);
}

#[test]
fn events_add_change_and_remove_objects() {
    let (api, server) = watching();
    assert!(!has_a_node_for(&server, "new"));

    api.send(NODES, "ADDED", &node("b", "new", "11"));
    wait_until("the added node counts", || has_a_node_for(&server, "new"));

    api.send(NODES, "MODIFIED", &node("b", "newer", "12"));
    wait_until("its new label counts", || has_a_node_for(&server, "newer"));
    assert!(!has_a_node_for(&server, "new"));

    api.send(NODES, "DELETED", &node("b", "newer", "13"));
    wait_until("it is gone", || !has_a_node_for(&server, "newer"));
    assert_eq!(server.metric(CACHED_NODES), 1);
}

#[test]
fn a_watch_that_ends_goes_on_from_its_last_event_or_bookmark() {
    let (api, server) = watching();
    api.send(NODES, "ADDED", &node("b", "new", "11"));
    api.end_watch(NODES, None);
    api.send(NODES, "BOOKMARK", &json!({"metadata": {"resourceVersion": "50"}}));
    api.end_watch(NODES, None);
    assert_eq!(watched_from(&api), ["10", "11", "50"]);
    assert_eq!(api.asked(Verb::Watch, NODES, "allowWatchBookmarks"), ["true"; 3]);
    assert_eq!(server.metric(NODE_LISTS), 1);
    assert_eq!(server.metric(CACHED_NODES), 2);
}

#[test]
fn after_410_it_lists_again_and_drops_what_went_meanwhile() {
    let (api, server) = watching();
    api.script(Verb::Get, NODES, [page(&[node("b", "new", "19")], "20", "")]);
    api.end_watch(NODES, Some(&error_event(410)));
    assert_eq!(watched_from(&api), ["10", "20"]);
    assert_eq!(server.metric(NODE_LISTS), 2);
    assert!(has_a_node_for(&server, "new"));
    assert!(!has_a_node_for(&server, "old"));
}

#[test]
fn a_relist_that_fails_halfway_drops_nothing() {
    let (api, server) = watching();
    api.script(Verb::Get, NODES, [page(&[node("b", "new", "19")], "20", "more")]);
    api.script(Verb::Get, NODES, vec![failure(500); 1000]);
    api.close_watch(NODES, Some(&error_event(410)));
    wait_until("the second page has failed", || api.asked(Verb::Get, NODES, "continue").len() > 3);
    assert!(has_a_node_for(&server, "old"));
    assert!(has_a_node_for(&server, "new"));
}

#[test]
fn a_list_that_is_turned_away_waits_as_asked_and_goes_on_from_its_page() {
    let api = ApiServer::start();
    let replies =
        [page(&[node("a", "x", "1")], "7", "more"), come_back_after(2), page(&[node("b", "y", "2")], "7", "")];
    api.script(Verb::Get, NODES, replies);
    let started = Instant::now();
    let server = serve(&api);
    server.wait_until_ready();
    assert!(started.elapsed() >= Duration::from_secs(2));
    assert_eq!(api.asked(Verb::Get, NODES, "continue"), ["", "more", "more"]);
    assert_eq!(server.metric(CACHED_NODES), 2);
}

#[rstest]
#[case::unauthorized(401, 1)]
#[case::too_many_requests(429, 1)]
#[case::unavailable(503, 1)]
#[case::internal(500, 1)]
#[case::a_gateway(504, 1)]
#[case::gone(410, 2)]
fn a_refused_watch_lists_again_only_if_its_version_is_lost(#[case] code: u16, #[case] lists: i64) {
    let (api, server) = watching();
    api.script(Verb::Watch, NODES, [failure(code)]);
    api.end_watch(NODES, None);
    assert_contains(text(&server.logged("watch failed")["error"]), &format!("(HTTP {code})"));
    assert_eq!(server.metric(NODE_LISTS), lists);
}

#[test]
fn a_garbled_event_is_retried_from_the_last_good_one() {
    let (api, server) = watching();
    api.end_watch(NODES, Some(r#"{"type": "ADDED", "obj"#));
    assert_eq!(watched_from(&api), ["10", "10"]);
    assert_eq!(server.metric(NODE_LISTS), 1);
}

#[test]
fn while_a_watch_is_broken_the_cache_serves_and_says_that_it_is_stale() {
    let (api, server) = watching();
    api.script(Verb::Watch, NODES, vec![failure(503); 1000]);
    api.close_watch(NODES, None);
    wait_until("it counts as stale", || server.metric(NODE_STALENESS) > 0);
    assert_eq!(server.ask("GET /readyz", "").0, 200);
    assert!(has_a_node_for(&server, "old"));
    assert!(!has_a_node_for(&server, "new"));

    api.clear(Verb::Watch, NODES);
    wait_until("it is fresh again", || server.metric(NODE_STALENESS) == 0);
}

#[test]
fn it_is_not_ready_and_gives_no_verdict_until_every_kind_is_listed() {
    let api = ApiServer::start();
    api.script(Verb::Get, NODES, vec![failure(403); 1000]);
    let server = serve(&api);
    server.logged("watch refused");
    let (status, cause) = server.ask("GET /readyz", "");
    assert_eq!(status, 503);
    assert_contains(&cause, "the cache has not synced: cannot list nodes");
    assert_eq!(server.ask("POST /validate", pod_for("x").to_string()).0, 503);

    api.clear(Verb::Get, NODES);
    server.wait_until_ready();
}

#[test]
fn an_unreadable_object_is_skipped_and_holds_nothing_back() {
    let api = ApiServer::start();
    let odd = json!({"metadata": {"name": "odd"}, "status": {"allocatable": {"cpu": "many"}}});
    api.script(Verb::Get, NODES, [page(&[odd, node("a", "x", "1")], "1", "")]);
    let server = serve(&api);
    assert_contains(text(&server.logged("skipping an unreadable object")["error"]), "`many` is not a quantity");
    server.wait_until_ready();
    assert_eq!(server.metric(CACHED_NODES), 1);
}

#[test]
fn an_optional_kind_is_listed_only_where_it_is_served() {
    let api = ApiServer::start();
    api.serve_kind("argoproj.io/v1alpha1", "Rollout", "rollouts");
    let server = serve(&api);
    server.wait_until_ready();
    assert_eq!(server.metric(r#"berth_cache_lists_total{kind="Rollout"}"#), 1);
    assert_eq!(server.metric(r#"berth_cache_lists_total{kind="DeploymentConfig"}"#), 0);
}

#[test]
fn a_namespace_that_the_cache_has_not_seen_is_read_live_and_a_cached_one_is_not() {
    let (api, server) = watching();
    api.script(Verb::Get, SHOP, [(200, shop_with_selector("pool=other"))]);
    assert_eq!(server.verdicts(&pod_for("old")), "deny:selector-conflict");

    api.send(NAMESPACES, "ADDED", &shop_with_selector("pool=old"));
    wait_until("the namespace is cached", || server.metric(r#"berth_cache_objects{kind="Namespace"}"#) == 1);
    assert_eq!(server.verdicts(&pod_for("new")), "deny:selector-conflict");
    assert_eq!(api.asked(Verb::Get, SHOP, "").len(), 1);
}

#[test]
fn the_workload_of_a_scale_is_read_live() {
    let (api, server) = watching();
    let template = json!({"spec": {"containers": [{"ports": [{"hostPort": 80}]}]}});
    let workload = json!({"metadata": {"name": "app", "namespace": "shop"}, "spec": {"template": template}});
    api.script(Verb::Get, "/apis/apps/v1/namespaces/shop/statefulsets/app", [(200, workload)]);
    assert_eq!(server.verdicts(&scale_review(1, 2)), "warn:host-port-capacity");
}

#[test]
fn a_controllers_pod_inherits_from_what_the_api_server_has_and_not_from_the_cache() {
    let (api, server) = watching();
    let spec = json!({"containers": [{"ports": [{"hostPort": 22}]}]});
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": true});
    let metadata = json!({"name": "db-0", "namespace": "shop", "ownerReferences": [owner]});
    let mut made = review(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
    made["request"]["userInfo"]["username"] = json!("system:kube-controller-manager");
    let with =
        |spec: &Value| json!({"metadata": {"name": "db", "namespace": "shop"}, "spec": {"template": {"spec": spec}}});
    api.send("/apis/apps/v1/statefulsets", "ADDED", &with(&spec));
    wait_until("it is cached", || server.metric(r#"berth_cache_objects{kind="StatefulSet"}"#) == 1);

    let replies = [(200, with(&spec)), (200, with(&json!({}))), failure(404)];
    api.script(Verb::Get, "/apis/apps/v1/namespaces/shop/statefulsets/db", replies);
    assert_eq!([(); 3].map(|()| server.verdicts(&made)), ["", "deny:host-port-forbidden", "deny:host-port-forbidden"]);
}

#[test]
fn a_failed_live_read_leaves_the_decision_to_the_failure_policy() {
    let (api, server) = watching();
    api.script(Verb::Get, SHOP, [failure(500)]);
    let (status, cause) = server.ask("POST /validate", pod_for("old").to_string());
    assert_eq!(status, 503);
    assert_contains(&cause, "cannot get namespaces/shop");
}

#[test]
fn an_eviction_passes_if_its_pod_cannot_be_read() {
    let (api, server) = watching();
    api.script(Verb::Get, "/api/v1/namespaces/shop/pods/p", [failure(500)]);
    assert_eq!(server.verdicts(&eviction_review("p")), "");
    server.logged("cannot read the pod of an Eviction");
}

fn snapshot(kubeconfig: &str) -> Run {
    berth(folder(&[("config", kubeconfig)]), "snapshot --kubeconfig config")
}

#[test]
fn a_command_reads_every_page() {
    let api = ApiServer::start();
    api.script(Verb::Get, NODES, [page(&[node("a", "x", "1")], "7", "more"), page(&[node("b", "y", "2")], "7", "")]);
    let snapshot = snapshot(&api.kubeconfig()).json();
    let names: Vec<&str> = items(&snapshot["items"]).iter().map(|item| text(&item["metadata"]["name"])).collect();
    assert_eq!(names, ["a", "b"]);
}

#[test]
fn a_command_fails_rather_than_take_half_a_list_for_the_cluster() {
    let api = ApiServer::start();
    api.script(Verb::Get, NODES, [page(&[node("a", "x", "1")], "7", "more"), failure(410)]);
    let run = snapshot(&api.kubeconfig());
    assert_eq!(run.code, 2);
    assert_eq!(run.out, "");
    assert_contains(&run.err, "cannot list nodes");
}

#[test]
fn an_unreachable_cluster_is_an_error() {
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let run = snapshot(&kubeconfig_for(closed));
    assert_eq!(run.code, 2);
    assert_eq!(run.out, "");
    assert_contains(&run.err, "refused");
}
