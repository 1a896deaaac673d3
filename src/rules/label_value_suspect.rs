use super::prelude::*;
use crate::model::{LabelTest, label};
use crate::text::is_typo_of;

pub(super) const RULE: Rule = Rule {
    id: "label-value-suspect",
    summary: "a well-known label is given a value that no node has",
    explanation: "The kubelet sets the OS and architecture labels to Go's names for them: `linux`, not `Linux`; \
        `amd64`, not `x86_64`.",
    examples: Examples::new(
        Example::Pod("nodeSelector: {kubernetes.io/arch: x86_64}"),
        Example::Pod("nodeSelector: {kubernetes.io/arch: amd64}"),
    ),
    checks: &[Check::Pod(check)],
    ..Rule::WARNING
};

const SYSTEMS: &[&str] = &["linux", "windows", "darwin", "freebsd"];
const ARCHITECTURES: &[&str] = &[
    "amd64", "arm64", "arm", "386", "ppc64le", "ppc64", "s390x", "riscv64", "loong64", "mips", "mipsle", "mips64",
    "mips64le", "wasm",
];

fn check(pod: &PodView<'_>, report: &mut Report) {
    for requirement in pod.constraints.all() {
        let known = match label::current(requirement.key) {
            label::OS => SYSTEMS,
            label::ARCH => ARCHITECTURES,
            _ => continue,
        };
        let (LabelTest::In(values) | LabelTest::NotIn(values)) = requirement.test else { continue };
        for value in values.iter().filter(|value| !known.contains(&value.as_str()) && label::is_value(value)) {
            let meant = match value.to_ascii_lowercase().as_str() {
                "x86_64" | "x86-64" | "x64" => Some("amd64"),
                "aarch64" | "armv8" => Some("arm64"),
                "x86" | "i386" | "i686" => Some("386"),
                "armv7" | "armv7l" | "armhf" => Some("arm"),
                _ => known.iter().copied().find(|known| is_typo_of(value, known)),
            };
            let key = requirement.key;
            let hint =
                meant.map_or_else(|| format!("the values are {}", listed(known)), |meant| format!("write `{meant}`"));
            report
                .add(format!("{key}={value}"), pod.place_of(requirement), format!("no node has `{key}={value}`"))
                .hint(hint);
        }
    }
}
