//! The mutations, one a file. Each changes the slim model; the patch is the difference.

mod avoid_control_plane;
mod namespace_selector;
pub(super) mod namespace_tolerations;
pub mod node_groups;
mod remove_empty_selector;
mod rewrite_deprecated_labels;
mod steering;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use super::context::Context;
use crate::model::{Annotations, Body, Kind, Namespace, Object, PodSource, PodSpec};
use crate::scheduler::Stage;

/// In the order in which they run. Those that steer a pod come last, as they must see all other constraints.
pub static MUTATIONS: &[Mutation] = &[
    remove_empty_selector::MUTATION,
    rewrite_deprecated_labels::MUTATION,
    namespace_selector::MUTATION,
    namespace_tolerations::MUTATION,
    node_groups::MUTATION,
    avoid_control_plane::MUTATION,
];

/// A change that the mutating webhook can make. A policy switches it on or off by its id.
pub struct Mutation {
    pub id: &'static str,
    pub summary: &'static str,
    change: Change,
}

/// Each returns the changed value, or `None` if there is nothing to do.
enum Change {
    Namespace(fn(&Context<'_>, &Annotations) -> Option<Annotations>),
    Pod(fn(&Context<'_>, PodSource<'_>) -> Option<PodSpec>),
    /// Writes into a pod what its namespace imposes.
    Merge(fn(&Context<'_>, &PodSpec) -> Option<PodSpec>),
}

/// The mutations that the policy wants for this object, in order.
pub(super) fn switched_on(cx: &Context<'_>) -> impl Iterator<Item = &'static Mutation> {
    MUTATIONS.iter().filter(|mutation| cx.effective.mutates(mutation.id))
}

impl Mutation {
    pub(super) fn is_merge(&self) -> bool {
        matches!(self.change, Change::Merge(_))
    }

    /// Says whether it changed anything. The object is copied only then.
    pub(super) fn apply(&self, cx: &Context<'_>, object: &mut Cow<'_, Object>) -> bool {
        match self.change {
            Change::Namespace(change) => change_namespace(object, |annotations| change(cx, annotations)),
            _ if cx.stage == Stage::Stored || cx.is_system_pod() => false,
            _ if !cx.facts.work.pay(copying_steps(object) + 15 * cx.imposed().size()) => false,
            Change::Pod(change) => change_pods(cx, object, |pod| change(cx, pod)),
            Change::Merge(change) => change_pods(cx, object, |pod| change(cx, pod.spec)),
        }
    }
}

fn copying_steps(object: &Object) -> usize {
    object.pods().map(|pod| 50 + 10 * pod.spec.size()).sum()
}

fn change_namespace(object: &mut Cow<'_, Object>, change: impl Fn(&Annotations) -> Option<Annotations>) -> bool {
    if object.kind() != Kind::Namespace {
        return false;
    }
    let Some(annotations) = change(&object.meta.annotations) else { return false };
    let object = object.to_mut();
    object.body = Body::Namespace(Namespace::new(&annotations));
    object.meta.annotations = annotations.into();
    true
}

fn change_pods(
    cx: &Context<'_>,
    object: &mut Cow<'_, Object>,
    change: impl Fn(PodSource<'_>) -> Option<PodSpec>,
) -> bool {
    let changes: Vec<Option<PodSpec>> = cx.facts.work.each(object.pods(), 100).map(change).collect();
    if changes.iter().all(Option::is_none) {
        return false;
    }
    for (spec, changed) in object.to_mut().pod_specs_mut().into_iter().zip(changes) {
        if let Some(changed) = changed {
            *spec = changed;
        }
    }
    true
}
