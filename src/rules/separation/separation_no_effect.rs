//! A constraint that counts no pod, or has no domain, is accepted and does nothing.

use crate::admission::Context;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::index::{NodeRef, PodRef};
use crate::model::{Kind, LabelSelector, LabelTest, PodTerm, is_revision_label};
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::scheduler::{AdmittedPod, Population, SpreadCounts, SpreadDomains, WhichTaints};
use crate::syntax::FieldPath;
use crate::text::{Str, count, has_variable, listed, quoted};
use crate::work::Cost;

const MAX_LABELS_SHOWN: usize = 3;

pub(super) const RULE: Rule = Rule {
    id: "separation-no-effect",
    summary: "a spread constraint or an anti-affinity term keeps no pods apart",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[
        Check::Pod(Needs::WholeObject, check_spreads),
        Check::Pod(Needs::WholeObject, check_anti_affinity),
        Check::Pod(Needs::WholeObject, check_lopsided),
    ],
    page: include_str!("separation_no_effect.md"),
};

/// For holding one selector against the pod's labels, and naming them.
fn cost(pod: &AdmittedPod<'_>) -> Cost {
    Cost::COPY + Cost::COMPARE * pod.written_labels.iter().len()
}

fn check_spreads(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    for (index, spread) in pod.facts.work.each(&pod.spec.topology_spread_constraints, cost(pod)).enumerate() {
        let problem = match (pod.spread_selector(spread), &spread.label_selector) {
            (None, None) => "has no `labelSelector`, so it counts no pod".into(),
            (None, Some(_)) => "has an empty `labelSelector`, for which the scheduler counts no pod".into(),
            (Some(_), Some(written)) if misses_own_labels(cx, written, pod) => {
                format!("selects {}, which its own pods do not match, so they are not spread", quoted(written))
            }
            (Some(_), _) => continue,
        };
        let path = pod.path("topologySpreadConstraints").index(index).field("labelSelector");
        let message = format!("the spread over {} {problem}", quoted(&spread.topology_key));
        report.violation(OffendingValue::Key(spread.topology_key.clone()), path, message).hint(select_own_pods(pod));
    }
}

/// The scheduler heeds a spread only when it places a pod, and in a rolling update it counts the old pods too.
fn check_lopsided(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let revision_key = match pod.object.kind() {
        Kind::Deployment => "pod-template-hash",
        Kind::Rollout => "rollouts-pod-template-hash",
        _ => return,
    };
    if cx.provenance.pods().bound.len() < 2 || pod.object.rolling().is_none() || pod.spec.hard_spreads().count() == 0 {
        return;
    }
    let mut own = cx.facts.pods_of(pod.object);
    own.retain(|own| !own.is_terminating());
    let revision = |own: &PodRef<'_>| own.labels().get(revision_key).cloned();
    let is_settled = own.iter().all(|one| one.is_running() && Some(revision(one)) == own.first().map(revision));
    if !is_settled {
        return;
    }
    // A node that has joined since is empty for a plainer reason.
    let last_placed = own.iter().filter_map(|own| own.created()).max();
    let has_joined_since = |node: &NodeRef<'_>| last_placed.is_some() && node.created() > last_placed;
    let domains = SpreadDomains::of(pod);
    for (index, spread) in pod.spec.topology_spread_constraints.iter().enumerate() {
        let selects_a_revision = spread.match_label_keys.iter().any(|key| is_revision_label(key));
        if !spread.is_hard() || selects_a_revision {
            continue;
        }
        let counted = domains.counted(pod, spread, WhichTaints::All);
        let (key, nodes) = (spread.topology_key.as_str(), pod.nodes());
        let counts = SpreadCounts::of(pod, spread, &counted, []);
        let Some((most, fullest)) = counts.pods.levels().next_back() else { continue };
        let usable = counted.and(pod.nodes_after_volumes()).without(nodes.cordoned());
        let empty = usable.clone().without(&counts.pods.nodes_above(0));
        let levels = [(0, &empty)].into_iter().chain(counts.pods.levels());
        let emptiest = levels.take_while(|(pods, _)| most - pods > spread.max_skew()).find_map(|(pods, level)| {
            let level = level.clone().and(&usable);
            let has_an_old_node = |domain: &&str| {
                nodes.iter(&level.clone().and(nodes.with_label(key, domain))).any(|node| !has_joined_since(&node))
            };
            Some((pods, nodes.values_in_order(key, &level).find(has_an_old_node)?))
        });
        let Some((fewest, sparse)) = emptiest else { continue };
        let crowded = nodes.values_in_order(key, fullest).next_back().unwrap_or_default();
        let message = format!(
            "the spread over {} no longer holds: {crowded} has {}, and {sparse} has {fewest}",
            quoted(&spread.topology_key),
            count(most, "pod"),
        );
        let offending =
            OffendingValue::Together(vec![OffendingValue::Key(spread.topology_key.clone()), OffendingValue::Skew]);
        report
            .violation(offending, pod.path("topologySpreadConstraints").index(index), message)
            .hint(format!("add `matchLabelKeys: [{revision_key}]`, so that a rolling update counts only its new pods"));
    }
}

/// False where the labels are not final: an operator adds its own, and a variable may have any value.
fn misses_own_labels(cx: &Context<'_>, selector: &LabelSelector, pod: &AdmittedPod<'_>) -> bool {
    let has_variables = || {
        let mut values =
            selector.tests().flat_map(|(_, test)| if let LabelTest::In(values) = test { values } else { &[] });
        values.any(|value| has_variable(value)) || pod.written_labels.iter().any(|(_, value)| has_variable(value))
    };
    !matches!(pod.object.kind(), Kind::Custom | Kind::PodTemplate)
        && !cx.provenance.document().gains_labels
        && !selector.may_match(pod.labels(), pod.facts.cluster.features)
        && !has_variables()
}

fn select_own_pods(pod: &AdmittedPod<'_>) -> String {
    if pod.written_labels.is_empty() {
        return "give the pod a label, and select that".into();
    }
    let labels = pod.written_labels.iter().take(MAX_LABELS_SHOWN).map(|(key, value)| quoted(format!("{key}={value}")));
    format!("to keep its own pods apart, select them by their labels, such as {}", listed(labels))
}

fn check_anti_affinity(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let terms = pod.spec.affinity.pod_terms().into_iter().filter(|(site, _)| site.is_anti_affinity());
    for (site, term) in pod.facts.work.each(terms, cost(pod)) {
        let path = || site.path(pod.spec_path());
        if is_about_no_pod(cx, term, pod, report) {
            let message = match &term.label_selector {
                Some(_) => {
                    format!("the anti-affinity to {} matches no pod, not even its own", pod.matcher(term).describe())
                }
                None => "the anti-affinity has no `labelSelector`, so it matches no pod".into(),
            };
            let offending = OffendingValue::Key(term.topology_key.clone());
            report.violation(offending, path().field("labelSelector"), message).hint(select_own_pods(pod));
        } else {
            check_topology_key(&term.topology_key, &path, pod, report);
        }
    }
}

fn is_about_no_pod<'a>(cx: &Context<'_>, term: &'a PodTerm, pod: &AdmittedPod<'a>, report: &mut Reporter<'_>) -> bool {
    let Some(selector) = &term.label_selector else { return true };
    let matcher = pod.matcher(term);
    // With `mismatchLabelKeys`, the term is about other pods that may not exist yet.
    let may_be_own = !misses_own_labels(cx, selector, pod) && matcher.looks_in(pod.namespace());
    if may_be_own || !term.mismatch_label_keys.is_empty() || pod.is_bound() {
        return false;
    }
    if !pod.facts.knows_pods(pod.namespace()) {
        report.skip(Missing::Pods);
        return false;
    }
    matcher.counts().total() == 0 && matcher.pods().is_empty() && matcher.possible_workloads().is_empty()
}

fn check_topology_key(key: &Str, path: &dyn Fn() -> FieldPath, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some(nodes) = pod.facts.known_nodes() else { return report.skip(Missing::Nodes) };
    let after_size = &pod.node_sets().after_size;
    let has_key_in_a_pool =
        || pod.pools_ever(pod.all_claims()).suitable().any(|offer| offer.allows(key, LabelTest::Exists));
    if after_size.is_empty() || after_size.overlaps(nodes.with_key(key)) || has_key_in_a_pool() {
        return;
    }
    let message =
        format!("no node that it may use has the label {}, so the anti-affinity keeps nothing apart", quoted(key));
    report
        .violation(OffendingValue::Key(key.clone()), path().field("topologyKey"), message)
        .hint("label the nodes, or use a key that they have, such as `kubernetes.io/hostname`");
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{
        Scenario, alone, anti_affinity, in_cluster, named, node, owned_by, ready_pod, spread, workload,
    };

    fn spread_with(kind: &str, selector: &str) -> String {
        let spread = format!("{{maxSkew: 1, topologyKey: pool, whenUnsatisfiable: ScheduleAnyway, {selector}}}");
        workload(kind, "", &format!("topologySpreadConstraints: [{spread}]"))
    }

    fn away_from(labels: &str, key: &str) -> String {
        workload(
            "StatefulSet",
            "",
            &anti_affinity(&format!("labelSelector: {{matchLabels: {labels}}}, topologyKey: {key}")),
        )
    }

    #[test]
    fn a_spread_without_a_selector() {
        assert_snapshot!(alone().report(&spread_with("Deployment", "")), @"
        warn[separation-no-effect]: the spread over `pool` has no `labelSelector`, so it counts no pod
        at spec.template.spec.topologySpreadConstraints[0].labelSelector
        help: to keep its own pods apart, select them by their labels, such as `app=app`
        ");
    }

    #[test]
    fn a_spread_over_other_pods() {
        assert_snapshot!(alone().report(&spread_with("Deployment", "labelSelector: {matchLabels: {app: ap}}")), @"
        warn[separation-no-effect]: the spread over `pool` selects `app=ap`, which its own pods do not
            match, so they are not spread
        at spec.template.spec.topologySpreadConstraints[0].labelSelector
        help: to keep its own pods apart, select them by their labels, such as `app=app`
        ");
    }

    #[test]
    fn an_anti_affinity_to_no_pod() {
        assert_snapshot!(in_cluster().report(&away_from("{app: ap}", "pool")), @"
        warn[separation-no-effect]: the anti-affinity to `app=ap` in the namespace `shop` matches no pod,
            not even its own
        at spec.template.spec.affinity.podAntiAffinity.required…[0].labelSelector
        help: to keep its own pods apart, select them by their labels, such as `app=app`
        ");
    }

    #[test]
    fn a_topology_key_that_no_node_has() {
        assert_snapshot!(in_cluster().report(&away_from("{app: app}", "rack")), @"
        warn[separation-no-effect]: no node that it may use has the label `rack`, so the anti-affinity keeps
            nothing apart
        at spec.template.spec.affinity.podAntiAffinity.required…[0].topologyKey
        help: label the nodes, or use a key that they have, such as `kubernetes.io/hostname`
        ");
    }

    #[rstest]
    #[case::a_label_from_the_controller(
        alone(),
        spread_with("Job", "labelSelector: {matchLabels: {job-name: app}}"),
        ""
    )]
    #[case::only_label_keys(
        alone(),
        spread_with("Deployment", "labelSelector: {}, matchLabelKeys: [pod-template-hash]"),
        ""
    )]
    #[case::a_running_pod(in_cluster(), away_from("{app: web}", "kubernetes.io/hostname"), "")]
    #[case::another_manifest(
        in_cluster().beside(&named("nightly", &workload("Job", "", ""))),
        away_from("{job-name: nightly}", "pool"),
        ""
    )]
    #[case::pods_are_unknown(alone().with(&node("n1", "pool: a", "")), away_from("{app: db}", "pool"), "skipped:Pods")]
    #[case::a_pool_has_the_key(
        in_cluster().under("nodePools: [{name: p, labels: {rack: r1}}]"),
        away_from("{app: app}", "rack"),
        ""
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }

    const MADE_LATER: &str = "creationTimestamp: '2027-02-01T00:00:00Z', labels";

    /// Two pods of a Deployment, both on the node a.
    fn lopsided(fields: &str, other_node: &str) -> String {
        let fields = spread(&format!("topologyKey: kubernetes.io/hostname, {fields}"));
        let labels = "labels: {app: app, pod-template-hash: r1}, creationTimestamp: '2027-01-02T00:00:00Z'";
        let own =
            |name| ready_pod(&format!("name: {name}, {labels}, {}", owned_by("ReplicaSet", "app-r1")), "nodeName: a");
        let objects = [node("a", "", ""), other_node.into(), workload("Deployment", "replicas: 2", &fields)];
        alone().with(&objects.concat()).with(&own("one")).with(&own("two")).audit_report("app")
    }

    #[test]
    fn an_audit_finds_a_spread_that_an_update_left_lopsided() {
        assert_snapshot!(lopsided("", &node("b", "", "")), @"
        warn[separation-no-effect]: the spread over `kubernetes.io/hostname` no longer holds: a has 2 pods,
            and b has 0
        at spec.template.spec.topologySpreadConstraints[0]
        help: add `matchLabelKeys: [pod-template-hash]`, so that a rolling update counts only its new pods
        ");
    }

    #[rstest]
    #[case::it_counts_one_revision("matchLabelKeys: [pod-template-hash]", node("b", "", ""))]
    #[case::the_node_came_later("", node("b", "", "").replace("labels", MADE_LATER))]
    fn an_update_is_not_to_blame(#[case] fields: &str, #[case] other_node: String) {
        assert_eq!(lopsided(fields, &other_node), "");
    }
}
