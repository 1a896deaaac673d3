use super::Source;
use super::prelude::*;
use crate::model::{DEFAULT_TOLERATIONS, Namespace, SelectorAnnotation, TOLERATIONS_WHITELIST, parse_tolerations};
use crate::syntax::Step;

pub(super) const RULE: Rule = Rule {
    id: "namespace-invalid-annotation",
    default: Action::Deny,
    summary: "a selector or tolerations annotation does not parse, or the two selectors contradict each other",
    explanation: "The API server accepts any text on the Namespace, and then fails every pod that is created in it. A \
        selector is `key=value` pairs joined by commas; tolerations are a JSON list. Where both selector \
        annotations stand, only `scheduler.alpha.kubernetes.io/node-selector` is merged, while OpenShift's \
        DaemonSet controller obeys both.",
    examples: Examples::new(
        Example::Namespace("openshift.io/node-selector: region in (primary)"),
        Example::Namespace("openshift.io/node-selector: region=primary"),
    ),
    checks: &[Check::Source(check_types), Check::Namespace(check)],
    ..Rule::WARNING
};

fn annotation(key: &str) -> FieldPath {
    FieldPath::of("metadata.annotations").entry(key)
}

fn check_types(source: &Source<'_>, report: &mut Report) {
    let annotations = FieldPath::of("metadata.annotations");
    for mismatch in source.mismatches.iter().filter(|_| source.object.as_namespace().is_some()) {
        if let Some([Step::Field(key)]) = mismatch.path.below(&annotations) {
            let message = format!("`{key}` must be a string, but is {}", mismatch.found);
            report.add(key, mismatch.path.clone(), message).hint("put the value in quotes");
        }
    }
}

fn check(cx: &Context<'_>, namespace: &Namespace, report: &mut Report) {
    let is_garbled = |key: &str| {
        cx.inspection
            .is_some_and(|found| found.is_garbled(&FieldPath::of("metadata.annotations").step(Step::Field(key.into()))))
    };
    for SelectorAnnotation { key, text, parsed } in
        namespace.selectors.iter().filter(|selector| !is_garbled(selector.key))
    {
        if let Err(cause) = parsed {
            report
                .add(format!("{key}={text}"), annotation(key), format!("`{key}` does not parse: {cause}"))
                .hint("write `key=value` pairs joined by commas; no other operator is understood here");
        }
    }
    let written = &cx.object.meta.annotations;
    for (key, text) in
        [(DEFAULT_TOLERATIONS, &written.default_tolerations), (TOLERATIONS_WHITELIST, &written.tolerations_whitelist)]
    {
        if let Some((text, Err(cause))) =
            text.as_ref().filter(|_| !is_garbled(key)).map(|text| (text, parse_tolerations(text)))
        {
            report
                .add(
                    format!("{key}={text}"),
                    annotation(key),
                    format!("`{key}` is not a JSON list of tolerations: {cause}"),
                )
                .hint(r#"write it like '[{"key": "dedicated", "operator": "Exists"}]'"#);
        }
    }
    if let [
        SelectorAnnotation { key: loser, parsed: Ok(lost), .. },
        SelectorAnnotation { key: winner, parsed: Ok(won), .. },
    ] = &namespace.selectors[..]
    {
        for (label, value, other) in won
            .iter()
            .filter_map(|(label, value)| Some((label, value, lost.get(label).filter(|other| *other != value)?)))
        {
            let message = format!("`{winner}` asks for `{label}={value}`, but `{loser}` asks for `{label}={other}`");
            report
                .add(&message, annotation(winner), message.clone())
                .label("this one is merged into pods")
                .also(annotation(loser), "this one is not")
                .hint("keep one of the two annotations");
        }
    }
}
