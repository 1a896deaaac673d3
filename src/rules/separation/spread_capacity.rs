//! A hard spread can leave no room for a replica, for the extra pod of an update, or for an evicted pod.

use crate::admission::Context;
use crate::check::{Check, Extent, Needs, OffendingValue, Place, Reporter, Rule, Topic, When};
use crate::facts::Replicas;
use crate::facts::budgets::{budgets_over, covered_by};
use crate::fit::{Capacity, count_domains};
use crate::index::NodeSet;
use crate::model::{Spread, is_revision_label};
use crate::policy::Action;
use crate::rules::NO_ROOM_TO_UPDATE;
use crate::rules::shared::{report_shortage, report_stuck_update};
use crate::scheduler::{AdmittedPod, SpreadDomains};
use crate::syntax::FieldPath;
use crate::text::{count, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "spread-capacity",
    summary: "a `DoNotSchedule` spread leaves no room for a replica, an update or a drain",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM_TO_UPDATE,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("spread_capacity.md"),
};

/// A hard constraint over the workload's own pods.
struct OwnSpread<'p, 'a> {
    pod: &'p AdmittedPod<'a>,
    replicas: Replicas<'a>,
    spread: &'a Spread,
    path: FieldPath,
    /// How many domains the pod can enter; not exact where that is plenty.
    open: i64,
}

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if pod.spec.hard_spreads().next().is_none() {
        return;
    }
    let Some(replicas) = report.replicas_of(pod) else { return };
    let domains = SpreadDomains::of(pod);
    for (index, spread) in pod.facts.work.each(&pod.spec.topology_spread_constraints, Cost::BUILD).enumerate() {
        let is_own = pod.spread_selector(spread).is_some_and(|selector| selector.matches(pod.labels()));
        if !spread.is_hard() || !is_own {
            continue;
        }
        // With a domain for each pod of two revisions, no count gets above one.
        let plenty = replicas.most.saturating_mul(2);
        let open = count_domains(pod, &spread.topology_key, plenty);
        if open == 0 || open >= plenty {
            continue;
        }
        let path = pod.path("topologySpreadConstraints").index(index);
        let Some(capacity) = Capacity::of_spread(pod, spread, &domains, open) else {
            OwnSpread { pod, replicas, spread, path, open }.check_drain(report);
            continue;
        };
        let offending = OffendingValue::Key(spread.topology_key.clone());
        if let Some(violation) = report_shortage(pod, &capacity, offending.clone(), report) {
            violation.places = vec![Place::offending(path)];
        } else if !spread.match_label_keys.iter().any(|key| is_revision_label(key))
            && let Some(violation) = report_stuck_update(pod, &capacity, offending, report)
        {
            violation.related(path, "no room for one more");
        }
    }
}

impl OwnSpread<'_, '_> {
    /// A cordoned node still counts, and its count falls with each eviction.
    fn check_drain(&self, report: &mut Reporter<'_>) {
        let Self { pod, replicas, spread, open, .. } = self;
        // A pool would add a node: a domain of its own, or a second one in the same domain.
        if spread.honors_taints() || *open < 2 || pod.pools_ever(pod.all_claims()).can_grow() {
            return;
        }
        let budgets = budgets_over(pod.object, pod.facts);
        let [object] = budgets.as_slice() else { return };
        let Some(budget) = object.as_budget().map(|budget| &budget.spec) else { return };
        let hangs_at = |replicas: &i64| {
            let may_be_down = replicas.saturating_sub(budget.desired_healthy(*replicas).unwrap_or(0));
            may_be_down > 0 && self.stranded_by_drain(*replicas) > may_be_down
        };
        let Some(pods) = [replicas.least, replicas.most].into_iter().find(hangs_at) else { return };
        let Some(first) = pod.nodes().first(&self.nodes_alone_in_their_domain(), 1).pop() else { return };
        // The budget has more pods to spare if it covers other workloads too.
        if covered_by(pod.namespace(), budget, pod.facts).iter().any(|other| other.identity() != pod.object.identity())
        {
            return;
        }
        let message = format!(
            "a cordoned node still counts in its spread over {}, so with {} a drain of {} will hang: an evicted \
             pod's replacement fits nowhere, and the budget {} waits for it",
            quoted(&spread.topology_key),
            count(pods, "replica"),
            pod.facts.describe_node(first),
            quoted(&object.meta.name)
        );
        report
            .violation(OffendingValue::Key(spread.topology_key.clone()), self.path.clone(), message)
            .extent(Extent::Pods(pods))
            .when(When::Later)
            .hint("set `nodeTaintsPolicy: Honor`, so that a cordoned node does not count");
    }

    /// How many pods of one domain find no other, if the replicas lie evenly and each is replaced before the next goes.
    fn stranded_by_drain(&self, replicas: i64) -> i64 {
        let domains = i128::from(self.open);
        let drained = i128::from(replicas) / domains;
        let elsewhere = i128::from(replicas) - drained;
        // The n-th replacement fits while `elsewhere + n <= (domains - 1) * (drained - n + maxSkew)`.
        let replaced = ((domains - 1) * (drained + i128::from(self.spread.max_skew())) - elsewhere) / domains;
        i64::try_from(drained - replaced.max(0)).unwrap_or(0)
    }

    fn nodes_alone_in_their_domain(&self) -> NodeSet {
        let nodes = self.pod.nodes();
        let usable = self.pod.nodes_after_volumes();
        let key = &self.spread.topology_key;
        let domains = nodes.values_on(key, usable, i64::MAX, self.pod.facts.work);
        let domains = self.pod.facts.work.each(domains, nodes.set_cost() * 3);
        let members = domains.map(|domain| usable.clone().and(nodes.with_label(key, domain)));
        members.filter(|members| members.len() == 1).fold(NodeSet::default(), |alone, one| alone.or(&one))
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, Scenario, alone, budget, in_cluster, node, spread, workload};

    /// The example cluster has three open nodes and two tainted ones.
    fn over_nodes(kind: &str, replicas: u32, more: &str) -> String {
        workload(
            kind,
            &format!("replicas: {replicas}"),
            &spread(&format!("topologyKey: kubernetes.io/hostname, {more}")),
        )
    }

    fn three_nodes(limit: &str) -> Scenario {
        alone().with(&["a", "b", "c"].map(|name| node(name, "", "")).concat()).with(&budget("app", limit))
    }

    #[test]
    fn a_tainted_node_counts_as_an_empty_domain() {
        assert_snapshot!(in_cluster().report(&over_nodes("StatefulSet", 4, "")), @"
        warn[spread-capacity]: its spread over `kubernetes.io/hostname` has room for only 3 pods, since it
            also counts control-1 and gpu-1, where the pod cannot go, so 1 of 4 replicas will stay Pending
        at spec.template.spec.topologySpreadConstraints[0]
        help: set `nodeTaintsPolicy: Honor`, or set `whenUnsatisfiable: ScheduleAnyway`; or set `replicas:
            3`
        ");
    }

    #[test]
    fn no_room_for_the_surge_pod() {
        assert_snapshot!(in_cluster().report(&over_nodes("Deployment", 3, "")), @"
        warn[spread-capacity]: its spread over `kubernetes.io/hostname` has room for only 3 pods, since it
            also counts control-1 and gpu-1, where the pod cannot go, so an update will never finish: with 3
            replicas and `maxUnavailable: 25%`, no old pod stops before a new one runs
        at spec.strategy.rollingUpdate.maxUnavailable
        at spec.template.spec.topologySpreadConstraints[0] no room for one more
        help: set `nodeTaintsPolicy: Honor` in the constraint; or set `maxUnavailable: 1` in
            `spec.strategy.rollingUpdate`, or `spec.strategy: {type: Recreate}`
        ");
    }

    #[test]
    fn too_few_domains() {
        let fields = [GENERAL, &spread("topologyKey: disk, minDomains: 3")].join(", ");
        assert_snapshot!(in_cluster().report(&workload("StatefulSet", "replicas: 3", &fields)), @"
        warn[spread-capacity]: its spread over `disk` has room for only 2 pods, since `minDomains: 3` asks
            for more than the 2 domains that there are, so 1 of 3 replicas will stay Pending
        at spec.template.spec.topologySpreadConstraints[0]
        help: lower `minDomains`, or set `whenUnsatisfiable: ScheduleAnyway`; or set `replicas: 2`
        ");
    }

    #[test]
    fn a_drain_that_hangs() {
        assert_snapshot!(three_nodes("maxUnavailable: 1").report(&over_nodes("Deployment", 6, "")), @"
        warn[spread-capacity]: a cordoned node still counts in its spread over `kubernetes.io/hostname`, so
            with 6 replicas a drain of a will hang: an evicted pod's replacement fits nowhere, and the
            budget `app` waits for it
        at spec.template.spec.topologySpreadConstraints[0]
        help: set `nodeTaintsPolicy: Honor`, so that a cordoned node does not count
        ");
    }

    #[rstest]
    #[case::one_pod_a_node(3, "maxUnavailable: 1", false)]
    #[case::the_last_eviction_waits_for_nothing(5, "maxUnavailable: 1", false)]
    #[case::both_may_be_down(6, "maxUnavailable: 2", false)]
    #[case::unevenly(7, "maxUnavailable: 1", true)]
    #[case::three_a_node(9, "minAvailable: 7", true)]
    fn a_drain_hangs_if_more_pods_are_stranded_than_may_be_down(
        #[case] replicas: u32,
        #[case] limit: &str,
        #[case] hangs: bool,
    ) {
        let expected = if hangs { "warn:spread-capacity" } else { "" };
        assert_eq!(three_nodes(limit).verdicts(&over_nodes("Deployment", replicas, "")), expected);
    }

    #[rstest]
    #[case::taints_are_honored(in_cluster(), over_nodes("StatefulSet", 4, "nodeTaintsPolicy: Honor"))]
    #[case::the_cordon_is_honored(
        three_nodes("maxUnavailable: 1"),
        over_nodes("Deployment", 6, "nodeTaintsPolicy: Honor")
    )]
    #[case::each_revision_by_itself(in_cluster(), over_nodes("Deployment", 3, "matchLabelKeys: [pod-template-hash]"))]
    #[case::a_pool_adds_domains(in_cluster().under("nodePools: [{name: p}]"), over_nodes("StatefulSet", 4, ""))]
    #[case::a_taint_that_passes(
        alone()
            .with(&node("a", "", ""))
            .with(&node("b", "", "taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]")),
        over_nodes("StatefulSet", 4, "")
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
