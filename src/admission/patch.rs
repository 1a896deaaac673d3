//! Runs the mutations for real, and expresses their change as a JSON patch.

use std::borrow::Cow;

use json_patch::Patch;
use serde_json::{Value, json};

use super::context::Context;
use super::mutations;
use crate::model::{Object, Pod, PodSpec};

/// What the mutating webhook does to one object.
#[derive(Debug, Default)]
pub struct Mutated {
    /// Empty if `is_held_back`.
    pub patch: Patch,
    /// The mutations that had something to change.
    pub ids: Vec<&'static str>,
    /// `maxAction` makes this a trial run.
    pub is_held_back: bool,
}

/// The patch for the context's object, which is a Pod or a Namespace.
pub fn patch(cx: &Context<'_>) -> Mutated {
    let mut mutated = Mutated { is_held_back: cx.policy().holds_back_mutations(), ..Mutated::default() };
    let mut object = Cow::Borrowed(cx.object);
    for mutation in mutations::switched_on(cx) {
        if mutation.apply(cx, &mut object) {
            mutated.ids.push(mutation.id);
        }
    }
    if !mutated.ids.is_empty() && !mutated.is_held_back {
        mutated.patch = json_patch::diff(&mutable_fields(cx.object), &mutable_fields(&object));
    }
    mutated
}

/// The model leaves out empty fields, so a missing, null or empty parent is replaced whole, which always applies.
fn mutable_fields(object: &Object) -> Value {
    let Some(Pod { spec, .. }) = object.as_pod() else {
        return json!({"metadata": {"annotations": object.meta.annotations}});
    };
    let placement = PodSpec {
        node_selector: spec.node_selector.clone(),
        affinity: spec.affinity.clone(),
        tolerations: spec.tolerations.clone(),
        ..PodSpec::default()
    };
    json!({"spec": placement})
}
