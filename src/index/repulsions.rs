//! The terms of required anti-affinity that the cluster's pods carry. Thousands of workloads may carry the same one, so
//! each is kept once, with the groups of pods that have it.

use std::collections::BTreeSet;

use super::packed_store::{PackedStore, Place};
use super::pod_ref::Group;
use super::tags::{Filing, Tags};
use super::{PodRef, Pods};
use crate::model::{LabelSelector, Labels, PodSpec, PodTerm, Widened, pack_fields};
use crate::text::Str;
use crate::work::{Cost, Work};

#[derive(Default)]
pub(super) struct Repulsions {
    pub terms: PackedStore<Meant>,
    /// Terms under their selectors.
    tags: Tags,
    /// Each term with each group that carries it.
    carriers: BTreeSet<(Place, Place)>,
}

/// A term as its pod means it, with most of its label keys filled in.
pub(super) struct Meant {
    /// Empty if the term has `namespaces` or `namespaceSelector`.
    home: Str,
    term: PodTerm,
}

pack_fields!(Meant { home, term });

/// One term, and the way to the pods that carry it.
#[derive(Clone, Copy)]
pub struct Repulsion<'a> {
    /// No other term has it while this one has pods.
    pub id: Place,
    pub home: &'a str,
    /// At most one key of `mismatchLabelKeys` is left to fill in, and each carrier has that label.
    pub term: &'a PodTerm,
    pods: &'a Pods,
}

impl Meant {
    fn of(term: &PodTerm, selector: &LabelSelector, group: &Group) -> Self {
        let selector = selector.with_label_keys(&term.match_label_keys, &term.mismatch_label_keys, &group.labels);
        let is_local = term.namespaces.is_empty() && term.namespace_selector.is_none();
        // So all tenants that keep away from each other by one key have the same term.
        let is_its_own =
            |it: &Widened| term.mismatch_label_keys.contains(&it.key) && group.labels.get(&it.key) == Some(&it.value);
        let (selector, mismatch_label_keys) = match selector.widened().filter(is_its_own) {
            Some(widened) => (widened.selector, vec![widened.key]),
            None => (selector.into_owned(), Vec::new()),
        };
        let term = PodTerm {
            label_selector: Some(selector),
            mismatch_label_keys,
            namespaces: term.namespaces.clone(),
            namespace_selector: term.namespace_selector.clone(),
            topology_key: term.topology_key.clone(),
            ..PodTerm::default()
        };
        Self { home: if is_local { group.namespace.clone() } else { Str::default() }, term }
    }
}

impl Repulsions {
    pub fn file(&mut self, filing: Filing, place: Place, group: &Group, spec: &PodSpec) {
        for term in &spec.affinity.pod_anti_affinity.required {
            let Some(selector) = &term.label_selector else { continue };
            // To find its place takes a reference, which is kept only for a group that is new to it.
            let id = self.terms.acquire(Meant::of(term, selector, group));
            match filing {
                Filing::Add if self.carriers.insert((id, place)) => self.file_if_alone(filing, id),
                Filing::Remove if self.carriers.remove(&(id, place)) => {
                    self.terms.release(id);
                    self.file_if_alone(filing, id);
                    self.terms.release(id);
                }
                Filing::Add | Filing::Remove => self.terms.release(id),
            }
        }
    }

    fn file_if_alone(&mut self, filing: Filing, id: Place) {
        let Some(entry) = self.terms.entry(id).filter(|entry| entry.has_one_user()) else { return };
        let Meant { home, term } = self.terms.open(entry);
        if let Some(selector) = &term.label_selector {
            self.tags.file_selector(filing, home, selector, id);
        }
    }

    #[cfg(test)]
    pub fn is_empty(&self) -> bool {
        self.terms.len() + self.tags.len() + self.carriers.len() == 0
    }
}

impl Pods {
    /// The terms that may match a pod with these labels.
    pub fn repelling(&self, namespace: &str, labels: &Labels, work: Work<'_>) -> Vec<Repulsion<'_>> {
        let Repulsions { terms, tags, carriers } = &self.repulsions;
        if carriers.is_empty() {
            return Vec::new();
        }
        let mut ids = tags.selecting(namespace, labels, work);
        ids.extend(tags.selecting("", labels, work));
        ids.sort_unstable();
        ids.dedup();
        let mut found = Vec::new();
        for id in ids {
            let Some(entry) = terms.entry(id).filter(|entry| work.pay(entry.cost())) else { break };
            let Meant { home, term } = terms.open(entry);
            found.push(Repulsion { id, home, term, pods: self });
        }
        found
    }
}

impl<'a> Repulsion<'a> {
    /// Finished ones too.
    pub fn carriers(self, work: Work<'_>) -> Vec<PodRef<'a>> {
        let groups = self.pods.repulsions.carriers.range((self.id, 0)..=(self.id, Place::MAX));
        work.each(groups.flat_map(|(_, group)| self.pods.members(*group)), Cost::LOOKUP).collect()
    }

    pub fn is_carried_by(self, pod: PodRef<'_>) -> bool {
        self.pods.repulsions.carriers.contains(&(self.id, pod.group_place()))
    }
}
