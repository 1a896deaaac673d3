//! The pods that a term or a spread is about, in a form in which they can be both found and recognised.

use std::hash::Hash;

use crate::facts::Facts;
use crate::index::{Basis, PodRef, Repulsion};
use crate::text::Str;

/// Some of the cluster's pods: all of a larger group, but perhaps for those with one label.
///
/// With `mismatchLabelKeys`, each tenant avoids all pods but its own. Those are many populations, and one group.
pub trait Population<'a> {
    /// Equal for two only if their groups are the same pods.
    fn question(&self) -> impl Hash;

    /// What decides who is in the group.
    fn basis(&self) -> Basis<'static> {
        Basis::Kinds(&[])
    }

    /// All pods of the group, found through the index, and perhaps others.
    fn candidates(&self) -> Vec<PodRef<'a>>;

    fn is_in_group(&self, pod: PodRef<'_>) -> bool;

    /// The key and the value of the label.
    fn exception(&self) -> Option<(&Str, &Str)> {
        None
    }

    fn has(&self, pod: PodRef<'_>) -> bool {
        !pod.is_finished() && !has_label(pod, self.exception()) && self.is_in_group(pod)
    }

    fn pods(&self) -> Vec<PodRef<'a>> {
        self.candidates().into_iter().filter(|pod| self.has(*pod)).collect()
    }
}

pub(super) fn has_label(pod: PodRef<'_>, label: Option<(&Str, &Str)>) -> bool {
    label.is_some_and(|(key, value)| pod.labels().get(key) == Some(value))
}

/// Those of a population that have this priority or a higher one.
pub(super) struct FromPriority<'p, P>(pub i64, pub &'p P);

/// The pods that carry a term of anti-affinity.
pub struct Carriers<'a> {
    pub repulsion: Repulsion<'a>,
    /// A pod that has it does not avoid the one that asks, by the term's `mismatchLabelKeys`.
    pub exception: Option<(Str, Str)>,
    pub facts: Facts<'a>,
}

impl<'a, P: Population<'a>> Population<'a> for FromPriority<'_, P> {
    fn question(&self) -> impl Hash {
        (self.0, self.1.question())
    }

    fn basis(&self) -> Basis<'static> {
        self.1.basis()
    }

    fn candidates(&self) -> Vec<PodRef<'a>> {
        self.1.candidates()
    }

    fn is_in_group(&self, pod: PodRef<'_>) -> bool {
        pod.spec().priority() >= self.0 && self.1.is_in_group(pod)
    }

    fn exception(&self) -> Option<(&Str, &Str)> {
        self.1.exception()
    }
}

impl<'a> Population<'a> for Carriers<'a> {
    /// An id that passes to another term has lost all its pods first, so their nodes are counted again.
    fn question(&self) -> impl Hash {
        self.repulsion.id
    }

    fn candidates(&self) -> Vec<PodRef<'a>> {
        self.repulsion.carriers(self.facts.work)
    }

    fn is_in_group(&self, pod: PodRef<'_>) -> bool {
        self.repulsion.is_carried_by(pod)
    }

    fn exception(&self) -> Option<(&Str, &Str)> {
        self.exception.as_ref().map(|(key, value)| (key, value))
    }
}
