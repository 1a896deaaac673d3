//! What becomes of pods that need a node. `drain`, `what-if` and `plan` are all this, with different beginnings.
//!
//! It plays the eviction API, the controllers, admission, the scheduler and the autoscalers. It edits the index itself
//! and puts it back afterwards, so successors use up ports, resources and domains through the same code as real pods.

mod agenda;
mod autoscaler;
mod binder;
mod budgets;
mod controllers;
mod devices;
mod displaced;
mod dormant;
mod doubt;
mod formers;
mod jobs;
mod luck;
mod new_node;
mod not_replaced;
mod ordered_sets;
mod outset;
mod placement;
mod prospect;
mod quotas;
mod restart;
mod rounds;
mod sandbox;
mod successor;

use std::borrow::Cow;

use foldhash::HashMap;

pub use controllers::Unfinished;
pub use displaced::{Departure, DisplacedPod, Host, Placement, Replacement};
pub use dormant::{Activity, Dormant, NextPod};
pub use doubt::Doubt;
pub use luck::Luck;
pub use not_replaced::{NotReplaced, SharedCause};
pub use outset::Outset;
pub use restart::{Restart, Stranded};
pub use rounds::Progress;
pub use successor::is_replaced;

use self::agenda::Agenda;
use self::autoscaler::Autoscaler;
use self::budgets::Budgets;
use self::controllers::Controller;
use self::doubt::ForeignDemand;
use self::formers::Formers;
use self::jobs::JobFailures;
use self::ordered_sets::OrderedSets;
use self::quotas::{Quotas, Share};
use self::sandbox::Sandbox;
use super::owners::answerable;
use crate::admission::Context;
use crate::analysis::PoolUsage;
use crate::engine::RunContext;
use crate::facts::Facts;
use crate::index::{Cluster, NodeSet};
use crate::model::{
    Body, Kind, NO_EXECUTE, NO_SCHEDULE, Object, Owner, Phase, PodStatus, Reference, Taint, UNREACHABLE,
};
use crate::scheduler::{AdmittedPod, Priority};
use crate::text::Str;

/// A namespace and a name.
type Name = (Str, Str);

pub fn name_of(object: &Object) -> Name {
    (object.meta.namespace.clone(), object.meta.name.clone())
}

pub fn is_daemon(pod: &Object) -> bool {
    pod.meta.controller().map(Owner::known_kind) == Some(Kind::DaemonSet)
}

/// Whether the pod is running, and is no mirror pod.
pub fn is_at_stake(pod: &Object) -> bool {
    !pod.is_ending() && pod.meta.annotations.mirror.is_none()
}

/// Whether a NoExecute taint never evicts a pod. Only the first toleration that matches counts.
pub fn outlasts(pod: &Object, taint: &Taint) -> bool {
    let mut tolerations = pod.pods().flat_map(|pod| &pod.spec.tolerations);
    tolerations.find(|toleration| toleration.tolerates(taint)).is_some_and(|first| first.toleration_seconds.is_none())
}

/// One course of events on a cluster, which is as it was once this is dropped.
pub struct Simulation<'a> {
    pub cluster: Sandbox<'a>,
    pub autoscaler: Autoscaler<'a>,
    pub context: RunContext<'a>,
    pub luck: Luck,
    pub formers: Formers,
    /// How often a pod has been drafted or tried, which is what a simulation's time goes into.
    pub cost: usize,
    budgets: Budgets<'a>,
    quotas: Quotas,
    controllers: Vec<Controller>,
    controller_agenda: Agenda,
    /// The controllers have got as far as they do.
    has_updated: bool,
    /// The pods that their controllers have deleted, and that hold their room until the end of this round.
    terminating: Vec<Name>,
    job_failures: JobFailures,
    dead: NodeSet,
    /// The nodes that pools have added.
    added: NodeSet,
    displaced: Vec<DisplacedPod>,
    positions: HashMap<Name, usize>,
    /// The pods that have yet to leave or to get a node, but for those that wait for a budget or for another pod.
    agenda: Agenda,
    ordered_sets: OrderedSets,
}

impl<'a> Simulation<'a> {
    pub fn new(cluster: &'a mut Cluster, context: RunContext<'a>) -> Self {
        Self::with_autoscaler(Autoscaler::new(context.facts(cluster)), cluster, context)
    }

    /// Like `new`, for one of many simulations on the cluster of which `outset` was made.
    pub fn from(outset: &'a Outset, cluster: &'a mut Cluster, context: RunContext<'a>) -> Self {
        let mut simulation = Self::with_autoscaler(outset.autoscaler.lend(), cluster, context);
        simulation.budgets.initial_states = Some(&outset.budgets);
        simulation
    }

    fn with_autoscaler(autoscaler: Autoscaler<'a>, cluster: &'a mut Cluster, context: RunContext<'a>) -> Self {
        Self {
            autoscaler,
            cluster: Sandbox::new(cluster),
            context,
            luck: Luck::NONE,
            cost: 0,
            budgets: Budgets::default(),
            quotas: Quotas::default(),
            controllers: Vec::new(),
            controller_agenda: Agenda::default(),
            has_updated: false,
            formers: Formers::default(),
            terminating: Vec::new(),
            job_failures: JobFailures::default(),
            dead: NodeSet::default(),
            added: NodeSet::default(),
            displaced: Vec::new(),
            positions: HashMap::default(),
            agenda: Agenda::default(),
            ordered_sets: OrderedSets::default(),
        }
    }

    /// Reads the pools again, after their objects have been edited and before any has added a node.
    pub fn reload_pools(&mut self) {
        self.autoscaler = Autoscaler::new(self.context.facts(&self.cluster));
    }

    /// The nodes that pools have added.
    pub fn added_nodes(&self) -> &NodeSet {
        &self.added
    }

    /// The cluster and the pools, as they are by now.
    pub fn facts(&self) -> Facts<'_> {
        Facts { pool_source: self.autoscaler.as_source(), ..self.context.facts(&self.cluster) }
    }

    /// How much of their limits the pools have used by now; `None` unless a pod has had to ask them. A pool that is
    /// still as an `Outset` has lent it is left out.
    pub fn pool_usage(&self, is_any_stranded: bool) -> Option<Vec<PoolUsage>> {
        let own = self.autoscaler.pools().iter().filter(|pool| matches!(pool, Cow::Owned(_)));
        let usage = own.flat_map(|pool| PoolUsage::of(pool, self.facts()));
        (!self.added.is_empty() || is_any_stranded).then(|| usage.collect())
    }

    /// Copies of the pods that are bound to these nodes, in name order.
    pub fn pods_on(&self, nodes: &[Str]) -> Vec<Object> {
        let cluster = &*self.cluster;
        let bound = nodes.iter().filter_map(|name| cluster.nodes.find(name)).flat_map(|node| node.pods(&cluster.pods));
        let mut pods: Vec<Object> = bound.map(|pod| pod.to_object(&cluster.nodes)).collect();
        pods.sort_by(|left, right| left.identity().cmp(&right.identity()));
        pods
    }

    /// The nodes stop answering. Their Node objects stay, so they still count as domains, and against limits.
    pub fn kill(&mut self, nodes: &[Str]) {
        self.dead = self.cluster.nodes.all_named(nodes);
        for name in nodes {
            self.cluster.edit_node(name, |_, spec| {
                let taint =
                    |effect: &str| Taint { key: UNREACHABLE.into(), value: Str::default(), effect: effect.into() };
                Taint::add_all([NO_SCHEDULE, NO_EXECUTE].map(taint), &mut spec.taints);
            });
        }
    }

    /// The nodes that are dead or cordoned.
    fn nodes_out(&self) -> NodeSet {
        self.dead.clone().or(self.cluster.nodes.cordoned())
    }

    /// The topmost controller of a pod that is in the cluster.
    pub fn workload_of(&self, pod: &Object) -> Reference {
        let stored = self.cluster.pods.find(&pod.meta.namespace, &pod.meta.name);
        stored.map_or_else(|| pod.reference(), |stored| answerable(stored, &self.cluster))
    }

    /// Calls `look` on the pod that its controller would make in place of one that is in the cluster.
    pub fn with_successor<T>(&self, pod: &Object, mut look: impl FnMut(&AdmittedPod<'_>) -> T) -> Option<T> {
        let draft = successor::draft(pod, &self.workload_of(pod), &self.formers, self.facts());
        successor::admitted(&draft, self.context, self.facts(), |_, pod| look(pod))
    }

    /// Has a pod of the cluster leave its node, once `run` is called.
    pub fn displace(&mut self, mut pod: Object, departure: Departure) {
        if self.positions.contains_key(&name_of(&pod)) {
            return;
        }
        self.formers.forget_admission(&mut pod);
        if matches!(departure, Departure::Evicted | Departure::Preempted { .. }) {
            self.budgets.cover(&pod, &self.cluster);
        }
        let mut displaced = self.displaced(pod, departure);
        if is_replaced(&displaced.pod) || displaced.departure == Departure::Restarted {
            let is_a_failure = displaced.departure != Departure::Restarted;
            let not_replaced = if is_a_failure { self.job_failures.count(&displaced.pod, &self.cluster) } else { None };
            match not_replaced {
                Some(not_replaced) => displaced.replacement = Replacement::Stranded(not_replaced),
                None => {
                    let draft = self.draft(&displaced);
                    self.admit_successor(&mut displaced, draft);
                }
            }
        }
        self.add(displaced);
    }

    /// Has a pod that has been made, and has no node, try for one beside the others.
    pub fn let_wait(&mut self, pod: Object) {
        // It may be on its way out already.
        if self.positions.contains_key(&name_of(&pod)) {
            return;
        }
        let mut waiting = pod.clone();
        if let Body::Pod(waiting) = &mut waiting.body {
            waiting.status = PodStatus::new(Phase::Running, true);
        }
        let displaced = DisplacedPod {
            shares: self.shares_of_stored(&pod),
            successor: Some(waiting),
            is_gone: true,
            is_made: true,
            ..self.displaced(pod, Departure::Waiting)
        };
        self.cluster.remove(&displaced.pod);
        self.add(displaced);
    }

    /// For a pod of the last run whose successor still waits: that successor, to be tried again by `retry`.
    pub fn still_waiting(&self, old: &DisplacedPod) -> Option<DisplacedPod> {
        let is_stranded = old.is_gone && old.successor.is_some() && matches!(old.replacement, Replacement::Stranded(_));
        is_stranded.then(|| DisplacedPod {
            workload: old.workload.clone(),
            successor: old.successor.clone(),
            shares: old.shares.clone(),
            is_gone: true,
            is_made: old.is_made,
            ..self.displaced(old.pod.clone(), Departure::Deleted)
        })
    }

    /// Between two drains, lets these pods take the room that there is by now. Those that find none are given up.
    pub fn retry(&mut self, waiting: Vec<DisplacedPod>) {
        for displaced in waiting {
            self.add(displaced);
        }
        self.run(&mut |_, _| {});
        self.budgets.start_another_drain();
    }

    /// A pod of the cluster stops working, but stays, and so is not replaced.
    pub fn strand(&mut self, pod: Object, not_replaced: NotReplaced) {
        let displaced = DisplacedPod {
            replacement: Replacement::Stranded(not_replaced),
            is_gone: true,
            ..self.displaced(pod, Departure::Deleted)
        };
        self.add(displaced);
    }

    fn displaced(&self, pod: Object, departure: Departure) -> DisplacedPod {
        DisplacedPod {
            workload: self.workload_of(&pod),
            pod,
            departure,
            replacement: Replacement::None,
            held_back: None,
            may_hang: None,
            budget_remarks: Vec::new(),
            preempted_by: None,
            is_withdrawn: false,
            doubts: Vec::new(),
            foreign_demand: None,
            local_claims: Vec::new(),
            successor: None,
            is_gone: false,
            shares: Vec::new(),
            is_made: false,
            failures: 0,
        }
    }

    fn add(&mut self, displaced: DisplacedPod) {
        self.positions.insert(name_of(&displaced.pod), self.displaced.len());
        self.agenda.add(self.displaced.len());
        if displaced.is_gone {
            self.ordered_sets.note_gone(&displaced.pod);
        }
        self.displaced.push(displaced);
    }

    fn draft(&self, DisplacedPod { pod, workload, .. }: &DisplacedPod) -> Object {
        // Until a Deployment's update has got to a pod, its old ReplicaSet replaces it.
        match self.formers.of(workload) {
            Some(former) if !self.has_updated && former.kind().intermediary().is_some() => {
                successor::draft_from(pod, former.pods().next().map(|template| (former, template)), None, self.facts())
            }
            _ => successor::draft(pod, workload, &self.formers, self.facts()),
        }
    }

    fn admit_successor(&mut self, displaced: &mut DisplacedPod, draft: Object) {
        self.cost += 1;
        let ask = |_: &Context<'_>, pod: &AdmittedPod<'_>| {
            displaced.doubts = Doubt::all_of(pod);
            displaced.shares = Share::all_of(pod);
            if displaced.departure == Departure::Created {
                // The queue goes by the old pod's priority, which admission has filled in.
                for spec in displaced.pod.pod_specs_mut() {
                    spec.priority = Priority::of(pod).map(|priority| priority.value);
                }
            } else {
                displaced.foreign_demand = ForeignDemand::of(&displaced.pod, pod);
                displaced.local_claims = pod.local_data().into_iter().map(|(claim, _)| claim.name.clone()).collect();
            }
            NotReplaced::of_lasting_refusal(pod)
        };
        match successor::admitted(&draft, self.context, self.facts(), ask).flatten() {
            Some(refused) => displaced.replacement = Replacement::Stranded(refused),
            None => displaced.successor = Some(draft),
        }
    }
}
