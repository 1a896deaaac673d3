//! The course of a simulation: rounds in which pods leave and successors are placed, until nothing moves.

use std::cmp::Reverse;

use super::budgets::Permit;
use super::placement::Choice;
use super::{Departure, Fate, Host, Mover, Name, Placement, Simulation, Trouble, successor};
use crate::facts::is_unready;
use crate::model::Object;
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Filters;
use crate::text::{Str, quoted};

/// Hears how many pods have been dealt with, and how many there are.
pub type Progress<'p> = &'p mut dyn FnMut(usize, usize);

impl Mover {
    fn awaits_a_node(&self) -> bool {
        self.successor.is_some() && matches!(self.fate, Fate::None)
    }

    fn has_claims(&self) -> bool {
        self.pod.pods().any(|pod| pod.spec.claim_names().next().is_some())
    }
}

impl Simulation<'_> {
    /// Plays it through, and gives every pod that was displaced, in that order, and then those that were preempted.
    ///
    /// The cluster stays as this leaves it, so another run can follow.
    pub fn run(&mut self, progress: Progress<'_>) -> Vec<Mover> {
        // All that may go do so at once, as under kubectl. A successor that runs can then unblock others.
        let mut has_moved = true;
        while has_moved {
            has_moved = false;
            for position in 0..self.movers.len() {
                has_moved |= self.let_go(position);
            }
            let queue = self.queue();
            for (tried, position) in queue.iter().enumerate() {
                progress(self.movers.len() - queue.len() + tried, self.movers.len());
                has_moved |= self.place(*position);
            }
        }
        for position in 0..self.movers.len() {
            self.settle(position);
        }
        self.positions.clear();
        std::mem::take(&mut self.movers)
    }

    /// Takes a pod off its node if it may go now, and says whether it did.
    fn let_go(&mut self, position: usize) -> bool {
        let Some(mover) = self.movers.get_mut(position).filter(|mover| !mover.is_gone) else { return false };
        match mover.departure {
            Departure::Supposed => return false,
            Departure::Deleted | Departure::Restarted | Departure::Preempted { .. } => {}
            Departure::Evicted => match self.budgets.ask(&mover.pod) {
                Permit::Granted(wait) => mover.budget_remarks.extend(wait),
                Permit::Refused(_) => return false,
            },
        }
        self.budgets.spend(&mover.pod);
        self.cluster.remove(&mover.pod);
        mover.is_gone = true;
        true
    }

    /// The successors that need a node, by priority, and a StatefulSet's in the order of their numbers.
    ///
    /// Those with claims come first, since an autoscaler sees all together and picks the zone that they need.
    fn queue(&self) -> Vec<usize> {
        let mut waiting: Vec<(usize, &Mover)> = self.movers.iter().enumerate().collect();
        waiting.retain(|(_, mover)| mover.is_gone && mover.awaits_a_node());
        waiting.sort_by_cached_key(|(_, mover)| {
            (Reverse(mover.priority()), !mover.has_claims(), &mover.workload, mover.pod.meta.name.len())
        });
        waiting.into_iter().map(|(position, _)| position).collect()
    }

    /// Calls `look` on the filters of a pod's successor, as if the pod itself were gone.
    fn with_filters<T>(&self, mover: &Mover, mut look: impl FnMut(&Filters<'_, '_>) -> T) -> Option<T> {
        let still_there = self.cluster.pods.find(&mover.pod.meta.namespace, &mover.pod.meta.name);
        let filtered = |pod: &AdmittedPod<'_>| look(&Filters::without(pod, pod.all_claims(), still_there.as_slice()));
        successor::admitted(mover.successor.as_ref()?, self.context, self.facts(), filtered)
    }

    /// Puts a successor into the cluster, under the old pod's name, and says whether it had somewhere to run.
    fn place(&mut self, position: usize) -> bool {
        let Some(mover) = self.movers.get(position).filter(|mover| self.awaited_by(mover).is_none()) else {
            return false;
        };
        let decide = |filters: &Filters<'_, '_>| {
            let choice = self.choose(filters)?;
            Some((successor::stored(filters.pod, &choice.node), filters.pod.requests().clone(), choice))
        };
        let Some((stored, requests, mut choice)) = self.with_filters(mover, decide).flatten() else { return false };
        for victim in &choice.victims {
            self.preempt(victim, &stored);
        }
        if let Some(new) = choice.new_node.take() {
            self.autoscaler.add(&new);
            self.cluster.apply(new.node);
            self.added = self.cluster.nodes.named(&choice.node).or(&self.added);
            for (daemon, requests) in new.pods {
                self.autoscaler.charge(&choice.node, &requests);
                self.cluster.apply(daemon);
            }
        }
        self.autoscaler.charge(&choice.node, &requests);
        self.cluster.apply(stored);
        let fate = Fate::Placed(self.placement(choice));
        if let Some(mover) = self.movers.get_mut(position) {
            self.budgets.restore(&mover.pod);
            mover.fate = fate;
        }
        true
    }

    fn preempt(&mut self, victim: &Name, preemptor: &Object) {
        let departure = Departure::Preempted { by: format!("{}/{}", preemptor.meta.namespace, preemptor.meta.name) };
        match self.positions.get(victim).and_then(|position| self.movers.get_mut(*position)) {
            // It is the successor of a pod that has moved already, which then has to move again.
            Some(mover) if mover.is_gone => {
                self.budgets.spend(&mover.pod);
                self.cluster.remove(&mover.pod);
                mover.fate = Fate::None;
                return;
            }
            Some(mover) => mover.departure = departure,
            None => {
                let Some(pod) = self.cluster.pods.find(&victim.0, &victim.1) else { return };
                self.displace(pod.to_object(&self.cluster.nodes), departure);
            }
        }
        if let Some(position) = self.positions.get(victim).copied() {
            self.let_go(position);
        }
    }

    pub(super) fn placement(&self, choice: Choice) -> Placement {
        let Choice { node, destinations, victims, new_node } = choice;
        let to_be_added = new_node.and_then(|new| Some((&self.autoscaler.pools().get(new.position)?.name, new.doubt)));
        let added = self.autoscaler.added(&node).map(|added| (&added.pool, added.doubt.clone()));
        let host = match to_be_added.or(added) {
            Some((pool, doubt)) => Host::NewNode { pool: pool.clone(), doubt },
            None => Host::Node {
                is_cordoned: self.cluster.nodes.named(&node).overlaps(self.cluster.nodes.cordoned()),
                name: node,
            },
        };
        let victims = victims.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect();
        Placement { host, destinations, victims }
    }

    /// The pod without which an ordered StatefulSet does not make this one's successor.
    fn awaited_by(&self, mover: &Mover) -> Option<Str> {
        let namespace = &mover.pod.meta.namespace;
        successor::predecessors(&mover.pod, self.facts()).find(|name| {
            let earlier = self.positions.get(&(namespace.clone(), name.clone())).and_then(|at| self.movers.get(*at));
            let is_missing = earlier.is_some_and(|earlier| earlier.is_gone && !matches!(earlier.fate, Fate::Placed(_)));
            is_missing || self.cluster.pods.find(namespace, name).is_some_and(is_unready)
        })
    }

    /// Says why a pod got no further, and for one that stays, where its successor could go.
    fn settle(&mut self, position: usize) {
        let Some(mover) = self.movers.get(position) else { return };
        let fate = if mover.awaits_a_node() { self.fate_of(mover) } else { None };
        let Some(mover) = self.movers.get_mut(position) else { return };
        if let Some(fate) = fate {
            mover.fate = fate;
        }
        if let (Some(demand), Fate::Placed(placement)) = (&mover.foreign_demand, &mover.fate) {
            mover.doubts.extend(demand.doubt(placement, &self.cluster.nodes));
        }
        if mover.departure != Departure::Evicted {
            return;
        }
        if !mover.is_gone
            && let Permit::Refused(why) = self.budgets.ask(&mover.pod)
        {
            mover.held_back = Some(why);
        }
        if mover.is_gone
            && matches!(mover.fate, Fate::Stranded(_))
            && let Some(budget) = self.budgets.used_up_last_by(&mover.pod)
        {
            let budget = quoted(budget);
            mover.may_hang =
                Some(format!("kubectl keeps no order: if it goes first, the budget {budget} may hang the drain"));
        }
    }

    fn fate_of(&self, mover: &Mover) -> Option<Fate> {
        let out = self.dead.clone().or(self.cluster.nodes.cordoned());
        let draft = mover.successor.as_ref()?;
        let barred = || successor::barred_nodes(draft, self.context, self.facts());
        self.with_filters(mover, |filters| match (self.choose(filters), self.awaited_by(mover)) {
            // Its own trouble would outlast the wait.
            (None, _) => Fate::Stranded(Trouble::of_unplaced(filters, &out, &barred())),
            (Some(_), Some(earlier)) => Fate::Stranded(Trouble::new(
                format!("its StatefulSet makes no later pod until {earlier} is ready"),
                "set `podManagementPolicy: Parallel`",
            )),
            (Some(choice), None) => Fate::Placed(self.placement(choice)),
        })
    }
}
