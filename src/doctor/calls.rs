//! The checks that rest on the test pod: whether each webhook answered, and whether the pod was denied.

use super::observe::{Installed, Observed};
use super::probe::{BROKEN_RULE, Call};
use super::webhook::{Webhook, subject_of};
use super::{Check, Status};
use crate::server::Endpoint;
use crate::text::{listed, quoted};

/// One check for each webhook.
pub(super) fn checks(observed: &Observed) -> Vec<Check> {
    observed.installed().into_iter().map(|(endpoint, installed)| check(observed, endpoint, installed)).collect()
}

/// Whether the API server reaches Berth: no if any check failed, yes if the validating one passed, else unknown.
pub(super) fn is_reached(checks: &[Check]) -> Option<bool> {
    if checks.iter().any(|check| check.status == Status::Failed) {
        return Some(false);
    }
    let validating = checks.first()?;
    if validating.status == Status::Ok { Some(true) } else { None }
}

fn check(observed: &Observed, endpoint: Endpoint, installed: &Installed) -> Check {
    let check = |status: Status, message: String| Check::new(subject_of(endpoint), status, message);
    let pod = format!("a test pod in {}", quoted(&observed.namespace.name));
    let name = quoted(&observed.configuration_name);
    if let Some(cause) = installed.webhook().and_then(|webhook| exemption(observed, webhook)) {
        let check = check(Status::Unknown, format!("was not asked: {cause}"));
        return check.hint("name a namespace that it covers with --namespace");
    }
    match (observed.answer.call_of(endpoint, installed.webhook()), installed) {
        (Call::Answered, _) => check(Status::Ok, format!("answered for {pod}")),
        (_, Installed::No) if endpoint == Endpoint::Mutate => {
            check(Status::Warning, format!("there is none named {name}, so no pod is patched"))
        }
        (_, Installed::No) => check(Status::Failed, format!("there is none named {name}, so nothing is judged"))
            .hint("apply Berth's manifests or chart again, or pass --webhook-configuration"),
        (Call::Missed, Installed::Unreadable(error)) if endpoint == Endpoint::Mutate => {
            check(Status::Unknown, format!("gave no answer, but may not be installed: {}", error.cause()))
        }
        (Call::Missed, _) => check(Status::Failed, format!("gave no answer for {pod}, and the API server went on")),
        (Call::Failed(words), _) => check(Status::Failed, format!("gave no answer, so {pod} was refused: {words}")),
        (Call::Forestalled(words), _) => check(Status::Unknown, format!("{pod} was refused before its turn: {words}")),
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

/// `None` unless the API server refuses Berth a kind.
pub(super) fn role_check(observed: &Observed) -> Option<Check> {
    let kinds = observed.answer.refused_kinds()?;
    let message =
        format!("Berth may not list or watch {kinds}, so the rules that need them are skipped or out of date");
    let hint = "apply this version's manifests or chart. For a kind of the policy's `workloadKinds`, give the \
        ClusterRole `list` and `watch` on it";
    Some(Check::new("permissions", Status::Failed, message).hint(hint))
}

/// The possible causes of a lost call, for when no other check has failed.
pub(super) fn remaining_cause(observed: &Observed) -> Option<Check> {
    let call_of = |(endpoint, webhook): (Endpoint, &Webhook)| observed.answer.call_of(endpoint, Some(webhook));
    let (_, lost) =
        observed.webhooks().find(|found| call_of(*found) == Call::Missed && exemption(observed, found.1).is_none())?;

    let mut suspects: Vec<String> = Vec::new();
    if !lost.match_conditions.is_empty() {
        let names = listed(lost.match_conditions.iter().map(|condition| quoted(&condition.name)));
        suspects.push(format!("a match condition ({names}) is false or fails"));
    }
    // Both webhooks use the same network path, so suspect it only if neither answered.
    if !observed.webhooks().any(|found| call_of(found) == Call::Answered) {
        suspects.push(suspect_on_the_way(observed).into());
    }
    suspects.push("Berth answers too late, or with an error".into());
    let check = Check::new("cause", Status::Unknown, format!("perhaps {}", suspects.join("; or ")));
    Some(check.hint("look for \"failing open\" in the API server's log, and for \"cannot answer\" in Berth's"))
}

fn suspect_on_the_way(observed: &Observed) -> &'static str {
    let statuses: Vec<_> = observed.backend.iter().flat_map(|backend| backend.statuses()).collect();
    if statuses.is_empty() {
        "the network or the certificate is at fault, since no replica could be asked"
    } else if statuses.iter().any(|(_, status)| status.needs_client_certificate) {
        "the API server lacks the client certificate that Berth asks for"
    } else {
        "the Service's address leads nowhere on the API server's host, for lack of kube-proxy"
    }
}

fn exemption(observed: &Observed, webhook: &Webhook) -> Option<String> {
    webhook.exemption(&observed.namespace, &observed.pod_labels)
}
