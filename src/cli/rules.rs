//! `berth rules`

use std::io::{self, Write};

use anyhow::bail;
use serde_json::{Value, json};

use super::Exit;
use super::output::Output;
use crate::admission::mutations::MUTATIONS;
use crate::engine::vocabulary;
use crate::input::load_policy;
use crate::policy::Policy;
use crate::report::rules::{
    mutation_json, mutation_page, rule_json, rule_page, write_list, write_page, write_reference,
};
use crate::report::write_json;
use crate::rules;
use crate::text::unknown_name;

#[derive(clap::Args)]
pub struct Args {
    /// A rule or a mutation
    id: Option<String>,
    /// The format; `markdown` is the whole reference
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Json,
    Markdown,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let defaults = load_policy(&[])?;
    match &args.id {
        Some(id) => show(id, args.output, &defaults, out)?,
        None => list(args.output, &defaults, out)?,
    }
    Ok(Exit::Passed)
}

fn list(format: OutputFormat, defaults: &Policy, out: &mut Output) -> io::Result<()> {
    match format {
        OutputFormat::Text => write_list(defaults, &mut out.screen()),
        OutputFormat::Markdown => write_reference(defaults, out),
        OutputFormat::Json => {
            let rules: Value = rules::all().map(rule_json).collect();
            let mutations: Value = MUTATIONS.iter().map(|mutation| mutation_json(mutation, defaults)).collect();
            write_json(&json!({"rules": rules, "mutations": mutations}), out)
        }
    }
}

fn show(id: &str, format: OutputFormat, defaults: &Policy, out: &mut Output) -> anyhow::Result<()> {
    let (json, page) = if let Some(rule) = rules::find(id) {
        (rule_json(rule), rule_page(rule))
    } else if let Some(mutation) = MUTATIONS.iter().find(|mutation| mutation.id == id) {
        (mutation_json(mutation, defaults), mutation_page(mutation, defaults))
    } else {
        let known = vocabulary();
        bail!(unknown_name("rule", id, known.rules.into_iter().chain(known.mutations)));
    };
    match format {
        OutputFormat::Text => write_page(&page, &mut out.screen())?,
        OutputFormat::Json => write_json(&json, out)?,
        OutputFormat::Markdown => write!(out, "{page}")?,
    }
    Ok(())
}
