//! How many of some pods each topology domain holds. Spreads, affinity, anti-affinity and preemption all count here.
//!
//! A count of many pods is remembered, and after an edit only the nodes that it concerns are counted again. So the next
//! pod of a large service costs no more than that of a small one.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;

use crate::facts::Facts;
use crate::index::{Answer, Basis, Edited, NodeId, NodeRef, NodeSet, Nodes, PodRef, Repulsion};
use crate::text::Str;
use crate::work::Cost;

/// Fewer pods are counted anew each time.
const MIN_REMEMBERED_PODS: usize = if cfg!(test) { 1 } else { 32 };
/// To count one node again costs about as much as finding so many pods in the index.
const PODS_PER_EDIT: usize = if cfg!(test) { 0 } else { 2 };

/// Some of the cluster's pods.
pub trait Population<'a> {
    /// Equal for two only if they are the same pods.
    fn question(&self) -> impl Hash;

    /// What decides who belongs to it.
    fn basis(&self) -> Basis<'static> {
        Basis::Kinds(&[])
    }

    /// All of them, found through the index. Those that occupy no node may be among them.
    fn pods(&self) -> Vec<PodRef<'a>>;

    fn has(&self, pod: PodRef<'_>) -> bool;
}

/// Those of a population that have this priority or a higher one.
pub(super) struct FromPriority<'p, P>(pub i64, pub &'p P);

/// The pods that carry a term of anti-affinity.
pub struct Carriers<'a>(pub Repulsion<'a>, pub Facts<'a>);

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
    fn of<'a>(population: &impl Population<'a>, key: &str, counted: &NodeSet, facts: Facts<'_>) -> Self {
        let (nodes, pods) = (&facts.cluster.nodes, population.pods());
        let mut tally = Self { counted: counted.clone(), size: pods.len(), ..Self::default() };
        for node in pods.into_iter().filter_map(PodRef::occupied_node).filter(|node| counted.contains(*node)) {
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
    pub fn of<'p, P: Population<'p>>(population: &P, key: &'a str, counted: &NodeSet, facts: Facts<'a>) -> Self {
        let nodes = &facts.cluster.nodes;
        let revise = |tally: &mut Arc<Tally>, edited: Option<Edited<'_>>| {
            let few = edited.filter(|edited| edited.nodes.len() * PODS_PER_EDIT <= tally.size);
            let stale = few.map(|edited| counted.clone().differing_from(&tally.counted).or(&edited.node_set()));
            match stale {
                Some(stale) if stale.is_empty() => {}
                Some(stale) if stale.len() * PODS_PER_EDIT <= tally.size => {
                    let tally = Arc::make_mut(tally);
                    tally.counted.clone_from(counted);
                    for id in stale {
                        let now = nodes.get(id).and_then(|node| {
                            let pods = if counted.contains(id) { count_on(node, population, facts) } else { 0 };
                            Some((node.label(key)?, pods))
                        });
                        tally.set(id, now, key, nodes);
                    }
                }
                _ => *tally = Arc::new(Tally::of(population, key, counted, facts)),
            }
        };
        let question = (std::any::type_name::<P>(), population.question(), key);
        let tally = facts.revise(question, population.basis(), revise);
        Self { key, nodes, tally, gone: HashMap::default(), levels: None }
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

/// How many pods of a population occupy a node.
fn count_on<'a>(node: NodeRef<'_>, population: &impl Population<'a>, facts: Facts<'_>) -> i64 {
    node.pods(&facts.cluster.pods).filter(|pod| !pod.is_finished() && population.has(*pod)).count() as i64
}

impl<'a, P: Population<'a>> Population<'a> for FromPriority<'_, P> {
    fn question(&self) -> impl Hash {
        (self.0, self.1.question())
    }

    fn basis(&self) -> Basis<'static> {
        self.1.basis()
    }

    fn pods(&self) -> Vec<PodRef<'a>> {
        self.1.pods().into_iter().filter(|pod| pod.spec().priority() >= self.0).collect()
    }

    fn has(&self, pod: PodRef<'_>) -> bool {
        pod.spec().priority() >= self.0 && self.1.has(pod)
    }
}

impl<'a> Population<'a> for Carriers<'a> {
    /// An id that passes to another term has lost all its pods first, so their nodes are counted again.
    fn question(&self) -> impl Hash {
        self.0.id
    }

    fn pods(&self) -> Vec<PodRef<'a>> {
        self.0.carriers(self.1.work)
    }

    fn has(&self, pod: PodRef<'_>) -> bool {
        self.0.is_carried_by(pod)
    }
}
