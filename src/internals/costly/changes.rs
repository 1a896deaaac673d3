//! The objects that workloads depend on, made large. The webhook asks what a change of one would strand.
//!
//! Their names are those of the benchmark's cluster, so that they have workloads and nodes.

use serde_json::{Value, json};

use super::ingredients::names;

pub(super) const KINDS: [&str; 6] =
    ["NodePool", "LimitRange", "ResourceQuota", "RuntimeClass", "PriorityClass", "StorageClass"];

/// The object before its change, and after it. A class is deleted.
pub(super) fn change_of(kind: &str, count: usize) -> (Value, Option<Value>) {
    let object = |api: &str, name: &str, mut fields: Value| {
        (fields["apiVersion"], fields["kind"], fields["metadata"]) = (json!(api), json!(kind), json!({"name": name}));
        if api == "v1" {
            fields["metadata"]["namespace"] = json!("team-00");
        }
        fields
    };
    let each = |make: &dyn Fn(String) -> Value| -> Value { names(count).into_iter().map(make).collect() };
    let amounts = |prefix: &str, amount: u8| -> Value {
        names(count)
            .into_iter()
            .map(|name| (format!("{prefix}a.b/{name}"), amount))
            .chain([("cpu".into(), amount)])
            .collect()
    };
    let updated = |version: &dyn Fn(u8) -> Value| (version(9), Some(version(0)));
    match kind {
        "NodePool" => updated(&|number| {
            let requirements = each(&|key| json!({"key": key, "operator": "NotIn", "values": [number.to_string()]}));
            let taints = each(&|key| json!({"key": format!("{key}-{number}"), "effect": "NoSchedule"}));
            let template = json!({"spec": {"requirements": requirements, "taints": taints}});
            object("karpenter.sh/v1", "general", json!({"spec": {"template": template, "limits": amounts("", number)}}))
        }),
        "LimitRange" => updated(&|number| {
            let limit = json!({"type": "Container", "max": amounts("", number), "default": amounts("", 1)});
            object("v1", "limits", json!({"spec": {"limits": [limit]}}))
        }),
        "ResourceQuota" => updated(&|number| {
            let scopes = each(&|name| json!({"scopeName": "PriorityClass", "operator": "NotIn", "values": [name]}));
            let spec = json!({"hard": amounts("requests.", number), "scopeSelector": {"matchExpressions": scopes}});
            object("v1", "share", json!({"spec": spec}))
        }),
        "RuntimeClass" => updated(&|number| {
            let selector: Value = names(count).into_iter().map(|key| (key, number.to_string())).collect();
            let scheduling = json!({"nodeSelector": selector, "tolerations": each(&|key| json!({"key": key}))});
            object("node.k8s.io/v1", "sandbox", json!({"handler": "sandbox", "scheduling": scheduling}))
        }),
        "PriorityClass" => (object("scheduling.k8s.io/v1", "legacy", json!({"description": "a".repeat(count)})), None),
        _ => {
            let topologies = each(&|zone| json!({"matchLabelExpressions": [{"key": "zone", "values": [zone]}]}));
            (object("storage.k8s.io/v1", "zonal", json!({"provisioner": "a", "allowedTopologies": topologies})), None)
        }
    }
}
