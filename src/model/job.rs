//! When a Job has ended, and how many of its pods may fail before it does.

use super::pod_status::Condition;
use super::workload::Workload;
use crate::text::Str;

const DEFAULT_BACKOFF_LIMIT: i64 = 6;
/// The exit codes after SIGKILL and SIGTERM.
const SIGNALLED: [i64; 2] = [137, 143];

records! {
    pub struct JobStatus {
        pub conditions: Vec<Condition>,
        pub failed: i64,
    }

    /// A Job's `podFailurePolicy`.
    pub struct FailurePolicy {
        pub rules: Vec<FailureRule>,
    }

    pub struct FailureRule {
        pub action: Str,
        pub on_pod_conditions: Vec<Condition>,
        pub on_exit_codes: Option<ExitCodes>,
    }

    pub struct ExitCodes {
        pub operator: Str,
        pub values: Vec<i64>,
    }
}

/// How many pods a Job can lose, by eviction or with their node, before it fails.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retries {
    Unlimited,
    /// `pods` more pods may fail before the Job exceeds `limit`, its `backoffLimit`.
    Left {
        pods: i64,
        limit: i64,
    },
    /// Losing one pod fails the Job, because of the named field.
    None(&'static str),
}

impl JobStatus {
    /// All that is kept of the status of a Job that has ended.
    pub(super) fn finished() -> Self {
        Self { conditions: vec![Condition::holding("Complete")], failed: 0 }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.conditions.iter().any(|condition| condition.holds("Complete") || condition.holds("Failed"))
    }
}

impl FailureRule {
    fn is_about_disruptions(&self) -> bool {
        self.on_pod_conditions
            .iter()
            .any(|condition| condition.name == "DisruptionTarget" && condition.status != "False")
    }
}

impl Workload {
    /// Whether the Job's `podFailurePolicy` fails it when a container exits on SIGTERM or SIGKILL.
    pub fn may_fail_on_a_signal(&self) -> bool {
        let rules = self.spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules);
        let rules = rules.take_while(|rule| !rule.is_about_disruptions());
        SIGNALLED.iter().any(|code| {
            let has_it = |codes: &ExitCodes| codes.values.contains(code) == (codes.operator == "In");
            let first = rules.clone().find(|rule| rule.on_exit_codes.as_ref().is_some_and(has_it));
            first.is_some_and(|rule| matches!(rule.action.as_str(), "FailJob" | "FailIndex"))
        })
    }

    pub fn retries(&self) -> Retries {
        let spec = &self.spec;
        let mut rules = spec.pod_failure_policy.iter().flat_map(|policy| &policy.rules);
        match rules.find(|rule| rule.is_about_disruptions()).map(|rule| rule.action.as_str()) {
            Some("Ignore") => return Retries::Unlimited,
            Some("FailJob" | "FailIndex") => return Retries::None("podFailurePolicy"),
            _ => {}
        }
        let limit = match (spec.backoff_limit_per_index, spec.backoff_limit) {
            (Some(0), _) => return Retries::None("backoffLimitPerIndex"),
            (Some(_), None) => return Retries::Unlimited,
            (_, limit) => limit.unwrap_or(DEFAULT_BACKOFF_LIMIT),
        };
        Retries::Left { pods: limit.saturating_sub(self.status.failed), limit }
    }
}
