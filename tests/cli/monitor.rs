//! `berth monitor`, on snapshots and against a scripted API server. `tests/e2e` has a real one vouch for callers.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Verb, failure, page};
use crate::support::server::Server;
use crate::support::{ROOT, assert_contains, berth, example, items, policy, read, text, wait_until};

const PRODUCTION: &str = "--policy builtin:production";

fn monitor_of(cluster: &str, flags: &str) -> Server {
    let flags = format!("--cluster cluster.yaml --policy p.yaml --allow-anonymous --interval 1s {flags}");
    let monitor = Server::of("monitor", &[("cluster.yaml", cluster), ("p.yaml", &policy(""))], &flags);
    monitor.wait_until_ready();
    monitor
}

/// It has findings, blocked drains and workloads that need one zone.
fn troubled_cluster() -> String {
    let bare = "{apiVersion: v1, kind: Pod, metadata: {name: bare, namespace: tools}, spec: {nodeName: node-a}}";
    [example("zones.yaml"), bare.into(), example("web.yaml"), example("spot/payments.yaml")].join("\n---\n")
}

/// The series of one metric, by their labels.
fn series(monitor: &Server, name: &str) -> BTreeMap<String, u64> {
    let (_, metrics) = monitor.ask("GET /metrics", "");
    let own = metrics.lines().filter_map(|line| line.strip_prefix(name)?.strip_prefix('{')?.rsplit_once("} "));
    own.map(|(labels, value)| (labels.into(), value.parse().unwrap())).collect()
}

fn tally(labels: impl IntoIterator<Item = String>) -> BTreeMap<String, u64> {
    let mut counts = BTreeMap::new();
    for labels in labels {
        *counts.entry(labels).or_default() += 1;
    }
    counts
}

fn by_namespace<'a>(workloads: impl Iterator<Item = &'a Value>) -> BTreeMap<String, u64> {
    let distinct: BTreeSet<(&str, String)> = workloads.map(|it| (text(&it["namespace"]), it.to_string())).collect();
    assert!(!distinct.is_empty());
    tally(distinct.into_iter().map(|(namespace, _)| format!("namespace=\"{namespace}\"")))
}

/// A node, and in each namespace a pod that does not fit on it.
fn unfit_pods(namespaces: &[&str]) -> String {
    let pod = |namespace: &&str| {
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p", "namespace": namespace},
            "spec": {"nodeSelector": {"disk": "tape"}}})
    };
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "a"}});
    json!({"apiVersion": "v1", "kind": "List", "items": namespaces.iter().map(pod).chain([node]).collect::<Value>()})
        .to_string()
}

#[test]
fn the_gauges_are_the_answers_of_the_three_commands() {
    let cluster = troubled_cluster();
    let monitor = monitor_of(&cluster, PRODUCTION);
    let folder = crate::support::folder(&[("cluster.yaml", &cluster)]);
    let report = |args: &str| berth(&folder, &format!("{args} {PRODUCTION} --cluster cluster.yaml -o json")).json();

    let labels =
        |it: &Value| format!("namespace={},rule={},action={}", it["object"]["namespace"], it["rule"], it["action"]);
    let findings = tally(items(&report("audit")["findings"]).iter().map(labels));
    assert!(findings.len() > 2);
    assert_eq!(series(&monitor, "berth_findings"), findings);

    let drains = report("drain --each --ignore-daemonsets --delete-emptydir-data");
    let blocked = items(&drains["nodes"]).iter().filter(|node| node["blocked"] == true);
    assert_eq!(monitor.metric("berth_blocked_drains"), blocked.clone().count() as i64);
    let problems = blocked.flat_map(|node| items(&node["problems"])).filter(|problem| problem["harm"] == "blocked");
    assert_eq!(series(&monitor, "berth_drain_blocking_workloads"), by_namespace(problems.map(|it| &it["workload"])));

    let losses = report("what-if --lose-each topology.kubernetes.io/zone");
    let impacts = items(&losses["scenarios"]).iter().flat_map(|scenario| items(&scenario["workloads"]));
    let down = impacts.filter(|impact| impact["outcome"] == "down").map(|impact| &impact["object"]);
    assert_eq!(series(&monitor, "berth_zone_loss_down_workloads"), by_namespace(down));
}

#[test]
fn a_fixed_finding_vanishes_and_a_failed_pass_keeps_the_rest() {
    let monitor = monitor_of(&unfit_pods(&["a", "b"]), "");
    assert_eq!(series(&monitor, "berth_findings").len(), 2);
    monitor.write("cluster.yaml", &unfit_pods(&["a"]));
    wait_until("a finding is gone", || series(&monitor, "berth_findings").len() == 1);

    for (file, broken, mended) in [("cluster.yaml", "items: [", unfit_pods(&["a"])), ("p.yaml", "spec: 1", policy(""))]
    {
        wait_until("a pass succeeds", || monitor.metric("berth_monitor_last_pass_ok") == 1);
        monitor.write(file, broken);
        wait_until("a pass fails", || monitor.metric("berth_monitor_last_pass_ok") == 0);
        assert_eq!(series(&monitor, "berth_findings").len(), 1);
        assert_eq!(monitor.ask("GET /readyz", "").0, 200);
        monitor.write(file, &mended);
    }
}

#[test]
fn the_series_are_bounded_and_their_sum_stays() {
    let monitor = monitor_of(&unfit_pods(&["a\"}\n", "b", "c", "d", "e"]), "--max-series 2");
    let labels = |namespace: &str| format!(r#"namespace="{namespace}",rule="no-matching-node",action="warn""#);
    let expected = [(labels(r#"a\"}\n"#), 1), (labels("b"), 1), (labels("(other)"), 3)];
    assert_eq!(series(&monitor, "berth_findings"), expected.into());
    assert_eq!(monitor.metric("berth_monitor_folded_namespaces"), 3);
}

#[test]
fn a_listing_that_breaks_is_no_clean_cluster() {
    let api = ApiServer::start();
    let classes = "/apis/storage.k8s.io/v1/storageclasses";
    api.script(Verb::Get, "/api/v1/nodes", vec![page(&[json!({"metadata": {"name": "a"}})], "1", ""); 500]);
    api.script(Verb::Get, classes, vec![failure(500); 500]);
    let monitor =
        Server::of("monitor", &[("config", &api.kubeconfig())], "--kubeconfig config --interval 1s --allow-anonymous");
    assert_contains(text(&monitor.logged("the pass failed")["error"]), "StorageClass");
    let (_, metrics) = monitor.ask("GET /metrics", "");
    assert!(!metrics.contains("berth_findings") && !metrics.contains("berth_blocked_drains"), "{metrics}");
    assert_eq!(monitor.metric("berth_monitor_last_success_timestamp_seconds"), 0);
    assert_eq!(monitor.ask("GET /readyz", "").0, 503);

    api.clear(Verb::Get, classes);
    api.script(Verb::Get, classes, vec![failure(403); 500]);
    wait_until("the kind is reported", || {
        series(&monitor, "berth_monitor_kind_forbidden").contains_key("kind=\"StorageClass\"")
    });
}

#[test]
fn without_a_token_nothing_is_told() {
    let api = ApiServer::start();
    let monitor = Server::of("monitor", &[("config", &api.kubeconfig())], "--kubeconfig config");
    assert_eq!(monitor.ask("GET /metrics", "").0, 401);
    assert_contains(&berth(ROOT, "monitor --cluster examples/zones.yaml").err, "--allow-anonymous");
}

#[test]
fn every_metric_of_the_alerts_the_dashboard_and_the_manual_exists() {
    let (_, metrics) = monitor_of(&troubled_cluster(), PRODUCTION).ask("GET /metrics", "");
    let declared = |name: &str| metrics.contains(&format!("# TYPE {} ", name.trim_end_matches("_total")));
    // A family without series is not declared, and the tests above show these.
    let may_be_empty = ["berth_monitor_kind_forbidden"];
    let files =
        ["deploy/monitoring/monitor-alerts.yaml", "deploy/monitoring/monitor-dashboard.json", "docs/monitor.md"];
    let used = files.map(read).concat();
    let names: Vec<&str> =
        used.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|it| it.starts_with("berth_")).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(declared(name) || may_be_empty.contains(&name), "{name}");
    }
}
