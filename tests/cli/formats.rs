//! The report formats, and that users' text stays text in each.

use serde_json::json;

use crate::{berth, command, example, folder, policy};

const NASTY: &str = "apiVersion: v1\nkind: Pod\nmetadata: {name: \"<a>&|`\\n::error::x\\e[2J\\x9b%0A\"}\nspec: {nodeName: \"]]>\\u202e\"} # \u{202e}\n";

#[test]
fn no_format_passes_on_control_characters_or_markup() {
    let files =
        folder(&[("a,b:c.yaml", NASTY), ("old", &policy("")), ("new", &policy("rules: {node-name-set: deny}"))]);
    let output = |args: &str| {
        let out = berth(&files, args).out;
        assert!(
            out.contains("node-name-set") && !out.contains(|c: char| (c.is_control() && c != '\n') || c == '\u{202e}'),
            "{args}: {out:?}"
        );
        out
    };
    for args in ["validate .", "validate . -o json", "validate . -o sarif", "explain .", "policy diff old new ."] {
        assert!(!output(args).contains("\n::"));
    }
    assert!(output("validate . -o junit").contains("&lt;a&gt;&amp;") && !output("validate . -o junit").contains("]]>"));
    let annotations = output("validate . -o github");
    assert!(
        annotations.lines().count() == 1
            && annotations.starts_with("::warning file=a%2Cb%3Ac.yaml,line=4,")
            && annotations.contains("%250A")
    );
    let comment = output("policy diff old new . -o markdown");
    assert_eq!(comment.lines().last().unwrap().replace("\\|", "").matches('|').count(), 5, "{comment}");
}

#[test]
fn sarif_has_exact_regions_and_paths_from_the_top_of_the_repository() {
    let files = folder(&[
        (".git/HEAD", ""),
        ("my apps/web.yaml", &example("web.yaml")),
        ("my apps/ok/router.yaml", &example("router.yaml")),
    ]);
    let run = berth(files.path().join("my apps"), "validate web.yaml -o sarif").json()["runs"][0].take();
    let result = &run["results"][0];
    let region = json!({"startLine": 10, "startColumn": 9, "endLine": 10, "endColumn": 18});
    assert_eq!(
        result["locations"][0]["physicalLocation"],
        json!({"artifactLocation": {"uri": "my%20apps/web.yaml"}, "region": region})
    );
    assert_eq!(run["tool"]["driver"]["rules"][result["ruleIndex"].as_u64().unwrap() as usize]["id"], result["ruleId"]);
    assert_eq!(berth(files.path().join("my apps/ok"), "validate . -o sarif").json()["runs"][0]["results"], json!([]));
}

#[test]
fn junit_fails_what_the_exit_code_fails() {
    let files = folder(&[("a.yaml", NASTY), ("b.yaml", &example("router.yaml"))]);
    for (flag, code) in [("deny", 0), ("warn", 1)] {
        let run = berth(&files, &format!("validate . -o junit --fail-on {flag}"));
        assert!(
            run.code == code && run.out.contains(&format!(r#"tests="2" failures="{code}" errors="0""#)),
            "{}",
            run.out
        );
    }
}

#[test]
fn a_closed_pipe_is_not_a_crash() {
    let files = folder(&[("web.yaml", &vec![example("web.yaml"); 300].join("---\n"))]);
    let mut child = command(&files, "validate .").spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(1), Vec::new()));
}
