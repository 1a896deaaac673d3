//! What a pool answers for one pod, on a cluster whose only node is of no use.

use rstest::rstest;

use crate::engine::with_admitted_pods;
use crate::model::OPENSHIFT_SELECTOR;
use crate::testing::{
    Scenario, alone, expression, mounting, namespace, node, node_pool, pod, ports, resources, sized_node, spread,
    terms, workload, zonal_disk,
};

const GENERATION: &str = "karpenter.k8s.aws/instance-generation";
const ZONE: &str = "topology.kubernetes.io/zone";

fn with(objects: &str) -> Scenario {
    alone().with(&node("spare", "", "taints: [{key: spare, effect: NoSchedule}]")).with(objects)
}

fn requiring(requirements: &str) -> Scenario {
    with(&node_pool("p", &format!("requirements: [{requirements}]"), ""))
}

/// The name of the pool that would add a node, or else what stands in the way.
fn answer(scenario: &Scenario, manifest: &str) -> String {
    let mut answers = scenario.run(manifest, |request, facts| {
        with_admitted_pods(request, facts, |pod| match pod.pools_ever(pod.all_claims()).growing().next() {
            Some(offer) => offer.pool.name.to_string(),
            None => {
                pod.pools_ever(pod.all_claims()).nearest().and_then(|miss| miss.describe(pod.facts)).unwrap_or_default()
            }
        })
    });
    answers.remove(0)
}

#[track_caller]
fn assert_answers(scenario: &Scenario, manifest: &str, ending: &str) {
    let answer = answer(scenario, manifest);
    assert!(answer == ending || answer.ends_with(&format!("`p`, {ending}")), "{answer}");
}

/// From a form like "In 4 6".
fn requirement(key: &str, short: &str) -> String {
    let mut words = short.split(' ');
    let operator = words.next().unwrap();
    format!("{{key: {key}, operator: {operator}, values: {:?}}}", words.collect::<Vec<_>>())
}

const ASKED: [&str; 8] = ["In 5", "In 4 7", "In old", "NotIn 5", "Exists", "DoesNotExist", "Gt 5", "Lt 5"];

/// For each of `ASKED`, `y` if the pool may serve a pod that asks for it.
fn served(scenario: &Scenario, key: &str) -> String {
    let is_served = |asked: &str| answer(scenario, &pod(&terms(&[&requirement(key, asked)]))) == "p";
    ASKED.map(|asked| if is_served(asked) { "y" } else { "-" }).join(" ")
}

#[rstest]
#[case("In 5", "y - - - y - - -")]
#[case("In 5 7", "y y - y y - y -")]
#[case("NotIn 5", "- y y y y y y y")]
#[case("Exists", "y y y y y - y y")]
#[case("DoesNotExist", "- - - y - y - -")]
#[case("Gt 5", "- y - y y - y -")]
#[case("Gte 5", "y y - y y - y -")]
#[case("Lt 5", "- y - y y - - y")]
#[case("Lte 5", "y y - y y - - y")]
fn a_requirement_serves_the_pods_that_share_a_value_with_it(
    #[case] listed: &str,
    #[case] expected: &str,
    #[values(GENERATION, "example.com/own")] key: &str,
) {
    assert_eq!(served(&requiring(&requirement(key, listed)), key), expected);
}

#[rstest]
#[case::the_instance_types_give_it(GENERATION, "y y y y y y y y")]
#[case::nothing_gives_it("example.com/own", "- - - y - y - -")]
fn a_label_that_the_pool_does_not_list(#[case] key: &str, #[case] expected: &str) {
    assert_eq!(served(&requiring(""), key), expected);
}

#[test]
fn requirements_on_one_key_all_hold() {
    let both = [requirement(GENERATION, "Gt 4"), requirement(GENERATION, "NotIn 7")].join(", ");
    assert_eq!(served(&requiring(&both), GENERATION), "y - - y y - y -");
}

#[rstest]
#[case::its_name("nodeSelector: {karpenter.sh/nodepool: p}", "p")]
#[case::its_class("nodeSelector: {karpenter.k8s.aws/ec2nodeclass: default}", "p")]
#[case::an_old_name_of_a_label("nodeSelector: {failure-domain.beta.kubernetes.io/zone: a}", "p")]
#[case::a_second_term(&terms(&[&expression(ZONE, "In", "b"), &expression(ZONE, "In", "a")]), "p")]
#[case::another_zone(
    "nodeSelector: {topology.ebs.csi.aws.com/zone: b}",
    "has `topology.kubernetes.io/zone=a`, not `topology.ebs.csi.aws.com/zone=b`"
)]
#[case::a_key_without_its_prefix(
    "nodeSelector: {zone: a}",
    "does not give its nodes `zone`, only `topology.kubernetes.io/zone`"
)]
#[case::a_host_that_is_excluded(
    &terms(&[&expression("kubernetes.io/hostname", "NotIn", "spare")]),
    "is Karpenter's, which ignores every pod that selects by `kubernetes.io/hostname`"
)]
#[case::a_capacity_type(
    "nodeSelector: {karpenter.sh/capacity-type: ondemand}",
    "cannot meet `karpenter.sh/capacity-type=ondemand`"
)]
#[case::a_host_by_name("nodeSelector: {kubernetes.io/hostname: other}", "")]
#[case::a_topology_key(&spread("topologyKey: rack"), "does not give its nodes the topology key `rack`")]
#[case::a_disk_in_its_zone(&mounting("near"), "p")]
#[case::a_disk_elsewhere(&mounting("far"), "adds no node where claim `far` has its volume")]
fn a_pool_in_one_zone(#[case] fields: &str, #[case] expected: &str) {
    let scenario = requiring(&requirement(ZONE, "In a")).with(&zonal_disk("near", "a")).with(&zonal_disk("far", "b"));
    assert_answers(&scenario, &pod(fields), expected);
}

#[test]
fn one_node_must_meet_the_selector_and_reach_the_disk() {
    let scenario = requiring(&requirement(ZONE, "In a b")).with(&zonal_disk("data", "b"));
    let in_zone = |zone: &str| pod(&format!("nodeSelector: {{{ZONE}: {zone}}}, {}", mounting("data")));
    assert_answers(&scenario, &in_zone("b"), "p");
    assert_answers(&scenario, &in_zone("a"), "adds no node where claim `data` has its volume");
}

#[rstest]
#[case::a_taint("taints: [{key: gpu, effect: NoSchedule}]", "", "has the taint `gpu:NoSchedule`")]
#[case::a_soft_taint("taints: [{key: gpu, effect: PreferNoSchedule}]", "", "p")]
#[case::a_startup_taint("startupTaints: [{key: gpu, effect: NoSchedule}]", "", "p")]
#[case::switched_off("", "limits: {cpu: 0}", "has a limit of 0 on `cpu`")]
#[case::a_limit_below_the_pod("", "limits: {cpu: 3}", "would exceed its limit of 3 of `cpu`")]
#[case::a_limit_on_something_else("", "limits: {nvidia.com/gpu: 0}", "p")]
#[case::static_pool("", "replicas: 2", "is not autoscaled")]
#[case::small_types(
    "requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: Lt, values: ['4']}]",
    "",
    "has nodes with at most 3 of `cpu`, and the pod requests 4"
)]
#[case::types_above_the_limit(
    "requirements: [{key: karpenter.k8s.aws/instance-cpu, operator: In, values: ['16', '32']}]",
    "limits: {cpu: 8}",
    "would exceed its limit of 8 of `cpu`"
)]
fn a_pod_of_four_cores(#[case] template: &str, #[case] spec: &str, #[case] expected: &str) {
    let answer = answer(&with(&node_pool("p", template, spec)), &pod(&resources("requests: {cpu: 4}")));
    assert!(answer.trim_start_matches("the nearest pool, `p`, ").starts_with(expected), "{answer}");
    assert_eq!(answer == "p", expected == "p");
}

#[rstest]
#[case::used_up("resources: {cpu: 10}", "would exceed its limit of 10 of `cpu`")]
#[case::not_ready("conditions: [{type: Ready, status: 'False'}]", "is not ready")]
#[case::ready("resources: {cpu: 8}, conditions: [{type: Ready, status: 'True'}]", "p")]
fn the_status_of_a_node_pool(#[case] status: &str, #[case] expected: &str) {
    let with_status = format!("status: {{{status}}}, metadata:");
    let pool = node_pool("p", "", "limits: {cpu: 10}").replacen("metadata:", &with_status, 1);
    assert_answers(&with(&pool), &pod(""), expected);
}

#[rstest]
#[case("DoesNotExist", "has no `nvidia.com/gpu`")]
#[case("Gt 0", "p")]
fn a_pool_may_rule_out_gpus(#[case] count: &str, #[case] expected: &str) {
    let scenario = requiring(&requirement("karpenter.k8s.aws/instance-gpu-count", count));
    assert_answers(&scenario, &pod(&resources("limits: {nvidia.com/gpu: 1}")), expected);
}

#[test]
fn the_zone_of_a_disk_stands_for_its_region() {
    let in_region = format!("matchExpressions: [{}, ", expression("topology.kubernetes.io/region", "In", "r"));
    let scenario = with(&zonal_disk("data", "a").replace("matchExpressions: [", &in_region));
    assert_answers(&scenario.under("nodePools: [{name: p}]"), &pod(&mounting("data")), "p");
}

#[test]
fn a_pod_must_leave_the_least_number_of_values() {
    let family = "karpenter.k8s.aws/instance-family";
    let scenario = requiring(&format!("{{key: {family}, operator: Exists, minValues: 2}}"));
    let asking = |families: &str| pod(&terms(&[&requirement(family, families)]));
    assert_answers(&scenario, &asking("In m5 c5"), "p");
    assert!(answer(&scenario, &asking("In m5")).contains("needs a choice of 2 values"));
}

#[rstest]
#[case::azure("karpenter.azure.com", "karpenter.azure.com/sku-family: D", true)]
#[case::a_label_of_another_cloud("karpenter.azure.com", "karpenter.k8s.aws/instance-family: m5", false)]
#[case::auto_mode("eks.amazonaws.com", "eks.amazonaws.com/instance-family: m5", true)]
#[case::auto_mode_has_labels_of_its_own("eks.amazonaws.com", "karpenter.k8s.aws/instance-family: m5", false)]
#[case::auto_mode_has_no_windows("eks.amazonaws.com", "kubernetes.io/os: windows", false)]
#[case::an_unknown_cloud("karpenter.example.com", "example.com/size: large", true)]
fn the_provider_decides_which_labels_are_free(#[case] group: &str, #[case] selector: &str, #[case] is_served: bool) {
    let scenario = with(&node_pool("p", "", "").replace("karpenter.k8s.aws", group));
    assert_eq!(answer(&scenario, &pod(&format!("nodeSelector: {{{selector}}}"))) == "p", is_served);
}

#[test]
fn the_heaviest_pool_is_asked_first_and_the_nearest_is_named() {
    assert_answers(&with(&(node_pool("a", "", "") + &node_pool("p", "", "weight: 5"))), &pod(""), "p");
    let wrong_zone = node_pool("a", &format!("requirements: [{}]", requirement(ZONE, "In a")), "");
    let scenario = with(&(wrong_zone + &node_pool("p", "", "limits: {cpu: 0}")));
    assert_answers(&scenario, &pod(&format!("nodeSelector: {{{ZONE}: b}}")), "has a limit of 0 on `cpu`");
}

#[rstest]
#[case::room_beside_it(&resources("requests: {cpu: 3}"), "p")]
#[case::no_room(
    &resources("requests: {cpu: 4}"),
    "has nodes with at most 4 of `cpu`, of which DaemonSets take 1, and the pod requests 4"
)]
#[case::an_unlisted_resource(&resources("limits: {example.com/gpu: 1}"), "has no `example.com/gpu`")]
#[case::its_port(&ports(&[80]), "has 80/TCP taken on every node, by DaemonSet shop/app")]
fn a_daemonset_gets_there_first(#[case] fields: &str, #[case] expected: &str) {
    let agent = "containers: [{resources: {requests: {cpu: 1}}, ports: [{hostPort: 80}]}]";
    let scenario = with(&workload("DaemonSet", "", agent)).under("nodePools: [{name: p, allocatable: {cpu: 4}}]");
    assert_answers(&scenario, &pod(fields), expected);
}

#[test]
fn a_daemonset_that_may_stay_away_proves_nothing() {
    let agent = format!("nodeSelector: {{kubernetes.io/arch: arm64}}, {}", ports(&[80]));
    assert_answers(&requiring("").with(&workload("DaemonSet", "", &agent)), &pod(&ports(&[80])), "p");
}

const GPU_MACHINES: &str = "{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet,
    metadata: {name: p, namespace: machines, annotations: {machine.openshift.io/vCPU: '8',
        machine.openshift.io/memoryMb: '1024', machine.openshift.io/GPU: '1',
        machine.openshift.io/cluster-api-autoscaler-node-group-max-size: '2'}},
    spec: {replicas: 0, template: {spec: {metadata: {labels: {role: gpu}}}}}}";

#[rstest]
#[case::its_label("nodeSelector: {role: gpu}", "p")]
#[case::its_gpu(&resources("limits: {nvidia.com/gpu: 1}"), "p")]
#[case::its_memory(
    &resources("requests: {memory: 2Gi}"),
    "has nodes with at most 1Gi of `memory`, and the pod requests 2Gi"
)]
#[case::no_zone_at_zero(
    &spread("topologyKey: topology.kubernetes.io/zone"),
    "does not give its nodes the topology key `topology.kubernetes.io/zone`"
)]
#[case::an_expendable_pod("priority: -11", "does not grow for a pod whose priority is below -10")]
fn a_machine_set_at_zero(#[case] fields: &str, #[case] expected: &str) {
    assert_answers(&with(GPU_MACHINES), &pod(fields), expected);
}

#[rstest]
#[case::at_its_most("replicas: 0", "replicas: 2", "is at its limit of 2 nodes")]
#[case::without_an_autoscaler("max-size", "min-size", "is not autoscaled")]
fn a_machine_set_that_does_not_grow(#[case] from: &str, #[case] to: &str, #[case] expected: &str) {
    assert_answers(&with(&GPU_MACHINES.replace(from, to)), &pod(""), expected);
}

#[test]
fn a_machine_set_with_a_node_adds_another_like_it() {
    let known = "annotations: {machine.openshift.io/machine: machines/p-x7k2q}, labels: {disk: ssd, ";
    let member = sized_node("member", "", "cpu: 6, pods: 110").replace("labels: {", known);
    let scenario = with(&GPU_MACHINES.replace("replicas: 0", "replicas: 1")).with(&member);
    assert_answers(&scenario, &pod("nodeSelector: {disk: ssd}"), "p");
    assert!(answer(&scenario, &pod(&resources("requests: {cpu: 7}"))).contains("at most 6 of `cpu`"));
}

#[test]
fn a_machine_deployment_is_read_from_its_annotations() {
    let scenario = with(
        "{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, spec: {replicas: 0},
          metadata: {name: p, annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '3',
            capacity.cluster-autoscaler.kubernetes.io/labels: 'a=1,b=2',
            capacity.cluster-autoscaler.kubernetes.io/taints: 'nonsense,batch=yes:NoSchedule'}}}",
    );
    assert_answers(&scenario, &pod("nodeSelector: {b: '2'}, tolerations: [{key: batch, operator: Exists}]"), "p");
    assert!(answer(&scenario, &pod("nodeSelector: {b: '2'}")).contains("has the taint `batch=yes:NoSchedule`"));
}

#[rstest]
#[case::its_own("live", "p")]
#[case::another("test", "")]
fn a_machine_deployment_serves_one_cluster(#[case] cluster: &str, #[case] expected: &str) {
    let named = format!("annotations: {{cluster.x-k8s.io/cluster-name: {cluster}}}, labels:");
    let scenario = with(&node("member", "", "").replace("labels:", &named)).with(
        "{apiVersion: cluster.x-k8s.io/v1beta1, kind: MachineDeployment, spec: {clusterName: live},
          metadata: {name: p, annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: '3'}}}",
    );
    assert_answers(&scenario, &pod(""), expected);
}

#[test]
fn a_manifest_wins_over_the_cluster_which_wins_over_the_policy() {
    let in_zone = |zone: &str| node_pool("p", &format!("requirements: [{}]", expression(ZONE, "In", zone)), "");
    let zones = |scenario: &Scenario| {
        ["a", "b", "c"].map(|zone| answer(scenario, &pod(&format!("nodeSelector: {{{ZONE}: {zone}}}"))) == "p")
    };
    let declared =
        with("").under(&format!("nodePools: [{{name: p, requirements: [{}]}}]", expression(ZONE, "In", "a")));
    assert_eq!(zones(&declared), [true, false, false]);
    let stored = declared.with(&in_zone("b"));
    assert_eq!(zones(&stored), [false, true, false]);
    assert_eq!(zones(&stored.beside(&in_zone("c"))), [false, false, true]);
}

fn labelled_pool(name: &str, value: &str, more: &str) -> String {
    node_pool(name, &format!("requirements: [{}], {more}", expression("pool", "In", value)), "")
}

#[rstest]
#[case::confined_by_the_cluster_default("defaultNodeSelector: pool=general", "p")]
#[case::everywhere("", "has 80/TCP taken on every node, by DaemonSet agents/agent")]
fn a_daemonset_is_admitted_like_any_workload(#[case] policy: &str, #[case] expected: &str) {
    let agent = workload("DaemonSet", "", &ports(&[80])).replacen("name: app", "name: agent, namespace: agents", 1);
    let scenario = with(&labelled_pool("p", "edge", ""))
        .with(&namespace(&[(OPENSHIFT_SELECTOR, "pool=edge")]))
        .with("{apiVersion: v1, kind: Namespace, metadata: {name: agents}}")
        .with(&agent);
    assert_answers(&scenario.under(policy), &pod(&ports(&[80])), expected);
}

#[rstest]
#[case::but_for_a_typo("nodeSelector: {pool: genral}", "has `pool=general`, not `pool=genral`")]
#[case::not_one_that_a_taint_sets_aside(&resources("requests: {cpu: 3}"), "would exceed its limit of 2 of `cpu`")]
fn the_nearest_pool_is_the_one_that_the_pod_is_meant_for(#[case] fields: &str, #[case] expected: &str) {
    let general =
        node_pool("p", &format!("requirements: [{}]", expression("pool", "In", "general")), "limits: {cpu: 2}");
    let tainted = |name: &str| labelled_pool(name, "gpu", "taints: [{key: gpu, effect: NoSchedule}]");
    assert_answers(&with(&[tainted("a"), general, tainted("z")].concat()), &pod(fields), expected);
}

#[test]
fn of_two_pools_that_are_equally_near_the_one_with_nodes_is_named() {
    let tainted = |name: &str| node_pool(name, "taints: [{key: a, effect: NoSchedule}]", "");
    let member = node("member", "karpenter.sh/nodepool: p", "");
    assert_answers(&with(&[tainted("a"), tainted("p"), member].concat()), &pod(""), "has the taint `a:NoSchedule`");
}
