//! Plays the scheduler for one pod: a node with room, or else preemption, or else a new node from a pool.

use super::new_node::{Doubt, NewNode};
use super::{Name, Simulation};
use crate::index::{NodeSet, PodRef};
use crate::model::{NO_EXECUTE, Pool, label};
use crate::scheduler::Priority;
use crate::scheduler::filters::Filters;
use crate::text::{Str, quoted};

/// The emptiest of this many fitting nodes is chosen. The real scheduler, too, scores only a sample.
const SAMPLE: usize = 50;
/// Victims are worked out on so many nodes.
const PREEMPTION_SAMPLE: usize = 10;

/// Where a pod would go.
#[derive(Default)]
pub(super) struct Choice {
    pub node: Str,
    /// The cluster's own nodes that fit, if the simulation lists them.
    pub destinations: Vec<Str>,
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
        let candidates = match pod.node_name {
            // `nodeName` in the template brings the pod back past the cordon.
            Some(_) => {
                pod.node_sets().selected.clone().without(&pod.repelling_nodes(|taint| taint.effect == NO_EXECUTE))
            }
            None => filters.candidates(),
        };
        let candidates = candidates.without(&self.dead).without(&pod.evicting_nodes());
        let sample = if self.lists_destinations { usize::MAX } else { SAMPLE };
        let affordable = nodes.iter(&candidates).filter(|node| self.autoscaler.can_afford(node.name(), pod.requests()));
        let fitting: NodeSet =
            affordable.filter(|node| filters.has_room(*node)).map(|node| node.id).take(sample).collect();
        let is_added = |name: &str| self.autoscaler.added(name).is_some();
        let emptiest = nodes.iter(&fitting).min_by_key(|node| {
            (
                node.node.spec.unschedulable,
                is_added(node.name()),
                -node.free("cpu").0,
                -node.free("pods").0,
                node.name(),
            )
        })?;
        let mut choice = Choice { node: emptiest.name().into(), ..Choice::default() };
        if self.lists_destinations {
            choice.destinations =
                nodes.names(&fitting).into_iter().filter(|name| !is_added(name)).map(Str::from).collect();
        }
        Some(choice)
    }

    fn node_by_preempting(&self, filters: &Filters<'_, '_>) -> Option<Choice> {
        let pod = filters.pod;
        let priority = Priority::of(pod).filter(|priority| priority.may_preempt && pod.node_name.is_none())?.value;
        if priority <= *self.lowest_priority.get_or_init(|| self.cluster.pods.lowest_priority()) {
            return None;
        }
        let preemptible = filters.preemptible_nodes(priority, &filters.run()).without(&self.dead);
        let real = pod.nodes().iter(&preemptible).filter(|node| self.autoscaler.added(node.name()).is_none());
        let options = real.take(PREEMPTION_SAMPLE).map(|node| (node.name(), filters.victims_on(node, priority)));
        let highest = |victims: &[PodRef<'_>]| victims.iter().map(|victim| victim.spec().priority).max();
        let (node, victims) = options.min_by_key(|(node, victims)| (highest(victims), victims.len(), *node))?;
        let victims = victims.iter().map(|victim| (victim.namespace().into(), victim.name().into())).collect();
        Some(Choice { node: node.into(), victims, ..Choice::default() })
    }

    fn new_node(&self, filters: &Filters<'_, '_>) -> Option<Choice> {
        let pod = filters.pod;
        if pod.pools().is_empty() {
            return None;
        }
        let neighbours = filters.neighbours()?;
        let mut doubtful = None;
        for (position, answer) in pod.ask_pools(filters.claims, &neighbours).enumerate() {
            let Ok(offer) = answer else { continue };
            let node = self.autoscaler.next_name(offer.pool);
            let members = pod.facts.members_of(offer.pool);
            let members = members.iter().filter(|id| self.autoscaler.added(pod.nodes().name(*id)).is_none()).collect();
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
