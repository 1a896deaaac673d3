use super::prelude::*;
use crate::policy::PortRange;

pub(super) const RULE: Rule = Rule {
    id: "host-port-forbidden",
    default: Action::Deny,
    topic: Topic::Permission,
    summary: "a host port is outside `hostPorts.allow` or inside `hostPorts.reserved`",
    explanation: "The scheduler knows only the ports that pods declare, so it lets a pod take the port of SSH or the \
        kubelet. Under `hostNetwork` every `containerPort` is a host port, in any kind of container.",
    examples: Examples::new(
        Example::Pod(
            "
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 10250}]",
        ),
        Example::Pod(
            "
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8080}]",
        ),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let (allowed, reserved) = (pod.cx.settings.allowed_ports(), pod.cx.settings.reserved_ports());
    for declared in pod.spec.declared_ports() {
        let port = declared.port;
        let (is_allowed, reserving) =
            (allowed.iter().any(|range| range.contains(port)), reserved.iter().find(|range| range.contains(port)));
        let (why, hint) = match (reserving, allowed) {
            (Some(range), _) => (format!("is reserved for the node ({range})"), "choose another port".into()),
            _ if is_allowed => continue,
            (None, []) => {
                ("is forbidden: the policy allows no host ports".into(), "expose the pod through a Service".into())
            }
            (None, _) => ("is not among the allowed ones".into(), format!("choose from {}", listed(allowed))),
        };
        let through = if pod.spec.host_network { " (through `hostNetwork`)" } else { "" };
        let message = format!("host port {port}{through} of container {} {why}", quoted(&declared.container.name));
        let violation = report.add(port, declared.path(pod.path("")), message).hint(hint);
        violation.port = PortRange::parse(&port.to_string());
    }
}
