//! The checks that rest on the test pod: whether each webhook answered, and whether the pod was denied.

use super::observe::{Installed, Observed};
use super::probe::{BROKEN_RULE, Call};
use super::webhook::{Webhook, subject_of};
use super::{Check, Status};
use crate::server::Endpoint;
use crate::text::{listed, quoted};

/// One check for each webhook.
pub(super) fn checks(observed: &Observed) -> Vec<Check> {
    vec![
        check(observed, Endpoint::Validate, &observed.validating),
        check(observed, Endpoint::Mutate, &observed.mutating),
    ]
}

/// What those checks come to. The validating webhook is the one that must be known to work.
pub(super) fn is_reached(checks: &[Check]) -> Option<bool> {
    if checks.iter().any(|check| check.status == Status::Failed) {
        return Some(false);
    }
    checks.first().is_some_and(|validating| validating.status == Status::Ok).then_some(true)
}

fn check(observed: &Observed, endpoint: Endpoint, installed: &Installed) -> Check {
    let check = |status: Status, message: String| Check::new(subject_of(endpoint), status, message);
    let pod = format!("a test pod in {}", quoted(&observed.namespace.name));
    let name = quoted(&observed.configuration_name);
    match (observed.answer.call_of(endpoint, installed.webhook()), installed) {
        (Call::Answered, _) => check(Status::Ok, format!("answered for {pod}")),
        (_, Installed::No) if endpoint == Endpoint::Mutate => {
            check(Status::Warning, format!("there is none named {name}, so no pod is patched"))
        }
        (_, Installed::No) => check(Status::Failed, format!("there is none named {name}, so nothing is judged"))
            .hint("apply Berth's manifests or chart again, or pass --webhook-configuration"),
        (Call::Missed | Call::Unconfirmed, Installed::Unreadable(error)) if endpoint == Endpoint::Mutate => {
            check(Status::Unknown, format!("gave no answer, but may not be installed: {}", error.cause()))
        }
        (Call::Missed, _) => check(Status::Failed, format!("gave no answer for {pod}, and the API server went on")),
        (Call::Failed(words), _) => check(Status::Failed, format!("gave no answer, so {pod} was refused: {words}")),
        (Call::Forestalled(words), _) => check(Status::Unknown, format!("{pod} was refused before its turn: {words}")),
        (Call::Unconfirmed, _) => check(Status::Unknown, "this version of Berth does not confirm its calls".into()),
    }
}

/// `None` unless the pod was judged.
pub(super) fn denial_check(observed: &Observed, expects_denial: bool) -> Option<Check> {
    let answer = &observed.answer;
    if answer.call_of(Endpoint::Validate, observed.validating.webhook()) != Call::Answered {
        return None;
    }
    if answer.is_denied_by_berth() {
        return Some(Check::new("verdict", Status::Ok, "the test pod, which no node can match, was denied"));
    }
    let status = if expects_denial { Status::Failed } else { Status::Warning };
    let message = if answer.is_from_a_trial_run() {
        "the test pod would be denied, but this is a trial run (`maxAction: warn`)".into()
    } else {
        format!("the test pod was not denied: the policy lowers `maxAction` or `{BROKEN_RULE}`")
    };
    Some(Check::new("verdict", status, message))
}

/// For a call that was lost although no link was seen to be broken.
pub(super) fn remaining_cause(observed: &Observed) -> Option<Check> {
    let webhook = missed_webhook(observed)?;
    let suspect = |message: String, hint: &str| Some(Check::new("cause", Status::Unknown, message).hint(hint));
    let mut statuses = observed.backend.iter().flat_map(|backend| backend.statuses()).peekable();
    if statuses.peek().is_none() {
        return suspect("no replica could be asked".into(), "look for \"failing open\" in the API server's log");
    }
    if statuses.any(|(_, status)| status.needs_client_certificate) {
        return suspect(
            "Berth asks for a client certificate, and the API server may have none that it trusts".into(),
            "give it one in its --admission-control-config-file, or unset the chart's `clientCAConfigMap`",
        );
    }
    let mut suspects = vec!["the Service's address does not lead to them from the API server's host".to_string()];
    if !webhook.match_conditions.is_empty() {
        let names = listed(webhook.match_conditions.iter().map(|condition| quoted(&condition.name)));
        suspects.push(format!("a match condition ({names}) skips the call"));
    }
    suspect(
        format!("the replicas are in order, so either Berth answers too late, or {}", suspects.join(", or ")),
        "look for \"failing open\" in the API server's log, and see that kube-proxy runs on its host",
    )
}

fn missed_webhook(observed: &Observed) -> Option<&Webhook> {
    for (endpoint, installed) in [(Endpoint::Validate, &observed.validating), (Endpoint::Mutate, &observed.mutating)] {
        if let Some(webhook) = installed.webhook()
            && observed.answer.call_of(endpoint, Some(webhook)) == Call::Missed
        {
            return Some(webhook);
        }
    }
    None
}
