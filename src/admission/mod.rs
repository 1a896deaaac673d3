//! What admission makes of an object. This is the only place that simulates it.
//!
//! [`admit`] takes two steps:
//! 1. Berth's own mutations, where they are still to come, rewrite the object (`mutations`).
//! 2. The namespace, the RuntimeClass and Kubernetes itself add constraints and tolerations (`merge`). These are kept
//!    beside the spec, each with its origin, so that a finding can say where one came from.
//!
//! `patch` is what the mutating webhook really does of this, by the same mutations.

mod context;
mod merge;
pub mod mutations;
mod patch;

use std::borrow::Cow;

pub use context::{Context, Provenance, Resident, Role, Stage};
pub use patch::{Mutated, patch};

use crate::model::Object;
use crate::scheduler::AdmittedPod;

/// An object as it will be once admission is over.
pub struct Admitted<'a> {
    cx: &'a Context<'a>,
    /// As Berth's mutations leave it.
    pub object: Cow<'a, Object>,
}

/// Takes the context's object through what is left of its admission.
pub fn admit<'a>(cx: &'a Context<'a>) -> Admitted<'a> {
    let mut object = Cow::Borrowed(cx.object);
    if cx.stage == Stage::Written && !cx.policy().holds_back_mutations() {
        // A merge only writes down what the second step records with its origin.
        for mutation in mutations::switched_on(cx).filter(|mutation| !mutation.is_merge()) {
            mutation.apply(cx, &mut object);
        }
    }
    Admitted { cx, object }
}

/// The pods of another manifest of the run, with what its namespace adds to them.
///
/// No mutation is applied, since the context has the overrides of its own object, and not those of the sibling.
pub fn sibling_pods<'a>(cx: &Context<'a>, sibling: &'a Object) -> impl Iterator<Item = AdmittedPod<'a>> {
    let namespace = cx.facts.namespace(&sibling.meta.namespace);
    let their_context = Context { object: sibling, namespace, control_plane: cx.control_plane.clone(), ..*cx };
    sibling.pods().map(move |pod| merge::merged(&their_context, pod))
}

impl Admitted<'_> {
    /// Each of its pods, as the scheduler will see it.
    pub fn pods(&self) -> impl Iterator<Item = AdmittedPod<'_>> {
        self.object.pods().map(|pod| merge::merged(self.cx, pod))
    }
}
