//! Required anti-affinity to its own pods allows a workload one pod in each domain that other pods leave free.

use foldhash::HashSet;

use super::Surge;
use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic, Violation};
use crate::fit::Capacity;
use crate::model::{PodTerm, REQUIRED, is_revision_label};
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::rules::shared::{report_shortage, report_stuck_update};
use crate::scheduler::AdmittedPod;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "anti-affinity-rollout",
    summary: "required anti-affinity leaves no room for a replica or an update",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("anti_affinity_rollout.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let mut reported = HashSet::default();
    for (index, term) in pod.facts.work.each(&pod.spec.affinity.pod_anti_affinity.required, Cost::COPY).enumerate() {
        if !reported.contains(&term.topology_key) && check_term(cx, pod, term, index, report).is_some() {
            reported.insert(&term.topology_key);
        }
    }
}

fn check_term<'a, 'r>(
    cx: &Context<'_>,
    pod: &AdmittedPod<'a>,
    term: &'a PodTerm,
    index: usize,
    report: &'r mut Reporter<'_>,
) -> Option<&'r mut Violation> {
    let (matcher, offending) = (pod.matcher(term), OffendingValue::Key(term.topology_key.clone()));
    // Otherwise it does not keep a new revision's pods away from the old one's.
    let spans_revisions = !term.match_label_keys.iter().any(|label| is_revision_label(label));
    if let Some(surge) = Surge::of(pod.object) {
        let is_stuck = spans_revisions
            && matcher.matches(pod.namespace(), pod.labels())
            && pod.node_sets().after_size.overlaps(pod.nodes().with_key(&term.topology_key));
        return is_stuck.then(|| surge.report(offending, "which its anti-affinity forbids", report));
    }
    let replicas = report.replicas_of(pod).filter(|replicas| replicas.most > 0)?;
    let capacity = Capacity::of_anti_affinity(cx, pod, &matcher, replicas.most.saturating_mul(2))?;
    let violation = if capacity.pods < replicas.most || !spans_revisions {
        report_shortage(pod, &capacity, offending, report)?
    } else {
        report_stuck_update(pod, &capacity, offending, report)?
    };
    Some(violation.related(pod.path("affinity.podAntiAffinity").field(REQUIRED).index(index), "this term"))
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, Scenario, anti_affinity, autoscaler, in_cluster, named, workload};

    /// On the two general workers, which differ in `disk`.
    fn apart(kind: &str, spec: &str, more: &str) -> String {
        let term = ["labelSelector: {matchLabels: {app: app}}, topologyKey: disk, ", more].concat();
        workload(kind, spec, &format!("{GENERAL}, {}", anti_affinity(&term)))
    }

    #[test]
    fn more_replicas_than_domains() {
        assert_snapshot!(in_cluster().report(&apart("StatefulSet", "replicas: 3", "")), @"
        warn[anti-affinity-rollout]: its anti-affinity allows one pod per `disk`, and it may use only 2 of
            them, so 1 of 3 replicas will stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] this term
        help: make the anti-affinity preferred, or use a topology spread constraint; or set `replicas: 2`
        ");
    }

    #[test]
    fn no_domain_for_the_surge_pod() {
        assert_snapshot!(in_cluster().report(&apart("Deployment", "replicas: 2", "")), @"
        warn[anti-affinity-rollout]: its anti-affinity allows one pod per `disk`, and it may use only 2 of
            them, so an update will never finish: with 2 replicas and `maxUnavailable: 25%`, no old pod
            stops before a new one runs
        at spec.strategy.rollingUpdate.maxUnavailable
        at spec.template.spec.affinity.podAntiAffinity.required…[0] this term
        help: set `maxUnavailable: 1` in `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn a_daemonset_that_surges() {
        let manifest = apart("DaemonSet", "updateStrategy: {rollingUpdate: {maxSurge: 1}}", "");
        assert_snapshot!(in_cluster().report(&manifest), @"
        warn[anti-affinity-rollout]: `maxSurge: 1` starts each new pod beside the old one, which its
            anti-affinity forbids, so an update will never finish
        at spec.updateStrategy.rollingUpdate.maxSurge
        help: set `maxSurge: 0` and `maxUnavailable: 1` in `spec.updateStrategy.rollingUpdate`
        ");
    }

    /// It shares the label `app`, and has one more.
    fn proxy(kind: &str, spec: &str, pod: &str) -> String {
        named("proxy", &workload(kind, spec, pod)).replace("labels: {app: app}", "labels: {app: app, role: proxy}")
    }

    #[test]
    fn a_sibling_uses_up_a_domain() {
        let scenario = in_cluster().beside(&proxy("Deployment", "replicas: 3", GENERAL));
        assert_snapshot!(scenario.report(&apart("StatefulSet", "replicas: 2", "")), @"
        warn[anti-affinity-rollout]: its anti-affinity allows one pod per `disk`, and it may use only 2 of
            them, of which 1 is taken by Deployment shop/proxy, so 1 of 2 replicas will stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] this term
        help: narrow the `labelSelector`, make the anti-affinity preferred, or use a topology spread
            constraint; or set `replicas: 1`
        ");
    }

    #[test]
    fn running_pods_use_up_every_domain() {
        let away = anti_affinity("labelSelector: {matchLabels: {app: web}}, topologyKey: pool");
        assert_snapshot!(in_cluster().report(&workload("Deployment", "", &[GENERAL, &away].join(", "))), @"
        warn[anti-affinity-rollout]: its anti-affinity keeps it away from Pod shop/web-0, with pods in every
            `pool` that it may use, so 1 replica will stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] this term
        help: narrow the `labelSelector`, make the anti-affinity preferred, or use a topology spread
            constraint
        ");
    }

    #[test]
    fn the_maximum_of_an_autoscaler_counts() {
        assert_snapshot!(in_cluster().beside(&autoscaler(1, 3)).report(&apart("Deployment", "", "")), @"
        warn[anti-affinity-rollout]: its anti-affinity allows one pod per `disk`, and it may use only 2 of
            them, so at full scale 1 of 3 replicas (`maxReplicas` of HorizontalPodAutoscaler shop/app) will
            stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] this term
        help: make the anti-affinity preferred, or use a topology spread constraint; or set `maxReplicas: 2`
            in HorizontalPodAutoscaler shop/app
        ");
    }

    #[rstest]
    #[case::a_sibling_that_can_go_elsewhere(
        in_cluster().beside(&proxy("Deployment", "replicas: 3", "")),
        apart("StatefulSet", "replicas: 2", "")
    )]
    #[case::a_sibling_that_ends(
        in_cluster().beside(&proxy("Job", "", GENERAL)),
        apart("StatefulSet", "replicas: 2", "")
    )]
    #[case::each_revision_by_itself(
        in_cluster(),
        apart("Deployment", "replicas: 2", "matchLabelKeys: [pod-template-hash]")
    )]
    #[case::about_another_namespace(
        in_cluster().under("rules: {separation-no-effect: ignore}"),
        apart("Deployment", "replicas: 2", "namespaces: [other]")
    )]
    #[case::a_pool_adds_a_domain(
        in_cluster().under("nodePools: [{name: p, labels: {pool: general, disk: [ssd, nvme]}}]"),
        apart("Deployment", "replicas: 2", "")
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
