//! kube-scheduler's filters, as one list in its order (Kubernetes 1.34).
//!
//! A filter is worked out when a node first gets as far as it, and at most once. So a pod that fails early costs
//! little, and so does asking again about other nodes.

mod inter_pod;
mod node;
mod reason;
mod spread;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::collections::BTreeMap;

use foldhash::HashMap;
pub use inter_pod::PodMatcher;
pub use reason::Reason;

use super::AdmittedPod;
use crate::facts::Claim;
use crate::index::{NodeId, NodeRef, NodeSet, Nodes, PodRef};

/// Sets of nodes that are turned down. Where they overlap, the first reason counts.
type Rejections = Vec<(Reason, NodeSet)>;

enum Filter {
    /// Answers for all nodes at once, with a few operations on sets.
    AllNodes(fn(&Filters<'_, '_>) -> Rejections),
    /// Has to look at each node, which is costly. It may give one node several reasons.
    EachNode(fn(&Filters<'_, '_>, NodeRef<'_>) -> Vec<Reason>),
}

const FILTERS: &[Filter] = &[
    Filter::AllNodes(node::shortlisted),
    Filter::AllNodes(node::unschedulable),
    Filter::AllNodes(node::node_name),
    Filter::AllNodes(node::taints),
    Filter::AllNodes(node::node_affinity),
    Filter::AllNodes(node::ports),
    Filter::EachNode(node::resources),
    Filter::AllNodes(node::volume_affinity),
    Filter::AllNodes(node::volume_zone),
    Filter::AllNodes(spread::topology_spread),
    Filter::AllNodes(inter_pod::affinity),
    Filter::AllNodes(inter_pod::anti_affinity),
    Filter::AllNodes(inter_pod::existing_anti_affinity),
];

/// The filters, for one pod.
pub struct Filters<'p, 'a> {
    pod: &'p AdmittedPod<'a>,
    claims: &'p [Claim<'a>],
    absent: Absent<'p>,
    /// What each `AllNodes` filter has answered, once asked.
    answers: [OnceCell<Rejections>; FILTERS.len()],
}

impl<'p, 'a> Filters<'p, 'a> {
    /// `claims` are all that the pod mounts, which for a StatefulSet depends on the replica.
    pub fn new(pod: &'p AdmittedPod<'a>, claims: &'p [Claim<'a>]) -> Self {
        Self::without(pod, claims, &[])
    }

    /// Like `new`, as if these pods were gone.
    pub fn without(pod: &'p AdmittedPod<'a>, claims: &'p [Claim<'a>], gone: &[PodRef<'p>]) -> Self {
        Self { pod, claims, absent: Absent::new(gone), answers: [const { OnceCell::new() }; FILTERS.len()] }
    }

    /// The scheduler's answer for the whole cluster.
    pub fn run(&self) -> FilterResult {
        self.run_on(self.pod.nodes().all().clone())
    }

    /// The scheduler's answer for some nodes, or a single one.
    pub fn run_on(&self, nodes: NodeSet) -> FilterResult {
        if node::shortlist(self.pod).is_some_and(|names| names.is_empty()) {
            return FilterResult::refused("pod affinity terms conflict".into());
        }
        let mut result = FilterResult { feasible: nodes, ..FilterResult::default() };
        for (filter, answer) in FILTERS.iter().zip(&self.answers) {
            if result.feasible.is_empty() {
                break;
            }
            match filter {
                Filter::AllNodes(filter) => {
                    for (reason, refused) in answer.get_or_init(|| filter(self)) {
                        result.reject_all(reason, refused);
                    }
                }
                Filter::EachNode(filter) => {
                    for node in self.pod.nodes().iter(&result.feasible.clone()) {
                        for reason in filter(self, node) {
                            result.reject(reason, node.id);
                        }
                    }
                }
            }
        }
        result
    }

    /// The nodes that pass the cheap filters. Those of them that have room are feasible.
    pub fn candidates(&self) -> NodeSet {
        let mut left = self.pod.nodes().all().clone();
        for (filter, answer) in FILTERS.iter().zip(&self.answers) {
            if let Filter::AllNodes(filter) = filter
                && !left.is_empty()
            {
                for (_, refused) in answer.get_or_init(|| filter(self)) {
                    left = left.without(refused);
                }
            }
        }
        left
    }

    /// Whether a node passes the costly filters, which `candidates` leaves out.
    pub fn has_room(&self, node: NodeRef<'_>) -> bool {
        FILTERS.iter().all(|filter| match filter {
            Filter::EachNode(filter) => filter(self, node).is_empty(),
            Filter::AllNodes(_) => true,
        })
    }
}

/// What the scheduler makes of one pod.
#[derive(Debug, Default)]
pub struct FilterResult {
    pub feasible: NodeSet,
    /// A node stands under the first filter that it fails; under several reasons only for resources.
    pub rejected: BTreeMap<Reason, NodeSet>,
    /// Why the pod was refused before any node was tried.
    pub refusal: Option<String>,
}

impl FilterResult {
    /// For a pod that is refused before any node is tried.
    pub fn refused(why: String) -> Self {
        Self { refusal: Some(why), ..Self::default() }
    }

    fn reject(&mut self, reason: Reason, node: NodeId) {
        self.feasible.remove(node);
        self.rejected.entry(reason).or_default().insert(node);
    }

    fn reject_all(&mut self, reason: &Reason, refused: &NodeSet) {
        if !self.feasible.overlaps(refused) {
            return;
        }
        let newly = self.feasible.clone().and(refused);
        self.feasible = std::mem::take(&mut self.feasible).without(refused);
        let so_far = self.rejected.remove(reason).unwrap_or_default();
        self.rejected.insert(reason.clone(), so_far.or(&newly));
    }

    /// The first sentence of the scheduler's message; `None` if a node fits.
    pub fn message(&self, nodes: &Nodes) -> Option<String> {
        if !self.feasible.is_empty() {
            return None;
        }
        if !nodes.are_known() {
            return Some("no nodes available to schedule pods".into());
        }
        // The scheduler sorts these as strings, the count included.
        let mut counts: Vec<String> =
            self.rejected.iter().map(|(reason, set)| format!("{} {reason}", set.len())).collect();
        counts.sort();
        let reasons = self.refusal.clone().unwrap_or_else(|| counts.join(", "));
        Some(format!("0/{} nodes are available: {reasons}.", nodes.all().len()))
    }
}

/// Pods that are in the index, but are to be taken as gone.
struct Absent<'a>(HashMap<NodeId, Vec<PodRef<'a>>>);

impl<'a> Absent<'a> {
    fn new(pods: &[PodRef<'a>]) -> Self {
        let mut by_node: HashMap<NodeId, Vec<PodRef<'a>>> = HashMap::default();
        for pod in pods {
            if let Some(node) = pod.occupied_node() {
                by_node.entry(node).or_default().push(*pod);
            }
        }
        Self(by_node)
    }

    fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.0.keys().copied()
    }

    fn on(&self, node: NodeId) -> &[PodRef<'a>] {
        self.0.get(&node).map_or(&[], Vec::as_slice)
    }

    fn contains(&self, pod: PodRef<'_>) -> bool {
        pod.node().is_some_and(|node| self.on(node).iter().any(|gone| gone.is(pod)))
    }
}
