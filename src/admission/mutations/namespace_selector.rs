//! Does what the PodNodeSelector plugin does, for clusters where it cannot be switched on.

use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::model::PodSpec;

pub const MUTATION: Mutation = Mutation {
    id: "namespace-selector",
    summary: "merges the namespace's selector, or else the cluster default, into a new Pod's nodeSelector",
    change: Change::Merge(change),
};

fn change(cx: &Context<'_>, spec: &PodSpec) -> Option<PodSpec> {
    let (selector, _) = cx.imposed().selector?;
    if selector.iter().all(|(key, _)| spec.node_selector.contains(key)) {
        return None;
    }
    // The pod's own value stays, so that `selector-conflict` sees the contradiction.
    let pairs = selector.iter().chain(spec.node_selector.iter());
    let node_selector = pairs.map(|(key, value)| (key.clone(), value.clone())).collect();
    Some(PodSpec { node_selector, ..spec.clone() })
}
