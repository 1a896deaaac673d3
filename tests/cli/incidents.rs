//! The incidents that Berth was founded on, one folder each under `tests/incidents`.
//!
//! A folder holds `manifest.yaml` and `expect.json`, and may hold `cluster.yaml`, `policy.yaml` and `fixed.yaml`. The
//! expectations are model-labelled; each `truth` says what Kubernetes 1.34.3 did, or that it was not run. Beside them
//! stand snapshots of the text that a user sees.

use std::path::{Path, PathBuf};

use rstest::rstest;
use serde_json::Value;

use crate::support::{ROOT, Run, assert_contains, berth, items, text};

fn incident(name: &str) -> PathBuf {
    Path::new(ROOT).join("tests/incidents").join(name)
}

fn validate(folder: &Path, args: &str) -> Run {
    let mut args = format!("validate {args} --now 2026-12-01");
    for option in ["cluster", "policy"] {
        if folder.join(format!("{option}.yaml")).exists() {
            args += &format!(" --{option} {option}.yaml");
        }
    }
    berth(folder, &args)
}

/// Like "deny:rule-a", without the rules that the incident tolerates.
fn verdicts(findings: &Value, tolerated: &[Value]) -> Vec<String> {
    let counted = items(findings).iter().filter(|finding| !tolerated.contains(&finding["rule"]));
    counted.map(|finding| format!("{}:{}", text(&finding["action"]), text(&finding["rule"]))).collect()
}

fn assert_output(folder: &Path, name: &str, run: &Run) {
    let mut settings = insta::Settings::clone_current();
    settings.set_snapshot_path(folder);
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    settings.bind(|| insta::assert_snapshot!(name, format!("{}{}exit code {}", run.out, run.err, run.code)));
}

#[rstest]
fn is_caught_and_its_fix_passes(#[files("tests/incidents/*/expect.json")] path: PathBuf) {
    let folder = path.parent().unwrap();
    let expect: Value = serde_json::from_str(&std::fs::read_to_string(&path).unwrap()).unwrap();
    let tolerated = items(&expect["tolerated"]);
    let found = validate(folder, "manifest.yaml -o json").json();
    assert_eq!(verdicts(&found["findings"], tolerated), verdicts(&expect["findings"], &[]));

    for words in items(&expect["mentions"]) {
        assert_contains(&found["findings"].to_string(), text(words));
    }
    let mut shown = validate(folder, "manifest.yaml");
    // The count is held to the JSON, so that a new rule does not change every snapshot.
    let need_nodes = items(&found["skipped"]).iter().filter(|skipped| skipped["reason"] == "no nodes are known");
    shown.out = shown.out.replace(&format!("skipped {} rules", need_nodes.count()), "skipped N rules");
    assert_output(folder, "validate", &shown);

    if folder.join("fixed.yaml").exists() {
        let fixed = validate(folder, "fixed.yaml -o json").json();
        assert_eq!(verdicts(&fixed["findings"], tolerated), [""; 0]);
        assert_eq!(fixed["errors"], serde_json::json!([]));
        assert_ne!(fixed["summary"]["objects"], 0);
    }
}

/// `kubectl drain --dry-run` listed nothing for this selector.
#[rstest]
#[case::by_selector("drain-selected", "--pod-selector run=hello")]
#[case::whole_node("drain-all", "")]
fn a_drain_lists_the_pods_that_it_would_evict(#[case] name: &str, #[case] args: &str) {
    let folder = incident("drain-by-pod-selector");
    assert_output(
        &folder,
        name,
        &berth(&folder, &format!("drain worker-1 --cluster cluster.yaml --now 2026-12-01 {args}")),
    );
}
