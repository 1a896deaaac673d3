//! Writes an object back in Kubernetes' own shape, for snapshots.

use serde_json::{Value, json};

use super::{Body, Object};
use crate::syntax::{FieldPath, Step};

impl Object {
    /// JSON that reads back as this object.
    pub fn to_json(&self) -> Value {
        let mut json =
            json!({"apiVersion": self.type_meta.api_version, "kind": self.type_meta.kind_name, "metadata": self.meta});
        let mut set = |path: &FieldPath, value: Value| {
            if value != json!({}) {
                *slot(&mut json, path) = value;
            }
        };
        let fields = match &self.body {
            Body::Pod(pod) => vec![("spec", json!(pod.spec)), ("status", json!(pod.status))],
            Body::Node(node) => vec![("spec", json!(node.spec)), ("status.allocatable", json!(node.allocatable))],
            Body::Budget(budget) => vec![("spec", json!(budget.spec)), ("status", json!(budget.status))],
            Body::RuntimeClass(class) => {
                vec![("scheduling", json!(class.scheduling)), ("overhead", json!(class.overhead))]
            }
            Body::PersistentVolume(spec) => vec![("spec", json!(spec))],
            Body::PersistentVolumeClaim(spec) => vec![("spec", json!(spec))],
            Body::Workload(workload) => {
                workload.other_templates.iter().for_each(|(path, template)| set(path, json!(template)));
                vec![("spec", json!(workload.spec))]
            }
            _ => Vec::new(),
        };
        fields.into_iter().for_each(|(field, value)| set(&FieldPath::of(field), value));
        json
    }
}

/// The value at `path`, with the lists and maps on the way to it made as needed.
fn slot<'a>(root: &'a mut Value, path: &FieldPath) -> &'a mut Value {
    path.steps().iter().fold(root, |value, step| match step {
        Step::Field(key) | Step::Entry(key) => {
            if !value.is_object() {
                *value = json!({});
            }
            &mut value[key.as_str()]
        }
        Step::Index(index) => {
            let mut items = if let Value::Array(items) = value.take() { items } else { Vec::new() };
            items.resize(items.len().max(index + 1), json!({}));
            *value = Value::Array(items);
            &mut value[*index]
        }
    })
}
