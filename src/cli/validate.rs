//! `berth validate`

use std::mem::ManuallyDrop;
use std::path::PathBuf;

use super::Exit;
use super::args::{Findings, Manifests, Shared};
use super::output::Output;
use crate::report::Format;
use crate::run::no_objects;

#[derive(clap::Args)]
pub struct Args {
    /// Files, folders, or - for standard input
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Pass even if the files hold no object, as a pre-commit hook needs
    #[arg(long)]
    allow_empty: bool,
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
    let session = args.shared.load()?;
    // The process ends right after this, sooner than thousands of objects are freed.
    let files = ManuallyDrop::new(args.manifests.read(&args.paths, &session)?);
    let mut report = session.run(&files, args.manifests.as_update).report(args.findings.output == Format::Junit);
    if !args.allow_empty {
        report.errors.extend(no_objects(&args.paths, &files));
    }
    args.findings.print(&report, out)
}
