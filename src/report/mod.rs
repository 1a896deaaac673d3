//! Findings as people and tools read them. Each format has its own file, and escapes users' text in its own way.

pub mod diff;
pub mod drain;
pub mod explain;
mod github;
mod junit;
pub mod rules;
mod sarif;
mod table;
pub mod text;

use std::io::{self, Write};
use std::path::Path;

use serde::Serialize;
use serde_json::json;

pub use table::write_table;

use crate::engine::Finding;
use crate::input::FileError;
use crate::manifest::Location;
use crate::model::Reference;
use crate::policy::Action;
use crate::rules::Skipped;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Junit,
    Github,
}

/// A finding, with the object and the place that it is about.
#[derive(Clone, Debug)]
pub struct Row {
    pub rule: &'static str,
    pub action: Action,
    pub message: String,
    pub hint: String,
    pub object: Reference,
    pub field: String,
    /// The offending value, which tells findings of one rule apart.
    pub value: String,
    pub location: Option<Box<Location>>,
}

#[derive(Default)]
pub struct Report {
    pub rows: Vec<Row>,
    pub errors: Vec<FileError>,
    pub skipped: Skipped,
    pub objects: usize,
    /// The objects without a denial or a warning, each with its file. Only JUnit lists them.
    pub clean: Vec<(String, Reference)>,
    pub other_files: usize,
    pub templates: usize,
}

impl Row {
    pub fn new(finding: Finding, object: Reference, location: Option<Location>) -> Self {
        let Finding { rule, action, violation, .. } = finding;
        let field = violation.places.first().map(|place| place.path.to_string()).unwrap_or_default();
        let (message, hint, value) = (violation.message, violation.hint, violation.value);
        Self { rule: rule.id, action, message, hint, object, field, value, location: location.map(Box::new) }
    }

    /// The message with its object and hint, for formats that have one text for all.
    fn full_text(&self) -> String {
        let template = self.location.as_ref().and_then(|at| at.template.as_ref()).map(|name| format!(" (from {name})"));
        format!(
            "{}{}: {}. Help: {}",
            self.object,
            template.unwrap_or_default(),
            self.message.trim_end_matches('.'),
            self.hint
        )
    }
}

impl Serialize for Row {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let at = self.location.as_deref();
        let mut row = json!({
            "rule": self.rule, "action": self.action, "message": self.message, "hint": self.hint,
            "object": self.object, "field": self.field, "file": at.map(|at| &at.file),
            "line": at.map(|at| at.span.start.line), "column": at.map(|at| at.span.start.column),
        });
        if let Some(template) = at.and_then(|at| at.template.as_ref()) {
            row["template"] = json!(template);
        }
        if let Some([_, others @ ..]) = at.map(|at| &at.marks[..]).filter(|marks| marks.len() > 1) {
            let related = others
                .iter()
                .map(|(span, label)| json!({"line": span.start.line, "column": span.start.column, "label": label}));
            row["related"] = related.collect();
        }
        row.serialize(out)
    }
}

impl Report {
    pub fn count(&self, action: Action) -> usize {
        self.rows.iter().filter(|row| row.action == action).count()
    }

    /// Audit findings appear in JSON only.
    fn shown(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.action >= Action::Warn)
    }

    pub fn write(&self, format: Format, fail_on: Action, colour: bool, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, colour, out),
            Format::Json => self.write_json(out),
            Format::Sarif => write_json(&sarif::log(self, &Repository::find()), out),
            Format::Junit => junit::write(self, fail_on, out),
            Format::Github => github::write(self, &Repository::find(), out),
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct Json<'a> {
            findings: &'a [Row],
            errors: &'a [FileError],
            skipped: Vec<serde_json::Value>,
            summary: serde_json::Value,
            #[serde(rename = "skippedFiles")]
            skipped_files: serde_json::Value,
        }
        let (deny, warn, audit) = (self.count(Action::Deny), self.count(Action::Warn), self.count(Action::Audit));
        let json = Json {
            findings: &self.rows,
            errors: &self.errors,
            skipped: self.skipped.iter().map(|(rule, reason)| json!({"rule": rule, "reason": reason})).collect(),
            summary: json!({"objects": self.objects, "deny": deny, "warn": warn, "audit": audit}),
            skipped_files: json!({"notManifests": self.other_files, "templates": self.templates}),
        };
        write_json(&json, out)
    }
}

pub fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    let json = serde_json::to_string_pretty(value)?;
    writeln!(out, "{}", crate::text::printable_json(&json))
}

/// Code hosts want paths from the top of the repository, wherever the command ran.
struct Repository {
    current: std::path::PathBuf,
}

impl Repository {
    fn find() -> Self {
        Self { current: std::env::current_dir().unwrap_or_default() }
    }

    fn relative(&self, file: &str) -> String {
        let Ok(absolute) = self.current.join(file).canonicalize() else { return file.into() };
        let root = absolute.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(&self.current);
        absolute.strip_prefix(root).unwrap_or(Path::new(file)).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}
