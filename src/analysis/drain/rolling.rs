//! `drain --rolling`: an upgrade, in which the nodes are drained one after another and each comes back empty.

use compact_str::format_compact;

use super::{DrainOptions, NodePlan, finish, start};
use crate::analysis::simulation::{Dormant, Progress, Simulation, is_daemon};
use crate::analysis::{Outset, PodCounts};
use crate::engine::RunContext;
use crate::index::Cluster;
use crate::model::{Kind, Object, label};
use crate::text::Str;

/// What one node holds fits on one like it, so a second spare helps only pods that must keep apart from the first.
const MAX_SPARES_TRIED: usize = 2;

/// The spare nodes of an upgrade.
#[derive(Clone, Copy, serde::Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Spares {
    /// How many stand by.
    pub surge: usize,
    /// The number beyond which more would not help.
    pub spare_nodes_needed: usize,
}

/// `surge` empty nodes like the one that is drained stand by. The cluster is as it was afterwards.
pub fn plan_rolling(
    cluster: &mut Cluster,
    nodes: &[Str],
    surge: usize,
    options: &DrainOptions,
    context: RunContext<'_>,
    progress: Progress<'_>,
) -> (Vec<NodePlan>, Spares) {
    let mut nodes = nodes.to_vec();
    nodes.sort();
    let outset = Outset::of(cluster, context);
    let mut with = |spares: usize| {
        upgrade(Simulation::from(&outset, cluster, context), &outset.pod_counts, &nodes, spares, options, progress)
    };
    let trouble =
        |plans: &[NodePlan]| plans.iter().map(|plan| plan.stranded + usize::from(plan.blocked)).sum::<usize>();
    let plans = with(surge.min(MAX_SPARES_TRIED));
    let mut best: Option<(usize, usize)> = None;
    for spares in 0..=MAX_SPARES_TRIED {
        let left = if spares == surge.min(MAX_SPARES_TRIED) { trouble(&plans) } else { trouble(&with(spares)) };
        if best.is_some_and(|(least, _)| left >= least) {
            break;
        }
        best = Some((left, spares));
        if left == 0 {
            break;
        }
    }
    (plans, Spares { surge, spare_nodes_needed: best.map_or(0, |(_, spares)| spares) })
}

fn upgrade(
    mut simulation: Simulation<'_>,
    pod_counts: &PodCounts,
    nodes: &[Str],
    spares: usize,
    options: &DrainOptions,
    progress: Progress<'_>,
) -> Vec<NodePlan> {
    // A workload without a pod has its node back before long.
    let dormant = Dormant::default();
    let mut plans = Vec::new();
    for name in nodes {
        progress(plans.len(), nodes.len());
        let Some(node) = simulation.cluster.nodes.find(name).map(|node| node.to_object()) else { continue };
        let names: Vec<Str> = (1..=spares).map(|number| format_compact!("(spare {number})")).collect();
        for spare in &names {
            add_spare(&node, spare, &mut simulation);
        }
        let drained = std::slice::from_ref(name);
        let plan = start(&mut simulation, drained, options);
        let displaced = simulation.run(&mut |_, _| {});
        let waiting = displaced.iter().filter_map(|displaced| simulation.still_waiting(displaced)).collect();
        let plan = finish(plan, displaced, &simulation, drained, &dormant);
        plans.push(NodePlan::new(name.clone(), plan, pod_counts));

        // A spare and the node that comes back are alike, so it is all the same which of them stays.
        simulation.cluster.apply(node);
        for mut pod in simulation.pods_on(&names) {
            simulation.cluster.remove(&pod);
            for spec in pod.pod_specs_mut() {
                spec.node_name = name.clone();
            }
            if !is_daemon(&pod) {
                simulation.cluster.apply(pod);
            }
        }
        for spare in &names {
            simulation.move_devices(spare, name);
            simulation.cluster.remove(&Object::named(Kind::Node, "", spare));
        }
        simulation.retry(waiting);
    }
    plans
}

/// With the pods that DaemonSets have on the original.
fn add_spare(original: &Object, name: &Str, simulation: &mut Simulation<'_>) {
    let mut spare = original.clone();
    spare.meta.name = name.clone();
    spare.meta.labels.insert(label::HOSTNAME, name.clone());
    simulation.cluster.apply(spare);
    simulation.copy_devices(&original.meta.name, name);
    for mut pod in simulation.pods_on(std::slice::from_ref(&original.meta.name)).into_iter().filter(is_daemon) {
        // The same names serve for every node, so that little is left to undo.
        let owner = pod.meta.controller().map(|owner| owner.name.clone()).unwrap_or_default();
        pod.meta.name = format_compact!("{owner}-{name}");
        for spec in pod.pod_specs_mut() {
            spec.node_name = name.clone();
        }
        simulation.cluster.apply(pod);
    }
}
