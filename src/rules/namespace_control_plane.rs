use super::prelude::*;
use crate::model::{DEFAULT_TOLERATIONS, Namespace, SelectorAnnotation};
use crate::placement::{NodeSet, Origin, pairs};

pub(super) const RULE: Rule = Rule {
    id: "namespace-control-plane",
    default: Action::Deny,
    topic: Topic::Permission,
    summary: "a namespace's selector or default tolerations open the control plane",
    explanation: "What a namespace selects or tolerates applies to all its pods. With nodes known, the rule also fires \
        for a selector that matches only control-plane nodes, or that lets in schedulable ones which the \
        cluster default keeps out: the annotation replaces the default instead of adding to it.",
    examples: Examples::new(
        Example::Namespace("openshift.io/node-selector: node-role.kubernetes.io/control-plane="),
        Example::Namespace("openshift.io/node-selector: node-role.kubernetes.io/worker="),
    ),
    checks: &[Check::Namespace(check_selector), Check::Namespace(check_tolerations)],
    ..Rule::WARNING
};

fn check_selector(cx: &Context<'_>, namespace: &Namespace, report: &mut Report) {
    let Some(SelectorAnnotation { key, parsed: Ok(labels), .. }) = namespace.selector().filter(|s| !s.is_empty())
    else {
        return;
    };
    let (control_plane, path) = (&cx.policy().control_plane, FieldPath::of("metadata.annotations").entry(key));
    let selector: Vec<_> = pairs(labels, Origin::Annotation(key)).collect();
    if let Some(pair) = selector.iter().find(|pair| control_plane.is_selected_by(pair)) {
        report
            .add(pair, path, format!("`{key}` sends every pod to the control plane with `{pair}`"))
            .hint("select worker nodes instead");
        return;
    }
    let Some(nodes) = cx.nodes() else { return report.skip(Missing::Nodes) };
    let (ours, matching) = (control_plane.nodes(nodes), nodes.matching(&selector));
    if !matching.is_empty() && matching.is_within(&ours) && !nodes.all().is_within(&ours) {
        let message =
            format!("`{key}` ({}) matches only control-plane nodes: {}", quoted(labels), nodes.describe(&matching));
        report.add(labels, path, message).hint("select worker nodes instead");
    } else if let Some(default) = cx.policy().default_selector() {
        let guarded = NodeSet::union(nodes.taints().filter(|(taint, _)| !taint.is_transient()).map(|(_, set)| set))
            .or(nodes.cordoned());
        let open_anyway = nodes.matching(&pairs(default, Origin::ClusterDefault).collect::<Vec<_>>());
        let opened = matching.and(&ours).without(&guarded).without(&open_anyway);
        if !opened.is_empty() {
            let message = format!(
                "`{key}` ({}) lets pods onto the control plane ({}), which the cluster default {} keeps out",
                quoted(labels),
                nodes.describe(&opened),
                quoted(default)
            );
            report
                .add(labels, path, message)
                .hint(format!("the annotation replaces the default, so add {} to it", quoted(default)));
        }
    }
}

fn check_tolerations(cx: &Context<'_>, namespace: &Namespace, report: &mut Report) {
    for toleration in &namespace.default_tolerations {
        if let Some(taint) = cx.policy().control_plane.taint_opened_by(toleration) {
            let message = format!(
                "the default toleration {} lets every pod past the control-plane taint `{taint}`",
                quoted(toleration)
            );
            report
                .add(toleration, FieldPath::of("metadata.annotations").entry(DEFAULT_TOLERATIONS), message)
                .hint("give the toleration only to the workloads that need it");
        }
    }
}
