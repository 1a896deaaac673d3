//! The filters that look at a node alone, whatever runs on it.

use crate::model::{CORDON, Taint};
use crate::placement::{AdmittedPod, Constraints, NodeSet, Nodes};

/// The nodes whose labels meet the constraints.
pub fn selected(constraints: &Constraints<'_>, nodes: &Nodes) -> NodeSet {
    let common = nodes.matching(constraints.common());
    if constraints.required.is_empty() {
        return common;
    }
    let matching =
        constraints.alternatives().map(|term| term.iter().fold(common.clone(), |set, r| nodes.narrow(set, r)));
    matching.fold(NodeSet::default(), |all, set| all.or(&set))
}

/// The nodes with a taint that `counts` and that the pod does not tolerate.
pub fn repelling(pod: &AdmittedPod<'_>, nodes: &Nodes, counts: impl Fn(&Taint) -> bool) -> NodeSet {
    NodeSet::union(nodes.taints().filter(|(taint, _)| counts(taint) && !pod.tolerates(taint)).map(|(_, set)| set))
}

pub fn cordoned_against(pod: &AdmittedPod<'_>, nodes: &Nodes) -> NodeSet {
    if pod.tolerates(&CORDON) { NodeSet::default() } else { nodes.cordoned().clone() }
}

/// The nodes that could not hold the pod even if they were empty.
pub fn too_small(pod: &AdmittedPod<'_>, nodes: &Nodes) -> NodeSet {
    let wanted = pod.requests().amounts().filter(|(_, amount)| amount.0 > 0);
    wanted.fold(NodeSet::default(), |all, (resource, amount)| all.or(&nodes.smaller_than(resource, amount)))
}

/// Ever narrower sets of the nodes that a pod may use, regardless of what runs there now.
#[derive(Debug)]
pub struct NodeSets {
    /// Their labels, or name, are what the pod asks for.
    pub selected: NodeSet,
    /// Nor does a lasting taint keep the pod off. A cordon or a passing taint may be gone tomorrow.
    pub permitted: NodeSet,
    /// They are also large enough and have the pod's topology keys.
    pub suitable: NodeSet,
    /// And nothing passing keeps the pod off: empty, they would take it now.
    pub eligible: NodeSet,
}

impl NodeSets {
    pub fn of(pod: &AdmittedPod<'_>, nodes: &Nodes) -> Self {
        let selected = selected(&pod.constraints, nodes);
        if let Some(name) = pod.node_name {
            // The scheduler is skipped, and with it taints and cordons.
            let named: NodeSet = nodes.find(name).map(|node| node.id).into_iter().collect();
            let selected = selected.and(&named);
            let suitable = selected.clone().without(&too_small(pod, nodes));
            return Self { permitted: selected.clone(), selected, eligible: suitable.clone(), suitable };
        }
        let permitted = selected.clone().without(&repelling(pod, nodes, |taint| !taint.is_transient()));
        let large_enough = permitted.clone().without(&too_small(pod, nodes));
        let suitable = pod.topology_keys().fold(large_enough, |set, key| set.and(nodes.with_key(key)));
        let eligible = suitable
            .clone()
            .without(&repelling(pod, nodes, Taint::is_transient))
            .without(&cordoned_against(pod, nodes));
        Self { selected, permitted, suitable, eligible }
    }
}
