//! Changes to workloads.

use rstest::rstest;
use serde_json::{Value, json};

use super::{
    ZONE, containers, deployment, object, plan, plan_with, priority_class, quota, running, two_nodes, with_pod,
    with_spec, workload,
};
use crate::support::assert_contains;

fn rolling(surge: u32, unavailable: u32) -> Value {
    json!({"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}})
}

#[rstest]
#[case::default(json!(null), "web rollout-stuck 2 now")]
#[case::one_may_stop(rolling(1, 1), "")]
#[case::no_surge(rolling(0, 1), "")]
#[case::recreate(json!({"type": "Recreate"}), "")]
fn a_new_image_on_full_nodes_goes_by_the_strategy(#[case] strategy: Value, #[case] expected: &str) {
    let web = with_spec(&deployment("web", 2, 3), json!({"strategy": strategy}));
    let planned = plan(&two_nodes(&[&running(&web, &["a", "b"])]), &[with_pod(&web, containers(3, "app:2"))]);
    assert_eq!(planned.harms(), expected);
}

#[test]
fn a_full_quota_has_no_room_for_the_surge_pod() {
    let web = deployment("web", 2, 1);
    let cluster = two_nodes(&[&running(&web, &["a", "b"]), &[quota(json!({"cpu": 2}))]]);
    let planned = plan(&cluster, &[with_pod(&web, containers(1, "app:2"))]);
    assert_eq!(planned.harms(), "web rollout-stuck 2 now");
    assert_contains(&planned.reasons(), "ResourceQuota `team`");
    assert_eq!(planned.causes(), [r#"web: "image": "app:2""#]);
}

#[test]
fn a_change_beside_the_template_rolls_nothing() {
    let web = deployment("web", 2, 3);
    let labelled = super::with(web.clone(), json!({"metadata": {"labels": {"team": "shop"}}}));
    assert_eq!(plan(&two_nodes(&[&running(&web, &["a", "b"])]), &[labelled]).harms(), "");
}

#[test]
fn a_pod_that_no_node_would_take_is_pending_and_not_stuck() {
    let web = deployment("web", 2, 1);
    let new = with_pod(&with_pod(&web, containers(2, "app:2")), json!({"nodeSelector": {ZONE: "c"}}));
    let planned = plan(&two_nodes(&[&running(&web, &["a", "b"])]), &[new]);
    assert_eq!(planned.harms(), "web pending 1 now");
    assert_eq!(planned.causes(), [r#"web: "topology.kubernetes.io/zone": "c""#]);
}

#[test]
fn a_container_that_the_change_renames_is_not_counted_twice() {
    let web = with_spec(&deployment("web", 1, 3), json!({"strategy": {"type": "Recreate"}}));
    let renamed = json!({"containers": [{"name": "server", "resources": {"requests": {"cpu": 3}}}]});
    assert_eq!(plan(&two_nodes(&[&running(&web, &["a"])]), &[with_pod(&web, renamed)]).harms(), "");
}

#[test]
fn an_injected_sidecar_is_counted() {
    let web = deployment("web", 1, 1);
    let mut objects = running(&web, &["a"]);
    let sidecar = json!({"name": "proxy", "resources": {"requests": {"cpu": 2}}});
    objects[1]["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    let planned = plan(&two_nodes(&[&objects]), &[with_spec(&web, json!({"replicas": 3}))]);
    assert_eq!(planned.harms(), "web pending 1 now");
}

#[rstest]
#[case::rolling(json!({}), "db pending 1 now")]
#[case::on_delete(json!({"updateStrategy": {"type": "OnDelete"}}), "db cannot-restart 2 next-restart")]
fn a_stateful_set_outgrows_its_nodes(#[case] spec: Value, #[case] expected: &str) {
    let db = with_spec(&workload("StatefulSet", "db", 2, 3), spec);
    let planned = plan(&two_nodes(&[&running(&db, &["a", "b"])]), &[with_pod(&db, containers(5, "app:1"))]);
    assert_eq!(planned.harms(), expected);
    assert_eq!(planned.causes(), [r#"db: "cpu": 5"#]);
}

#[test]
fn new_replicas_do_not_share_a_free_volume() {
    let claim =
        json!({"metadata": {"name": "data"}, "spec": {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}});
    let spec = json!({"volumeClaimTemplates": [claim], "podManagementPolicy": "Parallel"});
    let class = json!({"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"});
    let volume = json!({"spec": {"storageClassName": "local", "capacity": {"storage": "1Gi"}, "nfs": {}}});
    let storage =
        [object("storage.k8s.io/v1", "StorageClass", "local", class), object("v1", "PersistentVolume", "one", volume)];
    let planned = plan(&two_nodes(&[&storage]), &[with_spec(&workload("StatefulSet", "db", 3, 1), spec)]);
    assert_eq!(planned.harms(), "db pending 2 now");
}

#[test]
fn a_claim_that_comes_with_its_workload_gets_a_volume() {
    let class = object("storage.k8s.io/v1", "StorageClass", "disk", json!({"provisioner": "disk.example.com"}));
    let claim = object("v1", "PersistentVolumeClaim", "data", json!({"spec": {"storageClassName": "disk"}}));
    let web = with_pod(
        &deployment("web", 1, 1),
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
    );
    assert_eq!(plan(&two_nodes(&[&[class]]), &[claim, web]).harms(), "");
}

#[test]
fn a_new_pod_waits_for_the_disk_of_the_old() {
    let volume =
        json!({"spec": {"accessModes": ["ReadWriteOnce"], "csi": {"driver": "disk.example.com", "volumeHandle": "1"}}});
    let claim = json!({"spec": {"accessModes": ["ReadWriteOnce"], "volumeName": "one"}});
    let storage =
        [object("v1", "PersistentVolume", "one", volume), object("v1", "PersistentVolumeClaim", "data", claim)];
    let web = with_pod(
        &deployment("web", 1, 3),
        json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}),
    );
    let planned = plan(&two_nodes(&[&storage, &running(&web, &["a"])]), &[with_pod(&web, containers(3, "app:2"))]);
    assert_eq!(planned.harms(), "web rollout-stuck 1 now");
    assert_contains(&planned.reasons(), "ReadWriteOnce claim `data`");
}

#[rstest]
#[case::one_at_a_time(rolling(0, 1), "")]
#[case::beside_the_old(rolling(1, 0), "agent rollout-stuck 2 now")]
fn a_daemon_set_rolls_node_by_node(#[case] strategy: Value, #[case] expected: &str) {
    let agent = with_spec(&workload("DaemonSet", "agent", 0, 3), json!({"updateStrategy": strategy}));
    let planned = plan(&two_nodes(&[&running(&agent, &["a", "b"])]), &[with_pod(&agent, containers(3, "app:2"))]);
    assert_eq!(planned.harms(), expected);
}

#[rstest]
#[case::an_ordinary_pod(0, "web preempted 1 now")]
#[case::a_placeholder(-1, "")]
fn a_higher_priority_pushes_out(#[case] priority: i32, #[case] expected: &str) {
    let web = with_pod(&deployment("web", 2, 3), json!({"priority": priority}));
    let cluster = two_nodes(&[&running(&web, &["a", "b"]), &[priority_class("high")]]);
    let urgent = with_pod(&deployment("urgent", 1, 2), json!({"priorityClassName": "high"}));
    assert_eq!(plan(&cluster, &[urgent]).harms(), expected);
}

#[test]
fn an_old_pod_that_is_preempted_does_not_come_back_with_the_new_priority() {
    let (web, db) = (deployment("web", 1, 3), with_pod(&deployment("db", 1, 3), json!({"priority": 5})));
    let cluster = two_nodes(&[&running(&web, &["a"]), &running(&db, &["b"]), &[priority_class("high")]]);
    assert_eq!(plan(&cluster, &[with_pod(&web, json!({"priorityClassName": "high"}))]).harms(), "");
}

#[test]
fn a_surge_pod_may_take_the_quota_that_another_update_frees() {
    let agent = with_pod(&workload("DaemonSet", "agent", 0, 0), json!({"priorityClassName": "high"}));
    let web = with_spec(&deployment("web", 2, 3), json!({"strategy": rolling(1, 0)}));
    let limits = [priority_class("high"), quota(json!({"pods": 4}))];
    let cluster = two_nodes(&[&running(&agent, &["a", "b"]), &running(&web, &["a", "b"]), &limits]);
    let planned = plan(&cluster, &[with_pod(&agent, containers(0, "app:2")), with_pod(&web, containers(3, "app:2"))]);
    assert_contains(&planned.harms(), "agent ");
}

#[rstest]
#[case::in_turn(3, "")]
#[case::never(5, "job pending 5 now")]
fn the_pods_of_a_job_take_turns(#[case] cpu: u32, #[case] expected: &str) {
    let job = object(
        "batch/v1",
        "Job",
        "job",
        json!({"spec": {"parallelism": 5, "template": {"spec": containers(cpu, "app:1")}}}),
    );
    assert_eq!(plan(&two_nodes(&[]), &[job]).harms(), expected);
}

#[test]
fn an_autoscaler_keeps_its_replicas_until_its_range_moves() {
    let web = deployment("web", 2, 3);
    let scaler = |least: u32| {
        let spec =
            json!({"scaleTargetRef": {"kind": "Deployment", "name": "web"}, "minReplicas": least, "maxReplicas": 9});
        object("autoscaling/v2", "HorizontalPodAutoscaler", "web", json!({"spec": spec}))
    };
    let cluster = two_nodes(&[&running(&web, &["a", "b"]), &[scaler(1)]]);
    assert_eq!(plan(&cluster, &[with_spec(&web, json!({"replicas": 5}))]).harms(), "");
    let planned = plan(&cluster, &[scaler(3)]);
    assert_eq!(planned.harms(), "web pending 1 now");
    assert_eq!(planned.causes(), [r#"web: "minReplicas": 3"#]);
}

#[test]
fn a_pod_that_is_being_deleted_frees_its_room() {
    let mut old = running(&deployment("old", 0, 3), &["a"]);
    old[1]["metadata"]["deletionTimestamp"] = json!("2026-01-01T00:00:00Z");
    assert_eq!(plan(&two_nodes(&[&old]), &[deployment("new", 2, 3)]).harms(), "");
}

#[test]
fn a_deleted_workload_frees_its_room() {
    let old = deployment("old", 2, 3);
    let cluster = two_nodes(&[&running(&old, &["a", "b"])]);
    assert_eq!(plan_with("-o json", &cluster, &[old], &[deployment("new", 2, 3)]).harms(), "");
}

#[rstest]
#[case::the_same(3, "")]
#[case::fewer(2, "")]
#[case::more(4, "web pending 2 now")]
fn only_more_pending_pods_than_today_are_a_harm(#[case] replicas: u32, #[case] expected: &str) {
    let web = deployment("web", 3, 3);
    let new = with_spec(&web, json!({"replicas": replicas, "minReadySeconds": 5}));
    assert_eq!(plan(&two_nodes(&[&running(&web, &["a", "b", ""])]), &[new]).harms(), expected);
}

#[test]
fn what_the_order_decides_is_said_to_be_uncertain() {
    // The large pod fits if it comes first, and not once a small one is on each node.
    let planned = plan(&two_nodes(&[]), &[deployment("large", 1, 4), deployment("small", 2, 1)]);
    assert_eq!(planned.harms(), "large unknown 1 now");
    assert_contains(&planned.reasons(), "timing and the scheduler's choice of nodes decide");
    assert_eq!(plan(&two_nodes(&[]), &[deployment("large", 3, 4)]).first()["uncertain"], false);
}

#[test]
fn an_autoscaler_that_cannot_be_seen_makes_it_unknown() {
    let cluster = [super::node("a", json!({"eks.amazonaws.com/nodegroup": "general"})), super::namespace()];
    assert_eq!(plan(&cluster, &[deployment("web", 2, 3)]).harms(), "web unknown 1 now");
}

#[test]
fn many_pods_are_counted_and_too_many_are_refused() {
    assert_eq!(plan(&two_nodes(&[]), &[deployment("web", 100_000, 1)]).harms(), "web pending 99992 now");
    let run = plan(&two_nodes(&[]), &[deployment("web", 2_000_000_000, 1)]).run;
    assert_eq!(run.code, 2);
    assert_contains(&run.err, "new/all.yaml:10: the change adds more than the limit of 150000 pods");
}

#[test]
fn of_ten_edits_only_the_harmful_one_is_named() {
    let small: Vec<Value> = (0..9).map(|number| deployment(&format!("small-{number}"), 1, 0)).collect();
    let web = deployment("web", 2, 1);
    let objects: Vec<Value> =
        small.iter().flat_map(|it| running(it, &["a"])).chain(running(&web, &["a", "b"])).collect();
    let mut new: Vec<Value> = small.iter().map(|it| with_pod(it, containers(0, "app:2"))).collect();
    new.insert(4, quota(json!({"pods": 99, "cpu": 1, "services": 3})));
    let planned = plan(&two_nodes(&[&objects, &[quota(json!({"pods": 50, "cpu": 8}))]]), &new);
    assert_eq!(planned.harms(), "web cannot-restart 2 next-restart");
    assert_eq!(planned.causes(), [r#"team: "cpu": 1"#]);
}
