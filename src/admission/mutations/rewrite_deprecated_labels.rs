//! Repairs what `label-deprecated` warns of, where the new label has the same values.

use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::model::{PodSource, PodSpec, label};

pub(super) const MUTATION: Mutation = Mutation {
    id: "rewrite-deprecated-labels",
    summary: "replaces the beta node labels in a new Pod's selector and node affinity",
    change: Change::Pod(change),
};

fn change(cx: &Context<'_>, pod: PodSource<'_>) -> Option<PodSpec> {
    let mut spec = pod.spec.clone();
    for (old, value) in pod.spec.node_selector.iter() {
        let Some(new) = label::successor(old) else { continue };
        // Keep a label that the namespace would add again, and one that contradicts its successor.
        let is_imposed = cx.imposed().selector.is_some_and(|(imposed, _)| imposed.contains(old));
        let contradicts = spec.node_selector.get(new).is_some_and(|other| other != value);
        if !is_imposed && !contradicts {
            spec.node_selector.remove(old);
            spec.node_selector.insert(new, value.clone());
        }
    }
    let affinity = &mut spec.affinity.node_affinity;
    let required = affinity.required.iter_mut().flat_map(|required| &mut required.terms);
    let terms = required.chain(affinity.preferred.iter_mut().map(|term| &mut term.preference));
    for expression in terms.flat_map(|term| &mut term.match_expressions) {
        if let Some(new) = label::successor(&expression.key) {
            expression.key = new.into();
        }
    }
    (spec != *pod.spec).then_some(spec)
}
