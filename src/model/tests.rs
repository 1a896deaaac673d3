use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::node::v1 as node;
use k8s_openapi::api::policy::v1 as policy;
use serde_json::{Value, json};

use super::*;

fn read(json: &Value) -> Object {
    let type_meta = TypeMeta::new(json["apiVersion"].as_str().unwrap(), json["kind"].as_str().unwrap(), &[]);
    JsonObject { type_meta: &type_meta, custom: &[] }.read(&json.to_string()).unwrap()
}

/// k8s-openapi drops any field that Kubernetes does not have, and the model any that it does not read. So an object
/// that comes back whole from both shows that the two agree on every name and type in it.
fn assert_agrees<T: k8s_openapi::Resource + serde::de::DeserializeOwned + serde::Serialize>(mut object: Value) {
    (object["apiVersion"], object["kind"]) = (json!(T::API_VERSION), json!(T::KIND));
    let typed: T = serde_json::from_value(object.clone()).unwrap();
    assert_eq!(read(&serde_json::to_value(typed).unwrap()).to_json(), object);
}

fn full_spec() -> Value {
    let expressions = json!([{"key": "k", "operator": "In", "values": ["v"]}]);
    let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": expressions});
    let node_term = json!({"matchExpressions": expressions, "matchFields": expressions});
    let pod_term = json!({"labelSelector": selector, "namespaces": ["a"], "namespaceSelector": {}, "topologyKey": "t", "matchLabelKeys": ["a"], "mismatchLabelKeys": ["b"]});
    let pod_affinity = json!({REQUIRED: [pod_term], PREFERRED: [{"weight": 1, "podAffinityTerm": pod_term}]});
    let resources = json!({"requests": {"cpu": "250m"}, "limits": {"memory": "2Gi"}});
    let containers = json!([{"name": "c", "restartPolicy": "Always", "resources": resources, "ports": [{"containerPort": 1, "hostPort": 2, "protocol": "UDP", "hostIP": "::1"}]}]);
    json!({
        "nodeName": "n", "nodeSelector": {"a": "b"}, "hostNetwork": true, "runtimeClassName": "r", "schedulerName": "s",
        "priority": 1, "priorityClassName": "p", "overhead": {"cpu": "1"}, "resources": resources,
        "schedulingGates": [{}], "resourceClaims": [{}],
        "affinity": {
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [node_term]}, PREFERRED: [{"weight": 1, "preference": node_term}]},
            "podAffinity": pod_affinity, "podAntiAffinity": pod_affinity,
        },
        "tolerations": [{"key": "k", "operator": "Equal", "value": "v", "effect": "NoExecute", "tolerationSeconds": 0}],
        "topologySpreadConstraints": [{"maxSkew": 1, "topologyKey": "t", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector, "minDomains": 2, "nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["a"]}],
        "initContainers": containers, "containers": containers, "ephemeralContainers": containers,
        "volumes": [{"name": "v", "persistentVolumeClaim": {"claimName": "c"}, "hostPath": {"path": "/"}, "emptyDir": {}, "ephemeral": {}}],
    })
}

#[test]
fn the_slim_model_agrees_with_k8s_openapi() {
    let time = "2026-01-05T10:00:00Z";
    let owners = json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "o", "controller": true}]);
    let metadata = json!({"name": "a", "generateName": "a-", "namespace": "b", "labels": {"c": "d"}, "annotations": {OPENSHIFT_SELECTOR: ""}, "ownerReferences": owners, "creationTimestamp": time, "deletionTimestamp": time});
    let (template, limits) = (
        json!({"metadata": {"labels": {"a": "b"}}, "spec": full_spec()}),
        json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "10%", "maxUnavailable": 0}}),
    );
    let affinity = json!({"required": full_spec()["affinity"]["nodeAffinity"][REQUIRED]});
    assert_agrees::<core::Pod>(
        json!({"metadata": metadata, "spec": full_spec(), "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}),
    );
    assert_agrees::<core::PodTemplate>(json!({"metadata": metadata, "template": template}));
    assert_agrees::<apps::Deployment>(
        json!({"metadata": metadata, "spec": {"replicas": 0, "strategy": limits, "template": template}}),
    );
    assert_agrees::<apps::DaemonSet>(
        json!({"metadata": metadata, "spec": {"updateStrategy": limits, "template": template}}),
    );
    assert_agrees::<apps::StatefulSet>(
        json!({"metadata": metadata, "spec": {"template": template, "ordinals": {"start": 2}, "volumeClaimTemplates": [{"metadata": {"name": "d"}}]}}),
    );
    assert_agrees::<k8s_openapi::api::batch::v1::CronJob>(
        json!({"metadata": metadata, "spec": {"jobTemplate": {"spec": {"template": template}}}}),
    );
    assert_agrees::<core::Node>(
        json!({"metadata": metadata, "spec": {"unschedulable": true, "taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]}, "status": {"allocatable": {"pods": "110"}}}),
    );
    assert_agrees::<core::PersistentVolume>(
        json!({"metadata": metadata, "spec": {"hostPath": {"path": "/"}, "local": {"path": "/"}, "csi": {}, "nodeAffinity": affinity}}),
    );
    assert_agrees::<core::PersistentVolumeClaim>(json!({"metadata": metadata, "spec": {"volumeName": "v"}}));
    assert_agrees::<policy::PodDisruptionBudget>(
        json!({"metadata": metadata, "spec": {"selector": {}, "minAvailable": 1, "maxUnavailable": "5%", "unhealthyPodEvictionPolicy": "AlwaysAllow"}, "status": {"expectedPods": 2}}),
    );
    assert_agrees::<node::RuntimeClass>(
        json!({"metadata": metadata, "overhead": {"podFixed": {"cpu": "1"}}, "scheduling": {"nodeSelector": {"a": "b"}, "tolerations": full_spec()["tolerations"]}}),
    );
}

#[test]
fn quantities_count_in_thousandths_rounded_up() {
    let cases = [
        ("100m", 100),
        ("0.5", 500),
        (".5k", 500_000),
        ("1Ki", 1_024_000),
        ("3e2", 300_000),
        ("1E-9", 1),
        ("1n", 1),
        ("+2", 2000),
        ("1E", i64::MAX),
        ("1e9999", i64::MAX),
    ];
    for (text, thousandths) in cases {
        assert_eq!(Quantity::parse(text), Some(Quantity(thousandths)), "{text}");
    }
    assert_eq!(["", "Gi", "1GB", "1.2.3", "1 Gi"].map(Quantity::parse), [None; 5]);
}

#[test]
fn a_pod_asks_for_its_busiest_moment_plus_overhead() {
    let cpu = |amount: u32| json!({"resources": {"requests": {"cpu": amount}}});
    let sidecar = json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": 1}}});
    for (spec, cores) in [
        (json!({"initContainers": [cpu(4), sidecar], "containers": [cpu(2)]}), 4),
        (json!({"initContainers": [sidecar, cpu(4)], "containers": [cpu(2)], "overhead": {"cpu": 1}}), 6),
        (json!({"containers": [cpu(2), cpu(1)], "resources": {"limits": {"cpu": 8}}}), 3),
        (json!({"containers": [{}], "resources": {"limits": {"cpu": 8}}}), 8),
        (json!({"containers": [cpu(2)], "resources": {"requests": {"cpu": 5}}}), 5),
    ] {
        let spec: PodSpec = serde_json::from_value(spec).unwrap();
        assert_eq!(spec.requests(&spec.overhead).amount("cpu"), Quantity(cores * 1000));
    }
}

#[test]
fn label_selectors_read_as_in_kubectl() {
    let labels: Labels = [("a".into(), "b".into()), ("n".into(), "5".into())].into_iter().collect();
    let matches = |text: &str| text.parse::<LabelSelector>().map(|selector| selector.matches(&labels)).ok();
    for text in ["", "a", "a=b", " a == b , n>4", "a in (c, b),!z", "z notin(b)", "z!=b", "n<6"] {
        assert_eq!(matches(text), Some(true), "{text}");
    }
    for text in ["z", "!a", "a=", "a!=b", "a in ()", "a>1", "a=b,n<5"] {
        assert_eq!(matches(text), Some(false), "{text}");
    }
    for text in ["a=b,", "a in b", "a in (b", "a b", "=b", "a=b=c", "n>x", "!a=b"] {
        assert_eq!(matches(text), None, "{text}");
    }
}
