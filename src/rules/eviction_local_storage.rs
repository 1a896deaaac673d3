use super::prelude::*;
use crate::placement::volumes::left_behind;

pub(super) const RULE: Rule = Rule {
    id: "eviction-local-storage",
    default: Action::Deny,
    topic: Topic::Permission,
    summary: "an eviction could move a pod away from the node-local data behind its claim",
    explanation: "Neither `kubectl drain` nor the descheduler looks behind a claim. Berth answers 429, which both take \
        as \"try later\". On a node that is being drained (cordoned, or with one of `evictions.drainTaints`) \
        it only warns, so that upgrades finish, unless `evictions.guardDrains` is true. Finished and \
        terminating pods pass, as do pods that can run nowhere else.",
    examples: Examples::in_cluster(
        Example::Manifest(
            "
            apiVersion: policy/v1
            kind: Eviction
            metadata: {name: gallery-0, namespace: shop}",
        ),
        Example::Manifest(
            "
            apiVersion: policy/v1
            kind: Eviction
            metadata: {name: web-0, namespace: shop}",
        ),
    ),
    checks: &[Check::Eviction(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let Some(node) = pod.nodes().find(&pod.spec.node_name) else { return report.skip(Missing::Nodes) };
    if pod.claims().iter().any(|claim| claim.volume().is_none()) {
        report.skip(Missing::Volume);
    }
    let settings = pod.cx.settings;
    let is_draining =
        node.node.spec.unschedulable || node.node.spec.taints.iter().any(|taint| settings.is_drain_taint(taint));
    let is_let_go = is_draining && !settings.guards_drains();
    for (claim, folder) in
        left_behind(pod, pod.claims(), node.id, pod.nodes(), &pod.cx.policy().pools).filter(|_| !pod.cx.is_daemon)
    {
        let message = format!(
            "evicting pod {} can move it away from the data of claim {}, which is in {} on node {}",
            quoted(&pod.object.meta.name),
            quoted(&claim.name),
            quoted(folder),
            node.name()
        );
        let way_past = match (is_let_go, settings.guards_drains()) {
            (true, _) => "the node is being drained, so the eviction goes ahead".into(),
            (false, true) => "to evict it anyway, delete the pod or drain with `--disable-eviction`".into(),
            // A dry run of a drain cordons nothing, so it looks like any other eviction.
            (false, false) if pod.cx.is_dry_run => format!(
                "this dry run did not cordon {0}; a real drain would pass, as would the dry run after `kubectl cordon {0}`",
                node.name()
            ),
            (false, false) => {
                format!("to evict it anyway, run `kubectl cordon {}` first or delete the pod", node.name())
            }
        };
        let violation = report.add(&claim.name, claim.path(pod), message);
        violation
            .hint(format!("{way_past}; a `nodeAffinity` on the volume would keep the pod with its data"))
            .only_warns = is_let_go;
    }
}
