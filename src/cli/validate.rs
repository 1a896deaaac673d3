//! `berth validate`

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use foldhash::HashSet;

use super::Exit;
use super::args::{Deployers, Findings, Manifests, Shared};
use super::output::{self, Output};
use crate::input::{FileError, display_name, read_text, real_path, replace_file};
use crate::project::Project;
use crate::report::{Baseline, Format, Report};
use crate::repository::Sources;
use crate::text::{Str, count, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input [default: the project's folder, or the current one]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Pass even if the files hold no object, as a pre-commit hook needs
    #[arg(long)]
    allow_empty: bool,
    /// Leave out the findings and failed builds that this file records, so that only new ones count
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Count every finding, whatever the project's baseline records
    #[arg(long, conflicts_with_all = ["baseline", "write_baseline"])]
    no_baseline: bool,
    /// Record today's findings and failed builds in this file, and pass
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
    #[command(flatten)]
    findings: Findings,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let project = args.shared.project()?;
    if args.manifests.as_update && !project.as_ref().is_some_and(Project::has_facts) {
        args.shared.require_cluster()?;
    }
    let fail_on = project.as_ref().and_then(|project| project.fail_on);
    let top = [Path::new(".").join(project.as_ref().map_or(Path::new(""), |project| &project.folder))];
    let paths: &[PathBuf] = if args.paths.is_empty() { &top } else { &args.paths };
    let of_project =
        if args.no_baseline { None } else { project.as_ref().and_then(|project| project.baseline.clone()) };
    let path = args.write_baseline.clone().or(args.baseline.clone()).or(of_project);
    let to_read = if args.write_baseline.is_some() { None } else { path.as_deref() };
    let mut baseline = to_read.map(read_baseline).transpose().context("unusable baseline")?;

    let session = args.shared.load_for(project)?;
    // The process ends right after this, sooner than thousands of objects are freed.
    let sources = ManuallyDrop::new(args.manifests.read(paths, &session, Deployers::Followed)?);
    let mut report = session.report(&sources, args.manifests.as_update, args.findings.output == Format::Junit)?;
    let no_objects = if args.allow_empty { None } else { sources.no_objects(paths) };
    if let (Some(path), None) = (&args.write_baseline, &no_objects) {
        baseline = write_baseline(path, &report)?;
    }
    if let Some((baseline, path)) = baseline.zip(path) {
        baseline.apply(&mut report, &path);
    }
    match &session.project {
        Some(project) if is_the_same(paths, &top) => warn_of_idle_clusters(project, &sources),
        // The project's baseline is of all its files.
        Some(_) if args.baseline.is_none() => report.stale.clear(),
        _ => {}
    }
    report.errors.extend(no_objects);
    report.fold_objects();
    args.findings.print(&report, fail_on, out)
}

/// A typo in a name or a path would leave a cluster's facts unused in silence.
fn warn_of_idle_clusters(project: &Project, sources: &Sources) {
    let used: HashSet<&Str> = sources.files.iter().flat_map(|file| &file.destination.clusters).collect();
    for cluster in project.clusters.iter().filter(|cluster| !used.contains(&cluster.name)) {
        let name = quoted(&cluster.name);
        output::warning(format_args!(
            "nothing is judged against the cluster {name}; check its `paths`, or the `cluster` of your `charts`"
        ));
    }
}

fn is_the_same(paths: &[PathBuf], others: &[PathBuf]) -> bool {
    paths.iter().map(|path| real_path(path)).eq(others.iter().map(|path| real_path(path)))
}

pub(super) fn read_baseline(path: &Path) -> Result<Baseline, FileError> {
    Baseline::parse(&read_text(path)?).map_err(|error| FileError::at(path, error))
}

/// `None` if a tool is missing or a file has become unreadable, since the entries for what they hide would be lost.
fn write_baseline(path: &Path, report: &Report) -> anyhow::Result<Option<Baseline>> {
    let name = display_name(path);
    let old = if path.is_file() { read_text(path)? } else { String::new() };
    // The flag takes the next word, which is easily a manifest. A baseline with merge conflicts may be replaced.
    if !Baseline::may_replace(&old) {
        bail!("{name} is not a baseline, and is left as it is; name another file for --write-baseline");
    }
    if report.coverage.lacks_a_tool() && !old.trim().is_empty() {
        bail!("{name} is not written, since a tool is missing: {}", report.coverage.notes(false).join(". "));
    }
    let known_errors = Baseline::parse(&old).map(|old| old.errors).unwrap_or_default();
    if !known_errors.cover_files_of(report, path) {
        output::error(format_args!("{name} is not written, since some input cannot be judged"));
        return Ok(None);
    }
    let baseline = Baseline::of(report, path);
    replace_file(path, &baseline.to_text()).with_context(|| format!("cannot write {name}"))?;
    output::note(format_args!("recorded {} in {name}", describe_recorded(report, &baseline)));
    Ok(Some(baseline))
}

/// "3 findings and 1 error".
pub(super) fn describe_recorded(report: &Report, baseline: &Baseline) -> String {
    let findings = count(report.rows.len(), "finding");
    match baseline.errors.entries().len() {
        0 => findings,
        errors => format!("{findings} and {}", count(errors, "error")),
    }
}
