//! `validate`, `audit` and `explain` give one answer, on random clusters.

use std::collections::BTreeMap;

use crate::analysis::explain::explain;
use crate::engine::Finding;
use crate::testing::{alone, namespace, pod_in_state, random, workload};

fn words(findings: &[Finding]) -> Vec<(&str, &str)> {
    findings.iter().map(|finding| (finding.rule.id.as_str(), finding.violation.message.as_str())).collect()
}

#[test]
fn a_workload_has_the_same_findings_in_a_file_and_in_the_cluster() {
    let mut rules = BTreeMap::new();
    for (objects, fields, replicas) in random::samples(&(random::cluster(), random::pod_fields(), 1..5), 500) {
        let manifest = workload("Deployment", &format!("replicas: {replicas}"), &fields);
        let scenario = alone().with(&objects).with(&namespace(&[])).with(&manifest);
        let validated = scenario.findings(&manifest);
        assert_eq!(words(&validated), words(&scenario.audit_findings("app")), "{objects}{manifest}");

        let explained = scenario.run(&manifest, explain).remove(0);
        for (rule, message) in words(&validated) {
            *rules.entry(rule.to_owned()).or_insert(0) += 1;
            if rule == "no-matching-node" {
                assert!(explained.pools.offers.known.is_empty(), "{objects}{manifest}");
                assert_eq!(explained.diagnosis.as_ref().unwrap().cause, message, "{objects}{manifest}");
            }
        }
    }
    for rule in ["no-matching-node", "resource-rollout", "anti-affinity-rollout", "host-port-capacity"] {
        assert!(rules.get(rule) > Some(&2), "{rules:?}");
    }
}

#[test]
fn an_audit_says_of_a_pending_pod_what_explain_says() {
    let mut with_a_pool = [0, 0];
    for (objects, fields) in random::samples(&(random::cluster(), random::pod_fields()), 500) {
        let pod = pod_in_state("name: app, labels: {app: app}", &fields, "phase: Pending");
        let scenario = alone().with(&objects).with(&namespace(&[])).with(&pod);
        let explained = scenario.run(&pod, explain).remove(0);
        let audited = scenario.audit_findings("app");
        let Some(diagnosis) = explained.diagnosis else {
            assert!(words(&audited).iter().all(|(rule, _)| *rule == "separation-no-effect"), "{objects}{pod}");
            continue;
        };
        assert!(!audited.is_empty(), "{objects}{pod}");
        if let Some((_, message)) = words(&audited).into_iter().find(|(rule, _)| *rule == "pod-pending") {
            let may_grow = !explained.pools.offers.known.is_empty();
            assert!(message.starts_with(&diagnosis.cause), "{message}\n{objects}{pod}");
            assert_eq!(message.contains("may add a node"), may_grow, "{message}\n{objects}{pod}");
            with_a_pool[usize::from(may_grow)] += 1;
        }
    }
    assert!(with_a_pool.iter().all(|count| *count > 10), "{with_a_pool:?}");
}
