use super::Channel;
use super::prelude::*;
use crate::model::{HostPort, Object};
use crate::placement::filters::NodeSets;
use crate::placement::solver::may_overlap;
use crate::placement::{PodRef, identity};

pub(super) const RULE: Rule = Rule {
    id: "host-port-conflict",
    topic: Topic::Prediction,
    summary: "other pods hold the host port on every node that the pod may use",
    explanation: "For a DaemonSet one such node is enough. Finished pods hold no ports; terminating ones still do. \
        Among manifests alone, two DaemonSets conflict if they share a port and their nodes may overlap. At \
        admission, pods of other namespaces are not named.",
    examples: Examples::in_cluster(
        Example::Pod(
            "
            nodeSelector: {pool: edge}
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 443}]",
        ),
        Example::Pod(
            "
            nodeSelector: {pool: edge}
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8443}]",
        ),
    ),
    checks: &[Check::Scheduling(check), Check::WholePod(check_manifests)],
    follows: NO_NODE,
    ..Rule::WARNING
};

const NAMED_NODES: usize = 3;

fn check(pod: &PodView<'_>, report: &mut Report) {
    if pod.ports.is_empty() {
        return;
    }
    let (cluster, room) = (pod.cx.facts.cluster, pod.port_room());
    if room.taken.is_empty() || (room.slots > 0 && !pod.is_daemon()) {
        return;
    }
    let others_on = |node| {
        cluster.port_holders(node, &pod.ports).into_iter().filter(|(other, _)| !cluster.belongs_to(*other, pod.object))
    };
    let named = cluster.nodes.first(&room.taken, NAMED_NODES);
    let holders: Vec<_> =
        named.iter().flat_map(|node| others_on(node.id).map(move |(other, port)| (node.name(), other, port))).collect();
    let describe = |(node, other, port): &(&str, PodRef<'_>, HostPort<'_>)| {
        let may_name = pod.cx.channel != Channel::Admission || other.namespace() == pod.namespace();
        let who = if may_name {
            format!("{}/{}", other.namespace(), other.name())
        } else {
            "a pod of another namespace".into()
        };
        let state = if other.is_terminating() { ", terminating" } else { "" };
        format!("{port} by {who} on {node}{state}")
    };
    let maybe_clearing = room.taken.clone().and(&cluster.ports.clearing);
    let clearing =
        maybe_clearing.iter().filter(|node| others_on(*node).all(|(other, _)| other.is_terminating())).count();
    let soon_free = clearing >= if pod.is_daemon() { room.taken.len() } else { 1 };
    let nodes = match (room.taken.len(), room.usable.len()) {
        (1, 1) => "the only eligible node".into(),
        (taken, usable) if taken == usable => format!("all {usable} eligible nodes"),
        (taken, usable) => format!("{taken} of {usable} eligible nodes"),
    };
    let (ports, soon) = (pod.describe_ports(), if soon_free { ", but about to be free" } else { "" });
    let message = format!(
        "{ports} {} taken on {nodes}{soon}: {}",
        if pod.ports.len() == 1 { "is" } else { "are" },
        listed(holders.iter().map(describe))
    );
    let violation = report.add(&ports, pod.port_path(holders.first().map(|(.., port)| *port)), message);
    violation.hint(if soon_free {
        "wait for the terminating pod to go"
    } else {
        "choose another port, or other nodes"
    });
    violation.only_warns = soon_free;
}

fn check_manifests(pod: &PodView<'_>, report: &mut Report) {
    let Some((siblings, _)) = pod.cx.facts.siblings.filter(|_| pod.is_daemon()) else { return };
    let shares_nodes = |other: &Object| {
        other.pods().any(|theirs| {
            let namespace = pod.cx.facts.namespace(&other.meta.namespace);
            let their_context = Context { object: other, namespace, ..*pod.cx };
            let theirs = their_context.profile(theirs);
            may_overlap(&pod.constraints, &theirs.constraints)
                && pod
                    .cx
                    .nodes()
                    .is_none_or(|nodes| NodeSets::of(&theirs, nodes).eligible.overlaps(&pod.reach().eligible))
        })
    };
    for port in &pod.ports {
        let holds_it =
            |other: &Object| other.pods().any(|theirs| theirs.spec.held_ports().any(|held| held.clashes(*port)));
        let clashes =
            |other: &Object| identity(other) != identity(pod.object) && holds_it(other) && shares_nodes(other);
        if let Some(other) = siblings.daemons.find(*port, &pod.constraints, clashes) {
            let message = format!("{} also takes host port {port}, and their nodes may overlap", other.reference());
            report
                .add(port, pod.port_path(Some(*port)), message)
                .hint("choose another port, or give the two selectors that exclude each other");
            return;
        }
    }
}
