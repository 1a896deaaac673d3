//! Holds the model against k8s-openapi, and its small languages against kubectl's.

use k8s_openapi::api::apps::v1 as apps;
use k8s_openapi::api::batch::v1 as batch;
use k8s_openapi::api::core::v1 as core;
use k8s_openapi::api::node::v1 as node;
use k8s_openapi::api::policy::v1 as policy;
use rstest::rstest;
use serde_json::{Value, json};
use strum::VariantArray;

use super::{
    JsonObject, Kind, LabelSelector, NO_DEFAULTS, OPENSHIFT_SELECTOR, PREFERRED, PodSpec, Quantity, REQUIRED, TypeMeta,
    parse_selector,
};

/// k8s-openapi drops any field that Kubernetes does not have, and the model any that it does not read. So an object
/// that comes back whole from both shows that the two agree on every name and type in it.
#[track_caller]
fn assert_agrees<T: k8s_openapi::Resource + serde::de::DeserializeOwned + serde::Serialize>(mut object: Value) {
    object["apiVersion"] = json!(T::API_VERSION);
    object["kind"] = json!(T::KIND);
    object["metadata"] = full_metadata();
    let typed: T = serde_json::from_value(object.clone()).unwrap();
    let type_meta = TypeMeta::new(T::API_VERSION, T::KIND, &[]);
    let slim = JsonObject { type_meta: &type_meta, custom: &[] }.read(&serde_json::to_string(&typed).unwrap()).unwrap();
    assert_eq!(slim.to_json(), object);
    assert_eq!(type_meta, TypeMeta::of(slim.kind()));
    assert_eq!(slim.kind().info().resource.unwrap().plural, T::URL_PATH_SEGMENT);
}

fn full_metadata() -> Value {
    json!({
        "name": "a",
        "generateName": "a-",
        "namespace": "b",
        "labels": {"c": "d"},
        "annotations": {OPENSHIFT_SELECTOR: ""},
        "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "o", "controller": true}],
        "creationTimestamp": "2026-01-05T10:00:00Z",
        "deletionTimestamp": "2026-01-05T10:00:00Z",
    })
}

fn full_spec() -> Value {
    let expressions = json!([{"key": "k", "operator": "In", "values": ["v"]}]);
    let selector = json!({"matchLabels": {"a": "b"}, "matchExpressions": expressions});
    let node_term = json!({"matchExpressions": expressions, "matchFields": expressions});
    let node_affinity = json!({
        REQUIRED: {"nodeSelectorTerms": [node_term]},
        PREFERRED: [{"weight": 1, "preference": node_term}],
    });
    let pod_term = json!({
        "labelSelector": selector, "namespaces": ["a"], "namespaceSelector": {}, "topologyKey": "t",
        "matchLabelKeys": ["a"], "mismatchLabelKeys": ["b"],
    });
    let pod_affinity = json!({REQUIRED: [pod_term], PREFERRED: [{"weight": 1, "podAffinityTerm": pod_term}]});
    let spread = json!({
        "maxSkew": 1, "topologyKey": "t", "whenUnsatisfiable": "DoNotSchedule", "labelSelector": selector,
        "minDomains": 2, "nodeAffinityPolicy": "Honor", "nodeTaintsPolicy": "Honor", "matchLabelKeys": ["a"],
    });
    let resources = json!({"requests": {"cpu": "250m"}, "limits": {"memory": "2Gi"}});
    let port = json!({"containerPort": 1, "hostPort": 2, "protocol": "UDP", "hostIP": "::1"});
    let containers = json!([{"name": "c", "restartPolicy": "Always", "resources": resources, "ports": [port]}]);
    let volume = json!({
        "name": "v", "persistentVolumeClaim": {"claimName": "c"}, "hostPath": {"path": "/"},
        "emptyDir": {}, "ephemeral": {},
    });
    json!({
        "nodeName": "n", "nodeSelector": {"a": "b"}, "hostNetwork": true, "runtimeClassName": "r", "schedulerName": "s",
        "priority": 1, "priorityClassName": "p", "overhead": {"cpu": "1"}, "resources": resources,
        "schedulingGates": [{}], "resourceClaims": [{}],
        "affinity": {"nodeAffinity": node_affinity, "podAffinity": pod_affinity, "podAntiAffinity": pod_affinity},
        "tolerations": [{"key": "k", "operator": "Equal", "value": "v", "effect": "NoExecute", "tolerationSeconds": 0}],
        "topologySpreadConstraints": [spread],
        "initContainers": containers, "containers": containers, "ephemeralContainers": containers,
        "volumes": [volume],
    })
}

#[test]
fn pods_and_workloads_agree_with_k8s_openapi() {
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    assert_agrees::<core::Pod>(json!({"spec": full_spec(), "status": status}));

    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": full_spec()});
    let limits = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "10%", "maxUnavailable": 0}});
    assert_agrees::<core::PodTemplate>(json!({"template": template}));
    assert_agrees::<apps::Deployment>(json!({"spec": {"replicas": 0, "strategy": limits, "template": template}}));
    assert_agrees::<apps::DaemonSet>(json!({"spec": {"updateStrategy": limits, "template": template}}));
    assert_agrees::<batch::CronJob>(json!({"spec": {"jobTemplate": {"spec": {"template": template}}}}));

    let claims = json!([{"metadata": {"name": "d"}}]);
    let spec = json!({"template": template, "ordinals": {"start": 2}, "volumeClaimTemplates": claims});
    assert_agrees::<apps::StatefulSet>(json!({"spec": spec}));
}

#[test]
fn the_other_facts_agree_with_k8s_openapi() {
    let spec = json!({"unschedulable": true, "taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]});
    assert_agrees::<core::Node>(json!({"spec": spec, "status": {"allocatable": {"pods": "110"}}}));

    let affinity = json!({"required": full_spec()["affinity"]["nodeAffinity"][REQUIRED]});
    let spec = json!({"hostPath": {"path": "/"}, "local": {"path": "/"}, "csi": {}, "nodeAffinity": affinity});
    assert_agrees::<core::PersistentVolume>(json!({"spec": spec}));
    assert_agrees::<core::PersistentVolumeClaim>(json!({"spec": {"volumeName": "v"}}));

    let spec = json!({
        "selector": {}, "minAvailable": 1, "maxUnavailable": "5%", "unhealthyPodEvictionPolicy": "AlwaysAllow",
    });
    assert_agrees::<policy::PodDisruptionBudget>(json!({"spec": spec, "status": {"expectedPods": 2}}));

    let scheduling = json!({"nodeSelector": {"a": "b"}, "tolerations": full_spec()["tolerations"]});
    assert_agrees::<node::RuntimeClass>(json!({"overhead": {"podFixed": {"cpu": "1"}}, "scheduling": scheduling}));
}

#[test]
fn every_kind_of_the_table_is_found_by_its_group_and_name() {
    for kind in Kind::VARIANTS.iter().filter(|kind| **kind != Kind::Custom) {
        assert_eq!(Kind::of(kind.group(), kind.name()), *kind);
    }
    assert_eq!(Kind::of("extensions", "DaemonSet"), Kind::DaemonSet);
    assert_eq!(Kind::of("example.com", "DaemonSet"), Kind::Other);
}

#[rstest]
#[case::milli("100m", 100)]
#[case::fraction("0.5", 500)]
#[case::no_whole_part(".5k", 500_000)]
#[case::binary("1Ki", 1_024_000)]
#[case::exponent("3e2", 300_000)]
#[case::tiny_exponent("1E-9", 1)]
#[case::nano("1n", 1)]
#[case::plus_sign("+2", 2000)]
#[case::exa("1E", i64::MAX)]
#[case::huge_exponent("1e9999", i64::MAX)]
fn quantities_count_in_thousandths_rounded_up(#[case] text: &str, #[case] thousandths: i64) {
    assert_eq!(Quantity::parse(text), Some(Quantity(thousandths)));
}

#[rstest]
fn is_no_quantity(#[values("", "Gi", "1GB", "1.2.3", "1 Gi")] text: &str) {
    assert_eq!(Quantity::parse(text), None);
}

proptest::proptest! {
    #[test]
    fn a_quantity_reads_back_as_it_is_written(thousandths in 0..=i64::MAX, shift in 0..63) {
        let amount = Quantity(thousandths >> shift);
        assert_eq!(Quantity::parse(&amount.notation()), Some(amount));
    }
}

fn cpu(cores: u32) -> Value {
    json!({"resources": {"requests": {"cpu": cores}}})
}

fn sidecar() -> Value {
    json!({"restartPolicy": "Always", "resources": {"limits": {"cpu": 1}}})
}

#[rstest]
#[case::init_before_sidecar(json!({"initContainers": [cpu(4), sidecar()], "containers": [cpu(2)]}), 4)]
#[case::init_beside_sidecar(json!({"initContainers": [sidecar(), cpu(4)], "overhead": {"cpu": 1}}), 6)]
#[case::pod_limit_unused(json!({"containers": [cpu(2), cpu(1)], "resources": {"limits": {"cpu": 8}}}), 3)]
#[case::pod_limit_stands_in(json!({"containers": [{}], "resources": {"limits": {"cpu": 8}}}), 8)]
#[case::pod_request_replaces(json!({"containers": [cpu(2)], "resources": {"requests": {"cpu": 5}}}), 5)]
fn a_pod_asks_for_its_busiest_moment_plus_overhead(#[case] spec: Value, #[case] cores: i64) {
    let spec: PodSpec = serde_json::from_value(spec).unwrap();
    assert_eq!(spec.requests(&NO_DEFAULTS, &spec.overhead).amount("cpu"), Quantity(cores * 1000));
}

#[rstest]
#[case::matching(&["", "a", "a=b", " a == b , n>4", "a in (c, b),!z", "z notin(b)", "z!=b", "n<6"], Some(true))]
#[case::not_matching(&["z", "!a", "a=", "a!=b", "a in ()", "a>1", "a=b,n<5"], Some(false))]
#[case::invalid(&["a=b,", "a in b", "a in (b", "a b", "=b", "a=b=c", "n>x", "!a=b"], None)]
fn label_selectors_read_as_in_kubectl(#[case] texts: &[&str], #[case] expected: Option<bool>) {
    let labels = parse_selector("a=b,n=5").unwrap();
    for text in texts {
        assert_eq!(text.parse::<LabelSelector>().ok().map(|selector| selector.matches(&labels)), expected, "{text}");
    }
}
