use super::prelude::*;

pub(super) const RULE: Rule = Rule {
    id: "host-port-capacity",
    topic: Topic::Prediction,
    summary: "there are more replicas than eligible nodes with the host ports free",
    explanation: "Only one pod on a node can hold a host port, so the other replicas stay Pending. Nodes that a \
        declared pool could add count too.",
    examples: Examples::in_cluster(
        Example::Workload(
            "StatefulSet",
            "replicas: 3",
            "
            nodeSelector: {pool: general}
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8080}]",
        ),
        Example::Workload(
            "StatefulSet",
            "replicas: 2",
            "
            nodeSelector: {pool: general}
            containers:
              - name: app
                image: example.com/app:1
                ports: [{containerPort: 8080, hostPort: 8080}]",
        ),
    ),
    checks: &[Check::Scheduling(check)],
    follows: NO_NODE,
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let Some(replicas) = pod.object.replicas().filter(|_| !pod.ports.is_empty()) else { return };
    let (room, ports) = (pod.port_room(), pod.describe_ports());
    if replicas <= room.slots || (room.usable.is_empty() && room.slots == 0) {
        return;
    }
    let message = format!(
        "there {} {} for {}: each needs {ports} on a node of its own, so {} will stay Pending",
        if room.slots == 1 { "is" } else { "are" },
        count(room.slots, "eligible node"),
        count(replicas, "replica"),
        replicas - room.slots
    );
    let hint = match room.slots {
        0 => "choose another port, or other nodes".into(),
        slots => format!("set `replicas: {slots}`, allow more nodes, or use a DaemonSet"),
    };
    report
        .add(&ports, FieldPath::of("spec.replicas"), message)
        .also(pod.port_path(None), "one pod a node")
        .magnitude(replicas)
        .hint(hint);
}
