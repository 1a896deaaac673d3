use super::{Change, Mutation};
use crate::model::{PodSource, PodSpec};
use crate::rules::Context;

pub(super) const MUTATION: Mutation = Mutation {
    id: "namespace-tolerations",
    summary: "merges the namespace's default tolerations into a new Pod",
    change: Change::Merge(change),
};

fn change(cx: &Context<'_>, pod: PodSource<'_>) -> Option<PodSpec> {
    let mut changed: Option<PodSpec> = None;
    for default in cx.imposed().tolerations {
        if !changed.as_ref().unwrap_or(pod.spec).tolerations.iter().any(|present| present.covers(default)) {
            changed.get_or_insert_with(|| pod.spec.clone()).tolerations.push(default.clone());
        }
    }
    changed
}
