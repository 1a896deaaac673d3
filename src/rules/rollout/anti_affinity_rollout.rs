//! Required anti-affinity to its own pods allows a workload one pod in each domain that other pods leave free.

use foldhash::HashSet;

use super::Surge;
use crate::admission::{Context, sibling_pods};
use crate::check::{Check, Deadlock, Extent, Needs, OffendingValue, Reporter, Rule, Topic, When};
use crate::facts::{Replicas, workloads};
use crate::index::{NodeSet, PodRef};
use crate::model::{Kind, Object, PodTerm, REQUIRED, is_revision_label, label};
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::scheduler::{AdmittedPod, PodMatcher};
use crate::syntax::FieldPath;
use crate::text::{count, listed, quoted};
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

/// A required anti-affinity term of the workload.
struct Term<'a> {
    index: usize,
    key: &'a str,
    matcher: PodMatcher<'a>,
    /// It is about the workload's own pods, and perhaps others.
    is_own: bool,
    /// It also keeps a new revision's pods away from the old one's.
    spans_revisions: bool,
}

/// How many of the pod's domains the other pods that a term is about take at the least.
#[derive(Default)]
struct Taken {
    domains: i64,
    by: Vec<String>,
}

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let mut reported = HashSet::default();
    for (index, written) in pod.facts.work.each(&pod.spec.affinity.pod_anti_affinity.required, Cost::COPY).enumerate() {
        let matcher = pod.matcher(written);
        let term = Term {
            index,
            key: &written.topology_key,
            is_own: matcher.matches(pod.namespace(), pod.labels()),
            spans_revisions: !written.match_label_keys.iter().any(|label| is_revision_label(label)),
            matcher,
        };
        if !reported.contains(term.key)
            && (check_daemon_set(pod, &term, report) || check_replicas(cx, pod, &term, report))
        {
            reported.insert(term.key);
        }
    }
}

/// Says whether it has reported anything.
fn check_daemon_set(pod: &AdmittedPod<'_>, term: &Term<'_>, report: &mut Reporter<'_>) -> bool {
    let Some(surge) = Surge::of(pod.object) else { return false };
    let is_stuck =
        term.is_own && term.spans_revisions && pod.node_sets().after_size.overlaps(pod.nodes().with_key(term.key));
    if is_stuck {
        surge.report(OffendingValue::Key(term.key.into()), "which its anti-affinity forbids", report);
    }
    is_stuck
}

/// Says whether it has reported anything.
fn check_replicas(cx: &Context<'_>, pod: &AdmittedPod<'_>, term: &Term<'_>, report: &mut Reporter<'_>) -> bool {
    let Some(replicas) = report.replicas_of(pod).filter(|replicas| replicas.most > 0) else { return false };
    // Anti-affinity does not bind on a node without the key.
    if !pod.nodes_after_volumes().is_within(pod.nodes().with_key(term.key)) {
        return false;
    }
    let taken = Taken::of(cx, pod, term);
    let plenty = replicas.most.saturating_mul(2).saturating_add(taken.domains);
    let domains = pod.count_domains(term.key, plenty);
    let slots = (domains - taken.domains).max(0);
    if domains == 0 || (!term.is_own && slots > 0) {
        return false;
    }
    let offending = OffendingValue::Key(term.key.into());
    let violation = if slots < replicas.most {
        let (message, hint) = describe_shortage(term, replicas, domains, &taken);
        report
            .violation(offending, FieldPath::of("spec.replicas"), message)
            .hint(hint)
            .when(When::short_of(Some(replicas), slots))
    } else if term.spans_revisions
        && let Some(deadlock) = Deadlock::of(pod, slots)
    {
        let others = if taken.domains > 0 { format!(" and those of {}", listed(&taken.by)) } else { String::new() };
        deadlock.report(
            offending,
            &format!("its pods{others} fill every domain of {} ({domains})", quoted(term.key)),
            report,
        )
    } else {
        return false;
    };
    let path = pod.path("affinity.podAntiAffinity").field(REQUIRED).index(term.index);
    let label = if term.is_own { "one pod a domain" } else { "no domain is left" };
    violation.related(path, label).extent(Extent::Pods(replicas.most));
    true
}

/// Gives the message and the hint.
fn describe_shortage(term: &Term<'_>, replicas: Replicas<'_>, domains: i64, taken: &Taken) -> (String, String) {
    let used_up = taken.domains.min(domains);
    let demand = if term.is_own { "keep apart" } else { "keep away from other pods" };
    let mut message = format!(
        "{} must {demand} by {}, but the eligible nodes have only {}",
        replicas.describe_most(),
        quoted(term.key),
        count(domains, "domain")
    );
    let mut advice = replicas.advise_at_most(domains);
    if used_up > 0 {
        message += &format!(", and the selector also matches {}, whose pods take {used_up}", listed(&taken.by));
        advice = "narrow the `labelSelector`".into();
    }
    message += &format!(", so {} will stay Pending", replicas.most - (domains - used_up));
    (message, format!("{advice}, make the anti-affinity preferred, or use a topology spread constraint"))
}

impl Taken {
    /// The more of what runs today, and of what the templates call for.
    fn of(cx: &Context<'_>, pod: &AdmittedPod<'_>, term: &Term<'_>) -> Self {
        let by_templates = Self::by_templates(cx, pod, term);
        let by_pods = Self::by_pods(cx, pod, term);
        if by_pods.domains > by_templates.domains { by_pods } else { by_templates }
    }

    fn by_pods(cx: &Context<'_>, pod: &AdmittedPod<'_>, term: &Term<'_>) -> Self {
        let mut others = term.matcher.pods();
        others.retain(|other| {
            pod.facts.work.pay(Cost::COPY) && other.node().is_some() && is_lasting_stranger(*other, pod)
        });
        let occupied = term.matcher.domains_of(others.iter().copied()).and(pod.nodes_after_volumes());
        let name = |other: &PodRef<'_>| {
            if cx.hides(*other) {
                return "a pod of another namespace".into();
            }
            format!("Pod {}/{}", other.namespace(), other.name())
        };
        let mut by: Vec<String> = others.iter().map(name).collect();
        by.sort();
        by.dedup();
        Self { domains: pod.nodes().values_on(term.key, &occupied, i64::MAX, pod.facts.work).len() as i64, by }
    }

    fn by_templates(cx: &Context<'_>, pod: &AdmittedPod<'_>, term: &Term<'_>) -> Self {
        let mut taken = Self::default();
        let Some(selector) = &term.matcher.selector else { return taken };
        // Those that carry the same term keep away from each other too. The rest may share their domains.
        let mut of_the_rest = 0;
        for other in workloads::neighbours(pod.namespace(), selector, pod.facts) {
            let is_matched = other.pods().any(|theirs| term.matcher.matches(pod.namespace(), theirs.labels));
            if !is_matched || other.identity() == pod.object.identity() || is_owner_of(other, pod) {
                continue;
            }
            let Some(theirs) = sibling_pods(cx, other).next() else { continue };
            let domains = domains_needed(&theirs, term.key, pod.nodes_after_volumes());
            if domains == 0 {
                continue;
            }
            if theirs.spec.affinity.pod_anti_affinity.required.contains(term.matcher.term) {
                taken.domains = taken.domains.saturating_add(domains);
            } else {
                of_the_rest = domains.max(of_the_rest);
            }
            taken.by.push(other.reference().to_string());
        }
        Self { domains: taken.domains.saturating_add(of_the_rest), ..taken }
    }
}

fn is_owner_of(other: &Object, pod: &AdmittedPod<'_>) -> bool {
    pod.object.meta.controller().is_some_and(|owner| owner.name == other.meta.name)
}

/// A pod with all of the template's labels is taken for one of the workload's own, whatever its owner.
fn is_lasting_stranger(other: PodRef<'_>, pod: &AdmittedPod<'_>) -> bool {
    let cluster = pod.facts.cluster;
    let owner = other.owner();
    let looks_alike = other.namespace() == pod.namespace() && other.labels().includes(pod.written_labels);
    !other.is_terminating()
        && !looks_alike
        && !cluster.belongs_to(other, pod.object)
        && owner.as_ref().is_none_or(|owner| owner.known_kind() != Kind::Job)
        && !cluster.owners(other.namespace(), owner.as_ref()).any(|owner| pod.facts.is_rewritten(owner))
}

/// How many domains of `ours` another workload's pods take, even if they keep to other domains as far as they can.
fn domains_needed(theirs: &AdmittedPod<'_>, key: &str, ours: &NodeSet) -> i64 {
    let nodes = theirs.nodes();
    let work = theirs.facts.work;
    let usable = theirs.nodes_after_volumes();
    if theirs.is_daemon_set() {
        let covered = nodes.domains_of(key, usable.iter(), work).and(ours);
        return nodes.values_on(key, &covered, i64::MAX, work).len() as i64;
    }
    let Some(replicas) = theirs.replicas() else { return 0 };
    if usable.is_empty() || !usable.is_within(nodes.with_key(key)) || theirs.can_get_a_new_node() {
        return 0;
    }
    let repels_itself = |term: &PodTerm| {
        term.topology_key == key
            && PodMatcher::new(term, theirs.namespace(), theirs.labels(), theirs.facts)
                .matches(theirs.namespace(), theirs.labels())
    };
    let keeps_apart = theirs.spec.affinity.pod_anti_affinity.required.iter().any(repels_itself)
        || (key == label::HOSTNAME && !theirs.ports.is_empty());
    let wanted = if keeps_apart { replicas.least } else { replicas.least.min(1) };
    let available = nodes.values_on(key, usable, wanted, work).len() as i64;
    let elsewhere = nodes.values_on(key, &usable.clone().without(ours), wanted, work).len() as i64;
    (wanted.min(available) - elsewhere).max(0)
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

    /// It shares the label `app`, and has one more.
    fn proxy(kind: &str, spec: &str, pod: &str) -> String {
        named("proxy", &workload(kind, spec, pod)).replace("labels: {app: app}", "labels: {app: app, role: proxy}")
    }

    #[test]
    fn a_sibling_uses_up_a_domain() {
        let scenario = in_cluster().beside(&proxy("Deployment", "replicas: 3", GENERAL));
        assert_snapshot!(scenario.report(&apart("StatefulSet", "replicas: 2", "")), @"
        warn[anti-affinity-rollout]: 2 replicas must keep apart by `disk`, but the eligible nodes have only
            2 domains, and the selector also matches Deployment shop/proxy, whose pods take 1, so 1 will
            stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] one pod a domain
        help: narrow the `labelSelector`, make the anti-affinity preferred, or use a topology spread
            constraint
        ");
    }

    #[test]
    fn running_pods_use_up_every_domain() {
        let away = anti_affinity("labelSelector: {matchLabels: {app: web}}, topologyKey: pool");
        assert_snapshot!(in_cluster().report(&workload("Deployment", "", &[GENERAL, &away].join(", "))), @"
        warn[anti-affinity-rollout]: 1 replica must keep away from other pods by `pool`, but the eligible
            nodes have only 1 domain, and the selector also matches Pod shop/web-0, whose pods take 1, so 1
            will stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] no domain is left
        help: narrow the `labelSelector`, make the anti-affinity preferred, or use a topology spread
            constraint
        ");
    }

    #[test]
    fn the_maximum_of_an_autoscaler_counts() {
        assert_snapshot!(in_cluster().beside(&autoscaler(1, 3)).report(&apart("Deployment", "", "")), @"
        warn[anti-affinity-rollout]: 3 replicas (`maxReplicas` of HorizontalPodAutoscaler shop/app) must
            keep apart by `disk`, but the eligible nodes have only 2 domains, so 1 will stay Pending
        at spec.replicas
        at spec.template.spec.affinity.podAntiAffinity.required…[0] one pod a domain
        help: set `maxReplicas: 2` in HorizontalPodAutoscaler shop/app, make the anti-affinity preferred, or
            use a topology spread constraint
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
