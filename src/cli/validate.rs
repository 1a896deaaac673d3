//! `berth validate`

use std::mem::ManuallyDrop;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};

use super::Exit;
use super::args::{Findings, Manifests, Shared};
use super::output::{self, Output};
use crate::input::{FileError, display_name, read_text, replace_file};
use crate::report::{Baseline, Format, Report};
use crate::run::no_objects;
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Pass even if the files hold no object, as a pre-commit hook needs
    #[arg(long)]
    allow_empty: bool,
    /// Leave out the findings that this file records, so that only new ones count
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Record today's findings in this file, and pass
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
    if args.manifests.as_update {
        args.shared.require_cluster()?;
    }
    let mut baseline = args.baseline.as_deref().map(read_baseline).transpose().context("unusable baseline")?;
    let session = args.shared.load()?;
    // The process ends right after this, sooner than thousands of objects are freed.
    let files = ManuallyDrop::new(args.manifests.read(&args.paths, &session)?);
    let mut report = session.run(&files, args.manifests.as_update).report(args.findings.output == Format::Junit);
    if !args.allow_empty {
        report.errors.extend(no_objects(&args.paths, &files));
    }
    if let Some(path) = &args.write_baseline {
        baseline = write_baseline(path, &report)?;
    }
    if let Some(baseline) = baseline {
        baseline.apply(&mut report);
    }
    args.findings.print(&report, out)
}

fn read_baseline(path: &Path) -> Result<Baseline, FileError> {
    Baseline::parse(&read_text(path)?).map_err(|error| FileError::at(path, error))
}

/// `None` after errors, since the entries for what could not be read would be lost.
fn write_baseline(path: &Path, report: &Report) -> anyhow::Result<Option<Baseline>> {
    let name = display_name(path);
    if !report.errors.is_empty() {
        output::error(format_args!("{name} is not written, since some input cannot be judged"));
        return Ok(None);
    }
    // The flag takes the next word, which is easily a manifest. A baseline with merge conflicts may be replaced.
    if path.is_file() && !Baseline::may_replace(&read_text(path)?) {
        bail!("{name} is not a baseline, and is left as it is; name another file for --write-baseline");
    }
    let baseline = Baseline::of(&report.rows);
    replace_file(path, &baseline.to_text()).with_context(|| format!("cannot write {name}"))?;
    output::note(format_args!("recorded {} in {name}", count(report.rows.len(), "finding")));
    Ok(Some(baseline))
}
