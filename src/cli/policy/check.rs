//! `berth policy check`

use std::io::Write;
use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::json;

use crate::analysis::utc_date;
use crate::cli::Exit;
use crate::cli::args::{FailOn, Plain, parse_time};
use crate::cli::output::Output;
use crate::input::{FileError, load_policy};
use crate::policy::{Action, SourceLocation};
use crate::report::write_json;
use crate::rules::Rule;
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
    let loaded = load_policy(&[args.policy.clone(), args.paths.clone()].concat());
    let today = utc_date(args.now.unwrap_or_else(Timestamp::now));
    let lints = loaded
        .iter()
        .flat_map(|policy| policy.lint(today, |id| Rule::find(id).map_or(Action::Ignore, |rule| rule.default)));
    let located = |(SourceLocation { file, at }, message): (&SourceLocation, String)| FileError {
        file: file.clone(),
        line: Some(at.line),
        column: Some(at.column),
        message,
    };
    let warnings: Vec<FileError> = lints.map(located).collect();
    match (args.output, &loaded) {
        (Plain::Json, _) => {
            write_json(&json!({"errors": loaded.as_ref().err().as_slice(), "warnings": warnings}), out)?
        }
        (Plain::Text, Err(error)) => anyhow::bail!("invalid policy: {error}"),
        (Plain::Text, Ok(_)) => {
            warnings.iter().try_for_each(|warning| writeln!(out, "warning: {}", printable(&warning.to_string())))?;
            writeln!(
                out,
                "The policy is valid{}.",
                if warnings.is_empty() {
                    String::new()
                } else {
                    format!(", with {}", count(warnings.len(), "warning"))
                }
            )?;
        }
    }
    Ok(Exit::of(!warnings.is_empty() && args.fail_on.action() == Action::Warn, loaded.is_err()))
}
