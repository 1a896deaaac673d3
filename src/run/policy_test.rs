//! Runs the cases of PolicyTest files.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;

use super::Run;
use crate::engine::{RunContext, utc_date};
use crate::index::Cluster;
use crate::input::{Bounds, Excludes, FileError, display_name, find_files, is_shipped, load_policy, read_text};
use crate::load::read_snapshots;
use crate::manifest::{ManifestFile, ReadOptions};
use crate::model::User;
use crate::policy::{Expect, Policy, TestCase, TestFile};
use crate::report::Row;
use crate::repository::{self, Query};
use crate::syntax::{Tree, documents};
use crate::templating::{DEFAULT_TIMEOUT_SECONDS, Overrides, Rendering};
use crate::text::quoted;

/// Finds and runs policy tests.
pub struct PolicyTests<'a> {
    /// The policy layers beneath each test's own.
    pub layers: &'a [PathBuf],
    pub rendering: Rendering,
    /// For cases that set no date.
    pub now: Timestamp,
}

/// What became of a run of policy tests.
#[derive(Default)]
pub struct TestResults {
    pub cases: Vec<CaseResult>,
    /// The files that could not be run.
    pub errors: Vec<FileError>,
}

/// What became of one case.
#[derive(Serialize)]
pub struct CaseResult {
    pub file: String,
    pub line: u32,
    pub test: String,
    pub name: String,
    pub passed: bool,
    pub problems: Vec<String>,
}

/// What the cases of one test are judged with.
struct Fixture<'a> {
    /// Paths in the test are relative to this.
    folder: &'a Path,
    policy: Policy,
    cluster: Cluster,
}

impl PolicyTests<'_> {
    /// Finding no case at all is an error, so that a wrong path cannot pass.
    pub fn run(&self, paths: &[PathBuf], excludes: &Excludes) -> TestResults {
        let (files, errors) = find_files(paths, excludes);
        let mut results = TestResults { cases: Vec::new(), errors };
        let bounds = Bounds::of(paths);
        for file in &files {
            if let Err(error) = self.run_file(&file.path, &bounds, &mut results.cases) {
                results.errors.push(error);
            }
        }
        if let Some(path) = paths.first()
            && results.cases.is_empty()
            && results.errors.is_empty()
        {
            results.errors.push(FileError::new(path, "no test cases found"));
        }
        results
    }

    fn run_file(&self, path: &Path, bounds: &Bounds, results: &mut Vec<CaseResult>) -> Result<(), FileError> {
        let text = read_text(path)?;
        // The folder also holds the tests' manifests, some of them broken on purpose.
        if !text.contains("PolicyTest") && !text.contains("cases:") {
            return Ok(());
        }
        for document in documents(&text) {
            let (_, tree) = document.map_err(|error| FileError::at(path, error))?;
            let test = TestFile::read(&tree).map_err(|error| FileError::at(path, error))?;
            let Some(test) = test else { continue };
            let folder = path.parent().unwrap_or(Path::new(""));
            let manifests = test.spec.cases.iter().flat_map(|case| &case.manifest);
            let mut named = test.spec.policies.iter().chain(&test.spec.cluster).chain(manifests);
            if let Some(name) = named.find(|name| !bounds.allow_reference(&folder.join(name))) {
                let name = quoted(name.display());
                return Err(FileError::new(path, format!("{name} is outside the repository and the named paths")));
            }
            let fixture = self.fixture(&test, folder)?;
            test.check_ids(&fixture.policy.rules, &tree).map_err(|error| FileError::at(path, error))?;
            for (index, case) in test.spec.cases.iter().enumerate() {
                let written = tree.at(&TestFile::case_path(index));
                let problems = self.run_case(case, written, &fixture);
                results.push(CaseResult {
                    file: display_name(path),
                    line: written.map_or(1, |case| case.span.start.line),
                    test: test.metadata.name.clone(),
                    name: case.name.clone(),
                    passed: problems.is_empty(),
                    problems,
                });
            }
        }
        Ok(())
    }

    fn fixture<'f>(&self, test: &TestFile, folder: &'f Path) -> Result<Fixture<'f>, FileError> {
        let policy = load_policy(&[self.layers, &beside(folder, &test.spec.policies)].concat())?;
        let loaded = read_snapshots(
            &beside(folder, &test.spec.cluster),
            &Excludes::default(),
            policy.workload_kinds(),
            &mut |_, _| {},
        )?;
        Ok(Fixture { folder, policy, cluster: loaded.cluster })
    }

    /// Gives the ways in which the case fails. `written` is its own part of the file.
    fn run_case(&self, case: &TestCase, written: Option<&Tree>, fixture: &Fixture<'_>) -> Vec<String> {
        let Fixture { folder, policy, cluster } = fixture;
        let options =
            ReadOptions { namespace: case.namespace.as_deref().unwrap_or("default"), custom: policy.workload_kinds() };
        let paths = beside(folder, case.manifest.as_slice());
        let mut sources = repository::read(&Query {
            paths: &paths,
            excludes: &Excludes::default(),
            options,
            rendering: self.rendering,
            timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
            overrides: &Overrides::default(),
            project: None,
            follows: false,
            version_of: &|_| cluster.features.version(),
        });
        if let Some(inline) = written.and_then(|case| case.get("object")).filter(|object| !object.is_null()) {
            sources.files.push(ManifestFile::from_text(Path::new("object"), inline.to_json().to_string(), &options));
        }
        let user = User { username: case.requester.user.clone(), groups: case.requester.groups.clone() };
        let today = case.now.as_ref().map_or_else(|| utc_date(self.now), |date| date.value);
        let context = RunContext { policy, user: &user, now: self.now, today };
        let report = Run::new(context, cluster, &sources.files, case.as_update).report(false);

        let mut problems: Vec<String> = sources.errors().iter().map(FileError::to_string).collect();
        if report.objects == 0 {
            problems.push("the case has no object: give it a `manifest` or an `object`".into());
        }
        if problems.is_empty() { differences(&case.expect, &report.rows) } else { problems }
    }
}

fn beside(folder: &Path, names: &[PathBuf]) -> Vec<PathBuf> {
    names.iter().map(|name| if is_shipped(name) { name.clone() } else { folder.join(name) }).collect()
}

fn differences(expect: &Expect, rows: &[Row]) -> Vec<String> {
    let mut differences = Vec::new();
    for (action, expected) in expect.lists() {
        let found: Vec<&Row> = rows.iter().filter(|row| row.action == action).collect();
        let action = action.name();
        for rule in expected {
            if !found.iter().any(|row| row.rule == rule) {
                differences.push(format!("expected {action}[{rule}], which did not fire"));
            }
        }
        for row in found {
            if !expected.iter().any(|rule| *rule == row.rule) {
                differences.push(format!("unexpected {action}[{}]: {}", row.rule, row.message));
            }
        }
    }
    differences
}
