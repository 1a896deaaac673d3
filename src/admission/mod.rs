//! What admission makes of an object. This is the only place that simulates it.
//!
//! [`admit`] takes two steps:
//! 1. Berth's own mutations, where they are still to come and can be counted on, rewrite the object
//!    (`mutations`).
//! 2. The namespace, the RuntimeClass, LimitRanges and Kubernetes itself add constraints, tolerations and requests
//!    (`merge`). These are kept beside the spec, so that a finding can say where one came from.
//!
//! The API server may then refuse the pod: for its `references`, or for its amounts and classes, also under
//! `limit_ranges` and `quotas` (`refusal`).
//! `patch` is what the mutating webhook really does of this, by the same mutations.

mod context;
mod limit_ranges;
mod merge;
pub mod mutations;
mod patch;
pub mod quotas;
mod references;
mod refusal;

use std::borrow::Cow;

pub use context::{Completeness, Context, Provenance, Resident, Role, View};
pub use patch::{Mutated, patch};
pub use references::{ClassReference, class_references};
pub use refusal::{Refusal, refusals};

use self::mutations::MUTATIONS;
use crate::model::Object;
use crate::scheduler::{AdmittedPod, Stage};

/// An object as it will be once admission is over.
pub struct Admitted<'a> {
    cx: &'a Context<'a>,
    /// As Berth's mutations leave it.
    pub object: Cow<'a, Object>,
}

/// Takes the context's object through what is left of its admission.
pub fn admit<'a>(cx: &'a Context<'a>) -> Admitted<'a> {
    let mut object = Cow::Borrowed(cx.object);
    if cx.stage == Stage::Written && (cx.view != View::Today || !cx.policy().holds_back_mutations()) {
        for mutation in MUTATIONS.iter().filter(|mutation| mutation.is_counted_on(cx)) {
            mutation.apply(cx, &mut object);
        }
    }
    Admitted { cx, object }
}

/// The pods of another manifest of the run, or of another workload, with what its namespace adds to them.
///
/// No mutation is applied, since the context has the overrides of its own object, and not those of the sibling.
pub fn sibling_pods<'a>(cx: &Context<'a>, sibling: &'a Object) -> impl Iterator<Item = AdmittedPod<'a>> {
    pods_at(Stage::Written, cx, sibling)
}

/// A pod of the cluster, as it is.
pub fn stored_pod<'a>(cx: &Context<'a>, pod: &'a Object) -> Option<AdmittedPod<'a>> {
    pods_at(Stage::Stored, cx, pod).next()
}

fn pods_at<'a>(stage: Stage, cx: &Context<'a>, object: &'a Object) -> impl Iterator<Item = AdmittedPod<'a>> {
    let namespace = cx.facts.namespace(&object.meta.namespace);
    let their_context = Context { object, namespace, stage, control_plane: cx.control_plane.clone(), ..*cx };
    object.pods().map(move |pod| merge::merged(&their_context, pod))
}

impl Admitted<'_> {
    /// Each of its pods, as the scheduler will see it.
    pub fn pods(&self) -> impl Iterator<Item = AdmittedPod<'_>> {
        self.object.pods().map(|pod| merge::merged(self.cx, pod))
    }
}
