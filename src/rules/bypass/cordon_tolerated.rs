//! A pod that tolerates the cordon can come straight back to a node that is being drained.

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::model::CORDON;
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "cordon-tolerated",
    summary: "a workload other than a DaemonSet tolerates the cordon taint",
    topic: Topic::Permission,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("cordon_tolerated.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // A DaemonSet is meant to stay, and nothing replaces a bare pod.
    if pod.is_daemon_set() || !pod.object.kind().is_workload() {
        return;
    }
    let tolerating = pod.tolerations().filter(|(toleration, _)| toleration.tolerates(&CORDON));
    for (toleration, origin) in cx.facts.work.each(tolerating, Cost::GLANCE) {
        let message = format!(
            "{} tolerates `{CORDON}`, so evicted pods can return to a node that is being drained",
            quoted(toleration)
        );
        report
            .violation(OffendingValue::toleration(toleration), pod.toleration_path(origin), message)
            .hint("tolerate only the taints that the pod needs, each by its key");
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{BLANKET, GENERAL, Scenario, alone, pod, workload};

    fn tolerating() -> String {
        format!("{GENERAL}, {BLANKET}")
    }

    #[test]
    fn a_blanket_toleration() {
        assert_snapshot!(alone().report(&workload("Deployment", "", &tolerating())), @"
        warn[cordon-tolerated]: `{operator: Exists}` tolerates
            `node.kubernetes.io/unschedulable:NoSchedule`, so evicted pods can return to a node that is
            being drained
        at spec.template.spec.tolerations[0]
        help: tolerate only the taints that the pod needs, each by its key
        ");
    }

    #[rstest]
    #[case::a_daemonset(alone(), workload("DaemonSet", "", &tolerating()))]
    #[case::a_bare_pod(alone(), pod(&tolerating()))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
