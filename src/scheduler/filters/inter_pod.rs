//! The filters for required affinity and anti-affinity between pods.

use super::{Filters, Reason, Rejections};
use crate::index::{NodeSet, PodRef};
use crate::model::{Labels, PodTerm};
use crate::scheduler::{AdmittedPod, PodMatcher};
use crate::work::Cost;

/// The pods that a pod's required affinity wants it near.
pub(super) struct AffinityPeers<'a> {
    pub terms: Vec<PodMatcher<'a>>,
    pub pods: Vec<PodRef<'a>>,
    /// The first of a group of pods that want each other may go wherever the keys exist.
    pub wants_its_own_kind: bool,
}

pub(super) fn matchers<'a>(terms: &'a [PodTerm], pod: &AdmittedPod<'a>) -> Vec<PodMatcher<'a>> {
    // Each term will have a set of nodes.
    let terms = pod.facts.work.each(terms, Cost::BUILD);
    terms.map(|term| pod.matcher(term)).collect()
}

impl Filters<'_, '_> {
    /// The pods that a term is about, as far as they occupy a node and are not taken as gone.
    pub fn present<'m>(&self, matcher: &PodMatcher<'m>) -> Vec<PodRef<'m>> {
        let mut pods = matcher.pods();
        pods.retain(|pod| pod.occupied_node().is_some() && !self.absent.contains(*pod));
        pods
    }

    /// The terms of its pod affinity, and the pods that match them all at once. The scheduler counts no others.
    pub(super) fn peers(&self) -> AffinityPeers<'_> {
        let pod = self.pod;
        let terms = matchers(&pod.spec.affinity.pod_affinity.required, pod);
        let matches_all = |namespace: &str, labels: &Labels| terms.iter().all(|term| term.matches(namespace, labels));
        let mut pods = terms.first().map(|first| self.present(first)).unwrap_or_default();
        pods.retain(|other| matches_all(other.namespace(), other.labels()));
        AffinityPeers { wants_its_own_kind: matches_all(pod.namespace(), pod.labels()), pods, terms }
    }

    /// The pods whose own anti-affinity keeps this one away: alike ones together, each with the term that does.
    pub fn repelling(&self) -> Vec<(PodMatcher<'_>, Vec<PodRef<'_>>)> {
        let pod = self.pod;
        let work = pod.facts.work;
        let mut repelling = Vec::new();
        for alike in pod.facts.cluster.pods.repelling(pod.namespace(), pod.labels(), work) {
            let Some(other) = alike.clone().next() else { continue };
            for term in work.each(&other.spec().affinity.pod_anti_affinity.required, Cost::GLANCE) {
                let matcher = PodMatcher::new(term, other.namespace(), other.labels(), pod.facts);
                if matcher.matches(pod.namespace(), pod.labels()) {
                    let present = work.each(alike.clone(), Cost::COMPARE).filter(|other| !self.absent.contains(*other));
                    repelling.push((matcher, present.collect()));
                }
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
    let AffinityPeers { terms, pods, wants_its_own_kind } = filters.peers();
    let domains: Vec<NodeSet> = terms.iter().map(|term| term.domains_of(pods.iter().copied())).collect();
    let is_first = wants_its_own_kind && domains.iter().all(NodeSet::is_empty);
    let nodes = pod.nodes();
    let mut allowed = nodes.all().clone();
    for (matcher, domains) in terms.iter().zip(&domains) {
        allowed = allowed.and(if is_first { nodes.with_key(&matcher.term.topology_key) } else { domains });
    }
    vec![(Reason::PodAffinity, nodes.except(&allowed))]
}

/// Turns down the nodes that are near pods which this one avoids.
pub(super) fn anti_affinity(filters: &Filters<'_, '_>) -> Rejections {
    let pod = filters.pod;
    let mut refused = NodeSet::default();
    for matcher in matchers(&pod.spec.affinity.pod_anti_affinity.required, pod) {
        let nominated = filters.nominated_by(|other| matcher.matches(other.namespace(), other.labels()));
        refused = refused.or(&nominated.and(pod.nodes().with_key(&matcher.term.topology_key)));
        refused = refused.or(&matcher.domains_of(filters.present(&matcher)));
    }
    vec![(Reason::PodAntiAffinity, refused)]
}

/// Turns down the nodes that are near pods which avoid this one.
pub(super) fn existing_anti_affinity(filters: &Filters<'_, '_>) -> Rejections {
    let mut refused = filters.closed_by_nominees();
    for (matcher, pods) in filters.repelling() {
        refused = refused.or(&matcher.domains_of(pods));
    }
    vec![(Reason::ExistingAntiAffinity, refused)]
}
