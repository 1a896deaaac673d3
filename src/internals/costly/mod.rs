//! Makes reviews that cost as much as they can, for the fuzzer and the benchmark.

mod changes;
mod ingredients;

use serde_json::{Value, json};

use self::ingredients::{INGREDIENTS, names};
use crate::model::DEFAULT_TOLERATIONS;

/// No API server takes a larger object.
const MAX_OBJECT_BYTES: usize = 3 << 20;
/// From what fits a small body, to past the limit on list elements.
const COUNTS: [usize; 8] = [1, 60, 600, 3_000, 9_000, 14_000, 29_000, 95_000];
const MAX_PARTS: usize = 3;
const LABELLED: &str = "Deployment with 20,000 labels";
const HOLDERS: [&str; 9] = [
    "Pod",
    "controller's Pod",
    "Deployment",
    "StatefulSet",
    "DaemonSet",
    "Fleet",
    "Namespace",
    "PodDisruptionBudget",
    LABELLED,
];

/// A review, and what it is made of.
pub struct Costly {
    pub description: String,
    pub review: Value,
}

/// The first byte picks the kind, and each pair after it an ingredient and how much of it. An object that workloads
/// depend on takes only the amount.
pub fn from_recipe(recipe: &[u8]) -> Costly {
    let (holder, parts) = recipe.split_first().unwrap_or((&0, &[]));
    let holder = usize::from(*holder) % (HOLDERS.len() + changes::KINDS.len());
    let Some(holder) = HOLDERS.get(holder).copied() else {
        let count = COUNTS[usize::from(parts.last().copied().unwrap_or(0)) % COUNTS.len()];
        return changed(changes::KINDS[holder - HOLDERS.len()], count);
    };
    let mut divisor = 1;
    loop {
        let mut description = holder.to_owned();
        let mut spec = json!({"containers": [{"name": "app"}]});
        // Force a denial, so that the old object, or what a controller's pod inherits, is judged too.
        if holder != "Pod" {
            spec["containers"][0]["ports"] = json!([{"hostPort": 22}]);
        }
        let mut last_count = 1;
        for [ingredient, count] in parts.as_chunks().0.iter().take(MAX_PARTS) {
            let (name, add) = INGREDIENTS[usize::from(*ingredient) % INGREDIENTS.len()];
            last_count = COUNTS[usize::from(*count) % COUNTS.len()].div_ceil(divisor);
            add(&mut spec, last_count);
            description += &format!(", {last_count} {name}");
        }
        let object = holding(holder, spec, last_count);
        let bytes = object.to_string().len();
        if bytes <= MAX_OBJECT_BYTES {
            // Every other kind is updated, so that its old object is judged too.
            let old = (object["kind"] != "Pod").then_some(&object);
            return Costly { description, review: review_of(holder, old, Some(&object)) };
        }
        divisor *= bytes / MAX_OBJECT_BYTES + 1;
    }
}

fn changed(kind: &str, count: usize) -> Costly {
    let (old, new) = changes::change_of(kind, count);
    if old.to_string().len() > MAX_OBJECT_BYTES {
        return changed(kind, count / 2);
    }
    Costly { description: format!("{kind}, {count} entries"), review: review_of(kind, Some(&old), new.as_ref()) }
}

/// Each ingredient alone, small and large, and then `mixed` recipes drawn by chance.
pub fn recipes(mixed: usize) -> Vec<Vec<u8>> {
    let mut recipes = Vec::new();
    for ingredient in 0..INGREDIENTS.len() as u8 {
        recipes.extend([
            vec![0, ingredient, 2],
            vec![0, ingredient, 4],
            vec![2, ingredient, 5],
            vec![2, ingredient, 6],
            vec![2, ingredient, 7],
            vec![8, ingredient, 3],
        ]);
    }
    for kind in HOLDERS.len()..HOLDERS.len() + changes::KINDS.len() {
        recipes.extend([0, 2, 4, 7].map(|count| vec![kind as u8, count]));
    }
    let mut random = fastrand::Rng::with_seed(1);
    recipes.extend((0..mixed).map(|_| (0..=2 * MAX_PARTS).map(|_| random.u8(..)).collect()));
    recipes
}

/// The object that holds a pod spec. Those that hold none are made large by `count`.
fn holding(holder: &str, spec: Value, count: usize) -> Value {
    let metadata = json!({"name": "db-0", "namespace": "team-0", "labels": {"app": "costly"}});
    let object =
        |api: &str, kind: &str, spec| json!({"apiVersion": api, "kind": kind, "metadata": metadata, "spec": spec});
    let template = |spec: Value| json!({"metadata": {"labels": metadata["labels"]}, "spec": spec});
    match holder {
        "Pod" => object("v1", "Pod", spec),
        "controller's Pod" => {
            let mut pod = object("v1", "Pod", spec);
            let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "controller": true});
            pod["metadata"]["ownerReferences"] = json!([owner]);
            pod
        }
        LABELLED => {
            let mut deployment = holding("Deployment", spec, count);
            for key in names(20_000) {
                deployment["spec"]["template"]["metadata"]["labels"][format!("l{key}")] = json!("v");
            }
            deployment
        }
        "Fleet" => {
            let mut ships = vec![json!({"template": template(spec)})];
            ships.resize(count.min(1_000), json!({"template": {"spec": {"hostNetwork": "maybe"}}}));
            object("example.com/v1", "Fleet", json!({"ships": ships}))
        }
        "Namespace" => {
            // All annotations together may have 256 KiB.
            let tolerations: Value = names(count.min(15_000)).into_iter().map(|key| json!({"key": key})).collect();
            let annotations = json!({DEFAULT_TOLERATIONS: tolerations.to_string()});
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "team-0", "annotations": annotations}})
        }
        "PodDisruptionBudget" => {
            let excluding = json!({"key": "app.kubernetes.io/name", "operator": "NotIn", "values": names(count)});
            object("policy/v1", holder, json!({"minAvailable": 1, "selector": {"matchExpressions": [excluding]}}))
        }
        _ => {
            let claims = json!([{"metadata": {"name": "data"}}]);
            object(
                "apps/v1",
                holder,
                json!({"replicas": 5_000, "template": template(spec), "volumeClaimTemplates": claims}),
            )
        }
    }
}

fn review_of(holder: &str, old: Option<&Value>, new: Option<&Value>) -> Value {
    let (object, operation) = match (old, new) {
        (Some(_), Some(new)) => (new, "UPDATE"),
        (Some(old), None) => (old, "DELETE"),
        (None, new) => (new.unwrap_or(&Value::Null), "CREATE"),
    };
    let api_version = object["apiVersion"].as_str().unwrap_or_default();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let user = if holder == "controller's Pod" { "system:kube-controller-manager" } else { "tenant" };
    let request = json!({
        "uid": "1",
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "operation": operation,
        "userInfo": {"username": user},
        "object": new,
        "oldObject": old,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
