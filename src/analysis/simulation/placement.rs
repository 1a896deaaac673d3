//! Plays the scheduler for one pod: a node with room, or else preemption, or else a new node from a pool.

use super::new_node::NewNode;
use super::{Doubt, Name, Simulation};
use crate::index::{NodeRef, NodeSet, PodRef};
use crate::model::{Pool, label};
use crate::scheduler::Priority;
use crate::scheduler::filters::{Filters, Victim};
use crate::text::{Str, quoted};

/// Of the nodes that pools have added, so many are considered.
const ADDED_SAMPLE: usize = 50;
/// Victims are worked out on so many nodes.
const PREEMPTION_SAMPLE: usize = 10;

/// Where a pod would go.
#[derive(Default)]
pub(super) struct Choice {
    pub node: Str,
    /// The cluster's own nodes that fit.
    pub destinations: NodeSet,
    pub victims: Vec<Name>,
    /// `node`, if it has yet to be added.
    pub new_node: Option<NewNode>,
}

impl Simulation<'_> {
    pub(super) fn choose(&self, filters: &Filters<'_, '_>) -> Option<Choice> {
        self.node_with_room(filters).or_else(|| self.node_by_preempting(filters)).or_else(|| self.new_node(filters))
    }

    fn node_with_room(&self, filters: &Filters<'_, '_>) -> Option<Choice> {
        let pod = filters.pod;
        let nodes = pod.nodes();
        let fitting = match pod.node_name {
            // `nodeName` in the template brings the pod back past the cordon.
            Some(_) => filters.admitted_by_kubelet(),
            None => filters.run().feasible,
        };
        let fitting = fitting.without(&self.dead).without(&pod.evicting_nodes());
        let destinations = fitting.clone().without(&self.added);
        let mut best = destinations.clone().without(nodes.cordoned());
        if best.is_empty() {
            let added = fitting.and(&self.added);
            let affordable = nodes.iter(&added).filter(|node| self.autoscaler.can_afford(node.name(), pod.requests()));
            best = affordable.map(|node| node.id).take(ADDED_SAMPLE).collect();
        }
        // A cordoned node is the last resort.
        let node = self.luck.node_for(pod, &best).or_else(|| nodes.emptiest(&destinations))?;
        Some(Choice { node: node.name().into(), destinations, ..Choice::default() })
    }

    fn node_by_preempting(&self, filters: &Filters<'_, '_>) -> Option<Choice> {
        let priority = Priority::for_preempting(filters.pod)?;
        let result = filters.run();
        let is_real = |node: &NodeRef<'_>| !self.dead.contains(node.id) && !self.added.contains(node.id);
        let real = filters.preemptible_nodes(priority, &result).filter(is_real);
        let break_budgets = |pods: &[PodRef<'_>]| self.budgets.broken_by_each(pods, &self.cluster);
        let luck = |pod: PodRef<'_>| self.luck.of(pod.name());
        let victims_on = |node| filters.victims_on(node, priority, break_budgets, luck);
        let options = real.take(PREEMPTION_SAMPLE).map(|node| (node.name(), victims_on(node)));
        let harm = |victims: &[Victim<'_>]| {
            let highest = victims.iter().map(|victim| victim.pod.spec().priority()).max();
            (victims.iter().filter(|victim| victim.breaks_budget).count(), highest, victims.len())
        };
        let (node, victims) = options.min_by_key(|(node, victims)| (harm(victims), self.luck.of(node), *node))?;
        let victims = victims.iter().map(|Victim { pod, .. }| (pod.namespace().into(), pod.name().into())).collect();
        Some(Choice { node: node.into(), victims, ..Choice::default() })
    }

    fn new_node(&self, filters: &Filters<'_, '_>) -> Option<Choice> {
        let pod = filters.pod;
        let mut doubtful = None;
        for offer in filters.pools_now().growing() {
            let position = pod.pools().iter().position(|pool| std::ptr::eq(&**pool, offer.pool))?;
            let node = self.autoscaler.next_name(offer.pool);
            let members = pod.facts.members_of(offer.pool).without(&self.added);
            let mut new = NewNode::of(&offer, pod, &members, &node, position);
            if new.doubt.is_none() {
                new.doubt = self.doubt_of_zone(offer.pool, &members, &new);
            }
            let is_doubtful = new.doubt.is_some();
            let choice = Choice { node, new_node: Some(new), ..Choice::default() };
            if !is_doubtful {
                return Some(choice);
            }
            doubtful.get_or_insert(choice);
        }
        doubtful
    }

    /// After a loss, it matters whether a pool that lists no zones has any but those of the dead nodes.
    fn doubt_of_zone(&self, pool: &Pool, members: &NodeSet, new: &NewNode) -> Option<Doubt> {
        let nodes = &self.cluster.nodes;
        let zone = new.node.meta.labels.get(label::ZONE);
        let is_there_today = zone.is_some_and(|zone| members.overlaps(nodes.with_label(label::ZONE, zone)));
        if is_there_today || pool.values(label::ZONE).is_some() || !self.dead.overlaps(nodes.with_key(label::ZONE)) {
            return None;
        }
        let condition = format!("if the pool {} can use a zone that is left", quoted(&pool.name));
        Some(Doubt { condition, remedy: "have the pool list its zones" })
    }
}
