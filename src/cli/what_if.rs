//! `berth what-if`

use anyhow::anyhow;
use clap::builder::NonEmptyStringValueParser;
use serde_json::json;

use super::args::{Plain, Shared};
use super::output::Output;
use super::{Exit, nodes, progress};
use crate::analysis::Outset;
use crate::analysis::what_if::{Change, Edit, Event, LabelChange, Scenario, play};
use crate::engine::RunContext;
use crate::model::{LabelSelector, Taint};
use crate::report::drain::CAVEAT;
use crate::report::what_if::{write_each, write_one};
use crate::report::write_json;
use crate::text::listed;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("change").multiple(true).required(true))]
#[command(group = clap::ArgGroup::new("which").required(true))]
#[command(override_usage = "berth what-if [OPTIONS] <NODE...|-l SELECTOR> <--lose|--taint ..|--label ..>
       berth what-if [OPTIONS] --lose-each KEY")]
pub struct Args {
    /// The nodes that change
    #[arg(value_name = "NODE", group = "which")]
    names: Vec<String>,
    /// Choose the nodes by label
    #[arg(short = 'l', long, value_name = "SELECTOR", group = "which", value_parser = NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// The same as --selector
    #[arg(long, value_name = "SELECTOR", group = "which", value_parser = NonEmptyStringValueParser::new())]
    nodes: Option<String>,
    /// They die: no budget helps, and no pool adds a node that matches
    #[arg(long, group = "change", conflicts_with_all = ["taint", "label"])]
    lose: bool,
    /// They get this taint, as do pools' future nodes that match (repeatable)
    #[arg(long, group = "change", value_name = "KEY[=VALUE]:EFFECT")]
    taint: Vec<Taint>,
    /// They get this label, or with KEY- lose it, as do pools' future nodes that match (repeatable)
    #[arg(long, group = "change", value_name = "KEY=VALUE|KEY-")]
    label: Vec<LabelChange>,
    /// Lose the nodes with each value of this label in turn, such as topology.kubernetes.io/zone
    #[arg(long, groups = ["change", "which"], value_name = "KEY", conflicts_with_all = ["lose", "taint", "label"])]
    lose_each: Option<String>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
    #[command(flatten)]
    shared: Shared,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let (flag, written) = if args.nodes.is_some() { ("--nodes", &args.nodes) } else { ("--selector", &args.selector) };
    let written = written.as_deref().unwrap_or_default();
    let selector = written.parse::<LabelSelector>().map_err(|cause| anyhow!("invalid {flag}: {cause}"))?;
    let (change, happening) = if args.lose || args.lose_each.is_some() {
        (Change::Lose, "lost")
    } else {
        (Change::Edit(Edit { taints: args.taint.clone(), labels: args.label.clone() }), "changed")
    };
    let mut session = args.shared.require_cluster()?.load()?;
    let context = RunContext::new(&session.policy, &session.user, session.now);
    let cluster = &mut *session.cluster;
    let facts = context.facts(cluster);
    for removed in args.label.iter().filter(|label| label.value.is_none()) {
        nodes::require_label(&removed.key, "--label", facts)?;
    }
    let events = match &args.lose_each {
        Some(key) => {
            nodes::require_label(key, "--lose-each", facts)?;
            Event::for_each_value(key, &change, &facts.cluster.nodes)
        }
        None if args.names.is_empty() => {
            let nodes = nodes::matching(&selector, flag, written, facts)?;
            vec![Event { name: written.into(), selector: Some(selector), nodes, change: &change }]
        }
        None => {
            let nodes = nodes::named(&args.names, facts)?;
            vec![Event { name: listed(&nodes), selector: None, nodes, change: &change }]
        }
    };
    nodes::require_pods(cluster)?;
    let namespace = args.shared.scope_in(cluster)?;

    let outset = Outset::of(cluster, context);
    let mut scenarios = Vec::new();
    let total = events.len();
    for (index, event) in events.into_iter().enumerate() {
        let stage = format!("scenario {} of {total}", index + 1);
        progress::show(&stage);
        let mut show = |done: usize, all: usize| progress::show(format_args!("{stage}: placing pod {done} of {all}"));
        let mut scenario = play(event, cluster, &outset, context, &mut show);
        if let Some(namespace) = namespace {
            scenario.workloads.retain(|impact| impact.object.namespace == namespace);
        }
        scenarios.push(scenario);
    }
    match (args.output, &args.lose_each, scenarios.first()) {
        (Plain::Text, Some(key), _) => write_each(&scenarios, key, &mut out.screen())?,
        (Plain::Text, None, Some(only)) => write_one(only, happening, &mut out.screen())?,
        _ => write_json(&json!({"scenarios": scenarios, "note": CAVEAT}), out)?,
    }
    Ok(Exit::of(!scenarios.iter().all(Scenario::is_harmless), false))
}
