//! `berth policy check`

use std::path::PathBuf;

use anyhow::bail;
use serde_json::json;

use crate::cli::Exit;
use crate::cli::args::{Plain, Shared};
use crate::cli::output::{self, Output};
use crate::cli::session::Session;
use crate::input::{FileError, load_policy};
use crate::policy::Action;
use crate::project::FailOn;
use crate::report::{Paragraph, Tone, write_json};
use crate::text::count;

#[derive(clap::Args)]
pub struct Args {
    /// Policy files or folders, layered in this order over those of --policy
    #[arg(value_name = "PATH", required_unless_present = "policy")]
    paths: Vec<PathBuf>,
    /// `warn` makes the exit code 1 if there are warnings
    #[arg(long, value_name = "ACTION", default_value = "deny")]
    fail_on: FailOn,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let policy = match load_policy(&[args.shared.policy.as_slice(), &args.paths].concat()) {
        Ok(policy) => policy,
        Err(error) if args.output == Plain::Json => {
            write_json(&json!({"errors": [error], "warnings": []}), out)?;
            return Ok(Exit::Unusable);
        }
        Err(error) => bail!("invalid policy: {error}"),
    };
    let session = args.shared.load_with(policy, Vec::new())?;
    let warnings = warnings(&session);
    if !session.policy.groups.is_empty() && !session.cluster.nodes.are_known() {
        output::note("no nodes are known, so the node groups' members are not checked; pass --cluster or --live");
    }
    match args.output {
        Plain::Json => write_json(&json!({"errors": [], "warnings": warnings}), out)?,
        Plain::Text if warnings.is_empty() => out.screen().verdict("The policy is valid.", Tone::Good, "")?,
        Plain::Text => {
            let mut screen = out.screen();
            let verdict = format!("The policy is valid, with {}.", count(warnings.len(), "warning"));
            screen.verdict(&verdict, Tone::Warning, "")?;
            let paragraph = |warning: &FileError| Paragraph::new("warning:", Tone::Warning, format!(" {warning}"));
            screen.closing(&warnings.iter().map(paragraph).collect::<Vec<_>>())?;
        }
    }
    Ok(Exit::of(!warnings.is_empty() && args.fail_on.action() == Action::Warn, false))
}

fn warnings(session: &Session) -> Vec<FileError> {
    let context = session.context();
    let warnings = session.policy.lint(context.today, context.facts(&session.cluster));
    warnings.into_iter().map(|(location, message)| FileError::in_policy(location, message)).collect()
}
