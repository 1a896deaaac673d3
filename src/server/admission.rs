//! Runs a review through the engine: on the HTTP worker if that is quick, and else on the `WorkQueue`.

mod answer;

use std::sync::Arc;
use std::time::Instant;

use actix_web::web::Data;
use futures_util::future::join;
use jiff::Timestamp;

use super::body::{HttpError, Lease, unavailable};
use super::response::Response;
use super::review::Review;
use super::{State, access, live_read};
use crate::admission::{Mutated, Provenance};
use crate::engine::{
    Request, RunContext, Verdict, absent_for_defaults, absent_references, is_from_trusted_controller, judge,
    missing_facts, mutate,
};
use crate::facts::{Facts, Right, Rights};
use crate::index::Cluster;
use crate::model::{Body, Kind, Object};
use crate::policy::{Action, Policy};
use crate::text::Str;
use crate::work::{Allowance, REVIEW_STEPS, Work};

/// The work limit on an HTTP worker: about half a millisecond, during which its other connections wait.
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
    /// The objects that were read from the API server for this review.
    fetched: Vec<Object>,
    has_fresh_grounds: bool,
    /// The uid of the pod that a Binding names, where the Binding leaves it out.
    missing_uid: Option<String>,
    /// `None` until a finding depends on it.
    is_administrator: Option<bool>,
    /// The same.
    may_list_pods: Option<bool>,
    /// The full verdict, if it reveals cluster details that the requester may not see. It is only logged.
    withheld: Option<Verdict>,
    /// The memory reserved for the review. Set once it is known to be costly.
    lease: Option<Lease>,
}

/// How far a task got.
enum Attempt {
    Answered(serde_json::Result<Answer>),
    NeedsMoreWork(Box<Task>),
    NeedsFreshGrounds(Box<Task>),
    /// The verdict depends on whether the requester is an administrator.
    NeedsAdministrator(Box<Task>),
    /// The verdict names workloads if the requester may see them.
    NeedsPodReader(Box<Task>),
    /// The verdict reveals cluster details, so the requester's right to see them must be checked.
    NeedsReader(Box<Task>, Verdict),
}

/// What the engine made of a review.
enum Decision {
    Judged(Verdict),
    Mutated(Mutated),
}

impl Task {
    pub fn new(endpoint: Endpoint, review: Review, policy: Arc<Policy>, state: Data<State>) -> Self {
        Self {
            endpoint,
            review,
            policy,
            state,
            fetched: Vec::new(),
            has_fresh_grounds: false,
            missing_uid: None,
            is_administrator: None,
            may_list_pods: None,
            withheld: None,
            lease: None,
        }
    }

    /// A review that `is_large` goes straight to the work queue.
    pub async fn answer(self, is_large: bool, deadline: Instant) -> Result<Answer, HttpError> {
        let state = self.state.clone();
        let mut task = Box::new(self);
        if is_large {
            task.become_costly()?;
        }
        task.fetch_missing().await.map_err(unavailable)?;
        task.fetch_bound_pod().await.map_err(unavailable)?;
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
                Attempt::NeedsAdministrator(again) => {
                    task = again;
                    task.ask_for_administrator().await;
                }
                Attempt::NeedsPodReader(again) => {
                    task = again;
                    task.may_list_pods =
                        Some(access::has_right(state.api.as_ref(), &task.review, Right::ListPods).await);
                }
                Attempt::NeedsReader(again, verdict) => {
                    task = again;
                    if let Some(object) = &task.review.object
                        && task.may_read_cluster(object).await
                    {
                        return task.answer_judged(object, &verdict).map_err(unavailable);
                    }
                    task.withheld = Some(verdict);
                }
            }
        }
    }

    fn become_costly(&mut self) -> Result<(), HttpError> {
        self.lease = Some(self.state.limits.lease(self.review.memory())?);
        Ok(())
    }

    fn is_costly(&self) -> bool {
        self.lease.is_some()
    }

    fn request<'a>(&'a self, object: &'a Object) -> Request<'a> {
        let Review { user, old, is_dry_run, issues, .. } = &self.review;
        Request {
            context: RunContext::new(&self.policy, user, Timestamp::now()),
            object,
            old: old.as_ref(),
            provenance: Provenance::Review { is_dry_run: *is_dry_run, issues: issues.as_deref() },
        }
    }

    async fn fetch_missing(&mut self) -> Result<(), String> {
        let (Some(api), Some(object)) = (&self.state.api, &self.review.object) else { return Ok(()) };
        let request = self.request(object);
        let missing = missing_facts(&request, request.context.facts(&self.state.cache.read()));
        let absent = match self.endpoint {
            Endpoint::Validate => absent_references(&request, request.context.facts(&self.state.cache.read())),
            Endpoint::Mutate => absent_for_defaults(&request, request.context.facts(&self.state.cache.read())),
        };
        if !missing.is_empty() || !absent.is_empty() {
            let (needed, named) = join(live_read::missing(api, &missing, object), live_read::named(api, &absent)).await;
            self.fetched = needed?.into_iter().chain(named).collect();
        }
        Ok(())
    }

    /// Reads a Binding's pod live. A tenant can replace a pod under the same name, so only the uid identifies it.
    async fn fetch_bound_pod(&mut self) -> Result<(), String> {
        let (Some(api), Some(binding)) = (&self.state.api, &self.review.object) else { return Ok(()) };
        let Body::Binding { uid, .. } = &binding.body else { return Ok(()) };
        let has_nothing_to_add = self.endpoint == Endpoint::Mutate && !uid.is_empty();
        if has_nothing_to_add || is_from_trusted_controller(&self.request(binding)) {
            return Ok(());
        }
        let mut pod = Object::named(Kind::Pod, &binding.meta.namespace, &binding.meta.name);
        if let Some((stored, stored_uid)) = live_read::pod_of(api, binding).await? {
            // In a trial run, the mutating webhook does not add the uid to the Binding.
            if *uid == stored_uid || (uid.is_empty() && self.policy.holds_back_mutations()) {
                pod = stored;
            } else if uid.is_empty() {
                self.missing_uid = Some(stored_uid);
            }
        }
        self.fetched.push(pod);
        Ok(())
    }

    /// Reads the pod's Namespace and owner live: another replica may have admitted the workload on newer facts.
    async fn fetch_grounds(&mut self) -> Result<(), String> {
        if let (Some(api), Some(pod)) = (&self.state.api, &self.review.object) {
            self.fetched = live_read::grounds_of(api, pod, &self.policy).await?;
        }
        self.has_fresh_grounds = true;
        Ok(())
    }

    /// A Namespace change is judged on its workloads. If they cannot be read, the requester gets no special treatment.
    async fn ask_for_administrator(&mut self) {
        let api = self.state.api.as_ref();
        let mut is_administrator = access::has_right(api, &self.review, Right::PatchNodes).await;
        if is_administrator
            && let (Some(api), Some(object)) = (api, &self.review.object)
            && object.kind() == Kind::Namespace
        {
            match live_read::managed_workloads(api, &object.meta.name).await {
                Ok(workloads) => self.fetched.extend(workloads),
                Err(cause) => {
                    tracing::warn!(error = cause, "cannot read the workloads of a namespace");
                    is_administrator = false;
                }
            }
        }
        self.is_administrator = Some(is_administrator);
    }

    /// False for an object with a controller, which copies a denial into an event or a status that tenants can read.
    async fn may_read_cluster(&self, object: &Object) -> bool {
        object.meta.controller().is_none()
            && access::has_right(self.state.api.as_ref(), &self.review, Right::ListNodes).await
    }

    fn attempt(self: Box<Self>, work: Work<'_>) -> Attempt {
        let Some(object) = &self.review.object else {
            return Attempt::Answered(self.reply(Response::allowing(&self.review.uid), ReviewOutcome::Allowed));
        };
        if let Some(cause) = &self.review.past_limit {
            return Attempt::Answered(self.answer_past_limit(object, cause));
        }
        let rights = Rights::new(self.withheld.is_none(), self.is_administrator == Some(true));
        let rights = rights.and_list_pods(self.may_list_pods == Some(true));
        let decision = self.decide(object, &rights, work);
        if work.is_spent() && !self.is_costly() {
            return Attempt::NeedsMoreWork(self);
        }
        if decision.rests_on_inheritance() && self.state.api.is_some() && !self.has_fresh_grounds {
            return Attempt::NeedsFreshGrounds(self);
        }
        match decision {
            Decision::Judged(_) if rights.was_asked(Right::PatchNodes) && self.is_administrator.is_none() => {
                Attempt::NeedsAdministrator(self)
            }
            Decision::Judged(_) if rights.was_asked(Right::ListPods) && self.may_list_pods.is_none() => {
                Attempt::NeedsPodReader(self)
            }
            Decision::Judged(verdict) => {
                let is_read = verdict.findings.iter().any(|finding| finding.action >= Action::Warn);
                if is_read && rights.was_asked(Right::ListNodes) && self.withheld.is_none() {
                    return Attempt::NeedsReader(self, verdict);
                }
                Attempt::Answered(self.answer_judged(object, &verdict))
            }
            Decision::Mutated(mutated) if mutated.is_unfinished => {
                let cause = format!("its mutations take more than the limit of {REVIEW_STEPS} steps");
                Attempt::Answered(self.answer_past_limit(object, &cause))
            }
            Decision::Mutated(mutated) => Attempt::Answered(self.answer_mutated(object, mutated)),
        }
    }

    fn decide(&self, object: &Object, rights: &Rights, work: Work<'_>) -> Decision {
        let request = self.request(object);
        let decide = |cluster: &Cluster| {
            let reader = rights.reader();
            let facts = Facts { fetched: &self.fetched, reader, work, ..request.context.facts(cluster) };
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
}

impl Decision {
    fn rests_on_inheritance(&self) -> bool {
        match self {
            Self::Judged(verdict) => verdict.rests_on_inheritance,
            Self::Mutated(mutated) => mutated.rests_on_inheritance,
        }
    }
}
