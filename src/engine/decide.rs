//! Decides each finding's final action: applies caps and excuses, and drops findings that another finding causes.

use foldhash::{HashMap, HashSet};

use super::fold::fold_repeats;
use super::suggested_override::SuggestedOverride;
use super::{Case, Finding, Request, Verdict, excuse, inheritance, widening};
use crate::admission::{Author, Completeness};
use crate::check::{OffendingValue, Place, Topic, When};
use crate::facts::Right;
use crate::model::Kind;
use crate::policy::{Action, OPENSHIFT_LAYER};
use crate::rules::add_group_message;
use crate::syntax::FieldPath;
use crate::text::{Str, has_variable};

/// Turns the runner's raw findings into those that are reported.
///
/// `maxAction` is applied last, so that a trial run can tell what would be denied without it.
pub(super) fn settle(case: &Case<'_>, verdict: &mut Verdict) {
    if !verdict.findings.is_empty() {
        excuse_all(case, verdict);
    }
    let findings = &mut verdict.findings;
    inheritance::judge_what_pods_inherit(case, findings);
    if findings.is_empty() {
        return;
    }
    suggest_overrides(case, findings);
    drop_follow_ons(findings);
    findings.retain(|finding| finding.action != Action::Ignore);
    let max_action = case.effective.policy.max_action();
    for finding in findings.iter_mut() {
        if let Some(field) = case.target.only_field() {
            finding.violation.places = vec![Place::offending(FieldPath::of(field))];
        }
        finding.would_deny = finding.action == Action::Deny && max_action < Action::Deny;
        name_the_openshift_layer(case, finding);
        add_group_message(&finding.rule.id, &mut finding.violation, case.effective.policy);
        finding.action = finding.action.min(max_action);
    }
    fold_repeats(findings);
}

/// A repository for OpenShift is denied for the platform's own namespaces, until it takes the layer that allows them.
fn name_the_openshift_layer(case: &Case<'_>, finding: &mut Finding) {
    let Request { object, provenance, .. } = case.request;
    let namespace = if object.kind() == Kind::Namespace { object.meta.name.as_str() } else { object.scope() };
    let is_the_platforms = namespace == "openshift" || namespace.starts_with("openshift-");
    let is_allowed_by_it = || OPENSHIFT_LAYER.contains(&format!(" {}: ignore", finding.rule.id));
    if is_the_platforms && !provenance.is_review() && finding.action >= Action::Warn && is_allowed_by_it() {
        let note = "OpenShift's own namespaces need this; to allow it there, add `builtin:openshift` to the policy";
        finding.violation.notes.push(note.into());
    }
}

/// Lowers the action of each finding that has an excuse.
pub(super) fn excuse_all(case: &Case<'_>, verdict: &mut Verdict) {
    cap(case, &mut verdict.findings);
    excuse::accepted(case, &mut verdict.findings);
    excuse::mended(case, &mut verdict.findings);
    if case.author == Author::Controller {
        inheritance::excuse_controller(case, verdict);
    }
    inheritance::excuse_operator(case, &mut verdict.findings);
    excuse::old(case, &mut verdict.findings);
    widening::excuse_administrator(case, &mut verdict.findings);
}

/// Caps each finding's action at its violation's ceiling, or at `warn` if it is not proven.
pub(super) fn cap(case: &Case<'_>, findings: &mut [Finding]) {
    for finding in findings {
        let ceiling = if is_proven(case, finding) { finding.violation.ceiling } else { Action::Warn };
        finding.action = finding.action.min(ceiling);
    }
}

/// Not proven: fields that a chart or an operator may change, and permissions in a namespace that is a variable.
fn is_proven(case: &Case<'_>, finding: &Finding) -> bool {
    let Request { object, provenance, .. } = case.request;
    let may_be_permitted =
        matches!(finding.rule.topic, Topic::Permission | Topic::Custom) && has_variable(&object.meta.namespace);
    provenance.is_accepted() || (provenance.document().completeness != Completeness::Fields && !may_be_permitted)
}

/// Drops a finding whose cause is reported, unless it would deny and its cause does not.
fn drop_follow_ons(findings: &mut Vec<Finding>) {
    // The strongest action for each rule, template and `When`. Ignored findings count: they hide their follow-ons.
    let mut strongest: HashMap<(Str, Option<usize>, When), Action> = HashMap::default();
    for finding in findings.iter() {
        let action =
            strongest.entry((finding.rule.id.clone(), finding.pod, finding.violation.when)).or_insert(finding.action);
        *action = finding.action.max(*action);
    }
    findings.retain(|finding| {
        // An "out of work" finding also stands for the later rules that did not run, so it is always kept.
        if finding.violation.is_unfinished() {
            return true;
        }
        let mut cause: Option<Action> = None;
        let times: &[When] =
            if finding.violation.when == When::Now { &[When::Always] } else { &[When::Always, When::Later] };
        for rule in finding.rule.follows {
            for when in times {
                let in_same_template = strongest.get(&(Str::const_new(rule), finding.pod, *when)).copied();
                let in_whole_object = strongest.get(&(Str::const_new(rule), None, *when)).copied();
                cause = cause.max(in_same_template).max(in_whole_object);
            }
        }
        match cause {
            Some(cause) => finding.action == Action::Deny && cause != Action::Deny,
            None => true,
        }
    });
}

fn is_a_denial(finding: &Finding) -> bool {
    finding.action == Action::Deny && !finding.violation.is_unfinished()
}

fn suggest_overrides(case: &Case<'_>, findings: &mut [Finding]) {
    let cx = case.context();
    let mut suggestions = Vec::new();
    let mut heard: HashSet<&str> = HashSet::default();
    for finding in findings.iter().filter(|finding| is_a_denial(finding)) {
        let mut suggested = SuggestedOverride::for_object(cx.object, case.request.context.today);
        suggested.accept(finding);
        // Accept the follow-on denials too, or they would appear as soon as their cause is accepted.
        if heard.insert(&finding.rule.id) {
            let follows =
                |other: &&Finding| is_a_denial(other) && other.rule.follows.contains(&finding.rule.id.as_str());
            for follow_on in findings.iter().filter(follows) {
                suggested.accept(follow_on);
            }
        }
        suggestions.push(suggested);
    }
    // If the policy names a contact, only administrators get the override. Others cannot change the policy.
    let is_referred =
        || cx.policy().contact().is_some() && cx.provenance.is_review() && !cx.facts.reader.has(Right::PatchNodes);
    let spells_a_taint = findings
        .iter()
        .any(|finding| finding.violation.fingerprint.offending_values.iter().any(OffendingValue::has_taint));
    let shows_them = || !is_referred() && (!spells_a_taint || cx.facts.shows_cluster());
    for (finding, suggested) in findings.iter_mut().filter(|finding| is_a_denial(finding)).zip(suggestions) {
        finding.shows_override = matches!(finding.rule.topic, Topic::Permission | Topic::Custom) && shows_them();
        finding.suggested_override = Some(suggested);
    }
}
