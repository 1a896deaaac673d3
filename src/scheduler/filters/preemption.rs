//! Where a pod that fits nowhere would be placed all the same, once pods of lower priority have been deleted.

use std::cmp::Reverse;
use std::sync::Arc;

use super::crowds::Crowd;
use super::inter_pod::Peers;
use super::{Filter, FilterResult, Filters};
use crate::facts::NodeAnswers;
use crate::index::{Basis, NodeRef, NodeSet, PodRef, Room};
use crate::model::Quantity;
use crate::scheduler::{DomainCounts, Population};

/// A pod that is preempted.
pub struct Victim<'a> {
    pub pod: PodRef<'a>,
    pub breaks_budget: bool,
}

impl<'a> Filters<'_, 'a> {
    /// The nodes on which a pod of this priority would fit by preempting. `result` is what `run` gave.
    ///
    /// The scheduler picks one of them, and on a large cluster it looks at a random part only.
    pub fn preemptible_nodes(&self, priority: i64, result: &FilterResult) -> impl Iterator<Item = NodeRef<'a>> {
        let curable = result.rejected.iter().filter(|(reason, _)| result.feasible.is_empty() && reason.is_curable());
        let curable = NodeSet::union(curable.map(|(_, nodes)| nodes));
        let mut hopeful = curable.and(&self.pod.nodes().priorities.nodes_below(priority));
        // In a full cluster each node has a small pod of low priority, so most must be ruled out without a look.
        if !hopeful.is_empty() {
            let hopeless = self.too_full_anyway(priority, &hopeful).or(&self.ports_taken_anyway(priority, &hopeful));
            hopeful = hopeful.without(&hopeless.without(&self.absent.nodes().collect()));
        }
        hopeful = self.run_some(hopeful, |filter| matches!(filter, Filter::Fixed(_) | Filter::Devices(_))).feasible;
        let peers = Peers::of(self.pod);
        let (crowds, wanted) =
            if hopeful.is_empty() { Default::default() } else { (self.crowds(Some(priority)), self.wanted(&peers)) };
        hopeful = hopeful.without(&NodeSet::union(crowds.iter().map(|crowd| &crowd.hopeless)));
        for pods in &wanted {
            if pods.total() > 0 || !peers.include(self.pod) {
                hopeful = hopeful.and(&pods.nodes_above(0));
            }
        }
        for key in self.pod.topology_keys() {
            hopeful = hopeful.and(self.pod.nodes().with_key(key));
        }
        let is_victim = move |other: &PodRef<'_>| other.spec().priority() < priority && !self.absent.contains(*other);
        hopeful.into_iter().filter_map(|node| self.pod.nodes().get(node)).filter(move |node| {
            // Victims come from this one node, so a clash with a pod elsewhere in its zone stays.
            let mut gone: Vec<PodRef<'_>> = node.pods(&self.pod.facts.cluster.pods).filter(is_victim).collect();
            if gone.is_empty()
                || !are_small_enough(&crowds, *node, &gone)
                || !self.keeps_peers(&peers, &wanted, *node, &gone)
            {
                return false;
            }
            gone.extend(self.absent.all());
            let without_victims = Filters::without(self.pod, self.claims, &gone);
            let is_left_to_try = |filter: &Filter| matches!(filter, Filter::AllNodes(_) | Filter::Room(_));
            !without_victims.run_some(NodeSet::only(node.id), is_left_to_try).feasible.is_empty()
        })
    }

    /// The nodes of `among` on which the pods that it cannot preempt leave too little.
    fn too_full_anyway(&self, priority: i64, among: &NodeSet) -> NodeSet {
        let (facts, nodes) = (self.pod.facts, self.pod.nodes());
        let room = facts.revise(priority, Basis::Kinds(&[]), |room: &mut Arc<Room>, edited| {
            for id in edited.map_or_else(|| nodes.all().clone(), |edited| edited.node_set()) {
                let room = Arc::make_mut(room);
                if edited.is_some() {
                    room.clear(id);
                }
                let Some(node) = nodes.get(id) else { continue };
                let lower =
                    node.pods(&facts.cluster.pods).filter(|pod| !pod.is_finished() && pod.spec().priority() < priority);
                let lower: Vec<PodRef<'_>> = lower.collect();
                room.set(node, |resource| {
                    let freed = lower.iter().map(|pod| pod.requests().amount(resource).0);
                    Quantity(freed.fold(node.free(resource).0, i64::saturating_add))
                });
            }
        });
        let short = self.pod.node_requests().map(|(resource, wanted)| nodes.short_in(&room, resource, wanted, among));
        short.fold(NodeSet::default(), |all, short| all.or(&short))
    }

    /// The nodes of `among` on which a pod that it cannot preempt holds one of its ports.
    fn ports_taken_anyway(&self, priority: i64, among: &NodeSet) -> NodeSet {
        let (facts, wanted) = (self.pod.facts, &self.pod.ports);
        if wanted.is_empty() {
            return NodeSet::default();
        }
        let is_held = |node: &usize| {
            let holders = facts.cluster.port_holders(*node, wanted, facts.work);
            holders.iter().any(|(holder, _)| holder.spec().priority() >= priority)
        };
        let work_out =
            |open: &NodeSet| NodeAnswers { settled: open.clone(), sets: vec![open.iter().filter(is_held).collect()] };
        let taken = facts.cluster.ports.taken(wanted, facts.work).and(among);
        facts.recall_by_node(("ports", priority, wanted), &[], &taken, work_out).pop().unwrap_or_default()
    }

    /// Whether its pod affinity holds on a node once the victims there are gone.
    fn keeps_peers(
        &self,
        peers: &Peers<'_>,
        wanted: &[DomainCounts<'_>],
        node: NodeRef<'_>,
        victims: &[PodRef<'_>],
    ) -> bool {
        let lost = victims.iter().filter(|pod| peers.has(**pod)).count() as i64;
        let is_first = peers.include(self.pod) && wanted.iter().all(|pods| pods.total() == lost);
        wanted.iter().all(|pods| pods.near(node).is_some_and(|near| near > lost || is_first))
    }

    /// The pods that it preempts on one of its `preemptible_nodes`.
    ///
    /// Like the scheduler, it takes all of lower priority off the node and puts back those that it can: first those
    /// whose loss would break a budget, and then the others, each highest first. `break_budgets` tells the two apart.
    /// Of equal pods the older stays, and `luck` decides among those of one age.
    pub fn victims_on(
        &self,
        node: NodeRef<'a>,
        priority: i64,
        break_budgets: impl FnOnce(&[PodRef<'a>]) -> Vec<bool>,
        luck: impl Fn(PodRef<'a>) -> u64,
    ) -> Vec<Victim<'a>> {
        let on_node = node.pods(&self.pod.facts.cluster.pods).filter(|other| !other.is_finished());
        let mut lower: Vec<PodRef<'a>> =
            on_node.filter(|other| other.spec().priority() < priority && !self.absent.contains(*other)).collect();
        lower.sort_by_cached_key(|other| {
            let minute = other.created().map(|created| created.as_second() / 60);
            (Reverse(other.spec().priority()), minute, luck(*other), Reverse((other.namespace(), other.name())))
        });
        let marked = break_budgets(&lower).into_iter().zip(lower);
        let mut undecided: Vec<Victim<'a>> = marked.map(|(breaks_budget, pod)| Victim { pod, breaks_budget }).collect();
        undecided.reverse();
        undecided.sort_by_key(|victim| victim.breaks_budget);
        let mut victims = Vec::new();
        while let Some(highest) = undecided.pop() {
            let others = undecided.iter().chain(&victims).map(|victim| victim.pod);
            let gone: Vec<PodRef<'_>> = others.chain(self.absent.all()).collect();
            if Filters::without(self.pod, self.claims, &gone).run_on(NodeSet::only(node.id)).feasible.is_empty() {
                victims.push(highest);
            }
        }
        victims
    }
}

/// Whether the crowds in a node's domains are, once the victims there are gone. A domain that becomes the emptiest has
/// no skew at all, so a spread's old minimum will do.
fn are_small_enough(crowds: &[Crowd<'_>], node: NodeRef<'_>, victims: &[PodRef<'_>]) -> bool {
    crowds.iter().all(|crowd| {
        let lost = victims.iter().filter(|pod| crowd.counts(**pod)).count() as i64;
        crowd.pods.near(node).is_none_or(|near| near - lost <= crowd.most)
    })
}
