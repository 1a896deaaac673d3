//! The kubelet gives the OS and architecture labels only Go's names for them.

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::model::{LabelTest, label};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::{is_typo_of, listed};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "label-value-suspect",
    summary: "a well-known label is given a value that no node has",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("label_value_suspect.md"),
};

const SYSTEMS: &[&str] = &["linux", "windows", "darwin", "freebsd"];
const ARCHITECTURES: &[&str] = &[
    "amd64", "arm64", "arm", "386", "ppc64le", "ppc64", "s390x", "riscv64", "loong64", "mips", "mipsle", "mips64",
    "mips64le", "wasm",
];

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    for requirement in pod.constraints.all() {
        let key = requirement.key;
        let known = match label::current(key) {
            label::OS => SYSTEMS,
            label::ARCH => ARCHITECTURES,
            _ => continue,
        };
        let (LabelTest::In(values) | LabelTest::NotIn(values)) = requirement.test else { continue };
        // What is no label value at all is `selector-invalid`.
        let suspect = values.iter().filter(|value| !known.contains(&value.as_str()) && label::is_value(value));
        for value in pod.facts.work.each(suspect, Cost::GLANCE) {
            let hint = match meant_by(value, known) {
                Some(meant) => format!("write `{meant}`"),
                None => format!("the values are {}", listed(known)),
            };
            let message = format!("no node has `{key}={value}`: kubelets never set that value");
            report.violation(OffendingValue::label(key, value), pod.requirement_path(requirement), message).hint(hint);
        }
    }
}

fn meant_by(value: &str, known: &[&'static str]) -> Option<&'static str> {
    match value.to_ascii_lowercase().as_str() {
        "x86_64" | "x86-64" | "x64" => Some("amd64"),
        "aarch64" | "armv8" => Some("arm64"),
        "x86" | "i386" | "i686" => Some("386"),
        "armv7" | "armv7l" | "armhf" => Some("arm"),
        _ => known.iter().copied().find(|known| is_typo_of(value, known)),
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::testing::{alone, expression, pod, terms};

    #[test]
    fn a_capital_letter() {
        assert_snapshot!(alone().report(&pod("nodeSelector: {kubernetes.io/os: Linux}")), @"
        warn[label-value-suspect]: no node has `kubernetes.io/os=Linux`: kubelets never set that value
        at spec.nodeSelector[kubernetes.io/os]
        help: write `linux`
        ");
    }

    #[test]
    fn the_name_that_uname_gives() {
        assert_snapshot!(alone().report(&pod(&terms(&[&expression("kubernetes.io/arch", "NotIn", "aarch64")]))), @"
        warn[label-value-suspect]: no node has `kubernetes.io/arch=aarch64`: kubelets never set that value
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0]
        help: write `arm64`
        ");
    }

    #[test]
    fn nothing_like_a_known_value() {
        assert_snapshot!(alone().report(&pod("nodeSelector: {kubernetes.io/os: ubuntu}")), @"
        warn[label-value-suspect]: no node has `kubernetes.io/os=ubuntu`: kubelets never set that value
        at spec.nodeSelector[kubernetes.io/os]
        help: the values are linux, windows, darwin and freebsd
        ");
    }

    #[test]
    fn other_labels_may_have_any_value() {
        assert_eq!(alone().verdicts(&pod("nodeSelector: {os: Linux}")), "");
    }
}
