use super::prelude::*;
use foldhash::HashMap;

use crate::model::{DeclaredPort, HostPort};

pub(super) const RULE: Rule = Rule {
    id: "host-port-duplicate",
    default: Action::Deny,
    summary: "two containers that run at the same time would bind the same host port",
    explanation: "The API server refuses only exact repeats among `containers`. It accepts a clash with a sidecar, or \
        between a wildcard and a specific address, and under `hostNetwork` it accepts the Deployment and \
        refuses its pods.",
    examples: Examples::new(
        Example::Pod(
            "
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8080}]
              - name: agent
                image: example.com/agent:1
                ports: [{containerPort: 9000, hostPort: 8080}]",
        ),
        Example::Pod(
            "
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8080}]
              - name: agent
                image: example.com/agent:1
                ports: [{containerPort: 9000, hostPort: 9000}]",
        ),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    // Who holds each port, by address; `None` stands for the first holder at any address.
    let mut held: HashMap<(i64, &str, Option<&str>), DeclaredPort<'_>> = HashMap::default();
    for declared in pod.spec.declared_ports() {
        let HostPort { number, protocol, ip } = declared.port;
        let holder = |ip| held.get(&(number, protocol, ip));
        let overlapping = holder(if ip.is_empty() { None } else { Some("") })
            .filter(|other| !std::ptr::eq(other.container, declared.container));
        if let Some(other) = holder(Some(ip)).or(overlapping) {
            let names = [other, &declared].map(|port| quoted(&port.container.name));
            let message = match std::ptr::eq(other.container, declared.container) {
                true => format!("container {} lists host port {} twice", names[0], declared.port),
                false => format!("containers {} and {} both bind host port {}", names[0], names[1], declared.port),
            };
            report
                .add(declared.port, declared.path(pod.path("")), message)
                .also(other.path(pod.path("")), "first taken here")
                .hint("give one of them another port");
        }
        // An ordinary init container has ended before the next container starts.
        if declared.is_lasting {
            held.entry((number, protocol, Some(ip))).or_insert(declared);
            held.entry((number, protocol, None)).or_insert(declared);
        }
    }
}
