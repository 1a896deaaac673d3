//! Takes a review through the engine, and records what was decided.

use std::time::Duration;

use jiff::Timestamp;

use super::State;
use super::response::Response;
use super::review::Review;
use crate::admission::{Mutated, Provenance};
use crate::cluster::Api;
use crate::engine::{Finding, Request, RunContext, judge, missing_facts, mutate};
use crate::facts::Facts;
use crate::model::{Identity, Kind, Object};
use crate::policy::{Action, Policy};
use crate::text::{Str, clip, printable};

/// Well inside the shipped webhook timeout of 3 s.
const LIVE_READ_TIMEOUT: Duration = Duration::from_millis(1500);
const MAX_LOGGED_FINDINGS: usize = 20;

/// The two routes that take reviews.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum Endpoint {
    Validate,
    Mutate,
}

/// What became of a review.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub(super) enum ReviewOutcome {
    Allowed,
    Denied,
    Patched,
    /// The request was at fault (4xx).
    Refused,
    /// Berth could not decide (503).
    Unavailable,
}

/// The body of a response, and its outcome for the metrics.
pub(super) struct Answer {
    pub json: Vec<u8>,
    pub outcome: ReviewOutcome,
}

fn request<'a>(review: &'a Review, object: &'a Object, policy: &'a Policy) -> Request<'a> {
    Request {
        context: RunContext::new(policy, &review.user, Timestamp::now()),
        object,
        old: review.old.as_ref(),
        provenance: Provenance::Review { is_dry_run: review.is_dry_run },
    }
}

/// Reads what the cache has not seen yet, such as a namespace made a moment ago.
pub(super) async fn fetch_missing(review: &Review, policy: &Policy, state: &State) -> Result<Vec<Object>, String> {
    let (Some(api), Some(object)) = (&state.api, &review.object) else { return Ok(Vec::new()) };
    let missing = missing_facts(&request(review, object, policy), Facts::new(&state.cache.read(), &policy.pools));
    if missing.is_empty() {
        return Ok(Vec::new());
    }
    match read_live(api, &missing).await {
        Ok(found) => Ok(found),
        // An Eviction whose pod cannot be found passes, and the API server answers for it.
        Err(cause) if object.kind() == Kind::Eviction => {
            tracing::warn!(error = cause, "cannot read the pod of an Eviction");
            Ok(Vec::new())
        }
        Err(cause) => Err(cause),
    }
}

async fn read_live(api: &Api, wanted: &[Identity<'_>]) -> Result<Vec<Object>, String> {
    let reads = wanted.iter().map(|(kind, namespace, name)| api.get(*kind, namespace, name));
    match tokio::time::timeout(LIVE_READ_TIMEOUT, futures_util::future::try_join_all(reads)).await {
        Ok(Ok(found)) => Ok(found.into_iter().flatten().collect()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the API server did not answer in time".into()),
    }
}

/// Judges or mutates. `fetched` is what `fetch_missing` found.
pub(super) fn answer(
    endpoint: Endpoint,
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
    let facts = Facts { fetched, ..request.context.facts(&cluster) };
    match endpoint {
        Endpoint::Mutate => {
            let mutated = mutate(&request, facts);
            drop(cluster);
            state.metrics.mutated(&mutated, review.is_dry_run);
            let outcome = log_mutations(review, object, &mutated);
            Ok(Answer { json: Response::mutated(&review.uid, &mutated)?.to_json()?, outcome })
        }
        Endpoint::Validate => {
            let findings = judge(&request, facts).findings;
            drop(cluster);
            state.metrics.decided(&findings, review.is_dry_run);
            let outcome = log_findings(review, object, &findings);
            Ok(Answer { json: Response::judged(&review.uid, object.kind(), &findings).to_json()?, outcome })
        }
    }
}

fn log_mutations(review: &Review, object: &Object, mutated: &Mutated) -> ReviewOutcome {
    if !mutated.ids.is_empty() {
        let verdict = if mutated.is_held_back { "patch held back" } else { "patched" };
        log(review, object, verdict, &mutated.ids.join(","), "");
    }
    if mutated.patch.is_empty() { ReviewOutcome::Allowed } else { ReviewOutcome::Patched }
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
