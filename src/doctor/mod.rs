//! Finds out whether the API server reaches Berth, and if not, why.
//!
//! A test pod, sent as a dry run, shows whether it does (`probe`). With `failurePolicy: Ignore` the API server hides
//! its error, so the cause is found by checking each link: the `webhook` configuration, the Service and its `replicas`,
//! and the `certificate`. Only `observe` does I/O.

mod calls;
mod certificate;
mod observe;
mod probe;
mod replicas;
mod webhook;

use serde::Serialize;

pub use self::observe::{Observed, Target, observe};

/// How a check went.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    /// Worth knowing, but no call is lost by it.
    Warning,
    /// The check could not be run.
    Unknown,
    Failed,
}

/// One line of the checkup.
#[derive(Debug, PartialEq, Serialize)]
pub struct Check {
    pub subject: String,
    pub status: Status,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Check {
    fn new(subject: impl Into<String>, status: Status, message: impl Into<String>) -> Self {
        Self { subject: subject.into(), status, message: message.into(), hint: None }
    }

    fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

#[derive(Debug, Serialize)]
pub struct Checkup {
    /// Whether each installed webhook answered for the test pod; `None` if that could not be told.
    pub reached: Option<bool>,
    /// Whether at least one webhook answered.
    #[serde(skip)]
    pub is_partly_reached: bool,
    pub checks: Vec<Check>,
}

impl Checkup {
    /// With `expects_denial`, it is a failure if the test pod is admitted.
    pub fn of(observed: &Observed, expects_denial: bool) -> Self {
        let mut checks = calls::checks(observed);
        let reached = calls::is_reached(&checks);
        let is_partly_reached = checks.iter().any(|check| check.status == Status::Ok);
        checks.extend(calls::denial_check(observed, expects_denial));
        checks.extend(calls::role_check(observed));

        let mut links: Vec<Check> = Vec::new();
        links.extend(observed.webhooks().filter_map(|(endpoint, webhook)| webhook.configuration_check(endpoint)));
        if let Some(backend) = &observed.backend {
            links.extend(backend.checks());
            for (endpoint, webhook) in observed.webhooks() {
                links.extend(certificate::check(endpoint, webhook, backend, observed.now));
            }
        }
        let is_explained = links.iter().any(|check| check.status == Status::Failed);
        if !is_explained {
            links.extend(calls::remaining_cause(observed));
        }
        checks.extend(links);
        Self { reached, is_partly_reached, checks }
    }

    pub fn has_failed(&self) -> bool {
        self.checks.iter().any(|check| check.status == Status::Failed)
    }
}
