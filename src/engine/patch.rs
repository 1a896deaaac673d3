//! Runs the mutations and expresses their change as a JSON patch.

use json_patch::Patch;
use serde_json::{Value, json};

use super::{Case, Request};
use crate::model::{Annotations, Body, Kind, PodSource, PodSpec};
use crate::mutations::{Change, MUTATIONS};
use crate::placement::Facts;
use crate::policy::{Action, Policy};
use crate::rules::{Channel, Context};

#[derive(Debug, Default)]
pub struct Mutated {
    /// Empty if `is_held_back`.
    pub patch: Patch,
    /// The mutations that had something to change.
    pub ids: Vec<&'static str>,
    /// `maxAction` makes this a trial run.
    pub is_held_back: bool,
    /// A Namespace's annotations after the change.
    pub annotations: Option<Annotations>,
}

pub fn mutate(request: &Request<'_>, policy: &Policy, facts: Facts<'_>) -> Mutated {
    let object = request.object;
    let mut mutated = Mutated { is_held_back: policy.max_action() != Action::Deny, ..Mutated::default() };
    // Templates are left alone, so that GitOps tools see no drift.
    if !matches!(object.body, Body::Pod(_) | Body::Namespace(_)) || request.is_partial {
        return mutated;
    }
    let case = Case::new(request, policy, facts);
    let cx = case.context(object);
    // The slim model leaves out empty fields, so a missing, null or empty parent is replaced whole, which always applies.
    let views = match object.pods().next() {
        Some(pod) => {
            let view = |spec: &PodSpec| {
                let (node_selector, affinity, tolerations) =
                    (spec.node_selector.clone(), spec.affinity.clone(), spec.tolerations.clone());
                json!({"spec": PodSpec { node_selector, affinity, tolerations, ..PodSpec::default() }})
            };
            changed_spec(&cx, pod, |_| true, &mut mutated.ids).map(|changed| (view(pod.spec), view(&changed)))
        }
        None => {
            let view = |annotations: &Annotations| -> Value { json!({"metadata": {"annotations": annotations}}) };
            mutated.annotations = changed_annotations(&cx, &mut mutated.ids).filter(|_| !mutated.is_held_back);
            mutated.annotations.as_ref().map(|changed| (view(&object.meta.annotations), view(changed)))
        }
    };
    if let Some((before, after)) = views.filter(|_| !mutated.is_held_back) {
        mutated.patch = json_patch::diff(&before, &after);
    }
    mutated
}

/// The spec that rules judge, if mutations will rewrite it. A Pod that reaches a webhook has been through them already.
pub(super) fn rewritten(cx: &Context<'_>, pod: PodSource<'_>) -> Option<PodSpec> {
    let is_pending =
        cx.policy().max_action() == Action::Deny && (cx.channel == Channel::Files || cx.object.kind() != Kind::Pod);
    changed_spec(cx, pod, |change| is_pending && matches!(change, Change::Pod(_)), &mut Vec::new())
}

fn changed_spec(
    cx: &Context<'_>,
    pod: PodSource<'_>,
    wanted: impl Fn(Change) -> bool,
    applied: &mut Vec<&'static str>,
) -> Option<PodSpec> {
    // A Pod's placement fields are fixed once it exists.
    if cx.is_existing_pod || cx.is_system_pod() {
        return None;
    }
    let mut changed = None;
    for mutation in MUTATIONS.iter().filter(|mutation| wanted(mutation.change) && cx.settings.mutates(mutation.id)) {
        if let Change::Merge(change) | Change::Pod(change) = mutation.change
            && let Some(spec) = change(cx, PodSource { spec: changed.as_ref().unwrap_or(pod.spec), ..pod })
        {
            changed = Some(spec);
            applied.push(mutation.id);
        }
    }
    changed
}

pub(super) fn changed_annotations(cx: &Context<'_>, applied: &mut Vec<&'static str>) -> Option<Annotations> {
    let mut changed = None;
    for mutation in MUTATIONS.iter().filter(|mutation| cx.settings.mutates(mutation.id)) {
        if let Change::Namespace(change) = mutation.change
            && let Some(annotations) = change(cx, changed.as_ref().unwrap_or(&cx.object.meta.annotations))
        {
            changed = Some(annotations);
            applied.push(mutation.id);
        }
    }
    changed
}
