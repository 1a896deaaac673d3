//! `drain --rolling`

use serde_json::{Value, json};

use super::{ZONE, deployment, file, object, running, two_nodes, with_pod, workload};
use crate::support::{Run, assert_contains, berth, folder};

fn upgrade(cluster: &[Value], flags: &str) -> Run {
    let files = folder(&[("cluster.yaml", &file(cluster))]);
    berth(&files, &format!("drain --rolling --ignore-daemonsets --fail-on stranded --cluster cluster.yaml {flags}"))
}

fn budget(limit: Value) -> Value {
    let spec = super::with(json!({"selector": {"matchLabels": {"app": "web"}}}), limit);
    object("policy/v1", "PodDisruptionBudget", "web", json!({"spec": spec}))
}

fn of_nodes(run: &Run, key: &str) -> Value {
    json!([run.json()["nodes"][0][key], run.json()["nodes"][1][key]])
}

#[test]
fn a_pod_that_has_moved_is_evicted_again() {
    let run = upgrade(&two_nodes(&[&running(&deployment("web", 2, 1), &["a", "b"])]), "-o json");
    assert_eq!((run.code, of_nodes(&run, "evicts"), &run.json()["spareNodesNeeded"]), (0, json!([1, 2]), &json!(0)));
}

#[test]
fn a_stranded_pod_comes_back_with_its_node() {
    let cluster =
        two_nodes(&[&running(&deployment("web", 2, 3), &["a", "b"]), &[budget(json!({"maxUnavailable": 1}))]]);
    let run = upgrade(&cluster, "-o json");
    assert_eq!(
        (run.code, of_nodes(&run, "stranded"), of_nodes(&run, "blocked")),
        (1, json!([1, 1]), json!([false, false]))
    );
    assert_contains(&upgrade(&cluster, "").out, "It needs 1 spare node: try `--surge 1`.");
    assert_contains(&upgrade(&cluster, "--surge 3").out, "The upgrade of 2 nodes would finish.");
}

#[test]
fn a_spare_is_in_the_zone_of_the_node_that_goes_and_has_its_daemons() {
    let in_zone = |name: &str| with_pod(&deployment(name, 1, 3), json!({"nodeSelector": {ZONE: name}}));
    let agent = running(&workload("DaemonSet", "agent", 0, 1), &["a", "b"]);
    let cluster = two_nodes(&[&running(&in_zone("a"), &["a"]), &running(&in_zone("b"), &["b"]), &agent]);
    assert_eq!((upgrade(&cluster, "").code, upgrade(&cluster, "--surge 1").code), (1, 0));
}

#[test]
fn no_spare_helps_against_a_budget() {
    let cluster = two_nodes(&[&running(&deployment("web", 1, 1), &["b"]), &[budget(json!({"minAvailable": 1}))]]);
    assert_contains(&upgrade(&cluster, "").out, "The upgrade would hang at 1 of 2 nodes. A spare node would not help.");
}
