//! Reasons not to deny a violation: an override accepts it, a mutation would fix it, or it is not new. What a pod
//! inherits from its workload is in `inheritance`.

use foldhash::{HashMap, HashSet};

use super::runner;
use super::target::Target;
use super::{Case, Finding};
use crate::admission::View;
use crate::check::{Extent, OffendingValue, Topic};
use crate::policy::Action;
use crate::text::Str;

/// A violation is only audited if overrides accept each of its values.
pub(super) fn accepted(case: &Case<'_>, findings: &mut [Finding]) {
    let mut by_rule: HashMap<Str, HashSet<&str>> = HashMap::default();
    for finding in findings.iter_mut().filter(|finding| !finding.violation.is_unfinished()) {
        let rule = &finding.rule.id;
        let accepted = by_rule.entry(rule.clone()).or_insert_with(|| case.effective.accepted(rule).collect());
        let is_accepted = |offending: &OffendingValue| accepted.contains(offending.stored().as_str());
        let offending_values = &finding.violation.fingerprint.offending_values;
        if !accepted.is_empty() && offending_values.iter().all(|offending| offending.is_or_is_within(is_accepted)) {
            finding.action = finding.action.min(Action::Audit);
        }
    }
}

/// In a trial run mutations are not applied. A violation that they would fix must not show as "would be denied".
pub(super) fn mended(case: &Case<'_>, findings: &mut [Finding]) {
    let denying = rules_of(findings, |finding| finding.action == Action::Deny);
    if denying.is_empty() || !case.effective.policy.holds_back_mutations() {
        return;
    }
    case.facts.work.start_pass();
    let cx = case.context().assuming(View::Enforced);
    let enforced_findings = runner::pass(&cx, &case.target, &|rule| denying.contains(&rule.id)).findings;
    if case.facts.work.is_spent() {
        return;
    }
    let enforced = Fingerprints::of(&enforced_findings);
    for finding in findings.iter_mut().filter(|finding| finding.action == Action::Deny && !enforced.cover(finding)) {
        finding.action = Action::Warn;
        finding.violation.message += " (a mutation that `maxAction` holds back would prevent this)";
    }
}

/// Lowers a denial to a warning if the old object had the violation too. A Scale keeps only new findings and shortages.
pub(super) fn old(case: &Case<'_>, findings: &mut Vec<Finding>) {
    let is_scale = matches!(case.target, Target::Scale(_));
    // Judging the old object doubles the work, so it is done only where it can matter.
    let mattering = rules_of(findings, |finding| is_scale || finding.action == Action::Deny);
    if mattering.is_empty() {
        return;
    }
    let old_findings = case.old_findings(View::Today, &|rule| mattering.contains(&rule.id));
    let old = Fingerprints::of(&old_findings);
    // Out of work, but the pods are unchanged: an object that predates the limit must be able to lose its finalizer.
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
pub(super) fn rules_of(findings: &[Finding], test: impl Fn(&Finding) -> bool) -> HashSet<Str> {
    findings.iter().filter(|finding| test(finding)).map(|finding| finding.rule.id.clone()).collect()
}

/// Whether the finding predicts too little capacity for the number or the size of the pods.
fn is_a_shortage(finding: &Finding) -> bool {
    finding.rule.topic == Topic::Prediction && finding.violation.fingerprint.extent != Extent::Fixed
}

/// The greatest extent that an earlier object had, by rule, offending value and the name of the number.
pub(super) struct Fingerprints<'a>(HashMap<(&'a str, &'a OffendingValue, &'a str), i64>);

impl<'a> Fingerprints<'a> {
    pub fn of(findings: impl IntoIterator<Item = &'a Finding>) -> Self {
        let mut greatest: HashMap<(&str, &OffendingValue, &str), i64> = HashMap::default();
        for Finding { rule, violation, .. } in findings {
            for (name, number) in violation.fingerprint.extent.numbers() {
                for value in &violation.fingerprint.offending_values {
                    let known = greatest.entry((&rule.id, value, name)).or_default();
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
            let was_as_bad = |value: &OffendingValue| {
                self.0.get(&(finding.rule.id.as_str(), value, name)).is_some_and(|old| *old >= number)
            };
            fingerprint.offending_values.iter().all(|value| value.is_or_is_within(was_as_bad))
        })
    }
}
