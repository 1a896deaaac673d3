//! Runs the mutations for real, and expresses their change as a JSON patch.

use std::borrow::Cow;

use json_patch::Patch;
use serde_json::json;

use super::context::Context;
use super::mutations;
use crate::model::{Object, PodSpec};
use crate::work::Work;

/// For writing one element of a spec as JSON, and comparing it.
const JSON_STEPS: usize = 120;

/// What the mutating webhook does to one object.
#[derive(Debug, Default)]
pub struct Mutated {
    /// Empty if `is_held_back`.
    pub patch: Patch,
    /// The mutations that had something to change.
    pub ids: Vec<&'static str>,
    /// `maxAction` makes this a trial run.
    pub is_held_back: bool,
    /// The work ran out, so it is not known what they would change.
    pub is_unfinished: bool,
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
        mutated.patch = difference(cx.object, &object, cx.facts.work);
    }
    if cx.facts.work.is_spent() {
        return Mutated { is_unfinished: true, is_held_back: mutated.is_held_back, ..Mutated::default() };
    }
    mutated
}

fn difference(before: &Object, after: &Object, work: Work<'_>) -> Patch {
    let (Some(before), Some(after)) = (before.as_pod(), after.as_pod()) else {
        let annotations = |object: &Object| json!({"metadata": {"annotations": object.meta.annotations}});
        return json_patch::diff(&annotations(before), &annotations(after));
    };
    let old = placement_unlike(&before.spec, &after.spec);
    let new = placement_unlike(&after.spec, &before.spec);
    if !work.pay(JSON_STEPS * (old.size() + new.size())) {
        return Patch::default();
    }
    // The model leaves out empty fields, so a missing, null or empty parent is replaced whole, which always applies.
    json_patch::diff(&json!({"spec": old}), &json!({"spec": new}))
}

/// Those placement fields of `spec` that differ in `other`.
fn placement_unlike(spec: &PodSpec, other: &PodSpec) -> PodSpec {
    let mut placement = PodSpec::default();
    if spec.node_selector != other.node_selector {
        placement.node_selector = spec.node_selector.clone();
    }
    if spec.affinity != other.affinity {
        placement.affinity = spec.affinity.clone();
    }
    if spec.tolerations != other.tolerations {
        placement.tolerations = spec.tolerations.clone();
    }
    placement
}
