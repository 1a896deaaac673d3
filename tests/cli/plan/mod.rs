//! `berth plan`, and the other answers to "will it still fit?".

mod base;
mod formats;
mod platform;
mod rollouts;
mod room;
mod upgrades;

use serde_json::{Value, json};

use crate::support::{Run, berth, folder, items, text};

const ZONE: &str = "topology.kubernetes.io/zone";

fn object(api_version: &str, kind: &str, name: &str, rest: Value) -> Value {
    with(json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": "shop"}}), rest)
}

/// The same with a merge patch.
fn with(mut object: Value, patch: Value) -> Value {
    json_patch::merge(&mut object, &patch);
    object
}

fn with_spec(object: &Value, spec: Value) -> Value {
    with(object.clone(), json!({"spec": spec}))
}

/// The same workload with these fields in its pod's spec.
fn with_pod(workload: &Value, fields: Value) -> Value {
    with_spec(workload, json!({"template": {"spec": fields}}))
}

fn containers(cpu: u32, image: &str) -> Value {
    json!({"containers": [{"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}}]})
}

/// It has four CPUs.
fn node(name: &str, labels: Value) -> Value {
    let labels = with(json!({"kubernetes.io/hostname": name}), labels);
    let status = json!({"allocatable": {"cpu": 4, "pods": 110}});
    object("v1", "Node", name, json!({"metadata": {"namespace": null, "labels": labels}, "status": status}))
}

fn workload(kind: &str, name: &str, replicas: u32, cpu: u32) -> Value {
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": containers(cpu, "app:1")});
    let replicas = (kind != "DaemonSet").then_some(replicas);
    let spec = json!({"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template});
    object("apps/v1", kind, name, json!({"spec": spec}))
}

fn deployment(name: &str, replicas: u32, cpu: u32) -> Value {
    workload("Deployment", name, replicas, cpu)
}

/// A workload, and a ready pod of it on each of these nodes. An empty name stands for a pod that is Pending.
fn running(workload: &Value, nodes: &[&str]) -> Vec<Value> {
    let (name, template) = (text(&workload["metadata"]["name"]), &workload["spec"]["template"]);
    let owner = json!({"apiVersion": "apps/v1", "kind": workload["kind"], "name": name, "controller": true});
    let mut objects = vec![workload.clone()];
    for (number, node) in nodes.iter().enumerate() {
        let metadata = json!({"labels": template["metadata"]["labels"], "ownerReferences": [owner]});
        let mut spec = with(template["spec"].clone(), json!({"nodeName": node}));
        for claim in items(&workload["spec"]["volumeClaimTemplates"]).iter().map(|it| text(&it["metadata"]["name"])) {
            let source = json!({"claimName": format!("{claim}-{name}-{number}")});
            spec["volumes"] = json!([{"name": claim, "persistentVolumeClaim": source}]);
        }
        let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        let status = if node.is_empty() { json!({"phase": "Pending"}) } else { ready };
        let rest = json!({"metadata": metadata, "spec": spec, "status": status});
        objects.push(object("v1", "Pod", &format!("{name}-{number}"), rest));
    }
    objects
}

fn priority_class(name: &str) -> Value {
    object("scheduling.k8s.io/v1", "PriorityClass", name, json!({"value": 1000}))
}

fn quota(hard: Value) -> Value {
    object("v1", "ResourceQuota", "team", json!({"spec": {"hard": hard}}))
}

fn namespace() -> Value {
    object("v1", "Namespace", "shop", json!({}))
}

/// With each value on a line of its own.
fn file(objects: &[Value]) -> String {
    objects.iter().map(|object| format!("---\n{object:#}\n")).collect()
}

/// The nodes `a` and `b`, in zones of the same names, and these objects.
fn two_nodes(objects: &[&[Value]]) -> Vec<Value> {
    [vec![node("a", json!({ZONE: "a"})), node("b", json!({ZONE: "b"})), namespace()], objects.concat()].concat()
}

struct Planned {
    run: Run,
    /// The text of the change.
    new: String,
}

/// Plans the change from `old` to `new`.
fn plan_with(flags: &str, cluster: &[Value], old: &[Value], new: &[Value]) -> Planned {
    let new = file(new);
    let files = folder(&[("cluster.yaml", &file(cluster)), ("old/all.yaml", &file(old)), ("new/all.yaml", &new)]);
    Planned { run: berth(&files, &format!("plan new --base old --cluster cluster.yaml {flags}")), new }
}

/// Plans these objects as updates of the cluster's, or as new ones.
fn plan(cluster: &[Value], new: &[Value]) -> Planned {
    let is_namesake = |old: &&Value| {
        new.iter().any(|it| (&it["kind"], &it["metadata"]["name"]) == (&old["kind"], &old["metadata"]["name"]))
    };
    let old: Vec<Value> = cluster.iter().filter(is_namesake).cloned().collect();
    plan_with("-o json", cluster, &old, new)
}

fn plan_deletion(cluster: &[Value], object: &Value) -> Planned {
    plan_with("-o json", cluster, std::slice::from_ref(object), &[])
}

impl Planned {
    /// Like "web pending 2 now, db unknown 1 now". The exit code must agree.
    fn harms(&self) -> String {
        let report = self.run.json();
        let describe = |harm: &Value| {
            let (name, outcome, when) = (text(&harm["object"]["name"]), text(&harm["outcome"]), text(&harm["when"]));
            format!("{name} {outcome} {} {when}", harm["pods"])
        };
        let harms: Vec<String> = items(&report["workloads"]).iter().map(describe).collect();
        assert_eq!(self.run.code, i32::from(!harms.is_empty()), "{}{}", self.run.out, self.run.err);
        harms.join(", ")
    }

    fn first(&self) -> Value {
        self.run.json()["workloads"][0].clone()
    }

    fn reasons(&self) -> String {
        self.first()["reasons"].to_string()
    }

    /// For each cause of the first harm, the object's name and the text of the line.
    fn causes(&self) -> Vec<String> {
        let describe = |cause: &Value| {
            let line = self.new.lines().nth(cause["line"].as_u64().unwrap() as usize - 1).unwrap();
            format!("{}: {}", text(&cause["object"]["name"]), line.trim().trim_end_matches(','))
        };
        items(&self.first()["causedBy"]).iter().map(describe).collect()
    }

    /// How many nodes the first pool adds, replaces and removes.
    fn pool(&self) -> [u64; 3] {
        let pool = self.run.json()["pools"][0].clone();
        ["addsNodes", "replacesNodes", "removesNodes"].map(|key| pool[key].as_u64().unwrap_or(0))
    }
}
