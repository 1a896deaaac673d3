//! The filter for required affinity and anti-affinity between pods.

use std::borrow::Cow;
use std::collections::BTreeSet;

use super::{Absent, Reason};
use crate::model::{Expression, Kind, LabelSelector, Labels, PodTerm, label};
use crate::placement::{AdmittedPod, Facts, NodeSet, PodRef};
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
}

impl<'a> PodMatcher<'a> {
    pub fn new(term: &'a PodTerm, home: &'a str, labels: &Labels, facts: Facts<'a>) -> Self {
        let filled = |selector| with_label_keys(selector, &term.match_label_keys, &term.mismatch_label_keys, labels);
        Self { term, selector: term.label_selector.as_ref().map(filled), home, facts }
    }

    pub fn matches(&self, namespace: &str, labels: &Labels) -> bool {
        self.selector.as_ref().is_some_and(|selector| selector.matches(labels)) && self.looks_in(namespace)
    }

    fn looks_in(&self, namespace: &str) -> bool {
        let selects = |selector: &LabelSelector| match self.facts.namespace(namespace) {
            Some(known) => selector.matches(&known.meta.labels),
            None => selector.matches(&[(label::NAMESPACE_NAME.into(), namespace.into())].into_iter().collect()),
        };
        match (&self.term.namespaces[..], &self.term.namespace_selector) {
            ([], None) => namespace == self.home,
            (names, selector) => names.iter().any(|name| name == namespace) || selector.as_ref().is_some_and(selects),
        }
    }

    /// The matching pods that occupy a node.
    fn pods(&self, absent: &Absent<'_>) -> Vec<PodRef<'_>> {
        let cluster = self.facts.cluster;
        let mut namespaces: BTreeSet<&str> = self.term.namespaces.iter().map(Str::as_str).chain([self.home]).collect();
        if self.term.namespace_selector.is_some() {
            let known = cluster.count(Kind::Namespace) > 0;
            namespaces.extend(if known {
                cluster.names(Kind::Namespace).map(|(_, name)| name).collect()
            } else {
                cluster.pods.namespaces()
            });
        }
        let Some(selector) = &self.selector else { return Vec::new() };
        let namespaces = namespaces.into_iter().filter(|namespace| self.looks_in(namespace));
        let pods = namespaces.flat_map(|namespace| cluster.pods.matching(namespace, selector));
        pods.filter(|pod| pod.occupied_node().is_some() && !absent.contains(*pod)).collect()
    }

    /// The nodes that share a domain with any of these pods.
    pub fn domains_of<'p>(&self, pods: impl Iterator<Item = PodRef<'p>>) -> NodeSet {
        let (nodes, key) = (&self.facts.cluster.nodes, self.term.topology_key.as_str());
        pods.filter_map(PodRef::occupied_node).fold(NodeSet::default(), |domains, node| {
            let domain =
                Some(node).filter(|node| !domains.contains(*node)).and_then(|node| nodes.get(node)?.label(key));
            match domain {
                Some(domain) => domains.or(nodes.with_label(key, domain)),
                None => domains,
            }
        })
    }
}

pub(super) fn refusals<'a>(pod: &AdmittedPod<'a>, absent: &Absent<'_>, facts: Facts<'a>) -> [(Reason, NodeSet); 3] {
    let matchers =
        |terms: &'a [PodTerm]| terms.iter().map(|term| PodMatcher::new(term, pod.namespace(), pod.labels, facts));
    let affinity = &pod.spec.affinity;
    let attracted: Vec<PodMatcher<'_>> = matchers(&affinity.pod_affinity.required).collect();
    let repelled =
        matchers(&affinity.pod_anti_affinity.required).map(|term| term.domains_of(term.pods(absent).into_iter()));
    [
        (Reason::PodAffinity, lacking_company(pod, &attracted, absent, facts)),
        (Reason::PodAntiAffinity, repelled.fold(NodeSet::default(), |all, set| all.or(&set))),
        (Reason::ExistingAntiAffinity, repelled_by_others(pod, absent, facts)),
    ]
}

fn lacking_company(pod: &AdmittedPod<'_>, terms: &[PodMatcher<'_>], absent: &Absent<'_>, facts: Facts<'_>) -> NodeSet {
    let (nodes, Some(first)) = (&facts.cluster.nodes, terms.first()) else { return NodeSet::default() };
    // The scheduler counts only pods that match all terms at once.
    let matches_all = |namespace: &str, labels: &Labels| terms.iter().all(|term| term.matches(namespace, labels));
    let mut company = first.pods(absent);
    company.retain(|other| matches_all(other.namespace(), other.labels()));
    let domains: Vec<NodeSet> = terms.iter().map(|term| term.domains_of(company.iter().copied())).collect();
    // The first of a group of pods that want each other may go wherever the keys exist.
    let allowed = if domains.iter().all(NodeSet::is_empty) && matches_all(pod.namespace(), pod.labels) {
        terms.iter().fold(nodes.all().clone(), |set, term| set.and(nodes.with_key(&term.term.topology_key)))
    } else {
        domains.iter().fold(nodes.all().clone(), NodeSet::and)
    };
    nodes.all().clone().without(&allowed)
}

fn repelled_by_others(pod: &AdmittedPod<'_>, absent: &Absent<'_>, facts: Facts<'_>) -> NodeSet {
    let mut refused = NodeSet::default();
    for alike in facts.cluster.pods.repelling(pod.labels) {
        let Some(other) = alike.clone().next() else { continue };
        for term in &other.spec().affinity.pod_anti_affinity.required {
            let matcher = PodMatcher::new(term, other.namespace(), other.labels(), facts);
            if matcher.matches(pod.namespace(), pod.labels) {
                refused = refused.or(&matcher.domains_of(alike.clone().filter(|other| !absent.contains(*other))));
            }
        }
    }
    refused
}
