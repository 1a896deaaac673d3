use super::prelude::*;
use foldhash::HashSet;

use super::host_port_rollout::{report_deadlock, report_surge};
use crate::model::REQUIRED;
use crate::placement::filters::PodMatcher;

pub(super) const RULE: Rule = Rule {
    id: "anti-affinity-rollout",
    topic: Topic::Prediction,
    summary: "required anti-affinity to its own pods leaves no room for a replica or an update",
    explanation: "Each domain of the `topologyKey` takes one pod. With more replicas than domains some stay Pending; \
        with as many, a rolling update is stuck unless an old pod may go first. \
        `matchLabelKeys: [pod-template-hash]` also ends that deadlock.",
    examples: Examples::in_cluster(
        Example::Workload(
            "Deployment",
            "replicas: 2",
            "
            nodeSelector: {pool: general}
            affinity:
              podAntiAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  - labelSelector: {matchLabels: {app: app}}
                    topologyKey: kubernetes.io/hostname",
        ),
        Example::Workload(
            "Deployment",
            "
            replicas: 2
            strategy: {rollingUpdate: {maxUnavailable: 1}}",
            "
            nodeSelector: {pool: general}
            affinity:
              podAntiAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  - labelSelector: {matchLabels: {app: app}}
                    topologyKey: kubernetes.io/hostname",
        ),
    ),
    checks: &[Check::Scheduling(check)],
    follows: NO_NODE,
    ..Rule::WARNING
};

/// Labels that controllers set to another value for each revision.
const REVISION_LABELS: [&str; 3] = ["pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash"];

fn check(pod: &PodView<'_>, report: &mut Report) {
    let mut seen = HashSet::default();
    for (at, term) in pod.spec.affinity.pod_anti_affinity.required.iter().enumerate() {
        let key = term.topology_key.as_str();
        let spans_revisions = !term.match_label_keys.iter().any(|label| REVISION_LABELS.contains(&label.as_str()));
        let is_own =
            PodMatcher::new(term, pod.namespace(), pod.labels, pod.cx.facts).matches(pod.namespace(), pod.labels);
        if !is_own || !seen.insert((key, spans_revisions)) {
            continue;
        }
        if spans_revisions && pod.reach().eligible.overlaps(pod.nodes().with_key(key)) {
            report_surge(pod, key, "which its anti-affinity forbids", report);
        }
        let Some((replicas, domains)) =
            pod.object.replicas().and_then(|replicas| Some((replicas, domains(pod, key, replicas)?)))
        else {
            continue;
        };
        let path = pod.path("affinity.podAntiAffinity").field(REQUIRED).index(at);
        let violation = if domains < replicas {
            let message = format!(
                "{} must keep apart by {}, but the eligible nodes have only {}, so {} will stay Pending",
                count(replicas, "replica"),
                quoted(key),
                count(domains, "domain"),
                replicas - domains
            );
            let hint = format!(
                "set `replicas: {domains}`, make the anti-affinity preferred, or use a topology spread constraint"
            );
            Some(report.add(key, FieldPath::of("spec.replicas"), message).hint(hint))
        } else {
            let cause = format!("its pods fill every domain of {} ({domains})", quoted(key));
            spans_revisions.then(|| report_deadlock(pod, domains, key, &cause, report)).flatten()
        };
        if let Some(violation) = violation {
            violation.also(path, "one pod a domain").magnitude(replicas);
        }
    }
}

/// The domains that the pod can use, counted up to one more than `replicas`; `None` if there is no limit, or no node.
fn domains(pod: &PodView<'_>, key: &str, replicas: i64) -> Option<i64> {
    let (nodes, usable) = (pod.nodes(), pod.usable());
    // Anti-affinity does not bind on a node without the key.
    if !usable.is_within(nodes.with_key(key)) {
        return None;
    }
    let mut values: HashSet<&str> = HashSet::default();
    for value in nodes.iter(&usable).filter_map(|node| node.label(key)) {
        if values.insert(value) && values.len() as i64 > replicas {
            break;
        }
    }
    let mut from_pools = 0_i64;
    for (pool, headroom) in pod.pools() {
        let new = match pool.labels.get(key) {
            Some(listed) => listed.iter().filter(|value| values.insert(value)).count() as i64,
            None => i64::MAX,
        };
        let counted = if pool.labels.contains(key) { new } else { 0 };
        from_pools = from_pools.saturating_add(new.min(headroom) - counted);
    }
    Some(from_pools.saturating_add(values.len() as i64)).filter(|domains| *domains > 0)
}
