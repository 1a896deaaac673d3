use super::prelude::*;
use std::cell::OnceCell;

use crate::model::label::{CONTROL_PLANE_ROLE, MASTER_ROLE, successor};

pub(super) const RULE: Rule = Rule {
    id: "label-deprecated",
    summary: "a deprecated node label is selected on",
    explanation: "Nodes may stop carrying the beta labels and `node-role.kubernetes.io/master` with any upgrade, and \
        the pod then matches none. A toleration of the `master` taint is not reported, nor is keeping off \
        both `master` and `control-plane` nodes.",
    examples: Examples::new(
        Example::Pod("nodeSelector: {beta.kubernetes.io/os: linux}"),
        Example::Pod("nodeSelector: {kubernetes.io/os: linux}"),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

fn replacement(key: &str) -> Option<&'static str> {
    if key == MASTER_ROLE { Some(CONTROL_PLANE_ROLE) } else { successor(key) }
}

fn check(pod: &PodView<'_>, report: &mut Report) {
    let mut flag = |old: &str, new: &str, path: FieldPath| {
        report.add(old, path, format!("the node label `{old}` is deprecated")).hint(format!("use `{new}`"));
    };
    // Staying off the control plane takes both labels, since some nodes have only the old one.
    let avoids_both = OnceCell::new();
    let avoids_successor = || pod.constraints.all().any(|r| r.key == CONTROL_PLANE_ROLE && !r.needs_label());
    for (requirement, new) in pod.constraints.all().filter_map(|r| Some((r, replacement(r.key)?))) {
        if requirement.key != MASTER_ROLE || requirement.needs_label() || !avoids_both.get_or_init(avoids_successor) {
            flag(requirement.key, new, pod.place_of(requirement));
        }
    }
    for (at, spread) in pod.spec.topology_spread_constraints.iter().enumerate() {
        if let Some(new) = replacement(&spread.topology_key) {
            flag(&spread.topology_key, new, pod.path("topologySpreadConstraints").index(at).field("topologyKey"));
        }
    }
    for (site, term) in pod.spec.affinity.pod_terms() {
        if let Some(new) = replacement(&term.topology_key) {
            flag(&term.topology_key, new, site.path(pod.path("")).field("topologyKey"));
        }
    }
}
