use super::prelude::*;
use crate::placement::diagnosis::why_ineligible;
use crate::placement::filters::{Filters, selected};
use crate::placement::{Constraints, Requirement};

pub(super) const RULE: Rule = Rule {
    id: "no-matching-node",
    topic: Topic::Prediction,
    summary: "no node or declared pool could take the pod, even if it were empty",
    explanation: "The pod will stay Pending. The finding gives the scheduler's message and the nearest miss: a label, \
        a taint, a size or a topology key. Nodes that are merely full do not count. If an autoscaler creates \
        the nodes on demand, declare them under `nodePools`.",
    examples: Examples::in_cluster(
        Example::Pod("nodeSelector: {disk: sdd}"),
        Example::Pod("nodeSelector: {disk: ssd}"),
    ),
    checks: &[Check::Scheduling(check)],
    follows: BROKEN_CONSTRAINTS,
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    let (nodes, reach) = (pod.nodes(), pod.reach());
    if !reach.eligible.is_empty()
        || pod.cx.policy().pools.iter().any(|pool| pool.could_take(pod) && pool.headroom(nodes) > 0)
    {
        return;
    }
    let message = match pod.node_name {
        Some(name) => {
            // A node that only the namespace's selector rules out is `node-name-bypass`.
            let own = Constraints { imposed: Vec::new(), ..pod.constraints.clone() };
            if reach.selected.is_empty() && nodes.find(name).is_some_and(|node| selected(&own, nodes).contains(node.id))
            {
                return;
            }
            format!("the node {} cannot run this pod", quoted(name))
        }
        None => {
            let outcome = Filters::new(pod, pod.claims(), pod.cx.facts).run();
            format!("no node can take this pod: {}", outcome.message(nodes).unwrap_or_default())
        }
    };
    let (path, hint) = why_ineligible(pod, reach, nodes);
    let demands = pod
        .constraints
        .hard_requirements()
        .map(Requirement::parts)
        .chain(pod.topology_keys().chain(pod.node_name).map(String::from));
    let is_too_large = !reach.permitted.is_empty() && reach.suitable.is_empty();
    let size = pod.requests().amounts().fold(0_i64, |sum, (_, amount)| sum.saturating_add(amount.0));
    report.add(demands.collect::<Vec<_>>().join("\n"), path, message).hint(hint).magnitude(if is_too_large {
        size
    } else {
        0
    });
}
