//! Changes to what workloads depend on.

use rstest::rstest;
use serde_json::{Value, json};

use super::{
    ZONE, containers, deployment, file, namespace, node, object, plan, plan_deletion, plan_with, priority_class, quota,
    running, two_nodes, with, with_pod, with_spec, workload,
};
use crate::support::{assert_contains, berth, folder, items, text};

const CORES: &str = "karpenter.k8s.aws/instance-cpu";

fn requirements(zones: &[&str], cores: &str) -> Value {
    let list =
        json!([{"key": ZONE, "operator": "In", "values": zones}, {"key": CORES, "operator": "In", "values": [cores]}]);
    json!({"template": {"spec": {"requirements": list}}})
}

fn pool() -> Value {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let template = json!({"metadata": {"labels": {"tier": "general"}}, "spec": {"nodeClassRef": class}});
    let pool = object("karpenter.sh/v1", "NodePool", "general", json!({"spec": {"template": template}}));
    with_spec(&pool, requirements(&["a", "b"], "4"))
}

/// The pool, its two nodes and these objects.
fn in_pool(pool: &Value, objects: &[Value]) -> Vec<Value> {
    let member =
        |name: &str| node(name, json!({ZONE: name, CORES: "4", "tier": "general", "karpenter.sh/nodepool": "general"}));
    let pool = with(pool.clone(), json!({"status": {"resources": {"cpu": 8}}}));
    [&[member("a"), member("b"), namespace(), pool], objects].concat()
}

fn taint() -> Value {
    json!({"template": {"spec": {"taints": [{"key": "dedicated", "effect": "NoSchedule"}]}}})
}

#[rstest]
#[case::weight(json!({"weight": 10}), "", 0)]
#[case::default_expiry(json!({"weight": 1, "template": {"spec": {"expireAfter": "720h0m0s"}}}), "", 0)]
#[case::other_expiry(json!({"template": {"spec": {"expireAfter": "24h"}}}), "", 2)]
#[case::annotation(json!({"template": {"metadata": {"annotations": {"a": "b"}}}}), "", 2)]
#[case::more_zones(requirements(&["a", "b", "c"], "4"), "", 0)]
#[case::fewer_zones(requirements(&["a"], "4"), "", 1)]
#[case::larger_nodes(requirements(&["a", "b"], "8"), "", 2)]
#[case::smaller_nodes(requirements(&["a", "b"], "2"), "web cannot-restart 2 node-replacement", 2)]
#[case::label(
    json!({"template": {"metadata": {"labels": {"tier": "basic"}}}}),
    "web cannot-restart 2 node-replacement",
    2
)]
#[case::taint(taint(), "web cannot-restart 2 node-replacement", 2)]
#[case::limit_at_its_use(json!({"limits": {"cpu": 8}}), "", 0)]
#[case::limit_below_its_use(json!({"limits": {"cpu": 4}}), "web cannot-restart 1 node-replacement", 0)]
fn an_edit_of_a_node_pool(#[case] edit: Value, #[case] expected: &str, #[case] replaced: u64) {
    let web = with_pod(&deployment("web", 2, 3), json!({"nodeSelector": {"tier": "general"}}));
    let planned = plan(&in_pool(&pool(), &running(&web, &["a", "b"])), &[with_spec(&pool(), edit)]);
    assert_eq!((planned.harms().as_str(), planned.pool()), (expected, [0, replaced, 0]));
}

#[test]
fn a_taint_passes_with_its_toleration() {
    let web = deployment("web", 2, 1);
    let tolerant = with_pod(&web, json!({"tolerations": [{"key": "dedicated", "operator": "Exists"}]}));
    assert_eq!(
        plan(&in_pool(&pool(), &running(&web, &["a", "b"])), &[with_spec(&pool(), taint()), tolerant]).harms(),
        ""
    );
}

#[test]
fn a_node_that_has_drifted_already_vouches_for_no_new_workload() {
    let cluster = in_pool(&with_spec(&pool(), taint()), &running(&deployment("old", 1, 1), &["a"]));
    assert_eq!(plan(&cluster, &[deployment("new", 1, 1)]).harms(), "new cannot-restart 1 node-replacement");
}

#[test]
fn pods_that_must_keep_apart_need_their_zones() {
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "db"}}});
    let apart = json!({"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}});
    let db = with_pod(&workload("StatefulSet", "db", 2, 1), apart);
    let narrowed = with_spec(&with_spec(&pool(), json!({"weight": 3})), requirements(&["a"], "4"));
    let planned = plan(&in_pool(&pool(), &running(&db, &["a", "b"])), &[narrowed]);
    assert_eq!(planned.harms(), "db cannot-restart 1 node-replacement");
    assert_eq!(planned.causes(), [r#"general: "values": ["#]);
}

#[test]
fn a_pod_that_names_its_node_does_not_get_the_next() {
    let db = with_pod(&workload("StatefulSet", "db", 1, 1), json!({"nodeSelector": {"kubernetes.io/hostname": "a"}}));
    let drifting = with_spec(&pool(), json!({"template": {"spec": {"expireAfter": "24h"}}}));
    assert_eq!(
        plan(&in_pool(&pool(), &running(&db, &["a"])), &[drifting]).harms(),
        "db cannot-restart 1 node-replacement"
    );
}

#[test]
fn a_pool_adds_nodes_for_a_scale_up() {
    let web = deployment("web", 2, 3);
    let planned = plan(&in_pool(&pool(), &running(&web, &["a", "b"])), &[deployment("web", 5, 3)]);
    assert_eq!((planned.harms().as_str(), planned.pool()), ("", [3, 0, 0]));
}

#[test]
fn the_pods_of_a_deleted_pool_move_to_its_successor() {
    let cluster = in_pool(&pool(), &running(&deployment("web", 2, 3), &["a", "b"]));
    let renamed = with(pool(), json!({"metadata": {"name": "renamed"}}));
    let planned = super::plan_with("-o json", &cluster, &[pool()], &[renamed]);
    assert_eq!((planned.harms().as_str(), planned.pool()), ("", [0, 0, 2]));
    assert_eq!(planned.run.json()["pools"][1]["addsNodes"], 2);
}

#[rstest]
#[case::shrinks(1, 2, "web pending 1 now", [0, 0, 1])]
#[case::grows_with_the_workload(3, 3, "", [1, 0, 0])]
#[case::grows_too_little(3, 4, "web pending 1 now", [1, 0, 0])]
fn a_machine_set_goes_to_its_replicas(
    #[case] machines: u32,
    #[case] pods: u32,
    #[case] expected: &str,
    #[case] nodes: [u64; 3],
) {
    let set = |replicas: u32| {
        object("machine.openshift.io/v1beta1", "MachineSet", "workers", json!({"spec": {"replicas": replicas}}))
    };
    let member = |name: &str| {
        let annotations = json!({"machine.openshift.io/machine": format!("shop/workers-{name}")});
        with(node(name, json!({})), json!({"metadata": {"annotations": annotations}}))
    };
    let cluster = [vec![member("a"), member("b"), set(2)], running(&deployment("web", 2, 3), &["a", "b"])].concat();
    let planned = plan(&cluster, &[set(machines), deployment("web", pods, 3)]);
    assert_eq!((planned.harms().as_str(), planned.pool()), (expected, nodes));
}

#[rstest]
#[case::no_schedule(json!({"taints": [{"key": "k", "effect": "NoSchedule"}]}), "web cannot-restart 1 next-restart")]
#[case::no_execute(json!({"taints": [{"key": "k", "effect": "NoExecute"}]}), "web pending 1 now")]
#[case::cordon(json!({"unschedulable": true}), "web cannot-restart 1 next-restart")]
fn an_edit_of_a_node(#[case] spec: Value, #[case] expected: &str) {
    let cluster = two_nodes(&[&running(&deployment("web", 2, 3), &["a", "b"])]);
    assert_eq!(plan(&cluster, &[with_spec(&cluster[0], spec)]).harms(), expected);
}

#[test]
fn a_node_is_deleted_or_loses_the_label_of_a_daemon_set() {
    let agent = with_pod(&workload("DaemonSet", "agent", 0, 1), json!({"nodeSelector": {ZONE: "a"}}));
    let cluster = two_nodes(&[&running(&agent, &["a"]), &running(&deployment("web", 2, 3), &["a", "b"])]);
    assert_eq!(plan_deletion(&cluster, &cluster[0]).harms(), "web pending 1 now");
    assert_eq!(plan(&cluster, &[node("a", json!({}))]).harms(), "agent cannot-restart 1 now");
}

#[rstest]
#[case::a_maximum(json!({"max": {"memory": "1Gi"}, "min": {"cpu": 2}}), "web cannot-restart 2 next-restart")]
#[case::a_harmless_default(json!({"defaultRequest": {"cpu": 3}}), "")]
fn a_new_limit_range(#[case] limit: Value, #[case] expected: &str) {
    let limits = json!({"spec": {"limits": [with(json!({"type": "Container"}), limit)]}});
    let cluster = two_nodes(&[&running(&deployment("web", 2, 1), &["a", "b"])]);
    assert_eq!(plan(&cluster, &[object("v1", "LimitRange", "sizes", limits)]).harms(), expected);
}

#[test]
fn a_default_request_that_each_pod_could_get_alone_is_too_much_for_all() {
    let web = with_pod(&deployment("web", 3, 0), json!({"containers": [{"name": "main"}]}));
    let limits = json!({"spec": {"limits": [{"type": "Container", "defaultRequest": {"cpu": 3}}]}});
    let planned = plan(&two_nodes(&[&running(&web, &["a", "a", "b"])]), &[object("v1", "LimitRange", "sizes", limits)]);
    assert_eq!(planned.harms(), "web cannot-restart 1 next-restart");
}

#[test]
fn a_new_quota_is_counted_from_the_pods() {
    let cluster = two_nodes(&[&running(&deployment("web", 2, 2), &["a", "b"])]);
    assert_eq!(plan(&cluster, &[quota(json!({"cpu": 4}))]).harms(), "");
    let planned = plan(&cluster, &[quota(json!({"pods": 9, "limits.memory": "1Gi"}))]);
    assert_eq!(planned.causes(), [r#"team: "limits.memory": "1Gi""#]);
}

#[test]
fn a_cron_job_between_its_runs_needs_its_class() {
    let pod = with(containers(1, "app:1"), json!({"priorityClassName": "high"}));
    let cron = object(
        "batch/v1",
        "CronJob",
        "backup",
        json!({"spec": {"jobTemplate": {"spec": {"template": {"spec": pod}}}}}),
    );
    let cluster = two_nodes(&[&[cron, priority_class("high")]]);
    assert_eq!(plan_deletion(&cluster, &priority_class("high")).harms(), "backup cannot-restart 1 next-restart");
}

#[test]
fn what_could_not_restart_before_is_not_listed() {
    let web = with_pod(&deployment("web", 1, 1), json!({"priorityClassName": "gone"}));
    let cluster = two_nodes(&[&running(&web, &["a"]), &[priority_class("high")]]);
    assert_eq!(plan_deletion(&cluster, &priority_class("high")).harms(), "");
}

#[test]
fn a_pod_needs_its_claim_its_peers_and_its_namespace() {
    let claim = object("v1", "PersistentVolumeClaim", "data", json!({"spec": {"volumeName": "one"}}));
    let volume = object("v1", "PersistentVolume", "one", json!({"spec": {"nfs": {}}}));
    let term = json!({"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "cache"}}});
    let fields = json!({
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}],
        "affinity": {"podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}},
    });
    let (web, cache) = (with_pod(&deployment("web", 1, 1), fields), deployment("cache", 1, 1));
    let cluster = two_nodes(&[&running(&web, &["a"]), &running(&cache, &["a"]), &[claim.clone(), volume]]);
    assert_eq!(plan_deletion(&cluster, &claim).harms(), "web cannot-restart 1 next-restart");
    assert_eq!(plan_deletion(&cluster, &cache).harms(), "web cannot-restart 1 next-restart");
    assert_eq!(plan_deletion(&cluster, &namespace()).harms(), "cache refused 1 now, web refused 1 now");
}

#[test]
fn an_operators_pod_is_made_without_what_its_old_namespace_and_class_gave_it() {
    let selecting = |zone: &str| {
        let annotations = json!({"scheduler.alpha.kubernetes.io/node-selector": format!("{ZONE}={zone}")});
        with(namespace(), json!({"metadata": {"annotations": annotations}}))
    };
    let admitted = json!({"nodeSelector": {ZONE: "a"}, "priorityClassName": "high", "priority": 1000});
    let pod = running(&with_pod(&workload("Database", "db", 1, 1), admitted), &["a"]).remove(1);
    let cluster =
        [node("a", json!({ZONE: "a"})), node("b", json!({ZONE: "b"})), selecting("a"), priority_class("high"), pod];
    assert_eq!(plan(&cluster, &[selecting("b"), with(priority_class("high"), json!({"value": 5}))]).harms(), "");
    assert_eq!(plan(&cluster, &[selecting("c")]).harms(), "db cannot-restart 1 next-restart");
}

#[test]
fn validate_says_that_a_workload_which_grows_needs_a_plan() {
    let agent = |cpu: u32| workload("DaemonSet", "agent", 0, cpu);
    let files = folder(&[
        ("cluster.yaml", &file(&two_nodes(&[&[agent(2)]]))),
        ("more.yaml", &file(&[agent(3)])),
        ("less.yaml", &file(&[agent(1)])),
    ]);
    let needs_plan =
        |name: &str| berth(&files, &format!("validate {name} --cluster cluster.yaml")).out.contains("berth plan");
    assert!(needs_plan("more.yaml") && !needs_plan("less.yaml"));
}

#[test]
fn validate_says_what_only_a_plan_can_judge() {
    let (same, cut) = (file(&[pool()]), file(&[with_spec(&pool(), taint()), quota(json!({"cpu": 1}))]));
    let files = folder(&[("cluster.yaml", &file(&in_pool(&pool(), &[]))), ("same.yaml", &same), ("cut.yaml", &cut)]);
    let run = berth(&files, "validate cut.yaml --cluster cluster.yaml");
    assert_contains(&run.out, "only `berth plan` judges what a change to NodePool general and ResourceQuota shop/team");
    assert_eq!(berth(&files, "validate same.yaml -o json").json()["needsPlan"][0]["name"], "general");
    assert_eq!(berth(&files, "validate same.yaml --cluster cluster.yaml -o json").json()["needsPlan"], Value::Null);
}

fn limit_range(limits: Value) -> Value {
    object("v1", "LimitRange", "limits", json!({"spec": {"limits": [with(json!({"type": "Container"}), limits)]}}))
}

#[test]
fn room_that_runs_out_only_if_several_workloads_restart_is_uncertain() {
    let without_requests = |name| with_pod(&deployment(name, 1, 0), json!({"containers": [{"name": "main"}]}));
    let [one, two, three] = ["one", "two", "three"].map(|name| running(&without_requests(name), &["a"]));
    let planned = plan(&two_nodes(&[&one, &two, &three]), &[limit_range(json!({"defaultRequest": {"cpu": 3}}))]);
    assert_contains(&planned.harms(), "cannot-restart 1 next-restart");
    assert_contains(&planned.reasons(), "other workloads need more room at their next restart too");
}

#[test]
fn a_refusal_at_restart_goes_before_a_preemption_by_another_restart() {
    let urgent = with_pod(&deployment("urgent", 1, 2), json!({"priorityClassName": "high"}));
    let others = [running(&urgent, &["a"]), running(&deployment("web", 1, 3), &["b"]), vec![priority_class("high")]];
    let cluster = two_nodes(&[&others.concat()]);
    let tainted = with_spec(&cluster[0], json!({"taints": [{"key": "closed", "effect": "NoSchedule"}]}));
    assert_eq!(plan(&cluster, std::slice::from_ref(&tainted)).harms(), "web preempted 1 next-restart");
    let both = plan(&cluster, &[tainted, limit_range(json!({"max": {"cpu": 2}}))]);
    assert_eq!(both.harms(), "web cannot-restart 1 next-restart");
}

#[test]
fn a_rollout_may_free_room_before_a_deleted_node_is_missed() {
    let db = with_pod(&workload("StatefulSet", "db", 2, 3), json!({"priorityClassName": "gone"}));
    let cluster = two_nodes(&[&running(&db, &["b", "a"]), &running(&deployment("web", 1, 2), &["b"])]);
    let new = with_pod(&db, containers(3, "app:2"));
    let report = plan_with("-o json", &cluster, &[cluster[1].clone(), db], &[new]).run.json();
    let web = items(&report["workloads"]).iter().find(|harm| harm["object"]["name"] == "web").unwrap();
    assert_eq!((text(&web["outcome"]), &web["uncertain"]), ("pending", &json!(true)));
}

#[test]
fn a_pod_cannot_count_on_the_room_that_another_frees_at_its_restart() {
    let web =
        with_pod(&deployment("web", 1, 0), json!({"nodeSelector": {ZONE: "a"}, "containers": [{"name": "main"}]}));
    let db = with_spec(&workload("StatefulSet", "db", 1, 3), json!({"updateStrategy": {"type": "OnDelete"}}));
    let cluster = two_nodes(&[&running(&web, &["a"]), &running(&db, &["a"])]);
    let moved = with_pod(&db, json!({"nodeSelector": {ZONE: "b"}}));
    let planned = plan(&cluster, &[moved, limit_range(json!({"defaultRequest": {"cpu": 2}}))]);
    assert_eq!(planned.harms(), "web unknown 1 next-restart");
}

#[test]
fn amounts_at_the_end_of_the_range_do_not_overflow_a_quota() {
    let huge = json!({"containers": [{"name": "main", "resources": {"requests": {"cpu": "9E"}}}]});
    let cluster = two_nodes(&[&[quota(json!({"cpu": "9E"}))]]);
    assert_contains(&plan(&cluster, &[with_pod(&deployment("web", 3, 1), huge)]).harms(), "web ");
}
