//! Plays a change once: what happens as it is applied, at the next restart, and when nodes are replaced.

use std::collections::{BTreeMap, BTreeSet};

use super::harm::{Harm, Tally, When};
use super::{Change, Operation, PoolPlan, nodes};
use crate::admission::{Provenance, admit, quotas};
use crate::analysis::simulation::{Departure, Luck, Restart, Simulation, is_at_stake, is_daemon, name_of};
use crate::engine::{Case, RunContext};
use crate::facts::Facts;
use crate::index::{Cluster, PodRef};
use crate::model::{Body, Kind, LabelSelector, Object, Reference};
use crate::text::Str;
use crate::work::Work;

/// A look at so many pods or nodes costs as much as placing one pod.
const GLANCES_PER_PLACEMENT: usize = 1_000;
const GLANCES_PER_POOL: usize = 200;

#[derive(Clone, Copy)]
pub(super) struct Setup<'s> {
    /// The controllers of all these run, so that the pods which a workload lacks anyway are not laid to the change.
    pub all: &'s [Change],
    pub made: &'s [&'s Change],
    pub luck: Luck,
    /// The workloads that are asked whether they could restart; `None` for all.
    pub focus: Option<&'s BTreeSet<Reference>>,
}

pub(super) struct Played {
    /// A workload may have several.
    pub harms: Vec<Harm>,
    pub pools: BTreeMap<Str, PoolPlan>,
    /// The workloads of which any pod was moved or stranded.
    pub unsettled: BTreeSet<Reference>,
    pub cost: usize,
}

/// One object before and after its change.
pub(super) struct Edit<'c> {
    pub change: &'c Change,
    pub old: Option<Object>,
    pub new: Option<Object>,
}

impl Edit<'_> {
    pub fn kind(&self) -> Kind {
        self.change.object.kind()
    }
}

/// The cluster is as it was afterwards.
pub(super) fn play(setup: Setup<'_>, cluster: &mut Cluster, context: RunContext<'_>) -> Played {
    let mut simulation = Simulation::new(cluster, context);
    simulation.luck = setup.luck;
    let edits: Vec<Edit<'_>> = setup.made.iter().map(|change| apply(change, &mut simulation)).collect();
    for Edit { new, .. } in edits.iter().filter(|edit| edit.kind() == Kind::ResourceQuota) {
        if let Some(quota) = new {
            let counted = count_quota_use(quota.clone(), context, simulation.facts());
            simulation.cluster.apply(counted);
        }
    }
    simulation.reload_pools();
    end_terminating_pods(&mut simulation);

    let mut tally = Tally::default();
    let mut pools: BTreeMap<Str, PoolPlan> = BTreeMap::new();
    let edited_nodes = nodes::change_now(&edits, &mut pools, &mut simulation);
    for edit in edits.iter().filter(|edit| edit.kind() == Kind::Namespace && edit.new.is_none()) {
        empty_namespace(&edit.change.object.meta.name, &edits, &mut simulation);
    }
    start_controllers(setup, &edits, &mut tally, &mut simulation);
    if !edited_nodes.is_empty() {
        tally.add_stranded(simulation.control_daemons_on(&edited_nodes), When::Now);
    }
    let_pending_pods_compete(&mut simulation);
    let (displaced, unfinished) = simulation.run_with_controllers(&mut |_, _| {});
    // Their old pods come back from the old template.
    let mid_update: BTreeSet<Reference> =
        unfinished.iter().filter(|left| left.is_rolling).map(|left| left.workload.clone()).collect();
    tally.add_displaced(displaced, When::Now);
    tally.add_unfinished(unfinished);
    for (name, nodes) in simulation.autoscaler.added_by_pool() {
        nodes::plan_of(&name, &mut pools).adds_nodes += nodes;
    }

    let mut restart = |when: When, restart: Restart<'_>, simulation: &mut Simulation<'_>| {
        tally.add_stranded(simulation.restart(restart), when);
        tally.add_displaced(simulation.run(&mut |_, _| {}), when);
    };
    // A pod cannot count on the room that another workload frees at its own restart, which may be much later.
    let is_late = |workload: &&Reference| setup.luck.has((workload, "restarts late"));
    let late: BTreeSet<Reference> = setup.focus.into_iter().flatten().filter(is_late).cloned().collect();
    let all = Restart { workloads: setup.focus, except: &mid_update, replaced: None };
    restart(When::NextRestart, Restart { except: &(&mid_update | &late), ..all }, &mut simulation);
    if !late.is_empty() {
        restart(When::NextRestart, Restart { workloads: Some(&late), ..all }, &mut simulation);
    }
    let replaced = nodes::replace_drifted(&edits, &mut pools, &mut simulation);
    if !replaced.is_empty() {
        restart(When::NodeReplacement, Restart { replaced: Some(&replaced), ..all }, &mut simulation);
    }
    let glances = simulation.cluster.pods.len() + simulation.cluster.nodes.all().len();
    let glances = glances + GLANCES_PER_POOL * simulation.facts().pools().len();
    let cost = simulation.cost + setup.all.len() + replaced.len() + glances / GLANCES_PER_PLACEMENT;
    let (harms, unsettled) = tally.finish();
    Played { harms, pools, unsettled, cost }
}

pub(super) fn count_quota_use(quota: Object, context: RunContext<'_>, facts: Facts<'_>) -> Object {
    let request = context.request(&quota, Provenance::STORED);
    quotas::with_use(quota.clone(), &Case::new(&request, facts).effective, facts)
}

/// Puts an object into the cluster, or takes it out. What follows from that is left to the caller.
fn apply<'c>(change: &'c Change, simulation: &mut Simulation<'_>) -> Edit<'c> {
    let Object { type_meta, meta, .. } = &change.object;
    let old = simulation.cluster.copy_of(type_meta, &meta.namespace, &meta.name);
    if let Some(old) = &old {
        simulation.formers.add(old.clone());
    }
    if change.operation == Operation::Delete {
        match old.clone() {
            // Pods have to leave first.
            Some(Object { body: Body::Node(_) | Body::Pod(_), .. }) | None => {}
            Some(mut namespace @ Object { body: Body::Namespace(_), .. }) => {
                namespace.meta.deletion_timestamp = Some(simulation.context.now);
                simulation.cluster.apply(namespace);
            }
            Some(object) => simulation.cluster.remove(&object),
        }
        return Edit { change, old, new: None };
    }
    let mut new = change.object.applied_over(old.as_ref(), change.base.as_ref());
    if new.kind() == Kind::Namespace {
        let request = simulation.context.request(&new, Provenance::DRAFT);
        let mutated = admit(&Case::new(&request, simulation.facts()).context()).object.into_owned();
        new = mutated;
    }
    // A Node that states no size is no machine. A new Pod has to be placed, and a stored one cannot change its place.
    let is_only_a_name = matches!(&new.body, Body::Node(node) if old.is_none() && node.allocatable.is_empty());
    if !is_only_a_name && new.kind() != Kind::Pod {
        simulation.cluster.apply(new.clone());
    }
    Edit { change, old, new: Some(new) }
}

/// The pods of the workloads that the change deletes too are meant to go.
fn empty_namespace(name: &str, edits: &[Edit<'_>], simulation: &mut Simulation<'_>) {
    let deleted = edits.iter().filter(|edit| edit.new.is_none()).map(|edit| edit.change.object.reference());
    let deleted: BTreeSet<(Str, Str, Str)> = deleted.map(|it| (it.kind, it.namespace, it.name)).collect();
    let every_pod = LabelSelector::default();
    let pods = simulation.cluster.pods.matching(name, &every_pod, Work::UNLIMITED);
    let pods: Vec<Object> = pods.map(|pod| pod.to_object(&simulation.cluster.nodes)).collect();
    for pod in pods.into_iter().filter(is_at_stake) {
        let Reference { kind, namespace, name, .. } = simulation.workload_of(&pod);
        if !deleted.contains(&(kind, namespace, name)) {
            let departure = if is_daemon(&pod) { Departure::Restarted } else { Departure::Deleted };
            simulation.displace(pod, departure);
        }
    }
}

fn start_controllers(setup: Setup<'_>, edits: &[Edit<'_>], tally: &mut Tally, simulation: &mut Simulation<'_>) {
    let key = |object: &Object| (object.type_meta.kind_name.clone(), name_of(object));
    let mut started: BTreeSet<(Str, (Str, Str))> = BTreeSet::new();
    for Edit { change, old, new } in edits.iter().filter(|edit| makes_pods(&edit.change.object)) {
        let pods = simulation.live_pods_of(&change.object);
        started.insert(key(&change.object));
        match new {
            None => simulation.dissolve(&change.object, &pods),
            Some(new) => {
                tally.note_change(new, old.is_none(), pods.len());
                simulation.control(new, &pods, change.rolls || old.is_none());
            }
        }
    }
    for Change { object, .. } in setup.all {
        let (type_name, name) = match &object.body {
            Body::Autoscaler(scaler) => (scaler.target_kind().into(), &scaler.scale_target_ref.name),
            _ if makes_pods(object) => (object.type_meta.type_name(), &object.meta.name),
            _ => continue,
        };
        let Some(stored) = simulation.cluster.get(&type_name, &object.meta.namespace, name).cloned() else { continue };
        if started.insert(key(&stored)) {
            let pods = simulation.live_pods_of(&stored);
            simulation.control(&stored, &pods, false);
        }
    }
}

fn makes_pods(object: &Object) -> bool {
    object.pods().next().is_some()
}

/// Their room is about to be free.
fn end_terminating_pods(simulation: &mut Simulation<'_>) {
    let terminating = simulation.cluster.pods.iter().filter(|pod| pod.is_terminating());
    let names: Vec<(Str, Str)> = terminating.map(|pod| (pod.namespace().into(), pod.name().into())).collect();
    for name in &names {
        simulation.remove_pod(name);
    }
}

/// They take the room that a change frees, and may have counted on a pool that it takes away.
fn let_pending_pods_compete(simulation: &mut Simulation<'_>) {
    let is_due = |pod: &PodRef<'_>| pod.spec().scheduling_gates.is_empty() && pod.spec().uses_default_scheduler();
    let cluster = &simulation.cluster;
    let waiting = cluster.pods.iter().filter(|pod| pod.is_waiting()).filter(is_due);
    let mut waiting: Vec<Object> = waiting.map(|pod| pod.to_object(&cluster.nodes)).collect();
    waiting.sort_by_key(name_of);
    for pod in waiting {
        simulation.let_wait(pod);
    }
}
