//! `berth doctor`

use std::io;
use std::path::PathBuf;

use super::args::Plain;
use super::output::Output;
use super::{Exit, progress};
use crate::doctor::{Check, Checkup, Status, Target, observe};
use crate::load::{Api, Connection, Purpose};
use crate::report::{Paragraph, Screen, TableRow, Tone, write_json};
use crate::text::clip;

/// Much of a message may be another webhook's.
const MAX_MESSAGE_CHARS: usize = 1_000;

#[derive(clap::Args)]
pub struct Args {
    /// Where to send the test pod, as a dry run [default: the context's namespace]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Fail unless the test pod is denied, as it is not in a trial run
    #[arg(long)]
    expect_denial: bool,
    /// The name of Berth's webhook configurations
    #[arg(long, value_name = "NAME", default_value = "berth")]
    webhook_configuration: String,
    /// The kubeconfig to use [default: KUBECONFIG, ~/.kube/config or the pod's own credentials]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let connection = Connection { kubeconfig: args.kubeconfig.clone(), context: args.context.clone() };
    let observed = tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let api = Api::connect(&connection, Purpose::Command).await?;
        progress::show("sending a test pod, and asking the replicas");
        let namespace = args.namespace.as_deref().unwrap_or(api.client.default_namespace());
        observe(&api, &Target { configuration: &args.webhook_configuration, namespace }).await
    })?;
    let checkup = Checkup::of(&observed, args.expect_denial);
    match args.output {
        Plain::Text => write_text(&checkup, &mut out.screen())?,
        Plain::Json => write_json(&checkup, out)?,
    }
    let has_failed = checkup.has_failed();
    Ok(Exit::of(has_failed, checkup.reached.is_none() && !has_failed))
}

fn write_text(checkup: &Checkup, screen: &mut Screen<'_>) -> io::Result<()> {
    let (verdict, tone) = match checkup.reached {
        Some(true) if checkup.has_failed() => ("The API server reached Berth, but a check failed.", Tone::Bad),
        Some(true) => ("The API server reaches Berth.", Tone::Good),
        Some(false) if checkup.is_partly_reached => ("Only one of the two webhooks reaches Berth.", Tone::Bad),
        Some(false) => ("The API server does not reach Berth.", Tone::Bad),
        None => ("Whether the API server reaches Berth could not be told.", Tone::Warning),
    };
    screen.verdict(verdict, tone, "")?;
    let mut rows = Vec::new();
    for Check { subject, status, message, hint } in &checkup.checks {
        let tone = match status {
            Status::Ok => Tone::Good,
            Status::Warning | Status::Unknown => Tone::Warning,
            Status::Failed => Tone::Bad,
        };
        let mut text = vec![Paragraph::plain(format!("{subject}: {}", clip(message, MAX_MESSAGE_CHARS)))];
        text.extend(hint.as_ref().and_then(|hint| screen.help_once(hint)));
        rows.push(TableRow::new([(<&str>::from(status).into(), tone)], text));
    }
    screen.table(&rows)
}
