//! The command line: one file a command.

mod args;
mod audit;
mod doctor;
mod drain;
mod explain;
mod init;
mod mutate;
mod nodes;
mod output;
mod plan;
mod policy;
mod progress;
mod rules;
mod serve;
mod session;
mod snapshot;
mod validate;
mod what_if;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{ArgMatches, CommandFactory, FromArgMatches, Parser, Subcommand};

use self::output::Output;
use crate::server::monitor;

/// Decides where a pod may land: in a pull request, and at `kubectl apply`.
#[derive(Parser)]
#[command(name = "berth", version, max_term_width = 110, after_help = EXIT_CODES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Add the detail, and the notes that ask for no action
    #[arg(short, long, global = true, display_order = 900)]
    verbose: bool,
}

const EXIT_CODES: &str =
    "Exit codes: 0 passed; 1 findings at or above --fail-on, or a failed check; 2 bad usage or unreadable input.";

// Only the arguments of the chosen command are built, which shortens every start.
#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Judge a repository, or some manifests, as the webhook would
    Validate(validate::Args),
    /// Say what applying a change would do to the workloads of a cluster; changes nothing
    Plan(plan::Args),
    /// Write berth.yaml and a baseline for the repository in the current folder
    Init(init::Args),
    /// Print manifests as they would be admitted
    Mutate(mutate::Args),
    /// Show a pod's constraints, and node by node why it fits or not
    Explain(explain::Args),
    /// Judge everything that is in a cluster or a snapshot
    Audit(audit::Args),
    /// Play a drain through; never evicts and never cordons
    Drain(drain::Args),
    /// Say what losing, tainting or relabelling nodes would do to each workload; changes nothing
    WhatIf(what_if::Args),
    /// Write the cluster facts that Berth uses, without env, args or other secrets
    Snapshot(snapshot::Args),
    /// Lint, show, test and compare policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// List the rules, or show one with examples
    Rules(rules::Args),
    /// Run the admission webhook
    Serve(serve::Args),
    /// Audit a cluster at an interval, and serve the findings as metrics; changes nothing
    Monitor(monitor::Settings),
    /// Tell whether the API server reaches the webhook, and if not, why; changes nothing
    Doctor(doctor::Args),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
}

/// The process's exit code.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Exit {
    Passed = 0,
    Failed = 1,
    Unusable = 2,
}

impl Exit {
    fn of(has_failed: bool, has_errors: bool) -> Self {
        match (has_errors, has_failed) {
            (true, _) => Self::Unusable,
            (false, true) => Self::Failed,
            (false, false) => Self::Passed,
        }
    }
}

/// Runs the `berth` command with the process's arguments.
pub fn run() -> ExitCode {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let is_plugin = program.file_stem().is_some_and(|stem| stem == "kubectl-berth");
    let matches = Cli::command().bin_name(if is_plugin { "kubectl berth" } else { "berth" }).get_matches();
    let mut out = Output::stdout(matches.get_flag("verbose"));
    let result = dispatch(&matches, &mut out).and_then(|exit| {
        out.flush()?;
        Ok(exit)
    });
    let exit = result.unwrap_or_else(|error| {
        output::error(format_args!("{error:#}"));
        Exit::Unusable
    });
    progress::hide();
    ExitCode::from(exit as u8)
}

fn dispatch(matches: &ArgMatches, out: &mut Output) -> anyhow::Result<Exit> {
    match Cli::from_arg_matches(matches)?.command {
        Command::Validate(args) => validate::run(&args, out),
        Command::Plan(args) => plan::run(&args, out),
        Command::Init(args) => init::run(&args, out),
        Command::Mutate(args) => mutate::run(&args, out),
        Command::Explain(args) => explain::run(&args, out),
        Command::Audit(args) => audit::run(&args, out),
        Command::Drain(args) => drain::run(&args, out),
        Command::WhatIf(args) => what_if::run(&args, out),
        Command::Snapshot(args) => snapshot::run(&args, out),
        Command::Policy(command) => policy::run(&command, out),
        Command::Rules(args) => rules::run(&args, out),
        Command::Serve(args) => serve::run(&args, matches.subcommand_matches("serve").unwrap_or(matches), out),
        Command::Monitor(settings) => monitor::monitor(&settings).map(|()| Exit::Passed),
        Command::Doctor(args) => doctor::run(&args, out),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
            out.write_all(&script)?;
            Ok(Exit::Passed)
        }
    }
}
