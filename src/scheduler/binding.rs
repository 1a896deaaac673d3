//! Plays through how the scheduler finds volumes for a pod's unbound claims, for all nodes at once.

use foldhash::HashMap;

use crate::facts::{Claim, Facts, NodeAnswers, Supply};
use crate::index::NodeSet;
use crate::model::Kind;
use crate::work::Cost;

/// The nodes on which some unbound claim gets no volume. No node is in both sets.
#[derive(Default)]
pub struct Unbindable {
    /// No free volume is left for it there, and none would be made.
    pub no_volume: NodeSet,
    /// One would be made, but its driver has no room.
    pub no_room: NodeSet,
}

impl Unbindable {
    /// A claim rules out no node if its class or the volumes are not known.
    pub fn of(claims: &[Claim<'_>], facts: Facts<'_>) -> Self {
        let unbound =
            facts.work.each(claims, Cost::GLANCE).filter_map(|claim| claim.unbound()?.supply(&claim.name, facts));
        let mut supplies: Vec<Supply<'_>> = facts.work.each(unbound, Cost::BUILD).collect();
        if supplies.is_empty() {
            return Self::default();
        }
        let nodes = &facts.cluster.nodes;
        let mut open = nodes.all().clone();
        for selected in supplies.iter().filter_map(|supply| supply.claim.selected_node) {
            open = open.and(&nodes.named(selected));
        }
        let mut unbindable = Self { no_volume: nodes.except(&open), no_room: NodeSet::default() };

        // A node gives the reason of its first claim that fails: one that is being provisioned, or else the smallest.
        supplies
            .sort_by_key(|supply| supply.claim.selected_node.is_none().then(|| supply.claim.spec.size().notation()));
        for (supply, unmatched) in supplies.iter().zip(without_free_volumes(&supplies, facts)) {
            let unmatched = unmatched.and(&open);
            let no_volume = unmatched.clone().without(&supply.provisioned_for(facts));
            let no_room = match supply.nodes_with_room(facts) {
                Some(with_room) => unmatched.without(&no_volume).without(&with_room),
                None => NodeSet::default(),
            };
            open = open.without(&no_volume).without(&no_room);
            unbindable =
                Self { no_volume: unbindable.no_volume.or(&no_volume), no_room: unbindable.no_room.or(&no_room) };
        }
        unbindable
    }

    /// The nodes of `among` on which every claim gets a volume.
    pub fn taken_from(&self, among: NodeSet) -> NodeSet {
        among.without(&self.no_volume).without(&self.no_room)
    }
}

/// For each claim, the nodes on which no free volume is left for it.
fn without_free_volumes(supplies: &[Supply<'_>], facts: Facts<'_>) -> Vec<NodeSet> {
    let all = facts.cluster.nodes.all();
    let has_many_disks = supplies.iter().any(|supply| supply.volumes.may_have_many_disks_of_nodes());
    if !has_many_disks || supplies.iter().any(|supply| supply.is_reserved(facts)) {
        return take_free_volumes(supplies, all, facts);
    }
    // The edit of a volume that many nodes reach is logged for none of them, so those are part of the question.
    let question: Vec<_> =
        supplies.iter().map(|it| (it.claim.wishes_but_for_size(), it.volumes.question(supplies.len()))).collect();
    facts.recall_by_node(("free volumes", question), &[Kind::PersistentVolume], all, |open| NodeAnswers {
        settled: open.clone(),
        sets: take_free_volumes(supplies, open, facts),
    })
}

/// On each node of `among`, each claim in turn takes the smallest volume that no earlier one has taken there. Gives
/// for each claim the nodes that have none for it.
fn take_free_volumes(supplies: &[Supply<'_>], among: &NodeSet, facts: Facts<'_>) -> Vec<NodeSet> {
    let mut taken: HashMap<&str, NodeSet> = HashMap::default();
    let mut without = Vec::new();
    for (earlier, supply) in supplies.iter().enumerate() {
        let mut unmatched = among.clone();
        for volume in facts.work.each(supply.volumes.near(among, earlier + 1, facts), Cost::BUILD) {
            let taken_on = taken.entry(volume.name()).or_default();
            let matched = volume.nodes(&facts.cluster.nodes).and(&unmatched).without(taken_on);
            unmatched = unmatched.without(&matched);
            *taken_on = matched.or(taken_on);
        }
        without.push(unmatched);
    }
    without
}
