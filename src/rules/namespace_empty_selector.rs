use super::prelude::*;
use crate::model::{Namespace, SelectorAnnotation};

pub(super) const RULE: Rule = Rule {
    id: "namespace-empty-selector",
    default: Action::Deny,
    topic: Topic::Permission,
    summary: "a namespace's selector annotation is present and empty",
    explanation: "An empty annotation reads like \"no selector\", but unlike an absent one it switches off the \
        cluster's default node selector. Every pod of the namespace may then land on any node without a \
        taint, masters included.",
    examples: Examples::new(
        Example::Namespace(r#"openshift.io/node-selector: """#),
        Example::Namespace("openshift.io/node-selector: region=primary"),
    )
    .under("defaultNodeSelector: region=primary"),
    checks: &[Check::Namespace(check)],
    ..Rule::WARNING
};

fn check(cx: &Context<'_>, namespace: &Namespace, report: &mut Report) {
    let Some(SelectorAnnotation { key, .. }) = namespace.selector().filter(|selector| selector.is_empty()) else {
        return;
    };
    let default = cx
        .policy()
        .default_selector()
        .map_or("any cluster default".into(), |d| format!("the cluster default {}", quoted(d)));
    let message =
        format!("`{key}` is empty, which switches off {default} and lets pods onto every node, masters included");
    report
        .add(key, FieldPath::of("metadata.annotations").entry(key), message)
        .label("empty is not the same as absent")
        .hint("remove the annotation so that the default applies, or set the selector that you mean");
}
