//! Logs, counts and answers what the engine made of a review.

use json_patch::jsonptr::PointerBuf;
use json_patch::{AddOperation, PatchOperation};
use serde_json::{Value, json};

use super::{Answer, Endpoint, ReviewOutcome, Task};
use crate::admission::Mutated;
use crate::check::Missing;
use crate::engine::Verdict;
use crate::model::{Kind, Object};
use crate::policy::Action;
use crate::server::configurations::{LACKS_SELECTOR_LABEL, merges_selectors};
use crate::server::probe::{REFUSED_KINDS, receipt};
use crate::server::record::{log, log_findings, log_mutations};
use crate::server::response::{Response, trial_prefix};
use crate::text::printable;

impl Task {
    pub(super) fn answer_judged(&self, object: &Object, verdict: &Verdict) -> serde_json::Result<Answer> {
        let Self { review, state, .. } = self;
        state.metrics.decided(&verdict.findings, review.is_dry_run);
        log_findings(review, object, &self.withheld.as_ref().unwrap_or(verdict).findings);
        let mut response = Response::judged(&review.uid, object.kind(), &verdict.findings);
        let skipped = verdict.skipped.for_lack_of(Missing::Work);
        if !skipped.is_empty() {
            state.metrics.limited();
            log(review, object, "rules skipped for lack of work", &skipped.join(","), "");
            response.say_skipped(&skipped);
        }
        for (rule, missing) in verdict.unchecked.iter() {
            response.remark(format!("[{rule}] not checked, since {missing}."));
        }
        if let Some(contact) = self.policy.contact() {
            response.refer_to(contact, verdict.findings.iter().any(|finding| finding.would_deny));
        }
        let is_denied = verdict.findings.iter().any(|finding| finding.action == Action::Deny);
        self.reply(response, if is_denied { ReviewOutcome::Denied } else { ReviewOutcome::Allowed })
    }

    pub(super) fn answer_mutated(&self, object: &Object, mut mutated: Mutated) -> serde_json::Result<Answer> {
        if let Some(uid) = &self.missing_uid {
            mutated.patch.0.push(add(["metadata", "uid"], json!(uid)));
        }
        let has_selector_guard = self.state.configurations.is_some() && merges_selectors(&self.policy);
        if mutated.lacks_namespace_selector && has_selector_guard {
            mutated.patch.0.extend(label(object, LACKS_SELECTOR_LABEL));
        }
        self.state.metrics.mutated(&mutated, self.review.is_dry_run);
        self.reply(Response::mutated(&self.review.uid, &mutated)?, log_mutations(&self.review, object, &mutated))
    }

    /// For an object that is too large or costly to judge or mutate. It could hold anything, so it is allowed only in a
    /// trial run, in an update that leaves its spec unchanged, or if it is a quota or the like.
    pub(super) fn answer_past_limit(&self, object: &Object, cause: &str) -> serde_json::Result<Answer> {
        let holds_no_pod = object.kind().is_depended_on() && object.kind() != Kind::Namespace;
        let is_new = !self.review.keeps_its_spec && !holds_no_pod;
        let is_denied = is_new && self.policy.max_action() == Action::Deny;
        let would_deny = is_new && !is_denied;
        let (verdict, outcome) =
            if is_denied { ("denied", ReviewOutcome::Denied) } else { ("warned", ReviewOutcome::Allowed) };
        self.state.metrics.limited();
        if would_deny && self.endpoint == Endpoint::Validate {
            self.state.metrics.would_deny(&"limit".into(), self.review.is_dry_run);
        }
        log(&self.review, object, verdict, "", &format!("{}{cause}", trial_prefix(would_deny)));
        let mut response = Response::past_limit(&self.review.uid, cause, is_denied, would_deny);
        if let Some(contact) = self.policy.contact() {
            response.refer_to(contact, would_deny);
        }
        self.reply(response, outcome)
    }

    pub(super) fn reply(&self, mut response: Response<'_>, outcome: ReviewOutcome) -> serde_json::Result<Answer> {
        if self.review.is_probe() {
            response.remark(receipt(self.endpoint, outcome));
            let refused = self.state.cache.refused_kinds();
            if self.endpoint == Endpoint::Validate && !refused.is_empty() {
                response.remark(format!("{REFUSED_KINDS}{}", printable(&refused.join(", "))));
            }
        }
        Ok(Answer { json: response.to_json()?, outcome })
    }
}

fn add<const N: usize>(path: [&str; N], value: Value) -> PatchOperation {
    PatchOperation::Add(AddOperation { path: PointerBuf::from_tokens(path), value })
}

/// The operation that sets the label `key` to `true`; `None` if the object already has the label.
fn label(object: &Object, key: &str) -> Option<PatchOperation> {
    match &object.meta.labels {
        labels if labels.contains(key) => None,
        labels if labels.is_empty() => Some(add(["metadata", "labels"], json!({key: "true"}))),
        _ => Some(add(["metadata", "labels", key], json!("true"))),
    }
}
