//! A cluster with three zones, two pools and thirty workloads, of which ten wait for a node, each for its own reason.

use serde_json::{Value, json};

const ZONE: &str = "topology.kubernetes.io/zone";
const HOSTNAME: &str = "kubernetes.io/hostname";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const WORKERS: [&str; 6] = ["general-a1", "general-b1", "general-c1", "general-a2", "general-b2", "general-c2"];

#[derive(Default)]
struct Cluster(Vec<Value>);

fn object(api_version: &str, kind: &str, namespace: &str, name: &str, fields: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = json!(namespace);
    }
    json_patch::merge(&mut object, &fields);
    object
}

fn requesting(requests: Value) -> Value {
    json!({"containers": [{"name": "app", "resources": {"requests": requests}}]})
}

fn mounting(claims: &[&str]) -> Value {
    let volume = |claim: &&str| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}});
    json!({"volumes": claims.iter().map(volume).collect::<Value>()})
}

fn apart(app: &str, key: &str) -> Value {
    let term = json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key});
    json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}})
}

impl Cluster {
    fn node(&mut self, name: &str, zone: char, pool: &str, taints: Value) {
        let zone = format!("eu-west-1{zone}");
        let labels = json!({HOSTNAME: name, ZONE: zone, "workload": pool, "karpenter.sh/nodepool": pool});
        let status = json!({"allocatable": {"cpu": "8", "memory": "32Gi", "pods": "110"}});
        let fields = json!({"metadata": {"labels": labels}, "spec": {"taints": taints}, "status": status});
        self.0.push(object("v1", "Node", "", name, fields));
    }

    fn pool(&mut self, name: &str, taints: Value, used: u32, limit: u32) {
        let zones = json!({"key": ZONE, "operator": "In", "values": ["eu-west-1a", "eu-west-1b", "eu-west-1c"]});
        let template =
            json!({"metadata": {"labels": {"workload": name}}, "spec": {"taints": taints, "requirements": [zones]}});
        let fields =
            json!({"spec": {"template": template, "limits": {"cpu": limit}}, "status": {"resources": {"cpu": used}}});
        self.0.push(object("karpenter.sh/v1", "NodePool", "", name, fields));
    }

    fn disk(&mut self, namespace: &str, claim: &str, zone: char) {
        let term =
            json!({"matchExpressions": [{"key": ZONE, "operator": "In", "values": [format!("eu-west-1{zone}")]}]});
        let volume = format!("pv-{claim}");
        let spec = json!({
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "10Gi"},
            "csi": {"driver": "ebs.csi.aws.com", "volumeHandle": volume},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        });
        self.0.push(object("v1", "PersistentVolume", "", &volume, json!({"spec": spec})));
        let fields =
            json!({"spec": {"accessModes": ["ReadWriteOnce"], "volumeName": volume}, "status": {"phase": "Bound"}});
        self.0.push(object("v1", "PersistentVolumeClaim", namespace, claim, fields));
    }

    /// With a pod on each of `nodes`; an empty name is for one that waits.
    fn workload(&mut self, kind: &str, full_name: &str, nodes: &[&str], fields: Value) {
        let (namespace, name) = full_name.split_once('/').unwrap();
        let mut spec = requesting(json!({"cpu": "250m"}));
        json_patch::merge(&mut spec, &fields);
        let labels = json!({"app": name});
        let mut own =
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": spec}});
        if kind != "DaemonSet" {
            own["replicas"] = json!(nodes.len());
            own["podManagementPolicy"] = json!("Parallel");
        }
        self.0.push(object("apps/v1", kind, namespace, name, json!({"spec": own})));
        for (number, node) in nodes.iter().enumerate() {
            let owner = json!({"apiVersion": "apps/v1", "kind": kind, "name": name, "controller": true});
            let metadata =
                json!({"labels": labels, "ownerReferences": [owner], "creationTimestamp": "2026-11-28T00:00:00Z"});
            let mut pod = json!({"metadata": metadata, "spec": spec, "status": {"phase": "Pending"}});
            if !node.is_empty() {
                pod["spec"]["nodeName"] = json!(node);
                pod["status"] = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
            }
            self.0.push(object("v1", "Pod", namespace, &format!("{name}-{number}"), pod));
        }
    }
}

/// As a List.
pub fn cluster() -> String {
    let mut cluster = Cluster::default();
    for name in WORKERS {
        cluster.node(name, name.chars().nth(8).unwrap(), "general", json!([]));
    }
    let for_batch = json!([{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}]);
    cluster.node("batch-a1", 'a', "batch", for_batch.clone());
    cluster.pool("batch", for_batch, 8, 64);
    cluster.pool("general", json!([]), 48, 48);
    for namespace in ["billing", "data", "ingress", "monitoring", "search", "shop"] {
        cluster.0.push(object("v1", "Namespace", "", namespace, json!({})));
    }
    for (namespace, claim, zone) in [("shop", "orders", 'a'), ("data", "data", 'a'), ("data", "wal", 'b')] {
        cluster.disk(namespace, claim, zone);
    }
    let budget = json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "ledger"}}}});
    cluster.0.push(object("policy/v1", "PodDisruptionBudget", "billing", "ledger", budget));
    let port =
        |number: u16| json!({"containers": [{"name": "app", "ports": [{"containerPort": 80, "hostPort": number}]}]});

    let healthy = ["cart", "catalog", "checkout", "coupons", "email", "images", "login", "prices", "reviews", "stock"];
    for (number, name) in healthy.iter().enumerate() {
        cluster.workload("Deployment", &format!("shop/{name}"), &WORKERS[number % 4..][..3], json!({}));
    }
    for name in ["logs", "metrics", "traces"] {
        cluster.workload("DaemonSet", &format!("monitoring/{name}"), &WORKERS, json!({}));
    }
    cluster.workload("StatefulSet", "shop/db", &WORKERS[..1], mounting(&["orders"]));
    cluster.workload("StatefulSet", "data/kafka", &WORKERS[..3], apart("kafka", ZONE));
    cluster.workload("Deployment", "billing/ledger", &WORKERS[..1], json!({}));
    cluster.workload(
        "Deployment",
        "billing/invoices",
        &WORKERS[..2],
        json!({"volumes": [{"name": "tmp", "emptyDir": {}}]}),
    );
    cluster.workload("Deployment", "search/cache", &WORKERS[3..], requesting(json!({"cpu": "3"})));
    cluster.workload("DaemonSet", "ingress/router", &WORKERS, port(443));
    cluster.workload("Deployment", "monitoring/debug", &WORKERS[1..2], port(22));

    cluster.workload("Deployment", "shop/web", &["", "", ""], json!({"nodeSelector": {"workload": "genral"}}));
    cluster.workload("Deployment", "shop/thumbnails", &[""], json!({"nodeSelector": {"worklod": "general"}}));
    cluster.workload("Deployment", "billing/reports", &[""], json!({"nodeSelector": {"workload": "batch"}}));
    cluster.workload("Deployment", "search/indexer", &[""], requesting(json!({"cpu": "12"})));
    cluster.workload("Deployment", "search/ranker", &["", ""], requesting(json!({"cpu": "7"})));
    cluster.workload("Deployment", "ingress/gateway", &[""], port(443));
    cluster.workload("StatefulSet", "data/postgres", &[""], mounting(&["data", "wal"]));
    cluster.workload("StatefulSet", "data/archive", &[""], mounting(&["cold"]));
    cluster.workload("StatefulSet", "data/zookeeper", &[&WORKERS[..3], &[""]].concat(), apart("zookeeper", ZONE));
    let mut trainer = requesting(json!({"cpu": "16"}));
    trainer["tolerations"] = json!([{"key": "dedicated", "operator": "Exists"}]);
    trainer["nodeSelector"] = json!({"workload": "batch"});
    cluster.workload("Deployment", "search/trainer", &[""], trainer);
    json!({"apiVersion": "v1", "kind": "List", "items": cluster.0}).to_string()
}
