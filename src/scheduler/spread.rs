//! The domains of a topology spread constraint, and how many pods each holds.

use std::borrow::Cow;
use std::collections::BTreeMap;

use super::pod_terms::with_label_keys;
use super::{AdmittedPod, WhichTaints, selected_by};
use crate::index::{NodeSet, PodRef};
use crate::model::{LabelSelector, Spread};
use crate::work::Cost;

/// What decides, for all of a pod's hard constraints, which nodes count as domains.
pub struct SpreadDomains {
    /// A node counts only if it has the keys of all constraints.
    labelled: NodeSet,
    selected: NodeSet,
}

/// How the pods of one constraint lie.
pub struct SpreadCounts<'a> {
    /// Only the domains that hold any.
    pub pods_in: BTreeMap<&'a str, i64>,
    /// What the skew is measured from: the count of the emptiest domain, or zero while there are too few domains.
    pub fewest: i64,
    /// 1 if the pod itself counts, and else 0.
    pub newcomer: i64,
}

impl SpreadDomains {
    pub fn of(pod: &AdmittedPod<'_>) -> Self {
        let nodes = pod.nodes();
        let mut labelled = nodes.all().clone();
        for spread in pod.facts.work.each(pod.spec.hard_spreads(), nodes.set_cost()) {
            labelled = labelled.and(nodes.with_key(&spread.topology_key));
        }
        Self { labelled, selected: selected_by(&pod.constraints, pod.facts) }
    }

    /// The nodes that a constraint counts. Under `nodeTaintsPolicy: Honor` it heeds some taints.
    pub fn counted(&self, pod: &AdmittedPod<'_>, spread: &Spread, which: WhichTaints) -> NodeSet {
        let mut counted = self.labelled.clone();
        if spread.honors_node_affinity() {
            counted = counted.and(&self.selected);
        }
        if spread.honors_taints() {
            counted = counted.without(&pod.repelling_nodes(which));
        }
        counted
    }
}

impl<'a> SpreadCounts<'a> {
    /// Counts the cluster's pods on the `counted` nodes, but for those that are gone.
    pub fn of(pod: &AdmittedPod<'a>, spread: &Spread, counted: &NodeSet, is_gone: impl Fn(PodRef<'_>) -> bool) -> Self {
        let nodes = pod.nodes();
        let key = spread.topology_key.as_str();
        let mut pods_in: BTreeMap<&str, i64> = BTreeMap::new();
        let Some(selector) = pod.spread_selector(spread) else { return Self { pods_in, fewest: 0, newcomer: 0 } };
        for other in pod.spread_over(&selector).into_iter().filter(|other| !is_gone(*other)) {
            let node = other.occupied_node().filter(|node| counted.contains(*node));
            if let Some(domain) = node.and_then(|node| nodes.get(node)?.label(key)) {
                *pods_in.entry(domain).or_default() += 1;
            }
        }
        let occupied = NodeSet::union(pods_in.keys().map(|domain| nodes.with_label(key, domain)));
        let has_empty_domain =
            !counted.is_within(&occupied) || (pods_in.len() as i64) < spread.min_domains.unwrap_or(1);
        let fewest = if has_empty_domain { 0 } else { pods_in.values().copied().min().unwrap_or(0) };
        Self { pods_in, fewest, newcomer: selector.matches(pod.labels()).into() }
    }

    /// The domains in which one more pod would exceed `max_skew`, each with the skew that it would make.
    pub fn too_crowded(&self, max_skew: i64) -> impl Iterator<Item = (&'a str, i64)> {
        let skews = self.pods_in.iter().map(|(domain, pods)| (*domain, pods + self.newcomer - self.fewest));
        skews.filter(move |(_, skew)| *skew > max_skew)
    }
}

impl<'a> AdmittedPod<'a> {
    /// The cluster's pods that count for a constraint with this selector.
    pub fn spread_over(&self, selector: &LabelSelector) -> Vec<PodRef<'a>> {
        let pods = self.facts.cluster.pods.matching(self.namespace(), selector, self.facts.work);
        pods.filter(|other| !other.is_terminating()).collect()
    }

    /// Which pods a constraint counts; `None` if it counts none, as the scheduler does for an empty selector too.
    pub fn spread_selector<'s>(&self, spread: &'s Spread) -> Option<Cow<'s, LabelSelector>> {
        self.facts.work.charge(Cost::LOOKUP * spread.size());
        let selector = with_label_keys(spread.label_selector.as_ref()?, &spread.match_label_keys, &[], self.labels());
        (!selector.is_empty()).then_some(selector)
    }
}
