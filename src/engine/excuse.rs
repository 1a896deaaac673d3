//! The excuses for a violation: an override accepts it, a mutation would mend it, or it is not new. What a pod
//! inherits is in `inheritance`.

use foldhash::{HashMap, HashSet};

use super::runner;
use super::target::Target;
use super::{Case, Finding};
use crate::admission::View;
use crate::check::{Extent, OffendingValue, Topic};
use crate::policy::Action;

/// A violation is only audited if overrides accept each of its values.
pub(super) fn accepted(case: &Case<'_>, findings: &mut [Finding]) {
    let mut by_rule: HashMap<&str, HashSet<&str>> = HashMap::default();
    for finding in findings.iter_mut().filter(|finding| !finding.violation.is_unfinished()) {
        let rule = finding.rule.id;
        let accepted = by_rule.entry(rule).or_insert_with(|| case.effective.accepted(rule).collect());
        let is_accepted = |offending: &OffendingValue| accepted.contains(offending.stored().as_str());
        let offending_values = &finding.violation.fingerprint.offending_values;
        if !accepted.is_empty() && offending_values.iter().all(|offending| offending.is_or_is_within(is_accepted)) {
            finding.action = finding.action.min(Action::Audit);
        }
    }
}

/// A trial run holds the mutations back. What they would prevent would not be denied.
pub(super) fn mended(case: &Case<'_>, findings: &mut [Finding]) {
    let denying = rules_of(findings, |finding| finding.action == Action::Deny);
    if denying.is_empty() || !case.effective.policy.holds_back_mutations() {
        return;
    }
    case.facts.work.start_pass();
    let cx = case.context().assuming(View::Enforced);
    let enforced_findings = runner::pass(&cx, &case.target, &|rule| denying.contains(rule.id)).findings;
    if case.facts.work.is_spent() {
        return;
    }
    let enforced = Fingerprints::of(&enforced_findings);
    for finding in findings.iter_mut().filter(|finding| finding.action == Action::Deny && !enforced.cover(finding)) {
        finding.action = Action::Warn;
        finding.violation.message += " (a mutation that `maxAction` holds back would prevent this)";
    }
}

/// Only what is new is denied. A change of scale does not even repeat the findings that have nothing to do with it.
pub(super) fn old(case: &Case<'_>, findings: &mut Vec<Finding>) {
    let is_scale = matches!(case.target, Target::Scale(_));
    // Judging the old object doubles the work, so it is done only where it can matter.
    let mattering = rules_of(findings, |finding| is_scale || finding.action == Action::Deny);
    if mattering.is_empty() {
        return;
    }
    let old_findings = case.old_findings(View::Today, &|rule| mattering.contains(rule.id));
    let old = Fingerprints::of(&old_findings);
    // An object that was let in before there was a limit must be able to lose its finalizer.
    let ran_out = case.facts.work.is_spent() || findings.iter().any(|finding| finding.violation.is_unfinished());
    let is_unchanged = ran_out && case.keeps_its_pod_specs();
    if is_scale {
        findings.retain(|finding| !old.cover(finding) || is_a_shortage(finding));
    }
    for finding in findings {
        if finding.action == Action::Deny && (is_unchanged || old.cover(finding)) {
            finding.action = Action::Warn;
            finding.violation.message += " (not new, so not denied)";
        }
    }
}

/// The ids of the rules that have a finding which passes `test`.
pub(super) fn rules_of(findings: &[Finding], test: impl Fn(&Finding) -> bool) -> HashSet<&'static str> {
    findings.iter().filter(|finding| test(finding)).map(|finding| finding.rule.id).collect()
}

/// Whether it predicts too little room for so many pods, or for such large ones.
fn is_a_shortage(finding: &Finding) -> bool {
    finding.rule.topic == Topic::Prediction && finding.violation.fingerprint.extent != Extent::Fixed
}

/// For each rule, offending value and number of an extent, the most that an earlier object had.
pub(super) struct Fingerprints<'a>(HashMap<(&'static str, &'a OffendingValue, &'a str), i64>);

impl<'a> Fingerprints<'a> {
    pub fn of(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut greatest: HashMap<(&str, &OffendingValue, &str), i64> = HashMap::default();
        for Finding { rule, violation, .. } in findings {
            for (name, number) in violation.fingerprint.extent.numbers() {
                for value in &violation.fingerprint.offending_values {
                    let known = greatest.entry((rule.id, value, name)).or_default();
                    *known = number.max(*known);
                }
            }
        }
        Self(greatest)
    }

    /// Whether each offending value of a finding broke its rule before, and at least as badly.
    pub fn cover(&self, finding: &Finding) -> bool {
        let fingerprint = &finding.violation.fingerprint;
        fingerprint.extent.numbers().into_iter().all(|(name, number)| {
            let was_as_bad =
                |value: &OffendingValue| self.0.get(&(finding.rule.id, value, name)).is_some_and(|old| *old >= number);
            fingerprint.offending_values.iter().all(|value| value.is_or_is_within(was_as_bad))
        })
    }
}
