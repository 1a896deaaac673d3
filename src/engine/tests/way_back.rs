//! Dropping a namespace's selector, which a tenant may not do and an administrator may.

use rstest::rstest;

use crate::model::SCHEDULER_SELECTOR;
use crate::testing::{BLANKET, GENERAL, Scenario, in_cluster, namespace, workload};

fn dropping_the_selector() -> Scenario {
    let before = namespace(&[(SCHEDULER_SELECTOR, "pool=genral")]);
    in_cluster().under("rules: {control-plane-tolerated: deny}").with(&before).updating(&before)
}

#[test]
fn a_tenant_is_told_who_can() {
    let finding = dropping_the_selector().for_tenant().only_finding(&namespace(&[]));
    assert_eq!(finding.verdict, "deny:namespace-control-plane");
    finding.assert_says("An administrator, who may patch nodes, can make this change");
}

#[rstest]
#[case::no_workload(String::new())]
#[case::one_that_does_not_tolerate_the_taint(workload("Deployment", "", ""))]
#[case::one_with_a_selector_of_its_own(workload("Deployment", "", &format!("{BLANKET}, {GENERAL}")))]
fn an_administrator_may_if_no_workload_gains_by_it(#[case] workloads: String) {
    let scenario = dropping_the_selector().with(&workloads).for_administrator();
    assert_eq!(scenario.verdicts(&namespace(&[])), "warn:namespace-control-plane");
}

#[test]
fn or_else_is_told_which_would() {
    let scenario = dropping_the_selector().with(&workload("Deployment", "replicas: 0", BLANKET)).for_administrator();
    let finding = scenario.only_finding(&namespace(&[]));
    assert_eq!(finding.verdict, "deny:namespace-control-plane");
    finding.assert_says("Deployment app would gain access");
    finding.assert_says("first keep those workloads off by selectors of their own, or delete them");
}
