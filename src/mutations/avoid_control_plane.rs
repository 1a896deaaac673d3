use super::{Change, Mutation};
use crate::model::{Expression, NodeSelector, NodeTerm, PodSource, PodSpec};
use crate::placement::filters::NodeSets;
use crate::placement::{Marker, fits_only};
use crate::policy::Action;
use crate::rules::Context;

pub(super) const MUTATION: Mutation = Mutation {
    id: "avoid-control-plane",
    summary: "adds \"not a control-plane node\" to every required term of a new Pod that is not allowed there",
    change: Change::Pod(change),
};

fn change(cx: &Context<'_>, pod: PodSource<'_>) -> Option<PodSpec> {
    if cx.is_daemon || !pod.spec.node_name.is_empty() || is_allowed_there(cx) || needs_control_plane(cx, pod) {
        return None;
    }
    let avoid = |marker: &Marker| match &marker.value {
        Some(value) => Expression::new(&marker.key, "NotIn", vec![value.clone()]),
        None => Expression::new(&marker.key, "DoesNotExist", Vec::new()),
    };
    let avoiding: Vec<Expression> = cx.policy().control_plane.labels.iter().map(avoid).collect();
    let mut spec = pod.spec.clone();
    let only_term =
        || NodeSelector { terms: vec![NodeTerm { match_expressions: avoiding.clone(), ..NodeTerm::default() }] };
    // An empty term matches no node, and would match most if anything were added to it.
    for term in spec
        .affinity
        .node_affinity
        .required
        .get_or_insert_with(only_term)
        .terms
        .iter_mut()
        .filter(|term| !term.is_empty())
    {
        let missing: Vec<Expression> =
            avoiding.iter().filter(|wanted| !term.match_expressions.contains(wanted)).cloned().collect();
        term.match_expressions.extend(missing);
    }
    (!avoiding.is_empty() && spec != *pod.spec).then_some(spec)
}

fn is_allowed_there(cx: &Context<'_>) -> bool {
    let is_lifted = |rule: &str| cx.settings.override_of(rule).is_some_and(|(action, ..)| action <= Action::Audit);
    cx.settings.action("control-plane-requested").is_some_and(|action| action <= Action::Audit)
        || is_lifted("control-plane-tolerated")
        || is_lifted("control-plane-reachable")
}

/// The patch would strand such a pod. `control-plane-requested` says why it may not go there, if it may not.
fn needs_control_plane(cx: &Context<'_>, pod: PodSource<'_>) -> bool {
    let (policy, nodes, profile) = (cx.policy(), &cx.facts.cluster.nodes, cx.profile(pod));
    let ours = policy.control_plane.nodes(nodes);
    (nodes.are_known() && nodes.all().is_within(&ours))
        || !policy.control_plane.bids(&profile, &ours, nodes).is_empty()
        || fits_only(&ours, &profile, &NodeSets::of(&profile, nodes), nodes, &policy.pools)
}
