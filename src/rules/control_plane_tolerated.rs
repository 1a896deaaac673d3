use super::control_plane_requested::running_there;
use super::prelude::*;
use crate::model::Taint;
use crate::placement::NodeSet;

pub(super) const RULE: Rule = Rule {
    id: "control-plane-tolerated",
    for_daemonsets: Some(Action::Audit),
    topic: Topic::Permission,
    summary: "a pod tolerates a control-plane taint and nothing keeps it off those nodes",
    explanation: "A toleration without a key tolerates every taint, the control plane's too. With no nodes known, any \
        selector beyond OS and architecture counts as keeping the pod off.",
    examples: Examples::new(
        Example::Pod("tolerations: [{operator: Exists}]"),
        Example::Pod("tolerations: [{key: dedicated, operator: Exists}]"),
    ),
    checks: &[Check::WholePod(check)],
    follows: &["control-plane-requested"],
    ..Rule::WARNING
};

/// The control-plane nodes with a lasting taint.
pub(super) fn guarded(pod: &PodView<'_>) -> NodeSet {
    let lasting = pod.nodes().taints().filter(|(taint, _)| !taint.is_transient());
    NodeSet::union(lasting.map(|(_, nodes)| nodes)).and(pod.control_plane())
}

fn check(pod: &PodView<'_>, report: &mut Report) {
    let mut tolerations =
        pod.tolerations().filter(|(toleration, _)| !toleration.key.starts_with("node.kubernetes.io/")).peekable();
    if tolerations.peek().is_none() {
        return;
    }
    // A cordon or a full node keeps the pod off only for now, so neither counts.
    let open = pod.cx.nodes().map(|_| pod.reach().permitted.clone().and(pod.control_plane()));
    if open.as_ref().map_or_else(|| pod.is_steered(), NodeSet::is_empty) {
        return;
    }
    for (toleration, origin) in tolerations {
        let on_open_nodes = |(taint, nodes): &(&Taint, &NodeSet)| {
            !taint.is_transient()
                && toleration.tolerates(taint)
                && open.as_ref().is_some_and(|open| open.overlaps(nodes))
        };
        let actual = pod.nodes().taints().find(on_open_nodes).map(|(taint, _)| taint.key.as_str());
        let Some(taint) = actual.or_else(|| pod.cx.policy().control_plane.taint_opened_by(toleration)) else {
            continue;
        };
        if pod.may_get_default_selector() {
            return report.skip(Missing::Namespace);
        }
        let nodes = open.as_ref().map_or("those nodes".into(), |open| pod.nodes().describe(open));
        let message = format!(
            "{} tolerates the control-plane taint `{taint}`, and nothing keeps the pod off {nodes}{}",
            quoted(toleration),
            running_there(pod)
        );
        report
            .add(toleration, pod.toleration_path(origin), message)
            .hint("tolerate only the taints that the pod needs, or select worker nodes");
    }
}
