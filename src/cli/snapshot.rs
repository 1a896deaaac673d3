//! `berth snapshot`

use super::Exit;
use super::args::Shared;
use super::output::Output;
use super::progress;
use crate::load::{SnapshotFormat, write_snapshot};

#[derive(clap::Args)]
pub struct Args {
    /// `text` and `json` write JSON with one object a line, which loads several times faster than `yaml`
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Json,
    Yaml,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    if args.shared.scope().is_some() {
        anyhow::bail!("a snapshot holds all namespaces, since pods of any can hold a port; leave out --namespace");
    }
    let session = args.shared.require_cluster()?.load()?;
    let format = if args.output == OutputFormat::Yaml { SnapshotFormat::Yaml } else { SnapshotFormat::Json };
    progress::show("writing the snapshot");
    write_snapshot(&session.cluster, format, out)?;
    Ok(Exit::Passed)
}
