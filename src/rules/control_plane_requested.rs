use super::prelude::*;
use crate::placement::{ControlPlaneRequest, fits_only};

pub(super) const RULE: Rule = Rule {
    id: "control-plane-requested",
    default: Action::Deny,
    for_daemonsets: Some(Action::Warn),
    topic: Topic::Permission,
    summary: "a pod selects or names a control-plane node, or fits no other",
    explanation: "A pod on the control plane competes with etcd and the API server, and is one container escape from \
        their keys. What belongs there needs an override.",
    examples: Examples::new(
        Example::Pod(r#"nodeSelector: {node-role.kubernetes.io/control-plane: ""}"#),
        Example::Pod(r#"nodeSelector: {node-role.kubernetes.io/worker: ""}"#),
    ),
    checks: &[Check::Pod(check), Check::Binding(check), Check::WholePod(check_fit)],
    ..Rule::WARNING
};

const HINT: &str = "run it on worker nodes";

fn bids<'p, 'a>(pod: &'p PodView<'a>) -> Vec<ControlPlaneRequest<'p, 'a>> {
    pod.cx.policy().control_plane.bids(pod, pod.control_plane(), pod.nodes())
}

/// What an audit adds to a finding.
pub(super) fn running_there(pod: &PodView<'_>) -> String {
    pod.residents_on(pod.control_plane()).map(|pods| format!("; {pods}")).unwrap_or_default()
}

fn check(pod: &PodView<'_>, report: &mut Report) {
    for bid in bids(pod) {
        let (value, path, how) = match bid {
            ControlPlaneRequest::Names(node) => {
                (node.to_owned(), pod.path("nodeName"), format!("is put on the control-plane node {}", quoted(node)))
            }
            ControlPlaneRequest::Selects(wanted) => (
                wanted.parts(),
                pod.place_of(wanted),
                format!("selects the control plane with {}", wanted.with_origin()),
            ),
        };
        report
            .add(value, path, format!("the pod {how}{}", running_there(pod)))
            .hint(HINT)
            .magnitude(can_land(pod).into());
    }
}

/// An update that removes the last obstacle is new, although the request is old.
fn can_land(pod: &PodView<'_>) -> bool {
    match pod.cx.nodes() {
        Some(_) => pod.reach().permitted.overlaps(pod.control_plane()),
        None => {
            pod.tolerations().any(|(toleration, _)| pod.cx.policy().control_plane.taint_opened_by(toleration).is_some())
        }
    }
}

fn check_fit(pod: &PodView<'_>, report: &mut Report) {
    let ours = pod.control_plane();
    if !ours.is_empty()
        && !pod.is_bound()
        && fits_only(ours, pod, pod.reach(), pod.nodes(), &pod.cx.policy().pools)
        && bids(pod).is_empty()
    {
        let fitting = pod.nodes().describe(&pod.reach().suitable);
        let path = pod.constraints.hard_requirements().next().map_or_else(|| pod.path(""), |first| pod.place_of(first));
        let message = format!("the pod fits only control-plane nodes ({fitting}){}", running_there(pod));
        report
            .add("fits no other node", path, message)
            .hint(format!("{HINT}; `berth explain` shows what keeps it off them"));
    }
}
