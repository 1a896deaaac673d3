//! Writes the answer to an AdmissionReview.

use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use serde::Serialize;

use crate::admission::Mutated;
use crate::check::Violation;
use crate::engine::Finding;
use crate::model::Kind;
use crate::policy::Action;
use crate::text::{Str, clip, listed, printable, sentence};
use crate::work::REVIEW_STEPS;

/// Past 4,096 characters, which other webhooks share, the API server cuts every warning to 256.
const WARNING_BUDGET: usize = 3_500;
/// Kept back from each rule's share, for the line that counts the rest.
const ROOM_FOR_COUNT: usize = 64;
const MAX_FINDING_CHARS: usize = 1_200;
const MAX_CONTACT_CHARS: usize = 400;
/// Further denials are listed without their hints.
const MAX_HINTS: usize = 20;
/// Further denials are only counted.
const MAX_DENIALS: usize = 200;

/// The `response` of an AdmissionReview.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Response<'a> {
    uid: &'a str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    audit_annotations: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct Status {
    code: u16,
    reason: &'static str,
    message: String,
}

/// The prefix of a message in a trial run. It comes first, so that truncation cannot remove it.
pub(super) fn trial_prefix(would_deny: bool) -> &'static str {
    if would_deny { "would be denied: " } else { "" }
}

/// One line that starts with the rule's id. A warning with a control character would be dropped whole.
fn line(finding: &Finding, with_hint: bool) -> String {
    let Violation { message, hint, notes, .. } = &finding.violation;
    let (rule, trial) = (&finding.rule.id, trial_prefix(finding.would_deny));
    let mut text = format!("[{rule}] {trial}{} At {}.", sentence(message), finding.violation.field());
    if with_hint {
        let suggestion = finding.override_hint();
        text += &format!(" Help: {hint}{suggestion}");
        // A suggested override is copied from here, so nothing may follow it.
        if suggestion.is_empty() {
            text = notes.iter().fold(text, |text, note| format!("{} Note: {note}", sentence(&text)));
        }
    }
    clip(&printable(&text), MAX_FINDING_CHARS).into_owned()
}

impl<'a> Response<'a> {
    pub fn allowing(uid: &'a str) -> Self {
        Self { uid, allowed: true, ..Self::default() }
    }

    /// The answer of `/validate` about an object of this kind.
    pub fn judged(uid: &'a str, kind: Kind, findings: &'a [Finding]) -> Self {
        let with = |action: Action| findings.iter().filter(move |finding| finding.action == action);
        let denials = denials(&with(Action::Deny).collect::<Vec<_>>());
        // kubectl drain and the descheduler take 429 as "later". 404 would tell them that the pod is gone.
        let (code, reason) = if kind == Kind::Eviction { (429, "TooManyRequests") } else { (403, "Forbidden") };
        let status = (!denials.is_empty()).then(|| Status { code, reason, message: denials.join("\n") });
        let mut audit_annotations = BTreeMap::new();
        for finding in findings {
            let trial = trial_prefix(finding.would_deny);
            let note =
                || format!("{}: {trial}{}", finding.action.name(), clip(&printable(&finding.violation.message), 400));
            audit_annotations.entry(finding.rule.id.as_str()).or_insert_with(note);
        }
        Self {
            uid,
            allowed: status.is_none(),
            status,
            warnings: warnings(&with(Action::Warn).collect::<Vec<_>>()),
            audit_annotations,
            ..Self::default()
        }
    }

    /// Appends the policy's contact to a denial, or to the warnings if a trial run `would_deny`.
    pub fn refer_to(&mut self, contact: &str, would_deny: bool) {
        let contact = clip(&printable(contact), MAX_CONTACT_CHARS).into_owned();
        match &mut self.status {
            Some(status) => status.message += &format!("\n{contact}"),
            None if would_deny && !self.warnings.is_empty() => self.warnings.push(contact),
            None => {}
        }
    }

    /// Adds a warning that is about no finding.
    pub fn remark(&mut self, text: String) {
        self.warnings.push(text);
    }

    /// Adds that these rules could not be run to their end.
    pub fn say_skipped(&mut self, rules: &[Str]) {
        let named = listed(rules);
        self.warnings.push(format!("[limit] not checked, past the limit of {REVIEW_STEPS} steps of work: {named}."));
        self.audit_annotations.insert("skipped", rules.join(","));
    }

    /// The answer of either route about an object that cannot be judged at all.
    pub fn past_limit(uid: &'a str, cause: &str, is_denied: bool, would_deny: bool) -> Self {
        let trial = trial_prefix(would_deny);
        let message = format!("[limit] {trial}the object cannot be judged: {}.", clip(&printable(cause), 400));
        let mut response = Self { uid, allowed: !is_denied, ..Self::default() };
        response.audit_annotations.insert("limit", message.clone());
        if is_denied {
            response.status = Some(Status { code: 403, reason: "Forbidden", message });
        } else {
            response.warnings.push(message);
        }
        response
    }

    /// The answer of `/mutate`.
    pub fn mutated(uid: &'a str, mutated: &Mutated) -> serde_json::Result<Self> {
        let mut response = Self::allowing(uid);
        response.warnings = mutated.warnings.iter().map(|warning| printable(warning).into_owned()).collect();
        if !mutated.ids.is_empty() {
            response
                .audit_annotations
                .insert(if mutated.is_held_back { "held-back" } else { "mutations" }, mutated.ids.join(","));
        }
        if !mutated.patch.is_empty() {
            response.patch =
                Some(base64::engine::general_purpose::STANDARD.encode(serde_json::to_vec(&mutated.patch)?));
            response.patch_type = Some("JSONPatch");
        }
        Ok(response)
    }

    /// The whole AdmissionReview.
    pub fn to_json(&self) -> serde_json::Result<Vec<u8>> {
        let mut json = Vec::with_capacity(256);
        json.extend(br#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":"#);
        serde_json::to_writer(&mut json, self)?;
        json.push(b'}');
        Ok(json)
    }
}

/// The first `MAX_DENIALS` findings, and after those the first of each rule that is not listed yet.
fn denials(findings: &[&Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    let mut heard: BTreeSet<&str> = BTreeSet::new();
    for (index, finding) in findings.iter().enumerate() {
        let is_first_of_its_kind = heard.insert(&finding.rule.id) || finding.violation.is_unfinished();
        if index < MAX_DENIALS || is_first_of_its_kind {
            lines.push(line(finding, index < MAX_HINTS));
        }
    }
    if let Some(last) = findings.last()
        && lines.len() < findings.len()
    {
        lines.push(format!("[{}] and {} more", last.rule.id, findings.len() - lines.len()));
    }
    lines
}

/// Fits the warnings into the budget. Each rule gets an equal share, and at least its first warning.
fn warnings(findings: &[&Finding]) -> Vec<String> {
    let mut lines = Vec::new();
    if findings.is_empty() {
        return lines;
    }
    let mut findings = findings.to_vec();
    findings.sort_by_key(|finding| (finding.rule.position, !finding.would_deny));
    let by_rule: Vec<&[&Finding]> = findings.chunk_by(|one, next| one.rule.position == next.rule.position).collect();
    let share = WARNING_BUDGET / by_rule.len().max(1);
    for findings in by_rule {
        let mut left = share.saturating_sub(ROOM_FOR_COUNT);
        for (index, finding) in findings.iter().enumerate() {
            let text = line(finding, true);
            let length = text.chars().count();
            if index > 0 && length > left {
                lines.push(format!("[{}] and {} more", finding.rule.id, findings.len() - index));
                break;
            }
            lines.push(clip(&text, left).into_owned());
            left = left.saturating_sub(length);
        }
    }
    lines
}
