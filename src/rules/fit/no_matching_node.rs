//! A pod without an eligible node stays Pending. The hint says what comes closest.

use crate::admission::Context;
use crate::check::diagnosis::{SUGGESTION_STEPS, nearest_miss, unseen_pools};
use crate::check::{Check, Culprit, Extent, Needs, Reporter, Rule, Topic};
use crate::index::NodeSet;
use crate::model::{Kind, Taint, Toleration};
use crate::policy::Action;
use crate::rules::BROKEN_CONSTRAINTS;
use crate::scheduler::filters::Filters;
use crate::scheduler::{AdmittedPod, PoolMiss, PoolObstacle, names_only, selected_by};
use crate::syntax::FieldPath;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "no-matching-node",
    summary: "no node or pool could take the pod, even if it were empty",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: BROKEN_CONSTRAINTS,
    checks: &[Check::Pod(Needs::Scheduler, check), Check::Pod(Needs::Nothing, check_pools_alone)],
    page: include_str!("no_matching_node.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let sets = pod.node_sets();
    if !sets.eligible.is_empty() || pod.pool_offers().any(|offer| offer.has_room()) {
        return;
    }
    let message = match pod.node_name {
        Some(name) if only_the_namespace_rules_out(pod, name) => return,
        Some(name) => format!("the node {} cannot run this pod", quoted(name)),
        None => {
            let verdict = Filters::new(pod, &[]).run().message(pod.nodes());
            format!("no node can take this pod: {}", verdict.unwrap_or_default())
        }
    };
    let Obstacle { path, description } = with_nearest_pool(obstacle(cx, pod), pod);
    let violation = report.violation(demands(pod), path, message).hint(description);
    let is_too_large = !sets.placeable.is_empty();
    if is_too_large {
        violation.extent(Extent::Requests(pod.requests().clone()));
    }
}

/// Without any node, the pools decide for a pod that can only run on theirs.
fn check_pools_alone(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let is_left_to_them = !pod.nodes().are_known() && pod.spec.uses_default_scheduler() && !cx.provenance.is_patch();
    if !is_left_to_them || pod.is_bound() || !runs_only_on_known_pools(pod) {
        return;
    }
    // At a limit a pool has nodes, which are not known here.
    let miss = pod
        .nearest_pool()
        .filter(|miss| !matches!(miss.obstacle, PoolObstacle::Limit(_) | PoolObstacle::NotAutoscaled));
    if let Some(Obstacle { path, description }) = miss.and_then(|miss| of_pool(&miss, pod)) {
        report.violation(demands(pod), path, "no pool can add a node for this pod").hint(description);
    }
}

fn runs_only_on_known_pools(pod: &AdmittedPod<'_>) -> bool {
    // A cluster that is scaled to zero lists its nodes, and has none.
    pod.facts.knows(Kind::Node) || pod.constraints.always(|wanted| names_only(pod.pools(), wanted, pod.facts.work))
}

/// That is `node-name-bypass`.
fn only_the_namespace_rules_out(pod: &AdmittedPod<'_>, node: &str) -> bool {
    let nodes = pod.nodes();
    pod.node_sets().selected.is_empty()
        && selected_by(&pod.constraints.without_imposed(), pod.facts).overlaps(&nodes.named(node))
}

fn demands(pod: &AdmittedPod<'_>) -> Vec<Culprit> {
    let work = pod.facts.work;
    let mut demands: Vec<Culprit> =
        pod.constraints.hard_requirements().flat_map(|wanted| Culprit::parts_of(wanted, work)).collect();
    demands.extend(work.each(pod.topology_keys(), 40).map(|key| Culprit::Key(key.into())));
    demands.extend(pod.node_name.map(|name| Culprit::Name(name.into())));
    demands
}

/// What is in the way, and the field to look at.
struct Obstacle {
    path: FieldPath,
    description: String,
}

/// Adds what stands in the way of a new node. Where only a pool has the pod's labels, that is all there is to say.
fn with_nearest_pool(of_nodes: Obstacle, pod: &AdmittedPod<'_>) -> Obstacle {
    let Some(miss) = pod.nearest_pool() else {
        let unseen = unseen_pools(pod.facts).map(|remark| format!("; {remark}"));
        return Obstacle { description: of_nodes.description + &unseen.unwrap_or_default(), ..of_nodes };
    };
    let Some(of_pool) = of_pool(&miss, pod) else { return of_nodes };
    if pod.node_sets().selected.is_empty() && !matches!(miss.obstacle, PoolObstacle::Label { .. }) {
        return of_pool;
    }
    Obstacle { description: format!("{}; {}", of_nodes.description, of_pool.description), ..of_nodes }
}

fn of_pool(miss: &PoolMiss<'_>, pod: &AdmittedPod<'_>) -> Option<Obstacle> {
    let path = match &miss.obstacle {
        PoolObstacle::Label { wanted, .. } | PoolObstacle::Ignored(wanted) => pod.requirement_path(wanted),
        PoolObstacle::TopologyKey(key) => topology_path(pod, key),
        PoolObstacle::Volume(_) => pod.path("volumes"),
        PoolObstacle::Size { .. } => resources_path(pod),
        PoolObstacle::Port { port, .. } => pod.port_path(Some(*port)),
        PoolObstacle::Taint(_) => pod.path("tolerations"),
        _ => pod.constraints.hard_requirements().next().map_or(pod.spec_path(), |first| pod.requirement_path(first)),
    };
    Some(Obstacle { path, description: miss.describe()? })
}

fn resources_path(pod: &AdmittedPod<'_>) -> FieldPath {
    pod.path("containers").index(0).field("resources")
}

fn topology_path(pod: &AdmittedPod<'_>, key: &str) -> FieldPath {
    let is_spread = pod.spec.hard_spreads().any(|spread| spread.topology_key == key);
    pod.path(if is_spread { "topologySpreadConstraints" } else { "affinity" })
}

/// Follows the node sets down to the first that is empty.
fn obstacle(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Obstacle {
    let sets = pod.node_sets();
    if sets.selected.is_empty() {
        return labels_in_the_way(pod);
    }
    // A taint is the obstacle only on a node that would do otherwise, and the control plane only if there is no other.
    let mut suitable = sets.selected.clone().without(&pod.too_small_nodes());
    if !sets.selected.is_within(cx.control_plane_nodes()) {
        suitable = suitable.without(cx.control_plane_nodes());
    }
    for key in pod.facts.work.each(pod.topology_keys(), pod.nodes().set_steps()) {
        suitable = suitable.and(pod.nodes().with_key(key));
    }
    if let Some(taint) = taint_in_the_way(cx, pod, &suitable) {
        return taint;
    }
    let of_any_node = size_in_the_way(pod).or_else(|| topology_key_in_the_way(pod));
    of_any_node.unwrap_or_else(|| Obstacle {
        path: pod.path("containers"),
        description: "no single node has enough of all the resources that it asks for".into(),
    })
}

fn labels_in_the_way(pod: &AdmittedPod<'_>) -> Obstacle {
    let nodes = pod.nodes();
    if let Some(name) = pod.node_name {
        let description = match nodes.find(name) {
            Some(_) => {
                "the node does not match the pod's own selector or affinity, so its kubelet will refuse the pod".into()
            }
            None => {
                pod.facts.work.charge(SUGGESTION_STEPS);
                nodes.describe_unknown(name)
            }
        };
        return Obstacle { path: pod.path("nodeName"), description };
    }
    match nearest_miss(&pod.constraints, pod.facts) {
        Some(miss) => Obstacle { path: pod.requirement_path(&miss.culprit), description: miss.description },
        None => Obstacle {
            path: pod.path("affinity"),
            description: "no term of the required node affinity can match".into(),
        },
    }
}

/// The lasting taint that keeps the pod off the most nodes of `suitable`.
fn taint_in_the_way(cx: &Context<'_>, pod: &AdmittedPod<'_>, suitable: &NodeSet) -> Option<Obstacle> {
    let in_the_way = pod.taints_in_the_way().into_iter().map(|(taint, nodes)| (taint, nodes.clone().and(suitable)));
    let (taint, tainted) = in_the_way.filter(|(_, nodes)| !nodes.is_empty()).max_by_key(|(_, nodes)| nodes.len())?;
    let mut description = format!(
        "the taint `{taint}` keeps the pod off {}; to run there, tolerate `{}`",
        pod.nodes().describe(&tainted),
        Toleration::of(taint)
    );
    if pod.is_daemon_set() && is_tolerated_too_late(cx, pod, taint) {
        description += " in the template, since the DaemonSet controller sees no toleration that the API server adds";
    }
    Some(Obstacle { path: pod.path("tolerations"), description })
}

fn is_tolerated_too_late(cx: &Context<'_>, pod: &AdmittedPod<'_>, taint: &Taint) -> bool {
    pod.is_named_after_a_resource(taint)
        || cx.imposed().tolerations.iter().any(|toleration| toleration.tolerates(taint))
}

/// The nodes that an obstacle other than a taint is described for.
fn within_reach<'p>(pod: &'p AdmittedPod<'_>) -> &'p NodeSet {
    let sets = pod.node_sets();
    if sets.permitted.is_empty() { &sets.selected } else { &sets.permitted }
}

fn size_in_the_way(pod: &AdmittedPod<'_>) -> Option<Obstacle> {
    let nodes = pod.nodes();
    let within_reach = within_reach(pod);
    let mut too_small = pod
        .node_requests()
        .map(|(resource, wanted)| (resource, wanted, nodes.smaller_than(resource, wanted, pod.facts.work)));
    let (resource, wanted, too_small) = too_small.find(|(.., too_small)| within_reach.is_within(too_small))?;
    let most = nodes.largest(resource, within_reach).map_or("none".into(), |most| format!("at most {most}"));
    let mut description =
        format!("it asks for {wanted} of {}, and the nodes that it may use have {most}", quoted(resource));
    if pod.defaults.requests.contains(resource) {
        description += "; a LimitRange fills in what its containers leave out";
    }
    let unselected = nodes.except(&too_small).without(&pod.node_sets().selected);
    if !unselected.is_empty() {
        description += &format!("; its selector or affinity rules out {}, with enough", nodes.describe(&unselected));
    }
    Some(Obstacle { path: resources_path(pod), description })
}

fn topology_key_in_the_way(pod: &AdmittedPod<'_>) -> Option<Obstacle> {
    let key = pod.topology_keys().find(|key| !within_reach(pod).is_within(pod.nodes().with_key(key)))?;
    let path = topology_path(pod, key);
    Some(Obstacle { path, description: format!("no node that it may use has the topology key {}", quoted(key)) })
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::DEFAULT_TOLERATIONS;
    use crate::testing::{
        KATA_CLASS, Scenario, alone, expression, in_cluster, namespace, node, pod, resources, sized_node, terms,
        workload,
    };

    const OVER_RACKS: &str =
        "topologySpreadConstraints: [{maxSkew: 1, topologyKey: rack, whenUnsatisfiable: DoNotSchedule}]";
    const FOR_A_NEW_POOL: &str =
        "nodeSelector: {pool: new, kubernetes.io/arch: arm64}, containers: [{resources: {requests: {cpu: 9}}}]";

    fn with_pool(limits: &str) -> Scenario {
        in_cluster().under(&["nodePools: [{name: p, labels: {pool: new}, ", limits, "}]"].concat())
    }

    #[test]
    fn an_affinity_on_a_label_that_no_node_has() {
        assert_snapshot!(in_cluster().report(&pod(&terms(&[&expression("is_worker", "In", "true")]))), @"
        warn[no-matching-node]: no node can take this pod: 0/5 nodes are available: 2 node(s) had
            untolerated taint(s), 3 node(s) didn't match Pod's node affinity/selector.
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0]
        help: no node has `is_worker`
        ");
    }

    #[rstest]
    #[case::key_with_a_typo("nodeSelector: {pol: edge}", "nodeSelector[pol]", "no node has `pol`; 4 nodes have `pool`")]
    #[case::never_together(
        "nodeSelector: {disk: ssd, pool: edge}",
        "nodeSelector[pool]",
        "1 node has `disk=ssd` (worker-1), but not `pool=edge`"
    )]
    #[case::taint(
        "nodeSelector: {pool: gpu}",
        "tolerations",
        "tolerate `{key: dedicated, value: \"gpu\", effect: NoSchedule}`"
    )]
    #[case::size(
        "containers: [{resources: {limits: {memory: 20Gi}}}]",
        "containers[0].resources",
        "20Gi of `memory`, and the nodes that it may use have at most 16Gi"
    )]
    #[case::topology_key(OVER_RACKS, "topologySpreadConstraints", "topology key `rack`")]
    fn gives_the_nearest_miss(#[case] fields: &str, #[case] field: &str, #[case] words: &str) {
        let finding = in_cluster().only_finding(&pod(fields));
        assert_eq!(finding.verdict, "warn:no-matching-node");
        assert_eq!(finding.field, format!("spec.{field}"));
        finding.assert_says(words);
    }

    fn with_gpu_node(taint: &str) -> Scenario {
        let taints = format!("taints: [{{key: {taint}, effect: NoSchedule}}]");
        in_cluster().with(&sized_node("accel", &taints, "pods: 110, example.com/gpu: 1"))
    }

    fn with_a_gpu(kind: &str) -> String {
        workload(kind, "", &resources("limits: {example.com/gpu: 1}"))
    }

    #[test]
    fn the_only_node_with_the_resource_is_tainted() {
        assert_snapshot!(with_gpu_node("accelerator").report(&with_a_gpu("Job")), @"
        warn[no-matching-node]: no node can take this pod: 0/6 nodes are available: 3 Insufficient
            example.com/gpu, 3 node(s) had untolerated taint(s).
        at spec.template.spec.tolerations
        help: the taint `accelerator:NoSchedule` keeps the pod off accel; to run there, tolerate `{key:
            accelerator, operator: Exists, effect: NoSchedule}`
        ");
    }

    #[test]
    fn the_api_server_tolerates_the_taint_of_a_resource() {
        let scenario = with_gpu_node("example.com/gpu");
        assert_eq!(scenario.verdicts(&with_a_gpu("Job")), "");
        assert_eq!(
            scenario.under("extendedResourceToleration: false").verdicts(&with_a_gpu("Job")),
            "warn:no-matching-node"
        );
        scenario.only_finding(&with_a_gpu("DaemonSet")).assert_says("the DaemonSet controller sees no toleration");
    }

    #[test]
    fn a_daemonset_cannot_rely_on_the_tolerations_of_its_namespace() {
        let scenario = in_cluster()
            .with(&namespace(&[(DEFAULT_TOLERATIONS, r#"'[{"key": "dedicated", "operator": "Exists"}]'"#)]));
        let on_gpu_pool = |kind: &str| scenario.verdicts(&workload(kind, "", "nodeSelector: {pool: gpu}"));
        assert_eq!(on_gpu_pool("Deployment"), "");
        assert_eq!(on_gpu_pool("DaemonSet"), "warn:no-matching-node");
    }

    #[test]
    fn a_device_class_serves_a_resource_that_no_node_lists() {
        let class = "{apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu},
            spec: {extendedResourceName: example.com/gpu}}";
        assert_eq!(in_cluster().verdicts(&with_a_gpu("Job")), "warn:no-matching-node");
        assert_eq!(in_cluster().with(class).verdicts(&with_a_gpu("Job")), "");
    }

    #[test]
    fn a_node_name_with_a_typo() {
        assert_snapshot!(in_cluster().under("rules: {node-name-set: ignore}").report(&pod("nodeName: workr-1")), @"
        warn[no-matching-node]: the node `workr-1` cannot run this pod
        at spec.nodeName
        help: there is no node `workr-1`; did you mean `worker-1`?
        ");
    }

    #[test]
    fn a_label_from_the_runtime_class() {
        assert_snapshot!(in_cluster().with(KATA_CLASS).report(&pod("runtimeClassName: kata")), @"
        warn[no-matching-node]: no node can take this pod: 0/5 nodes are available: 2 node(s) had
            untolerated taint(s), 3 node(s) didn't match Pod's node affinity/selector.
        at spec
        help: no node has `kata` (from the RuntimeClass)
        ");
    }

    #[rstest]
    #[case::a_cordon("unschedulable: true")]
    #[case::not_ready("taints: [{key: node.kubernetes.io/not-ready, effect: NoExecute}]")]
    #[case::a_network_plugin("taints: [{key: node.cilium.io/agent-not-ready, value: 'true', effect: NoExecute}]")]
    #[case::a_scale_down("taints: [{key: ToBeDeletedByClusterAutoscaler, value: '1', effect: NoSchedule}]")]
    #[case::by_prefix("taints: [{key: startup-taint.cluster-autoscaler.kubernetes.io/gpu, effect: NoSchedule}]")]
    #[case::added_by_the_policy("taints: [{key: example.com/warming-up, effect: NoSchedule}]")]
    fn what_passes_by_itself_is_no_obstacle(#[case] spec: &str) {
        let scenario = alone().under("passingTaints: ['example.com/warm*']").with(&node("w", "", spec));
        assert_eq!(scenario.verdicts(&pod("")), "");
        assert_eq!(scenario.verdicts(&pod("nodeName: w")), "warn:node-name-set");
        assert_eq!(scenario.verdicts(&pod("tolerations: [{key: node.cilium.io/agent-notready}]")), "");
    }

    #[test]
    fn only_a_lasting_taint_is_advised_as_a_toleration() {
        let taints = "taints: [{key: a, effect: NoSchedule}, {key: karpenter.sh/unregistered, effect: NoExecute}]";
        alone().with(&node("w", "", taints)).only_finding(&pod("")).assert_says("tolerate `{key: a,");
    }

    #[rstest]
    #[case::too_small("allocatable: {cpu: 8}", FOR_A_NEW_POOL)]
    #[case::tainted("taints: [t]", FOR_A_NEW_POOL)]
    #[case::at_its_limit("maxNodes: 0", FOR_A_NEW_POOL)]
    #[case::without_the_label("", "nodeSelector: {pool: new, disk: ssd}")]
    fn a_pool_does_not_help(#[case] limits: &str, #[case] fields: &str) {
        assert_eq!(with_pool(limits).verdicts(&pod(fields)), "warn:no-matching-node");
    }

    #[rstest]
    #[case::a_pool_could_add_a_node(with_pool(""), pod(FOR_A_NEW_POOL))]
    #[case::another_scheduler(in_cluster(), pod("schedulerName: other, nodeSelector: {a: b}"))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
