//! Findings as people and tools read them. Each format has its own file, and escapes users' text in its own way.

pub mod diff;
pub mod drain;
pub mod explain;
mod github;
mod junit;
mod row;
pub mod rules;
mod sarif;
mod table;
pub mod text;
pub mod what_if;

use std::io::{self, Write};
use std::path::Path;

pub use row::Row;
use serde::Serialize;
use serde_json::json;
pub use table::{write_table, write_wrapped};

use crate::analysis::audit::Audit;
use crate::check::{Missing, Skipped};
use crate::input::FileError;
use crate::model::Reference;
use crate::policy::Action;

/// The formats of a report on findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Sarif,
    Junit,
    Github,
}

/// All that a run has to say.
#[derive(Default)]
pub struct Report {
    pub rows: Vec<Row>,
    pub errors: Vec<FileError>,
    pub skipped: Skipped,
    pub objects: usize,
    /// The objects without a denial or a warning, each with its file. Only JUnit lists them.
    pub clean: Vec<(String, Reference)>,
    /// How many files were passed over as holding no Kubernetes object.
    pub other_files: usize,
    /// How many were passed over as unrendered templates.
    pub templates: usize,
}

impl From<Audit> for Report {
    fn from(audit: Audit) -> Self {
        let mut report = Self { objects: audit.objects.len(), skipped: audit.skipped, ..Self::default() };
        for ((_, object), findings) in audit.objects {
            let rows: Vec<Row> = findings.into_iter().map(|finding| Row::new(finding, object.clone(), None)).collect();
            if !rows.iter().any(Row::is_shown) {
                report.clean.push(("cluster".into(), object));
            }
            report.rows.extend(rows);
        }
        report
    }
}

impl Report {
    /// Appends the report on other files.
    pub fn merge(&mut self, other: Self) {
        self.rows.extend(other.rows);
        self.errors.extend(other.errors);
        self.skipped.merge(&other.skipped);
        self.objects += other.objects;
        self.clean.extend(other.clean);
        self.other_files += other.other_files;
        self.templates += other.templates;
    }

    fn count(&self, action: Action) -> usize {
        self.rows.iter().filter(|row| row.action == action).count()
    }

    /// Rule ids, each with a fact that it missed, in the order of the rules.
    fn skipped_rules(&self) -> impl Iterator<Item = (&'static str, Missing)> {
        crate::rules::all().flat_map(|rule| self.skipped.of(rule.id).into_iter().map(|missing| (rule.id, missing)))
    }

    fn shown(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.is_shown())
    }

    /// JUnit counts the findings at or above `fail_on` as failures.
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
        let [deny, warn, audit] = [Action::Deny, Action::Warn, Action::Audit].map(|action| self.count(action));
        let skipped = self.skipped_rules().map(|(rule, missing)| json!({"rule": rule, "reason": missing.to_string()}));
        let json = Json {
            findings: &self.rows,
            errors: &self.errors,
            skipped: skipped.collect(),
            summary: json!({"objects": self.objects, "deny": deny, "warn": warn, "audit": audit}),
            skipped_files: json!({"notManifests": self.other_files, "templates": self.templates}),
        };
        write_json(&json, out)
    }
}

/// Writes indented JSON that is safe for a terminal.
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
