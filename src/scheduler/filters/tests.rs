//! How the list of filters is run. What each filter says is held against the real scheduler, in `tests/cli`.

use rstest::rstest;

use super::{FILTERS, FilterResult, Filters, Reason};
use crate::engine::with_admitted_pods;
use crate::index::{NodeId, NodeSet, Nodes};
use crate::testing::{GENERAL, anti_affinity, in_cluster, pod, ports};

fn with_filters(fields: &str, look: impl for<'a> Fn(&Filters<'_, 'a>, &'a Nodes)) {
    let looked = in_cluster().run(&pod(fields), |request, facts| {
        with_admitted_pods(request, facts, |pod| look(&Filters::new(pod, pod.claims()), pod.nodes()))
    });
    assert_eq!(looked.len(), 1);
}

fn reasons_for(node: NodeId, result: &FilterResult) -> Vec<&Reason> {
    result.rejected.iter().filter(|(_, nodes)| nodes.contains(node)).map(|(reason, _)| reason).collect()
}

#[rstest]
#[case::taints("")]
#[case::labels(GENERAL)]
#[case::ports(&ports(&[443]))]
#[case::two_resources("containers: [{resources: {requests: {cpu: 5, memory: 20Gi}}}]")]
#[case::a_volume("volumes: [{name: v, persistentVolumeClaim: {claimName: ledger}}]")]
#[case::other_pods(&anti_affinity("labelSelector: {matchLabels: {app: web}}, topologyKey: pool"))]
fn a_single_node_gets_the_answer_that_it_gets_among_all(#[case] fields: &str) {
    with_filters(fields, |filters, nodes| {
        let all = filters.run();
        assert!(!all.rejected.is_empty());
        for node in nodes.iter(nodes.all()) {
            let single = filters.run_on(NodeSet::only(node.id));
            let is_feasible = all.feasible.contains(node.id);
            assert_eq!(reasons_for(node.id, &single), reasons_for(node.id, &all), "{}", node.name());
            assert_eq!(single.feasible.contains(node.id), is_feasible, "{}", node.name());
        }
    });
}

#[test]
fn no_filter_is_worked_out_once_no_node_is_left() {
    let fields = ["nodeSelector: {a: b}", &anti_affinity("labelSelector: {}, topologyKey: pool")].join(", ");
    with_filters(&fields, |filters, _| {
        let worked_out = || filters.answers.iter().filter(|answer| answer.get().is_some()).count();
        assert_eq!(worked_out(), 0);
        assert_eq!(filters.run().rejected.keys().last(), Some(&Reason::Affinity));
        assert_eq!(worked_out(), 5, "node affinity is the fifth of {}", FILTERS.len());
    });
}
