//! A host port that other pods hold, or will hold, keeps a pod Pending.

use crate::admission::{Context, with_pods_of};
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::solver::may_overlap;
use crate::facts::Facts;
use crate::fit::Capacity;
use crate::index::{NodeId, NodeSet, PodRef};
use crate::model::{Body, Expression, HostPort, LabelSelector, Link, Object, label};
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::scheduler::AdmittedPod;
use crate::text::listed;

pub(super) const RULE: Rule = Rule {
    id: "host-port-conflict",
    summary: "other pods hold the host port on every node that the pod may use",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[
        Check::Pod(Needs::Scheduler, check_cluster),
        Check::Pod(Needs::WholeObject, check_manifests),
        Check::Pod(Needs::Scheduler, check_load_balancers),
    ],
    page: include_str!("host_port_conflict.md"),
};

const NAMED_NODES: usize = 3;

/// The pods of k3s's ServiceLB have this label.
const SERVICE_LB_POD: &str = "svccontroller.k3s.cattle.io/svcname";
/// Once any node has this label, ServiceLB uses only those where it is `true`.
const SERVICE_LB_NODE: &str = "svccontroller.k3s.cattle.io/enablelb";

/// Another pod that holds one of the pod's ports.
struct Holder<'a> {
    node: NodeId,
    pod: PodRef<'a>,
    port: HostPort<'a>,
}

fn check_cluster(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if pod.ports.is_empty() {
        return;
    }
    let taken = pod.nodes_with_ports_taken();
    // A DaemonSet needs every one of its nodes, and any other pod just one.
    if taken.is_empty() || (!pod.is_daemon_set() && Capacity::of_host_ports(pod).pods > 0) {
        return;
    }
    let named_nodes = pod.nodes().first(taken, NAMED_NODES);
    let holders: Vec<Holder<'_>> = named_nodes.iter().flat_map(|node| holders_on(node.id, pod)).collect();
    let is_soon_free = is_soon_free(pod);
    let message = format!(
        "{} is taken on {}{}{} {}",
        pod.describe_any_port(),
        pod.describe_ports_taken(),
        if is_soon_free { ", but about to be free" } else { "" },
        if taken.len() > NAMED_NODES { ", such as" } else { ":" },
        listed(holders.iter().map(|holder| describe_holder(cx, holder))),
    );
    let path = pod.port_path(holders.first().map(|holder| holder.port));
    let violation = report.violation(OffendingValue::ports(&pod.ports), path, message);
    if is_soon_free {
        violation.hint("wait for the terminating pod to go").never_deny();
    } else {
        violation.hint("choose another port, or other nodes");
    }
}

fn holders_on<'a>(node: NodeId, pod: &AdmittedPod<'a>) -> Vec<Holder<'a>> {
    let cluster = pod.facts.cluster;
    let mut holders = cluster.port_holders(node, &pod.ports, pod.facts.work);
    holders.retain(|(other, _)| !cluster.belongs_to(*other, pod.object));
    holders.into_iter().map(|(pod, port)| Holder { node, pod, port }).collect()
}

/// Whether enough nodes will be free once the terminating pods have gone.
fn is_soon_free(pod: &AdmittedPod<'_>) -> bool {
    let taken = pod.nodes_with_ports_taken();
    let is_clearing = |node: &NodeId| holders_on(*node, pod).iter().all(|holder| holder.pod.is_terminating());
    let clearing = taken.clone().and(&pod.facts.cluster.ports.clearing).iter().filter(is_clearing).count();
    let needed = if pod.is_daemon_set() { taken.len() } else { 1 };
    clearing >= needed
}

fn describe_holder(cx: &Context<'_>, holder: &Holder<'_>) -> String {
    let Holder { node, pod, port } = holder;
    let who = if cx.hides(*pod) {
        "a pod of another namespace".into()
    } else {
        format!("{}/{}", pod.namespace(), pod.name())
    };
    let state = if pod.is_terminating() { ", terminating" } else { "" };
    let place = if cx.facts.shows_cluster() { cx.facts.cluster.nodes.name(*node) } else { "a node" };
    // The other pod's address is the node's.
    let port = if cx.facts.shows_cluster() { *port } else { HostPort { ip: "", ..*port } };
    format!("{port} by {who} on {place}{state}")
}

fn check_manifests(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some((siblings, file)) = cx.facts.siblings else { return };
    if !pod.is_daemon_set() {
        return;
    }
    for port in pod.ports.iter().copied() {
        let clashes = |other: &Object| {
            let is_beside_it = other.identity() != pod.object.identity() && !siblings.is_hidden(other.identity(), file);
            is_beside_it && holds(other, port) && may_share_a_node(cx, pod, other)
        };
        if let Some(other) = siblings.daemons.find(port, &pod.constraints, clashes) {
            let message = format!("{} also takes host port {port}, and their nodes may overlap", other.reference());
            report
                .violation(OffendingValue::port(port), pod.port_path(Some(port)), message)
                .hint("choose another port, or give the two selectors that exclude each other");
            return;
        }
    }
}

/// k3s's ServiceLB runs a pod on every node for each LoadBalancer Service, with the Service's ports as host ports.
fn check_load_balancers(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some((siblings, file)) = cx.facts.siblings else { return };
    for port in pod.ports.iter().copied() {
        let takes_it = |service: &&Object| match &service.body {
            Body::Service(service) => service.host_ports().any(|taken| taken.clashes(port)),
            _ => false,
        };
        let services = siblings.each_linked(&Link::LoadBalancers { port: port.number }, file);
        let Some(service) = services.into_iter().filter_map(|(_, service)| service).find(takes_it) else { continue };
        let taken = service_lb_nodes(cx.facts);
        let usable = pod.nodes_after_volumes();
        let is_left_no_node = usable.overlaps(&taken) && (pod.is_daemon_set() || usable.is_within(&taken));
        // Once the Service is in the cluster, `check_cluster` names the pod that holds the port.
        if is_left_no_node && !usable.clone().and(&taken).is_within(pod.nodes_with_ports_taken()) {
            let message = format!("k3s's ServiceLB takes host port {port} on its nodes for {}", service.reference());
            report
                .violation(OffendingValue::port(port), pod.port_path(Some(port)), message)
                .hint("remove `hostPort` or `hostNetwork`, since the Service publishes the port already");
            return;
        }
    }
}

/// Empty unless ServiceLB has a DaemonSet in the cluster, since many switch it off.
fn service_lb_nodes(facts: Facts<'_>) -> NodeSet {
    let Facts { cluster, work, .. } = facts;
    let its_pods = LabelSelector::of(Expression::new(SERVICE_LB_POD, "Exists", Vec::new()));
    let has_them = |workload: &&Object| workload.pods().any(|pod| its_pods.matches(pod.labels));
    let is_running = cluster.pods.matching("kube-system", &its_pods, work).next().is_some()
        || cluster.workloads_near("kube-system", &its_pods, work).iter().any(has_them);
    if !is_running {
        return NodeSet::default();
    }
    let nodes = &cluster.nodes;
    let chosen = if nodes.with_key(SERVICE_LB_NODE).is_empty() {
        nodes.all()
    } else {
        nodes.with_label(SERVICE_LB_NODE, "true")
    };
    // Its pods tolerate only the taints of the control plane.
    let is_tolerated = |key: &str| matches!(key, label::CONTROL_PLANE_ROLE | label::MASTER_ROLE | "CriticalAddonsOnly");
    let repelling = facts.lasting_taints_on(chosen).into_iter().filter(|(taint, _)| !is_tolerated(&taint.key));
    chosen.clone().without(&NodeSet::union(repelling.map(|(_, tainted)| tainted)))
}

fn holds(object: &Object, port: HostPort<'_>) -> bool {
    object.pods().any(|pod| pod.spec.held_ports().any(|held| held.clashes(port)))
}

fn may_share_a_node(cx: &Context<'_>, pod: &AdmittedPod<'_>, other: &Object) -> bool {
    let overlaps = with_pods_of(other, cx.effective, cx.facts, |theirs| {
        may_overlap(&pod.constraints, &theirs.constraints, cx.facts.work)
            && (cx.facts.known_nodes().is_none() || theirs.node_sets().after_size.overlaps(&pod.node_sets().after_size))
    });
    overlaps.contains(&true)
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, in_cluster, node, pod, pod_with, ports, workload};

    fn router() -> String {
        pod(&["nodeSelector: {pool: edge}", &ports(&[443])].join(", "))
    }

    fn daemon(name: &str, selector: &str) -> String {
        let fields = format!("nodeSelector: {selector}, {}", ports(&[9100]));
        workload("DaemonSet", "", &fields).replacen("name: app", &format!("name: {name}"), 1)
    }

    #[test]
    fn names_the_holder() {
        assert_snapshot!(in_cluster().report(&router()), @"
        warn[host-port-conflict]: host port 443/TCP is taken on the only node that it may use: 443/TCP by
            ingress/router-0 on edge-1
        at spec.containers[0].ports[0].hostPort
        help: choose another port, or other nodes
        ");
    }

    #[test]
    fn keeps_other_namespaces_from_a_tenant() {
        assert_snapshot!(in_cluster().at_webhook().report(&router()), @"
        warn[host-port-conflict]: host port 443/TCP is taken on the only node that it may use: 443/TCP by a
            pod of another namespace on edge-1
        at spec.containers[0].ports[0].hostPort
        help: choose another port, or other nodes
        ");
    }

    #[test]
    fn one_taken_node_is_enough_for_a_daemonset() {
        assert_snapshot!(in_cluster().report(&workload("DaemonSet", "", &ports(&[443]))), @"
        warn[host-port-conflict]: host port 443/TCP is taken on 1 of the 3 nodes that it may use: 443/TCP by
            ingress/router-0 on edge-1
        at spec.template.spec.containers[0].ports[0].hostPort
        help: choose another port, or other nodes
        ");
    }

    #[test]
    fn two_daemonsets_among_the_manifests() {
        assert_snapshot!(alone().beside(&daemon("b", "{}")).report(&daemon("a", "{pool: a}")), @"
        warn[host-port-conflict]: DaemonSet shop/b also takes host port 9100/TCP, and their nodes may
            overlap
        at spec.template.spec.containers[0].ports[0].hostPort
        help: choose another port, or give the two selectors that exclude each other
        ");
    }

    #[test]
    fn a_terminating_holder_is_never_a_denial() {
        let leaving = "name: router-0, namespace: ingress, deletionTimestamp: '2026-01-01T00:00:00Z'";
        let holder = pod_with(leaving, &format!("nodeName: edge-1, {}", ports(&[443])));
        assert_snapshot!(in_cluster().with(&holder).under("rules: {host-port-conflict: deny}").report(&router()), @"
        warn[host-port-conflict]: host port 443/TCP is taken on the only node that it may use, but about to
            be free: 443/TCP by ingress/router-0 on edge-1, terminating
        at spec.containers[0].ports[0].hostPort
        help: wait for the terminating pod to go
        ");
    }

    #[test]
    fn a_daemonset_that_is_exempt_from_a_mutation_keeps_its_own_labels() {
        let exempt = "{reason: legacy, match: {names: [b]}, mutations: {rewrite-deprecated-labels: false}}";
        let scenario = alone().under(&format!("mutations: {{rewrite-deprecated-labels: true}}, overrides: [{exempt}]"));
        let by_old_label = daemon("b", "{failure-domain.beta.kubernetes.io/zone: b}");
        let by_new_label = daemon("a", "{topology.kubernetes.io/zone: a}");
        assert_eq!(scenario.beside(&by_old_label).verdicts(&by_new_label), "warn:host-port-conflict");
    }

    #[rstest]
    #[case::another_node_is_free(in_cluster(), pod(&ports(&[443])), "")]
    #[case::daemonsets_that_keep_apart(
        alone().beside(&daemon("b", "{pool: b}")), daemon("a", "{pool: a}"),
        "skipped:Nodes"
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }

    #[rstest]
    #[case::on_every_node(true, "type: LoadBalancer", "", "warn:host-port-conflict")]
    #[case::it_is_switched_off(false, "type: LoadBalancer", "", "")]
    #[case::a_node_port(true, "type: NodePort", "", "")]
    #[case::another_load_balancer(true, "type: LoadBalancer, loadBalancerClass: metallb", "", "")]
    #[case::only_on_some_nodes(true, "type: LoadBalancer", "svccontroller.k3s.cattle.io/enablelb: 'true'", "")]
    fn k3s_takes_the_ports_of_a_service(
        #[case] is_running: bool,
        #[case] fields: &str,
        #[case] labels: &str,
        #[case] expected: &str,
    ) {
        let key = if is_running { super::SERVICE_LB_POD } else { "app" };
        let other = pod_with(&format!("name: lb, namespace: kube-system, labels: {{{key}: traefik}}"), "nodeName: a");
        let service = format!(
            "{{apiVersion: v1, kind: Service, metadata: {{name: s}}, spec: {{{fields}, ports: [{{port: 81}}]}}}}"
        );
        let scenario = alone().with(&[node("a", labels, ""), node("b", "", ""), other].concat()).beside(&service);
        assert_eq!(scenario.verdicts(&pod(&ports(&[81]))), expected);
        assert_eq!(scenario.verdicts(&pod(&ports(&[82]))), "");
    }
}
