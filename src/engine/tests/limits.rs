//! What is left of a verdict when the work runs out.

use rstest::rstest;

use crate::check::Missing;
use crate::engine::{Verdict, judge, mutate};
use crate::facts::Facts;
use crate::model::SCHEDULER_SELECTOR;
use crate::policy::Action;
use crate::testing::{
    BLANKET, ON_MASTER, Scenario, anti_affinity, in_cluster, namespace, owned_by, pod, pod_with, ports, terms, workload,
};
use crate::work::Allowance;

fn judged_within(steps: i64, scenario: &Scenario, manifest: &str) -> Verdict {
    let allowance = Allowance::for_each_pass(steps);
    scenario.at_webhook().run(manifest, |request, facts| judge(request, Facts { work: allowance.work(), ..facts }))
}

fn said(verdict: &Verdict) -> Vec<(Action, &str, &str)> {
    let sound = verdict.findings.iter().filter(|finding| !finding.violation.is_unfinished());
    sound.map(|finding| (finding.action, finding.rule.id.as_str(), finding.violation.message.as_str())).collect()
}

fn is_denied(verdict: &Verdict) -> bool {
    verdict.findings.iter().any(|finding| finding.action == Action::Deny)
}

/// Each of the values is a finding of a rule that only warns.
fn many_suspect_values() -> String {
    let values: Vec<String> = (0..200).map(|number| format!("os{number}")).collect();
    terms(&[&format!("{{key: kubernetes.io/os, operator: NotIn, values: [{}]}}", values.join(", "))])
}

#[test]
fn past_the_limit_the_rules_that_deny_still_run_and_the_others_are_skipped() {
    let harmless = judged_within(50_000, &in_cluster(), &pod(&many_suspect_values()));
    assert!(!is_denied(&harmless));
    assert_eq!(harmless.skipped.of("no-matching-node"), [Missing::Work]);
    assert_eq!(harmless.skipped.of("host-port-forbidden"), []);

    let on_ssh = judged_within(50_000, &in_cluster(), &pod(&[many_suspect_values(), ports(&[22])].join(", ")));
    assert!(said(&on_ssh).iter().any(|(action, rule, _)| (*action, *rule) == (Action::Deny, "host-port-forbidden")));
}

#[rstest]
#[case::a_new_object(in_cluster(), Some(Action::Deny))]
#[case::a_changed_spec(in_cluster().updating(&pod(BLANKET)), Some(Action::Deny))]
#[case::an_unchanged_spec(in_cluster().updating(&pod("")), Some(Action::Warn))]
#[case::a_trial_run(in_cluster().under("maxAction: warn"), None)]
fn if_a_rule_that_denies_cannot_finish(#[case] scenario: Scenario, #[case] expected: Option<Action>) {
    let verdict = judged_within(1, &scenario, &pod(""));
    assert_eq!(verdict.findings.first().map(|finding| finding.action), expected);
    assert!(verdict.findings.iter().all(|finding| finding.violation.message.contains("the limit of 3000000 steps")));
}

#[test]
fn a_controllers_pod_does_not_slip_through_by_being_costly() {
    let scenario = in_cluster().by(super::CONTROLLER);
    let owned = pod_with(&format!("name: p, {}", owned_by("StatefulSet", "app")), "");
    assert!(is_denied(&judged_within(1, &scenario, &owned)));
}

/// Whatever the step at which the work runs out, no half-made answer is believed.
#[rstest]
#[case::a_port(pod(&ports(&[80, 443, 22])))]
#[case::the_control_plane(pod(&format!("{ON_MASTER}, {BLANKET}")))]
#[case::a_clash(pod(&format!("nodeSelector: {{a: b}}, {}", terms(&["{key: a, operator: DoesNotExist}"]))))]
#[case::no_node(pod("nodeSelector: {pool: nowhere}"))]
#[case::nothing(workload("Deployment", "replicas: 1", &anti_affinity("labelSelector: {}, topologyKey: pool")))]
fn less_work_never_lets_more_through_and_makes_up_no_finding(#[case] manifest: String) {
    in_cluster().at_webhook().run(&manifest, |request, facts| {
        let whole = judge(request, facts);
        for steps in (1..30_000).step_by(7) {
            let allowance = Allowance::for_each_pass(steps);
            let part = judge(request, Facts { work: allowance.work(), ..facts });
            assert!(is_denied(&part) || !is_denied(&whole), "{steps} steps");
            for finding in said(&part) {
                let is_follow_on = crate::rules::all().any(|rule| rule.id == finding.1 && !rule.follows.is_empty());
                assert!(said(&whole).contains(&finding) || (is_follow_on && is_denied(&part)), "{steps}: {finding:?}");
            }
        }
    });
}

#[test]
fn half_a_patch_is_never_sent() {
    let scenario = in_cluster().with(&namespace(&[(SCHEDULER_SELECTOR, "pool=general")])).at_webhook();
    scenario.run(&pod(""), |request, facts| {
        let whole = mutate(request, facts).patch;
        let within = |steps: i64| mutate(request, Facts { work: Allowance::in_all(steps).work(), ..facts });
        assert!(within(1).is_unfinished && !within(2_000).is_unfinished);
        assert!((1..2_000).map(within).all(|part| part.is_unfinished || part.patch == whole));
    });
}
