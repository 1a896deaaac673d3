//! `berth policy show`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use serde::Serialize;
use serde_json::json;

use crate::admission::mutations::MUTATIONS;
use crate::cli::Exit;
use crate::cli::args::{Deployers, Manifests, Plain, Shared};
use crate::cli::output::{Output, complain_of_errors};
use crate::engine::Case;
use crate::input::{is_a_layer, is_shipped, load_policy};
use crate::manifest::ManifestRole;
use crate::model::Reference;
use crate::policy::{Action, Override, Policy, PortRange, RuleEntry, SourceLocation, Topic};
use crate::report::{TableRow, Tone, write_json};
use crate::run::Run;
use crate::syntax::to_yaml;
use crate::text::{Str, count};

#[derive(clap::Args)]
pub struct Args {
    /// Manifests to show the deciding overrides for. Policy files here count as --policy
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
    #[command(flatten)]
    shared: Shared,
    #[command(flatten)]
    manifests: Manifests,
}

/// The policy as it applies to one object.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Applied {
    object: Reference,
    overrides: Vec<String>,
    rules: Vec<Decided>,
    allowed_host_ports: Vec<PortRange>,
    reserved_host_ports: Vec<PortRange>,
    mutations: Vec<&'static str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Decided {
    rule: Str,
    action: Action,
    decided_by: Decider,
}

/// What sets a rule's action.
#[derive(strum::Display)]
enum Decider {
    #[strum(to_string = "default")]
    Default,
    #[strum(to_string = "spec.rules")]
    Rules,
    /// With its place and reason.
    #[strum(to_string = "the override at {0}")]
    Override(String),
    #[strum(to_string = "maxAction")]
    MaxAction,
}

impl Serialize for Decider {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.collect_str(self)
    }
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let is_policy = |path: &PathBuf| (path.is_file() || path.is_dir() || is_shipped(path)) && is_a_layer(path);
    let (layers, paths): (Vec<PathBuf>, Vec<PathBuf>) =
        args.paths.iter().cloned().partition(|path| args.shared.policy.is_empty() && is_policy(path));
    let policy = load_policy(&[args.shared.policy.clone(), layers].concat()).context("invalid policy")?;
    if paths.is_empty() {
        let merged = merged(&policy);
        match args.output {
            Plain::Json => write_json(&merged, out)?,
            Plain::Text => write!(out, "{}", to_yaml(&merged)?)?,
        }
        return Ok(Exit::Passed);
    }
    let custom = policy.workload_kinds().to_vec();
    let session = args.shared.load_with(policy, custom)?;
    let sources = args.manifests.read(&paths, &session, Deployers::Followed)?;
    let run = Run::new(session.context(), &session.cluster, &sources.files, false);
    let indexed = run.indexed();
    let mut objects = Vec::new();
    for file in &sources.files {
        for manifest in file.manifests.iter().filter(|manifest| manifest.role != ManifestRole::Values) {
            objects.push(indexed.with_request(manifest, |request| applied(&Case::new(request, indexed.facts(file)))));
        }
    }
    match args.output {
        Plain::Json => write_json(&json!({"objects": objects}), out)?,
        Plain::Text => {
            let mut screen = out.screen();
            let overridden = objects.iter().filter(|applied| !applied.overrides.is_empty()).count();
            let verdict = format!("Overrides match {overridden} of {}.", count(objects.len(), "object"));
            screen.verdict(&verdict, Tone::Strong, " A rule that is not listed has its default.")?;
            screen.table(&objects.iter().flat_map(Applied::rows).collect::<Vec<_>>())?;
        }
    }
    Ok(Exit::of(false, complain_of_errors(&paths, &sources)))
}

fn merged(policy: &Policy) -> serde_json::Value {
    let mut spec = policy.spec.clone();
    // Writing out a rule that has its own default for DaemonSets would replace that default.
    for rule in policy.rules.iter().filter(|rule| rule.for_daemonsets.is_none() && rule.topic != Topic::Custom) {
        spec.rules.entry(rule.id.to_string()).or_insert(rule.default);
    }
    json!({"apiVersion": "berth/v1", "kind": "Policy", "metadata": {"name": "merged"}, "spec": spec})
}

fn applied(case: &Case<'_>) -> Applied {
    let cx = case.context();
    let effective = cx.effective;
    Applied {
        object: case.request.object.reference(),
        overrides: effective.matched.iter().map(|(entry, at)| describe(entry, at)).collect(),
        rules: cx.policy().rules.iter().map(|rule| decided(rule, &cx)).collect(),
        allowed_host_ports: effective.allowed_ports().to_vec(),
        reserved_host_ports: effective.reserved_ports().to_vec(),
        mutations: MUTATIONS.iter().map(|mutation| mutation.id).filter(|id| effective.mutates(id)).collect(),
    }
}

fn decided(rule: &RuleEntry, cx: &crate::admission::Context<'_>) -> Decided {
    let action = cx.action_of(rule);
    let max_action = cx.policy().max_action();
    let decided_by = if action > max_action {
        Decider::MaxAction
    } else if let Some((_, entry, at)) = cx.effective.override_of(&rule.id) {
        Decider::Override(describe(entry, at))
    } else if cx.effective.action(&rule.id).is_some() {
        Decider::Rules
    } else {
        Decider::Default
    };
    Decided { rule: rule.id.clone(), action: action.min(max_action), decided_by }
}

fn describe(entry: &Override, at: &SourceLocation) -> String {
    format!("{at}: {}", entry.reason)
}

impl Applied {
    fn rows(&self) -> Vec<TableRow> {
        let or_none = |text: String| if text.is_empty() { "none".into() } else { text };
        let ports =
            |ranges: &[PortRange]| or_none(ranges.iter().map(PortRange::to_string).collect::<Vec<_>>().join(", "));
        let row = |what: &str, text: String| TableRow::plain([what.into()], &text);
        let (allowed, reserved) = (ports(&self.allowed_host_ports), ports(&self.reserved_host_ports));
        let mut rows = vec![
            TableRow { title: Some(self.object.to_string()), ..row("overrides", or_none(self.overrides.join("; "))) },
            row("host ports", format!("{allowed} allowed; {reserved} reserved")),
            row("mutations", or_none(self.mutations.join(", "))),
        ];
        for Decided { rule, action, decided_by } in &self.rules {
            if !matches!(decided_by, Decider::Default) {
                rows.push(row(rule, format!("{}, by {decided_by}", action.name())));
            }
        }
        rows
    }
}
