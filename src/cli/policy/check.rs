//! `berth policy check`

use std::io::Write;
use std::path::PathBuf;

use anyhow::bail;
use jiff::Timestamp;
use jiff::civil::Date;
use serde_json::json;

use crate::cli::Exit;
use crate::cli::args::{FailOn, Plain, parse_time};
use crate::cli::output::Output;
use crate::engine::utc_date;
use crate::input::{FileError, load_policy};
use crate::policy::{Action, Policy, SourceLocation};
use crate::report::write_json;
use crate::text::{count, printable};

#[derive(clap::Args)]
pub struct Args {
    /// Policy files or folders, layered in this order
    #[arg(value_name = "PATH", required_unless_present = "policy")]
    paths: Vec<PathBuf>,
    /// Layers beneath those (repeatable)
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// The date by which overrides expire [default: today, UTC]
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    now: Option<Timestamp>,
    /// `warn` makes the exit code 1 if there are warnings
    #[arg(long, value_name = "ACTION", default_value = "deny")]
    fail_on: FailOn,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let today = utc_date(args.now.unwrap_or_else(Timestamp::now));
    let warnings = match load_policy(&[args.policy.as_slice(), &args.paths].concat()) {
        Ok(policy) => warnings(&policy, today),
        Err(error) if args.output == Plain::Json => {
            write_json(&json!({"errors": [error], "warnings": []}), out)?;
            return Ok(Exit::Unusable);
        }
        Err(error) => bail!("invalid policy: {error}"),
    };
    match args.output {
        Plain::Json => write_json(&json!({"errors": [], "warnings": warnings}), out)?,
        Plain::Text if warnings.is_empty() => writeln!(out, "The policy is valid.")?,
        Plain::Text => {
            for warning in &warnings {
                writeln!(out, "warning: {}", printable(&warning.to_string()))?;
            }
            writeln!(out, "The policy is valid, with {}.", count(warnings.len(), "warning"))?;
        }
    }
    Ok(Exit::of(!warnings.is_empty() && args.fail_on.action() == Action::Warn, false))
}

fn warnings(policy: &Policy, today: Date) -> Vec<FileError> {
    let default_action = |id: &str| crate::rules::find(id).map_or(Action::Ignore, |rule| rule.default);
    let mut warnings = Vec::new();
    for (SourceLocation { file, at }, message) in policy.lint(today, default_action) {
        warnings.push(FileError { file: file.clone(), line: Some(at.line), column: Some(at.column), message });
    }
    warnings
}
