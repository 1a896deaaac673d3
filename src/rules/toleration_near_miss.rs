use super::prelude::*;
use crate::model::Toleration;
use crate::model::label::{CONTROL_PLANE_ROLE, MASTER_ROLE};
use crate::text::{distance, is_typo_of};

pub(super) const RULE: Rule = Rule {
    id: "toleration-near-miss",
    topic: Topic::Prediction,
    summary: "a toleration matches no taint, but nearly matches one that keeps the pod off nodes",
    explanation: "The toleration has an old name such as `master` for `control-plane`, a typo, or another value or \
        effect. Nothing fails; the pod just never reaches those nodes.",
    examples: Examples::in_cluster(
        Example::Pod("tolerations: [{key: dedicated, value: gpus}]"),
        Example::Pod("tolerations: [{key: dedicated, value: gpu}]"),
    ),
    checks: &[Check::Scheduling(check)],
    follows: BROKEN_CONSTRAINTS,
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let nodes = pod.nodes();
    // Tolerations of the passing taints are there for a day that may never come.
    let is_candidate = |t: &Toleration| {
        !t.key.is_empty() && !t.key.starts_with("node.kubernetes.io/") && t.effect != "PreferNoSchedule"
    };
    let mut in_the_way = None;
    for (toleration, origin) in pod.tolerations().filter(|(toleration, _)| is_candidate(toleration)) {
        let mut known =
            nodes.taints().map(|(taint, _)| taint).chain(pod.cx.policy().pools.iter().flat_map(|pool| &pool.taints));
        if known.any(|taint| toleration.tolerates(taint)) {
            continue;
        }
        let in_the_way: &Vec<_> = in_the_way.get_or_insert_with(|| {
            nodes.taints().filter(|(taint, set)| set.overlaps(&pod.reach().selected) && !pod.tolerates(taint)).collect()
        });
        let near = in_the_way.iter().filter(|(taint, _)| is_near(&toleration.key, &taint.key));
        if let Some((taint, set)) =
            near.min_by_key(|(taint, _)| (taint.key != toleration.key, distance(&taint.value, &toleration.value)))
        {
            let kept_off = (*set).clone().and(&pod.reach().selected);
            let message = format!(
                "the toleration {} matches no taint, while `{taint}` keeps the pod off {}",
                quoted(toleration),
                nodes.describe(&kept_off)
            );
            let hint = format!("to run there, tolerate `{}`; otherwise remove it", Toleration::of(taint));
            report.add(toleration, pod.toleration_path(origin), message).hint(hint);
        }
    }
}

fn is_near(tolerated: &str, tainted: &str) -> bool {
    let roles = [MASTER_ROLE, CONTROL_PLANE_ROLE, "node-role.kubernetes.io/controlplane"];
    let name = |key: &'_ str| key.rsplit('/').next().unwrap_or(key).to_owned();
    // A long shared prefix must not make `example.com/a` a typo of `example.com/b`.
    (roles.contains(&tolerated) && roles.contains(&tainted))
        || (is_typo_of(tolerated, tainted) && is_typo_of(&name(tolerated), &name(tainted)))
        || (is_typo_of(tolerated, tainted) && strsim::osa_distance(tolerated, tainted) == 1 && name(tainted).len() > 2)
}
