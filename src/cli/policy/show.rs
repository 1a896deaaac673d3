//! `berth policy show`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Context;
use serde::Serialize;
use serde_json::json;

use crate::cli::Exit;
use crate::cli::args::{Manifests, Plain, Shared};
use crate::cli::judging::{Run, complain_of_errors};
use crate::cli::output::Output;
use crate::engine::Case;
use crate::input::load_policy;
use crate::model::Reference;
use crate::mutations::MUTATIONS;
use crate::policy::{Action, Policy, PortRange, SourceLocation};
use crate::report::{write_json, write_table};
use crate::rules::{RULES, Rule};
use crate::syntax::to_yaml;
use crate::text::{listed, printable};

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
    rule: &'static str,
    action: Action,
    decided_by: String,
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let is_policy =
        |path: &PathBuf| (path.is_file() || path.is_dir()) && load_policy(std::slice::from_ref(path)).is_ok();
    let (layers, paths): (Vec<PathBuf>, Vec<PathBuf>) =
        args.paths.iter().cloned().partition(|path| args.shared.policy.is_empty() && is_policy(path));
    let policy = load_policy(&[args.shared.policy.clone(), layers].concat()).context("invalid policy")?;
    if paths.is_empty() {
        let merged = merged(&policy);
        if args.output == Plain::Json { write_json(&merged, out) } else { write!(out, "{}", to_yaml(&merged)?) }?;
        return Ok(Exit::Passed);
    }
    let custom = policy.workload_kinds().to_vec();
    let session = args.shared.load_with(policy, &custom)?;
    let files = args.manifests.read(&paths, &session)?;
    let run = Run { context: session.context(), cluster: &session.cluster, files: &files, as_update: false };
    let objects: Vec<Applied> = run.with_judge(|judge| {
        let manifests = files.iter().flat_map(|file| file.manifests.iter().map(move |manifest| (file, manifest)));
        manifests
            .map(|(file, manifest)| {
                judge.with_request(manifest, |request| applied(&Case::new(request, &session.policy, judge.facts(file))))
            })
            .collect()
    });
    match args.output {
        Plain::Json => write_json(&json!({"objects": objects}), out)?,
        Plain::Text => objects.iter().try_for_each(|applied| applied.write(out))?,
    }
    Ok(Exit::of(false, complain_of_errors(&paths, &files)))
}

fn merged(policy: &Policy) -> serde_json::Value {
    let mut spec = policy.spec.clone();
    // Writing out a rule that has its own default for DaemonSets would replace that default.
    for rule in RULES.iter().filter(|rule| rule.for_daemonsets.is_none()) {
        spec.rules.entry(rule.id.into()).or_insert(rule.default);
    }
    json!({"apiVersion": "berth/v1", "kind": "Policy", "metadata": {"name": "merged"}, "spec": spec})
}

fn applied(case: &Case<'_>) -> Applied {
    let (settings, cx) = (&case.settings, case.context(case.object()));
    let describe = |reason: &str, at: &SourceLocation| format!("{at}: {reason}");
    let decided = |rule: &Rule| {
        let action = cx.action(rule);
        let source = match settings.override_of(rule.id) {
            _ if action > settings.policy.max_action() => "maxAction".into(),
            Some((_, entry, at)) => format!("the override at {}", describe(&entry.reason, at)),
            None if settings.action(rule.id).is_some() => "spec.rules".into(),
            None => "default".into(),
        };
        Decided { rule: rule.id, action: action.min(settings.policy.max_action()), decided_by: source }
    };
    Applied {
        object: case.request.object.reference(),
        overrides: settings.matched.iter().map(|(entry, at)| describe(&entry.reason, at)).collect(),
        rules: RULES.iter().map(decided).collect(),
        allowed_host_ports: settings.allowed_ports().to_vec(),
        reserved_host_ports: settings.reserved_ports().to_vec(),
        mutations: MUTATIONS.iter().map(|mutation| mutation.id).filter(|id| settings.mutates(id)).collect(),
    }
}

impl Applied {
    fn write(&self, out: &mut Output) -> std::io::Result<()> {
        let or_none = |text: String| if text.is_empty() { "none".into() } else { text };
        let ports =
            |ranges: &[PortRange]| or_none(ranges.iter().map(PortRange::to_string).collect::<Vec<_>>().join(", "));
        writeln!(out, "{}", printable(&self.object.to_string()))?;
        writeln!(out, "  matching overrides: {}", printable(&or_none(self.overrides.join("; "))))?;
        writeln!(
            out,
            "  host ports: {} allowed; {} reserved",
            ports(&self.allowed_host_ports),
            ports(&self.reserved_host_ports)
        )?;
        writeln!(out, "  mutations: {}", or_none(listed(&self.mutations)))?;
        let changed = self.rules.iter().filter(|decided| decided.decided_by != "default");
        write_table(
            "  ",
            &changed.map(|d| [d.rule.into(), d.action.name().into(), d.decided_by.clone()]).collect::<Vec<_>>(),
            out,
        )?;
        writeln!(out, "  all other rules have their default\n")
    }
}
