//! `berth policy test`

use std::path::PathBuf;

use jiff::Timestamp;
use serde_json::json;

use crate::cli::args::{Plain, Render, parse_time};
use crate::cli::output::{self, Output};
use crate::cli::{Exit, progress};
use crate::input::Excludes;
use crate::report::{Paragraph, TableRow, Tone, write_json};
use crate::run::{CaseResult, PolicyTests, TestResults};

#[derive(clap::Args)]
pub struct Args {
    /// PolicyTest files, or folders that hold some
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Layers beneath each test's own policies (repeatable)
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    /// The date for cases that set none [default: today, UTC]
    #[arg(long, value_name = "DATE", value_parser = parse_time)]
    now: Option<Timestamp>,
    /// Leave out the files and folders that match (repeatable)
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    #[command(flatten)]
    render: Render,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let rendering = args.render.rendering();
    let tests = PolicyTests { layers: &args.policy, rendering, now: args.now.unwrap_or_else(Timestamp::now) };
    progress::show("running the tests");
    let TestResults { cases, errors } = tests.run(&args.paths, &Excludes::new(&args.exclude)?);
    let passed = cases.iter().filter(|case| case.passed).count();
    let failed = cases.len() - passed;
    if args.output == Plain::Json {
        let summary = json!({"passed": passed, "failed": failed});
        write_json(&json!({"cases": cases, "errors": errors, "summary": summary}), out)?;
    } else {
        for error in &errors {
            output::error(error);
        }
        let mut screen = out.screen();
        let tone = if failed > 0 || !errors.is_empty() { Tone::Bad } else { Tone::Good };
        screen.verdict(&format!("{passed} passed, {failed} failed"), tone, "")?;
        screen.table(&cases.iter().map(row_of).collect::<Vec<_>>())?;
    }
    Ok(Exit::of(failed > 0, !errors.is_empty()))
}

fn row_of(case: &CaseResult) -> TableRow {
    let CaseResult { file, line, test, name, passed, problems } = case;
    let (result, tone, place) =
        if *passed { ("ok", Tone::Good, String::new()) } else { ("FAIL", Tone::Bad, format!(" ({file}:{line})")) };
    let mut text = vec![Paragraph::plain(format!("{test}: {name}{place}"))];
    text.extend(problems.iter().map(|problem| Paragraph::plain(format!("  {problem}"))));
    TableRow::new([(result.into(), tone)], text)
}
