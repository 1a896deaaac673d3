//! The StatefulSet controller.

use std::collections::BTreeMap;

use super::{Controller, Slot, Strategy};
use crate::analysis::simulation::{Name, Simulation, name_of};
use crate::model::{Object, ordinal};

impl Controller {
    pub(super) fn plan_numbered(&mut self, replicas: usize, pods: &[Object], simulation: &Simulation<'_>) {
        let Some(set) = self.workload.as_workload() else { return };
        let numbered = pods.iter().filter_map(|pod| Some((ordinal(&pod.meta.name)?, name_of(pod))));
        let mut present: BTreeMap<i64, Name> = numbered.collect();
        self.wanted = replicas;
        self.rolls &= !set.updates_on_delete();
        self.strategy = Strategy::Numbered { is_ordered: set.is_ordered() };
        for ordinal in (set.spec.ordinals.start..i64::MAX).take(replicas) {
            let Some(name) = present.remove(&ordinal) else {
                self.to_make.push(Slot::Ordinal(ordinal));
                continue;
            };
            if !simulation.is_up(&name) {
                self.starting.push((name.clone(), Slot::Ordinal(ordinal)));
            }
            if self.rolls && ordinal >= set.partition() {
                self.to_replace.push((name, Slot::Ordinal(ordinal)));
            }
        }
        self.to_make.reverse();
        self.to_delete = present.into_values().collect();
    }

    /// It adds pods from the lowest number up, and then updates them from the highest down.
    pub(super) fn step_numbered(&mut self, is_ordered: bool, simulation: &mut Simulation<'_>) {
        if is_ordered && !self.starting.is_empty() {
            return;
        }
        if is_ordered && !self.to_make.is_empty() {
            return self.scale_up(1, simulation);
        }
        self.scale_up(usize::MAX, simulation);
        self.scale_down(simulation);
        let is_due = |(_, next): &mut (Name, Slot)| self.starting.iter().all(|(_, slot)| slot <= next);
        if let Some(next) = self.to_replace.pop_if(is_due) {
            self.starting.retain(|(name, _)| *name != next.0);
            self.replace(next, simulation);
        }
    }
}
