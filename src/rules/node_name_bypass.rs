use super::prelude::*;
use crate::placement::pairs;

pub(super) const RULE: Rule = Rule {
    id: "node-name-bypass",
    default: Action::Deny,
    topic: Topic::Permission,
    summary: "`nodeName` or a Binding puts a pod on a node that its namespace's selector or a taint rules out",
    explanation: "Both skip the scheduler, which is what enforces `NoSchedule` taints, and a Binding is checked \
        against no selector. The passing `node.kubernetes.io/*` taints do not count. In `berth audit` the \
        rule reports pods that run outside their namespace's selector.",
    examples: Examples::in_cluster(
        Example::Pod("nodeName: gpu-1"),
        Example::Pod(
            "
            nodeSelector: {kubernetes.io/hostname: gpu-1}
            tolerations: [{key: dedicated, value: gpu}]",
        ),
    ),
    checks: &[Check::WholePod(check), Check::Binding(check), Check::WholePod(check_residents)],
    follows: BROKEN_CONSTRAINTS,
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let Some(nodes) = pod.cx.nodes() else { return report.skip(Missing::Nodes) };
    let Some(node) = pod.node_name.filter(|_| !pod.cx.is_mirror).and_then(|name| nodes.find(name)) else { return };
    let mut flag = |obstacle: String| {
        let message = format!("the pod is put on {} past the scheduler, although {obstacle}", quoted(node.name()));
        report.add(&message, pod.path("nodeName"), message.clone()).hint("leave the choice of node to the scheduler");
    };
    if let Some((selector, origin)) =
        pod.cx.imposed().selector.filter(|(selector, _)| !node.object.meta.labels.includes(selector))
    {
        flag(format!("{} ({origin}) rules that node out", quoted(selector)));
    }
    if !pod.cx.is_known {
        return report.skip(Missing::Pod);
    }
    for taint in
        node.node.spec.taints.iter().filter(|taint| taint.repels() && !taint.is_transient() && !pod.tolerates(taint))
    {
        flag(format!("it does not tolerate the taint `{taint}`"));
    }
}

fn check_residents(pod: &PodView<'_>, report: &mut Report) {
    let Some((selector, origin)) = pod.cx.imposed().selector.filter(|_| !pod.cx.residents.is_empty()) else { return };
    let inside = pod.nodes().matching(&pairs(selector, origin).collect::<Vec<_>>());
    if let Some(pods) = pod.residents_on(&pod.nodes().all().clone().without(&inside)) {
        report
            .add(selector, pod.path(""), format!("{pods}, outside {} ({origin})", quoted(selector)))
            .hint("replace the pods, so that the selector is merged into the new ones");
    }
}
