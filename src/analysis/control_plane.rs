//! Whether the control plane can do without some nodes. The simulation takes it to go on working.

use crate::engine::RunContext;
use crate::index::{Cluster, NodeSet};
use crate::work::Work;

/// The loss of so many control-plane nodes that etcd, if it runs on them, has no quorum.
pub(super) struct ControlPlaneLoss {
    pub nodes: NodeSet,
    all: usize,
}

impl ControlPlaneLoss {
    pub fn of(nodes: &NodeSet, cluster: &Cluster, context: RunContext<'_>) -> Option<Self> {
        let members = context.policy.control_plane.nodes(&cluster.nodes, Work::UNLIMITED);
        let nodes = nodes.clone().and(&members);
        (!nodes.is_empty() && 2 * nodes.len() >= members.len()).then_some(Self { nodes, all: members.len() })
    }

    pub fn is_total(&self) -> bool {
        self.nodes.len() == self.all
    }

    /// "2 of 3 control-plane nodes", and what follows from losing them.
    pub fn describe(&self) -> String {
        let (lost, all) = (self.nodes.len(), self.all);
        let condition = if self.is_total() { "without them" } else { "if etcd runs on them" };
        format!("{lost} of {all} control-plane nodes; {condition}, no pod is replaced at all")
    }
}
