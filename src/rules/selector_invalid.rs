use super::prelude::*;
use super::{Channel, Source};
use crate::model::validation::{Fault, faults, pair_hint};

pub(super) const RULE: Rule = Rule {
    id: "selector-invalid",
    default: Action::Deny,
    summary: "a selector, affinity or toleration that the API server refuses or the scheduler cannot parse",
    explanation: "Most of these are slips of YAML: `os:linux` without a space is one string, and an unquoted `yes` is \
        a boolean. Some pass the API server and fail later: a required term with `Gt` and a decimal matches \
        no node, and a preferred one blocks scheduling. The toleration operators `Gt` and `Lt` need a \
        feature gate, so they are refused in files but pass once an API server has accepted them.",
    examples: Examples::new(Example::Pod("nodeSelector: {edge: yes}"), Example::Pod(r#"nodeSelector: {edge: "yes"}"#)),
    checks: &[Check::Source(check_types), Check::Pod(check)],
    ..Rule::WARNING
};

const FIELDS: [&str; 4] = ["nodeSelector", "affinity", "tolerations", "topologySpreadConstraints"];

fn check_types(source: &Source<'_>, report: &mut Report) {
    let specs = if source.mismatches.is_empty() { Vec::new() } else { source.spec_paths() };
    let is_ours = |path: &FieldPath| {
        specs.iter().filter_map(|spec| path.below(spec)?.first()?.key()).any(|field| FIELDS.contains(&field))
    };
    for mismatch in source.mismatches.iter().filter(|mismatch| is_ours(&mismatch.path)) {
        let hint = match (mismatch.expected, mismatch.written.as_deref()) {
            ("a string", Some(text)) => format!("put it in quotes: \"{text}\""),
            ("a map", Some(text)) => pair_hint(text).unwrap_or_else(|| "write `key: value` pairs below it".into()),
            ("a list", Some(text)) => format!("write it as a list: [{text}]"),
            ("a list", None) => "start each element with `- `".into(),
            ("a map", None) => "write `key: value` pairs, without `- ` in front".into(),
            ("a string", None) => "only `key: value` pairs of strings belong here; check the indentation".into(),
            _ => "remove the quotes".into(),
        };
        report.add(mismatch.message(), mismatch.path.clone(), mismatch.message()).hint(hint);
    }
}

fn check(pod: &PodView<'_>, report: &mut Report) {
    for Fault { path, problem, fix } in faults(pod.spec, pod.cx.channel != Channel::Files) {
        let path = path.steps().iter().cloned().fold(pod.path(""), FieldPath::step);
        // A value of the wrong type was read as empty, and has been reported as what it is.
        if !pod.is_garbled(&path) {
            report.add(&problem, path, problem.clone()).hint(fix);
        }
    }
}
