//! The domains of a topology spread constraint, and how many pods each holds.

use std::borrow::Cow;
use std::hash::Hash;

use super::{AdmittedPod, DomainCounts, Population, WhichTaints, selected_by};
use crate::facts::Facts;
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
    pub pods: DomainCounts<'a>,
    /// What the skew is measured from: the count of the emptiest domain, or zero while there are too few domains.
    pub fewest: i64,
    /// 1 if the pod itself counts, and else 0.
    pub newcomer: i64,
}

/// The pods that count for a constraint.
pub(super) struct SpreadPods<'a> {
    namespace: &'a str,
    /// `None` counts no pod.
    selector: Option<Cow<'a, LabelSelector>>,
    facts: Facts<'a>,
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
    /// Counts the cluster's pods on the `counted` nodes, but for those that are `gone`.
    pub fn of<'g, 'p: 'a>(
        pod: &AdmittedPod<'p>,
        spread: &'a Spread,
        counted: &NodeSet,
        gone: impl IntoIterator<Item = PodRef<'g>>,
    ) -> Self {
        let population = SpreadPods::of(pod, spread);
        let gone = gone.into_iter().filter(|other| population.has(*other));
        let pods = DomainCounts::of(&population, &spread.topology_key, counted, pod.facts).without(gone);
        let has_empty_domain =
            !counted.is_within(&pods.nodes_above(0)) || pods.occupied_domains() < spread.min_domains.unwrap_or(1);
        let fewest = if has_empty_domain { 0 } else { pods.levels().next().map_or(0, |(pods, _)| pods) };
        let newcomer = population.selector.is_some_and(|selector| selector.matches(pod.labels())).into();
        Self { pods, fewest, newcomer }
    }

    /// The most pods that a domain may hold before this one joins them.
    pub fn most(&self, max_skew: i64) -> i64 {
        self.fewest.saturating_add(max_skew) - self.newcomer
    }

    /// The nodes in whose domain one more pod would exceed `max_skew`.
    pub fn too_crowded(&self, max_skew: i64) -> NodeSet {
        self.pods.nodes_above(self.most(max_skew))
    }
}

impl<'a> SpreadPods<'a> {
    pub fn of<'p: 'a>(pod: &AdmittedPod<'p>, spread: &'a Spread) -> Self {
        Self { namespace: pod.namespace(), selector: pod.spread_selector(spread), facts: pod.facts }
    }
}

impl<'a> Population<'a> for SpreadPods<'a> {
    fn question(&self) -> impl Hash {
        (self.namespace, &self.selector)
    }

    fn candidates(&self) -> Vec<PodRef<'a>> {
        let Some(selector) = &self.selector else { return Vec::new() };
        self.facts.cluster.pods.matching(self.namespace, selector, self.facts.work).collect()
    }

    fn is_in_group(&self, pod: PodRef<'_>) -> bool {
        pod.namespace() == self.namespace
            && !pod.is_terminating()
            && self.selector.as_ref().is_some_and(|selector| selector.matches(pod.labels()))
    }
}

impl AdmittedPod<'_> {
    /// Which pods a constraint counts; `None` if it counts none, as the scheduler does for an empty selector too.
    pub fn spread_selector<'s>(&self, spread: &'s Spread) -> Option<Cow<'s, LabelSelector>> {
        self.facts.work.charge(Cost::LOOKUP * spread.size());
        let selector = spread.label_selector.as_ref()?.with_label_keys(&spread.match_label_keys, &[], self.labels());
        (!selector.is_empty()).then_some(selector)
    }
}
