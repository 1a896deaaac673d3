//! What admission makes of an object. This is the only place that simulates it.
//!
//! [`admit`] takes two steps:
//! 1. Berth's own mutations, where they are still to come and can be counted on, rewrite the object
//!    (`mutations`).
//! 2. The namespace, the RuntimeClass, LimitRanges and Kubernetes itself add constraints, tolerations and requests
//!    (`merge`). These are kept beside the spec, so that a finding can say where one came from.
//!
//! Predictions also count on what Kueue and GKE add `later`.
//!
//! The API server may then refuse the pod: for its `references`, or for its amounts and classes, also under
//! `limit_ranges` and `quotas` (`refusal`).
//! `patch` is what the mutating webhook really does of this, by the same mutations.

mod context;
mod later;
mod limit_ranges;
mod merge;
pub mod mutations;
mod patch;
pub mod quotas;
mod references;
mod refusal;

use std::borrow::Cow;
use std::cell::OnceCell;

pub use context::{Author, BoundPod, Completeness, Context, Document, PodsToday, Provenance, Role, View};
pub use later::{QueueGap, UnknownQueue, flavors_for};
pub use merge::automatic_tolerations;
pub use patch::{Mutated, patch};
pub use references::{ClassReference, class_references};
pub use refusal::{Refusal, lasting_refusal, refusal_now, refusals};

use self::later::Additions;
use self::mutations::MUTATIONS;
use crate::facts::Facts;
use crate::index::Serial;
use crate::model::{Kind, Object, PodSource, User};
use crate::policy::{EffectivePolicy, Subject};
use crate::scheduler::{Admission, AdmittedPod, Stage};
use crate::work::Cost;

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

/// Calls `look` on each pod of another object than the one that is judged: a manifest of the run, or a workload or a
/// pod of the cluster. That object gets its own namespace, role and overrides.
pub fn with_pods_of<T>(
    object: &Object,
    beside: &EffectivePolicy<'_>,
    facts: Facts<'_>,
    mut look: impl FnMut(&AdmittedPod<'_>) -> T,
) -> Vec<T> {
    let provenance = if facts.is_rewritten(object) { Provenance::DRAFT } else { Provenance::STORED };
    let (namespace, user) = (facts.namespace(&object.meta.namespace), &User::default());
    let subject = Subject { object, aliases: &[], namespace, user, is_mirror: false, work: facts.work };
    facts.work.charge(Cost::LOOKUP * beside.policy.overrides().count());
    let cx = Context {
        object,
        old: None,
        namespace,
        provenance,
        stage: if object.kind() == Kind::Pod && provenance.is_stored() { Stage::Stored } else { Stage::Written },
        view: View::Today,
        role: if object.kind() == Kind::DaemonSet { Role::Daemon } else { Role::Ordinary },
        author: Author::Requester,
        user,
        aliases: &[],
        effective: &beside.policy.effective_for(&subject, beside.today),
        facts,
        control_plane: OnceCell::new(),
    };
    admit(&cx).scheduled_pods().map(|pod| look(&pod)).collect()
}

impl Admission for EffectivePolicy<'_> {
    fn admit(&self, workload: &Object, facts: Facts<'_>, look: &mut dyn FnMut(&AdmittedPod<'_>)) {
        with_pods_of(workload, self, facts, look);
    }

    fn serial(&self) -> &Serial {
        &self.policy.serial
    }
}

impl Admitted<'_> {
    /// Each of its pods, as admission leaves it.
    pub fn pods(&self) -> impl Iterator<Item = AdmittedPod<'_>> {
        let before_and_after = self.cx.object.pods().zip(self.object.pods());
        before_and_after.map(|(before, after)| AdmittedPod {
            own_tolerations: before.spec.tolerations.len(),
            ..merge::merged(self.cx, after)
        })
    }

    /// One of its pods with what Kueue or GKE adds later; `None` if they add nothing.
    pub fn with_additions<'s>(&'s self, pod: &AdmittedPod<'s>, unknown: UnknownQueue) -> Option<AdmittedPod<'s>> {
        let additions = Additions::of(self.cx, pod, unknown);
        let source =
            PodSource { site: pod.site, labels: pod.written_labels, annotations: pod.annotations, spec: pod.spec };
        let afresh = || AdmittedPod { own_tolerations: pod.own_tolerations, ..merge::merged(self.cx, source) };
        (!additions.is_empty()).then(|| additions.add_to(afresh()))
    }

    /// Each of its pods, as the scheduler will see it.
    pub fn scheduled_pods(&self) -> impl Iterator<Item = AdmittedPod<'_>> {
        self.pods().map(|pod| self.with_additions(&pod, UnknownQueue::AddsNothing).unwrap_or(pod))
    }
}
