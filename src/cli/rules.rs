//! `berth rules`

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, bail};
use serde_json::{Value, json};

use super::Exit;
use super::args::ProjectChoice;
use super::output::Output;
use crate::admission::mutations::MUTATIONS;
use crate::input::load_policy;
use crate::policy::{Policy, Registry};
use crate::report::rules::{
    mutation_json, mutation_page, rule_json, rule_page, write_list, write_page, write_reference,
};
use crate::report::write_json;
use crate::text::unknown_name;

#[derive(clap::Args)]
pub struct Args {
    /// A rule or a mutation
    id: Option<String>,
    /// The format; `markdown` is the whole reference
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: OutputFormat,
    /// Also list the custom rules of this policy file, folder or builtin:NAME, beside the project's (repeatable)
    #[arg(long, value_name = "PATH")]
    policy: Vec<PathBuf>,
    #[command(flatten)]
    project: ProjectChoice,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum OutputFormat {
    Text,
    Json,
    Markdown,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let defaults = load_policy(&[])?;
    let rules = all_rules(args)?;
    match &args.id {
        Some(id) => show(id, args.output, &rules, &defaults, out)?,
        None => list(args.output, &rules, &defaults, out)?,
    }
    Ok(Exit::Passed)
}

/// Those of the flags, of the project, and of each of its clusters.
fn all_rules(args: &Args) -> anyhow::Result<Registry> {
    let project = args.project.read()?;
    let shared = project.as_ref().map_or(&[][..], |project| &project.policy);
    let of_clusters = project.iter().flat_map(|project| &project.clusters).map(|cluster| cluster.policy.as_slice());
    let mut rules = Registry::default();
    for own in [&[][..]].into_iter().chain(of_clusters) {
        rules.merge(&load_policy(&[shared, own, &args.policy].concat()).context("invalid policy")?.rules);
    }
    Ok(rules)
}

fn list(format: OutputFormat, rules: &Registry, defaults: &Policy, out: &mut Output) -> io::Result<()> {
    match format {
        OutputFormat::Text => write_list(rules, defaults, &mut out.screen()),
        OutputFormat::Markdown => write_reference(rules, defaults, out),
        OutputFormat::Json => {
            let rules: Value = rules.iter().map(|rule| rule_json(rule)).collect();
            let mutations: Value = MUTATIONS.iter().map(|mutation| mutation_json(mutation, defaults)).collect();
            write_json(&json!({"rules": rules, "mutations": mutations}), out)
        }
    }
}

fn show(id: &str, format: OutputFormat, rules: &Registry, defaults: &Policy, out: &mut Output) -> anyhow::Result<()> {
    let (json, page) = if let Some(rule) = rules.find(id) {
        (rule_json(rule), rule_page(rule))
    } else if let Some(mutation) = MUTATIONS.iter().find(|mutation| mutation.id == id) {
        (mutation_json(mutation, defaults), mutation_page(mutation, defaults))
    } else {
        let unknown = unknown_name("rule", id, rules.ids().chain(MUTATIONS.iter().map(|mutation| mutation.id)));
        let is_bare = !unknown.ends_with('?') && !rules.has_custom_rules();
        bail!("{unknown}{}", if is_bare { "; for a custom rule, pass its policy with --policy" } else { "" });
    };
    match format {
        OutputFormat::Text => write_page(&page, &mut out.screen())?,
        OutputFormat::Json => write_json(&json, out)?,
        OutputFormat::Markdown => write!(out, "{page}")?,
    }
    Ok(())
}
