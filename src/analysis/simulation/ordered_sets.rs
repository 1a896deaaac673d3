//! An ordered StatefulSet makes a pod only once all before it are ready.

use std::collections::BTreeSet;

use compact_str::format_compact;
use foldhash::HashMap;

use super::{Departure, DisplacedPod, Name, Replacement, Simulation};
use crate::model::{Kind, Object, ordinal};
use crate::text::Str;

/// Who waits for whom in the StatefulSets of one run.
#[derive(Default)]
pub(super) struct OrderedSets {
    /// For each set, the ordinals of the pods that have gone and are not back.
    missing: HashMap<Name, BTreeSet<i64>>,
    /// For each pod, the positions of those that wait for it.
    waiting_for: HashMap<Name, Vec<usize>>,
}

/// The StatefulSet of a pod, and its ordinal there.
fn member(pod: &Object) -> Option<(Name, i64)> {
    let owner = pod.meta.controller().filter(|owner| owner.known_kind() == Kind::StatefulSet)?;
    Some(((pod.meta.namespace.clone(), owner.name.clone()), ordinal(&pod.meta.name)?))
}

impl OrderedSets {
    pub fn note_gone(&mut self, pod: &Object) {
        if let Some((set, ordinal)) = member(pod) {
            self.missing.entry(set).or_default().insert(ordinal);
        }
    }

    pub fn note_back(&mut self, pod: &Object) {
        if let Some((set, ordinal)) = member(pod) {
            self.missing.entry(set).or_default().remove(&ordinal);
        }
    }

    pub fn wait(&mut self, position: usize, awaited: Name) {
        self.waiting_for.entry(awaited).or_default().push(position);
    }

    /// Takes those that wait for a pod.
    pub fn wake(&mut self, awaited: &Name) -> Vec<usize> {
        self.waiting_for.remove(awaited).unwrap_or_default()
    }
}

impl Simulation<'_> {
    /// The first and the last pod without which its StatefulSet does not make this one's successor.
    pub(super) fn awaited_by(&self, displaced: &DisplacedPod) -> Option<(Str, Str)> {
        if displaced.is_made || displaced.departure == Departure::Created {
            return None;
        }
        let (key, own) = member(&displaced.pod)?;
        let (namespace, name) = &key;
        let set = self.cluster.owner(namespace, displaced.pod.meta.controller()?)?.as_workload()?;
        let earlier = set.spec.ordinals.start.min(own)..own;
        if !set.is_ordered() {
            return None;
        }
        let name_of = |ordinal: i64| format_compact!("{name}-{ordinal}");
        let holds_it_up = |ordinal: &i64| {
            let pod = (namespace.clone(), name_of(*ordinal));
            let moved = self.positions.get(&pod).and_then(|position| self.displaced.get(*position));
            moved.is_some_and(|moved| moved.is_gone && !matches!(moved.replacement, Replacement::Placed(_)))
                || self.cluster.pods.find(namespace, &pod.1).is_some_and(|pod| pod.is_unready())
        };
        let missing =
            || self.ordered_sets.missing.get(&key).into_iter().flat_map(|all| all.range(earlier.clone())).copied();
        let unready = || self.cluster.pods.unready_ordinals(namespace, name, earlier.clone());
        let first = missing().find(holds_it_up).into_iter().chain(unready().find(holds_it_up)).min()?;
        let last = missing().rfind(holds_it_up).into_iter().chain(unready().rfind(holds_it_up)).max()?;
        Some((name_of(first), name_of(last)))
    }
}
