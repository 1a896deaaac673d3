//! The ways in which a pod asks for a group outright.

use std::cell::OnceCell;

use super::{Landing, NodeGroup};
use crate::constraints::solver::{Conjunction, implies};
use crate::constraints::{NODE_NAME, Origin, Requirement, requirements_of};
use crate::index::NodeSet;
use crate::model::{LabelSelector, LabelTest, label};
use crate::scheduler::AdmittedPod;
use crate::work::{Cost, Work};

/// How a pod asks for a group.
pub enum GroupRequest<'p, 'a> {
    /// By a label of the group, or by the name of a member.
    Selects(&'p Requirement<'a>),
    /// By `nodeName`.
    Names(&'a str),
}

impl NodeGroup {
    /// Whether a requirement asks for a label of the group, and those `beside` it for any others that a member needs.
    pub fn is_selected_by<'r, 'a: 'r>(
        &self,
        requirement: &Requirement<'_>,
        beside: impl Iterator<Item = &'r Requirement<'a>> + Clone,
        work: Work<'_>,
    ) -> bool {
        let is_selected = |selector: &LabelSelector| {
            let needed = || requirements_of(selector).filter(Requirement::needs_label);
            let is_asked_for = |own: Requirement<'_>| {
                asks_for(requirement, &own, work)
                    || work.each(beside.clone(), Cost::GLANCE).any(|other| asks_for(other, &own, work))
            };
            needed().any(|own| asks_for(requirement, &own, work)) && needed().all(is_asked_for)
        };
        self.selectors.iter().any(is_selected)
    }

    /// Every way in which the pod asks for the group, whose known nodes are `members`.
    pub fn requests<'p, 'a>(&self, pod: &'p AdmittedPod<'a>, members: &NodeSet) -> Vec<GroupRequest<'p, 'a>> {
        let (nodes, constraints, work) = (pod.nodes(), &pod.constraints, pod.facts.work);
        let pin = pod.data_pin();
        let selects = |requirement: &Requirement<'_>, term: &[Requirement<'a>]| {
            // A node name that Berth or the DaemonSet controller added is not the pod's own request.
            let is_imposed = requirement.origin == Origin::Given || requirement.wanted_values().first() == pin;
            if requirement.key == NODE_NAME && is_imposed {
                return false;
            }
            let names_nodes =
                matches!(requirement.key, NODE_NAME | label::HOSTNAME) && !requirement.wanted_values().is_empty();
            (names_nodes && !nodes.narrow(members.clone(), requirement, work).is_empty())
                || self.is_selected_by(requirement, constraints.common().chain(term), work)
        };
        let mut requests = Vec::new();
        if let Some(name) = pod.node_name
            && nodes.named(name).overlaps(members)
        {
            requests.push(GroupRequest::Names(name));
        }
        let mut selecting: Vec<&Requirement<'a>> = constraints.common().filter(|common| selects(common, &[])).collect();
        let common = OnceCell::new();
        for term in &constraints.required {
            let own: Vec<&Requirement<'a>> = term.iter().filter(|requirement| selects(requirement, term)).collect();
            // A term that can never match asks for nothing.
            if !own.is_empty() && common.get_or_init(|| Conjunction::new(constraints.common(), work)).admits(term) {
                selecting.extend(own);
            }
        }
        requests.extend(selecting.into_iter().map(GroupRequest::Selects));
        requests
    }

    /// Whether the labels that a pod selects are on no other node or pool, so that it asks for the group in effect.
    pub fn is_all_left_to(&self, pod: &AdmittedPod<'_>, members: &NodeSet) -> bool {
        let selected = &pod.node_sets().selected;
        !selected.is_empty()
            && selected.is_within(members)
            && !pod.nodes().all().is_within(selected)
            && Landing::of(pod).outside(self, members).is_none()
    }
}

/// Whether `wanted` lists a value that `own` takes, or leaves no other.
fn asks_for(wanted: &Requirement<'_>, own: &Requirement<'_>, work: Work<'_>) -> bool {
    if wanted.key != own.key {
        return false;
    }
    match wanted.test {
        LabelTest::In(values) => {
            work.each(values, Cost::GLANCE * own.test.size()).any(|value| own.test.passes(Some(value)))
        }
        _ => wanted.needs_label() && implies([wanted], own, work),
    }
}
