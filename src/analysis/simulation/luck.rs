//! What Kubernetes leaves to timing and to the scheduler's scores. A plan is played under several lucks, to see
//! whether they decide its outcome.

use std::hash::{BuildHasher, Hash};

use foldhash::quality::FixedState;

use crate::index::{NodeRef, NodeSet};
use crate::model::{Reference, label};
use crate::scheduler::AdmittedPod;
use crate::work::Work;

/// So many of the emptiest nodes are scored.
const SCORED_NODES: usize = 8;
/// The scores that are not modelled may add this much, where an empty node gets 100 more than a full one.
const MAX_NOISE: u64 = 40;
/// What the scheduler's default spread takes off for each pod of the same workload, on the node and in its zone.
const PER_SIBLING: [(&str, i64); 2] = [(label::HOSTNAME, 40), (label::ZONE, 20)];
const MAX_SIBLINGS: usize = 100;

/// One way to settle all that is left to chance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Luck(pub u64);

impl Luck {
    /// Everything starts at once, ties go by name, and a pod takes the emptiest node.
    pub const NONE: Self = Self(0);

    /// A number that looks random, and is always the same for one key. Without luck it is 0.
    pub fn of(self, key: impl Hash) -> u64 {
        if self == Self::NONE { 0 } else { FixedState::with_seed(self.0).hash_one(key) }
    }

    /// True half the time, and never without luck.
    pub fn has(self, key: impl Hash) -> bool {
        self.of(key) % 2 == 1
    }

    /// Orders the pods of one priority: workload after workload, or all mixed.
    pub(super) fn turn_of(self, workload: &Reference, pod: &str, round: usize) -> u64 {
        if self.has("mixes") { self.of((pod, round)) } else { self.of((workload, round)) }
    }

    /// The node that the scheduler picks among those that fit.
    pub(super) fn node_for<'a>(self, pod: &AdmittedPod<'a>, fitting: &NodeSet) -> Option<NodeRef<'a>> {
        let nodes = pod.nodes();
        if self == Self::NONE || fitting.len() < 2 {
            return nodes.emptiest(fitting);
        }
        let (cluster, owner) = (pod.facts.cluster, pod.object.meta.controller());
        let siblings = match owner {
            Some(owner) if self.has("spreads") => cluster.pods_controlled_by(pod.namespace(), owner, Work::UNLIMITED),
            _ => Vec::new(),
        };
        let sibling_nodes: Vec<NodeRef<'_>> =
            siblings.iter().take(MAX_SIBLINGS).filter_map(|pod| nodes.get(pod.node()?)).collect();
        let score = |node: &NodeRef<'_>| {
            let crowding = PER_SIBLING.map(|(key, each)| {
                each * sibling_nodes.iter().filter(|other| other.label(key) == node.label(key)).count() as i64
            });
            let noise = self.of((&pod.object.meta.name, node.name())) % MAX_NOISE;
            emptiness_after(pod, *node) + noise as i64 - crowding.iter().sum::<i64>()
        };
        let mut left = fitting.clone();
        let emptiest = std::iter::from_fn(|| nodes.emptiest(&left).inspect(|node| left.remove(node.id)));
        emptiest.take(SCORED_NODES).max_by_key(score)
    }
}

/// The percentage of a node's CPU and memory that the pod would leave.
fn emptiness_after(pod: &AdmittedPod<'_>, node: NodeRef<'_>) -> i64 {
    let percent = |resource: &str| {
        let left = node.free(resource).0.saturating_sub(pod.requests().amount(resource).0);
        let share = (100 * i128::from(left)).checked_div(node.node.allocatable.amount(resource).0.into());
        share.unwrap_or(100).clamp(0, 100) as i64
    };
    (percent("cpu") + percent("memory")) / 2
}
