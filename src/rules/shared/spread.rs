//! Over what a pod is kept apart from its own kind.

use crate::admission::Context;
use crate::model::LabelSelector;
use crate::scheduler::AdmittedPod;
use crate::work::Cost;

/// The topology keys of its spreads and its anti-affinity, hard or soft, that count its own pods.
pub fn spread_keys<'a>(cx: &Context<'_>, pod: &AdmittedPod<'a>) -> Vec<&'a str> {
    let work = cx.facts.work;
    let selects_itself = |selector: &LabelSelector| {
        cx.provenance.document().gains_labels || selector.may_match(pod.labels(), pod.facts.cluster.features)
    };
    let mut keys = Vec::new();
    for spread in work.each(&pod.spec.topology_spread_constraints, Cost::COMPARE) {
        if pod.spread_selector(spread).is_some_and(|selector| selects_itself(&selector)) {
            keys.push(spread.topology_key.as_str());
        }
    }
    for (_, term) in work.each(pod.spec.affinity.pod_terms(), Cost::COMPARE).filter(|it| it.0.is_anti_affinity()) {
        let matcher = pod.matcher(term);
        if matcher.looks_in(pod.namespace()) && matcher.selector.is_some_and(|selector| selects_itself(&selector)) {
            keys.push(term.topology_key.as_str());
        }
    }
    keys
}
