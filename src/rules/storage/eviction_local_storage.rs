//! Neither `kubectl drain` nor the descheduler looks behind a claim for node-local data.

use crate::admission::mutations::pin_local_data;
use crate::admission::{Context, Role};
use crate::check::{Check, Eviction, Missing, OffendingValue, Reporter, Rule, Topic};
use crate::facts::Claim;
use crate::index::NodeRef;
use crate::policy::{Action, EffectivePolicy};
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "eviction-local-storage",
    summary: "an eviction could move a pod away from the node-local data behind its claim",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Eviction(check)],
    page: include_str!("eviction_local_storage.md"),
};

fn check(cx: &Context<'_>, eviction: &Eviction<'_, '_>, report: &mut Reporter<'_>) {
    let pod = eviction.pod;
    let Some(node) = pod.nodes().find(&pod.spec.node_name) else { return report.skip(Missing::Nodes) };
    if pod.claims().iter().any(|claim| claim.volume().is_none()) {
        report.skip(Missing::Volume);
    }
    // A DaemonSet's pod comes back to the same node.
    if cx.role == Role::Daemon {
        return;
    }
    let is_let_go = is_draining(node, cx.effective) && !cx.effective.guards_drains();
    let name = node.name();
    let is_pinned = |claim: &Claim<'_>| {
        let is_at_work = cx.facts.cluster.pins.is_some() && !cx.policy().holds_back_mutations();
        is_at_work
            && cx.effective.mutates(pin_local_data::MUTATION.id)
            && claim.volume().and_then(|volume| volume.pin(cx.facts)).is_some_and(|pin| pin == name)
    };
    for (claim, folder) in cx.facts.work.each(pod.data_left_behind(node.id), Cost::GLANCE) {
        let folder = if cx.facts.shows_cluster() { format!(" in {}", quoted(folder)) } else { String::new() };
        let message = format!(
            "evicting pod {} can move it away from the data of claim {}, which is{folder} on node {name}",
            quoted(&pod.object.meta.name),
            quoted(&claim.name),
        );
        let advice = if is_let_go && is_pinned(claim) {
            "the node is being drained, so the eviction goes ahead, and the next pod waits for that node".into()
        } else if is_let_go {
            "the node is being drained, so the eviction goes ahead".into()
        } else if cx.effective.guards_drains() {
            "to evict it anyway, delete the pod or drain with `--disable-eviction`".into()
        } else if eviction.is_dry_run {
            // A dry run of a drain cordons nothing, so it looks like any other eviction.
            format!(
                "this dry run did not cordon {name}; a real drain would pass, \
                 as would the dry run after `kubectl cordon {name}`"
            )
        } else {
            format!("to evict it anyway, run `kubectl cordon {name}` first or delete the pod")
        };
        let violation =
            report.violation(OffendingValue::Name(claim.name.clone()), claim.path(pod.spec_path()), message);
        violation.hint(format!("{advice}; a `nodeAffinity` on the volume would keep the pod with its data"));
        if is_let_go {
            violation.never_deny();
        }
    }
}

fn is_draining(node: NodeRef<'_>, effective: &EffectivePolicy<'_>) -> bool {
    let spec = &node.node.spec;
    spec.unschedulable || spec.taints.iter().any(|taint| effective.is_drain_taint(taint))
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{UPLOADS, eviction, in_cluster, node, pod};

    fn on_worker_1(more: &str) -> String {
        pod(&format!("nodeName: worker-1, {more}"))
    }

    #[test]
    fn says_how_to_evict_it_anyway() {
        assert_snapshot!(in_cluster().report(&eviction("gallery-0")), @r#"
        deny[eviction-local-storage]: evicting pod `gallery-0` can move it away from the data of claim
            `uploads`, which is in `/srv/uploads` on node worker-1
        at metadata.name
        help: to evict it anyway, run `kubectl cordon worker-1` first or delete the pod; a `nodeAffinity` on
            the volume would keep the pod with its data. If it is deliberate, add to the policy's overrides:
            {reason: "...", expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names:
            [gallery-0]}, accept: {eviction-local-storage: [uploads]}}
        "#);
    }

    #[test]
    fn tells_a_dry_run_that_it_cordoned_nothing() {
        let dry_run =
            "{apiVersion: policy/v1, kind: Eviction, metadata: {name: gallery-0}, deleteOptions: {dryRun: [All]}}";
        in_cluster().only_finding(dry_run).assert_says("this dry run did not cordon worker-1");
    }

    #[rstest]
    #[case::cordoned("unschedulable: true")]
    #[case::by_an_autoscaler("taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]")]
    fn a_drain_is_only_warned_unless_the_policy_guards_it(#[case] node_spec: &str) {
        let scenario = in_cluster().with(&node("worker-1", "", node_spec));
        let warned = scenario.only_finding(&eviction("gallery-0"));
        assert_eq!(warned.verdict, "warn:eviction-local-storage");
        warned.assert_says("the eviction goes ahead");

        let denied = scenario.under("evictions: {guardDrains: true}").only_finding(&eviction("gallery-0"));
        assert_eq!(denied.verdict, "deny:eviction-local-storage");
        denied.assert_says("--disable-eviction");
    }

    #[rstest]
    #[case::terminating(
        on_worker_1(UPLOADS).replace("name: app", "name: app, deletionTimestamp: '2026-01-01T00:00:00Z'"),
        ""
    )]
    #[case::finished(on_worker_1(UPLOADS).replace("kind: Pod", "kind: Pod, status: {phase: Succeeded}"), "")]
    #[case::fits_no_other_node(on_worker_1(&["nodeSelector: {disk: ssd}", UPLOADS].join(", ")), "")]
    #[case::ephemeral_volume(on_worker_1("volumes: [{name: v, ephemeral: {}}]"), "")]
    #[case::unknown(String::new(), "skipped:Pod")]
    fn lets_go_of_a_pod_with_nothing_to_lose(#[case] stored: String, #[case] expected: &str) {
        assert_eq!(in_cluster().with(&stored).verdicts(&eviction("app")), expected);
    }
}
