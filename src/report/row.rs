//! One finding, ready for any format.

use std::path::{Path, PathBuf};

use serde::Serialize;
use serde_json::{Value, json};

use crate::check::{OffendingValue, Violation};
use crate::engine::Finding;
use crate::manifest::{Location, Mark};
use crate::model::Reference;
use crate::policy::Action;
use crate::rules::CHANGE_RULE;
use crate::syntax::FieldPath;
use crate::text::{Str, listed, sentence};

/// A finding, with the object and the place that it is about.
#[derive(Clone, Debug)]
pub struct Row {
    pub rule: Str,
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
    /// The project's name for the cluster that it was judged against.
    pub cluster: Option<Str>,
    /// What `--group-by` files it under.
    pub(super) group: Option<Str>,
    /// Where its object is deployed, if the same files are deployed more than once.
    pub environments: Vec<Str>,
    /// Its file would have gone into a build, had that been run.
    pub is_of_unbuilt_input: bool,
    /// Tells the file or the build of its object from all others.
    pub origin: PathBuf,
    /// The other objects that have the same finding at the same line.
    pub(super) also_in: Vec<Reference>,
}

impl Row {
    pub fn new(finding: Finding, object: Reference, location: Option<Location>) -> Self {
        let override_hint = finding.override_hint();
        let Finding { rule, action, mut violation, pod, would_deny, .. } = finding;
        if would_deny {
            violation.message += " (would be denied)";
        }
        let row = Self::of_violation(rule.id.clone(), action, violation, object);
        Self { pod, would_deny, override_hint, location: location.map(Box::new), ..row }
    }

    fn of_violation(rule: Str, action: Action, violation: Violation, object: Reference) -> Self {
        Self {
            rule,
            action,
            object,
            pod: None,
            field: violation.field(),
            would_deny: false,
            message: violation.message,
            hint: violation.hint,
            override_hint: String::new(),
            notes: violation.notes,
            offending_values: violation.fingerprint.offending_values,
            value: violation.value,
            restates: violation.restates,
            location: None,
            cluster: None,
            group: None,
            environments: Vec::new(),
            is_of_unbuilt_input: false,
            origin: PathBuf::new(),
            also_in: Vec::new(),
        }
    }

    /// What a plan says of a workload, under the rule that says the same at admission.
    pub(super) fn of_plan(object: Reference, is_unknown: bool, message: String, hint: String) -> Self {
        let action = if is_unknown { Action::Warn } else { Action::Deny };
        let violation = Violation::new(OffendingValue::Object.into(), FieldPath::default(), message);
        Self::of_violation(CHANGE_RULE.id.into(), action, Violation { hint, ..violation }, object)
    }

    /// " (web.yaml:12)", or nothing.
    pub(super) fn place(&self) -> String {
        self.location.as_ref().map(|at| format!(" ({}:{})", at.file, at.span.start.line)).unwrap_or_default()
    }

    /// The namespace of its object, which for a Namespace is its name.
    pub(super) fn scope(&self) -> &str {
        if self.object.namespace.is_empty() { &self.object.name } else { &self.object.namespace }
    }

    /// Audit findings appear only in JSON and in `policy diff`.
    pub fn is_shown(&self) -> bool {
        self.action >= Action::Warn
    }

    /// Whether it adds nothing to the finding before it.
    pub(super) fn restates(&self, cause: &Self) -> bool {
        self.restates == Some(&cause.rule)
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
        let notes: String =
            self.spread().iter().chain(&self.notes).map(|note| format!(" Note: {}", sentence(note))).collect();
        format!("{}{source}: {}{notes} Help: {}", self.object, sentence(&self.message), self.full_hint())
    }

    /// In which environments and other objects it was found, where that is news.
    pub(super) fn spread(&self) -> Option<String> {
        let is_in_sight = |name: &Str| {
            *name == self.object.name
                || self.build().is_some_and(|build| Path::new(build).with_file_name("").ends_with(name))
        };
        let environments = match self.environments.as_slice() {
            [] => None,
            [only] if self.cluster.is_none() && (only == "." || is_in_sight(only)) => None,
            names => Some(format!("deployed to {}", listed(names))),
        };
        let objects = (!self.also_in.is_empty()).then(|| format!("the same in {}", listed(&self.also_in)));
        let parts: Vec<String> = environments.into_iter().chain(objects).collect();
        (!parts.is_empty()).then(|| parts.join("; "))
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
        if let Some(cluster) = &self.cluster {
            row["cluster"] = json!(cluster);
        }
        if let Some(group) = &self.group {
            row["group"] = json!(group);
        }
        if !self.environments.is_empty() {
            row["environments"] = json!(self.environments);
        }
        if !self.also_in.is_empty() {
            row["alsoIn"] = json!(self.also_in);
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
