//! The names for the nodes that a pod may use. Each set lies within the one above it.
//!
//! | set | the nodes of the set above that ... | from |
//! |---|---|---|
//! | `selected` | have the labels, or the name, that the pod asks for | [`NodeSets`] |
//! | `after_taints` | have no lasting taint that keeps it off | [`NodeSets`] |
//! | `after_topology` | have its topology keys | [`NodeSets`] |
//! | `after_size` | are large enough when empty, and declare the features that it needs | [`NodeSets`] |
//! | equipped | have its CSI drivers, and its devices when they are empty | [`AdmittedPod::nodes_equipped`] |
//! | after volumes | can reach its volumes, or get them | [`AdmittedPod::nodes_after_volumes`] |
//! | `feasible` | the scheduler could pick now, given cordons, transient taints and other pods | `Filters::run` |
//!
//! Only the last depends on what runs on a node, so rules reason with the others. "The nodes that it may use", in a
//! message, are those after volumes. A pod can be resized, so a rule about where it must never land stops at
//! `after_topology`. `nodeName` skips the scheduler, so for such a pod the sets heed no taint or topology key.

use std::collections::BTreeSet;

use super::filters::nodes_lacking_drivers;
use super::{AdmittedPod, Load, Unbindable};
use crate::constraints::Constraints;
use crate::facts::{Facts, reaching};
use crate::index::{NodeSet, Tainted};
use crate::model::{CORDON, Feature, NO_EXECUTE, Quantity, Taint};
use crate::work::Cost;

/// Which taints a question is about.
#[derive(Clone, Copy, PartialEq)]
pub enum WhichTaints {
    All,
    Lasting,
    /// Those that also turn away a pod with `nodeName`.
    NoExecute,
}

/// The sets that depend only on the pod and on the nodes themselves. The module's table defines them.
#[derive(Debug)]
pub struct NodeSets {
    pub selected: NodeSet,
    pub after_taints: NodeSet,
    pub after_topology: NodeSet,
    pub after_size: NodeSet,
}

impl NodeSets {
    fn of(pod: &AdmittedPod<'_>) -> Self {
        let nodes = pod.nodes();
        let after_size =
            |among: &NodeSet| among.clone().without(&pod.too_small_nodes()).without(&pod.nodes_lacking_features());
        let mut selected = selected_by(&pod.constraints, pod.facts);
        if let Some(name) = pod.node_name {
            selected = selected.and(&nodes.named(name));
            let after_size = after_size(&selected);
            return Self { after_taints: selected.clone(), after_topology: selected.clone(), selected, after_size };
        }
        let after_taints = selected.clone().without(&pod.repelling_nodes(WhichTaints::Lasting));
        let mut after_topology = after_taints.clone();
        for key in pod.facts.work.each(pod.topology_keys(), nodes.set_cost()) {
            after_topology = after_topology.and(nodes.with_key(key));
        }
        let after_size = after_size(&after_topology);
        Self { selected, after_taints, after_topology, after_size }
    }
}

impl<'a> AdmittedPod<'a> {
    /// The nodes that are left after its selectors, taints, topology keys and size.
    pub fn node_sets(&self) -> &NodeSets {
        self.memo.node_sets.get_or_init(|| NodeSets::of(self))
    }

    /// Those of `after_size` that have the CSI drivers which it needs, and its devices when they are empty. A node of
    /// which that is not known is among them.
    pub fn nodes_equipped(&self) -> &NodeSet {
        let after_size = &self.node_sets().after_size;
        let narrowed = self.memo.equipped.get_or_init(|| {
            let lacking = nodes_lacking_drivers(&self.claims_of_first_replica(), self);
            if lacking.is_empty() && self.device_needs().is_none() {
                return None;
            }
            let left = lacking.iter().fold(after_size.clone(), |left, (_, nodes)| left.without(nodes));
            Some(self.device_needs().map(|needs| needs.verdicts(&left, Load::Empty).left_of(&left)).unwrap_or(left))
        });
        narrowed.as_ref().unwrap_or(after_size)
    }

    /// Those equipped from which its volumes can be reached, and for which its unbound claims can get one.
    pub fn nodes_after_volumes(&self) -> &NodeSet {
        self.memo.after_volumes.get_or_init(|| {
            let reaching = reaching(self.claims(), self.nodes_equipped().clone(), self.facts);
            Unbindable::of(self.all_claims(), self.facts).taken_from(reaching)
        })
    }

    /// The nodes with a taint that is heeded and that the pod does not tolerate.
    pub fn repelling_nodes(&self, which: WhichTaints) -> NodeSet {
        let (facts, taints) = (self.facts, self.nodes().taints());
        let mut keys: BTreeSet<&str> = BTreeSet::new();
        let mut waived_effects: BTreeSet<&str> = BTreeSet::new();
        for (toleration, _) in facts.work.each(self.tolerations(), Cost::LOOKUP) {
            if toleration.tolerates_everything() {
                return NodeSet::default();
            }
            if toleration.key.is_empty() && toleration.takes_any_value() {
                waived_effects.insert(&toleration.effect);
            } else {
                keys.insert(&toleration.key);
            }
        }
        if self.tolerates_its_resources {
            keys.extend(facts.work.each(self.requests().amounts(), Cost::LOOKUP).map(|(resource, _)| resource));
        }
        let named = facts.work.each(keys.into_iter().flat_map(|key| taints.with_key(key)), Cost::COMPARE);
        let tolerated = named.filter(|(taint, _)| self.tolerates(taint));
        let is_heeded = |effect: &str| !waived_effects.contains(effect);
        match which {
            WhichTaints::All => facts.tainted_but_for(tolerated, is_heeded),
            WhichTaints::Lasting => {
                facts.tainted_but_for(tolerated.chain(facts.transient_taints.among(taints)), is_heeded)
            }
            WhichTaints::NoExecute => {
                facts.tainted_but_for(tolerated, |effect| effect == NO_EXECUTE && is_heeded(effect))
            }
        }
    }

    /// The nodes with a lasting taint that it tolerates only for a time. The scheduler picks them, to no avail.
    pub fn evicting_nodes(&self) -> NodeSet {
        let runs_out = |taint: &Taint| {
            // Only the first toleration that matches counts.
            let first = self.tolerations().find(|(toleration, _)| toleration.tolerates(taint));
            first.is_some_and(|(toleration, _)| toleration.toleration_seconds.is_some())
        };
        let limited = self.tolerations().filter(|(toleration, _)| toleration.toleration_seconds.is_some());
        let named = limited.flat_map(|(toleration, _)| self.nodes().taints().with_key(&toleration.key));
        let evicts = |taint: &Taint| taint.effect == NO_EXECUTE && self.facts.is_lasting(taint) && runs_out(taint);
        NodeSet::union(named.filter(|(taint, _)| evicts(taint)).map(|(_, nodes)| nodes))
    }

    /// The lasting taints that keep it off nodes that it selects, each with all its nodes.
    pub fn taints_in_the_way(&self) -> Vec<Tainted<'a>> {
        let mut taints = self.facts.lasting_taints_on(&self.node_sets().selected);
        taints.retain(|(taint, _)| !self.tolerates(taint));
        taints
    }

    /// The cordoned nodes, unless the pod tolerates that.
    pub fn closed_nodes(&self) -> NodeSet {
        if self.tolerates(&CORDON) { NodeSet::default() } else { self.nodes().cordoned().clone() }
    }

    /// The nodes that could not hold the pod even if they were empty.
    pub fn too_small_nodes(&self) -> NodeSet {
        let mut too_small = NodeSet::default();
        for (resource, amount) in self.nonzero_requests() {
            let smaller = self.nodes().smaller_than(resource, amount, self.facts.work);
            too_small = too_small.or(&smaller.without(&self.nodes_using_devices_for(resource)));
        }
        too_small
    }

    /// The nodes on which devices stand in for a resource, since they do not list it.
    pub fn nodes_using_devices_for(&self, resource: &str) -> NodeSet {
        if !self.gets_from_devices(resource) {
            return NodeSet::default();
        }
        self.nodes().smaller_than(resource, Quantity(1), self.facts.work)
    }

    /// The nodes that do not declare a feature which the pod needs.
    pub fn nodes_lacking_features(&self) -> NodeSet {
        let mut lacking = NodeSet::default();
        if self.facts.cluster.features.has(Feature::DeclaredFeatures) {
            for feature in self.spec.needed_node_features() {
                lacking = lacking.or(&self.nodes_lacking(feature));
            }
        }
        lacking
    }

    pub fn nodes_lacking(&self, feature: &str) -> NodeSet {
        let nodes = self.facts.work.each(self.nodes().iter(self.nodes().all()), Cost::COMPARE);
        nodes.filter(|node| !node.node.declared_features.iter().any(|own| own == feature)).map(|node| node.id).collect()
    }
}

/// The nodes whose labels meet the constraints.
pub fn selected_by(constraints: &Constraints<'_>, facts: Facts<'_>) -> NodeSet {
    let nodes = &facts.cluster.nodes;
    let common = nodes.matching(constraints.common(), facts.work);
    if constraints.required.is_empty() {
        return common;
    }
    let mut selected = NodeSet::default();
    for term in facts.work.each(constraints.alternatives(), nodes.set_cost() * 2) {
        let matching = term.iter().fold(common.clone(), |set, requirement| nodes.narrow(set, requirement, facts.work));
        selected = selected.or(&matching);
    }
    selected
}
