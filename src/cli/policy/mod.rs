//! `berth policy`

mod check;
mod diff;
mod show;
mod test;

use super::Exit;
use super::args::Plain;
use super::output::Output;
use crate::engine::vocabulary;
use crate::policy::json_schema;
use crate::report::write_json;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check policy files, and warn about overrides and node groups that look wrong
    Check(check::Args),
    /// Print the merged policy, or which overrides decide for some objects
    Show(show::Args),
    /// Print the JSON Schema of policy files
    Schema {
        /// Both give JSON
        #[arg(short, long, value_name = "FORMAT", default_value = "json")]
        output: Plain,
    },
    /// Run PolicyTest files
    Test(test::Args),
    /// List what a new revision of a policy denies and allows that the old one did not
    Diff(diff::Args),
}

pub fn run(command: &Command, out: &mut Output) -> anyhow::Result<Exit> {
    match command {
        Command::Check(args) => check::run(args, out),
        Command::Show(args) => show::run(args, out),
        Command::Schema { .. } => {
            write_json(&json_schema(&vocabulary()), out)?;
            Ok(Exit::Passed)
        }
        Command::Test(args) => test::run(args, out),
        Command::Diff(args) => diff::run(args, out),
    }
}
