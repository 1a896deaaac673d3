//! A pod that must be near others stays Pending until one of them runs where it may go.

use crate::admission::{Context, with_pods_of};
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::model::{Object, REQUIRED, Site, Slot, label};
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::scheduler::{AdmittedPod, PodMatcher, Population};
use crate::text::{listed, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "pod-affinity-unmatched",
    summary: "no known pod can be where a required pod affinity needs one",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("pod_affinity_unmatched.md"),
};

/// Where the pods that a term is about are, or can be.
enum Peers {
    WithinReach,
    Elsewhere,
    Nowhere,
}

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    for (index, term) in pod.facts.work.each(&pod.spec.affinity.pod_affinity.required, Cost::COPY).enumerate() {
        let matcher = pod.matcher(term);
        // The first of a group of pods that want each other may go anywhere.
        if matcher.matches(pod.namespace(), pod.labels()) || pod.is_idle() {
            continue;
        }
        if !pod.facts.knows_pods(pod.namespace()) {
            return report.skip(Missing::Pods);
        }
        let has_unknown_labels = pod.facts.siblings.is_some_and(|(siblings, _)| siblings.has_unknown_labels);
        let (problem, hint) = match peers(cx, pod, &matcher) {
            Peers::WithinReach => continue,
            _ if has_unknown_labels => return report.skip(Missing::Variable),
            // In a chart's values or a custom resource the pod's own labels are unknown, so it may match itself.
            _ if matches!(pod.site, Site::At(Slot::Fields(_))) => return report.skip(Missing::WholePod),
            Peers::Elsewhere => (
                format!("none can be in a {} that it may use", label::describe_domain(&term.topology_key)),
                "let both use the same nodes, or make the affinity preferred".into(),
            ),
            Peers::Nowhere => ("there is no such pod or workload".into(), advice(cx, &matcher)),
        };
        let message =
            format!("it must be near a pod with {}, and {problem}, so it will stay Pending", matcher.describe());
        let path = pod.path("affinity.podAffinity").field(REQUIRED).index(index).field("labelSelector");
        report.violation(OffendingValue::pods(&matcher), path, message).hint(hint);
    }
}

fn peers(cx: &Context<'_>, pod: &AdmittedPod<'_>, matcher: &PodMatcher<'_>) -> Peers {
    let key = matcher.term.topology_key.as_str();
    let usable = pod.nodes_after_volumes();
    let can_grow = pod.pools_ever(pod.all_claims()).can_grow();
    // With no node at all, another rule has more to say.
    if usable.is_empty() && !can_grow {
        return Peers::WithinReach;
    }
    if matcher.counts().nodes_above(0).overlaps(usable) {
        return Peers::WithinReach;
    }
    let pods = matcher.pods();
    let new_node_could_join = can_grow && key != label::HOSTNAME && !pods.is_empty();
    if new_node_could_join || pods.iter().any(|other| other.is_waiting()) {
        return Peers::WithinReach;
    }
    let may_share_a_domain = |theirs: &AdmittedPod<'_>| {
        pod.nodes().domains_of(key, theirs.nodes_after_volumes(), pod.facts.work).overlaps(usable)
            || theirs.pools_ever(theirs.all_claims()).suitable().next().is_some()
    };
    let workloads = matcher.possible_workloads();
    if workloads.iter().any(|other: &&Object| {
        can_grow || with_pods_of(other, cx.effective, cx.facts, may_share_a_domain).contains(&true)
    }) {
        return Peers::WithinReach;
    }
    if pods.is_empty() && workloads.is_empty() { Peers::Nowhere } else { Peers::Elsewhere }
}

fn advice(cx: &Context<'_>, matcher: &PodMatcher<'_>) -> String {
    let pods = &cx.facts.cluster.pods;
    let mut elsewhere = Vec::new();
    if let Some(selector) = &matcher.selector
        && !cx.provenance.is_review()
    {
        let has_a_match = |namespace: &&str| pods.matching(namespace, selector, cx.facts.work).next().is_some();
        elsewhere.extend(pods.namespaces().filter(has_a_match));
    }
    if elsewhere.is_empty() {
        return "correct the `labelSelector`, name the other pod's namespace in `namespaces`, or deploy that pod"
            .into();
    }
    format!("such pods run in {}: add that to the term's `namespaces`", listed(elsewhere.iter().map(quoted)))
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::REQUIRED;
    use crate::testing::{Scenario, alone, in_cluster, named, node, pod, workload};

    fn near(labels: &str, more: &str) -> String {
        let term = format!("{{labelSelector: {{matchLabels: {labels}}}, topologyKey: pool, {more}}}");
        format!("affinity: {{podAffinity: {{{REQUIRED}: [{term}]}}}}")
    }

    #[test]
    fn its_company_runs_in_another_namespace() {
        assert_snapshot!(in_cluster().report(&pod(&near("{app: router}", ""))), @"
        warn[pod-affinity-unmatched]: it must be near a pod with `app=router` in the namespace `shop`, and
            there is no such pod or workload, so it will stay Pending
        at spec.affinity.podAffinity.required…[0].labelSelector
        help: such pods run in `ingress`: add that to the term's `namespaces`
        ");
    }

    #[test]
    fn a_tenant_does_not_learn_in_which() {
        assert_snapshot!(in_cluster().at_webhook().report(&pod(&near("{app: router}", ""))), @"
        warn[pod-affinity-unmatched]: it must be near a pod with `app=router` in the namespace `shop`, and
            there is no such pod or workload, so it will stay Pending
        at spec.affinity.podAffinity.required…[0].labelSelector
        help: correct the `labelSelector`, name the other pod's namespace in `namespaces`, or deploy that
            pod
        ");
    }

    #[test]
    fn its_company_is_out_of_reach() {
        let manifest = pod(&["nodeSelector: {pool: edge}", &near("{app: web}", "")].join(", "));
        assert_snapshot!(in_cluster().report(&manifest), @"
        warn[pod-affinity-unmatched]: it must be near a pod with `app=web` in the namespace `shop`, and none
            can be in a `pool` that it may use, so it will stay Pending
        at spec.affinity.podAffinity.required…[0].labelSelector
        help: let both use the same nodes, or make the affinity preferred
        ");
    }

    #[rstest]
    #[case::a_running_pod(in_cluster(), pod(&near("{app: web}", "")), "")]
    #[case::the_namespace_is_named(in_cluster(), pod(&near("{app: router}", "namespaces: [ingress]")), "")]
    #[case::itself(in_cluster(), workload("Deployment", "", &near("{app: app}", "")), "")]
    #[case::a_label_that_a_controller_will_add(
        in_cluster().beside(&named("db", &workload("StatefulSet", "", ""))),
        pod(&near("{statefulset.kubernetes.io/pod-name: db-0}", "")),
        ""
    )]
    #[case::pods_are_unknown(alone().with(&node("n1", "pool: a", "")), pod(&near("{app: db}", "")), "skipped:Pods")]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }
}
