//! A GitLab Code Quality report, which annotates the lines of a merge request.

use foldhash::HashMap;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::baseline::Entry;
use super::{NO_FILE, Report, Repository};
use crate::policy::Action;
use crate::text::printable;

pub(super) fn issues(report: &Report, repository: &Repository) -> Value {
    let mut fingerprints = Fingerprints::default();
    let mut issues = Vec::new();
    for row in report.shown() {
        let at = row.location.as_deref().filter(|at| at.is_a_file);
        let (path, line) = at.map_or((NO_FILE.into(), 1), |at| (repository.relative(&at.file), at.span.start.line));
        issues.push(json!({
            "description": printable(&row.full_text()),
            "check_name": row.rule,
            "fingerprint": fingerprints.next(json!([path, Entry::all_of(row)])),
            "severity": if row.action == Action::Deny { "major" } else { "minor" },
            "location": {"path": path, "lines": {"begin": line}},
        }));
    }
    for error in &report.all_errors() {
        let (path, line) =
            if error.is_in_a_file() { (repository.relative(&error.file), error.line) } else { (NO_FILE.into(), None) };
        issues.push(json!({
            "description": printable(&error.message),
            "check_name": "unreadable",
            "fingerprint": fingerprints.next(json!([path, error.message])),
            "severity": "critical",
            "location": {"path": path, "lines": {"begin": line.unwrap_or(1)}},
        }));
    }
    issues.into()
}

/// GitLab tells new issues from old ones by these, so no line goes into them. It shows one issue for each.
#[derive(Default)]
struct Fingerprints(HashMap<String, usize>);

impl Fingerprints {
    fn next(&mut self, identity: Value) -> String {
        let identity = identity.to_string();
        let repeats = self.0.entry(identity.clone()).or_default();
        *repeats += 1;
        let hash = digest(&SHA256, format!("{identity}{repeats}").as_bytes());
        hash.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
    }
}
