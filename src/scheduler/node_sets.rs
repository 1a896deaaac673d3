//! The names for the nodes that a pod may use. Each set lies within the one above it.
//!
//! | set | the nodes of the set above that ... | from |
//! |---|---|---|
//! | selected | have the labels, or the name, that the pod asks for | [`NodeSets`] |
//! | permitted | have no lasting taint that keeps it off | [`NodeSets`] |
//! | suitable | are large enough when empty, and have its topology keys | [`NodeSets`] |
//! | eligible | have no cordon or transient taint that keeps it off | [`NodeSets`] |
//! | usable | can reach its volumes | [`AdmittedPod::usable_nodes`] |
//! | candidates | have its ports free, and pods nearby that suit its spread and affinity | `Filters::candidates` |
//! | feasible | have enough resources left: the scheduler could pick them now | `Filters::run` |
//!
//! Down to `usable` it does not matter what runs on a node, so those sets are what rules reason with. `nodeName` skips
//! the scheduler, so for such a pod they heed no taint, cordon or topology key.

use super::AdmittedPod;
use crate::constraints::Constraints;
use crate::facts::reaching;
use crate::index::{NodeSet, Nodes};
use crate::model::{CORDON, Taint};

/// The sets that depend only on the pod and on the nodes themselves. The module's table defines them.
#[derive(Debug)]
pub struct NodeSets {
    pub selected: NodeSet,
    pub permitted: NodeSet,
    pub suitable: NodeSet,
    pub eligible: NodeSet,
}

impl NodeSets {
    fn of(pod: &AdmittedPod<'_>) -> Self {
        let nodes = pod.nodes();
        let selected = selected_by(&pod.constraints, nodes);
        if let Some(name) = pod.node_name {
            let selected = selected.and(&nodes.named(name));
            let suitable = selected.clone().without(&pod.too_small_nodes());
            return Self { permitted: selected.clone(), selected, eligible: suitable.clone(), suitable };
        }
        let permitted = selected.clone().without(&pod.repelling_nodes(|taint| !taint.is_transient()));
        let mut suitable = permitted.clone().without(&pod.too_small_nodes());
        for key in pod.topology_keys() {
            suitable = suitable.and(nodes.with_key(key));
        }
        let eligible = suitable.clone().without(&pod.repelling_nodes(Taint::is_transient)).without(&pod.closed_nodes());
        Self { selected, permitted, suitable, eligible }
    }
}

impl AdmittedPod<'_> {
    /// Its selected, permitted, suitable and eligible nodes.
    pub fn node_sets(&self) -> &NodeSets {
        self.memo.node_sets.get_or_init(|| NodeSets::of(self))
    }

    /// The eligible nodes from which its volumes can be reached.
    pub fn usable_nodes(&self) -> NodeSet {
        reaching(self.claims(), self.node_sets().eligible.clone(), self.nodes())
    }

    /// The nodes with a taint that `counts` and that the pod does not tolerate.
    pub fn repelling_nodes(&self, counts: impl Fn(&Taint) -> bool) -> NodeSet {
        self.nodes().tainted(|taint| counts(taint) && !self.tolerates(taint))
    }

    /// The cordoned nodes, unless the pod tolerates that.
    pub(super) fn closed_nodes(&self) -> NodeSet {
        if self.tolerates(&CORDON) { NodeSet::default() } else { self.nodes().cordoned().clone() }
    }

    /// The nodes that could not hold the pod even if they were empty.
    fn too_small_nodes(&self) -> NodeSet {
        let mut too_small = NodeSet::default();
        for (resource, amount) in self.nonzero_requests() {
            too_small = too_small.or(&self.nodes().smaller_than(resource, amount));
        }
        too_small
    }
}

/// The nodes whose labels meet the constraints.
pub fn selected_by(constraints: &Constraints<'_>, nodes: &Nodes) -> NodeSet {
    let common = nodes.matching(constraints.common());
    if constraints.required.is_empty() {
        return common;
    }
    let mut selected = NodeSet::default();
    for term in constraints.alternatives() {
        let matching = term.iter().fold(common.clone(), |set, requirement| nodes.narrow(set, requirement));
        selected = selected.or(&matching);
    }
    selected
}
