//! A call to the API server that failed, and what its failure says about trying again.

use std::error::Error;
use std::time::Duration;

use kube::core::Status;

use super::credential_errors;

/// The cap on a server's `Retry-After`.
const MAX_RETRY_AFTER: Duration = Duration::from_secs(120);

/// It displays as the step and its cause.
#[derive(Debug, thiserror::Error)]
#[error("cannot {step}: {cause}")]
pub struct ApiError {
    step: String,
    cause: String,
    /// The HTTP status, if the server answered.
    pub(super) code: Option<u16>,
    /// The server's `Retry-After`.
    pub(super) retry_after: Option<Duration>,
}

impl ApiError {
    /// For where the server gave no answer, or none that can be read.
    pub(super) fn new(step: impl Into<String>, error: &(dyn Error + 'static)) -> Self {
        if let Some(cause) = credential_errors::describe(error) {
            return Self { step: step.into(), cause, code: None, retry_after: None };
        }
        // The useful part, such as "connection refused", is at the end of the chain.
        let mut cause = error.to_string();
        for source in std::iter::successors(error.source(), |error| (*error).source()).map(ToString::to_string) {
            if !cause.contains(&source) {
                cause = format!("{cause}: {source}");
            }
        }
        Self { step: step.into(), cause, code: None, retry_after: None }
    }

    /// For a refusal. `retry_after` is from its header, in seconds.
    pub(super) fn refused(step: impl Into<String>, status: &Status, retry_after: Option<u64>) -> Self {
        let in_body = status.details.as_ref().map(|details| u64::from(details.retry_after_seconds));
        let seconds = retry_after.or(in_body.filter(|seconds| *seconds > 0));
        Self {
            step: step.into(),
            cause: format!("{} (HTTP {})", status.message, status.code),
            code: Some(status.code),
            retry_after: seconds.map(|seconds| Duration::from_secs(seconds).min(MAX_RETRY_AFTER)),
        }
    }

    /// Without the step.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    pub fn is_forbidden(&self) -> bool {
        self.code == Some(403)
    }

    pub fn is_not_found(&self) -> bool {
        self.code == Some(404)
    }

    /// Whether a list or a watch has to start over. After any other failure it can go on from where it was.
    pub(super) fn has_lost_its_place(&self) -> bool {
        // "Too large resource version" comes from a server that lags behind, or was restored from a backup.
        matches!(self.code, Some(400 | 404 | 410 | 422)) || self.cause.contains("Too large resource version")
    }

    /// Whether the status is 5xx, as when an aggregated API is down.
    pub(super) fn is_outage(&self) -> bool {
        self.code.is_some_and(|code| code >= 500)
    }
}
