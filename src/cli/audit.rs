//! `berth audit`

use std::io::Write;

use anyhow::{anyhow, bail};
use serde_json::json;

use super::Exit;
use super::args::{Findings, Shared};
use super::output::{self, Output};
use crate::analysis::audit::{Audit, audit, suggested_overrides};
use crate::report::{Format, GroupBy, Report, write_json};
use crate::syntax::to_yaml;

#[derive(clap::Args)]
pub struct Args {
    /// Print a policy with the narrowest overrides under which nothing here is denied
    #[arg(long)]
    suggest_overrides: bool,
    /// Give each namespace, rule or namespace-label:KEY its own list
    #[arg(long, value_name = "WHAT", conflicts_with = "suggest_overrides")]
    group_by: Option<GroupBy>,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    findings: Findings,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let session = args.shared.require_cluster()?.load()?;
    let namespace = args.shared.scope_in(&session.cluster)?;
    if let Some(by) = &args.group_by {
        by.check(&session.cluster).map_err(|cause| anyhow!("invalid --group-by: {cause}"))?;
    }
    let found = audit(&session.cluster, namespace, session.context());
    if args.suggest_overrides {
        return suggest(&found, args.findings.output, out);
    }
    let mut report = Report::from(found);
    if let Some(by) = &args.group_by {
        report.group_by(by, &session.cluster);
    }
    args.findings.print(&report, None, out)
}

fn suggest(found: &Audit, format: Format, out: &mut Output) -> anyhow::Result<Exit> {
    let overrides = suggested_overrides(found);
    if overrides.is_empty() {
        output::note("nothing is denied, so no override is needed");
    }
    let policy = json!({
        "apiVersion": "berth/v1",
        "kind": "Policy",
        "metadata": {"name": "adoption"},
        "spec": {"overrides": overrides},
    });
    match format {
        Format::Text => {
            let advice = "Lay this over your other policy files. Give each override a real reason, or fix its cause.";
            write!(out, "# {advice}\n{}", to_yaml(&policy)?)?;
        }
        Format::Json => write_json(&policy, out)?,
        _ => bail!("--suggest-overrides writes a policy: use -o text or -o json"),
    }
    Ok(Exit::Passed)
}
