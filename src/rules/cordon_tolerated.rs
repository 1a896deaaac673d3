use super::prelude::*;
use crate::model::CORDON;

pub(super) const RULE: Rule = Rule {
    id: "cordon-tolerated",
    topic: Topic::Permission,
    summary: "a workload other than a DaemonSet tolerates the cordon taint",
    explanation: "A drain evicts its pods, and the scheduler may put their replacements straight back on the node that \
        is being drained.",
    examples: Examples::new(
        Example::Workload(
            "Deployment",
            "",
            "
            nodeSelector: {pool: general}
            tolerations: [{operator: Exists}]",
        ),
        Example::Workload(
            "Deployment",
            "",
            "
            nodeSelector: {pool: general}
            tolerations: [{key: dedicated, operator: Exists}]",
        ),
    ),
    checks: &[Check::WholePod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    // Nothing replaces a bare pod.
    if pod.is_daemon() || !pod.object.kind().is_workload() {
        return;
    }
    for (toleration, origin) in pod.tolerations().filter(|(toleration, _)| toleration.tolerates(&CORDON)) {
        let message = format!(
            "{} tolerates `{CORDON}`, so evicted pods can return to a node that is being drained",
            quoted(toleration)
        );
        report
            .add(toleration, pod.toleration_path(origin), message)
            .hint("tolerate only the taints that the pod needs, each by its key");
    }
}
