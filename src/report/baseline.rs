//! The findings that a repository has agreed to live with, so that only new ones count.
//!
//! Users keep the file, so its format and the spelling of its values must not change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::known_errors::{KnownError, KnownErrors};
use super::{Report, Row};
use crate::model::api_group;
use crate::policy::{Action, refuse_duplicates};
use crate::syntax::{FieldPath, Position, SyntaxError, documents, read_strict};
use crate::text::{printable_json, quoted};

const API_VERSION: &str = "berth/v1";
const KIND: &str = "Baseline";

/// How often each entry may be found, and what may fail to be judged.
pub struct Baseline {
    findings: BTreeMap<Entry, u32>,
    pub errors: KnownErrors,
}

/// One offending value of one object. It has no file or line, so it holds when they change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Entry {
    object: Identity,
    rule: String,
    value: String,
    /// The harshest action that it covers. Absent, it covers a denial too.
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<Action>,
    /// In the file only, where the object has the value more than once.
    #[serde(skip_serializing_if = "Option::is_none")]
    count: Option<u32>,
}

/// Without a version, so that an entry outlives a move to a newer API.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Identity {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    namespace: String,
    kind: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    group: String,
    name: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(rename = "apiVersion")]
    _api_version: String,
    #[serde(rename = "kind")]
    _kind: String,
    findings: Option<Vec<Entry>>,
    #[serde(default, rename = "notJudged")]
    not_judged: Vec<KnownError>,
}

impl Entry {
    /// One for each distinct value that a finding blames.
    pub(super) fn all_of(row: &Row) -> Vec<Self> {
        let object = Identity {
            namespace: row.object.namespace.to_string(),
            kind: row.object.kind.to_string(),
            group: api_group(&row.object.api_version).into(),
            name: row.object.name.to_string(),
        };
        let values: BTreeSet<String> =
            row.offending_values.iter().map(|offending| offending.stored_in_baseline(row.value.as_deref())).collect();
        values
            .into_iter()
            .map(|value| Self { object: object.clone(), rule: row.rule.to_string(), value, action: None, count: None })
            .collect()
    }

    fn up_to(self, action: Action) -> Self {
        Self { action: (action < Action::Deny).then_some(action), ..self }
    }

    fn counted(self, count: u32) -> Self {
        Self { count: (count > 1).then_some(count), ..self }
    }
}

/// "host-port-forbidden of Deployment shop/web, for `22/TCP`".
impl fmt::Display for Entry {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Identity { namespace, kind, name, .. } = &self.object;
        let slash = if namespace.is_empty() { "" } else { "/" };
        write!(out, "{} of {kind} {namespace}{slash}{name}, for {}", self.rule, quoted(&self.value))
    }
}

impl Baseline {
    /// The one that covers just the findings and errors of a report, if it is kept at `path`.
    pub fn of(report: &Report, path: &Path) -> Self {
        Self { errors: KnownErrors::of(report, path), ..Self::of_findings(report) }
    }

    /// The one that covers the findings of a report, and no error.
    pub fn of_findings(report: &Report) -> Self {
        let mut counts: BTreeMap<Entry, u32> = BTreeMap::new();
        for row in &report.rows {
            for entry in Entry::all_of(row) {
                *counts.entry(entry.up_to(row.action)).or_default() += 1;
            }
        }
        Self { findings: counts, errors: KnownErrors::read(Vec::new()) }
    }

    /// Anything but a whole baseline is an error, an empty file too.
    pub fn parse(text: &str) -> Result<Self, SyntaxError> {
        let mut documents = documents(text);
        let empty = || SyntaxError::new(Position::START, "the file is empty; write it with --write-baseline");
        let (_, tree) = documents.next().ok_or_else(empty)??;
        if let Some(second) = documents.next() {
            return Err(SyntaxError::new(second?.1.span.start, "a baseline is one document, and this is a second"));
        }
        let at = |key: &str| tree.locate(&FieldPath::of(key)).start;
        for (key, expected) in [("kind", KIND), ("apiVersion", API_VERSION)] {
            if tree.text_at(key) != Some(expected) {
                return Err(SyntaxError::new(at(key), format!("expected `\"{key}\": \"{expected}\"`")));
            }
        }
        refuse_duplicates(&tree)?;
        let File { findings, not_judged, .. } = read_strict(&tree)?;
        let mut counts: BTreeMap<Entry, u32> = BTreeMap::new();
        for mut entry in findings.ok_or_else(|| SyntaxError::new(at("findings"), "`findings` must be a list"))? {
            let more = entry.count.take().unwrap_or(1);
            let action = entry.action.unwrap_or(Action::Deny);
            let count = counts.entry(entry.up_to(action)).or_default();
            *count = count.saturating_add(more);
        }
        Ok(Self { findings: counts, errors: KnownErrors::read(not_judged) })
    }

    /// Whether a file of this text is empty, or is or was a baseline.
    pub fn may_replace(text: &str) -> bool {
        text.trim().is_empty() || text.contains(&format!(r#""kind": "{KIND}""#)) || Self::parse(text).is_ok()
    }

    /// JSON, sorted and with one entry a line, so that a change is easy to review.
    pub fn to_text(&self) -> String {
        let line = |(entry, count): (&Entry, &u32)| format!("\n    {}", json!(entry.clone().counted(*count)));
        let entries = self.findings.iter().map(line).collect::<Vec<String>>().join(",");
        let head = format!("{{\n  \"apiVersion\": \"{API_VERSION}\",\n  \"kind\": \"{KIND}\",");
        let errors: Vec<String> = self.errors.entries().map(|entry| format!("\n    {}", json!(entry))).collect();
        let errors =
            if errors.is_empty() { String::new() } else { format!(",\n  \"notJudged\": [{}\n  ]", errors.join(",")) };
        format!("{head}\n  \"findings\": [{}\n  ]{}\n}}\n", printable_json(&entries), printable_json(&errors))
    }

    /// The mildest entry that is left and covers a value under this action.
    fn covering(&self, value: &Entry, action: Action) -> Option<Entry> {
        let harsh_enough = [Action::Audit, Action::Warn, Action::Deny].into_iter().filter(|other| *other >= action);
        harsh_enough.map(|action| value.clone().up_to(action)).find(|entry| self.findings.get(entry) > Some(&0))
    }

    /// Takes what it covers out of a report, and notes the entries that cover nothing. It is kept at `path`.
    pub fn apply(self, report: &mut Report, path: &Path) {
        self.errors.apply(report, path);
        report.stale = self.drop_findings(report);
    }

    /// Takes the findings that it covers out of a report, and gives the entries that cover nothing.
    pub fn drop_findings(mut self, report: &mut Report) -> Vec<Entry> {
        let before = report.rows.len();
        let mut seen: BTreeSet<Entry> = BTreeSet::new();
        // A run without its tools sees a mistake in the values or the base, and not in the recorded object.
        let is_unbuilt = report.coverage.has_unbuilt();
        let mut in_any_object: BTreeMap<(String, String), Action> = BTreeMap::new();
        for Entry { rule, value, action, .. } in self.findings.keys().filter(|_| is_unbuilt) {
            let harshest = in_any_object.entry((rule.clone(), value.clone())).or_insert(Action::Ignore);
            *harshest = action.unwrap_or(Action::Deny).max(*harshest);
        }
        report.rows.retain(|row| {
            let entries = Entry::all_of(row);
            let covering: Option<Vec<Entry>> = entries.iter().map(|entry| self.covering(entry, row.action)).collect();
            let Some(covering) = covering else {
                let is_known =
                    |entry: &Entry| in_any_object.get(&(entry.rule.clone(), entry.value.clone())) >= Some(&row.action);
                let is_new = !(row.is_of_unbuilt_input && entries.iter().all(is_known));
                // A finding that has grown is new, but its old values are still there.
                seen.extend(entries);
                return is_new;
            };
            for entry in covering {
                self.findings.entry(entry).and_modify(|count| *count -= 1);
            }
            false
        });
        report.baselined += before - report.rows.len();
        if is_unbuilt {
            return Vec::new();
        }
        let stale = self
            .findings
            .into_iter()
            .filter(|(entry, left)| *left > 0 && !seen.contains(&entry.clone().up_to(Action::Deny)));
        stale.map(|(entry, left)| entry.counted(left)).collect()
    }
}
