//! Logs what was decided about a review.

use super::admission::ReviewOutcome;
use super::response::trial_prefix;
use super::review::Review;
use crate::admission::Mutated;
use crate::engine::Finding;
use crate::model::Object;
use crate::policy::Action;
use crate::text::{Str, clip, printable};

const MAX_LOGGED_FINDINGS: usize = 20;

pub(super) fn log_mutations(review: &Review, object: &Object, mutated: &Mutated) -> ReviewOutcome {
    if !mutated.ids.is_empty() {
        let verdict = if mutated.is_held_back { "patch held back" } else { "patched" };
        log(review, object, verdict, &mutated.ids.join(","), "");
    }
    if !mutated.warnings.is_empty() {
        log(review, object, "warned", "", &mutated.warnings.join(" "));
    }
    if mutated.patch.is_empty() { ReviewOutcome::Allowed } else { ReviewOutcome::Patched }
}

pub(super) fn log_findings(review: &Review, object: &Object, findings: &[Finding]) {
    let verdict = match findings.iter().map(|finding| finding.action).max() {
        None => return,
        Some(Action::Deny) => "denied",
        Some(Action::Warn) => "warned",
        Some(_) => "audited",
    };
    let mut rules: Vec<&str> = findings.iter().map(|finding| finding.rule.id.as_str()).collect();
    rules.sort_unstable();
    rules.dedup();
    let describe = |finding: &Finding| {
        let trial = trial_prefix(finding.would_deny);
        format!("{}[{}] {trial}{}", finding.action.name(), finding.rule.id, clip(&finding.violation.message, 400))
    };
    let (pressing, others): (Vec<&Finding>, Vec<&Finding>) = findings.iter().partition(|finding| finding.would_deny);
    let details: Vec<String> = pressing.into_iter().chain(others).take(MAX_LOGGED_FINDINGS).map(describe).collect();
    log(review, object, verdict, &rules.join(","), &details.join("; "));
}

/// One line for a request. The model holds no env or args, so neither can end up here.
pub(super) fn log(review: &Review, object: &Object, verdict: &str, rules: &str, findings: &str) {
    let safe = |text: &str| Str::from(printable(&clip(text, 320)));
    tracing::info!(
        uid = %safe(&review.uid),
        operation = ?review.operation,
        kind = %safe(&object.type_meta.kind_name),
        namespace = %safe(object.scope()),
        name = %safe(object.meta.display_name()),
        user = %safe(&review.user.username),
        dry_run = review.is_dry_run,
        rules,
        findings = %printable(findings),
        "{verdict}"
    );
}
