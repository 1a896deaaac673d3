//! Sets of nodes that a policy names, and whether a pod can get onto one or out of it. The control plane is such a set.

mod landing;
mod marker;
mod requests;

pub use landing::{Certainty, Ground, Landing, Reach};
pub use marker::Marker;
pub use requests::GroupRequest;

use std::borrow::Cow;

use super::AdmittedPod;
use crate::constraints::{LabelSpace, Requirement, requirements_of};
use crate::facts::Facts;
use crate::index::{NodeSet, Nodes};
use crate::model::{LabelSelector, LabelTest, Pool, Taint, Toleration, label};
use crate::text::Str;
use crate::work::{Cost, Work};

/// What marks a node as a member of a group.
#[derive(Clone, Debug, Default)]
pub struct NodeGroup {
    pub name: Str,
    /// A node that meets any of them is a member.
    pub selectors: Vec<LabelSelector>,
    /// What its members are taken to have, where none is known.
    pub taints: Vec<Marker>,
    /// Whether any one of `taints` makes a node a member too.
    pub is_marked_by_taints: bool,
}

impl NodeGroup {
    /// Its members among these nodes.
    pub fn nodes<'n>(&self, nodes: &'n Nodes, work: Work<'_>) -> Cow<'n, NodeSet> {
        // Every review asks this of every group, and for most groups the index has the answer at hand.
        if let Some((key, value)) = self.only_label()
            && work.pay(nodes.set_cost() * 2)
        {
            return Cow::Borrowed(nodes.with_label(key, value));
        }
        let mut members = NodeSet::default();
        if !nodes.are_known() {
            return Cow::Owned(members);
        }
        for selector in &self.selectors {
            let narrow = |set: NodeSet, requirement: Requirement<'_>| nodes.narrow(set, &requirement, work);
            members = requirements_of(selector).fold(nodes.all().clone(), narrow).or(&members);
        }
        if self.is_marked_by_taints {
            members =
                self.taints.iter().fold(members, |members, marker| members.or(&marker.tainted_nodes(nodes, work)));
        }
        Cow::Owned(members)
    }

    /// The key and value of the label that alone decides who is a member, if there is one.
    fn only_label(&self) -> Option<(&str, &str)> {
        let [selector] = self.selectors.as_slice() else { return None };
        let mut tests = selector.tests();
        match (tests.next(), tests.next()) {
            (Some((key, LabelTest::In([value]))), None) if !self.is_marked_by_taints => Some((key, value)),
            _ => None,
        }
    }

    fn is_marked_by(&self, taint: &Taint) -> bool {
        self.is_marked_by_taints && self.taints.iter().any(|marker| marker.marks(taint))
    }

    fn marks_taint_of(&self, pool: &Pool) -> bool {
        pool.taints.iter().any(|taint| self.is_marked_by(taint))
    }

    /// Whether every node that a pool adds is a member.
    pub fn has_all_of(&self, pool: &Pool, work: Work<'_>) -> bool {
        let space = LabelSpace::of(pool);
        let is_implied = |selector: &LabelSelector| selector.tests().all(|(key, test)| space.implies(key, test, work));
        self.marks_taint_of(pool) || self.selectors.iter().any(is_implied)
    }

    /// Whether a pool says that it can add a member.
    pub fn has_some_of(&self, pool: &Pool, work: Work<'_>) -> bool {
        let is_offered = |selector: &LabelSelector| {
            !is_ruled_out(selector, pool, work)
                && is_settled_by(selector, pool)
                && LabelSpace::of(pool).clash(&requirements_of(selector).collect::<Vec<_>>(), work).is_none()
        };
        self.marks_taint_of(pool) || self.selectors.iter().any(is_offered)
    }

    /// Whether any known node or pool belongs to it.
    pub fn is_known(&self, facts: Facts<'_>) -> bool {
        !self.nodes(&facts.cluster.nodes, facts.work).is_empty()
            || facts.pools().iter().any(|pool| self.has_some_of(pool, facts.work))
    }

    /// The key of one of the group's taints that the toleration covers.
    pub fn taint_opened_by(&self, toleration: &Toleration) -> Option<&str> {
        self.taints.iter().find(|marker| marker.is_opened_by(toleration)).map(|marker| marker.key.as_str())
    }

    /// Whether a pod gets past the taints that it is taken to have; `None` if it does not.
    pub fn lets_in(&self, pod: &AdmittedPod<'_>) -> Option<Certainty> {
        let guards = || self.taints.iter().filter(|marker| marker.is_lasting(pod.facts));
        if guards().all(|marker| marker.is_tolerated_by(pod)) {
            return Some(Certainty::Certain);
        }
        // A member may have just one of them.
        (self.is_marked_by_taints && guards().any(|marker| marker.is_tolerated_by(pod))).then_some(Certainty::Unproven)
    }
}

/// A quick answer for most pairs of a group and a pool, which spares the solver.
fn is_ruled_out(selector: &LabelSelector, pool: &Pool, work: Work<'_>) -> bool {
    !work.pay(Cost::COMPARE) || selector.tests().any(|(key, test)| pool.rules_out(key, test))
}

/// Whether a pool itself decides each label of a selector, and does not leave it to the instance types.
fn is_settled_by(selector: &LabelSelector, pool: &Pool) -> bool {
    requirements_of(selector).all(|own| !own.needs_label() || pool.labels.contains(label::canonical(own.key)))
}

/// Whether the pod suits only nodes of `members`, although there are others. Any pool that would take it counts as
/// another place, whatever its limit.
pub fn fits_only(members: &NodeSet, pod: &AdmittedPod<'_>) -> bool {
    let after_size = &pod.node_sets().after_size;
    !after_size.is_empty()
        && after_size.is_within(members)
        && !pod.nodes().all().is_within(members)
        && pod.pools_ever(pod.all_claims()).suitable().next().is_none()
}
