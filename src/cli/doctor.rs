//! `berth doctor`

use std::io::{self, Write};
use std::path::PathBuf;

use super::Exit;
use super::args::Plain;
use super::output::Output;
use crate::doctor::{Check, Diagnosis, Target, observe};
use crate::load::{Api, Connection, Purpose};
use crate::report::{write_json, write_wrapped};
use crate::text::{clip, printable};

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
        let namespace = args.namespace.as_deref().unwrap_or(api.client.default_namespace());
        observe(&api, &Target { configuration: &args.webhook_configuration, namespace }).await
    })?;
    let diagnosis = Diagnosis::of(&observed, args.expect_denial);
    match args.output {
        Plain::Text => write_text(&diagnosis, out)?,
        Plain::Json => write_json(&diagnosis, out)?,
    }
    let has_failed = diagnosis.has_failed();
    Ok(Exit::of(has_failed, diagnosis.reached.is_none() && !has_failed))
}

fn write_text(diagnosis: &Diagnosis, out: &mut dyn Write) -> io::Result<()> {
    for Check { subject, status, message, hint } in &diagnosis.checks {
        let status: &str = status.into();
        writeln!(out, "{status:8}{}", printable(&format!("{subject}: {}", clip(message, MAX_MESSAGE_CHARS))))?;
        if let Some(hint) = hint {
            write_wrapped("        ", &format!("help: {hint}"), out)?;
        }
    }
    let conclusion = match diagnosis.reached {
        Some(true) if diagnosis.has_failed() => "The API server reached Berth, but a check failed.",
        Some(true) => "The API server reaches Berth.",
        Some(false) if diagnosis.is_partly_reached => "Only one of the two webhooks reaches Berth.",
        Some(false) => "The API server does not reach Berth.",
        None => "Whether the API server reaches Berth could not be told.",
    };
    writeln!(out, "\n{conclusion}")
}
