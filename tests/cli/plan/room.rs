//! `explain --room`

use rstest::rstest;
use serde_json::{Value, json};

use super::{ZONE, deployment, file, plan, quota, running, two_nodes, with, with_pod, with_spec};
use crate::support::{assert_contains, berth, folder, policy};

fn own_pods(key: &str) -> Value {
    json!({"topologyKey": key, "labelSelector": {"matchLabels": {"app": "web"}}})
}

fn spread() -> Value {
    let constraint = with(own_pods(ZONE), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
    json!({"topologySpreadConstraints": [constraint]})
}

fn apart() -> Value {
    json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [own_pods(ZONE)]}}})
}

fn port() -> Value {
    json!({"containers": [{"name": "main", "ports": [{"containerPort": 80, "hostPort": 8080}]}]})
}

/// One node has one CPU free, and the other four.
fn cluster(more: &[Value]) -> Vec<Value> {
    two_nodes(&[&running(&deployment("other", 1, 3), &["a"]), more])
}

#[rstest]
#[case::cpu(json!({}), &[], 5, "cpu")]
#[case::port(port(), &[], 2, "hostPort")]
#[case::apart(apart(), &[], 2, "podAntiAffinity")]
#[case::spread(spread(), &[], 3, "topologySpreadConstraints")]
#[case::quota(json!({}), &[with(quota(json!({"cpu": 7})), json!({"status": {"used": {"cpu": 3}}}))], 4, "quota")]
fn so_many_fit_in_a_plan_and_no_more(
    #[case] fields: Value,
    #[case] more: &[Value],
    #[case] pods: u32,
    #[case] limit: &str,
) {
    let web = with_pod(&deployment("web", 1, 1), fields);
    let files = folder(&[("cluster.yaml", &file(&cluster(more))), ("web.yaml", &file(std::slice::from_ref(&web)))]);
    let room =
        berth(&files, "explain web.yaml --room --cluster cluster.yaml -o json").json()["objects"][0]["room"].take();
    assert_eq!(room, json!({"onNodes": pods, "withPools": pods, "limitedBy": limit}));

    let harmed = |replicas: u32| plan(&cluster(more), &[with_spec(&web, json!({"replicas": replicas}))]).first();
    assert_eq!((&harmed(pods)["pods"], &harmed(pods + 1)["pods"]), (&Value::Null, &json!(1)));
}

#[rstest]
#[case::limited(", maxNodes: 2", json!(13), "13 in all once the pools have grown")]
#[case::unlimited("", Value::Null, "without a known limit")]
fn pools_add_to_the_room_of_a_running_workload(#[case] limit: &str, #[case] all: Value, #[case] words: &str) {
    let pools =
        policy(&format!("nodePools: [{{name: spare, labels: {{pool: spare}}, allocatable: {{cpu: 4}}{limit}}}]"));
    let cluster = file(&two_nodes(&[&running(&deployment("web", 3, 1), &["a", "a", "a"])]));
    let files = folder(&[("cluster.yaml", &cluster), ("policy.yaml", &pools)]);
    for object in ["deploy/web", "pod/web-0"] {
        let args = format!("explain {object} -n shop --room --cluster cluster.yaml --policy policy.yaml");
        let room = berth(&files, &format!("{args} -o json")).json()["objects"][0]["room"].take();
        assert_eq!(room, json!({"onNodes": 5, "withPools": all, "limitedBy": "cpu"}));
        assert_contains(&berth(&files, &args).out, words);
    }
}
