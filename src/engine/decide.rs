//! Turns violations into findings: the policy's action, its caps, and the dropping of follow-ons.

use foldhash::HashMap;

use super::checks::ALWAYS_RUN;
use super::{Case, Finding, SuggestedOverride};
use crate::model::Kind;
use crate::policy::Action;
use crate::rules::{Place, RULES, Rule, Topic, Violation};
use crate::syntax::FieldPath;

/// `old` gives the violations of the old object, and is only called if they matter.
pub(super) fn findings(
    case: &Case<'_>,
    violations: Vec<Violation>,
    old: impl FnOnce() -> Vec<Violation>,
) -> Vec<Finding> {
    if violations.is_empty() {
        return Vec::new();
    }
    let (cx, kind) = (case.context(case.object()), case.request.object.kind());
    let ceiling = cx.policy().max_action().min(if case.is_inherited { Action::Audit } else { Action::Deny });
    let finding = |violation: Violation| {
        let rule = RULES.get(violation.rule)?;
        let action = cx.action(rule).min(ceiling).min(if violation.only_warns { Action::Warn } else { Action::Deny });
        Some(Finding { rule, action, violation, exception: None })
    };
    let mut findings: Vec<Finding> = violations.into_iter().filter_map(finding).collect();
    if kind == Kind::Scale || findings.iter().any(|finding| finding.action == Action::Deny) {
        excuse_old(&mut findings, &old(), kind == Kind::Scale);
    }
    let mut denying: Vec<&Rule> =
        findings.iter().filter(|finding| finding.action == Action::Deny).map(|finding| finding.rule).collect();
    denying.sort_by_key(|rule| rule.id);
    denying.dedup_by_key(|rule| rule.id);
    drop_follow_ons(&mut findings);
    findings.retain(|finding| finding.action != Action::Ignore);
    findings.sort_by_key(|finding| (finding.violation.pod, finding.violation.rule));

    // These requests have none of their target's fields.
    let only_field = match kind {
        Kind::Scale => Some("spec.replicas"),
        Kind::Binding => Some("target.name"),
        Kind::Eviction => Some("metadata.name"),
        _ => None,
    };
    for finding in &mut findings {
        if let Some(field) = only_field {
            finding.violation.places = vec![Place { path: FieldPath::of(field), label: String::new(), span: None }];
        }
        if finding.action == Action::Deny {
            let mut exception = SuggestedOverride::allowing(finding.rule, &finding.violation, case);
            // A follow-on that denies would take the place of its cause once that is lifted.
            exception
                .rules
                .extend(denying.iter().filter(|rule| rule.follows.contains(&finding.rule.id)).map(|rule| rule.id));
            if finding.rule.topic == Topic::Permission {
                finding.violation.hint += &format!(". If it is deliberate, add to the policy's overrides: {exception}");
            }
            finding.exception = Some(exception);
        }
    }
    findings
}

/// Only what is new is denied. A change of scale does not even repeat the findings that have nothing to do with it.
fn excuse_old(findings: &mut Vec<Finding>, old: &[Violation], is_scale: bool) {
    let mut worst: HashMap<(usize, &str), i64> = HashMap::default();
    for (violation, part) in
        old.iter().flat_map(|violation| violation.value.split('\n').map(move |part| (violation, part)))
    {
        let magnitude = worst.entry((violation.rule, part)).or_default();
        *magnitude = violation.magnitude.max(*magnitude);
    }
    findings.retain_mut(|Finding { rule, action, violation, .. }| {
        let was_as_bad =
            |part: &str| worst.get(&(violation.rule, part)).is_some_and(|worst| *worst >= violation.magnitude);
        let is_old = violation.value.split('\n').all(was_as_bad);
        if is_old && *action == Action::Deny {
            *action = Action::Warn;
            violation.message += " (not new, so not denied)";
        }
        !(is_old && is_scale) || (rule.topic == Topic::Prediction && violation.magnitude > 0)
    });
}

/// Drops a finding whose cause is reported, unless it would deny and its cause does not.
fn drop_follow_ons(findings: &mut Vec<Finding>) {
    let mut causes: HashMap<(&str, Option<usize>), Action> = HashMap::default();
    for cause in findings.iter().filter(|cause| cause.action != Action::Ignore || cause.rule.id == ALWAYS_RUN) {
        let strongest = causes.entry((cause.rule.id, cause.violation.pod)).or_insert(cause.action);
        *strongest = cause.action.max(*strongest);
    }
    findings.retain(|finding| {
        let same_pod = |id: &&'static str| [finding.violation.pod, None].map(|pod| causes.get(&(*id, pod)).copied());
        let strongest = finding.rule.follows.iter().flat_map(same_pod).flatten().max();
        strongest.is_none_or(|cause| finding.action == Action::Deny && cause != Action::Deny)
    });
}
