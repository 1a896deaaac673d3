//! On the host's network, the ports that a pod declares are not the only ones that it can take.

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;

pub(super) const RULE: Rule = Rule {
    id: "host-network-used",
    summary: "a pod uses the host's network",
    topic: Topic::Permission,
    default: Action::Ignore,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("host_network_used.md"),
};

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if pod.spec.host_network {
        let message = "`hostNetwork` lets the pod bind any port of the node, declared or not";
        report
            .violation(OffendingValue::Key("hostNetwork".into()), pod.path("hostNetwork"), message)
            .hint("use the pod network, with a Service or a `hostPort`");
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::testing::{alone, pod};

    #[test]
    fn once_a_policy_asks_for_it() {
        assert_snapshot!(alone().under("rules: {host-network-used: warn}").report(&pod("hostNetwork: true")), @"
        warn[host-network-used]: `hostNetwork` lets the pod bind any port of the node, declared or not
        at spec.hostNetwork
        help: use the pod network, with a Service or a `hostPort`
        ");
    }

    #[test]
    fn is_ignored_by_default() {
        assert_eq!(alone().verdicts(&pod("hostNetwork: true")), "");
    }
}
