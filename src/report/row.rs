//! One finding, ready for any format.

use serde::Serialize;
use serde_json::{Value, json};

use crate::check::OffendingValue;
use crate::engine::Finding;
use crate::manifest::{Location, Mark};
use crate::model::Reference;
use crate::policy::Action;
use crate::text::sentence;

/// A finding, with the object and the place that it is about.
#[derive(Clone, Debug)]
pub struct Row {
    pub rule: &'static str,
    pub action: Action,
    /// Only `maxAction` keeps it from being a denial.
    would_deny: bool,
    pub message: String,
    pub hint: String,
    /// What follows the hint where an override is suggested.
    pub(super) override_hint: String,
    pub notes: Vec<String>,
    pub object: Reference,
    /// Which of the object's pod templates it is about.
    pub pod: Option<usize>,
    pub field: String,
    /// What tells findings of one rule apart.
    pub offending_values: Vec<OffendingValue>,
    /// The value at the field, if the fingerprint holds only its path.
    pub(super) value: Option<String>,
    restates: Option<&'static str>,
    /// `None` for an object of the cluster.
    pub location: Option<Box<Location>>,
}

impl Row {
    pub fn new(finding: Finding, object: Reference, location: Option<Location>) -> Self {
        let override_hint = finding.override_hint();
        let Finding { rule, action, violation, pod, would_deny, .. } = finding;
        Self {
            rule: rule.id,
            action,
            object,
            pod,
            field: violation.field(),
            would_deny,
            message: if would_deny { violation.message + " (would be denied)" } else { violation.message },
            hint: violation.hint,
            override_hint,
            notes: violation.notes,
            offending_values: violation.fingerprint.offending_values,
            value: violation.value,
            restates: violation.restates,
            location: location.map(Box::new),
        }
    }

    /// Audit findings appear only in JSON and in `policy diff`.
    pub fn is_shown(&self) -> bool {
        self.action >= Action::Warn
    }

    /// Whether it adds nothing to the finding before it.
    pub(super) fn restates(&self, cause: &Self) -> bool {
        self.restates == Some(cause.rule)
            && self.action <= cause.action
            && (&self.object, self.pod) == (&cause.object, cause.pod)
    }

    /// The chart template that its document came from.
    pub(super) fn template(&self) -> Option<&str> {
        self.location.as_ref()?.template.as_deref()
    }

    /// The `Chart.yaml` or the kustomization of the build that made its object.
    pub(super) fn build(&self) -> Option<&str> {
        let rendered = self.location.as_ref()?.rendered.as_ref()?;
        rendered.is_a_file.then_some(&rendered.file)
    }

    /// What its object was made from, as far as that is known.
    pub(super) fn made_from(&self) -> Option<&str> {
        self.template().or(self.build())
    }

    /// The message with its object and hint, for formats that have one text for all.
    pub(super) fn full_text(&self) -> String {
        let source = self.made_from().map(|name| format!(" (from {name})")).unwrap_or_default();
        let notes: String = self.notes.iter().map(|note| format!(" Note: {}", sentence(note))).collect();
        format!("{}{source}: {}{notes} Help: {}", self.object, sentence(&self.message), self.full_hint())
    }

    pub(super) fn full_hint(&self) -> String {
        format!("{}{}", self.hint, self.override_hint)
    }
}

impl Serialize for Row {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let at = self.location.as_deref();
        let mut row = json!({
            "rule": self.rule,
            "action": self.action,
            "message": self.message,
            "hint": self.full_hint(),
            "notes": self.notes,
            "object": self.object,
            "field": self.field,
            "file": at.map(|at| &at.file),
            "line": at.map(|at| at.span.start.line),
            "column": at.map(|at| at.span.start.column),
        });
        if self.would_deny {
            row["wouldDeny"] = json!(true);
        }
        if let Some(template) = self.template() {
            row["template"] = json!(template);
        }
        if let Some(build) = self.build() {
            row["build"] = json!(build);
        }
        let related: Vec<Value> = at.into_iter().flat_map(Location::other_marks).map(mark_json).collect();
        if !related.is_empty() {
            row["related"] = related.into();
        }
        row.serialize(out)
    }
}

fn mark_json((file, mark): (&str, &Mark)) -> Value {
    json!({"file": file, "line": mark.span.start.line, "column": mark.span.start.column, "label": mark.label})
}
