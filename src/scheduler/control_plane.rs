//! What marks a node as part of the control plane.

use std::cell::OnceCell;

use super::AdmittedPod;
use crate::constraints::solver::Conjunction;
use crate::constraints::{NODE_NAME, Requirement};
use crate::index::{NodeSet, Nodes};
use crate::model::{NO_EXECUTE, NO_SCHEDULE, Pool, Taint, Toleration, label};
use crate::text::Str;

/// A label or taint, by its key and, if it matters, its value. Distributions disagree on values, so it mostly does not.
#[derive(Clone, Debug, PartialEq)]
pub struct Marker {
    pub key: Str,
    pub value: Option<Str>,
    /// Of a taint.
    pub effect: Option<Str>,
}

/// The labels and taints by which a policy knows the control plane.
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
    /// By `nodeName`.
    Names(&'a str),
}

impl Marker {
    fn has_value(&self, value: &str) -> bool {
        self.value.as_ref().is_none_or(|wanted| wanted == value)
    }

    /// Whether it stands for this taint, whatever the effect.
    pub fn marks(&self, taint: &Taint) -> bool {
        self.key == taint.key && self.has_value(&taint.value)
    }

    fn is_opened_by(&self, toleration: &Toleration) -> bool {
        // Every distribution guards its API servers with `NoSchedule`, so a blanket `NoExecute` opens none.
        if toleration.key.is_empty() {
            return toleration.takes_any_value() && toleration.reaches(&self.key, NO_SCHEDULE);
        }
        let effect = match &self.effect {
            Some(effect) => effect,
            None if toleration.effect == NO_EXECUTE => NO_EXECUTE,
            None => NO_SCHEDULE,
        };
        toleration.reaches(&self.key, effect) && (toleration.takes_any_value() || self.has_value(&toleration.value))
    }
}

impl ControlPlane {
    /// The nodes with any of its labels or taints.
    pub fn nodes(&self, nodes: &Nodes) -> NodeSet {
        let labelled = self.labels.iter().map(|label| match &label.value {
            Some(value) => nodes.with_label(&label.key, value),
            None => nodes.with_key(&label.key),
        });
        NodeSet::union(labelled).or(&nodes.tainted(|taint| self.taints.iter().any(|marker| marker.marks(taint))))
    }

    /// Whether the nodes that a pool adds have one of its labels or taints.
    pub fn marks_pool(&self, pool: &Pool) -> bool {
        let is_on_pool = |label: &Marker| {
            pool.values(&label.key).is_some_and(|values| values.iter().all(|value| label.has_value(value)))
        };
        self.labels.iter().any(is_on_pool)
            || pool.taints.iter().any(|taint| self.taints.iter().any(|marker| marker.marks(taint)))
    }

    /// Whether only control-plane nodes meet the requirement, or it lists their label's value.
    pub fn is_selected_by(&self, requirement: &Requirement<'_>) -> bool {
        let selects = |label: &Marker| label.value.as_ref().is_none_or(|value| requirement.test.passes(Some(value)));
        requirement.needs_label() && self.labels.iter().any(|label| label.key == requirement.key && selects(label))
    }

    /// Every way in which the pod asks for one of `members`, the control-plane nodes.
    pub fn requests<'p, 'a>(&self, pod: &'p AdmittedPod<'a>, members: &NodeSet) -> Vec<ControlPlaneRequest<'p, 'a>> {
        let nodes = pod.nodes();
        let selects = |requirement: &Requirement<'_>| {
            let names_nodes =
                matches!(requirement.key, NODE_NAME | label::HOSTNAME) && !requirement.wanted_values().is_empty();
            if names_nodes {
                !nodes.narrow(members.clone(), requirement, pod.facts.work).is_empty()
            } else {
                self.is_selected_by(requirement)
            }
        };
        let mut requests = Vec::new();
        if let Some(name) = pod.node_name
            && nodes.named(name).overlaps(members)
        {
            requests.push(ControlPlaneRequest::Names(name));
        }
        let constraints = &pod.constraints;
        let mut selecting: Vec<&Requirement<'a>> = constraints.common().filter(|common| selects(common)).collect();
        let common = OnceCell::new();
        for term in constraints.required.iter().filter(|term| term.iter().any(selects)) {
            // A term that can never match asks for nothing.
            if common.get_or_init(|| Conjunction::new(constraints.common(), pod.facts.work)).admits(term) {
                selecting.extend(term.iter().filter(|requirement| selects(requirement)));
            }
        }
        requests.extend(selecting.into_iter().map(ControlPlaneRequest::Selects));
        requests
    }

    /// The key of a control-plane taint that the toleration opens.
    pub fn taint_opened_by(&self, toleration: &Toleration) -> Option<&str> {
        self.taints.iter().find(|marker| marker.is_opened_by(toleration)).map(|marker| marker.key.as_str())
    }

    /// Like `taint_opened_by`, but first among `real`, which are taints that control-plane nodes really have.
    pub fn taint_opened_among<'a>(
        &'a self,
        real: &[(&'a Taint, &NodeSet)],
        toleration: &Toleration,
    ) -> Option<&'a str> {
        let opened = real.iter().find(|(taint, _)| toleration.tolerates(taint));
        opened.map(|(taint, _)| taint.key.as_str()).or_else(|| self.taint_opened_by(toleration))
    }
}

/// Whether the pod suits only nodes of `members`, although there are others. Any pool that would take it counts as
/// another place, whatever its limit.
pub fn fits_only(members: &NodeSet, pod: &AdmittedPod<'_>) -> bool {
    let eligible = &pod.node_sets().eligible;
    !eligible.is_empty()
        && eligible.is_within(members)
        && !pod.nodes().all().is_within(members)
        && pod.pool_offers().next().is_none()
}
