//! Which violations are excused in a pod that a controller creates. docs/threat-model.md states the invariant.
//!
//! Coming from a controller is not enough: a tenant can change what admission adds to a pod long after its workload was
//! judged. A violation is excused only if one of these has it too:
//!
//! - the owner's template, judged without anything that a tenant could add later ([`View::Inherited`]). A template is
//!   judged in that same view when it is written;
//! - an earlier pod of the same workload, judged on the node where it really ran (`predecessors`).

use super::excuse::{self, Fingerprints, rules_of};
use super::runner::{self, Selection};
use super::target::Target;
use super::trust::judged_owner;
use super::{Case, Finding, Request, Verdict, predecessors};
use crate::admission::mutations::MUTATIONS;
use crate::admission::{Author, Context, Role, View};
use crate::check::{Missing, Topic, Violation};
use crate::facts::Facts;
use crate::model::{Body, Identity, Kind, Link, Object, Owner, Pod, PodSpec};
use crate::policy::{Action, Policy, RuleEntry};
use crate::work::Cost;

/// The objects to read live for an inherited verdict: the Namespace and a built-in owner. Custom owners stay cached.
pub fn grounds<'a>(pod: &'a Object, policy: &Policy) -> Vec<Identity<'a>> {
    let namespace = pod.meta.namespace.as_str();
    let mut grounds = vec![(Kind::Namespace, "", namespace)];
    if let Some(owner) = judged_owner(pod, policy).filter(|owner| owner.known_kind().is_workload()) {
        grounds.push((owner.known_kind(), namespace, &owner.name));
    }
    grounds
}

/// Caps findings at `audit` for a trusted controller, but for a permission that a new pod has and its workload lacked.
pub(super) fn excuse_controller(case: &Case<'_>, verdict: &mut Verdict) {
    let is_in_doubt = |finding: &Finding| {
        finding.action == Action::Deny && finding.rule.topic == Topic::Permission && case.is_new_pod_of_a_controller()
    };
    let doubted = rules_of(&verdict.findings, is_in_doubt);
    let mut let_through = Vec::new();
    if !doubted.is_empty() {
        verdict.rests_on_inheritance = case.effective.policy.max_action() == Action::Deny;
        let selection = |rule: &RuleEntry| doubted.contains(&rule.id);
        let_through = template_findings(case, &selection);
        let of_template = Fingerprints::of(&let_through);
        if !verdict.findings.iter().filter(|finding| is_in_doubt(finding)).all(|finding| of_template.cover(finding)) {
            let_through.extend(predecessors::findings(case, &selection));
        }
    }
    let let_through = Fingerprints::of(&let_through);
    for finding in &mut verdict.findings {
        if !is_in_doubt(finding) || let_through.cover(finding) {
            finding.action = finding.action.min(Action::Audit);
        } else if !finding.violation.is_unfinished() {
            finding.violation.message += " (its workload was not admitted with this)";
        }
    }
    // A DaemonSet has a pod on every node, and auditing each would only repeat the DaemonSet's findings.
    if case.is_made_by_daemon_set() {
        verdict.findings.retain(|finding| finding.action == Action::Deny);
    }
}

/// An operator's pod has no template that Berth has judged, so it is taken as an update of the pods that it replaces.
pub(super) fn excuse_operator(case: &Case<'_>, findings: &mut [Finding]) {
    let is_excusable = |finding: &Finding| finding.action == Action::Deny && believes_operator(case, &finding.rule);
    let denying = rules_of(findings, is_excusable);
    if denying.is_empty() {
        return;
    }
    let of_predecessors = predecessors::findings(case, &|rule| denying.contains(&rule.id));
    let of_predecessors = Fingerprints::of(&of_predecessors);
    for finding in findings {
        if is_excusable(finding) && of_predecessors.cover(finding) {
            finding.action = Action::Warn;
            finding.violation.message += " (the pod that it replaces has this too, so not denied)";
        }
    }
}

/// Anyone can write an ownerReference. So if the policy sets a permission rule's action, the operator must be trusted.
fn believes_operator(case: &Case<'_>, rule: &RuleEntry) -> bool {
    let is_guarded = rule.topic == Topic::Permission && case.effective.action(&rule.id).is_some();
    let is_trusted = || case.effective.policy.trusts(&case.request.context.user.username);
    is_an_operators(case) && (!is_guarded || is_trusted())
}

fn is_an_operators(case: &Case<'_>) -> bool {
    let controller = case.request.object.meta.controller();
    let has_operator = controller.is_some_and(|owner| !owner.known_kind().is_workload());
    has_operator && case.is_new_pod() && case.author == Author::Requester
}

/// Judges a controller's pod after the mutations, by only the denying rules that a steering mutation could satisfy.
pub(super) fn judge_for_steering(case: &Case<'_>, pod: &Object) -> Verdict {
    let cx = case.context();
    // Steering only narrows where a pod may land, so the operator need not be trusted.
    let may_replace_a_pod = case.is_new_pod_of_a_controller() || is_an_operators(case);
    if !may_replace_a_pod || (cx.policy().groups.is_empty() && !cx.guards_control_plane()) {
        return Verdict::default();
    }
    let is_due = |rule: &RuleEntry| {
        let is_preventable = MUTATIONS.iter().any(|mutation| mutation.prevents().contains(&rule.id.as_str()));
        is_preventable && cx.action_of(rule) == Action::Deny
    };
    let request = Request { object: pod, ..*case.request };
    let case = Case::new(&request, case.facts);
    let mut verdict = runner::pass(&case.context(), &case.target, &is_due);
    if verdict.findings.is_empty() || !(case.author == Author::Controller || predecessors::exist(&case)) {
        return Verdict::default();
    }
    super::decide::excuse_all(&case, &mut verdict);
    verdict
}

/// What some rules find in the pod as its owner's template describes it.
fn template_findings(case: &Case<'_>, selection: Selection<'_>) -> Vec<Finding> {
    let (pod, work) = (case.request.object, case.facts.work);
    work.start_pass();
    let mut findings = Vec::new();
    for spec in template_specs(case) {
        if !work.pay(Cost::COMPARE * spec.size()) {
            break;
        }
        let mut spec = spec.clone();
        for actual in pod.pods() {
            // A StatefulSet adds its claims, and a DaemonSet picks the node.
            spec.volumes.clone_from(&actual.spec.volumes);
            if let (true, Some(node)) = (case.role == Role::Daemon, actual.spec.held_to_node()) {
                spec.hold_to_node(node);
            }
        }
        let body = Body::Pod(Box::new(Pod { spec, ..Pod::default() }));
        let object = Object { type_meta: pod.type_meta.clone(), meta: pod.meta.clone(), body };
        let cx = Context { object: &object, ..case.context() }.assuming(View::Inherited);
        findings.extend(runner::pass(&cx, &Target::Template(&object), selection).findings);
    }
    findings
}

/// The templates that the pod's owner makes pods from.
fn template_specs<'a>(case: &Case<'a>) -> Vec<&'a PodSpec> {
    let (pod, facts) = (case.request.object, case.facts);
    let namespace = &pod.meta.namespace;
    let Some(reference) = judged_owner(pod, case.effective.policy) else { return Vec::new() };
    let Some(owner) = stored_owner(namespace, reference, facts) else {
        // If the owner cannot be known, use the pod's own spec. A deleted built-in owner is found, without pods.
        let is_unknowable = reference.known_kind().is_workload() || !facts.knows(Kind::Custom);
        return if is_unknowable { pod.pods().map(|own| own.spec).collect() } else { Vec::new() };
    };
    if owner.kind() == Kind::Custom {
        return owner.pods().map(|template| template.spec).collect();
    }
    facts.cluster.next_pod_of(owner).into_iter().collect()
}

fn stored_owner<'a>(namespace: &str, reference: &Owner, facts: Facts<'a>) -> Option<&'a Object> {
    match reference.known_kind() {
        Kind::Other => facts.cluster.owner(namespace, reference),
        kind => facts.get(kind, namespace, &reference.name),
    }
}

/// Denies a template whose pods would inherit a new violation, even if a LimitRange or a mutation hides it today.
pub(super) fn judge_what_pods_inherit(case: &Case<'_>, findings: &mut Vec<Finding>) {
    let is_written = matches!(case.target, Target::Template(_)) && !case.request.provenance.is_stored();
    if !is_written || case.author == Author::Controller || case.keeps_its_pod_specs() || !views_can_differ(case) {
        return;
    }
    case.facts.work.start_pass();
    let mut inheritable = denials_in_inherited_view(case);
    if inheritable.is_empty() {
        return;
    }
    let rules = rules_of(&inheritable, |_| true);
    let old_findings = case.old_findings(View::Inherited, &|rule| rules.contains(&rule.id));
    let old = Fingerprints::of(&old_findings);
    let denied = Fingerprints::of(findings.iter().filter(|finding| finding.action == Action::Deny));
    inheritable.retain(|finding| !old.cover(finding) && !denied.cover(finding));

    // Replace the milder finding, if the same violation was excused as not new because of a LimitRange.
    let new = Fingerprints::of(&inheritable);
    findings.retain(|finding| finding.action == Action::Deny || !new.cover(finding));
    findings.extend(inheritable);
}

fn views_can_differ(case: &Case<'_>) -> bool {
    let policy = case.effective.policy;
    let limit_ranges = case.facts.linked(&Link::LimitRanges { namespace: case.request.object.meta.namespace.clone() });
    limit_ranges.is_some_and(|found| !found.is_empty())
        || policy.spec.pod_defaults.iter().any(|entry| entry.tolerations.is_some())
        || MUTATIONS.iter().any(|mutation| !mutation.prevents().is_empty() && policy.may_ask_for(mutation.id))
}

/// The permission denials for the case's templates, under `View::Inherited`.
pub(super) fn denials_in_inherited_view(case: &Case<'_>) -> Vec<Finding> {
    let cx = case.context();
    let is_guard = |rule: &RuleEntry| rule.topic == Topic::Permission && cx.action_of(rule) == Action::Deny;
    let mut verdict = runner::pass(&cx.assuming(View::Inherited), &case.target, &is_guard);
    super::decide::cap(case, &mut verdict.findings);
    excuse::accepted(case, &mut verdict.findings);
    verdict.findings.retain(|finding| finding.action == Action::Deny);
    if let Some(rule) = verdict.skipped.for_lack_of(Missing::Work).first().and_then(|id| cx.policy().rules.find(id)) {
        verdict.findings.push(Finding::new(rule, Action::Deny, Violation::unfinished(), None));
    }
    verdict.findings
}
