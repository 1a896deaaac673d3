//! What an API server has accepted and Berth does not understand: it is valid, and for a guard it reaches everything.

use rstest::rstest;

use crate::testing::{Scenario, groups_alone, in_cluster, in_groups, pod, raw_terms, workload};

const BY_CEL: &str = "{matchCELExpressions: ['node.labels.a == 1']}";
const BY_VERSION: &str = "{matchExpressions: [{key: kernel, operator: SemverGt, values: ['6.1.0']}]}";

#[rstest]
#[case::an_operator("tolerations: [{key: kernel, operator: SemverGt, value: 6.1.0}]".into())]
#[case::an_effect("tolerations: [{key: a, operator: Exists, effect: NoResize}]".into())]
#[case::a_toleration_with_only_a_new_field("tolerations: [{expression: 'taint.key == 1'}]".into())]
#[case::a_term_with_a_new_operator(raw_terms(BY_VERSION))]
#[case::a_term_with_only_a_new_field(raw_terms(BY_CEL))]
fn it_is_a_mistake_only_in_a_file(#[case] fields: String) {
    for manifest in [pod(&fields), workload("Deployment", "", &fields)] {
        assert!(in_cluster().verdicts(&manifest).contains("deny:"), "{manifest}");
        let reviewed = in_cluster().at_webhook().verdicts(&manifest);
        assert!(!reviewed.contains("deny:") && !reviewed.contains("no-matching-node"), "{reviewed}");
    }
}

#[rstest]
#[case::an_operator("{key: team, operator: SemverGt, value: 1.0.0}")]
#[case::a_new_field("{expression: 'true'}")]
fn a_toleration_gets_past_a_guarded_taint(
    #[values(in_groups(), groups_alone())] scenario: Scenario,
    #[case] toleration: &str,
) {
    let verdicts = scenario.at_webhook().verdicts(&pod(&format!("tolerations: [{toleration}]")));
    assert!(verdicts.contains("deny:node-group-forbidden"), "{verdicts}");
}

#[rstest]
fn a_term_matches_a_guarded_node(#[values(BY_CEL, BY_VERSION)] term: &str) {
    let scenario =
        in_groups().under("nodeGroups: [{name: spot, selector: karpenter.sh/capacity-type=spot, allow: []}]");
    assert_eq!(scenario.at_webhook().verdicts(&pod(&raw_terms(term))), "deny:node-group-forbidden");
}

#[rstest]
#[case::below("Gt", "1", "deny:node-group-forbidden")]
#[case::at("Gt", "900", "")]
#[case::above("Lt", "901", "deny:node-group-forbidden")]
fn a_numeric_toleration_is_compared_as_a_number(#[case] operator: &str, #[case] value: &str, #[case] expected: &str) {
    let scenario = groups_alone().under("nodeGroups: [{name: gold, taints: ['tier=900:NoSchedule'], allow: []}]");
    let tolerating = pod(&format!("tolerations: [{{key: tier, operator: {operator}, value: '{value}'}}]"));
    assert_eq!(scenario.at_webhook().verdicts(&tolerating), expected);
}
