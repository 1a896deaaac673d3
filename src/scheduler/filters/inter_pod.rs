//! The filters for required affinity and anti-affinity between pods.

use std::hash::Hash;

use super::{Filters, Reason, Rejections};
use crate::index::{Basis, NodeSet, PodRef};
use crate::model::{Kind, Labels, PodTerm};
use crate::scheduler::population::Carriers;
use crate::scheduler::{AdmittedPod, DomainCounts, PodMatcher, Population};
use crate::text::Str;
use crate::work::Cost;

/// The terms of a pod's required affinity. The scheduler counts only the pods that match them all at once.
pub(super) struct Peers<'a>(pub Vec<PodMatcher<'a>>);

pub(super) fn matchers<'a>(terms: &'a [PodTerm], pod: &AdmittedPod<'a>) -> Vec<PodMatcher<'a>> {
    // Each term will have a set of nodes.
    let terms = pod.facts.work.each(terms, Cost::BUILD);
    terms.map(|term| pod.matcher(term)).collect()
}

impl<'a> Peers<'a> {
    pub fn of(pod: &AdmittedPod<'a>) -> Self {
        Self(matchers(&pod.spec.affinity.pod_affinity.required, pod))
    }

    /// If so, the first of a group of pods that want each other may go wherever the keys exist.
    pub fn include(&self, pod: &AdmittedPod<'_>) -> bool {
        self.all_match(pod.namespace(), pod.labels())
    }

    fn all_match(&self, namespace: &str, labels: &Labels) -> bool {
        self.0.iter().all(|term| term.matches(namespace, labels))
    }
}

impl<'a> Population<'a> for Peers<'a> {
    fn question(&self) -> impl Hash {
        self.0.iter().map(|term| (term.question(), term.exception())).collect::<Vec<_>>()
    }

    fn basis(&self) -> Basis<'static> {
        Basis::Kinds(&[Kind::Namespace])
    }

    fn candidates(&self) -> Vec<PodRef<'a>> {
        self.0.first().map(PodMatcher::candidates).unwrap_or_default()
    }

    fn is_in_group(&self, pod: PodRef<'_>) -> bool {
        self.all_match(pod.namespace(), pod.labels())
    }
}

impl<'a> Filters<'_, 'a> {
    /// Those of a population that occupy a node and are not taken as gone, by the domains of a key.
    pub fn present(&self, population: &impl Population<'a>, key: &'a str) -> DomainCounts<'a> {
        let gone = self.pod.facts.work.each(self.absent.all(), Cost::COMPARE).filter(|pod| population.has(*pod));
        DomainCounts::of(population, key, self.pod.nodes().all(), self.pod.facts).without(gone)
    }

    /// The same pods, as far as they are on these nodes.
    pub fn present_on(&self, population: &impl Population<'a>, among: &NodeSet) -> Vec<PodRef<'a>> {
        let pods = self.pod.nodes().iter(among).flat_map(|node| node.pods(&self.pod.facts.cluster.pods));
        pods.filter(|pod| !self.absent.contains(*pod) && population.has(*pod)).collect()
    }

    /// For each term of its pod affinity, the peers in the domains of that term.
    pub(super) fn wanted(&self, peers: &Peers<'a>) -> Vec<DomainCounts<'a>> {
        peers.0.iter().map(|matcher| self.present(peers, &matcher.term.topology_key)).collect()
    }

    /// The terms of other pods' anti-affinity that keep this one away, each with the pods that carry it.
    pub fn repelling(&self) -> Vec<(PodMatcher<'a>, Carriers<'a>)> {
        let (pod, facts) = (self.pod, self.pod.facts);
        let mut repelling = Vec::new();
        for repulsion in facts.cluster.pods.repelling(pod.namespace(), pod.labels(), facts.work) {
            let matcher = PodMatcher::new(repulsion.term, repulsion.home, &Labels::new(), facts);
            if matcher.matches(pod.namespace(), pod.labels()) {
                let own = |key: &Str| Some((key.clone(), pod.labels().get(key)?.clone()));
                let exception = repulsion.term.mismatch_label_keys.first().and_then(own);
                repelling.push((matcher, Carriers { repulsion, exception, facts }));
            }
        }
        repelling
    }
}

/// Turns down the nodes that are not near the pods that this one wants.
pub(super) fn affinity(filters: &Filters<'_, '_>) -> Rejections {
    let pod = filters.pod;
    if pod.spec.affinity.pod_affinity.required.is_empty() {
        return Vec::new();
    }
    let peers = Peers::of(pod);
    let wanted = filters.wanted(&peers);
    let is_first = peers.include(pod) && wanted.iter().all(|pods| pods.total() == 0);
    let nodes = pod.nodes();
    let mut allowed = nodes.all().clone();
    for pods in wanted {
        allowed = if is_first { allowed.and(nodes.with_key(pods.key)) } else { allowed.and(&pods.nodes_above(0)) };
    }
    vec![(Reason::PodAffinity, nodes.except(&allowed))]
}

/// Turns down the nodes that are near pods which this one avoids.
pub(super) fn anti_affinity(filters: &Filters<'_, '_>) -> Rejections {
    let pod = filters.pod;
    let mut refused = NodeSet::default();
    for matcher in matchers(&pod.spec.affinity.pod_anti_affinity.required, pod) {
        let key = &matcher.term.topology_key;
        refused = refused.or(&filters.nominated_by(|other| matcher.has(other)).and(pod.nodes().with_key(key)));
        refused = refused.or(&filters.present(&matcher, key).nodes_above(0));
    }
    vec![(Reason::PodAntiAffinity, refused)]
}

/// Turns down the nodes that are near pods which avoid this one.
pub(super) fn existing_anti_affinity(filters: &Filters<'_, '_>) -> Rejections {
    let mut refused = filters.closed_by_nominees();
    for (matcher, carriers) in filters.repelling() {
        refused = refused.or(&filters.present(&carriers, &matcher.term.topology_key).nodes_above(0));
    }
    vec![(Reason::ExistingAntiAffinity, refused)]
}
