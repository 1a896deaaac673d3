use super::context::describe_clash;
use super::prelude::*;
use crate::placement::solver::Conjunction;
use crate::placement::{Origin, pairs};

pub(super) const RULE: Rule = Rule {
    id: "selector-conflict",
    default: Action::Deny,
    summary: "a pod's constraints contradict its namespace's selector or the cluster default",
    explanation: "The namespace's selector is added to the pod's; it does not give way. With a conflicting \
        `nodeSelector` a Deployment is accepted and each of its pods refused. With a conflicting affinity \
        the pods stay Pending.",
    examples: Examples::in_cluster(
        Example::Pod("nodeSelector: {pool: edge}"),
        Example::Pod("nodeSelector: {disk: ssd}"),
    )
    .under("defaultNodeSelector: pool=general"),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    if pod.cx.namespace.is_none() {
        return report.skip(Missing::Namespace);
    }
    let Some((selector, origin)) = pod.cx.imposed().selector else { return };
    let (constraints, imposed) = (&pod.constraints, pairs(selector, origin).collect::<Vec<_>>());
    let (own, merged) = (Conjunction::new(&constraints.own), Conjunction::new(constraints.own.iter().chain(&imposed)));
    // Terms that are dead by themselves are another rule's.
    let live = constraints.alternatives().filter(|term| own.admits(*term));
    let Some(clashes) = live.map(|term| merged.clash_with(term)).collect::<Option<Vec<_>>>() else { return };
    let Some(first) = clashes.first() else { return };
    let (whose, other_way) = match origin {
        Origin::ClusterDefault => ("the cluster default", "give the namespace a selector annotation of its own"),
        _ => ("its namespace's selector", "use a namespace whose selector allows these nodes"),
    };
    let message = format!("the pod contradicts {whose} {}: {}", quoted(selector), describe_clash(first));
    pod.report_clashes(&clashes, pod.path(""), message, report)
        .hint(format!("both apply to the pod: change its constraint, or {other_way}"));
}
