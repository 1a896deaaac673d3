//! Counts the pods that a pod's terms and spreads are about, domain by domain.
//!
//! The filters answer for the nodes as they are. With these counts, asking about one node without some of its pods, or
//! about a node that does not exist yet, takes no new walk over the cluster's pods.

use foldhash::HashMap;

use super::Filters;
use super::inter_pod::matchers;
use crate::index::{NodeId, NodeRef, Nodes, PodRef};

/// The pods of one term or spread.
pub(super) struct DomainCounts<'a> {
    pub key: &'a str,
    pub total: i64,
    by_domain: HashMap<&'a str, i64>,
    /// Those of them that could be deleted.
    victims_on: HashMap<NodeId, i64>,
}

/// A hard spread constraint.
pub(super) struct Skew<'a> {
    pub pods: DomainCounts<'a>,
    /// The most pods that a domain may hold before this one joins them.
    pub most: i64,
}

/// All that other pods demand of a pod's domains.
pub(super) struct TopologyCounts<'a> {
    /// One for each term of its pod affinity.
    pub wanted: Vec<DomainCounts<'a>>,
    pub wants_its_own_kind: bool,
    /// The pods that it avoids, and those that avoid it.
    pub avoided: Vec<DomainCounts<'a>>,
    pub spreads: Vec<Skew<'a>>,
}

impl<'a> DomainCounts<'a> {
    fn new(key: &'a str, pods: &[PodRef<'_>], nodes: &'a Nodes, is_victim: &dyn Fn(PodRef<'_>) -> bool) -> Self {
        let mut tally = Self { key, total: 0, by_domain: HashMap::default(), victims_on: HashMap::default() };
        for pod in pods {
            let Some(node) = pod.occupied_node().and_then(|node| nodes.get(node)) else { continue };
            let Some(domain) = node.label(key) else { continue };
            tally.total += 1;
            *tally.by_domain.entry(domain).or_default() += 1;
            *tally.victims_on.entry(node.id).or_default() += i64::from(is_victim(*pod));
        }
        tally
    }

    /// The domains that have any.
    pub fn domains(&self) -> impl Iterator<Item = &'a str> {
        self.by_domain.keys().copied()
    }

    pub fn in_domain(&self, domain: &str) -> i64 {
        self.by_domain.get(domain).copied().unwrap_or(0)
    }

    pub fn victims_on(&self, node: NodeRef<'_>) -> i64 {
        self.victims_on.get(&node.id).copied().unwrap_or(0)
    }

    /// How many are in a node's domain once its victims are gone; `None` if it lacks the key.
    pub fn left_near(&self, node: NodeRef<'_>) -> Option<i64> {
        Some(self.in_domain(node.label(self.key)?) - self.victims_on(node))
    }
}

impl Filters<'_, '_> {
    pub(super) fn topology_counts(&self, is_victim: &dyn Fn(PodRef<'_>) -> bool) -> TopologyCounts<'_> {
        let pod = self.pod;
        let tally = |key, pods: &[PodRef<'_>]| DomainCounts::new(key, pods, pod.nodes(), is_victim);

        let peers = self.peers();
        let wanted = peers.terms.iter().map(|matcher| tally(&matcher.term.topology_key, &peers.pods)).collect();

        let mut avoided = Vec::new();
        for matcher in matchers(&pod.spec.affinity.pod_anti_affinity.required, pod) {
            avoided.push(tally(&matcher.term.topology_key, &self.present(&matcher)));
        }
        for (matcher, pods) in self.repelling() {
            avoided.push(tally(&matcher.term.topology_key, &pods));
        }

        let mut spreads = Vec::new();
        for (spread, counted, counts) in self.spreads() {
            let mut pods = pod.spread_selector(spread).map(|selector| pod.spread_over(&selector)).unwrap_or_default();
            pods.retain(|other| {
                !self.absent.contains(*other) && other.node().is_some_and(|node| counted.contains(node))
            });
            let most = counts.fewest.saturating_add(spread.max_skew()) - counts.newcomer;
            spreads.push(Skew { pods: tally(&spread.topology_key, &pods), most });
        }
        TopologyCounts { wanted, wants_its_own_kind: peers.wants_its_own_kind, avoided, spreads }
    }
}
