//! Runs the mutations for real, and expresses their change as a JSON patch.

use std::borrow::Cow;

use json_patch::Patch;
use serde_json::json;

use super::context::Context;
use super::mutations::{MUTATIONS, pin_local_data, pod_defaults};
use crate::model::{Namespace, Object, PodSpec};
use crate::work::{Cost, Work};

/// What the mutating webhook does to one object.
#[derive(Debug, Default)]
pub struct Mutated {
    /// Empty if `is_held_back`.
    pub patch: Patch,
    /// The mutations that had something to change.
    pub ids: Vec<&'static str>,
    /// `maxAction` makes this a trial run.
    pub is_held_back: bool,
    /// The work limit was reached, so the mutations' result is unknown.
    pub is_unfinished: bool,
    pub warnings: Vec<String>,
    /// It is a pod that will not carry its namespace's selector, even with the patch.
    pub lacks_namespace_selector: bool,
    /// See [`crate::engine::Verdict`].
    pub rests_on_inheritance: bool,
}

/// The patch for the context's object, which is a Pod or a Namespace, and the object as the mutations leave it.
pub fn patch<'a>(cx: &Context<'a>) -> (Mutated, Cow<'a, Object>) {
    let mut mutated = Mutated { is_held_back: cx.policy().holds_back_mutations(), ..Mutated::default() };
    let mut object = Cow::Borrowed(cx.object);
    for mutation in MUTATIONS.iter().filter(|mutation| mutation.is_made(cx)) {
        if mutation.apply(cx, &mut object) {
            mutated.ids.push(mutation.id);
        }
    }
    if !mutated.is_held_back {
        if !mutated.ids.is_empty() {
            mutated.patch = difference(cx.object, &object, cx.facts.work);
        }
        mutated.warnings = pin_local_data::warnings(cx);
        mutated.warnings.extend(pod_defaults::warning(cx));
        mutated.lacks_namespace_selector = object.as_pod().is_some_and(|pod| lacks_namespace_selector(cx, &pod.spec));
    }
    if cx.facts.work.is_spent() {
        mutated = Mutated { is_unfinished: true, is_held_back: mutated.is_held_back, ..Mutated::default() };
    }
    (mutated, object)
}

/// Also true for an annotation that Berth cannot parse, since the selector guard may still read a selector from it.
fn lacks_namespace_selector(cx: &Context<'_>, spec: &PodSpec) -> bool {
    let annotation = cx.namespace.and_then(Object::as_namespace).and_then(Namespace::selector);
    let is_invalid = annotation.is_some_and(|annotation| annotation.parsed.is_err());
    is_invalid || cx.imposed().selector.is_some_and(|(selector, _)| !spec.node_selector.includes(selector))
}

fn difference(before: &Object, after: &Object, work: Work<'_>) -> Patch {
    let (Some(before), Some(after)) = (before.as_pod(), after.as_pod()) else {
        let annotations = |object: &Object| json!({"metadata": {"annotations": object.meta.annotations}});
        return json_patch::diff(&annotations(before), &annotations(after));
    };
    let old = placement_unlike(&before.spec, &after.spec);
    let new = placement_unlike(&after.spec, &before.spec);
    if !work.pay((Cost::COPY * 2 + Cost::LOOKUP) * (old.size() + new.size())) {
        return Patch::default();
    }
    // The model leaves out empty fields, so a missing, null or empty parent is replaced whole, which always applies.
    json_patch::diff(&json!({"spec": old}), &json!({"spec": new}))
}

/// The fields of `spec` that a mutation may change, without the large ones that are the same in `other`.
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
    if spec.topology_spread_constraints != other.topology_spread_constraints {
        placement.topology_spread_constraints = spec.topology_spread_constraints.clone();
    }
    placement.priority_class_name = spec.priority_class_name.clone();
    placement.priority = spec.priority;
    placement.preemption_policy = spec.preemption_policy.clone();
    placement
}
