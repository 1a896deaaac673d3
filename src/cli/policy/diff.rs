//! `berth policy diff`

use std::path::PathBuf;

use anyhow::{Context, bail};

use crate::analysis::RunContext;
use crate::analysis::audit::audit;
use crate::cli::Exit;
use crate::cli::args::{FailOn, Manifests, Shared};
use crate::cli::judging::{Run, audit_report, complain_of_errors};
use crate::cli::output::Output;
use crate::input::load_policy;
use crate::manifest::ReadOptions;
use crate::policy::Policy;
use crate::report::diff::Diff;
use crate::report::{self, Report, write_json};

#[derive(clap::Args)]
pub struct Args {
    /// The policy file or folder as it was
    old: PathBuf,
    /// The policy file or folder as it will be
    new: PathBuf,
    /// Manifests to judge; without any, everything in the cluster is judged
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// `markdown` is for a pull-request comment; sarif, junit and github list the added findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text", value_parser = ["text", "json", "markdown", "sarif", "junit", "github"])]
    output: String,
    /// The mildest action of an added finding that makes the exit code 1
    #[arg(long, value_name = "ACTION", default_value = "deny")]
    fail_on: FailOn,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    if args.paths.is_empty() && !args.shared.has_cluster() {
        bail!("nothing to judge: name manifests, or pass --cluster or --live");
    }
    let revision = |path: &PathBuf| {
        load_policy(&[args.shared.policy.as_slice(), std::slice::from_ref(path)].concat()).context("invalid policy")
    };
    let (old, new) = (revision(&args.old)?, revision(&args.new)?);
    let mut custom = new.workload_kinds().to_vec();
    custom.extend(
        old.workload_kinds()
            .iter()
            .filter(|kind| !new.workload_kinds().iter().any(|other| other.is(&kind.group, &kind.kind)))
            .cloned(),
    );
    let session = args.shared.load_with(new, &custom)?;
    let files =
        args.manifests.read_with(&args.paths, &ReadOptions { namespace: &session.namespace, custom: &custom })?;
    let rows = |policy: &Policy| {
        let context = RunContext { policy, ..session.context() };
        if args.paths.is_empty() {
            return audit_report(audit(&session.cluster, args.shared.namespace.as_deref(), context)).rows;
        }
        Run { context, cluster: &session.cluster, files: &files, as_update: args.manifests.as_update }
            .report(false)
            .rows
    };
    let (diff, fail_on) = (Diff::between(&rows(&old), &rows(&session.policy)), args.fail_on.action());
    let has_failed = diff.added.iter().any(|row| row.action >= fail_on);
    match <report::Format as clap::ValueEnum>::from_str(&args.output, false) {
        Ok(report::Format::Text) => diff.write_text(out)?,
        Ok(report::Format::Json) => write_json(&diff, out)?,
        Ok(format) => Report { rows: diff.added, ..Report::default() }.write(format, fail_on, false, out)?,
        Err(_) => diff.write_markdown(out)?,
    }
    Ok(Exit::of(has_failed, complain_of_errors(&args.paths, &files)))
}
