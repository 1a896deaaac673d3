//! The filters for required affinity and anti-affinity between pods.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Absent, Filters, Reason, Rejections};
use crate::facts::Facts;
use crate::index::{NodeSet, PodRef};
use crate::model::{Expression, Kind, LabelSelector, Labels, PodTerm};
use crate::scheduler::AdmittedPod;
use crate::text::Str;

/// A selector with `matchLabelKeys` and `mismatchLabelKeys` filled in from the pod's own labels.
pub(super) fn with_label_keys<'a>(
    selector: &'a LabelSelector,
    same: &[Str],
    different: &[Str],
    own: &Labels,
) -> Cow<'a, LabelSelector> {
    let mut selector = Cow::Borrowed(selector);
    for (key, operator) in same.iter().map(|key| (key, "In")).chain(different.iter().map(|key| (key, "NotIn"))) {
        if let Some(value) = own.get(key) {
            selector.to_mut().match_expressions.push(Expression::new(key, operator, vec![value.clone()]));
        }
    }
    selector
}

/// A pod affinity term, as the pod that carries it means it.
pub struct PodMatcher<'a> {
    term: &'a PodTerm,
    selector: Option<Cow<'a, LabelSelector>>,
    home: &'a str,
    facts: Facts<'a>,
    /// For holding the term against one pod or namespace.
    steps: usize,
}

impl<'a> PodMatcher<'a> {
    /// `home` and `labels` are those of the pod that carries the term.
    pub fn new(term: &'a PodTerm, home: &'a str, labels: &Labels, facts: Facts<'a>) -> Self {
        let filled = |selector| with_label_keys(selector, &term.match_label_keys, &term.mismatch_label_keys, labels);
        let steps = 25 + 2 * term.size();
        facts.work.charge(10 * term.size());
        Self { term, selector: term.label_selector.as_ref().map(filled), home, facts, steps }
    }

    /// Whether the term is about a pod in this namespace with these labels.
    pub fn matches(&self, namespace: &str, labels: &Labels) -> bool {
        self.facts.work.pay(self.steps)
            && self.selector.as_ref().is_some_and(|selector| selector.matches(labels))
            && self.looks_in(namespace)
    }

    fn looks_in(&self, namespace: &str) -> bool {
        let selects = |selector: &LabelSelector| match self.facts.namespace(namespace) {
            Some(known) => selector.matches(&known.meta.labels),
            None => selector.matches(&Labels::of_unknown_namespace(namespace)),
        };
        match (&self.term.namespaces[..], &self.term.namespace_selector) {
            ([], None) => namespace == self.home,
            (names, selector) => names.iter().any(|name| name == namespace) || selector.as_ref().is_some_and(selects),
        }
    }

    /// The matching pods that occupy a node.
    fn pods(&self, absent: &Absent<'_>) -> Vec<PodRef<'_>> {
        let Some(selector) = &self.selector else { return Vec::new() };
        let Facts { cluster, work, .. } = self.facts;
        let mut namespaces: BTreeSet<&str> = self.term.namespaces.iter().map(Str::as_str).chain([self.home]).collect();
        if self.term.namespace_selector.is_some() {
            if cluster.count(Kind::Namespace.name()) > 0 {
                namespaces.extend(work.each(cluster.names(Kind::Namespace.name()), 10).map(|(_, name)| name));
            } else if work.pay(10 * cluster.pods.len()) {
                namespaces.extend(cluster.pods.namespaces());
            }
        }
        let namespaces = work.each(namespaces, self.steps).filter(|namespace| self.looks_in(namespace));
        let pods = namespaces.flat_map(|namespace| cluster.pods.matching(namespace, selector, work));
        pods.filter(|pod| pod.occupied_node().is_some() && !absent.contains(*pod)).collect()
    }

    /// The nodes that share a domain with any of these pods.
    fn domains_of<'p>(&self, pods: impl IntoIterator<Item = PodRef<'p>>) -> NodeSet {
        let nodes = &self.facts.cluster.nodes;
        let key = self.term.topology_key.as_str();
        let mut domains = NodeSet::default();
        for node in self.facts.work.each(pods, nodes.set_steps()).filter_map(PodRef::occupied_node) {
            if !domains.contains(node)
                && let Some(domain) = nodes.get(node).and_then(|node| node.label(key))
            {
                domains = domains.or(nodes.with_label(key, domain));
            }
        }
        domains
    }
}

fn matchers<'a>(terms: &'a [PodTerm], pod: &AdmittedPod<'a>) -> Vec<PodMatcher<'a>> {
    // Each term will have a set of nodes.
    let terms = pod.facts.work.each(terms, 100);
    terms.map(|term| PodMatcher::new(term, pod.namespace(), pod.labels, pod.facts)).collect()
}

/// Turns down the nodes that are not near the pods that this one wants.
pub(super) fn affinity(filters: &Filters<'_, '_>) -> Rejections {
    let pod = filters.pod;
    let terms = matchers(&pod.spec.affinity.pod_affinity.required, pod);
    let Some(first) = terms.first() else { return Vec::new() };
    // The scheduler counts only pods that match all terms at once.
    let matches_all = |namespace: &str, labels: &Labels| terms.iter().all(|term| term.matches(namespace, labels));
    let mut company = first.pods(&filters.absent);
    company.retain(|other| matches_all(other.namespace(), other.labels()));
    let domains: Vec<NodeSet> = terms.iter().map(|term| term.domains_of(company.iter().copied())).collect();
    // The first of a group of pods that want each other may go wherever the keys exist.
    let is_first = domains.iter().all(NodeSet::is_empty) && matches_all(pod.namespace(), pod.labels);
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
        refused = refused.or(&matcher.domains_of(matcher.pods(&filters.absent)));
    }
    vec![(Reason::PodAntiAffinity, refused)]
}

/// Turns down the nodes that are near pods which avoid this one.
pub(super) fn existing_anti_affinity(filters: &Filters<'_, '_>) -> Rejections {
    let pod = filters.pod;
    let mut refused = NodeSet::default();
    let work = pod.facts.work;
    for alike in work.each(pod.facts.cluster.pods.repelling(pod.labels), 25) {
        let Some(other) = alike.clone().next() else { continue };
        for term in work.each(&other.spec().affinity.pod_anti_affinity.required, 1) {
            let matcher = PodMatcher::new(term, other.namespace(), other.labels(), pod.facts);
            if matcher.matches(pod.namespace(), pod.labels) {
                let present = alike.clone().filter(|other| !filters.absent.contains(*other));
                refused = refused.or(&matcher.domains_of(present));
            }
        }
    }
    vec![(Reason::ExistingAntiAffinity, refused)]
}
