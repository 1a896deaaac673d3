//! `berth drain`

use anyhow::{Context, anyhow};

use super::args::{Plain, Shared};
use super::output::{self, Output};
use super::{Exit, nodes, progress};
use crate::analysis::drain::{DrainOptions, plan, plan_each, plan_rolling};
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::model::{Kind, LabelSelector};
use crate::report::Tone;
use crate::report::drain::{nothing_matched, write_nodes, write_nodes_as_json, write_pods, write_pods_as_json};
use crate::text::Str;

#[derive(clap::Args)]
pub struct Args {
    /// The nodes, drained together
    #[arg(value_name = "NODE", conflicts_with = "selector")]
    #[arg(required_unless_present_any = ["selector", "each", "rolling"])]
    nodes: Vec<String>,
    /// Choose the nodes by label
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<String>,
    /// Drain only the pods that match this label selector
    #[arg(long, value_name = "SELECTOR")]
    pod_selector: Option<String>,
    /// Drain each node alone, all of them by default, and sum up the problems by workload
    #[arg(long)]
    each: bool,
    /// Play an upgrade: drain the nodes one after another, all by default, and let each come back empty
    #[arg(long, conflicts_with = "each")]
    rolling: bool,
    /// With --rolling, so many spare nodes like the drained one stand by
    #[arg(long, value_name = "N", default_value_t = 0, requires = "rolling")]
    surge: usize,
    /// Leave the pods of DaemonSets in place
    #[arg(long, kubectl_switch())]
    ignore_daemonsets: bool,
    /// Accept losing the data in emptyDir volumes
    #[arg(long, kubectl_switch())]
    delete_emptydir_data: bool,
    /// Accept that pods without a controller are not replaced
    #[arg(long, kubectl_switch())]
    force: bool,
    /// Accept leaving behind the node-local data of claims
    #[arg(long)]
    delete_local_data: bool,
    /// What makes the exit code 1
    #[arg(long, value_name = "WHAT", default_value = "blocked")]
    fail_on: FailOn,
    /// The format of the report
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Plain,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum FailOn {
    /// A pod that holds the drain up
    Blocked,
    /// That, or a pod whose replacement has nowhere to run, loses its data, or has a place that is unknown
    Stranded,
}

impl FailOn {
    fn exit(self, is_blocked: bool, does_harm: bool) -> Exit {
        Exit::of(is_blocked || (does_harm && self == Self::Stranded), false)
    }
}

/// kubectl's switches also take `=true` and `=false`, and scripts written for it use both forms.
trait KubectlSwitch {
    fn kubectl_switch(self) -> Self;
}

impl KubectlSwitch for clap::Arg {
    fn kubectl_switch(self) -> Self {
        let optional = self.action(clap::ArgAction::Set).num_args(0..=1).require_equals(true).value_name("BOOL");
        optional
            .default_value("false")
            .default_missing_value("true")
            .hide_default_value(true)
            .hide_possible_values(true)
    }
}

pub fn run(args: &Args, out: &mut Output) -> anyhow::Result<Exit> {
    let parse = |text: &Option<String>| {
        text.as_deref().unwrap_or_default().parse::<LabelSelector>().map_err(|cause| anyhow!(cause))
    };
    let node_selector = parse(&args.selector).context("invalid --selector")?;
    let pod_selector = parse(&args.pod_selector).context("invalid --pod-selector")?;
    if args.shared.scope().is_some() {
        output::note("as in kubectl, a drain covers all namespaces; --pod-selector narrows it");
    }
    let mut session = args.shared.require_cluster()?.load()?;
    let context = RunContext::new(&session.policy, &session.user, session.now);
    let cluster = &mut *session.cluster;
    let (facts, written) = (context.facts(cluster), args.selector.as_deref().unwrap_or_default());
    let nodes = match args.nodes.as_slice() {
        [] => nodes::matching(&node_selector, "--selector", written, facts)?,
        names => nodes::named(names, facts)?,
    };
    let options = DrainOptions {
        pod_selector,
        ignore_daemonsets: args.ignore_daemonsets,
        delete_emptydir_data: args.delete_emptydir_data,
        delete_local_data: args.delete_local_data,
        force: args.force,
    };
    nodes::require_pods(cluster)?;
    if !cluster.coverage.knows(Kind::PodDisruptionBudget) {
        output::note("no PodDisruptionBudget is known; if the cluster has any, pass them too");
    }
    let remark = nothing_matched(args.pod_selector.as_deref(), &nodes);
    let is_empty = !has_any_pod(cluster, &nodes, &options.pod_selector);
    if is_empty && (args.output == Plain::Json || args.each || args.rolling) {
        output::note(&remark);
    }
    progress::show("planning the drain");
    if args.each || args.rolling {
        let mut show = |done: usize, all: usize| progress::show(format_args!("planning node {done} of {all}"));
        let (plans, spares) = if args.rolling {
            let (plans, spares) = plan_rolling(cluster, &nodes, args.surge, &options, context, &mut show);
            (plans, Some(spares))
        } else {
            (plan_each(cluster, &nodes, &options, context, &mut show), None)
        };
        match args.output {
            Plain::Text => write_nodes(&plans, spares, &mut out.screen())?,
            Plain::Json => write_nodes_as_json(&plans, spares, out)?,
        }
        return Ok(args.fail_on.exit(plans.iter().any(|node| node.blocked), plans.iter().any(|node| node.does_harm)));
    }
    let mut show = |done: usize, all: usize| progress::show(format_args!("placing pod {done} of {all}"));
    let plan = plan(cluster, &nodes, &options, context, &mut show);
    match args.output {
        Plain::Text if is_empty && plan.dormant.is_empty() && plan.node_notes.is_empty() => {
            out.screen().verdict(&remark, Tone::Strong, "")?
        }
        Plain::Text => write_pods(&plan, &nodes, session.now, &mut out.screen())?,
        Plain::Json => write_pods_as_json(&plan, out)?,
    }
    Ok(args.fail_on.exit(plan.is_blocked(), plan.does_harm()))
}

fn has_any_pod(cluster: &Cluster, nodes: &[Str], selector: &LabelSelector) -> bool {
    let mut pods = nodes.iter().filter_map(|name| cluster.nodes.find(name)).flat_map(|node| node.pods(&cluster.pods));
    pods.any(|pod| selector.matches(pod.labels()))
}
