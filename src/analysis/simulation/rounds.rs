//! The course of a simulation: rounds in which pods leave and successors are placed, until nothing moves.

use std::cmp::Reverse;

use super::budgets::EvictionAnswer;
use super::placement::Choice;
use super::{
    Departure, DisplacedPod, Doubt, Host, Name, NotReplaced, Placement, Replacement, Simulation, Unfinished, binder,
    devices, name_of, successor,
};
use crate::admission::Context;
use crate::model::{Object, Reference};
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Filters;
use crate::text::quoted;

/// Hears how many pods have been dealt with, and how many there are.
pub type Progress<'p> = &'p mut dyn FnMut(usize, usize);

impl DisplacedPod {
    fn awaits_a_node(&self) -> bool {
        self.successor.is_some() && matches!(self.replacement, Replacement::None)
    }

    fn has_claims(&self) -> bool {
        self.pod.pods().any(|pod| pod.spec.claim_names().next().is_some())
    }
}

impl Simulation<'_> {
    /// Plays it through, and gives every pod that was displaced, in that order, and then those that were preempted.
    ///
    /// The cluster stays as this leaves it, so another run can follow.
    pub fn run(&mut self, progress: Progress<'_>) -> Vec<DisplacedPod> {
        let (displaced, _) = self.run_with_controllers(progress);
        displaced
    }

    /// Like `run`. Also gives the workloads that do not get all the pods which their controllers want.
    pub fn run_with_controllers(&mut self, progress: Progress<'_>) -> (Vec<DisplacedPod>, Vec<Unfinished>) {
        for position in 0..self.controllers.len() {
            self.controller_agenda.add(position);
        }
        let mut round = 0;
        loop {
            round += 1;
            if self.play_round(round, progress) {
                continue;
            }
            let has_backed_off = self.agenda.end_back_off() | self.controller_agenda.end_back_off();
            let moves_after_back_off = has_backed_off && self.play_round(round, progress);
            if !moves_after_back_off && !self.end_jobs() {
                break;
            }
        }
        self.quotas.write_to(&mut self.cluster);
        for position in 0..self.displaced.len() {
            self.settle(position);
        }
        let unfinished = self.dismiss_controllers();
        self.positions.clear();
        (self.agenda, self.controller_agenda, self.ordered_sets) = Default::default();
        self.budgets.end_lines();
        (std::mem::take(&mut self.displaced), unfinished)
    }

    /// Says whether anything has moved.
    fn play_round(&mut self, round: usize, progress: Progress<'_>) -> bool {
        let mut has_moved = self.step_controllers(round);
        // All that may go do so at once, as under kubectl. A successor that runs can then unblock others.
        for line in self.budgets.lines_that_may_move() {
            while let Some(position) = self.budgets.first_in(&line) {
                let is_gone = self.displaced.get(position).is_none_or(|displaced| displaced.is_gone);
                if !is_gone && !self.let_go(position) {
                    break;
                }
                has_moved |= !is_gone;
                self.budgets.leave(&line, position);
            }
        }
        for position in self.agenda.take(round) {
            has_moved |= self.let_go(position);
            if self.displaced.get(position).is_some_and(|displaced| displaced.is_gone) {
                self.agenda.add(position);
            }
        }
        let queue = self.queue(round);
        // A quota serves whoever asks first, whatever the priority.
        let mut in_turn = queue.clone();
        in_turn.sort_by_key(|position| (self.luck.of((round, position)), *position));
        for position in in_turn {
            self.make(position);
        }
        for (tried, position) in queue.iter().enumerate() {
            progress(self.displaced.len() - queue.len() + tried, self.displaced.len());
            if self.place(*position) {
                has_moved = true;
            } else {
                self.put_off(*position, round);
            }
        }
        self.finish_terminating() || has_moved
    }

    fn put_off(&mut self, position: usize, round: usize) {
        let awaited = self.displaced.get(position).and_then(|displaced| self.awaited_by(displaced));
        let Some(displaced) = self.displaced.get_mut(position) else { return };
        if let Some((_, nearest)) = awaited {
            return self.ordered_sets.wait(position, (displaced.pod.meta.namespace.clone(), nearest));
        }
        displaced.failures += 1;
        self.agenda.put_off(position, displaced.failures, round);
    }

    /// Has the pods that wait for this one in its StatefulSet tried again.
    pub(super) fn wake_those_after(&mut self, pod: &Name) {
        for position in self.ordered_sets.wake(pod) {
            self.agenda.add(position);
        }
    }

    /// Takes a pod off its node if it may go now, and says whether it did.
    fn let_go(&mut self, position: usize) -> bool {
        let Some(displaced) = self.displaced.get_mut(position).filter(|displaced| !displaced.is_gone) else {
            return false;
        };
        match displaced.departure {
            Departure::Supposed | Departure::Created | Departure::Waiting => return false,
            Departure::Deleted | Departure::Restarted | Departure::Preempted { .. } => {}
            Departure::Evicted => match self.budgets.ask(&displaced.pod) {
                EvictionAnswer::Granted(wait) => displaced.budget_remarks.extend(wait),
                EvictionAnswer::Refused(_) => {
                    self.budgets.line_up(&displaced.pod, position);
                    return false;
                }
            },
        }
        self.budgets.spend(&displaced.pod);
        self.ordered_sets.note_gone(&displaced.pod);
        displaced.is_gone = true;
        let name = name_of(&displaced.pod);
        self.remove_pod(&name);
        self.agenda.add(position);
        true
    }

    /// The successors that need a node, by priority, and a StatefulSet's in the order of their numbers.
    ///
    /// Those with claims come first, since an autoscaler sees all together and picks the zone that they need.
    fn queue(&mut self, round: usize) -> Vec<usize> {
        let due = self.agenda.take(round).into_iter();
        let mut waiting: Vec<(usize, &DisplacedPod)> =
            due.filter_map(|at| Some((at, self.displaced.get(at)?))).collect();
        waiting.retain(|(_, displaced)| displaced.is_gone && displaced.awaits_a_node());
        waiting.sort_by_cached_key(|(_, displaced)| {
            let DisplacedPod { pod, workload, departure, .. } = displaced;
            let turn = (self.luck.turn_of(workload, &pod.meta.name, round), *departure != Departure::Waiting);
            (Reverse(displaced.priority()), turn, !displaced.has_claims(), workload, pod.meta.name.len())
        });
        waiting.into_iter().map(|(position, _)| position).collect()
    }

    /// Calls `look` on the filters of a pod's successor, as if the pod itself were gone.
    pub(super) fn with_filters<T>(
        &self,
        displaced: &DisplacedPod,
        mut look: impl FnMut(&Context<'_>, &Filters<'_, '_>) -> T,
    ) -> Option<T> {
        let still_there = self.cluster.pods.find(&displaced.pod.meta.namespace, &displaced.pod.meta.name);
        let filtered = |cx: &Context<'_>, pod: &AdmittedPod<'_>| {
            look(cx, &Filters::without(pod, pod.all_claims(), still_there.as_slice()))
        };
        successor::admitted(displaced.successor.as_ref()?, self.context, self.facts(), filtered)
    }

    /// Puts a successor into the cluster, under the old pod's name, and says whether it had somewhere to run.
    fn place(&mut self, position: usize) -> bool {
        if !self.make(position) {
            return false;
        }
        self.cost += 1;
        let Some(displaced) = self.displaced.get(position) else { return false };
        let workload = displaced.workload.clone();
        let decide = |_: &Context<'_>, filters: &Filters<'_, '_>| {
            let choice = self.choose(filters)?;
            let bound = binder::bind(filters, &choice.node);
            let stored = successor::stored(filters.pod, &choice.node);
            Some((stored, filters.pod.requests().clone(), bound, filters.pod.device_needs().is_some(), choice))
        };
        let Some((mut stored, requests, bound, needs_devices, mut choice)) =
            self.with_filters(displaced, decide).flatten()
        else {
            return false;
        };
        // The scheduler chooses the devices while its victims still hold theirs.
        if needs_devices && choice.new_node.is_none() {
            self.allocate(position, &choice.node);
        }
        for victim in &choice.victims {
            self.preempt(victim, &stored, &workload);
        }
        for object in bound {
            self.cluster.apply(object);
        }
        if let Some(new) = choice.new_node.take() {
            self.autoscaler.add(&new);
            self.cluster.apply(new.node);
            if let Some(model) = &new.devices_like {
                self.copy_devices(model, &choice.node);
            }
            if needs_devices {
                self.allocate(position, &choice.node);
            }
            self.added = self.cluster.nodes.named(&choice.node).or(&self.added);
            for (daemon, requests) in new.pods {
                self.autoscaler.charge(&choice.node, &requests);
                self.cluster.apply(daemon);
            }
        }
        self.autoscaler.charge(&choice.node, &requests);
        successor::add_topology_labels(&mut stored, &self.cluster);
        self.cluster.apply(stored);
        let replacement = Replacement::Placed(self.placement(choice));
        let Some(displaced) = self.displaced.get_mut(position) else { return true };
        self.budgets.restore(&displaced.pod);
        self.ordered_sets.note_back(&displaced.pod);
        displaced.replacement = replacement;
        let name = name_of(&displaced.pod);
        self.wake_those_after(&name);
        true
    }

    fn allocate(&mut self, position: usize, node: &str) {
        let Some(displaced) = self.displaced.get(position) else { return };
        let look = |_: &Context<'_>, filters: &Filters<'_, '_>| {
            let node = filters.pod.nodes().find(node)?;
            Some((devices::allocated_claims(filters, node), Doubt::of_devices(filters, node)))
        };
        let (claims, doubt) = self.with_filters(displaced, look).flatten().unwrap_or_default();
        for claim in claims {
            self.cluster.apply(claim);
        }
        if let Some(displaced) = self.displaced.get_mut(position) {
            displaced.doubts.extend(doubt);
        }
    }

    /// Says whether a successor exists by now. Its StatefulSet or a quota may hold it back.
    fn make(&mut self, position: usize) -> bool {
        let Some(displaced) = self.displaced.get(position) else { return false };
        let is_made =
            displaced.is_made || (self.awaited_by(displaced).is_none() && self.quotas.take(&displaced.shares));
        if let Some(displaced) = self.displaced.get_mut(position) {
            displaced.is_made = is_made;
        }
        is_made
    }

    fn preempt(&mut self, victim: &Name, preemptor: &Object, by: &Reference) {
        let departure = Departure::Preempted { by: format!("{}/{}", preemptor.meta.namespace, preemptor.meta.name) };
        match self.positions.get(victim).and_then(|position| self.displaced.get_mut(*position)) {
            // It is the successor of a pod that has moved already, which then has to move again.
            Some(displaced) if displaced.is_gone => {
                self.budgets.spend(&displaced.pod);
                self.cluster.remove(&displaced.pod);
                displaced.replacement = Replacement::None;
                self.ordered_sets.note_gone(&displaced.pod);
                self.release_claims(&victim.0, &victim.1);
            }
            Some(displaced) => displaced.departure = departure,
            None => {
                let Some(pod) = self.cluster.pods.find(&victim.0, &victim.1) else { return };
                self.displace(pod.to_object(&self.cluster.nodes), departure);
            }
        }
        let Some(position) = self.positions.get(victim).copied() else { return };
        self.let_go(position);
        self.agenda.add(position);
        if let Some(displaced) = self.displaced.get_mut(position) {
            displaced.preempted_by = Some(by.clone());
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

    /// Says why a pod got no further, and for one that stays, where its successor could go.
    fn settle(&mut self, position: usize) {
        let Some(displaced) = self.displaced.get(position) else { return };
        let replacement = if displaced.awaits_a_node() { self.replacement_of(displaced) } else { None };
        let Some(displaced) = self.displaced.get_mut(position) else { return };
        if let Some(replacement) = replacement {
            displaced.replacement = replacement;
        }
        if let (Some(demand), Replacement::Placed(placement)) = (&displaced.foreign_demand, &displaced.replacement) {
            displaced.doubts.extend(demand.doubt(placement, &self.cluster.nodes));
        }
        if displaced.departure != Departure::Evicted {
            return;
        }
        if !displaced.is_gone
            && let EvictionAnswer::Refused(why) = self.budgets.ask(&displaced.pod)
        {
            displaced.held_back = Some(why);
        }
        if displaced.is_gone
            && matches!(displaced.replacement, Replacement::Stranded(_))
            && let Some(budget) = self.budgets.used_up_last_by(&displaced.pod)
        {
            let budget = quoted(budget);
            displaced.may_hang =
                Some(format!("kubectl keeps no order: if it goes first, the budget {budget} may hang the drain"));
        }
    }

    fn replacement_of(&self, displaced: &DisplacedPod) -> Option<Replacement> {
        if !displaced.is_made {
            let old = self.cluster.pods.find(&displaced.pod.meta.namespace, &displaced.pod.meta.name);
            let ask = |_: &Context<'_>, filters: &Filters<'_, '_>| NotReplaced::of_refusal(filters.pod, old.as_slice());
            if let Some(refused) = self.with_filters(displaced, ask).flatten() {
                return Some(Replacement::Stranded(refused));
            }
        }
        self.with_filters(displaced, |cx, filters| match (self.choose(filters), self.awaited_by(displaced)) {
            // It would have no node even after the wait, so that is the cause to give.
            (None, _) => Replacement::Stranded(NotReplaced::of_unplaced(cx, filters, &self.nodes_out())),
            (Some(_), Some((earlier, _))) => Replacement::Stranded(NotReplaced::new(
                format!("its StatefulSet makes no later pod until {earlier} is ready"),
                "set `podManagementPolicy: Parallel`",
            )),
            (Some(choice), None) => Replacement::Placed(self.placement(choice)),
        })
    }
}
