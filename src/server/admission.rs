//! Takes a review through the engine: on the spot if that is quick, and else in the lane for costly work.

use std::sync::Arc;
use std::time::Instant;

use actix_web::web::Data;
use futures_util::future::join;
use jiff::Timestamp;

use super::body::{Lease, Refusal, unavailable};
use super::probe::receipt;
use super::record::{log, log_findings, log_mutations};
use super::response::{Response, trial_prefix};
use super::review::Review;
use super::{State, live_read};
use crate::admission::{Mutated, Provenance};
use crate::check::Missing;
use crate::engine::{Request, RunContext, Verdict, absent_references, judge, missing_facts, mutate};
use crate::facts::Facts;
use crate::index::Cluster;
use crate::model::Object;
use crate::policy::{Action, Policy};
use crate::text::Str;
use crate::work::{Allowance, REVIEW_STEPS, Work};

/// About half a millisecond, for which the other connections of a worker can wait.
const QUICK_STEPS: i64 = 50_000;

/// The two routes that take reviews.
#[derive(Clone, Copy, PartialEq, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum Endpoint {
    Validate,
    Mutate,
}

/// What became of a review.
#[derive(Clone, Copy, strum::IntoStaticStr, strum::VariantArray)]
#[strum(serialize_all = "lowercase")]
pub enum ReviewOutcome {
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

/// A review on its way to an answer.
pub(super) struct Task {
    endpoint: Endpoint,
    review: Review,
    policy: Arc<Policy>,
    state: Data<State>,
    /// What has been read live.
    fetched: Vec<Object>,
    has_fresh_grounds: bool,
    /// Its memory, from when it has turned out to be costly.
    lease: Option<Lease>,
}

/// How far a task got.
enum Attempt {
    Answered(serde_json::Result<Answer>),
    NeedsMoreWork(Box<Task>),
    NeedsFreshGrounds(Box<Task>),
}

/// What the engine made of a review.
enum Decision {
    Judged(Verdict),
    Mutated(Mutated),
}

impl Task {
    pub fn new(endpoint: Endpoint, review: Review, policy: Arc<Policy>, state: Data<State>) -> Self {
        Self { endpoint, review, policy, state, fetched: Vec::new(), has_fresh_grounds: false, lease: None }
    }

    /// `is_large` spares the first try on the spot.
    pub async fn answer(self, is_large: bool, deadline: Instant) -> Result<Answer, Refusal> {
        let state = self.state.clone();
        let mut task = Box::new(self);
        if is_large {
            task.become_costly()?;
        }
        task.fetch_missing().await.map_err(unavailable)?;
        loop {
            let attempt = if task.is_costly() {
                let namespace = Str::from(task.review.object.as_ref().map_or("", Object::scope));
                state.judging.run(&namespace, deadline, move |work| task.attempt(work)).await.map_err(unavailable)?
            } else {
                task.attempt(Allowance::in_all(QUICK_STEPS).work())
            };
            match attempt {
                Attempt::Answered(answer) => return answer.map_err(unavailable),
                Attempt::NeedsMoreWork(again) => {
                    task = again;
                    task.become_costly()?;
                }
                Attempt::NeedsFreshGrounds(again) => {
                    task = again;
                    task.fetch_grounds().await.map_err(unavailable)?;
                }
            }
        }
    }

    fn become_costly(&mut self) -> Result<(), Refusal> {
        self.lease = Some(self.state.limits.lease(self.review.memory())?);
        Ok(())
    }

    fn is_costly(&self) -> bool {
        self.lease.is_some()
    }

    fn request<'a>(&'a self, object: &'a Object) -> Request<'a> {
        let Review { user, old, is_dry_run, dropped, .. } = &self.review;
        Request {
            context: RunContext::new(&self.policy, user, Timestamp::now()),
            object,
            old: old.as_ref(),
            provenance: Provenance::Review { is_dry_run: *is_dry_run, dropped: dropped.as_deref() },
        }
    }

    async fn fetch_missing(&mut self) -> Result<(), String> {
        let (Some(api), Some(object)) = (&self.state.api, &self.review.object) else { return Ok(()) };
        let request = self.request(object);
        let missing = missing_facts(&request, request.context.facts(&self.state.cache.read()));
        let absent = match self.endpoint {
            Endpoint::Validate => absent_references(&request, request.context.facts(&self.state.cache.read())),
            Endpoint::Mutate => Vec::new(),
        };
        if !missing.is_empty() || !absent.is_empty() {
            let (needed, named) = join(live_read::missing(api, &missing, object), live_read::named(api, &absent)).await;
            self.fetched = needed?.into_iter().chain(named).collect();
        }
        Ok(())
    }

    /// Another replica may have admitted the pod's workload on facts that this one's cache has yet to see.
    async fn fetch_grounds(&mut self) -> Result<(), String> {
        if let (Some(api), Some(pod)) = (&self.state.api, &self.review.object) {
            self.fetched = live_read::grounds_of(api, pod).await?;
        }
        self.has_fresh_grounds = true;
        Ok(())
    }

    fn attempt(self: Box<Self>, work: Work<'_>) -> Attempt {
        let Some(object) = &self.review.object else {
            return Attempt::Answered(self.reply(Response::allowing(&self.review.uid), ReviewOutcome::Allowed));
        };
        if let Some(cause) = &self.review.past_limit {
            return Attempt::Answered(self.answer_past_limit(object, cause));
        }
        let decision = self.decide(object, work);
        if work.is_spent() && !self.is_costly() {
            return Attempt::NeedsMoreWork(self);
        }
        match decision {
            Decision::Judged(verdict) if verdict.rests_on_inheritance && self.can_refresh_grounds() => {
                Attempt::NeedsFreshGrounds(self)
            }
            Decision::Judged(verdict) => Attempt::Answered(self.answer_judged(object, &verdict)),
            Decision::Mutated(mutated) if mutated.is_unfinished => {
                let cause = format!("its mutations take more than the limit of {REVIEW_STEPS} steps");
                Attempt::Answered(self.answer_past_limit(object, &cause))
            }
            Decision::Mutated(mutated) => Attempt::Answered(self.answer_mutated(object, &mutated)),
        }
    }

    fn can_refresh_grounds(&self) -> bool {
        self.state.api.is_some() && !self.has_fresh_grounds
    }

    fn decide(&self, object: &Object, work: Work<'_>) -> Decision {
        let request = self.request(object);
        let decide = |cluster: &Cluster| {
            let facts = Facts { fetched: &self.fetched, work, ..request.context.facts(cluster) };
            match self.endpoint {
                Endpoint::Validate => Decision::Judged(judge(&request, facts)),
                Endpoint::Mutate => Decision::Mutated(mutate(&request, facts)),
            }
        };
        let cache = &self.state.cache;
        let decision = if self.is_costly() { cache.read_at_length(decide) } else { decide(&cache.read()) };
        cache.repack();
        decision
    }

    fn answer_judged(&self, object: &Object, verdict: &Verdict) -> serde_json::Result<Answer> {
        let Self { review, state, .. } = self;
        state.metrics.decided(&verdict.findings, review.is_dry_run);
        let outcome = log_findings(review, object, &verdict.findings);
        let mut response = Response::judged(&review.uid, object.kind(), &verdict.findings);
        let skipped = verdict.skipped.for_lack_of(Missing::Work);
        if !skipped.is_empty() {
            state.metrics.limited();
            log(review, object, "rules skipped for lack of work", &skipped.join(","), "");
            response.say_skipped(&skipped);
        }
        if let Some(contact) = self.policy.contact() {
            response.refer_to(contact, verdict.findings.iter().any(|finding| finding.would_deny));
        }
        self.reply(response, outcome)
    }

    fn answer_mutated(&self, object: &Object, mutated: &Mutated) -> serde_json::Result<Answer> {
        self.state.metrics.mutated(mutated, self.review.is_dry_run);
        self.reply(Response::mutated(&self.review.uid, mutated)?, log_mutations(&self.review, object, mutated))
    }

    /// What is not judged, or not given its namespace's selector, could be anything. So it passes only in a trial run,
    /// or where it is there already.
    fn answer_past_limit(&self, object: &Object, cause: &str) -> serde_json::Result<Answer> {
        let is_new = !self.review.keeps_its_spec;
        let is_denied = is_new && self.policy.max_action() == Action::Deny;
        let would_deny = is_new && !is_denied;
        let (verdict, outcome) =
            if is_denied { ("denied", ReviewOutcome::Denied) } else { ("warned", ReviewOutcome::Allowed) };
        self.state.metrics.limited();
        if would_deny && self.endpoint == Endpoint::Validate {
            self.state.metrics.would_deny("limit", self.review.is_dry_run);
        }
        log(&self.review, object, verdict, "", &format!("{}{cause}", trial_prefix(would_deny)));
        let mut response = Response::past_limit(&self.review.uid, cause, is_denied, would_deny);
        if let Some(contact) = self.policy.contact() {
            response.refer_to(contact, would_deny);
        }
        self.reply(response, outcome)
    }

    fn reply(&self, mut response: Response<'_>, outcome: ReviewOutcome) -> serde_json::Result<Answer> {
        if self.review.is_probe() {
            response.remark(receipt(self.endpoint, outcome));
        }
        Ok(Answer { json: response.to_json()?, outcome })
    }
}
