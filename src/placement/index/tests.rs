use serde_json::json;

use super::*;
use crate::model::{HostPort, JsonObject, LabelSelector, Quantity};

fn object(kind: Kind, json: serde_json::Value) -> Object {
    JsonObject { type_meta: &TypeMeta::stored(kind), custom: &[] }.read(&json.to_string()).unwrap()
}

/// All that the filters ask of the index.
fn answers(cluster: &Cluster) -> String {
    let nodes = &cluster.nodes;
    let known = |set: &NodeSet| nodes.names(&set.clone().and(nodes.all())).join(",");
    let mut said = vec![known(nodes.all()), known(nodes.cordoned()), known(&nodes.smaller_than("cpu", Quantity(2000)))];
    said.extend(["0", "1"].map(|value| known(nodes.with_label("zone", value))));
    said.extend(nodes.taints().map(|(taint, set)| format!("{taint} {}", known(set))));
    said.extend([80, 81].map(|number| known(&cluster.ports.taken(&[HostPort { number, protocol: "TCP", ip: "" }]))));
    said.extend(
        nodes
            .first(nodes.all(), 9)
            .iter()
            .map(|node| format!("{} {}", node.free("cpu"), node.pods(&cluster.pods).count())),
    );
    said.push(cluster.pods.matching("a", &"app=1".parse::<LabelSelector>().unwrap()).count().to_string());
    said.join(" | ")
}

#[test]
fn after_any_churn_the_index_equals_a_fresh_one_and_leaks_nothing() {
    let (mut rng, mut cluster, mut live) = (fastrand::Rng::with_seed(5), Cluster::default(), BTreeMap::new());
    for step in 0..4000 {
        let changed = if rng.u8(..4) == 0 {
            let taints = vec![json!({"key": "k", "effect": "NoSchedule"}); rng.usize(..2)];
            let metadata = json!({"name": format!("n{}", rng.u8(..4)), "labels": {"zone": rng.u8(..2).to_string()}});
            object(
                Kind::Node,
                json!({"metadata": metadata, "spec": {"unschedulable": rng.bool(), "taints": taints}, "status": {"allocatable": {"cpu": rng.u8(1..4)}}}),
            )
        } else {
            let cpu = rng.choice(["100m", "1", "1e30"]).unwrap();
            let container =
                json!({"ports": [{"hostPort": rng.choice([0, 80, 81])}], "resources": {"requests": {"cpu": cpu}}});
            let metadata = json!({"name": format!("p{}", rng.u8(..8)), "namespace": rng.choice(["a", "b"]), "labels": {"app": rng.u8(..2).to_string()}});
            let spec = json!({"nodeName": rng.choice(["", "n0", "n1", "n2"]), "containers": [container]});
            object(
                Kind::Pod,
                json!({"metadata": metadata, "spec": spec, "status": {"phase": rng.choice(["Running", "Running", "Failed"])}}),
            )
        };
        if rng.u8(..3) == 0 {
            cluster.remove(&changed.type_meta, &changed.meta.namespace, &changed.meta.name);
            live.remove(&changed.reference());
        } else {
            cluster.apply(changed.clone());
            live.insert(changed.reference(), changed);
        }
        let mut fresh = Cluster::default();
        live.values().for_each(|object| fresh.apply(object.clone()));
        assert_eq!(answers(&cluster), answers(&fresh), "step {step}");
    }
    live.values().for_each(|object| cluster.remove(&object.type_meta, &object.meta.namespace, &object.meta.name));
    assert!(cluster.ports.is_empty() && cluster.nodes.label_keys().next().is_none());
    assert_eq!(cluster.pods.footprint(), [0; 5]);
}
