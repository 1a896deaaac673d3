//! The controllers whose pods are all alike: those of Deployments, ReplicaSets and their kin.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::{Controller, Revision, Slot, Strategy};
use crate::analysis::simulation::{Name, Simulation, name_of};
use crate::facts::{Access, Claim, shared_claims};
use crate::model::{Kind, Object, Owner};
use crate::text::Str;

pub(super) struct Limits {
    /// `None` if all old pods go before a new one is made.
    surge: Option<usize>,
    min_available: usize,
    /// The old pods that do not run. They go first.
    pub old_down: Vec<Name>,
    /// How many pods the old ReplicaSet has yet to make.
    old_to_make: usize,
    /// A ReadWriteOnce claim that old and new pods share, and the node to which its disk is attached.
    pub disk: Option<(Str, Str)>,
}

impl Controller {
    pub(super) fn plan_replicas(&mut self, replicas: usize, pods: &[Object], simulation: &Simulation<'_>) {
        self.wanted = replicas;
        self.rolls &= self.workload.kind().intermediary().is_some();
        let pods = in_order_of_worth(pods, simulation);
        let newest = pods.iter().max_by_key(|pod| (pod.meta.creation_timestamp, !simulation.is_up(&name_of(pod))));
        let newest: Option<&Owner> = newest.and_then(|pod| pod.meta.controller());
        let (mut current, mut old): (Vec<&Object>, Vec<&Object>) =
            pods.into_iter().partition(|pod| !self.rolls && pod.meta.controller() == newest);

        // A Deployment first gives its one ReplicaSet the new number of replicas, and only then starts the update.
        let is_scaled_first = self.workload.kind() == Kind::Deployment
            && current.is_empty()
            && old.first().is_some_and(|first| old.iter().all(|pod| pod.meta.controller() == first.meta.controller()));
        let scaled = if is_scaled_first { &mut old } else { &mut current };
        self.to_delete = scaled.drain(replicas.min(scaled.len())..).map(name_of).collect();
        self.to_make = vec![Slot::Any; replicas - current.len()];
        let down = current.iter().map(|pod| name_of(pod)).filter(|name| !simulation.is_up(name));
        self.starting = down.map(|name| (name, Slot::Any)).collect();

        let rolling = self.workload.rolling();
        let count = |number: Option<i64>| usize::try_from(number.unwrap_or(0)).unwrap_or(0);
        let unavailable = count(rolling.and_then(|rolling| rolling.unavailable(replicas as i64)));
        let (up, old_down): (Vec<Name>, Vec<Name>) =
            old.iter().map(|pod| name_of(pod)).partition(|name| simulation.is_up(name));
        self.to_replace = up.into_iter().map(|name| (name, Slot::Any)).collect();
        self.strategy = Strategy::Replicas(Limits {
            surge: rolling.map(|rolling| count(rolling.max_surge.rounded_up(replicas as i64))),
            min_available: replicas.saturating_sub(unavailable),
            old_down,
            old_to_make: if is_scaled_first && rolling.is_some() { replicas - old.len() } else { 0 },
            disk: old.first().and_then(|pod| self.shared_disk(pod, simulation)),
        });
    }

    fn shared_disk(&self, old: &Object, simulation: &Simulation<'_>) -> Option<(Str, Str)> {
        let (facts, old) = (simulation.facts(), &old.as_pod()?.spec);
        let is_held = |claim: &Claim<'_>| {
            claim.volume().is_some()
                && claim.access(facts) == Access::Attached
                && old.claim_names().any(|name| *name == claim.name)
        };
        let claim =
            shared_claims(&self.workload, self.workload.pods().next()?.spec, facts).into_iter().find(is_held)?;
        (!old.node_name.is_empty()).then(|| (claim.name, old.node_name.clone()))
    }

    /// Whether a new pod has a node, and cannot start there while an old pod holds its disk elsewhere.
    pub(super) fn waits_for_disk(&self, (namespace, name): &Name, simulation: &Simulation<'_>) -> bool {
        let Strategy::Replicas(Limits { disk: Some((_, holder)), .. }) = &self.strategy else { return false };
        let node = simulation.cluster.pods.find(namespace, name).and_then(|pod| pod.node());
        !self.to_replace.is_empty() && node.is_some_and(|node| simulation.cluster.nodes.name(node) != holder)
    }

    pub(super) fn step_replicas(&mut self, simulation: &mut Simulation<'_>) {
        self.scale_down(simulation);
        let Strategy::Replicas(limits) = &mut self.strategy else { return };
        let (min_available, old_to_make) = (limits.min_available, std::mem::take(&mut limits.old_to_make));
        let mut old_down = std::mem::take(&mut limits.old_down);
        let Some(surge) = limits.surge else {
            for name in old_down.into_iter().chain(self.to_replace.drain(..).map(|(name, _)| name)) {
                simulation.delete(&name);
            }
            return self.scale_up(usize::MAX, simulation);
        };
        for _ in 0..old_to_make.min(super::MAX_STARTING) {
            old_down.push(self.make(&Slot::Any, None, Revision::Former, simulation));
        }
        self.to_replace.extend(old_down.extract_if(.., |name| simulation.is_up(name)).map(|name| (name, Slot::Any)));

        let new_up = self.wanted - self.to_make.len() - self.starting.len();
        let may_go = (self.to_replace.len() + old_down.len() + new_up).saturating_sub(min_available);
        for name in old_down.drain(old_down.len().saturating_sub(may_go)..) {
            simulation.delete(&name);
        }
        let stay = min_available.saturating_sub(new_up).min(self.to_replace.len());
        let is_quick = simulation.luck.has((&self.workload.meta.name, "stops quickly"));
        for (name, _) in self.to_replace.drain(stay..) {
            if is_quick { simulation.delete(&name) } else { simulation.terminate(name) }
        }
        let pods = self.to_replace.len() + old_down.len() + self.wanted - self.to_make.len();
        self.scale_up(self.wanted.saturating_add(surge).saturating_sub(pods), simulation);
        if let Strategy::Replicas(limits) = &mut self.strategy {
            limits.old_down = old_down;
        }
    }
}

/// A ReplicaSet deletes from the end: pods that do not run, and then those on the nodes that have most of its pods.
fn in_order_of_worth<'p>(pods: &'p [Object], simulation: &Simulation<'_>) -> Vec<&'p Object> {
    let node_of = |pod: &'p Object| pod.as_pod().map_or("", |pod| pod.spec.node_name.as_str());
    let mut sorted: Vec<&Object> = pods.iter().collect();
    sorted.sort_by_cached_key(|pod| simulation.luck.of(&pod.meta.name));
    let mut seen: HashMap<&str, usize> = HashMap::default();
    let mut ranked: Vec<((Reverse<bool>, usize), &Object)> = Vec::new();
    for pod in sorted {
        let on_its_node = seen.entry(node_of(pod)).or_default();
        *on_its_node += 1;
        // One scale-down takes all its pods off the fullest nodes, where several take them off each in turn.
        let crowding = match simulation.luck.has("empties nodes") {
            true => simulation.luck.of(node_of(pod)) as usize,
            false => *on_its_node,
        };
        ranked.push(((Reverse(simulation.is_up(&name_of(pod))), crowding), pod));
    }
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, pod)| pod).collect()
}
