//! Required anti-affinity to its own pods allows a workload one pod in each domain.

use foldhash::HashSet;

use super::{Deadlock, Surge};
use crate::admission::Context;
use crate::check::{Check, Culprit, Extent, Needs, Reporter, Rule, Topic};
use crate::model::REQUIRED;
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::PodMatcher;
use crate::syntax::FieldPath;
use crate::text::{count, quoted};

pub(super) const RULE: Rule = Rule {
    id: "anti-affinity-rollout",
    summary: "required anti-affinity to its own pods leaves no room for a replica or an update",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("anti_affinity_rollout.md"),
};

/// Labels that controllers set to another value for each revision.
const REVISION_LABELS: [&str; 3] = ["pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash"];

/// A required anti-affinity term that is about the workload's own pods.
struct OwnTerm<'a> {
    index: usize,
    key: &'a str,
    /// It also keeps a new revision's pods away from the old one's.
    spans_revisions: bool,
}

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let mut seen = HashSet::default();
    for (index, term) in pod.facts.work.each(&pod.spec.affinity.pod_anti_affinity.required, 50).enumerate() {
        let key = term.topology_key.as_str();
        let spans_revisions = !term.match_label_keys.iter().any(|label| REVISION_LABELS.contains(&label.as_str()));
        let is_own = PodMatcher::new(term, pod.namespace(), pod.labels, pod.facts).matches(pod.namespace(), pod.labels);
        if is_own && seen.insert((key, spans_revisions)) {
            let term = OwnTerm { index, key, spans_revisions };
            check_daemon_set(pod, &term, report);
            check_replicas(pod, &term, report);
        }
    }
}

fn check_daemon_set(pod: &AdmittedPod<'_>, term: &OwnTerm<'_>, report: &mut Reporter<'_>) {
    let Some(surge) = Surge::of(pod.object) else { return };
    if term.spans_revisions && pod.node_sets().eligible.overlaps(pod.nodes().with_key(term.key)) {
        surge.report(Culprit::Key(term.key.into()), "which its anti-affinity forbids", report);
    }
}

fn check_replicas(pod: &AdmittedPod<'_>, term: &OwnTerm<'_>, report: &mut Reporter<'_>) {
    let Some(replicas) = pod.object.replicas() else { return };
    let Some(domains) = count_domains(pod, term.key, replicas) else { return };
    let culprit = Culprit::Key(term.key.into());
    let violation = if domains < replicas {
        let message = format!(
            "{} must keep apart by {}, but the eligible nodes have only {}, so {} will stay Pending",
            count(replicas, "replica"),
            quoted(term.key),
            count(domains, "domain"),
            replicas - domains
        );
        let hint =
            format!("set `replicas: {domains}`, make the anti-affinity preferred, or use a topology spread constraint");
        report.violation(culprit, FieldPath::of("spec.replicas"), message).hint(hint)
    } else if term.spans_revisions
        && let Some(deadlock) = Deadlock::of(pod.object, domains)
    {
        deadlock.report(culprit, &format!("its pods fill every domain of {} ({domains})", quoted(term.key)), report)
    } else {
        return;
    };
    let path = pod.path("affinity.podAntiAffinity").field(REQUIRED).index(term.index);
    violation.related(path, "one pod a domain").extent(Extent::Pods(replicas));
}

/// The domains that the pod can use, counted up to one more than `replicas`; `None` if there is no limit, or no node.
fn count_domains(pod: &AdmittedPod<'_>, key: &str, replicas: i64) -> Option<i64> {
    let nodes = pod.nodes();
    let usable = pod.usable_nodes();
    // Anti-affinity does not bind on a node without the key.
    if !usable.is_within(nodes.with_key(key)) {
        return None;
    }
    let mut seen: HashSet<&str> = HashSet::default();
    for value in pod.facts.work.each(nodes.iter(&usable), 25).filter_map(|node| node.label(key)) {
        if seen.insert(value) && seen.len() as i64 > replicas {
            break;
        }
    }
    let mut domains = seen.len() as i64;
    for offer in pod.growing_pools() {
        // Where a pool does not list the values, each new node may be a domain of its own.
        let new_domains = match offer.pool.labels.get(key) {
            Some(values) => values.iter().filter(|value| seen.insert(value)).count() as i64,
            None => i64::MAX,
        };
        domains = domains.saturating_add(new_domains.min(offer.headroom));
    }
    (domains > 0).then_some(domains)
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, Scenario, anti_affinity, in_cluster, workload};

    /// On the two general workers, which differ in `disk`.
    fn apart(kind: &str, spec: &str, more: &str) -> String {
        let term = ["labelSelector: {matchLabels: {app: app}}, topologyKey: disk, ", more].concat();
        workload(kind, spec, &format!("{GENERAL}, {}", anti_affinity(&term)))
    }

    #[test]
    fn more_replicas_than_domains() {
        assert_snapshot!(in_cluster().report(&apart("StatefulSet", "replicas: 3", "")), @"
        warn[anti-affinity-rollout]: 3 replicas must keep apart by `disk`, but the eligible nodes have only
            2 domains, so 1 will stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] one pod a domain
        help: set `replicas: 2`, make the anti-affinity preferred, or use a topology spread constraint
        ");
    }

    #[test]
    fn no_domain_for_the_surge_pod() {
        assert_snapshot!(in_cluster().report(&apart("Deployment", "replicas: 2", "")), @"
        warn[anti-affinity-rollout]: a rolling update will never finish: its pods fill every domain of
            `disk` (2), and `maxUnavailable: 25%` lets 0 of 2 replicas go first
        at spec.strategy.rollingUpdate.maxUnavailable
        at spec.template.spec.affinity.podAntiAffinity.required…[0] one pod a domain
        help: set `maxUnavailable: 1` in `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn a_daemonset_that_surges() {
        let manifest = apart("DaemonSet", "updateStrategy: {rollingUpdate: {maxSurge: 1}}", "");
        assert_snapshot!(in_cluster().report(&manifest), @"
        warn[anti-affinity-rollout]: an update will never finish: `maxSurge: 1` starts each new pod beside
            the old one, which its anti-affinity forbids
        at spec.updateStrategy.rollingUpdate.maxSurge
        help: set `maxSurge: 0` and `maxUnavailable: 1` in `spec.updateStrategy.rollingUpdate`
        ");
    }

    #[rstest]
    #[case::each_revision_by_itself(
        in_cluster(),
        apart("Deployment", "replicas: 2", "matchLabelKeys: [pod-template-hash]")
    )]
    #[case::about_another_namespace(in_cluster(), apart("Deployment", "replicas: 2", "namespaces: [other]"))]
    #[case::a_pool_adds_a_domain(
        in_cluster().under("nodePools: [{name: p, labels: {pool: general, disk: [ssd, nvme]}}]"),
        apart("Deployment", "replicas: 2", "")
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
