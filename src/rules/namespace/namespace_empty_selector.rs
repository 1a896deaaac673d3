//! An empty selector annotation opens every node to a namespace.

use super::annotation_path;
use crate::admission::Context;
use crate::check::{Check, OffendingValue, Reporter, Rule, Topic};
use crate::model::{Namespace, SelectorAnnotation};
use crate::policy::Action;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "namespace-empty-selector",
    summary: "a namespace's selector annotation is present and empty",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Namespace(check)],
    page: include_str!("namespace_empty_selector.md"),
};

fn check(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    let Some(SelectorAnnotation { key, .. }) = namespace.empty_selector() else { return };
    let default = match cx.policy().default_selector() {
        Some(default) => format!("the cluster default {}", quoted(default)),
        None => "any cluster default".into(),
    };
    let message =
        format!("`{key}` is empty, which switches off {default} and lets pods onto every node, masters included");
    report
        .violation(OffendingValue::Key((*key).into()), annotation_path(key), message)
        .label("empty is not the same as absent")
        .hint("remove the annotation so that the default applies, or set the selector that you mean");
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::{OPENSHIFT_SELECTOR, SCHEDULER_SELECTOR};
    use crate::testing::{alone, namespace};

    #[test]
    fn names_the_default_that_is_switched_off() {
        let scenario = alone().under("defaultNodeSelector: region=primary");
        assert_snapshot!(scenario.report(&namespace(&[(OPENSHIFT_SELECTOR, "''")])), @r#"
        deny[namespace-empty-selector]: `openshift.io/node-selector` is empty, which switches off the
            cluster default `region=primary` and lets pods onto every node, masters included
        at metadata.annotations[openshift.io/node-selector] empty is not the same as absent
        help: remove the annotation so that the default applies, or set the selector that you mean. If it is
            deliberate, add to the policy's overrides: {reason: "...", expires: 2027-09-28, match:
            {namespaces: [shop], kinds: [Namespace]}, accept: {namespace-empty-selector:
            [openshift.io/node-selector]}}
        "#);
    }

    #[rstest]
    #[case::blank(&[(OPENSHIFT_SELECTOR, "' '")])]
    #[case::null(&[(OPENSHIFT_SELECTOR, "")])]
    #[case::the_one_in_force(&[(OPENSHIFT_SELECTOR, "a=b"), (SCHEDULER_SELECTOR, "''")])]
    fn denies_every_form_of_empty(#[case] annotations: &[(&str, &str)]) {
        assert_eq!(alone().verdicts(&namespace(annotations)), "deny:namespace-empty-selector");
    }

    #[test]
    fn an_empty_one_that_is_not_in_force_is_harmless() {
        assert_eq!(alone().verdicts(&namespace(&[(OPENSHIFT_SELECTOR, "''"), (SCHEDULER_SELECTOR, "a=c")])), "");
    }
}
