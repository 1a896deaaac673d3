//! `berth policy diff`

use std::path::PathBuf;

use anyhow::{Context, bail};

use crate::analysis::audit::audit;
use crate::cli::Exit;
use crate::cli::args::{Deployers, Manifests, Shared};
use crate::cli::output::{Output, complain_of_errors};
use crate::cli::session::add_kinds;
use crate::engine::RunContext;
use crate::input::load_policy;
use crate::policy::Policy;
use crate::project::FailOn;
use crate::report::diff::Diff;
use crate::report::{Format, Report, write_json};
use crate::run::Run;

#[derive(clap::Args)]
pub struct Args {
    /// The policy file or folder as it was
    old: PathBuf,
    /// The policy file or folder as it will be
    new: PathBuf,
    /// Manifests to judge; without any, everything in the cluster is judged
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// `markdown` is for a pull-request comment; sarif, junit, github and gitlab list the added findings
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    /// The mildest action of an added finding that makes the exit code 1
    #[arg(long, value_name = "ACTION", default_value = "deny")]
    fail_on: FailOn,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Json,
    Markdown,
    Sarif,
    Junit,
    Github,
    Gitlab,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    if args.paths.is_empty() && !args.shared.has_cluster() {
        bail!("nothing to judge: name manifests, or pass --cluster or --live");
    }
    let revision = |path: &PathBuf| {
        load_policy(&[args.shared.policy.as_slice(), std::slice::from_ref(path)].concat()).context("invalid policy")
    };
    let old = revision(&args.old)?;
    let new = revision(&args.new)?;
    let mut custom = new.workload_kinds().to_vec();
    add_kinds(&mut custom, &old);
    let session = args.shared.load_with(new, custom)?;
    let sources = args.manifests.read(&args.paths, &session, Deployers::Followed)?;
    let namespace = if args.paths.is_empty() { args.shared.scope_in(&session.cluster)? } else { None };
    let rows = |policy: &Policy| {
        let context = RunContext { policy, ..session.context() };
        if args.paths.is_empty() {
            return Report::from(audit(&session.cluster, namespace, context)).rows;
        }
        Run::new(context, &session.cluster, &sources.files, args.manifests.as_update).report(false).rows
    };
    let diff = Diff::between(&rows(&old), &rows(&session.policy));
    let fail_on = args.fail_on.action();
    let has_failed = diff.added.iter().any(|row| row.action >= fail_on);
    let added = || Report { rules: session.policy.rules.clone(), rows: diff.added.clone(), ..Report::default() };
    match args.output {
        OutputFormat::Text => diff.write_text(&mut out.screen())?,
        OutputFormat::Json => write_json(&diff, out)?,
        OutputFormat::Markdown => diff.write_markdown(out)?,
        OutputFormat::Sarif => added().write(Format::Sarif, fail_on, out.look, out)?,
        OutputFormat::Junit => added().write(Format::Junit, fail_on, out.look, out)?,
        OutputFormat::Github => added().write(Format::Github, fail_on, out.look, out)?,
        OutputFormat::Gitlab => added().write(Format::Gitlab, fail_on, out.look, out)?,
    }
    Ok(Exit::of(has_failed, complain_of_errors(&args.paths, &sources)))
}
