//! Plays the controllers of the workloads that a change touches. In each round they make and delete pods, as their
//! strategies allow. The rounds then place those pods like any others.

mod daemons;
mod new_pod;
mod numbered;
mod replicas;
mod unfinished;

pub use unfinished::Unfinished;

use super::{Name, Replacement, Simulation, name_of};
use crate::facts::Replicas;
use crate::model::{Kind, Object};
use crate::text::Str;

/// A controller makes no more pods while so many of its own do not run, since they would all meet the same.
const MAX_STARTING: usize = 500;
/// With luck, a controller starts up to so many rounds late.
const MAX_DELAY: u64 = 3;

/// The work that one workload's controller has left.
pub(super) struct Controller {
    workload: Object,
    strategy: Strategy,
    wanted: usize,
    rolls: bool,
    /// A pod that it had, which shows what other webhooks add.
    sample: Option<Object>,
    /// In each list, the last is next.
    to_make: Vec<Slot>,
    to_replace: Vec<(Name, Slot)>,
    to_delete: Vec<Name>,
    /// The pods that need no update, and do not run yet.
    starting: Vec<(Name, Slot)>,
    /// Every pod that it has made.
    made: Vec<Name>,
    /// For how many steps in a row it has had nothing to do.
    idle_steps: u32,
}

enum Strategy {
    Replicas(replicas::Limits),
    Numbered {
        is_ordered: bool,
    },
    Daemons(daemons::Limits),
    /// Its pods end by themselves.
    Job,
    /// The workload is one Pod, or is deleted.
    None,
}

/// What tells a controller's pods apart.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Slot {
    Any,
    Ordinal(i64),
    Node(Str),
}

/// Which template a pod is made from.
#[derive(Clone, Copy, PartialEq)]
enum Revision {
    Former,
    Current,
}

impl Controller {
    fn new(workload: &Object, pods: &[Object]) -> Self {
        Self {
            workload: workload.clone(),
            strategy: Strategy::None,
            wanted: 0,
            rolls: false,
            sample: pods.first().cloned(),
            to_make: Vec::new(),
            to_replace: Vec::new(),
            to_delete: Vec::new(),
            starting: Vec::new(),
            made: Vec::new(),
            idle_steps: 0,
        }
    }

    /// Says whether it has done anything.
    fn step(&mut self, simulation: &mut Simulation<'_>) -> bool {
        let before = (self.made.len(), self.to_replace.len(), self.to_delete.len(), simulation.terminating.len());
        let mut starting = std::mem::take(&mut self.starting);
        starting.retain(|(name, _)| !simulation.is_up(name) || self.waits_for_disk(name, simulation));
        self.starting = starting;
        match self.strategy {
            Strategy::Replicas(_) => self.step_replicas(simulation),
            Strategy::Numbered { is_ordered } => self.step_numbered(is_ordered, simulation),
            Strategy::Daemons(_) => self.step_daemons(simulation),
            Strategy::Job | Strategy::None => {
                self.scale_down(simulation);
                self.scale_up(usize::MAX, simulation);
            }
        }
        before != (self.made.len(), self.to_replace.len(), self.to_delete.len(), simulation.terminating.len())
    }

    fn scale_down(&mut self, simulation: &mut Simulation<'_>) {
        let is_slow = simulation.luck.has((&self.workload.meta.name, "shrinks slowly"));
        for name in self.to_delete.drain(..) {
            if is_slow { simulation.terminate(name) } else { simulation.delete(&name) }
        }
    }

    fn scale_up(&mut self, most: usize, simulation: &mut Simulation<'_>) {
        for _ in 0..most.min(MAX_STARTING.saturating_sub(self.starting.len())) {
            let Some(slot) = self.to_make.pop() else { return };
            self.start(slot, None, simulation);
        }
    }

    /// Deletes a pod, and once it is gone makes another in its slot.
    fn replace(&mut self, (name, slot): (Name, Slot), simulation: &mut Simulation<'_>) {
        let old = simulation.cluster.pods.find(&name.0, &name.1).map(|pod| pod.to_object(&simulation.cluster.nodes));
        simulation.delete(&name);
        self.start(slot, old, simulation);
    }

    fn start(&mut self, slot: Slot, predecessor: Option<Object>, simulation: &mut Simulation<'_>) -> Name {
        let partition = self.workload.as_workload().map_or(0, |workload| workload.partition());
        let is_held_back = matches!(slot, Slot::Ordinal(ordinal) if ordinal < partition);
        let revision = if is_held_back { Revision::Former } else { Revision::Current };
        let name = self.make(&slot, predecessor, revision, simulation);
        self.starting.push((name.clone(), slot));
        name
    }
}

impl Simulation<'_> {
    /// Copies of a workload's pods that have neither ended nor been deleted, in name order.
    pub fn live_pods_of(&self, workload: &Object) -> Vec<Object> {
        let mut pods = self.facts().pods_of(workload);
        pods.retain(|pod| !pod.is_terminating() && !pod.is_finished());
        pods.sort_by_key(|pod| pod.name());
        pods.into_iter().map(|pod| pod.to_object(&self.cluster.nodes)).collect()
    }

    /// Has the controller of a workload bring its `pods` in line with it, once `run` is called. It `rolls` if it
    /// is new, or if its template has changed, be it only in what Berth does not read.
    pub fn control(&mut self, workload: &Object, pods: &[Object], rolls: bool) {
        let mut controller = Controller { rolls, ..Controller::new(workload, pods) };
        let former = self.formers.of(&workload.reference());
        let (replicas, is_new) = (self.replicas_of(workload, former), former.is_none() && rolls);
        match workload.kind() {
            Kind::StatefulSet => controller.plan_numbered(replicas, pods, self),
            Kind::DaemonSet => controller.plan_daemons(self.cluster.nodes.all(), pods, self),
            kind if kind.has_replicas() => controller.plan_replicas(replicas, pods, self),
            Kind::Job | Kind::Pod if is_new && pods.is_empty() => {
                controller.wanted =
                    usize::try_from(workload.pods_at_once().unwrap_or(1)).unwrap_or(0).min(MAX_STARTING);
                controller.to_make = vec![Slot::Any; controller.wanted];
                if workload.kind() == Kind::Job {
                    controller.strategy = Strategy::Job;
                }
            }
            _ => return,
        }
        self.controllers.push(controller);
    }

    /// Has the pods of a workload that is deleted go, once `run` is called.
    pub fn dissolve(&mut self, workload: &Object, pods: &[Object]) {
        let to_delete = pods.iter().map(name_of).collect();
        self.controllers.push(Controller { to_delete, ..Controller::new(workload, &[]) });
    }

    /// An autoscaler keeps the number that it has chosen, as far as its range allows.
    fn replicas_of(&self, workload: &Object, former: Option<&Object>) -> usize {
        let written = workload.replicas().unwrap_or(0);
        let replicas = match Replicas::of(workload, self.facts()) {
            Some(Replicas { least, most, autoscaler: Some(_) }) => {
                former.and_then(Object::replicas).unwrap_or(written).min(most).max(least)
            }
            _ => written,
        };
        usize::try_from(replicas).unwrap_or(0)
    }

    /// Says whether any has done anything, or has yet to start.
    pub(super) fn step_controllers(&mut self, round: usize) -> bool {
        let mut controllers = std::mem::take(&mut self.controllers);
        let mut has_moved = false;
        for position in self.controller_agenda.take(round) {
            let Some(controller) = controllers.get_mut(position).filter(|controller| !controller.is_done()) else {
                continue;
            };
            let delay = self.luck.of((&controller.workload.meta.name, "starts")) % (MAX_DELAY + 1);
            let has_stepped = round as u64 <= delay || controller.step(self);
            controller.idle_steps = if has_stepped { 0 } else { controller.idle_steps + 1 };
            self.controller_agenda.put_off(position, controller.idle_steps, round);
            has_moved |= has_stepped;
        }
        self.controllers = controllers;
        has_moved
    }

    /// Lets the Jobs end that have a pod running: their other pods get its room in turn. Says whether any has.
    pub(super) fn end_jobs(&mut self) -> bool {
        let is_running =
            |job: &&mut Controller| matches!(job.strategy, Strategy::Job) && job.starting.len() < job.wanted;
        let end = |job: &mut Controller| std::mem::replace(job, Controller::new(&job.workload, &[]));
        let ended: Vec<Controller> = self.controllers.iter_mut().filter(is_running).map(end).collect();
        for name in ended.iter().flat_map(|job| &job.made) {
            self.delete(name);
        }
        !ended.is_empty()
    }

    /// Whether a pod runs and is ready. One that the simulation has placed is taken to be.
    fn is_up(&self, name: &Name) -> bool {
        match self.positions.get(name).and_then(|position| self.displaced.get(*position)) {
            // A controller may act before it learns that the pod's node is gone.
            Some(displaced) if !displaced.is_gone => self.luck.has("nodes go late"),
            Some(displaced) => matches!(displaced.replacement, Replacement::Placed(_)),
            None => self.cluster.pods.find(&name.0, &name.1).is_some_and(|pod| !pod.is_unready()),
        }
    }

    /// Deletes a pod for good, wherever it is on its way.
    fn delete(&mut self, name: &Name) {
        if let Some(displaced) = self.positions.remove(name).and_then(|position| self.displaced.get_mut(position)) {
            let is_placed = matches!(displaced.replacement, Replacement::Placed(_));
            if displaced.is_made && !is_placed {
                self.quotas.give_back(&displaced.shares);
            }
            self.ordered_sets.note_back(&displaced.pod);
            displaced.is_withdrawn = true;
            displaced.is_gone = true;
            displaced.successor = None;
            displaced.replacement = Replacement::None;
        }
        self.remove_pod(name);
    }

    /// Like `delete`, where the controller does not wait for the pod's grace period to end.
    fn terminate(&mut self, name: Name) {
        if self.is_up(&name) { self.terminating.push(name) } else { self.delete(&name) }
    }

    /// Says whether any pod has gone.
    pub(super) fn finish_terminating(&mut self) -> bool {
        let terminating = std::mem::take(&mut self.terminating);
        for name in &terminating {
            self.delete(name);
        }
        !terminating.is_empty()
    }
}
