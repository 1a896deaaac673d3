//! The body of the GitHub Action.

use std::path::Path;
use std::process::{Command, Stdio};

use rstest::rstest;
use tempfile::TempDir;

use crate::support::{ROOT, Run, assert_contains, berth, example, folder, run};

fn action(files: &Path, inputs: &[(&str, &str)]) -> Run {
    let bin = Path::new(env!("CARGO_BIN_EXE_berth")).parent().unwrap();
    let mut command = Command::new("bash");
    // On GitHub, this would be the summary of the job that runs the tests.
    command.env_remove("GITHUB_STEP_SUMMARY");
    command.arg(Path::new(ROOT).join("scripts/action.sh")).current_dir(files).envs(inputs.iter().copied());
    command.env("PATH", format!("{}:{}", bin.display(), std::env::var("PATH").unwrap()));
    run(command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()), "")
}

#[test]
fn annotates_and_prints_the_report_where_no_line_is_a_command() {
    let files = folder(&[("my k8s/web.yaml", &example("web.yaml"))]);
    let run = action(files.path(), &[("PATHS", "my k8s\n"), ("SARIF", "out.sarif")]);
    let (_, after) = run.out.split_once("::stop-commands::").unwrap();
    let (token, after) = after.split_once('\n').unwrap();
    let (report, annotations) = after.split_once(&format!("::{token}::\n")).unwrap();
    assert_contains(report, "1 object: 1 denial");
    assert_contains(annotations, "::error file=my k8s/web.yaml,line=10,");
    assert_contains(&std::fs::read_to_string(files.path().join("out.sarif")).unwrap(), "affinity-unsatisfiable");
    assert_eq!(run.code, 1);
}

#[test]
fn passes_on_the_baseline() {
    let files = folder(&[("web.yaml", &example("web.yaml"))]);
    berth(&files, "validate . --write-baseline baseline.json");
    assert_eq!(action(files.path(), &[("BASELINE", "baseline.json")]).code, 0);
}

#[test]
fn without_inputs_it_runs_the_bare_command() {
    let project = "{apiVersion: berth/v1, kind: Project, spec: {failOn: warn}}";
    let files = folder(&[("values.yaml", "nodeSelector: {kubernetes.io/os: Linux}"), ("berth.yaml", project)]);
    assert_eq!(action(files.path(), &[]).code, 1);
    assert_eq!(action(files.path(), &[("FAIL_ON", "deny")]).code, 0);
}

#[test]
fn passes_on_what_rendering_takes() {
    let files = folder(&[("web.yaml", &example("web.yaml"))]);
    assert_contains(&action(files.path(), &[("RENDER", "true"), ("VALUES", "gone.yaml")]).err, "values: gone.yaml");
    assert_contains(&action(files.path(), &[("RENDER", "true"), ("SET", "a=b")]).out, "no chart was found");
    assert_eq!(action(files.path(), &[("RENDER", "yes")]).code, 2);
}

#[rstest]
#[case::not_a_boolean(&[("PLAN", "yes")], "'plan' must be true or false")]
#[case::live_is_not_a_boolean(&[("LIVE", "prod")], "'live' must be true or false")]
#[case::a_baseline(&[("PLAN", "true"), ("BASELINE", "baseline.json")], "do not go with 'plan'")]
#[case::a_comment_without_a_plan(&[("COMMENT", "plan.md")], "need 'plan: true'")]
#[case::no_such_base(&[("PLAN", "true"), ("BASE", "gone")], "Cannot fetch the base")]
fn refuses_inputs_that_it_cannot_follow(#[case] inputs: &[(&str, &str)], #[case] cause: &str) {
    let run = action(folder(&[]).path(), inputs);
    assert_contains(&run.out, cause);
    assert_eq!(run.code, 2);
}

const ONE_NODE: &str = "{apiVersion: v1, kind: Node, metadata: {name: a}, status: {allocatable: {cpu: 4, pods: 110}}}";

/// `main` gains a workload after the pull request has branched off, and `merge` stands for GitHub's merge commit.
const HISTORY: &str = "
    git init --quiet --initial-branch=main origin
    cd origin
    git config user.name test
    git config user.email test@example.com
    git commit --quiet --allow-empty --message=start
    git switch --quiet --create=pull
    cp ../proposed.yaml . && git add . && git commit --quiet --message=proposed
    git switch --quiet main
    cp ../merged.yaml . && git add . && git commit --quiet --message=merged
    git switch --quiet --create=merge
    git merge --quiet --no-edit pull
";

fn too_large_for_the_node(name: &str) -> String {
    let container = "{name: app, image: app, resources: {requests: {cpu: 8}}}";
    format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {{containers: [{container}]}}}}")
}

fn shell(folder: &Path, script: &str) -> String {
    let mut command = Command::new("bash");
    command.args(["-ec", script]).current_dir(folder).env("GIT_CONFIG_GLOBAL", "/dev/null");
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

/// Plans the pull request in a clone that is made with these flags.
fn plan_in_clone(clone_flags: &str, base: &str) -> (TempDir, Run) {
    let files = folder(&[
        ("cluster.yaml", ONE_NODE),
        ("proposed.yaml", &too_large_for_the_node("proposed")),
        ("merged.yaml", &too_large_for_the_node("merged")),
    ]);
    shell(files.path(), HISTORY);
    shell(files.path(), &format!("git clone --quiet {clone_flags} \"file://$PWD/origin\" clone"));
    // The event names the base as it was when the pull request was opened.
    let old_base = shell(files.path(), "git -C origin rev-parse main~1");
    let head = shell(files.path(), "git -C origin rev-parse pull");
    let inputs = [
        ("PLAN", "true"),
        ("BASE", base),
        ("CLUSTER", "../cluster.yaml"),
        ("COMMENT", "../comment.md"),
        ("GITHUB_STEP_SUMMARY", "../summary.md"),
        ("PULL_REQUEST_BASE", old_base.as_str()),
        ("PULL_REQUEST_HEAD", head.as_str()),
    ];
    let run = action(&files.path().join("clone"), &inputs);
    (files, run)
}

#[rstest]
#[case::a_shallow_merge_commit("--depth=1 --branch=merge", "")]
#[case::a_named_base("--depth=1 --branch=merge", "origin/main")]
#[case::the_head_with_its_history("--branch=pull", "")]
fn plans_only_what_the_pull_request_changes(#[case] clone_flags: &str, #[case] base: &str) {
    let (files, run) = plan_in_clone(clone_flags, base);
    assert_contains(&run.out, "::error file=proposed.yaml,");
    assert_eq!(run.code, 1);

    let comment = std::fs::read_to_string(files.path().join("comment.md")).unwrap();
    assert!(comment.starts_with("<!-- berth plan -->\n"), "{comment}");
    assert!(comment.contains("proposed") && !comment.contains("merged"), "{comment}");
    assert_eq!(std::fs::read_to_string(files.path().join("summary.md")).unwrap(), comment);
}

#[test]
fn the_head_alone_does_not_show_what_the_pull_request_changes() {
    let (files, run) = plan_in_clone("--depth=1 --branch=pull", "");
    assert_contains(&run.out, "Cannot find where the pull request branched off");
    assert_eq!(run.code, 2);
    assert!(!files.path().join("comment.md").exists());
}
