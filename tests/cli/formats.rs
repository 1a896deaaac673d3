//! The report formats, and that users' text stays text in each.

use rstest::rstest;
use serde_json::json;

use crate::support::{assert_contains, berth, berth_with, command, example, folder, policy};

/// A pod with a warning, whose name, node and comment hold what could drive a terminal, a CI runner or a parser.
const NASTY: &str = concat!(
    "apiVersion: v1\nkind: Pod\n",
    "metadata: {name: \"<a>&|`\\n::error::x\\e[2J\\x9b%0A\"}\n",
    "spec: {nodeName: \"]]>\\u202e\"} # \u{202e}\n",
);

/// The output of a command on that pod, which must show the finding and no disruptive character.
fn harmless_output(args: &str) -> String {
    let files =
        folder(&[("a,b:c.yaml", NASTY), ("old", &policy("")), ("new", &policy("rules: {node-name-set: deny}"))]);
    let out = berth(&files, args).out;
    assert_contains(&out, "node-name-set");
    assert!(!out.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'), "{out:?}");
    out
}

#[rstest]
#[case::text("validate .")]
#[case::json("validate . -o json")]
#[case::sarif("validate . -o sarif")]
#[case::explain("explain .")]
#[case::diff("policy diff old new .")]
fn no_output_starts_a_workflow_command(#[case] args: &str) {
    assert!(!harmless_output(args).contains("\n::"));
}

#[test]
fn junit_escapes_markup() {
    let xml = harmless_output("validate . -o junit");
    assert_contains(&xml, "&lt;a&gt;&amp;");
    assert!(!xml.contains("]]>"), "{xml}");
}

#[test]
fn a_github_annotation_stays_one_command() {
    let annotations = harmless_output("validate . -o github");
    assert_eq!(annotations.lines().count(), 1);
    assert!(annotations.starts_with("::warning file=a%2Cb%3Ac.yaml,line=4,"), "{annotations}");
    assert_contains(&annotations, "%250A");
}

#[test]
fn a_markdown_row_keeps_its_columns() {
    let comment = harmless_output("policy diff old new . -o markdown");
    assert_eq!(comment.lines().last().unwrap().replace("\\|", "").matches('|').count(), 5, "{comment}");
}

#[test]
fn sarif_has_exact_regions_and_paths_from_the_top_of_the_repository() {
    let files = folder(&[(".git/HEAD", ""), ("my apps/web.yaml", &example("web.yaml"))]);
    let run = berth(files.path().join("my apps"), "validate web.yaml -o sarif").json()["runs"][0].take();
    let result = &run["results"][0];
    let location = &result["locations"][0]["physicalLocation"];
    assert_eq!(location["artifactLocation"], json!({"uri": "my%20apps/web.yaml"}));
    assert_eq!(location["region"], json!({"startLine": 10, "startColumn": 9, "endLine": 10, "endColumn": 18}));
    let rule_index = result["ruleIndex"].as_u64().unwrap() as usize;
    assert_eq!(run["tool"]["driver"]["rules"][rule_index]["id"], result["ruleId"]);
}

#[test]
fn sarif_without_findings_has_empty_results() {
    let log = berth(folder(&[("router.yaml", &example("router.yaml"))]), "validate . -o sarif").json();
    assert_eq!(log["runs"][0]["results"], json!([]));
}

#[rstest]
#[case::on_denials("deny", 0)]
#[case::on_warnings("warn", 1)]
fn junit_fails_what_the_exit_code_fails(#[case] fail_on: &str, #[case] failures: i32) {
    let files = folder(&[("a.yaml", NASTY), ("b.yaml", &example("router.yaml"))]);
    let run = berth(&files, &format!("validate . -o junit --fail-on {fail_on}"));
    assert_contains(&run.out, &format!(r#"tests="2" failures="{failures}" errors="0""#));
    assert_eq!(run.code, failures);
}

#[test]
fn a_closed_pipe_is_not_a_crash() {
    let files = folder(&[("web.yaml", &vec![example("web.yaml"); 300].join("---\n"))]);
    let mut child = command(&files, "validate .").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!(String::from_utf8(output.stderr).unwrap(), "");
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn gitlab_gets_distinct_fingerprints_that_outlive_a_moved_line() {
    let twice = format!("{0}---\n{0}", example("web.yaml"));
    let report = |text: &str| {
        let files = folder(&[(".git/HEAD", ""), ("k8s/web.yaml", text), ("k8s/broken.yaml", "kind: a\n metadata: b")]);
        berth(files.path().join("k8s"), "validate . -o gitlab").json()
    };
    let (before, after) = (report(&twice), report(&format!("# moved\n{twice}")));
    assert_eq!(before[0]["location"], json!({"path": "k8s/web.yaml", "lines": {"begin": 10}}));
    assert_eq!((&before[0]["check_name"], &before[0]["severity"]), (&json!("affinity-unsatisfiable"), &json!("major")));
    assert_eq!(before[2]["location"], json!({"path": "k8s/broken.yaml", "lines": {"begin": 2}}));
    assert_ne!(before[0]["fingerprint"], before[1]["fingerprint"]);
    assert_eq!(before[0]["fingerprint"], after[0]["fingerprint"]);
}

#[test]
fn a_piped_finding_has_a_file_in_sarif() {
    let log = berth_with(folder(&[]), "validate - -o sarif", &example("web.yaml")).json();
    assert_eq!(log["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], ".");
}
