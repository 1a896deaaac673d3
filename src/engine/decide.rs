//! Settles what follows from each violation: the caps on its action, whether it is new, and whether it is a follow-on.

use foldhash::HashMap;

use super::suggested_override::SuggestedOverride;
use super::{Case, Finding, Verdict, excuse};
use crate::check::{Place, Rule, Topic, When};
use crate::policy::Action;
use crate::syntax::FieldPath;

/// Takes the findings as the runner leaves them, and leaves those that are reported.
pub(super) fn settle(case: &Case<'_>, verdict: &mut Verdict) {
    if verdict.findings.is_empty() {
        return;
    }
    for finding in &mut verdict.findings {
        finding.action = finding.action.min(case.effective.policy.max_action()).min(finding.violation.ceiling);
    }
    if case.inherits_verdict {
        excuse::inherited(case, verdict);
    }
    let findings = &mut verdict.findings;
    excuse::old(case, findings);
    let denying = denying_rules(findings);
    drop_follow_ons(findings);
    findings.retain(|finding| finding.action != Action::Ignore);
    for finding in findings {
        if let Some(field) = case.target.only_field() {
            finding.violation.places = vec![Place::culprit(FieldPath::of(field))];
        }
        if finding.action == Action::Deny && !finding.violation.is_unfinished() {
            suggest_override(case, finding, &denying);
        }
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
    // For each rule, pod template and time, the strongest action. An ignored finding is here only to be a cause.
    let mut strongest: HashMap<(&str, Option<usize>, When), Action> = HashMap::default();
    for finding in findings.iter() {
        let action = strongest.entry((finding.rule.id, finding.pod, finding.violation.when)).or_insert(finding.action);
        *action = finding.action.max(*action);
    }
    findings.retain(|finding| {
        // It stands for the rules after it too.
        if finding.violation.is_unfinished() {
            return true;
        }
        let mut cause: Option<Action> = None;
        let times: &[When] =
            if finding.violation.when == When::Now { &[When::Always] } else { &[When::Always, When::Later] };
        for rule in finding.rule.follows {
            for when in times {
                let in_same_template = strongest.get(&(*rule, finding.pod, *when)).copied();
                let in_whole_object = strongest.get(&(*rule, None, *when)).copied();
                cause = cause.max(in_same_template).max(in_whole_object);
            }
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
