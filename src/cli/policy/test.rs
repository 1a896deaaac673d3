//! `berth policy test`

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::Serialize;
use serde_json::json;

use crate::analysis::{RunContext, utc_date};
use crate::cli::Exit;
use crate::cli::args::{Plain, parse_time};
use crate::cli::judging::Run;
use crate::cli::output::{Output, complain};
use crate::cluster::read_snapshots;
use crate::engine::vocabulary;
use crate::input::{Excludes, FileError, FoundFile, display_name, find_files, load_policy, read_text};
use crate::manifest::{ManifestFile, ReadOptions, read_files};
use crate::model::User;
use crate::placement::Cluster;
use crate::policy::testing::{TestCase, TestFile};
use crate::policy::{Action, Policy};
use crate::report::write_json;
use crate::syntax::{Tree, documents};
use crate::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// PolicyTest files, or folders that hold some
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Layers beneath each test's own policies (repeatable)
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// The date for cases that set none [default: today, UTC]
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    now: Option<Timestamp>,
    /// Leave out the files and folders that match (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
}

#[derive(Serialize)]
struct Outcome {
    file: String,
    line: u32,
    test: String,
    name: String,
    passed: bool,
    problems: Vec<String>,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let (files, mut errors) = find_files(&args.paths, &Excludes::new(&args.exclude)?);
    let mut outcomes = Vec::new();
    for found in &files {
        errors.extend(run_file(found, args, &mut outcomes).err());
    }
    let is_empty = outcomes.is_empty() && errors.is_empty();
    errors.extend(args.paths.first().filter(|_| is_empty).map(|path| FileError::new(path, "no test cases found")));
    let failed = outcomes.iter().filter(|outcome| !outcome.passed).count();
    if args.output == Plain::Json {
        write_json(
            &json!({"cases": outcomes, "errors": errors, "summary": {"passed": outcomes.len() - failed, "failed": failed}}),
            out,
        )?;
    } else {
        for Outcome { file, line, test, name, passed, problems } in &outcomes {
            writeln!(
                out,
                "{}",
                printable(&if *passed {
                    format!("ok    {test}: {name}")
                } else {
                    format!("FAIL  {test}: {name} ({file}:{line})")
                })
            )?;
            problems.iter().try_for_each(|problem| writeln!(out, "        {}", printable(problem)))?;
        }
        errors.iter().for_each(|error| complain("error", error));
        writeln!(out, "\n{} passed, {failed} failed", outcomes.len() - failed)?;
    }
    Ok(Exit::of(failed > 0, !errors.is_empty()))
}

fn run_file(FoundFile { path, .. }: &FoundFile, args: &Args, outcomes: &mut Vec<Outcome>) -> Result<(), FileError> {
    let text = read_text(path)?;
    let folder = path.parent().unwrap_or(Path::new(""));
    let beside = |names: &[PathBuf]| names.iter().map(|name| folder.join(name)).collect::<Vec<_>>();
    // The folder also holds the tests' manifests, some of them broken on purpose.
    for document in documents(if text.contains("PolicyTest") || text.contains("cases:") { &text } else { "" }) {
        let (_, tree) = document.map_err(|error| FileError::at(path, error))?;
        let Some(test) = TestFile::read(&tree, &vocabulary()).map_err(|error| FileError::at(path, error))? else {
            continue;
        };
        let policy = load_policy(&[args.policy.clone(), beside(&test.spec.policies)].concat())?;
        let cluster = read_snapshots(&beside(&test.spec.cluster), policy.workload_kinds(), &mut |_, _| {})?;
        for (index, case) in test.spec.cases.iter().enumerate() {
            let written = tree.at(&TestFile::case_path(index));
            let options = ReadOptions {
                namespace: case.namespace.as_deref().unwrap_or("default"),
                custom: policy.workload_kinds(),
            };
            let mut files = read_files(&beside(case.manifest.as_slice()), &Excludes::default(), &options);
            let inline =
                written.and_then(|case| case.get("object")).filter(|object| !object.is_null()).map(Tree::to_json);
            files.extend(
                inline.map(|object| ManifestFile::from_text(Path::new("object"), object.to_string(), &options)),
            );
            let problems = problems(case, &files, &policy, &cluster, args.now.unwrap_or_else(Timestamp::now));
            let (file, line) = (display_name(path), written.map_or(1, |case| case.span.start.line));
            outcomes.push(Outcome {
                file,
                line,
                test: test.metadata.name.clone(),
                name: case.name.clone(),
                passed: problems.is_empty(),
                problems,
            });
        }
    }
    Ok(())
}

fn problems(
    case: &TestCase,
    files: &[ManifestFile],
    policy: &Policy,
    cluster: &Cluster,
    now: Timestamp,
) -> Vec<String> {
    let user = User { username: case.requester.user.clone(), groups: case.requester.groups.clone() };
    let context =
        RunContext { policy, user: &user, today: case.now.as_ref().map_or_else(|| utc_date(now), |date| date.value) };
    let report = Run { context, cluster, files, as_update: case.as_update }.report(false);
    let mut problems: Vec<String> = report.errors.iter().map(FileError::to_string).collect();
    problems
        .extend((report.objects == 0).then(|| "the case has no object: give it a `manifest` or an `object`".into()));
    if !problems.is_empty() {
        return problems;
    }
    for (action, expected) in case.expect.lists() {
        let rows = || report.rows.iter().filter(move |row| row.action == action);
        let found: BTreeSet<&str> = rows().map(|row| row.rule).collect();
        let name = Action::name(action);
        problems.extend(
            expected
                .iter()
                .filter(|rule| !found.contains(rule.as_str()))
                .map(|rule| format!("expected {name}[{rule}], which did not fire")),
        );
        let unexpected = rows().filter(|row| !expected.iter().any(|rule| rule == row.rule));
        problems.extend(unexpected.map(|row| format!("unexpected {name}[{}]: {}", row.rule, row.message)));
    }
    problems
}
