//! `berth init`

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Context;
use serde_json::json;

use super::args::{Plain, Shared};
use super::output::{self, Output};
use super::validate::{describe_recorded, read_baseline};
use super::{Exit, progress};
use crate::input::{Bounds, Excludes, display_name};
use crate::manifest::ReadOptions;
use crate::project::{self, PROJECT_FILE, Project};
use crate::report::{Baseline, Paragraph, Report, Tone, write_json};
use crate::repository::{self, Guess, Query};
use crate::templating::{Builder, DEFAULT_TIMEOUT_SECONDS, Overrides, Rendering};
use crate::text::{count, listed, quoted};

#[derive(clap::Args)]
pub struct Args {
    /// Print the JSON Schema of berth.yaml, and write nothing
    #[arg(long)]
    schema: bool,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
}

/// What was found and written.
struct Adoption {
    /// Empty if the project file was there already.
    guess: Guess,
    report: Report,
    written: Vec<String>,
    /// What the baseline holds, in words.
    recorded: String,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    if args.schema {
        write_json(&project::json_schema(), out)?;
        return Ok(Exit::Passed);
    }
    match (adopt(), args.output) {
        (Ok(adoption), Plain::Text) => adoption.write_text(out)?,
        (Ok(Adoption { guess, report, written, .. }), Plain::Json) => {
            let found =
                json!({"objects": report.objects, "findings": report.rows.len(), "errors": report.all_errors().len()});
            let coverage = report.coverage.to_json();
            let all =
                json!({"written": written, "guessed": guess, "summary": found, "coverage": coverage, "errors": []});
            write_json(&all, out)?;
        }
        (Err(error), Plain::Json) => {
            write_json(&json!({"written": [], "errors": [{"message": format!("{error:#}")}]}), out)?;
            return Ok(Exit::Unusable);
        }
        (Err(error), Plain::Text) => return Err(error),
    }
    Ok(Exit::Passed)
}

fn adopt() -> anyhow::Result<Adoption> {
    let paths = [PathBuf::from(".")];
    let builder = Builder::new(Bounds::of(&paths), Rendering::WherePossible, DEFAULT_TIMEOUT_SECONDS);
    let query = Query {
        paths: &paths,
        excludes: &Excludes::default(),
        options: ReadOptions { namespace: "default", custom: &[] },
        rendering: Rendering::WherePossible,
        timeout_seconds: DEFAULT_TIMEOUT_SECONDS,
        overrides: &Overrides::default(),
        project: None,
        follows: true,
        version_of: &|_| None,
    };
    progress::show("looking at the repository");
    let is_new = Path::new(PROJECT_FILE).symlink_metadata().is_err();
    let guess = if is_new { repository::guess(&query, &builder)? } else { Guess::default() };
    let project = if is_new { guess.project(None)? } else { project_without_its_baseline()? };
    let own_baseline = project.baseline.clone();

    let session = Shared::default().load_for(Some(project))?;
    let options = ReadOptions { namespace: &session.namespace, custom: &session.custom };
    let version_of = &|cluster: Option<&str>| session.version_of(cluster);
    let query = Query { project: session.project.as_ref(), excludes: &session.excludes, options, version_of, ..query };
    let sources = repository::read_with(&query, &builder);
    if let Some(error) = sources.no_objects(&paths) {
        return Err(error).context("nothing is written");
    }
    let report = session.report(&sources, false, false)?;

    let path = own_baseline.unwrap_or_else(|| path_for_baseline(&report));
    let baseline = Baseline::of(&report, &path);
    let mut written = Vec::new();
    if !path.exists() {
        written.push(create(&path, &baseline.to_text())?);
    }
    if is_new {
        written.insert(0, create(Path::new(PROJECT_FILE), &guess.to_text(Some(&display_name(&path))))?);
    }
    Ok(Adoption { guess, recorded: describe_recorded(&report, &baseline), report, written })
}

/// The project of the current folder, if all that is left to do is to write the baseline that it names.
fn project_without_its_baseline() -> anyhow::Result<Project> {
    let project =
        Project::read(Path::new(PROJECT_FILE)).context("berth.yaml is there already, and is left as it is")?;
    let advice = match &project.baseline {
        Some(path) if !path.exists() => return Ok(project),
        Some(path) => {
            format!("to record today's findings, run `berth validate --write-baseline {}`", display_name(path))
        }
        None => "to get a baseline, add `baseline: berth-baseline.json` to its `spec`, and run this again".into(),
    };
    anyhow::bail!("berth.yaml is there already, and is left as it is; {advice}")
}

/// A file that is free, or a baseline that already records just this report.
fn path_for_baseline(report: &Report) -> PathBuf {
    let names = (1..).map(|number: u32| match number {
        1 => PathBuf::from("berth-baseline.json"),
        _ => PathBuf::from(format!("berth-baseline-{number}.json")),
    });
    let is_up_to_date =
        |path: &Path| read_baseline(path).is_ok_and(|old| old.to_text() == Baseline::of(report, path).to_text());
    names.into_iter().find(|path| path.symlink_metadata().is_err() || is_up_to_date(path)).unwrap_or_default()
}

/// Never replaces a file. Gives its name.
fn create(path: &Path, text: &str) -> anyhow::Result<String> {
    let name = display_name(path);
    File::create_new(path)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .with_context(|| format!("cannot write {name}"))?;
    Ok(name)
}

impl Adoption {
    fn write_text(&self, out: &mut Output) -> std::io::Result<()> {
        let Self { report, written, .. } = self;
        let found = |line: String| Paragraph::new("found:", Tone::Strong, format!(" {line}"));
        let mut help: Vec<Paragraph> = Vec::new();
        if !report.rows.is_empty() || !report.all_errors().is_empty() {
            help.push(Paragraph::help("`berth validate --no-baseline` shows what the baseline records"));
        }
        help.push(Paragraph::help("commit what was written, and run `berth validate` in CI"));

        let mut screen = out.screen();
        let verdict = format!("Wrote {}.", listed(written));
        screen.verdict(&verdict, Tone::Good, " From now on, `berth validate` fails only on what is new.")?;
        screen.closing(&self.discoveries().into_iter().map(found).collect::<Vec<Paragraph>>())?;
        screen.closing(&help)?;
        if report.coverage.lacks_a_tool() {
            let missing = report.coverage.notes(false).join(". ");
            let advice = "Then delete the baseline and run `berth init` again, or what is there today counts as new";
            output::warning(format_args!("{missing}. {advice}"));
        }
        Ok(())
    }

    fn discoveries(&self) -> Vec<String> {
        let Self { guess, report, recorded, .. } = self;
        let mut lines = vec![format!("{}, with {recorded} for the baseline", count(report.objects, "object"))];
        lines.extend(report.coverage.summary());
        for layer in &guess.policy {
            lines.push(format!("OpenShift, so the policy has the layer `{layer}`"));
        }
        for folder in &guess.exclude {
            lines.push(format!("`{folder}` looks like samples for tests, and is left out"));
        }
        for chart in &guess.charts {
            let mut line = format!("{} is built with {}", quoted(&chart.path), listed(chart.values.iter().map(quoted)));
            if !chart.environments.is_empty() {
                line += &format!(", for {}", listed(&chart.environments));
            }
            lines.push(line);
        }
        lines
    }
}
