//! `berth serve`

use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use clap::ArgMatches;
use clap::parser::ValueSource;

use super::Exit;
use super::output::Output;
use crate::report::Tone;
use crate::server::{Settings, serve};

const EXAMPLE_PATH: &str = "examples/review.json";
const EXAMPLE: &str = include_str!("../../examples/review.json");

#[derive(clap::Args)]
#[command(after_help = "Settings layer: defaults, then --config, then BERTH_* variables (BERTH_TLS_CERT), then flags.")]
pub struct Args {
    /// A YAML, JSON or TOML file with any of the settings below
    #[arg(long, value_name = "FILE", env = "BERTH_CONFIG")]
    config: Option<PathBuf>,
    #[command(flatten)]
    settings: Settings,
}

pub fn run(args: &Args, matches: &ArgMatches, out: &mut Output) -> anyhow::Result<Exit> {
    let is_given = |name: &str| matches.value_source(name) == Some(ValueSource::CommandLine);
    let settings = args.settings.layered(args.config.as_deref(), is_given)?;
    serve(&settings, |address| {
        if settings.tls_cert.is_none() && settings.tls_secret.is_none() {
            let _ = greet(address, &settings, out);
        }
    })?;
    Ok(Exit::Passed)
}

fn greet(address: SocketAddr, settings: &Settings, out: &mut Output) -> std::io::Result<()> {
    let policy = if settings.policy.is_empty() { "the embedded default policy" } else { "your policy" };
    // Outside a checkout there is no examples folder, so the review goes into the command.
    let is_there = std::fs::read_to_string(Path::new(EXAMPLE_PATH)).is_ok_and(|text| text == EXAMPLE);
    let review = if is_there {
        format!("@{EXAMPLE_PATH}")
    } else {
        format!("'{}'", serde_json::from_str::<serde_json::Value>(EXAMPLE)?)
    };
    let rest = format!(
        " with {policy} and a self-signed certificate made on the spot. No API server will trust it; docs/install.md \
         shows how to run in a cluster. To get a denial:"
    );
    out.screen().verdict(&format!("Berth is listening on https://{address}"), Tone::Good, &rest)?;
    writeln!(out, "\n  curl -sk https://{address}/validate -H 'Content-Type: application/json' -d {review}\n")?;
    out.flush()
}
