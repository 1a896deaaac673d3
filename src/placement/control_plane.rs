//! What marks a node as part of the control plane.

use super::filters::NodeSets;
use super::solver::Conjunction;
use super::{AdmittedPod, NODE_NAME, NodeSet, Nodes, Pool, Requirement};
use crate::model::{NO_EXECUTE, NO_SCHEDULE, Taint, Toleration, label};
use crate::text::Str;

/// A label or taint, by its key and, if it matters, its value. Distributions disagree on values, so it mostly does not.
#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub key: Str,
    pub value: Option<Str>,
    /// Of a taint.
    pub effect: Option<Str>,
}

#[derive(Clone, Debug, Default)]
pub struct ControlPlane {
    pub labels: Vec<Marker>,
    pub taints: Vec<Marker>,
    /// Assumed when no nodes are known.
    pub schedulable: bool,
}

/// How a pod asks for the control plane.
pub enum ControlPlaneRequest<'p, 'a> {
    /// By a control-plane label, or by the name of such a node.
    Selects(&'p Requirement<'a>),
    Names(&'a str),
}

impl Marker {
    fn has_value(&self, value: &str) -> bool {
        self.value.as_ref().is_none_or(|wanted| wanted == value)
    }

    pub fn marks(&self, taint: &Taint) -> bool {
        self.key == taint.key && self.has_value(&taint.value)
    }
}

impl ControlPlane {
    pub fn nodes(&self, nodes: &Nodes) -> NodeSet {
        let labelled = self.labels.iter().map(|label| match &label.value {
            Some(value) => nodes.with_label(&label.key, value),
            None => nodes.with_key(&label.key),
        });
        let tainted = nodes.taints().filter(|(taint, _)| self.taints.iter().any(|marker| marker.marks(taint)));
        NodeSet::union(labelled.chain(tainted.map(|(_, nodes)| nodes)))
    }

    /// Whether only control-plane nodes meet the requirement, or it lists their label's value.
    pub fn is_selected_by(&self, requirement: &Requirement<'_>) -> bool {
        let selects = |label: &Marker| label.value.as_ref().is_none_or(|value| requirement.test.passes(Some(value)));
        requirement.needs_label() && self.labels.iter().any(|label| label.key == requirement.key && selects(label))
    }

    /// Every way in which the pod asks for one of `ours`, the control-plane nodes.
    pub fn bids<'p, 'a>(
        &self,
        pod: &'p AdmittedPod<'a>,
        ours: &NodeSet,
        nodes: &Nodes,
    ) -> Vec<ControlPlaneRequest<'p, 'a>> {
        let selects = |requirement: &&Requirement<'_>| match requirement.key {
            NODE_NAME | label::HOSTNAME if !requirement.wanted_values().is_empty() => {
                !nodes.narrow(ours.clone(), requirement).is_empty()
            }
            _ => self.is_selected_by(requirement),
        };
        let constraints = &pod.constraints;
        let mut terms = constraints.required.iter().filter(|term| term.iter().any(|r| selects(&r))).peekable();
        let common = terms.peek().is_some().then(|| Conjunction::new(constraints.common()));
        let live_terms = terms.filter(|term| common.as_ref().is_some_and(|common| common.admits(*term)));
        let named = pod.node_name.filter(|name| nodes.find(name).is_some_and(|node| ours.contains(node.id)));
        let selecting = constraints.common().chain(live_terms.flatten()).filter(selects);
        named.map(ControlPlaneRequest::Names).into_iter().chain(selecting.map(ControlPlaneRequest::Selects)).collect()
    }

    /// The key of a control-plane taint that the toleration opens.
    pub fn taint_opened_by(&self, toleration: &Toleration) -> Option<&str> {
        let opens = |marker: &&Marker| {
            let effect = match &marker.effect {
                // Every distribution guards its API servers with `NoSchedule`, so a blanket `NoExecute` opens none.
                Some(effect) if !toleration.key.is_empty() => effect,
                None if !toleration.key.is_empty() && toleration.effect == NO_EXECUTE => &*toleration.effect,
                _ => NO_SCHEDULE,
            };
            toleration.reaches(&marker.key, effect)
                && (toleration.operator == "Exists"
                    || (!toleration.key.is_empty() && marker.has_value(&toleration.value)))
        };
        self.taints.iter().find(opens).map(|marker| marker.key.as_str())
    }
}

/// Whether the pod suits only nodes of `control_plane`, although there are others.
pub fn fits_only(
    control_plane: &NodeSet,
    pod: &AdmittedPod<'_>,
    reach: &NodeSets,
    nodes: &Nodes,
    pools: &[Pool],
) -> bool {
    reach.suitable.is_within(control_plane)
        && !reach.suitable.is_empty()
        && !nodes.all().is_within(control_plane)
        && !pools.iter().any(|pool| pool.could_take(pod))
}
