//! Settles what follows from each violation: the caps on its action, whether it is new, and whether it is a follow-on.

use foldhash::HashMap;

use super::suggested_override::SuggestedOverride;
use super::target::Target;
use super::{Case, Finding};
use crate::check::{Culprit, Place, Rule, Topic};
use crate::policy::Action;
use crate::syntax::FieldPath;

/// Takes the findings as the runner leaves them, and leaves those that are reported.
pub(super) fn settle(case: &Case<'_>, findings: &mut Vec<Finding>) {
    if findings.is_empty() {
        return;
    }
    cap(case, findings);
    excuse_old(case, findings);
    let denying = denying_rules(findings);
    drop_follow_ons(findings);
    findings.retain(|finding| finding.action != Action::Ignore);
    for finding in findings {
        if let Some(field) = case.target.only_field() {
            finding.violation.places = vec![Place::culprit(FieldPath::of(field))];
        }
        if finding.action == Action::Deny {
            suggest_override(case, finding, &denying);
        }
    }
}

fn cap(case: &Case<'_>, findings: &mut [Finding]) {
    let mut ceiling = case.effective.policy.max_action();
    if case.inherits_verdict {
        ceiling = ceiling.min(Action::Audit);
    }
    for finding in findings {
        finding.action = finding.action.min(ceiling).min(finding.violation.ceiling);
    }
}

/// Only what is new is denied. A change of scale does not even repeat the findings that have nothing to do with it.
fn excuse_old(case: &Case<'_>, findings: &mut Vec<Finding>) {
    let is_scale = matches!(case.target, Target::Scale(_));
    // Judging the old object doubles the work, so it is done only if it can matter.
    if !is_scale && findings.iter().all(|finding| finding.action != Action::Deny) {
        return;
    }
    let old_findings = case.old_findings();
    let old = OldOffences::of(&old_findings);
    if is_scale {
        findings.retain(|finding| !old.cover(finding) || is_a_shortage(finding));
    }
    for finding in findings {
        if finding.action == Action::Deny && old.cover(finding) {
            finding.action = Action::Warn;
            finding.violation.message += " (not new, so not denied)";
        }
    }
}

/// Whether it predicts too little room for so many pods, or for such large ones.
fn is_a_shortage(finding: &Finding) -> bool {
    finding.rule.topic == Topic::Prediction && finding.violation.offence.extent.size() > 0
}

/// For each rule and culprit of the old object, the greatest extent that it had.
struct OldOffences<'a>(HashMap<(&'static str, &'a Culprit), i64>);

impl<'a> OldOffences<'a> {
    fn of(findings: &'a [Finding]) -> Self {
        let mut greatest: HashMap<(&str, &Culprit), i64> = HashMap::default();
        for Finding { rule, violation, .. } in findings {
            let size = violation.offence.extent.size();
            for culprit in &violation.offence.culprits {
                let known = greatest.entry((rule.id, culprit)).or_default();
                *known = size.max(*known);
            }
        }
        Self(greatest)
    }

    /// Whether each culprit of a finding broke its rule before, and at least as badly.
    fn cover(&self, finding: &Finding) -> bool {
        let offence = &finding.violation.offence;
        let size = offence.extent.size();
        let was_as_bad = |culprit| self.0.get(&(finding.rule.id, culprit)).is_some_and(|old| *old >= size);
        offence.culprits.iter().all(was_as_bad)
    }
}

fn denying_rules(findings: &[Finding]) -> Vec<&'static Rule> {
    let denials = findings.iter().filter(|finding| finding.action == Action::Deny);
    let mut denying: Vec<&Rule> = denials.map(|finding| finding.rule).collect();
    denying.sort_by_key(|rule| rule.id);
    denying.dedup_by_key(|rule| rule.id);
    denying
}

/// Drops a finding whose cause is reported, unless it would deny and its cause does not.
fn drop_follow_ons(findings: &mut Vec<Finding>) {
    // For each rule and pod template, the strongest action. An ignored finding is here only to be a cause.
    let mut strongest: HashMap<(&str, Option<usize>), Action> = HashMap::default();
    for finding in findings.iter() {
        let action = strongest.entry((finding.rule.id, finding.pod)).or_insert(finding.action);
        *action = finding.action.max(*action);
    }
    findings.retain(|finding| {
        let mut cause: Option<Action> = None;
        for rule in finding.rule.follows {
            let in_same_template = strongest.get(&(*rule, finding.pod)).copied();
            let in_whole_object = strongest.get(&(*rule, None)).copied();
            cause = cause.max(in_same_template).max(in_whole_object);
        }
        match cause {
            Some(cause) => finding.action == Action::Deny && cause != Action::Deny,
            None => true,
        }
    });
}

fn suggest_override(case: &Case<'_>, finding: &mut Finding, denying: &[&'static Rule]) {
    let mut suggested = SuggestedOverride::allowing(finding, &case.context());
    // A follow-on that denies would take the place of its cause once that is lifted.
    for follow_on in denying.iter().filter(|rule| rule.follows.contains(&finding.rule.id)) {
        suggested.rules.insert(follow_on.id);
    }
    if finding.rule.topic == Topic::Permission {
        finding.violation.hint += &format!(". If it is deliberate, add to the policy's overrides: {suggested}");
    }
    finding.suggested_override = Some(suggested);
}
