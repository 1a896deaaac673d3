//! Two containers of one pod cannot bind one port, and the API server catches only some such pairs.

use foldhash::HashMap;

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::model::{DeclaredPort, HostPort};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::quoted;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "host-port-duplicate",
    summary: "two containers that run at the same time would bind the same host port",
    topic: Topic::Mistake,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("host_port_duplicate.md"),
};

/// The first container to hold each port, by number and protocol.
#[derive(Default)]
struct Held<'a> {
    at_address: HashMap<&'a HostPort<'a>, &'a DeclaredPort<'a>>,
    anywhere: HashMap<(i64, &'a str), &'a DeclaredPort<'a>>,
}

impl<'a> Held<'a> {
    fn add(&mut self, declared: &'a DeclaredPort<'a>) {
        self.at_address.entry(&declared.port).or_insert(declared);
        self.anywhere.entry((declared.port.number, declared.port.protocol)).or_insert(declared);
    }

    fn rival_of(&self, declared: &DeclaredPort<'a>) -> Option<&'a DeclaredPort<'a>> {
        let port = declared.port;
        if let Some(same) = self.at_address.get(&port) {
            return Some(same);
        }
        let overlapping = match port.ip {
            "" => self.anywhere.get(&(port.number, port.protocol)),
            _ => self.at_address.get(&HostPort { ip: "", ..port }),
        };
        overlapping.copied().filter(|other| !other.shares_container_with(declared))
    }
}

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let ports = Vec::from_iter(pod.spec.declared_ports());
    let mut held = Held::default();
    for declared in cx.facts.work.each(&ports, Cost::COPY) {
        if let Some(rival) = held.rival_of(declared) {
            let port = declared.port;
            let name = quoted(&declared.container.name);
            let message = if rival.shares_container_with(declared) {
                format!("container {name} lists host port {port} twice")
            } else {
                format!("containers {} and {name} both bind host port {port}", quoted(&rival.container.name))
            };
            report
                .violation(OffendingValue::port(port), declared.path(pod.spec_path()), message)
                .related(rival.path(pod.spec_path()), "first taken here")
                .hint("give one of them another port");
        }
        // An ordinary init container has ended before the next container starts.
        if declared.is_lasting {
            held.add(declared);
        }
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, pod, ports};

    const PLAIN: &str = "{name: a, ports: [{hostPort: 80}]}";
    const SIDECAR: &str = "{name: s, restartPolicy: Always, ports: [{hostPort: 80}]}";
    const ON_ONE_ADDRESS: &str = "{name: b, ports: [{hostPort: 80, hostIP: 10.0.0.1}]}";
    const ON_ALL_IPV6: &str = "{name: a, ports: [{hostPort: 80, hostIP: '::'}]}";
    const ON_ONE_IPV6: &str = "{name: b, ports: [{hostPort: 80, hostIP: 'fd00::1'}]}";

    fn running(init: &[&str], containers: &[&str]) -> String {
        pod(&format!("initContainers: [{}], containers: [{}]", init.join(", "), containers.join(", ")))
    }

    #[test]
    fn one_address_and_then_all() {
        assert_snapshot!(alone().report(&running(&[], &[ON_ONE_ADDRESS, PLAIN])), @"
        deny[host-port-duplicate]: containers `b` and `a` both bind host port 80/TCP
        at spec.containers[1].ports[0].hostPort
        at spec.containers[0].ports[0].hostPort first taken here
        help: give one of them another port
        ");
    }

    #[test]
    fn twice_in_one_container() {
        assert_snapshot!(alone().report(&pod(&ports(&[80, 80]))), @"
        deny[host-port-duplicate]: container `app` lists host port 80/TCP twice
        at spec.containers[0].ports[1].hostPort
        at spec.containers[0].ports[0].hostPort first taken here
        help: give one of them another port
        ");
    }

    #[rstest]
    #[case::all_addresses_and_then_one(&[], &[PLAIN, ON_ONE_ADDRESS])]
    #[case::a_sidecar_and_a_container(&[SIDECAR], &[PLAIN])]
    #[case::a_sidecar_and_a_later_init_container(&[SIDECAR, PLAIN], &[])]
    fn denies(#[case] init: &[&str], #[case] containers: &[&str]) {
        assert_eq!(alone().verdicts(&running(init, containers)), "deny:host-port-duplicate");
    }

    #[rstest]
    #[case::only_ipv4_has_a_wildcard(alone(), running(&[], &[ON_ALL_IPV6, ON_ONE_IPV6]))]
    #[case::an_init_container_has_ended(alone(), running(&[PLAIN], &[PLAIN]))]
    #[case::before_the_sidecar_starts(alone(), running(&[PLAIN, SIDECAR], &[]))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
