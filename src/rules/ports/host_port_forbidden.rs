//! Holds a pod's host ports against the policy's `hostPorts`.

use std::net::IpAddr;

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::model::HostPort;
use crate::policy::{Action, EffectivePolicy};
use crate::scheduler::AdmittedPod;
use crate::text::{listed, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "host-port-forbidden",
    summary: "a host port is outside `hostPorts.allow` or inside `hostPorts.reserved`",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("host_port_forbidden.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    for declared in cx.facts.work.each(pod.spec.declared_ports(), Cost::COMPARE) {
        let port = declared.port;
        let Some((why, hint)) = objection(port, cx.effective) else { continue };
        let through = if pod.spec.host_network { " (through `hostNetwork`)" } else { "" };
        let message = format!("host port {port}{through} of container {} {why}", quoted(&declared.container.name));
        report.violation(exposure(port, pod.spec.host_network), declared.path(pod.spec_path()), message).hint(hint);
    }
}

/// The port, and where it can be reached from outside, so that opening it wider is new.
fn exposure(port: HostPort<'_>, is_on_host_network: bool) -> Vec<OffendingValue> {
    let address = port.ip.parse::<IpAddr>().ok();
    // On the host's network the process binds what it likes, whatever `hostIP` says.
    if is_on_host_network || address.is_some_and(|address| address.is_unspecified()) {
        return vec![OffendingValue::port(port), OffendingValue::address(HostPort { ip: "", ..port })];
    }
    if address.is_some_and(|address| address.is_loopback()) {
        return vec![OffendingValue::port(port)];
    }
    vec![OffendingValue::port(port), OffendingValue::address(port)]
}

/// Why the port is forbidden, and what to do instead; `None` if it is not.
fn objection(port: HostPort<'_>, effective: &EffectivePolicy<'_>) -> Option<(String, String)> {
    if let Some(range) = effective.reserved_ports().iter().find(|range| range.contains(port)) {
        return Some((format!("is reserved for the node ({range})"), "choose another port".into()));
    }
    let allowed = effective.allowed_ports();
    if allowed.iter().any(|range| range.contains(port)) {
        return None;
    }
    if allowed.is_empty() {
        return Some((
            "is forbidden: the policy allows no host ports".into(),
            "expose the pod through a Service".into(),
        ));
    }
    Some(("is not among the allowed ones".into(), format!("choose from {}", listed(allowed))))
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{alone, pod, ports, workload};

    const DNS: &str = "hostNetwork: true, initContainers: [{name: dns, ports: [{containerPort: 53, protocol: UDP}]}]";

    #[test]
    fn a_reserved_port() {
        assert_snapshot!(alone().report(&pod(&ports(&[10250]))), @r#"
        deny[host-port-forbidden]: host port 10250/TCP of container `app` is reserved for the node
            (10248-10250)
        at spec.containers[0].ports[0].hostPort
        help: choose another port. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]}, accept:
            {host-port-forbidden: [10250/TCP, "10250/TCP on any address"]}}
        "#);
    }

    #[test]
    fn where_none_is_allowed() {
        assert_snapshot!(alone().under("hostPorts: {allow: []}").report(&pod(&ports(&[80]))), @r#"
        deny[host-port-forbidden]: host port 80/TCP of container `app` is forbidden: the policy allows no
            host ports
        at spec.containers[0].ports[0].hostPort
        help: expose the pod through a Service. If it is deliberate, add to the policy's overrides: {reason:
            "...", expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]}, accept:
            {host-port-forbidden: [80/TCP, "80/TCP on any address"]}}
        "#);
    }

    #[test]
    fn through_the_host_network_on_another_protocol() {
        assert_snapshot!(alone().under("hostPorts: {allow: [53/TCP]}").report(&pod(DNS)), @r#"
        deny[host-port-forbidden]: host port 53/UDP (through `hostNetwork`) of container `dns` is not among
            the allowed ones
        at spec.initContainers[0].ports[0].containerPort
        help: choose from 53/TCP. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]}, accept:
            {host-port-forbidden: [53/UDP, "53/UDP on any address"]}}
        "#);
    }

    #[test]
    fn an_allowed_port() {
        assert_eq!(alone().under("hostPorts: {allow: [53/UDP]}").verdicts(&pod(DNS)), "");
    }

    #[rstest]
    #[case::issues("127.0.0.1", "", "deny")]
    #[case::to_any_over_ipv6("::1", "::", "deny")]
    #[case::to_an_outer_address("127.0.0.1", "10.0.0.1", "deny")]
    #[case::to_another("10.0.0.1", "10.0.0.2", "deny")]
    #[case::from_one_to_all("10.0.0.1", "0.0.0.0", "deny")]
    #[case::from_all_to_one("", "10.0.0.1", "warn")]
    #[case::to_loopback("10.0.0.1", "127.0.0.1", "warn")]
    #[case::only_spelled_out("", "0.0.0.0", "warn")]
    fn a_wider_address_is_new(#[case] old: &str, #[case] new: &str, #[case] action: &str) {
        let at = |ip: &str| {
            workload("Deployment", "", &format!("containers: [{{ports: [{{hostPort: 22, hostIP: '{ip}'}}]}}]"))
        };
        assert_eq!(alone().updating(&at(old)).verdicts(&at(new)), format!("{action}:host-port-forbidden"));
    }
}
