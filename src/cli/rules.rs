//! `berth rules`

use std::io::Write;

use anyhow::bail;
use serde_json::{Value, json};

use super::Exit;
use super::output::Output;
use crate::engine::vocabulary;
use crate::input::load_policy;
use crate::mutations::MUTATIONS;
use crate::report::rules::{mutation_json, mutation_state, page, rule_json, write_list, write_reference};
use crate::report::write_json;
use crate::rules::{RULES, Rule};
use crate::text::unknown_name;

#[derive(clap::Args)]
pub struct Args {
    /// A rule or a mutation
    id: Option<String>,
    /// The format; `markdown` is the whole reference
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let defaults = load_policy(&[])?;
    let Some(id) = args.id.as_deref() else {
        let mutations: Value = MUTATIONS.iter().map(|mutation| mutation_json(mutation, &defaults)).collect();
        match args.output {
            Format::Text => write_list(&defaults, out)?,
            Format::Json => write_json(
                &json!({"rules": RULES.iter().map(rule_json).collect::<Value>(), "mutations": mutations}),
                out,
            )?,
            Format::Markdown => write_reference(&defaults, out)?,
        }
        return Ok(Exit::Passed);
    };
    let (json, text) = match (Rule::find(id), MUTATIONS.iter().find(|mutation| mutation.id == id)) {
        (Some(rule), _) => (rule_json(rule), page(rule)),
        (_, Some(mutation)) => {
            let text = format!(
                "## {id}\n\nThis mutation {}. Default: {}.\n",
                mutation.summary,
                mutation_state(mutation, &defaults)
            );
            (mutation_json(mutation, &defaults), text)
        }
        _ => bail!(unknown_name("rule", id, vocabulary().rules.into_iter().chain(vocabulary().mutations))),
    };
    if args.output == Format::Json { write_json(&json, out) } else { write!(out, "{text}") }?;
    Ok(Exit::Passed)
}
