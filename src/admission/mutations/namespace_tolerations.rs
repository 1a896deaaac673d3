//! Does the merging of the PodTolerationRestriction plugin, for clusters where it cannot be switched on.

use super::{Change, Mutation};
use crate::admission::context::Imposed;
use crate::model::{PodSpec, Toleration};

pub(super) const MUTATION: Mutation = Mutation {
    id: "namespace-tolerations",
    summary: "merges the namespace's default tolerations into a new Pod",
    change: Change::Merge(change),
};

fn change(imposed: Imposed<'_>, spec: &PodSpec) -> Option<PodSpec> {
    let mut missing: Vec<Toleration> = Vec::new();
    for default in imposed.tolerations {
        if !spec.tolerations.iter().chain(&missing).any(|present| present.covers(default)) {
            missing.push(default.clone());
        }
    }
    if missing.is_empty() {
        return None;
    }
    let mut changed = spec.clone();
    changed.tolerations.extend(missing);
    Some(changed)
}
