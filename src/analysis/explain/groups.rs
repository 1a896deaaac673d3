//! The node groups that a pod can reach.

use serde::Serialize;

use crate::admission::Context;
use crate::policy::Applicant;
use crate::scheduler::{AdmittedPod, Certainty, Ground, Landing, NodeGroup, Reach};
use crate::text::Str;

/// A group on which a pod could land, today or once a node has room.
#[derive(Serialize)]
pub struct ReachedGroup {
    pub name: Str,
    /// `None` for the control plane, whose own rules say that, and where it depends on an unknown namespace.
    pub allowed: Option<bool>,
    pub required: bool,
    /// If not, the pod's other labels may keep it off.
    pub certain: bool,
    /// How many of its known nodes the pod could land on.
    pub nodes: usize,
    /// A pool that could add one, if there is no such node.
    pub pool: Option<Str>,
}

/// The policy's groups in their order, and then the control plane.
pub(super) fn reached_by(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Vec<ReachedGroup> {
    let applicant = Applicant::Pod(cx.subject(), Some(pod.spec));
    let landing = Landing::of(pod);
    let reach_of = |group: &NodeGroup, is_described: bool| {
        let members = group.nodes(pod.nodes(), pod.facts.work);
        match pod.node_name {
            Some(name) => {
                let named = pod.nodes().named(name).and(&members);
                (!named.is_empty()).then_some(Reach { ground: Ground::Nodes(named), certainty: Certainty::Certain })
            }
            None if is_described => landing.inside(group, &members, || group.lets_in(pod)),
            None => landing.on_known(group, &members),
        }
    };
    let mut reached = Vec::new();
    for group in &cx.policy().groups {
        if let Some(reach) = reach_of(&group.nodes, true) {
            let (allowed, required) = (group.allows(&applicant), group.requires(&applicant) == Some(true));
            reached.push(ReachedGroup { allowed, required, ..ReachedGroup::new(&group.nodes, &reach) });
        }
    }
    // A managed cluster has no such nodes at all.
    let control_plane = &cx.policy().control_plane;
    reached.extend(reach_of(control_plane, false).map(|reach| ReachedGroup::new(control_plane, &reach)));
    reached
}

impl ReachedGroup {
    fn new(group: &NodeGroup, reach: &Reach<'_>) -> Self {
        let (nodes, pool) = match &reach.ground {
            Ground::Nodes(nodes) => (nodes.len(), None),
            Ground::Pool(pool) => (0, Some(pool.name.clone())),
            Ground::Description => (0, None),
        };
        let certain = reach.certainty == Certainty::Certain;
        Self { name: group.name.clone(), allowed: None, required: false, certain, nodes, pool }
    }
}
