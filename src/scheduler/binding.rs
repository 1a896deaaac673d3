//! Plays through how the scheduler finds volumes for a pod's unbound claims, for all nodes at once.

use foldhash::HashMap;

use crate::facts::{Claim, Facts, Supply};
use crate::index::NodeSet;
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
        let mut taken: HashMap<&str, NodeSet> = HashMap::default();
        for supply in &supplies {
            let unmatched = take_free_volumes(supply, open.clone(), &mut taken, facts);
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

/// On each node the claim takes the smallest volume that no other claim of the pod has taken there. Gives the nodes
/// that have none for it.
fn take_free_volumes<'a>(
    supply: &Supply<'a>,
    mut unmatched: NodeSet,
    taken: &mut HashMap<&'a str, NodeSet>,
    facts: Facts<'_>,
) -> NodeSet {
    for volume in facts.work.each(&supply.volumes, Cost::BUILD) {
        let taken_on = taken.entry(volume.name()).or_default();
        let matched = volume.nodes(&facts.cluster.nodes).and(&unmatched).without(taken_on);
        unmatched = unmatched.without(&matched);
        *taken_on = matched.or(taken_on);
    }
    unmatched
}
