//! Tells a placement field from other things of the same name, where no schema says what it is.

use crate::model::fields::{AFFINITIES, holds_terms, is_meant_for_affinity};
use crate::syntax::{Entry, Scalar, Tree, Value};

/// With one of these, a `nodeSelector` is a label selector, or a chart's own way to build one.
const NO_LABELS: [&str; 6] = ["matchLabels", "matchExpressions", "nodeSelectorTerms", "enabled", "key", "operator"];

/// Whether a value is not empty, and has the shape that the placement field `name` has in a pod.
pub fn has_shape_of(name: &str, value: &Tree) -> bool {
    let has_item_with = |keys: &[&str]| value.items().iter().any(|item| keys.iter().any(|key| item.get(key).is_some()));
    match name {
        "nodeSelector" => !value.entries().is_empty() && value.entries().iter().all(is_label),
        "tolerations" => has_item_with(&["key", "operator", "effect"]),
        "topologySpreadConstraints" => has_item_with(&["topologyKey", "maxSkew"]),
        "affinity" => value.entries().iter().any(is_part_of_affinity),
        "nodeAffinity" | "podAffinity" | "podAntiAffinity" => {
            value.entries().iter().any(|entry| holds_terms(&entry.key))
        }
        "priorityClassName" | "runtimeClassName" | "schedulerName" | "nodeName" => {
            value.as_text().is_some_and(|text| !text.is_empty())
        }
        _ => false,
    }
}

fn is_label(Entry { key, node, .. }: &Entry) -> bool {
    matches!(node.value, Value::Scalar(..)) && !NO_LABELS.contains(&key.as_str())
}

/// Whether an entry of `affinity` holds affinity terms, even under a misspelled or misplaced key.
pub fn is_part_of_affinity(Entry { key, node, .. }: &Entry) -> bool {
    holds_terms(key) || (is_meant_for_affinity(key) && has_shape_of(AFFINITIES[0], node))
}

/// Whether these are the values of a component that is not installed.
pub fn is_switched_off(values: &Tree) -> bool {
    values.get("enabled").is_some_and(|enabled| matches!(enabled.value, Value::Scalar(Scalar::Bool(false), _)))
}

/// Charts run `tpl` over values, workflow engines fill in `$( )`, and Argo CD and its plugins `$NAME` and `<path:…>`.
pub fn has_placeholder(text: &str) -> bool {
    let is_encrypted_by_sops = text.starts_with("ENC[");
    is_encrypted_by_sops || text.contains('$') || text.contains("{{") || (text.contains('<') && text.contains('>'))
}
