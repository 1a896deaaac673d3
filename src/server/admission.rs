//! Takes a review through the engine, and records what was decided.

use std::time::Duration;

use jiff::Timestamp;

use super::State;
use super::metrics::{Endpoint, ReviewOutcome};
use super::response::Response;
use super::review::Review;
use crate::analysis::RunContext;
use crate::engine::{Finding, Request, judge, missing_facts, mutate};
use crate::model::{Kind, Object};
use crate::placement::Facts;
use crate::policy::{Action, Policy};
use crate::rules::Channel;
use crate::text::{Str, clip, printable};

/// Well inside the shipped webhook timeout of 3 s.
const LIVE_READ_TIMEOUT: Duration = Duration::from_millis(1500);
const MAX_LOGGED_FINDINGS: usize = 20;

pub(super) struct Answer {
    pub json: Vec<u8>,
    pub outcome: ReviewOutcome,
}

fn request<'a>(review: &'a Review, object: &'a Object, policy: &'a Policy) -> Request<'a> {
    let context = RunContext::new(policy, &review.user, Timestamp::now());
    Request { old: review.old.as_ref(), is_dry_run: review.is_dry_run, ..context.request(object, Channel::Admission) }
}

/// Reads what the cache has not seen yet, such as a namespace made a moment ago.
pub(super) async fn fetch_missing(review: &Review, policy: &Policy, state: &State) -> Result<Vec<Object>, String> {
    let (Some(api), Some(object)) = (&state.api, &review.object) else { return Ok(Vec::new()) };
    let missing = missing_facts(&request(review, object, policy), policy, Facts::of(&state.cache.read()));
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    let reads = futures_util::future::try_join_all(
        missing.iter().map(|(kind, namespace, name)| api.get(*kind, namespace, name)),
    );
    let result = tokio::time::timeout(LIVE_READ_TIMEOUT, reads)
        .await
        .map_err(|_| "the API server did not answer in time".to_owned());
    match result.and_then(|found| found.map_err(|error| error.to_string())) {
        Ok(found) => Ok(found.into_iter().flatten().collect()),
        // An Eviction whose pod cannot be found passes, and the API server answers for it.
        Err(cause) if object.kind() == Kind::Eviction => {
            tracing::warn!(error = cause, "cannot read the pod of an Eviction");
            Ok(Vec::new())
        }
        Err(cause) => Err(cause),
    }
}

pub(super) fn answer(
    route: Endpoint,
    review: &Review,
    fetched: &[Object],
    policy: &Policy,
    state: &State,
) -> serde_json::Result<Answer> {
    let Some(object) = &review.object else {
        return Ok(Answer { json: Response::allowing(&review.uid).to_json()?, outcome: ReviewOutcome::Allowed });
    };
    let request = request(review, object, policy);
    let cluster = state.cache.read();
    let facts = Facts { fetched, ..Facts::of(&cluster) };
    let (response, outcome) = if route == Endpoint::Mutate {
        let mutated = mutate(&request, policy, facts);
        drop(cluster);
        let outcome = if mutated.patch.is_empty() { ReviewOutcome::Allowed } else { ReviewOutcome::Patched };
        if !mutated.ids.is_empty() {
            state.metrics.mutated(&mutated, review.is_dry_run);
            log(
                review,
                object,
                if mutated.is_held_back { "patch held back" } else { "patched" },
                &mutated.ids.join(","),
                "",
            );
        }
        (Response::mutated(&review.uid, &mutated)?, outcome)
    } else {
        let findings = judge(&request, policy, facts).findings;
        drop(cluster);
        state.metrics.decided(&findings, review.is_dry_run);
        (Response::judged(&review.uid, object.kind(), &findings), log_findings(review, object, &findings))
    };
    Ok(Answer { json: response.to_json()?, outcome })
}

fn log_findings(review: &Review, object: &Object, findings: &[Finding]) -> ReviewOutcome {
    let (verdict, outcome) = match findings.iter().map(|finding| finding.action).max() {
        None => return ReviewOutcome::Allowed,
        Some(Action::Deny) => ("denied", ReviewOutcome::Denied),
        Some(Action::Warn) => ("warned", ReviewOutcome::Allowed),
        Some(_) => ("audited", ReviewOutcome::Allowed),
    };
    let mut rules: Vec<&str> = findings.iter().map(|finding| finding.rule.id).collect();
    rules.sort_unstable();
    rules.dedup();
    let describe = |finding: &Finding| {
        format!("{}[{}] {}", finding.action.name(), finding.rule.id, clip(&finding.violation.message, 400))
    };
    let details: Vec<String> = findings.iter().take(MAX_LOGGED_FINDINGS).map(describe).collect();
    log(review, object, verdict, &rules.join(","), &details.join("; "));
    outcome
}

/// One line for a request. The model holds no env or args, so neither can end up here.
fn log(review: &Review, object: &Object, verdict: &str, rules: &str, findings: &str) {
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
