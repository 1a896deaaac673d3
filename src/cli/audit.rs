//! `berth audit`

use std::io::Write;

use anyhow::bail;
use serde_json::json;

use super::Exit;
use super::args::{Findings, Session, Shared};
use super::output::{self, Output};
use crate::analysis::audit::{audit, suggested_overrides};
use crate::model::Kind;
use crate::report::{Format, Report, write_json};
use crate::syntax::to_yaml;
use crate::text::unknown_name;

#[derive(clap::Args)]
pub struct Args {
    /// Print a policy with the narrowest overrides under which nothing here is denied
    #[arg(long)]
    suggest_overrides: bool,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    findings: Findings,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let session = args.shared.require_cluster()?.load()?;
    let namespace = args.shared.scope();
    if args.suggest_overrides {
        return suggest(&session, namespace, args.findings.output, out);
    }
    let found = audit(&session.cluster, namespace, session.context());
    if let Some(name) = namespace
        && found.objects.is_empty()
    {
        bail!(unknown_name("namespace", name, session.cluster.names(Kind::Namespace.name()).map(|(_, name)| name)));
    }
    args.findings.print(&Report::from(found), out)
}

fn suggest(session: &Session, namespace: Option<&str>, format: Format, out: &mut Output) -> anyhow::Result<Exit> {
    let overrides = suggested_overrides(&audit(&session.cluster, namespace, session.context()));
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
            writeln!(
                out,
                "# Lay this over your other policy files. Give each override a real reason, or fix its cause."
            )?;
            write!(out, "{}", to_yaml(&policy)?)?;
        }
        Format::Json => write_json(&policy, out)?,
        _ => bail!("--suggest-overrides writes a policy: use -o text or -o json"),
    }
    Ok(Exit::Passed)
}
