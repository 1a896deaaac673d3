//! Which pods a term of pod affinity or anti-affinity is about.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::hash::Hash;

use super::{AdmittedPod, DomainCounts, Population};
use crate::facts::{Facts, workloads};
use crate::index::{Basis, PodRef};
use crate::model::{Kind, LabelSelector, Labels, Object, PodTerm, Widened};
use crate::text::{Str, listed, quoted};
use crate::work::Cost;

/// A pod affinity term, as the pod that carries it means it.
pub struct PodMatcher<'a> {
    pub term: &'a PodTerm,
    /// `None` matches no pod.
    pub selector: Option<Cow<'a, LabelSelector>>,
    pub home: &'a str,
    widened: Option<Widened>,
    facts: Facts<'a>,
    /// For holding the term against one pod or namespace.
    cost: Cost,
}

impl<'a> PodMatcher<'a> {
    /// `home` and `labels` are those of the pod that carries the term.
    pub fn new(term: &'a PodTerm, home: &'a str, labels: &Labels, facts: Facts<'a>) -> Self {
        let filled = |selector: &'a LabelSelector| {
            selector.with_label_keys(&term.match_label_keys, &term.mismatch_label_keys, labels)
        };
        let cost = Cost::LOOKUP + Cost::COMPARE * term.size();
        facts.work.charge(Cost::LOOKUP * term.size());
        let selector = term.label_selector.as_ref().map(filled);
        Self { term, widened: selector.as_deref().and_then(LabelSelector::widened), selector, home, facts, cost }
    }

    /// Whether the term is about a pod in this namespace with these labels.
    pub fn matches(&self, namespace: &str, labels: &Labels) -> bool {
        self.selects(self.selector.as_deref(), namespace, labels)
    }

    fn selects(&self, selector: Option<&LabelSelector>, namespace: &str, labels: &Labels) -> bool {
        self.facts.work.pay(self.cost) && selector.is_some_and(|it| it.matches(labels)) && self.looks_in(namespace)
    }

    fn group_selector(&self) -> Option<&LabelSelector> {
        self.widened.as_ref().map(|widened| &widened.selector).or(self.selector.as_deref())
    }

    /// Whether it may be about a pod that is made from one of an object's templates.
    pub fn may_match_pods_of(&self, object: &Object) -> bool {
        let Some(selector) = &self.selector else { return false };
        let mut pods =
            object.pods().take_while(|pod| self.facts.work.pay(self.cost + Cost::LOOKUP * pod.labels.iter().len()));
        pods.any(|pod| selector.may_match(&object.next_pod_labels(pod.labels), self.facts.cluster.features))
            && self.looks_in(&object.meta.namespace)
    }

    /// Whether it is about the pods of this namespace.
    pub fn looks_in(&self, namespace: &str) -> bool {
        let selects = |selector: &LabelSelector| match self.facts.namespace(namespace) {
            Some(known) => selector.matches(&known.meta.labels),
            None => selector.matches(&Labels::of_unknown_namespace(namespace)),
        };
        match (&self.term.namespaces[..], &self.term.namespace_selector) {
            ([], None) => namespace == self.home,
            (_, Some(selector)) if selector.is_empty() => true,
            (names, selector) => names.iter().any(|name| name == namespace) || selector.as_ref().is_some_and(selects),
        }
    }

    /// The known namespaces in which it looks.
    fn namespaces(&self) -> Vec<&'a str> {
        let Facts { cluster, siblings, work, .. } = self.facts;
        let mut namespaces: BTreeSet<&str> = self.term.namespaces.iter().map(Str::as_str).chain([self.home]).collect();
        if self.term.namespace_selector.is_some() {
            namespaces.extend(work.each(cluster.names_in(Kind::Namespace, ""), Cost::LOOKUP));
            namespaces.extend(work.each(cluster.pods.namespaces(), Cost::COMPARE));
            namespaces.extend(siblings.iter().flat_map(|(siblings, _)| &siblings.namespaces));
        }
        work.each(namespaces, self.cost).filter(|namespace| self.looks_in(namespace)).collect()
    }

    /// Its pods, by the domains of its topology key.
    pub fn counts(&self) -> DomainCounts<'a> {
        DomainCounts::of(self, &self.term.topology_key, self.facts.cluster.nodes.all(), self.facts)
    }

    /// The workloads and manifests whose pods it may be about, as `workloads::possible` finds them.
    pub fn possible_workloads(&self) -> Vec<&'a Object> {
        let Some(selector) = &self.selector else { return Vec::new() };
        let nearby = self.namespaces().into_iter().flat_map(|name| workloads::possible(name, selector, self.facts));
        nearby.filter(|object| self.may_match_pods_of(object)).collect()
    }

    /// "`app=db` in the namespace `shop`".
    pub fn describe(&self) -> String {
        let selector = self.selector.as_ref().map_or("no `labelSelector`".into(), quoted);
        let place = match (self.term.namespaces.as_slice(), &self.term.namespace_selector) {
            (_, Some(namespaces)) if namespaces.is_empty() => "any namespace".into(),
            ([], Some(namespaces)) => format!("the namespaces with {}", quoted(namespaces)),
            (names, Some(namespaces)) => {
                format!("{} or the namespaces with {}", listed(names.iter().map(quoted)), quoted(namespaces))
            }
            ([], None) => format!("the namespace {}", quoted(self.home)),
            ([name], None) => format!("the namespace {}", quoted(name)),
            (names, None) => format!("the namespaces {}", listed(names.iter().map(quoted))),
        };
        format!("{selector} in {place}")
    }
}

/// The cluster's pods that it is about, but for those that have finished.
impl<'a> Population<'a> for PodMatcher<'a> {
    fn question(&self) -> impl Hash {
        let PodTerm { namespaces, namespace_selector, .. } = self.term;
        let home = (namespaces.is_empty() && namespace_selector.is_none()).then_some(self.home);
        (self.group_selector(), namespaces, namespace_selector, home)
    }

    fn basis(&self) -> Basis<'static> {
        Basis::Kinds(if self.term.namespace_selector.is_some() { &[Kind::Namespace] } else { &[] })
    }

    fn candidates(&self) -> Vec<PodRef<'a>> {
        let Some(selector) = self.group_selector() else { return Vec::new() };
        let Facts { cluster, work, .. } = self.facts;
        if self.term.namespace_selector.is_some() && self.facts.remembers() {
            return cluster.pods.matching_anywhere(selector).collect();
        }
        self.namespaces().into_iter().flat_map(|namespace| cluster.pods.matching(namespace, selector, work)).collect()
    }

    fn is_in_group(&self, pod: PodRef<'_>) -> bool {
        self.selects(self.group_selector(), pod.namespace(), pod.labels())
    }

    fn exception(&self) -> Option<(&Str, &Str)> {
        self.widened.as_ref().map(|widened| (&widened.key, &widened.value))
    }
}

impl<'a> AdmittedPod<'a> {
    /// One of its own terms, as it means it.
    pub fn matcher(&self, term: &'a PodTerm) -> PodMatcher<'a> {
        PodMatcher::new(term, self.namespace(), self.labels(), self.facts)
    }
}
