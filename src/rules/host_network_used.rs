use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "host-network-used",
    default: Action::Ignore,
    topic: Topic::Permission,
    summary: "a pod uses the host's network",
    explanation: "With `hostNetwork` a process can bind any port of the node, and neither the scheduler nor \
        `hostPorts` sees the ports that it does not declare.",
    examples: Examples::new(Example::Pod("hostNetwork: true"), Example::Pod(""))
        .under("rules: {host-network-used: warn}"),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    if pod.spec.host_network {
        report
            .add(
                "",
                pod.path("hostNetwork"),
                "`hostNetwork` lets the pod bind any port of the node, declared or not".into(),
            )
            .hint("use the pod network, with a Service or a `hostPort`");
    }
}
