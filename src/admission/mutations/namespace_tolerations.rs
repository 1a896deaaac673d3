//! Does the merging of the PodTolerationRestriction plugin, for clusters where it cannot be switched on.

use foldhash::HashMap;

use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::model::{PodSpec, Toleration};
use crate::work::Cost;

pub const MUTATION: Mutation = Mutation {
    id: "namespace-tolerations",
    summary: "merges the namespace's default tolerations into a new Pod",
    change: Change::Merge(change),
};

/// A toleration's key, and its value unless the operator is `Exists`. Only an equal or wider scope can cover it.
type Scope<'a> = (&'a str, Option<&'a str>);

fn scope(toleration: &Toleration) -> Scope<'_> {
    (&toleration.key, (!toleration.takes_any_value()).then_some(&toleration.value))
}

fn change(cx: &Context<'_>, spec: &PodSpec) -> Option<PodSpec> {
    let defaults = cx.imposed().tolerations;
    if defaults.is_empty() {
        return None;
    }
    let mut present: HashMap<Scope<'_>, Vec<&Toleration>> = HashMap::default();
    for toleration in &spec.tolerations {
        present.entry(scope(toleration)).or_default().push(toleration);
    }
    let mut missing: Vec<Toleration> = Vec::new();
    for default in defaults {
        let (key, value) = scope(default);
        let wider = [(key, value), (key, None), ("", value), ("", None)];
        let candidates = wider.iter().filter_map(|scope| present.get(scope)).flatten();
        if !cx.facts.work.each(candidates, Cost::COMPARE).any(|candidate| candidate.covers(default)) {
            present.entry((key, value)).or_default().push(default);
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
