//! Random clusters and pods, small enough that a failure can be read.

use proptest::prelude::{Strategy, prop};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;

use super::{anti_affinity, expression, node_pool, ports, ready_pod, resources, spread, terms, workload};
use crate::model::label::{HOSTNAME, ZONE};

fn one_of(choices: &[&str]) -> impl Strategy<Value = String> + use<> {
    prop::sample::select(choices.iter().map(ToString::to_string).collect::<Vec<_>>())
}

/// The same values in every run, so that a test can count how often it meets each case.
pub fn samples<S: Strategy>(strategy: &S, count: usize) -> Vec<S::Value> {
    let mut runner = TestRunner::deterministic();
    (0..count).map(|_| strategy.new_tree(&mut runner).unwrap().current()).collect()
}

/// The fields of a pod spec. Its terms and spreads are about pods with `app=app`.
pub fn pod_fields() -> impl Strategy<Value = String> {
    let apart = |key: &str| anti_affinity(&format!("labelSelector: {{matchLabels: {{app: app}}}}, topologyKey: {key}"));
    let two_terms = terms(&[&expression(ZONE, "NotIn", "a"), &expression("tier", "Gt", "1")]);
    let cpu = |cores: u32| resources(&format!("requests: {{cpu: {cores}}}"));
    let parts = [
        one_of(&[
            "",
            "",
            "nodeSelector: {pool: x}",
            "nodeSelector: {pool: z}",
            &format!("nodeSelector: {{{ZONE}: b}}"),
        ]),
        one_of(&["", "", &apart(ZONE), &apart(HOSTNAME), &two_terms, &terms(&[&expression("tier", "Lt", "3")])]),
        one_of(&["", "tolerations: [{key: team, operator: Exists}]"]),
        one_of(&["", &cpu(1), &cpu(3), &cpu(6), &ports(&[80])]),
        one_of(&["", "", &spread(&format!("topologyKey: {ZONE},")), &spread("topologyKey: rack,")]),
    ];
    parts.prop_map(|parts| parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(", "))
}

/// One to three nodes with a pod each, a NodePool, and perhaps a DaemonSet.
pub fn cluster() -> impl Strategy<Value = String> {
    const TAINTED: &str = "taints: [{key: team, effect: NoSchedule}]";
    let resident = one_of(&["", &ports(&[80]), &resources("requests: {cpu: 2}")]);
    let node = (one_of(&["x", "y"]), one_of(&["a", "b"]), one_of(&["", "", TAINTED]), one_of(&["app", "b"]), resident);
    let nodes = prop::collection::vec(node, 1..4).prop_map(|nodes| {
        let each = nodes.iter().enumerate().map(|(at, (pool, zone, spec, app, fields))| {
            let labels = format!("{HOSTNAME}: n{at}, pool: '{pool}', {ZONE}: {zone}");
            let status = "status: {allocatable: {cpu: 4, pods: 9}}";
            let node =
                format!("kind: Node, metadata: {{name: n{at}, labels: {{{labels}}}}}, spec: {{{spec}}}, {status}");
            let pod = ready_pod(&format!("name: p{at}, labels: {{app: {app}}}"), &format!("nodeName: n{at}, {fields}"));
            format!("---\n{{apiVersion: v1, {node}}}\n{pod}")
        });
        each.collect::<String>()
    });
    let requirements = [
        one_of(&[&expression("pool", "In", "z"), "{key: pool, operator: In, values: [x, z]}"]),
        one_of(&[&expression(ZONE, "In", "a"), &expression(ZONE, "NotIn", "b"), &expression("tier", "Gt", "0")]),
        one_of(&[&expression("karpenter.k8s.aws/instance-cpu", "Lt", "5"), "{key: rack, operator: Exists}"]),
    ];
    let pool = (requirements, one_of(&["", "", TAINTED]), one_of(&["", "", "limits: {cpu: 2}"])).prop_map(
        |(requirements, taints, limits)| {
            node_pool("p", &format!("requirements: [{}], {taints}", requirements.join(", ")), &limits)
        },
    );
    let agent = |fields: &str| {
        workload("DaemonSet", "", fields).replace("name: app", "name: agent").replace("app: app", "app: agent")
    };
    let daemon = one_of(&["", &agent(&ports(&[80])), &agent(&resources("requests: {cpu: 2}"))]);
    (nodes, pool, daemon).prop_map(|(nodes, pool, daemon)| [nodes, pool, daemon].join("\n---\n") + "\n---\n")
}
