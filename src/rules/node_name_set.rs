use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "node-name-set",
    topic: Topic::Permission,
    summary: "`spec.nodeName` skips the scheduler",
    explanation: "Cordons and `NoSchedule` taints no longer apply, and if the node is full the pod fails instead of \
        waiting.",
    examples: Examples::new(
        Example::Pod("nodeName: worker-1"),
        Example::Pod("nodeSelector: {kubernetes.io/hostname: worker-1}"),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    if let Some(node) = pod.node_name.filter(|_| !pod.cx.is_mirror) {
        report
            .add(
                node,
                pod.path("nodeName"),
                format!("`nodeName` puts the pod on {} without asking the scheduler", quoted(node)),
            )
            .hint("select the node by its `kubernetes.io/hostname` label instead");
    }
}
