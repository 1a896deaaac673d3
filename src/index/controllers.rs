//! Finds pods by the name of their controller. Only hashes are kept, so every answer is a list of candidates.

use std::collections::BTreeSet;
use std::hash::BuildHasher;

use foldhash::quality::RandomState;

use super::pods::PodId;
use super::tags::Filing;

#[derive(Default)]
pub(super) struct Controllers {
    /// Entries are (hash of the controller's name up to its last `-`, hash of the whole name, pod).
    pods: BTreeSet<(u32, u32, PodId)>,
    hasher: RandomState,
}

impl Controllers {
    pub fn file(&mut self, filing: Filing, namespace: &str, controller: &str, pod: PodId) {
        let (stem, name) = self.hashes(namespace, controller);
        match filing {
            Filing::Add => self.pods.insert((stem, name, pod)),
            Filing::Remove => self.pods.remove(&(stem, name, pod)),
        };
    }

    /// The pods whose controller has this name.
    pub fn named(&self, namespace: &str, controller: &str) -> impl Iterator<Item = PodId> + use<'_> {
        let (stem, name) = self.hashes(namespace, controller);
        self.pods.range((stem, name, 0)..=(stem, name, PodId::MAX)).map(|(_, _, pod)| *pod)
    }

    /// The pods whose controller is named `WORKLOAD-SUFFIX`, like a Deployment's ReplicaSets.
    pub fn named_after(&self, namespace: &str, workload: &str) -> impl Iterator<Item = PodId> + use<'_> {
        let stem = self.hash(namespace, workload);
        self.pods.range((stem, 0, 0)..=(stem, u32::MAX, PodId::MAX)).map(|(_, _, pod)| *pod)
    }

    fn hashes(&self, namespace: &str, controller: &str) -> (u32, u32) {
        let stem = controller.rsplit_once('-').map_or("", |(stem, _)| stem);
        (self.hash(namespace, stem), self.hash(namespace, controller))
    }

    fn hash(&self, namespace: &str, name: &str) -> u32 {
        self.hasher.hash_one((namespace, name)) as u32
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.pods.len()
    }
}
