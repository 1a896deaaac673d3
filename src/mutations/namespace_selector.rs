use super::{Change, Mutation};
use crate::model::{PodSource, PodSpec};
use crate::rules::Context;

pub(super) const MUTATION: Mutation = Mutation {
    id: "namespace-selector",
    summary: "merges the namespace's selector, or else the cluster default, into a new Pod's nodeSelector",
    change: Change::Merge(change),
};

fn change(cx: &Context<'_>, pod: PodSource<'_>) -> Option<PodSpec> {
    let ((imposed, _), own) = (cx.imposed().selector?, &pod.spec.node_selector);
    if imposed.iter().all(|(key, _)| own.contains(key)) {
        return None;
    }
    // The pod's own value stays, so that `selector-conflict` sees the contradiction.
    let node_selector = imposed.iter().chain(own.iter()).map(|(key, value)| (key.clone(), value.clone())).collect();
    Some(PodSpec { node_selector, ..pod.spec.clone() })
}
