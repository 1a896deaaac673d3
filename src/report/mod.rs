//! Findings as people and tools read them. Each format has its own file, and escapes users' text in its own way.

mod audit;
mod baseline;
mod coverage;
pub mod diff;
pub mod drain;
pub mod explain;
mod github;
mod gitlab;
mod groups;
mod junit;
mod known_errors;
mod markdown;
pub mod plan;
mod pools;
mod repeats;
mod row;
pub mod rules;
mod sarif;
mod screen;
pub mod text;
pub mod what_if;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::Path;

pub use baseline::Baseline;
pub use coverage::Coverage;
use foldhash::{HashMap, HashSet};
pub use groups::GroupBy;
pub use row::Row;
pub use screen::{Look, Paragraph, Screen, TableRow, Tone, wrap};
use serde::Serialize;
use serde_json::json;

use crate::analysis::audit::Audit;
use crate::check::{Missing, Skipped};
use crate::input::{FileError, repository_of};
use crate::model::Reference;
use crate::policy::{Action, Registry};
use crate::templating::BuildKind;
use crate::text::{Str, count, listed};

/// More stale entries than this are counted instead of named.
const MAX_NAMED_ENTRIES: usize = 10;

/// Code hosts take no finding without a path, so one that has no file goes to the repository as a whole.
const NO_FILE: &str = ".";

/// The formats of a report on findings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Sarif,
    Junit,
    Github,
    Gitlab,
}

/// All that a run has to say.
#[derive(Default)]
pub struct Report {
    /// It is about the objects of a cluster, which have no lines to show.
    pub is_audit: bool,
    /// Those of the policies that it was judged under.
    pub rules: Registry,
    pub rows: Vec<Row>,
    pub grouped_by: Option<GroupBy>,
    /// Of files. Those of builds are in `coverage`.
    pub errors: Vec<FileError>,
    pub skipped: Skipped,
    pub objects: usize,
    /// The objects without a denial or a warning, each with its file. Only JUnit lists them.
    pub clean: Vec<(String, Reference)>,
    /// How many files were passed over as holding no Kubernetes object.
    pub other_files: usize,
    /// The files that are unrendered templates, whole or in part.
    pub templates: Vec<String>,
    pub encrypted: Vec<String>,
    /// The files that cannot be parsed, and are no manifests.
    pub broken: Vec<String>,
    pub coverage: Coverage,
    /// By `apiVersion` and `kind`, how many custom resources had nothing to judge.
    pub unjudged: BTreeMap<(Str, Str), usize>,
    /// The objects that may harm running workloads in a way that only `plan` can judge.
    pub needs_plan: BTreeSet<Reference>,
    /// How many findings a baseline has taken out of `rows`.
    pub baselined: usize,
    /// The errors that a baseline has taken out of `errors`.
    pub known_errors: Vec<FileError>,
    /// The builds that work, though the baseline records them as failing.
    pub mended: Vec<String>,
    /// The entries of the baseline that match no finding.
    pub stale: Vec<baseline::Entry>,
}

impl From<Audit> for Report {
    fn from(audit: Audit) -> Self {
        let Audit { objects, skipped, rules } = audit;
        let mut report = Self { is_audit: true, objects: objects.len(), skipped, rules, ..Self::default() };
        for ((_, object), findings) in objects {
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
        self.rules.merge(&other.rules);
        self.rows.extend(other.rows);
        self.errors.extend(other.errors);
        self.skipped.merge(&other.skipped);
        self.objects += other.objects;
        self.clean.extend(other.clean);
        self.other_files += other.other_files;
        self.templates.extend(other.templates);
        self.encrypted.extend(other.encrypted);
        self.broken.extend(other.broken);
        self.needs_plan.extend(other.needs_plan);
        for (kind, objects) in other.unjudged {
            *self.unjudged.entry(kind).or_default() += objects;
        }
    }

    /// The errors of files and of builds, each once.
    pub fn all_errors(&self) -> Vec<FileError> {
        [self.errors.clone(), self.coverage.errors()].concat()
    }

    /// What there is to say of the entries of the baseline that match no finding.
    fn baseline_notes(&self) -> Vec<String> {
        let named = self.stale.iter().take(MAX_NAMED_ENTRIES);
        let mut notes: Vec<String> = named.map(|entry| format!("stale in the baseline: {entry}")).collect();
        if let Some(more @ 1..) = self.stale.len().checked_sub(MAX_NAMED_ENTRIES) {
            notes.push(format!("stale in the baseline: {}; `-o json` lists all", count(more, "more value")));
        }
        if !self.mended.is_empty() {
            notes.push(format!("stale in the baseline: the failed build of {}", listed(&self.mended)));
        }
        if !notes.is_empty() {
            notes.push("if this run had all files and facts, --write-baseline can drop what is stale".into());
        }
        notes
    }

    fn count(&self, action: Action) -> usize {
        self.rows.iter().filter(|row| row.action == action).count()
    }

    /// Rule ids, each with a fact that it missed, in the order of the rules.
    fn skipped_rules(&self) -> impl Iterator<Item = (&str, Missing)> {
        self.rules.ids().flat_map(|rule| self.skipped.of(rule).into_iter().map(move |missing| (rule, missing)))
    }

    fn shown(&self) -> impl Iterator<Item = &Row> {
        self.rows.iter().filter(|row| row.is_shown())
    }

    /// JUnit counts the findings at or above `fail_on` as failures.
    pub fn write(&self, format: Format, fail_on: Action, look: Look, out: &mut dyn Write) -> io::Result<()> {
        match format {
            Format::Text => text::write(self, fail_on, &mut Screen::new(out, look)),
            Format::Json => self.write_json(out),
            Format::Markdown => markdown::write(self, fail_on, look.verbose, out),
            Format::Sarif => write_json(&sarif::log(self, &Repository::find()), out),
            Format::Junit => junit::write(self, fail_on, out),
            Format::Github => github::write(self, &Repository::find(), out),
            Format::Gitlab => write_json(&gitlab::issues(self, &Repository::find()), out),
        }
    }

    fn write_json(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Json<'a> {
            findings: &'a [Row],
            #[serde(skip_serializing_if = "Option::is_none")]
            groups: Option<Vec<groups::Group<'a>>>,
            errors: &'a [FileError],
            skipped: Vec<serde_json::Value>,
            summary: serde_json::Value,
            skipped_files: serde_json::Value,
            unbuilt: serde_json::Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            coverage: Option<serde_json::Value>,
            unjudged: Vec<serde_json::Value>,
            stale_baseline: &'a [baseline::Entry],
            #[serde(skip_serializing_if = "BTreeSet::is_empty")]
            needs_plan: &'a BTreeSet<Reference>,
        }
        let [deny, warn, audit] = [Action::Deny, Action::Warn, Action::Audit].map(|action| self.count(action));
        let skipped = self.skipped_rules().map(|(rule, missing)| json!({"rule": rule, "reason": missing.to_string()}));
        let unjudged = self
            .unjudged
            .iter()
            .map(|((version, kind), count)| json!({"apiVersion": version, "kind": kind, "count": count}));
        let summary = json!({
            "objects": self.objects,
            "deny": deny,
            "warn": warn,
            "audit": audit,
            "baselined": self.baselined,
        });
        let json = Json {
            findings: &self.rows,
            groups: self.grouped_by.is_some().then(|| self.groups()),
            errors: &self.all_errors(),
            skipped: skipped.collect(),
            summary,
            skipped_files: json!({
                "notManifests": self.other_files,
                "templates": self.templates.len(),
                "encrypted": self.encrypted.len(),
                "broken": self.broken.len(),
            }),
            unbuilt: json!({
                "charts": self.coverage.unbuilt(BuildKind::Chart),
                "kustomizations": self.coverage.unbuilt(BuildKind::Kustomization),
            }),
            coverage: (!self.is_audit).then(|| self.coverage.to_json()),
            unjudged: unjudged.collect(),
            stale_baseline: &self.stale,
            needs_plan: &self.needs_plan,
        };
        write_json(&json, out)
    }
}

/// What a table calls each workload: `shop/web`, with its kind only where another has the same name.
fn short_names<'r>(objects: Vec<&'r Reference>) -> impl Fn(&Reference) -> String + use<'r> {
    let mut kinds: HashMap<(&str, &str), HashSet<&str>> = HashMap::default();
    for object in objects {
        kinds.entry((&object.namespace, &object.name)).or_default().insert(&object.kind);
    }
    move |Reference { kind, namespace, name, .. }| match kinds.get(&(namespace.as_str(), name.as_str())) {
        _ if namespace.is_empty() => format!("{kind} {name}"),
        Some(kinds) if kinds.len() > 1 => format!("{namespace}/{name} ({kind})"),
        _ => format!("{namespace}/{name}"),
    }
}

/// Writes indented JSON that is safe for a terminal.
pub fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    serde_json::to_writer_pretty(PrintableJson(out), value)?;
    writeln!(out)
}

/// Escapes JSON on its way out, since a report can be larger than the memory. serde_json writes whole characters.
struct PrintableJson<'a>(&'a mut dyn Write);

impl Write for PrintableJson<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(crate::text::printable_json(&String::from_utf8_lossy(bytes)).as_bytes())?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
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
        let root = repository_of(&absolute).unwrap_or(&self.current);
        absolute.strip_prefix(root).unwrap_or(Path::new(file)).to_string_lossy().replace(std::path::MAIN_SEPARATOR, "/")
    }
}
