//! How many of some pods each topology domain holds. Spreads, affinity, anti-affinity and preemption all count here.
//!
//! A count of many pods is remembered, and after an edit only the nodes that it concerns are counted again. So the next
//! pod of a large service costs no more than that of a small one.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;

use super::population::{Population, has_label};
use crate::facts::Facts;
use crate::index::{Answer, Cluster, Edited, NodeId, NodeRef, NodeSet, Nodes, PodRef};
use crate::model::{Expression, LabelSelector};
use crate::text::Str;
use crate::work::Cost;

/// Fewer pods are counted anew each time.
const MIN_REMEMBERED_PODS: usize = if cfg!(test) { 1 } else { 32 };
/// To count one node again costs about as much as finding so many pods in the index.
const PODS_PER_EDIT: usize = if cfg!(test) { 0 } else { 2 };
/// A label that so many pods have is one of few, and gets a count of its own.
const MAX_EXCEPTED_PODS: usize = if cfg!(test) { 3 } else { 512 };

type Test<'t> = &'t dyn Fn(PodRef<'_>) -> bool;

/// The pods of a population, by the domains of one topology key.
pub struct DomainCounts<'a> {
    pub key: &'a str,
    nodes: &'a Nodes,
    tally: Arc<Tally>,
    /// By domain, the pods of `tally` that are left out.
    gone: HashMap<&'a str, i64>,
    /// In place of that of `tally`, once any are.
    levels: Option<Levels>,
}

#[derive(Clone, Default)]
struct Tally {
    /// The nodes whose pods count.
    counted: NodeSet,
    hosts: NodeSet,
    /// For each of `hosts`, its domain and its pods.
    on_node: HashMap<NodeId, (Str, i64)>,
    in_domain: HashMap<Str, i64>,
    levels: Levels,
    total: i64,
    /// How many pods were looked at to make it.
    size: usize,
}

/// For each number above 0, the nodes whose domain holds so many pods.
#[derive(Clone, Default)]
struct Levels(BTreeMap<i64, NodeSet>);

impl Answer for Tally {
    fn is_worth_keeping(&self) -> bool {
        self.size >= MIN_REMEMBERED_PODS
    }

    fn rough_bytes(&self) -> usize {
        self.on_node.len() * 128
    }
}

impl Levels {
    fn shift(&mut self, nodes: &NodeSet, from: i64, to: i64) {
        if let Some(left) = self.0.remove(&from).map(|old| old.without(nodes)).filter(|left| !left.is_empty()) {
            self.0.insert(from, left);
        }
        if to > 0 && !nodes.is_empty() {
            let level = self.0.entry(to).or_default();
            *level = std::mem::take(level).or(nodes);
        }
    }

    fn remove(&mut self, node: NodeId) {
        self.0.retain(|_, nodes| {
            nodes.remove(node);
            !nodes.is_empty()
        });
    }
}

impl Tally {
    fn of(candidates: Vec<PodRef<'_>>, counts: Test<'_>, key: &str, counted: &NodeSet, facts: Facts<'_>) -> Self {
        let nodes = &facts.cluster.nodes;
        let mut tally = Self { counted: counted.clone(), size: candidates.len(), ..Self::default() };
        let occupied = candidates.into_iter().filter(|pod| counts(*pod)).filter_map(PodRef::node);
        for node in occupied.filter(|node| counted.contains(*node)) {
            if let Some(domain) = nodes.get(node).and_then(|node| node.label(key)) {
                tally.hosts.insert(node);
                tally.on_node.entry(node).or_insert_with(|| (domain.into(), 0)).1 += 1;
            }
        }
        for (domain, pods) in tally.on_node.values() {
            *tally.in_domain.entry(domain.clone()).or_default() += pods;
            tally.total += pods;
        }
        for (domain, pods) in facts.work.each(&tally.in_domain, Cost::LOOKUP + nodes.set_cost()) {
            tally.levels.shift(nodes.with_label(key, domain), 0, *pods);
        }
        tally
    }

    /// The nodes whose count may be another by now; `None` if they are so many that it is quicker to start anew.
    fn stale_nodes(&self, edited: Edited<'_>, counted: &NodeSet) -> Option<NodeSet> {
        let is_few = |nodes: usize| nodes * PODS_PER_EDIT <= self.size;
        if !is_few(edited.nodes.len()) {
            return None;
        }
        let stale = counted.clone().differing_from(&self.counted).or(&edited.node_set());
        is_few(stale.len()).then_some(stale)
    }

    fn count_again(&mut self, stale: NodeSet, counts: Test<'_>, key: &str, counted: &NodeSet, facts: Facts<'_>) {
        let Cluster { nodes, pods, .. } = facts.cluster;
        self.counted.clone_from(counted);
        for id in stale {
            let now = nodes.get(id).and_then(|node| {
                let on_it = if counted.contains(id) { node.pods(pods).filter(|pod| counts(*pod)).count() } else { 0 };
                Some((node.label(key)?, on_it as i64))
            });
            self.set(id, now, key, nodes);
        }
    }

    /// Sets how many pods count on a node, which may have gone or moved to another domain.
    fn set(&mut self, node: NodeId, now: Option<(&str, i64)>, key: &str, nodes: &Nodes) {
        if let Some((domain, pods)) = self.on_node.remove(&node) {
            self.add(&domain, -pods, key, nodes);
        }
        self.levels.remove(node);
        self.hosts.remove(node);
        let Some((domain, pods)) = now else { return };
        self.add(domain, pods, key, nodes);
        if pods > 0 {
            self.hosts.insert(node);
            self.on_node.insert(node, (domain.into(), pods));
        }
    }

    fn add(&mut self, domain: &str, pods: i64, key: &str, nodes: &Nodes) {
        let before = self.in_domain.remove(domain).unwrap_or(0);
        if before + pods > 0 {
            self.in_domain.insert(domain.into(), before + pods);
        }
        self.levels.shift(nodes.with_label(key, domain), before, before + pods);
        self.total += pods;
    }
}

impl<'a> DomainCounts<'a> {
    /// Only the pods on the `counted` nodes count, though for every node of their domains.
    pub fn of<'p>(population: &impl Population<'p>, key: &'a str, counted: &NodeSet, facts: Facts<'a>) -> Self {
        let (Some((label, value)), true) = (population.exception(), facts.remembers()) else {
            return Self::but_for(population.exception(), population, key, counted, facts);
        };
        let group = Self::but_for(None, population, key, counted, facts);
        if group.tally.is_worth_keeping() {
            let selector = LabelSelector::of(Expression::new(label, "In", vec![value.clone()]));
            let excepted: Vec<PodRef<'_>> =
                facts.cluster.pods.matching_anywhere(&selector).take(MAX_EXCEPTED_PODS).collect();
            if excepted.len() < MAX_EXCEPTED_PODS {
                return group.without(excepted.into_iter().filter(|pod| population.is_in_group(*pod)));
            }
        }
        Self::but_for(population.exception(), population, key, counted, facts)
    }

    /// The pods of a population's group, but for those with a label.
    fn but_for<'p, P: Population<'p>>(
        label: Option<(&Str, &Str)>,
        population: &P,
        key: &'a str,
        counted: &NodeSet,
        facts: Facts<'a>,
    ) -> Self {
        let question = (std::any::type_name::<P>(), population.question(), label, key);
        let counts = |pod: PodRef<'_>| !pod.is_finished() && !has_label(pod, label) && population.is_in_group(pod);
        let tally = facts.revise(question, population.basis(), |tally: &mut Arc<Tally>, edited| {
            match edited.and_then(|edited| tally.stale_nodes(edited, counted)) {
                Some(stale) if stale.is_empty() => {}
                Some(stale) => Arc::make_mut(tally).count_again(stale, &counts, key, counted, facts),
                None => *tally = Arc::new(Tally::of(population.candidates(), &counts, key, counted, facts)),
            }
        });
        Self { key, nodes: &facts.cluster.nodes, tally, gone: HashMap::default(), levels: None }
    }

    /// Leaves out some pods of its population, each of which must be given once.
    #[must_use]
    pub fn without<'p>(mut self, pods: impl IntoIterator<Item = PodRef<'p>>) -> Self {
        let occupied = pods.into_iter().filter_map(PodRef::occupied_node);
        for node in occupied.filter(|node| self.tally.hosts.contains(*node)).collect::<Vec<NodeId>>() {
            let Some(domain) = self.nodes.get(node).and_then(|node| node.label(self.key)) else { continue };
            let before = self.in_domain(domain);
            let levels = self.levels.get_or_insert_with(|| self.tally.levels.clone());
            levels.shift(self.nodes.with_label(self.key, domain), before, before - 1);
            *self.gone.entry(domain).or_default() += 1;
        }
        self
    }

    pub fn in_domain(&self, domain: &str) -> i64 {
        self.tally.in_domain.get(domain).unwrap_or(&0) - self.gone.get(domain).unwrap_or(&0)
    }

    /// `None` for a node that lacks the key.
    pub fn near(&self, node: NodeRef<'_>) -> Option<i64> {
        Some(self.in_domain(node.label(self.key)?))
    }

    pub fn total(&self) -> i64 {
        self.tally.total - self.gone.values().sum::<i64>()
    }

    /// The nodes on which any of them are, or were before they were left out.
    pub fn hosts(&self) -> &NodeSet {
        &self.tally.hosts
    }

    /// How many domains hold any.
    pub fn occupied_domains(&self) -> i64 {
        (self.tally.in_domain.len() - self.gone.keys().filter(|domain| self.in_domain(domain) == 0).count()) as i64
    }

    /// Each number above 0 that a domain holds, the lowest first, with the nodes of those domains.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = (i64, &NodeSet)> {
        self.levels.as_ref().unwrap_or(&self.tally.levels).0.iter().map(|(pods, nodes)| (*pods, nodes))
    }

    /// The nodes whose domain holds any, and more than so many.
    pub fn nodes_above(&self, most: i64) -> NodeSet {
        NodeSet::union(self.levels().filter(|(pods, _)| *pods > most).map(|(_, nodes)| nodes))
    }
}
