//! A requester who may not list nodes learns nothing of them but counts.

use rstest::rstest;

use crate::check::{EXAMPLE_CLUSTER, Page, Violation};
use crate::engine::Finding;
use crate::rules;
use crate::testing::{BLANKET, Scenario, alone, in_cluster, node, node_pool, pod, resources, terms, workload};

/// All that is secret has `zq` in it.
fn with_secrets() -> Scenario {
    let taint = "taints: [{key: dedicated, value: acme-zq1, effect: NoSchedule}]";
    alone()
        .with(&node("worker-zq2", "pool: general", ""))
        .with(&node("node-zq3", "customer: acme-zq4", taint))
        .with(&node_pool("pool-zq5", "taints: [{key: key-zq6, effect: NoSchedule}]", ""))
}

fn words(scenario: &Scenario, manifest: &str) -> String {
    let findings = scenario.findings(manifest).into_iter();
    let words = |finding: Finding| {
        let Violation { message, hint, notes, .. } = &finding.violation;
        format!("{message} {hint}{} {}\n", finding.override_hint(), notes.join(" "))
    };
    findings.map(words).collect()
}

#[rstest]
#[case::a_value(pod(&format!("nodeSelector: {{customer: x}}, {BLANKET}")))]
#[case::a_taint(pod(&terms(&["{key: customer, operator: Exists}"])))]
#[case::a_toleration(pod("tolerations: [{key: dedicated, value: x}]"))]
#[case::a_pool(pod("nodeSelector: {kubernetes.io/arch: arm64}"))]
fn only_one_who_may_list_nodes_is_told_of_them(#[case] manifest: String) {
    let told = words(&with_secrets().for_tenant(), &manifest);
    assert!(!told.is_empty() && !told.contains("zq"), "{told}");
    assert!(words(&with_secrets().for_administrator(), &manifest).contains("zq"));
}

#[test]
fn nor_of_their_sizes() {
    let huge = workload("DaemonSet", "", &resources("requests: {memory: 1Ti}"));
    assert!(words(&in_cluster().for_administrator(), &huge).contains("16Gi"));
    assert!(!words(&in_cluster().for_tenant(), &huge).contains("16Gi"));
}

#[test]
fn a_tenant_still_gets_the_near_miss_of_their_own_value() {
    with_secrets()
        .for_tenant()
        .only_finding(&pod("nodeSelector: {pool: genral}"))
        .assert_says("did you mean `general`?");
}

#[test]
fn no_rules_example_names_a_node_or_gets_another_verdict() {
    let names = ["control-1", "worker-1", "worker-2", "edge-1", "gpu-1"];
    assert!(names.iter().all(|name| EXAMPLE_CLUSTER.contains(name)));
    let mut redacted = 0;
    for bad in rules::all().map(|rule| Page::of(rule.page).bad) {
        // An Eviction is of the tenant's own pod, which shows its node. Some examples are no objects.
        if bad.contains("kind: Eviction") || !bad.contains("kind: ") {
            continue;
        }
        let (tenant, administrator) = (in_cluster().for_tenant(), in_cluster().for_administrator());
        assert_eq!(tenant.verdicts(bad), administrator.verdicts(bad));
        let told = words(&tenant, bad);
        assert!(names.iter().all(|name| bad.contains(name) || !told.contains(name)), "{told}");
        redacted += usize::from(told != words(&administrator, bad));
    }
    assert!(redacted >= 5, "{redacted}");
}
