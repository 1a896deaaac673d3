//! `nodeName` puts a pod on a node without any of the scheduler's checks.

use crate::admission::{Context, Role};
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "node-name-set",
    summary: "`spec.nodeName` skips the scheduler",
    topic: Topic::Permission,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("node_name_set.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some(node) = pod.node_name else { return };
    // A kubelet names its own node in every mirror pod.
    if cx.role == Role::Mirror {
        return;
    }
    let message = format!("`nodeName` puts the pod on {} without asking the scheduler", quoted(node));
    report
        .violation(OffendingValue::Name(node.into()), pod.path("nodeName"), message)
        .hint("select the node by its `kubernetes.io/hostname` label instead");
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, pod, workload};

    #[test]
    fn in_a_template() {
        assert_snapshot!(alone().report(&workload("Deployment", "", "nodeName: worker-1")), @"
        warn[node-name-set]: `nodeName` puts the pod on `worker-1` without asking the scheduler
        at spec.template.spec.nodeName
        help: select the node by its `kubernetes.io/hostname` label instead
        ");
    }

    #[rstest]
    #[case::selected_by_label(alone(), pod("nodeSelector: {kubernetes.io/hostname: worker-1}"))]
    #[case::bound_earlier(alone().updating(&pod("nodeName: worker-1")), pod("nodeName: worker-1"))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
