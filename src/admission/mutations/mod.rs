//! The mutations, one in each file. Each changes the slim model, and the JSON patch is the difference.

mod avoid_control_plane;
pub mod namespace_selector;
pub(super) mod namespace_tolerations;
pub mod node_groups;
pub mod pin_local_data;
pub mod pod_defaults;
mod remove_empty_selector;
mod rewrite_deprecated_labels;
mod steering;
#[cfg(test)]
mod tests;

use std::borrow::Cow;

use super::context::{Context, View};
use crate::model::{Annotations, Body, Kind, Namespace, Object, PodSource, PodSpec};
use crate::scheduler::Stage;
use crate::text::Str;
use crate::work::Cost;

/// In the order in which they run. Those that steer a pod come last, as they must see all other constraints.
pub static MUTATIONS: &[Mutation] = &[
    remove_empty_selector::MUTATION,
    rewrite_deprecated_labels::MUTATION,
    namespace_selector::MUTATION,
    namespace_tolerations::MUTATION,
    pod_defaults::MUTATION,
    pin_local_data::MUTATION,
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
    /// Gives a pod the policy's `podDefaults`.
    Defaults(fn(&Context<'_>, PodSource<'_>) -> Option<PodSpec>),
    /// Pins a pod to a node, from a record that only the webhook has.
    Pin(fn(&Context<'_>, PodSource<'_>) -> Option<PodSpec>),
    /// Keeps a pod off the nodes that the rules in `prevents` guard.
    Steer {
        change: fn(&Context<'_>, PodSource<'_>) -> Option<PodSpec>,
        prevents: &'static [&'static str],
    },
}

impl Mutation {
    /// The rules that a pod no longer breaks once this has steered it.
    pub fn prevents(&self) -> &'static [&'static str] {
        if let Change::Steer { prevents, .. } = self.change { prevents } else { &[] }
    }

    /// Whether the webhook applies this mutation.
    pub(super) fn is_made(&self, cx: &Context<'_>) -> bool {
        let has_nothing_to_give = matches!(self.change, Change::Defaults(_)) && !cx.policy().has_pod_defaults();
        !has_nothing_to_give && (cx.effective.mutates(self.id) || self.is_forced(cx))
    }

    /// Whether the mutation is applied, even if it is off, because the pod would otherwise be denied.
    fn is_forced(&self, cx: &Context<'_>) -> bool {
        matches!(cx.view, View::Confined(rules) if self.prevents().iter().any(|rule| rules.contains(rule)))
    }

    /// Whether templates and files are judged as if the mutation had been applied. Berth may be down or not installed,
    /// so a mutation that is on only by default does not hide any finding.
    pub(super) fn is_counted_on(&self, cx: &Context<'_>) -> bool {
        match self.change {
            // `merge` already simulates this, and also records where each constraint came from.
            Change::Merge(_) => false,
            Change::Pin(_) => false,
            // A tenant can make a default match later, so a pod inherits no excuse for what one adds.
            Change::Defaults(_) => !matches!(cx.view, View::Inherited | View::OnNode(_)) && self.is_made(cx),
            // A tenant may since have changed the labels by which an override switched it on.
            Change::Steer { .. } if cx.view == View::Inherited => cx.policy().may_ask_for(self.id),
            Change::Namespace(_) | Change::Pod(_) | Change::Steer { .. } => cx.effective.asks_for(self.id),
        }
    }

    /// The cost of copying the object. `Pin` and `Steer` mutations charge their own work when they merge the pod.
    fn cost(&self, cx: &Context<'_>, object: &Object) -> Cost {
        let elements: usize = object.pods().map(|pod| 1 + pod.spec.size()).sum();
        match self.change {
            Change::Merge(_) => Cost::LOOKUP * (elements + cx.imposed().size()),
            Change::Namespace(_) | Change::Pod(_) | Change::Defaults(_) => Cost::LOOKUP * elements,
            Change::Pin(_) | Change::Steer { .. } => Cost::default(),
        }
    }

    /// Says whether it changed anything. The object is copied only then.
    pub(super) fn apply(&self, cx: &Context<'_>, object: &mut Cow<'_, Object>) -> bool {
        match self.change {
            Change::Namespace(change) => change_namespace(object, |annotations| change(cx, annotations)),
            _ if cx.stage == Stage::Stored || cx.is_system_pod() => false,
            _ if !cx.facts.work.pay(self.cost(cx, object)) => false,
            Change::Steer { change, .. } if cx.view == View::Inherited => {
                // A selector that a tenant adds later could make the pod seem to ask for the guarded nodes.
                let namespace = cx.namespace.map(without_selector);
                let cx = Context { namespace: namespace.as_ref(), ..cx.clone() };
                change_pods(&cx, object, |pod| change(&cx, pod))
            }
            Change::Pod(change) | Change::Defaults(change) | Change::Pin(change) | Change::Steer { change, .. } => {
                change_pods(cx, object, |pod| change(cx, pod))
            }
            Change::Merge(change) => change_pods(cx, object, |pod| change(cx, pod.spec)),
        }
    }
}

/// A copy of the namespace with an empty selector annotation, which also switches off the cluster default.
fn without_selector(namespace: &Object) -> Object {
    let mut copy = namespace.clone();
    if let Body::Namespace(Namespace { selectors, .. }) = &mut copy.body {
        let empty = Annotations { scheduler_selector: Some(Str::default()), ..Annotations::default() };
        *selectors = Namespace::new(&empty).selectors;
    }
    copy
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
    let changes: Vec<Option<PodSpec>> = cx.facts.work.each(object.pods(), Cost::BUILD).map(change).collect();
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
