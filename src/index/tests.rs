//! Holds the index, under any order of changes, against a plain list of the same objects.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use proptest::prelude::{Just, Strategy, any, prop_oneof, proptest};
use proptest::sample::select;
use serde_json::{Value, json};

use super::{Cluster, NodeRef, NodeSet};
use crate::model::{
    Body, HostPort, JsonObject, Kind, LabelSelector, Labels, NO_DEFAULTS, NODES, Object, Pod, Quantity, STATUS_NAME,
    STATUS_NAMESPACE, TypeMeta,
};
use crate::work::Work;

#[derive(Clone, Debug)]
enum Change {
    Apply(Object),
    Remove(Object),
    Repack,
}

fn object(kind: Kind, json: Value) -> Object {
    JsonObject { type_meta: &TypeMeta::of(kind), custom: &[] }.read(&json.to_string()).unwrap()
}

fn any_node() -> impl Strategy<Value = Object> {
    (0..4, select(vec!["a", "b"]), any::<bool>(), 0..2_usize, 1..4).prop_map(
        |(number, zone, is_cordoned, taints, cpu)| {
            let metadata = json!({"name": format!("n{number}"), "labels": {"zone": zone}});
            let taints = vec![json!({"key": "k", "effect": "NoSchedule"}); taints];
            let spec = json!({"unschedulable": is_cordoned, "taints": taints});
            object(Kind::Node, json!({"metadata": metadata, "spec": spec, "status": {"allocatable": {"cpu": cpu}}}))
        },
    )
}

fn any_csi_node() -> impl Strategy<Value = Object> {
    (0..4, select(vec![None, Some(1), Some(2), Some(40)])).prop_map(|(number, count)| {
        let drivers = json!([{"name": "disks", "allocatable": {"count": count}}]);
        object(Kind::CsiNode, json!({"metadata": {"name": format!("n{number}")}, "spec": {"drivers": drivers}}))
    })
}

/// Few names, so that pods replace each other. `1e30` makes a node's sum saturate.
fn any_pod() -> impl Strategy<Value = Object> {
    let identity = (0..8, select(vec!["a", "b"]), select(vec!["web", "db"]));
    let demands = (select(vec![0, 80, 81]), select(vec!["100m", "1", "1e30"]));
    let state = (select(vec!["", "n0", "n1", "n2"]), prop_oneof![2 => Just("Running"), 1 => Just("Failed")]);
    let owner = select(vec![("Job", "j"), ("Job", "k"), ("ReplicaSet", "j-1"), ("ReplicaSet", "k-1")]);
    (identity, demands, state, owner).prop_map(
        |((number, namespace, app), (port, cpu), (node, phase), (kind, name))| {
            let api_version = if kind == "Job" { "batch/v1" } else { "apps/v1" };
            let metadata = json!({
                "name": format!("j-1-{number}"),
                "namespace": namespace,
                "labels": {"app": app},
                "ownerReferences": [{"apiVersion": api_version, "kind": kind, "name": name, "controller": true}],
            });
            let term = json!({"labelSelector": {"matchLabels": {"app": app}}});
            let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}});
            let container = json!({"ports": [{"hostPort": port}], "resources": {"requests": {"cpu": cpu}}});
            let volumes = vec![json!({"persistentVolumeClaim": {"claimName": "data"}}); usize::from(app == "db")];
            let spec = json!({
                "nodeName": node,
                "containers": [container],
                "affinity": affinity,
                "volumes": volumes,
                "priority": port,
            });
            object(Kind::Pod, json!({"metadata": metadata, "spec": spec, "status": {"phase": phase}}))
        },
    )
}

fn selectors() -> Vec<LabelSelector> {
    ["", "app=web", "app=web,tier=front", "app in (web, db)", "app!=db", "app=db,job-name=j"]
        .map(|text| text.parse().unwrap())
        .into()
}

fn any_budget() -> impl Strategy<Value = Object> {
    (0..4, select(vec!["a", "b"]), select(selectors())).prop_map(|(number, namespace, selector)| {
        let metadata = json!({"name": format!("b{number}"), "namespace": namespace});
        object(Kind::PodDisruptionBudget, json!({"metadata": metadata, "spec": {"selector": selector}}))
    })
}

fn any_workload() -> impl Strategy<Value = Object> {
    let identity = (select(vec![Kind::Deployment, Kind::Job]), select(vec!["j", "k"]), select(vec!["a", "b"]));
    (identity, select(vec!["web", "db"]), select(vec!["front", "back"])).prop_map(
        |((kind, name, namespace), app, tier)| {
            let template = json!({"metadata": {"labels": {"app": app, "tier": tier}}});
            object(kind, json!({"metadata": {"name": name, "namespace": namespace}, "spec": {"template": template}}))
        },
    )
}

fn any_change() -> impl Strategy<Value = Change> {
    let any_object =
        || prop_oneof![1 => any_node(), 1 => any_csi_node(), 3 => any_pod(), 1 => any_budget(), 1 => any_workload()];
    prop_oneof![
        4 => any_object().prop_map(Change::Apply),
        2 => any_object().prop_map(Change::Remove),
        1 => Just(Change::Repack),
    ]
}

/// Checks all that the filters ask of the index.
fn assert_index_holds(cluster: &Cluster, objects: &[&Object]) {
    let nodes = &cluster.nodes;
    let pods: Vec<(&Object, &Pod)> = objects.iter().filter_map(|object| Some((*object, object.as_pod()?))).collect();
    let mut known = Vec::new();
    for object in objects {
        let Body::Node(node) = &object.body else { continue };
        let name = object.meta.name.as_str();
        known.push(name);
        let indexed = nodes.find(name).unwrap();
        assert_eq!(indexed.to_object(), **object);
        let has = |set: &NodeSet| set.contains(indexed.id);
        assert_eq!(has(nodes.cordoned()), node.spec.unschedulable);
        assert_eq!(has(&nodes.taints().nodes_with_others_than([], |_| true)), !node.spec.taints.is_empty());
        assert_eq!(has(nodes.with_label("zone", "a")), object.meta.labels.get("zone").unwrap() == "a");
        assert_eq!(
            has(&nodes.smaller_than("cpu", Quantity(2000), Work::UNLIMITED)),
            node.allocatable.amount("cpu") < Quantity(2000)
        );

        let bound: Vec<&Pod> = pods.iter().map(|(_, pod)| *pod).filter(|pod| pod.spec.node_name == name).collect();
        assert_eq!(indexed.pods(&cluster.pods).count(), bound.len());
        let running = || bound.iter().filter(|pod| !pod.status.is_finished()).map(|pod| &pod.spec);
        let requested = running()
            .map(|spec| spec.requests(&NO_DEFAULTS, &spec.overhead).amount("cpu").0)
            .fold(0, i64::saturating_add);
        assert_eq!(indexed.free("cpu").0, node.allocatable.amount("cpu").0 - requested);
        for wanted in [1, 900, 1000, 1900, 2000].map(Quantity) {
            assert_eq!(has(&nodes.short_of("cpu", wanted, nodes.all(), Work::UNLIMITED)), indexed.free("cpu") < wanted);
        }
        let limit = objects.iter().find_map(|other| match &other.body {
            Body::CsiNode(limits) if other.meta.name == name => limits.limit("disks"),
            _ => None,
        });
        let is_near = has(&nodes.near_attach_limit(1, nodes.all()));
        match limit {
            None | Some(40) => assert!(!is_near),
            Some(limit) => assert!(is_near || (bound.iter().flat_map(|pod| &pod.spec.volumes).count() as i64) < limit),
        }
        for priority in [0, 80, 81] {
            assert_eq!(
                has(&nodes.priorities.nodes_below(priority)),
                bound.iter().any(|pod| pod.spec.priority() < priority)
            );
        }
        for number in [80, 81] {
            let port = HostPort { number, protocol: "TCP", ip: "" };
            assert_eq!(
                has(&cluster.ports.taken(&[port], Work::UNLIMITED)),
                running().any(|spec| spec.held_ports().any(|held| held == port))
            );
        }
    }
    assert_eq!(nodes.names(nodes.all()), known);
    let room = |node: NodeRef<'_>| ["cpu", "pods"].map(|resource| node.free(resource).0.max(0));
    let emptiest = nodes.iter(nodes.all()).min_by_key(|node| (Reverse(room(*node)), node.name()));
    assert_eq!(nodes.emptiest(nodes.all()).map(NodeRef::name), emptiest.map(NodeRef::name));
}

/// Checks all that is found by labels and selectors.
fn assert_searches_hold(cluster: &Cluster, objects: &[&Object]) {
    let work = Work::UNLIMITED;
    let those = |is_wanted: &dyn Fn(&Object) -> bool| -> Vec<&Object> {
        objects.iter().copied().filter(|object| object.meta.namespace == "a" && is_wanted(object)).collect()
    };
    for selector in selectors() {
        let pods = those(&|object| object.kind() == Kind::Pod && selector.matches(&object.meta.labels));
        assert_eq!(cluster.pods.matching("a", &selector, work).count(), pods.len());

        let may_match = |object: &Object| {
            object.pods().any(|pod| selector.may_match(&object.next_pod_labels(pod.labels), Default::default()))
        };
        let mut near = cluster.workloads_near("a", &selector, work);
        near.retain(|object| may_match(object));
        assert_eq!(near, those(&|object| object.kind().is_workload() && may_match(object)));

        let is_alike =
            |object: &Object| object.as_budget().is_some_and(|it| it.spec.selector.as_ref() == Some(&selector));
        assert_eq!(cluster.budgets_with("a", &selector, work), those(&is_alike));
    }
    for (kind, name, controller) in [(Kind::Job, "j", "j"), (Kind::Job, "k", "k"), (Kind::Deployment, "j", "j-1")] {
        let made = cluster.pods_of(&Object::named(kind, "a", name), work);
        assert!(made.iter().all(|pod| pod.owner().unwrap().name == controller));
        assert_eq!(made.len(), those(&|object| object.meta.controller().is_some_and(|it| it.name == controller)).len());
    }
    let labels = Labels::from_iter([("app".into(), "web".into()), ("tier".into(), "front".into())]);
    let covers = |object: &Object| object.as_budget().is_some_and(|budget| budget.spec.covers(&labels));
    assert_eq!(cluster.budgets_over("a", &labels, work), those(&covers));

    let is_web = |labels: &Labels| labels.get("app").is_some_and(|app| app == "web");
    let repelling = cluster.pods.repelling("a", &labels, work).into_iter().flat_map(|term| term.carriers(work));
    assert_eq!(
        repelling.filter(|pod| pod.namespace() == "a" && is_web(pod.labels())).count(),
        those(&|object| is_web(&object.meta.labels)).len()
    );
}

fn remove(cluster: &mut Cluster, object: &Object) {
    cluster.remove(&object.type_meta, &object.meta.namespace, &object.meta.name);
}

#[test]
fn of_many_equal_nodes_the_emptiest_is_the_first_by_name_whichever_came_first() {
    let mut cluster = Cluster::default();
    for number in (100..200).rev() {
        cluster.apply(object(Kind::Node, json!({"metadata": {"name": format!("n{number}")}})));
    }
    assert_eq!(cluster.nodes.emptiest(cluster.nodes.all()).unwrap().name(), "n100");
}

proptest! {
    #![proptest_config(proptest::test_runner::Config::with_cases(64))]

    #[test]
    fn after_any_churn_it_gives_the_answers_of_a_plain_list_and_leaks_nothing(
        changes in proptest::collection::vec(any_change(), 1..150),
    ) {
        let mut cluster = Cluster::default();
        let mut plain = BTreeMap::new();
        for change in changes {
            match change {
                Change::Apply(object) => {
                    cluster.apply(object.clone());
                    plain.insert(object.reference(), object);
                }
                Change::Remove(object) => {
                    remove(&mut cluster, &object);
                    plain.remove(&object.reference());
                }
                Change::Repack => cluster.repack(),
            }
            let objects: Vec<&Object> = plain.values().collect();
            assert_index_holds(&cluster, &objects);
            assert_searches_hold(&cluster, &objects);
        }
        for object in plain.values() {
            remove(&mut cluster, object);
        }
        assert!(cluster.ports.is_empty());
        assert_eq!(cluster.nodes.label_keys().count(), 0);
        assert!(cluster.pods.is_empty() && cluster.objects.is_empty());
    }
}

#[test]
fn a_rewrite_of_the_autoscalers_status_rebuilds_no_pool() {
    let status = |time: u32, nodes: u32, most: u32| {
        let group =
            json!({"name": "general", "health": {"maxSize": most, "nodeCounts": {"registered": {"total": nodes}}}});
        let data = json!({"status": json!({"time": time, "nodeGroups": [group]}).to_string()});
        let map = json!({"metadata": {"name": STATUS_NAME, "namespace": STATUS_NAMESPACE}, "data": data});
        JsonObject { type_meta: &TypeMeta::of(Kind::AutoscalerStatus), custom: &[] }.read(&map.to_string()).unwrap()
    };
    let mut cluster =
        crate::testing::cluster_with(&crate::testing::node("a", "eks.amazonaws.com/nodegroup: general", ""));
    cluster.apply(status(1, 1, 3));
    assert_eq!(cluster.managed_groups().pools[0].limits.amount(NODES), Quantity::whole(3));
    cluster.apply(status(2, 2, 3));
    assert!(cluster.managed_groups.get().is_some());
    cluster.apply(status(3, 2, 4));
    assert_eq!(cluster.managed_groups().pools[0].limits.amount(NODES), Quantity::whole(4));
}
