//! A repository adopts Berth with findings in it.

use rstest::rstest;
use serde_json::json;
use tempfile::TempDir;

use crate::support::{Run, assert_contains, berth, berth_with, example, folder, policy};

/// Users keep such files, so every later release must read it, and find the same values.
const STORED: &str = include_str!("stored/baseline-v1.json");

/// A pod with this many containers, each with a selector of its own.
fn pod(containers: usize) -> String {
    let containers = vec![json!({"nodeSelector": {"a": "b"}}); containers];
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}, "spec": {"containers": containers}})
        .to_string()
}

fn read(files: &TempDir, name: &str) -> String {
    std::fs::read_to_string(files.path().join(name)).unwrap()
}

fn against_stored(manifests: &[String], format: &str) -> Run {
    let args = format!("validate - --baseline baseline.json -o {format}");
    berth_with(folder(&[("baseline.json", STORED)]), &args, &manifests.join("\n---\n"))
}

#[test]
fn the_file_is_sorted_and_is_no_manifest_itself() {
    let files = folder(&[("a.yaml", &example("web.yaml")), ("b.yaml", &pod(2))]);
    for _ in 0..2 {
        assert_eq!(berth(&files, "validate . --write-baseline baseline.json").code, 0);
        assert_eq!(read(&files, "baseline.json"), STORED);
    }
}

#[test]
fn every_kind_of_value_is_spelled_as_it_was_released() {
    let manifests = include_str!("stored/every-value.yaml");
    let strict = policy("hostPorts: {allow: []}");
    let files = folder(&[("a.yaml", manifests), ("cluster.yaml", &example("cluster.yaml")), ("policy.yaml", &strict)]);
    berth(&files, "validate a.yaml --cluster cluster.yaml --policy policy.yaml --write-baseline baseline.json");
    assert_eq!(read(&files, "baseline.json"), include_str!("stored/every-value.json"));
}

#[test]
fn recorded_findings_are_counted_wherever_they_stand() {
    let run = against_stored(&[pod(2), example("web.yaml")], "text");
    assert_contains(&run.out, "2 objects: no new findings; 3 in the baseline");
    assert!(!run.out.contains("stale"), "{}", run.out);
    assert_eq!(run.code, 0);
}

#[rstest]
#[case::another_value(pod(2), example("web.yaml").replace("nvme", "hdd"), "deny:affinity-unsatisfiable")]
#[case::another_object(pod(2), example("web.yaml").replace("shop", "blog"), "deny:affinity-unsatisfiable")]
#[case::the_same_once_more(pod(3), example("web.yaml"), "deny:misplaced-field")]
fn what_is_new_fails(#[case] pod: String, #[case] web: String, #[case] expected: &str) {
    let run = against_stored(&[pod, web], "json");
    assert_eq!((run.code, run.findings().as_str()), (1, expected));
}

#[rstest]
#[case::moved_down("{key: b}, {key: a, value: yes}", 0)]
#[case::replaced("{key: a, value: 5}", 1)]
fn a_mistyped_value_is_known_by_itself_and_not_by_its_position(#[case] tolerations: &str, #[case] code: i32) {
    let pod = |tolerations: &str| format!("{{apiVersion: v1, kind: Pod, spec: {{tolerations: [{tolerations}]}}}}");
    let files = folder(&[]);
    berth_with(&files, "validate - --write-baseline b", &pod("{key: a, value: yes}"));
    assert_contains(&read(&files, "b"), r#""value":"spec.tolerations.value: yes""#);
    assert_eq!(berth_with(&files, "validate - --baseline b", &pod(tolerations)).code, code);
}

#[test]
fn stale_entries_are_reported_and_do_not_fail() {
    let manifests = [pod(0), example("web.yaml")];
    let note = "stale in the baseline: misplaced-field of Pod default/a, for `nodeSelector`";
    assert_contains(&against_stored(&manifests, "text").out, note);
    assert_contains(&against_stored(&manifests, "github").err, note);
    let run = against_stored(&manifests, "json");
    assert_eq!((run.code, &run.json()["staleBaseline"][0]["count"]), (0, &json!(2)));
}

#[rstest]
#[case::empty(String::new(), "b:1:1: the file is empty")]
#[case::cut_short(STORED[..200].into(), "b:6:")]
#[case::a_merge_conflict(STORED.replace("    {", "=======\n    {"), "b:5:")]
#[case::a_manifest(example("web.yaml"), r#"expected `"kind": "Baseline"`"#)]
#[case::a_later_version(STORED.replace("berth/v1", "berth/v2"), "b:2:3: expected")]
#[case::no_list("{apiVersion: berth/v1, kind: Baseline, findings: null}".into(), "`findings` must be a list")]
#[case::an_unknown_key(STORED.replace("count", "cuont"), "`cuont`")]
#[case::two_in_one(STORED.repeat(2), "this is a second")]
fn a_broken_baseline_is_never_an_empty_one(#[case] baseline: String, #[case] words: &str) {
    let run = berth(folder(&[("b", &baseline), ("a.yaml", &pod(0))]), "validate a.yaml --baseline b");
    assert_eq!((run.code, run.out.as_str()), (2, ""));
    assert_contains(&run.err, words);
}

const BROKEN: &str = "apiVersion: v1\nkind: [";

#[rstest]
#[case::after_an_error("validate . --write-baseline baseline.json")]
#[case::over_a_manifest("validate --write-baseline web.yaml pod.yaml")]
fn writing_loses_nothing(#[case] args: &str) {
    let web = format!("# Baseline for berth/v1\n{}", example("web.yaml"));
    let files =
        folder(&[("baseline.json", STORED), ("web.yaml", &web), ("pod.yaml", &pod(1)), ("broken.yaml", BROKEN)]);
    assert_eq!(berth(&files, args).code, 2);
    assert_eq!((read(&files, "baseline.json"), read(&files, "web.yaml")), (STORED.into(), web));
}

#[test]
fn a_recorded_warning_does_not_cover_the_denial_that_it_becomes() {
    let warning = policy("rules: {affinity-unsatisfiable: warn}");
    let files = folder(&[("web.yaml", &example("web.yaml")), ("warn.yaml", &warning)]);
    assert_eq!(berth(&files, "validate web.yaml --policy warn.yaml --write-baseline b.json").code, 0);
    assert_eq!(berth(&files, "validate web.yaml --policy warn.yaml --baseline b.json -o json").findings(), "");
    assert_eq!(berth(&files, "validate web.yaml --baseline b.json -o json").findings(), "deny:affinity-unsatisfiable");
}
