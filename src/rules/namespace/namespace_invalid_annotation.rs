//! An annotation that the API server takes on the Namespace, and then fails every pod for.

use super::annotation_path;
use crate::admission::Context;
use crate::check::{Check, OffendingValue, Reporter, Rule, Topic};
use crate::model::{
    DEFAULT_TOLERATIONS, Namespace, ParseIssues, SelectorAnnotation, TOLERATIONS_WHITELIST, parse_tolerations,
};
use crate::policy::Action;
use crate::syntax::{FieldPath, Step};
use crate::text::Str;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "namespace-invalid-annotation",
    summary: "a selector or tolerations annotation does not parse, or the two selectors contradict each other",
    topic: Topic::Mistake,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[
        Check::Document(check_types),
        Check::Namespace(check_selectors),
        Check::Namespace(check_tolerations),
        Check::Namespace(check_agreement),
    ],
    page: include_str!("namespace_invalid_annotation.md"),
};

fn check_types(issues: &ParseIssues, report: &mut Reporter<'_>) {
    for (key, mismatch) in &issues.mistyped_annotations {
        let message = format!("`{key}` must be a string, but is {}", mismatch.found);
        report
            .violation(OffendingValue::Key(key.clone()), mismatch.path.clone(), message)
            .hint("put the value in quotes");
    }
}

fn check_selectors(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    for SelectorAnnotation { key, text, parsed } in &namespace.selectors {
        if let Err(cause) = parsed
            && !is_mistyped(cx, key)
        {
            report
                .violation(written(key, text), annotation_path(key), format!("`{key}` does not parse: {cause}"))
                .hint("write `key=value` pairs joined by commas; no other operator is understood here");
        }
    }
}

fn check_tolerations(cx: &Context<'_>, _: &Namespace, report: &mut Reporter<'_>) {
    let annotations = &cx.object.meta.annotations;
    let lists = [
        (DEFAULT_TOLERATIONS, &annotations.default_tolerations),
        (TOLERATIONS_WHITELIST, &annotations.tolerations_whitelist),
    ];
    for (key, text) in lists {
        if let Some(text) = text
            && let Err(cause) = parse_tolerations(text)
            && !is_mistyped(cx, key)
        {
            let message = format!("`{key}` is not a JSON list of tolerations: {cause}");
            report
                .violation(written(key, text), annotation_path(key), message)
                .hint(r#"write it like '[{"key": "dedicated", "operator": "Exists"}]'"#);
        }
    }
}

fn check_agreement(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    let [loser, winner] = namespace.selectors.as_slice() else { return };
    let (Ok(lost), Ok(won)) = (&loser.parsed, &winner.parsed) else { return };
    for (label, value) in cx.facts.work.each(won.iter(), Cost::LOOKUP) {
        let Some(other) = lost.get(label).filter(|other| *other != value) else { continue };
        let both =
            OffendingValue::Together(vec![OffendingValue::label(label, value), OffendingValue::label(label, other)]);
        let message =
            format!("`{}` asks for `{label}={value}`, but `{}` asks for `{label}={other}`", winner.key, loser.key);
        report
            .violation(both, annotation_path(winner.key), message)
            .label("this one is merged into pods")
            .related(annotation_path(loser.key), "this one is not")
            .hint("keep one of the two annotations");
    }
}

/// `check_types` has reported such a value as what it is.
fn is_mistyped(cx: &Context<'_>, key: &str) -> bool {
    cx.is_garbled(&FieldPath::of("metadata.annotations").step(Step::Field(key.into())))
}

fn written(key: &str, text: &Str) -> OffendingValue {
    OffendingValue::Together(vec![OffendingValue::Key(key.into()), OffendingValue::Text(text.clone())])
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::{DEFAULT_TOLERATIONS, OPENSHIFT_SELECTOR, SCHEDULER_SELECTOR, TOLERATIONS_WHITELIST};
    use crate::testing::{alone, namespace};

    #[rstest]
    #[case::blank(SCHEDULER_SELECTOR, "' '", "` ` is not a `key=value` pair")]
    #[case::trailing_comma(OPENSHIFT_SELECTOR, "'a=b,'", "`` is not a `key=value` pair")]
    #[case::not_equal(OPENSHIFT_SELECTOR, "a!=b", "`a!=b` is not a `key=value` pair")]
    #[case::double_equal(OPENSHIFT_SELECTOR, "a==b", "`a==b` is not a `key=value` pair")]
    #[case::boolean(OPENSHIFT_SELECTOR, "true", "must be a string, but is the boolean `true`")]
    #[case::json_object(TOLERATIONS_WHITELIST, "'{}'", "is not a JSON list of tolerations")]
    #[case::yaml_list(DEFAULT_TOLERATIONS, "[{key: a}]", "must be a string, but is a list")]
    fn says_once_what_is_wrong(#[case] key: &str, #[case] value: &str, #[case] words: &str) {
        let finding = alone().only_finding(&namespace(&[(key, value)]));
        assert_eq!(finding.verdict, "deny:namespace-invalid-annotation");
        assert!(finding.field.contains(key), "{}", finding.field);
        finding.assert_says(words);
    }

    #[test]
    fn points_at_both_of_two_selectors_that_contradict() {
        assert_snapshot!(alone().report(&namespace(&[(OPENSHIFT_SELECTOR, "a=b"), (SCHEDULER_SELECTOR, "a=c")])), @"
        deny[namespace-invalid-annotation]: `scheduler.alpha.kubernetes.io/node-selector` asks for `a=c`,
            but `openshift.io/node-selector` asks for `a=b`
        at metadata.annotations[scheduler.alpha.kubernetes.io/node-selector] this one is merged into pods
        at metadata.annotations[openshift.io/node-selector] this one is not
        help: keep one of the two annotations
        ");
    }

    #[test]
    fn spaces_empty_values_and_repeated_keys_parse() {
        assert_eq!(alone().verdicts(&namespace(&[(OPENSHIFT_SELECTOR, "' a = , a=c'")])), "");
    }
}
