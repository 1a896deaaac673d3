//! The one pure function behind the webhook and every command:
//! object, old object, policy, facts, requester and date in; findings or a patch out.
//!
//! A request becomes a [`Case`]: `target` says what is being judged, and `trust` which of its owners are believed.
//! `runner` simulates admission and runs the rules. `decide` then gives each violation its action, which `excuse` and
//! `inheritance` may lower.

mod case;
mod decide;
mod excuse;
mod fold;
mod inheritance;
mod predecessors;
mod runner;
mod suggested_override;
mod target;
#[cfg(test)]
mod tests;
mod trust;
mod widening;

use std::sync::Arc;

pub use case::Case;
pub use inheritance::grounds;
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
pub use target::{absent_for_defaults, absent_references, missing_facts};
pub use trust::is_from_trusted_controller;

use self::suggested_override::SuggestedOverride;
use self::target::Target;
use crate::admission::mutations::MUTATIONS;
use crate::admission::{Author, Completeness, Context, Mutated, Provenance, View, admit};
use crate::check::{Skipped, Violation};
use crate::facts::Facts;
use crate::index::Cluster;
use crate::model::{Body, Kind, Object, Pod, PodSource, TypeMeta, User, WorkloadKind, api_group};
use crate::policy::{Action, Policy, RuleEntry, Vocabulary};
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::{admission, rules};

/// What stays the same for every object of a run.
#[derive(Clone, Copy)]
pub struct RunContext<'a> {
    pub policy: &'a Policy,
    /// The requester.
    pub user: &'a User,
    pub now: Timestamp,
    /// The date against which an override's `expires` is checked.
    pub today: Date,
}

/// An object to be judged.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub context: RunContext<'a>,
    pub object: &'a Object,
    /// Present for an update.
    pub old: Option<&'a Object>,
    pub provenance: Provenance<'a>,
}

/// A violation, and what follows from it.
pub struct Finding {
    pub rule: Arc<RuleEntry>,
    pub action: Action,
    pub violation: Violation,
    /// Which of the object's pod templates it is about.
    pub pod: Option<usize>,
    /// Only `maxAction` keeps it from being a denial.
    pub would_deny: bool,
    /// For a denial, or what would be one, the override that allows it.
    pub suggested_override: Option<SuggestedOverride>,
    /// The reader is to be shown that override.
    shows_override: bool,
}

/// All that is said of one object.
#[derive(Default)]
pub struct Verdict {
    /// Those about the whole object first, then template by template, each in the order of the rules.
    pub findings: Vec<Finding>,
    pub skipped: Skipped,
    /// The custom rules among those that could have denied it. The webhook warns of them.
    pub unchecked: Skipped,
    /// The verdict depends on what a pod inherits, so the pod's [`grounds`] must be read live to confirm it.
    pub rests_on_inheritance: bool,
}

impl Finding {
    pub fn new(rule: &Arc<RuleEntry>, action: Action, violation: Violation, pod: Option<usize>) -> Self {
        Self {
            rule: rule.clone(),
            action,
            violation,
            pod,
            would_deny: false,
            suggested_override: None,
            shows_override: false,
        }
    }

    /// What follows the violation's hint; empty unless an override is suggested.
    pub fn override_hint(&self) -> String {
        match &self.suggested_override {
            Some(suggested) if self.shows_override => {
                let stop = if self.violation.hint.ends_with(['.', '?', '!']) { "" } else { "." };
                format!("{stop} If it is deliberate, add to the policy's overrides: {suggested}")
            }
            _ => String::new(),
        }
    }
}

impl<'a> RunContext<'a> {
    pub fn new(policy: &'a Policy, user: &'a User, now: Timestamp) -> Self {
        Self { policy, user, now, today: utc_date(now) }
    }

    /// A request to create an object.
    pub fn request(self, object: &'a Object, provenance: Provenance<'a>) -> Request<'a> {
        Request { context: self, object, old: None, provenance }
    }

    /// The facts that a cluster and the policy give.
    pub fn facts(self, cluster: &'a Cluster) -> Facts<'a> {
        self.policy.facts(cluster)
    }
}

/// The day by which overrides expire.
pub fn utc_date(time: Timestamp) -> Date {
    Offset::UTC.to_datetime(time).date()
}

/// The built-in rules and mutations.
pub fn vocabulary() -> Vocabulary {
    Vocabulary { rules: rules::built_in(), mutations: MUTATIONS.iter().map(|mutation| mutation.id).collect() }
}

/// Runs every rule on a request, and gives each finding its action.
pub fn judge(request: &Request<'_>, facts: Facts<'_>) -> Verdict {
    let needs_no_declared_kind =
        matches!(request.provenance.document().completeness, Completeness::Fields | Completeness::Values);
    if !needs_no_declared_kind && !is_judged(&request.object.type_meta, request.context.policy) {
        return Verdict::default();
    }
    let case = Case::new(request, facts);
    let mut verdict = runner::run(&case);
    decide::settle(&case, &mut verdict);
    verdict
}

fn is_judged(type_meta: &TypeMeta, policy: &Policy) -> bool {
    // An object of a custom kind may have been read for another revision of the policy.
    let is_declared = |kind: &WorkloadKind| kind.is(api_group(&type_meta.api_version), &type_meta.kind_name);
    match type_meta.kind {
        Kind::Other => false,
        Kind::Custom => policy.workload_kinds().iter().any(is_declared),
        _ => true,
    }
}

/// What the mutating webhook does to a request's object.
pub fn mutate(request: &Request<'_>, facts: Facts<'_>) -> Mutated {
    // Templates are left alone, so that GitOps tools see no drift.
    let is_mutable = matches!(request.object.kind(), Kind::Pod | Kind::Namespace);
    if !is_mutable || request.provenance.document().completeness == Completeness::Patch {
        return Mutated::default();
    }
    let case = Case::new(request, facts);
    let (mut mutated, object) = admission::patch(&case.context());
    let is_a_controllers = case.is_new_pod() && request.object.meta.controller().is_some();
    if !is_a_controllers || !request.provenance.is_review() || mutated.is_held_back || mutated.is_unfinished {
        return mutated;
    }
    // Denying the pod would stop a running workload. Try keeping it off the guarded nodes instead.
    let verdict = inheritance::judge_for_steering(&case, &object);
    let denying = verdict.findings.iter().filter(|finding| finding.action == Action::Deny);
    let denying: Vec<&str> = denying.map(|finding| finding.rule.id.as_str()).collect();
    if !denying.is_empty() {
        facts.work.start_pass();
        (mutated, _) = admission::patch(&case.context().assuming(View::Confined(&denying)));
    }
    Mutated { rests_on_inheritance: verdict.rests_on_inheritance, ..mutated }
}

/// What the mutating webhook would do to the pods of a workload: for each template, its path and a patch for a Pod.
pub fn mutate_pods(request: &Request<'_>, facts: Facts<'_>) -> Vec<(FieldPath, Mutated)> {
    let case = Case::new(request, facts);
    let (Target::Template(workload), true) = (&case.target, request.provenance.is_whole()) else { return Vec::new() };
    let patch_for = |template: PodSource<'_>| {
        let mut pod = Object::named(Kind::Pod, &workload.meta.namespace, &workload.meta.name);
        pod.meta.labels = workload.next_pod_labels(template.labels);
        pod.body = Body::Pod(Box::new(Pod { spec: template.spec.clone(), ..Pod::default() }));
        // A controller makes the pod, so nothing that matches the workload's writer applies.
        let (author, user) = (Author::Controller, &User::default());
        let cx = Context { object: &pod, old: None, aliases: &[workload], author, user, ..case.context() };
        let effective = &request.context.policy.effective_for(&cx.subject(), request.context.today);
        (template.site.spec_path(), admission::patch(&Context { effective, ..cx }).0)
    };
    workload.pods().map(patch_for).collect()
}

/// Calls `look` on each pod of the request's own object, as the scheduler will see it.
pub fn with_admitted_pods<T>(
    request: &Request<'_>,
    facts: Facts<'_>,
    mut look: impl FnMut(&AdmittedPod<'_>) -> T,
) -> Vec<T> {
    with_pods_in_context(request, facts, |_, pod| look(pod))
}

/// Like `with_admitted_pods`, but `look` also gets the `Context`.
pub fn with_pods_in_context<T>(
    request: &Request<'_>,
    facts: Facts<'_>,
    mut look: impl FnMut(&Context<'_>, &AdmittedPod<'_>) -> T,
) -> Vec<T> {
    let case = Case::new(request, facts);
    if !matches!(case.target, Target::Pod(_) | Target::Template(_)) {
        return Vec::new();
    }
    let cx = case.context();
    admit(&cx).scheduled_pods().map(|pod| look(&cx, &pod)).collect()
}
