//! kube-scheduler's filters, as one list in its order.
//!
//! A filter is worked out when a node first gets as far as it, and at most once. So a pod that fails early costs
//! little, and so does asking again about other nodes.

mod crowds;
mod devices;
mod inter_pod;
mod new_node;
mod node;
mod nominees;
mod preemption;
mod reason;
mod spread;
#[cfg(test)]
mod tests;
mod volumes;

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
pub use nominees::Nominee;
pub use preemption::Victim;
pub use reason::{EarlyRejection, Reason};
pub use volumes::{TooManyVolumes, nodes_lacking_drivers};

use super::AdmittedPod;
use crate::facts::Claim;
use crate::index::{NodeId, NodeSet, Nodes, PodRef};
use crate::scheduler::{Neighbours, WhichTaints};

/// Sets of nodes that are turned down. A node that is in several gets all their reasons.
type Rejections = Vec<(Reason, NodeSet)>;

enum Filter {
    /// Answers for all nodes at once, with a few operations on sets, whatever runs on them.
    Fixed(fn(&Filters<'_, '_>) -> Rejections),
    /// The same, but its answer depends on other pods.
    AllNodes(fn(&Filters<'_, '_>) -> Rejections),
    /// The same, where it depends on the pods of a node's whole domain.
    ByDomain(fn(&Filters<'_, '_>) -> Rejections),
    /// Asks what a node has left. That may take a look at its pods, so it answers only for the nodes that it is given.
    Room(fn(&Filters<'_, '_>, &NodeSet) -> Rejections),
    /// Like `Room`, but preemption frees none of it.
    Devices(fn(&Filters<'_, '_>, &NodeSet) -> Rejections),
}

impl Filter {
    fn asks_for_room(&self) -> bool {
        matches!(self, Self::Room(_) | Self::Devices(_))
    }
}

const FILTERS: &[Filter] = &[
    Filter::Fixed(node::shortlisted),
    Filter::Fixed(node::unschedulable),
    Filter::Fixed(node::node_name),
    Filter::Fixed(node::taints),
    Filter::Fixed(node::node_affinity),
    Filter::AllNodes(node::ports),
    Filter::Room(node::resources),
    Filter::AllNodes(volumes::inline_disks),
    Filter::AllNodes(volumes::claims_in_use),
    Filter::Fixed(volumes::required_drivers),
    Filter::Room(volumes::attach_limits),
    Filter::Fixed(volumes::binding),
    Filter::Fixed(volumes::zones),
    Filter::ByDomain(spread::topology_spread),
    Filter::ByDomain(inter_pod::affinity),
    Filter::ByDomain(inter_pod::anti_affinity),
    Filter::ByDomain(inter_pod::existing_anti_affinity),
    Filter::Devices(devices::devices),
    Filter::Fixed(node::declared_features),
];

/// The filters, for one pod.
pub struct Filters<'p, 'a> {
    pub pod: &'p AdmittedPod<'a>,
    pub claims: &'p [Claim<'a>],
    absent: Rc<Absent<'p>>,
    nominees: OnceCell<Vec<Nominee<'a>>>,
    neighbours: OnceCell<Option<Neighbours<'a>>>,
    /// What each filter that answers for all nodes has answered, once asked.
    answers: [OnceCell<Rejections>; FILTERS.len()],
}

impl<'p, 'a> Filters<'p, 'a> {
    /// `claims` are all that the pod mounts, which for a StatefulSet depends on the replica.
    pub fn new(pod: &'p AdmittedPod<'a>, claims: &'p [Claim<'a>]) -> Self {
        Self::without(pod, claims, &[])
    }

    /// Like `new`, as if these pods were gone.
    pub fn without(pod: &'p AdmittedPod<'a>, claims: &'p [Claim<'a>], gone: &[PodRef<'p>]) -> Self {
        let answers = [const { OnceCell::new() }; FILTERS.len()];
        Self {
            pod,
            claims,
            absent: Rc::new(Absent::new(gone)),
            nominees: OnceCell::new(),
            neighbours: OnceCell::new(),
            answers,
        }
    }

    /// For another replica of a StatefulSet. What has been worked out about other pods' domains is kept.
    pub fn with_claims<'q>(&self, claims: &'q [Claim<'a>]) -> Filters<'q, 'a>
    where
        'p: 'q,
    {
        let mut other = Filters { absent: self.absent.clone(), ..Filters::new(self.pod, claims) };
        for ((filter, known), answer) in FILTERS.iter().zip(&self.answers).zip(&mut other.answers) {
            if matches!(filter, Filter::ByDomain(_)) {
                answer.clone_from(known);
            }
        }
        other
    }

    /// The scheduler's answer for the whole cluster.
    pub fn run(&self) -> FilterResult {
        self.run_on(self.pod.nodes().all().clone())
    }

    /// The scheduler's answer for some nodes, or a single one.
    pub fn run_on(&self, nodes: NodeSet) -> FilterResult {
        match self.refusal() {
            Some(why) => FilterResult::refused(why),
            None => self.run_some(nodes, |_| true),
        }
    }

    /// Like `run`, as if every node had room.
    pub fn run_with_room_everywhere(&self) -> FilterResult {
        match self.refusal() {
            Some(why) => FilterResult::refused(why),
            None => self.run_some(self.pod.nodes().all().clone(), |filter| !filter.asks_for_room()),
        }
    }

    /// The node that `nodeName` names, if its kubelet admits the pod. Cordons and NoSchedule taints do not count.
    pub fn admitted_by_kubelet(&self) -> NodeSet {
        let pod = self.pod;
        let named = pod.node_sets().selected.clone().without(&pod.repelling_nodes(WhichTaints::NoExecute));
        self.run_some(named.without(&pod.nodes_lacking_features()), Filter::asks_for_room).feasible
    }

    /// Why the scheduler tries no node at all.
    pub fn refusal(&self) -> Option<EarlyRejection> {
        if node::shortlist(self.pod).is_some_and(|names| names.is_empty()) {
            return Some(EarlyRejection::TermsConflict);
        }
        volumes::refusal(self.claims, self.pod.facts).or_else(|| devices::refusal(self))
    }

    fn run_some(&self, nodes: NodeSet, is_wanted: fn(&Filter) -> bool) -> FilterResult {
        let mut result = FilterResult { feasible: nodes, ..FilterResult::default() };
        for (filter, answer) in FILTERS.iter().zip(&self.answers).filter(|(filter, _)| is_wanted(filter)) {
            if result.feasible.is_empty() {
                break;
            }
            match filter {
                Filter::Fixed(filter) | Filter::AllNodes(filter) | Filter::ByDomain(filter) => {
                    result.reject_all(answer.get_or_init(|| filter(self)))
                }
                Filter::Room(filter) | Filter::Devices(filter) => result.reject_all(&filter(self, &result.feasible)),
            }
        }
        result
    }
}

/// What the scheduler makes of one pod.
#[derive(Debug, Default)]
pub struct FilterResult {
    pub feasible: NodeSet,
    /// A node stands under the first filter that it fails, with all the reasons that this gives.
    pub rejected: BTreeMap<Reason, NodeSet>,
    /// Why the pod was refused before any node was tried.
    pub refusal: Option<EarlyRejection>,
}

impl FilterResult {
    /// For a pod that is refused before any node is tried.
    fn refused(why: EarlyRejection) -> Self {
        Self { refusal: Some(why), ..Self::default() }
    }

    fn reject_all(&mut self, rejections: &Rejections) {
        for (reason, refused) in rejections.iter().filter(|(_, refused)| self.feasible.overlaps(refused)) {
            self.rejected.insert(reason.clone(), self.feasible.clone().and(refused));
        }
        for (_, refused) in rejections {
            self.feasible = std::mem::take(&mut self.feasible).without(refused);
        }
    }

    /// The first sentence of the scheduler's message; `None` if a node fits.
    pub fn message(&self, nodes: &Nodes) -> Option<String> {
        if !self.feasible.is_empty() {
            return None;
        }
        if !nodes.are_known() {
            return Some("no nodes available to schedule pods".into());
        }
        if self.rejected.contains_key(&Reason::DeviceError) {
            return Some(Reason::DeviceError.to_string());
        }
        // The scheduler sorts these as strings, the count included.
        let mut counts: Vec<String> =
            self.rejected.iter().map(|(reason, set)| format!("{} {reason}", set.len())).collect();
        counts.sort();
        let reasons = self.refusal.as_ref().map_or_else(|| counts.join(", "), ToString::to_string);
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

    fn all(&self) -> impl Iterator<Item = PodRef<'a>> {
        self.0.values().flatten().copied()
    }

    fn on(&self, node: NodeId) -> &[PodRef<'a>] {
        self.0.get(&node).map_or(&[], Vec::as_slice)
    }

    fn contains(&self, pod: PodRef<'_>) -> bool {
        pod.node().is_some_and(|node| self.on(node).iter().any(|gone| gone.is(pod)))
    }
}
