//! How Helm and Kustomize are run, with a script in their place. `tests/e2e/test_render.py` runs the real ones.

use std::path::Path;
use std::process::Command;

use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{
    PATIENCE, ROOT, Run, assert_contains, berth, berth_with, command, example, folder, items, lines_of, policy, run,
    text,
};

const CHART: &str = "apiVersion: v2\nname: shop\n";
const PRINT_A_CONFLICT: &str = concat!("cat '", env!("CARGO_MANIFEST_DIR"), "/examples/web.yaml'");
const CONFLICT: &str = "deny:affinity-unsatisfiable";

/// A folder with scripts of these names.
fn tools(names: &[&str]) -> TempDir {
    let bin = folder(&[]);
    for tool in names {
        let script = Path::new(ROOT).join("tests/cli/support/fake-tool.sh");
        std::os::unix::fs::symlink(script, bin.path().join(tool)).unwrap();
    }
    bin
}

fn command_with(bin: &TempDir, files: &TempDir, args: &str) -> Command {
    let mut command = command(files, args);
    command.env("PATH", bin.path()).env("REAL_PATH", std::env::var_os("PATH").unwrap());
    command
}

/// Runs a command with only these programs on PATH.
fn with_tools(files: &TempDir, names: &[&str], args: &str) -> Run {
    run(&mut command_with(&tools(names), files, args), "")
}

fn calls(files: &TempDir) -> String {
    std::fs::read_to_string(files.path().join("calls")).unwrap_or_default().trim().replace('\n', " | ")
}

fn errors(run: &Run) -> Vec<String> {
    let describe = |error: &Value| format!("{}: {}", text(&error["file"]), text(&error["message"]));
    items(&run.json()["errors"]).iter().map(describe).collect()
}

#[test]
fn with_no_render_nothing_is_run_and_the_coverage_says_so() {
    let router = example("router.yaml");
    let files = folder(&[
        ("chart/Chart.yaml", CHART),
        ("chart/charts/sub/Chart.yaml", CHART),
        ("app/Kustomization", "resources: [router.yaml]"),
        ("app/router.yaml", &router),
    ]);
    let run = with_tools(&files, &["helm", "kustomize"], "validate . --no-render");
    assert!(
        run.out.ends_with("Coverage: 0 of 2 judged; 2 sources were not built, because of --no-render\n"),
        "{}",
        run.out
    );
    assert_eq!(calls(&files), "");
    assert_eq!(
        berth(&files, "validate --no-render -o json").json()["unbuilt"],
        json!({"charts": 1, "kustomizations": 1})
    );
}

#[test]
fn names_reach_a_tool_as_arguments_that_it_cannot_take_for_anything_else() {
    let files = folder(&[("--debug;$(id)/Chart.yaml", CHART), ("--debug;$(id)/build", ""), ("a,b.yaml", "{}")]);
    with_tools(&files, &["helm"], "validate . --render -n shop --values a,b.yaml --set a=b");
    let flags = r#"--namespace=shop | --name-template=shop | --values | "./a,b.yaml" | --set=a=b"#;
    let calls = calls(&files);
    let (call, served) = calls.split_once(" | --api-versions=").unwrap();
    assert_eq!(call, format!("helm | template | ./--debug;$(id) | {flags}"));
    assert_contains(served, ",policy/v1/PodDisruptionBudget,");
}

#[rstest]
#[case::for_a_known_cause("echo 'Error: nil pointer evaluating \x1b[31mkey' >&2; exit 1", "a value that is not set")]
#[case::for_another("echo 'Error: no such \x1b[31mkey' >&2; exit 1", "run `helm template` to see it")]
#[case::in_silence("exit 3", "failed with exit status: 3")]
#[case::too_slow("exec sleep 600", "was stopped at the limit of 5 s")]
#[case::too_large("exec cat /dev/zero", "was stopped at the limit of 64 MiB")]
#[case::no_yaml("echo 'a: ['", "of what it renders")]
fn a_build_that_fails_is_an_error_and_hides_no_other(#[case] script: &str, #[case] words: &str) {
    let files =
        folder(&[("a/Chart.yaml", CHART), ("a/build", script), ("b/Chart.yaml", CHART), ("b/build", PRINT_A_CONFLICT)]);
    let run = with_tools(&files, &["helm"], "validate . --render --render-timeout 5 -o json");
    assert_eq!((run.code, run.findings().as_str()), (2, CONFLICT));
    let [error] = errors(&run).try_into().unwrap();
    assert!(error.starts_with("a/Chart.yaml: "), "{error}");
    assert_contains(&error, words);
    assert!(!run.out.contains('\x1b'));
}

#[test]
fn a_missing_tool_is_said_once_and_plain_inputs_are_still_judged() {
    let web = example("web.yaml");
    let files = folder(&[
        ("a/Chart.yaml", CHART),
        ("b/Chart.yaml", CHART),
        ("c/kustomization.yaml", "resources: [web.yaml]"),
        ("c/web.yaml", &web),
    ]);
    let bare = with_tools(&files, &[], "validate");
    assert_eq!(bare.out.matches("`helm` is not on PATH; install it").count(), 1);
    assert_contains(&bare.out, "0 of 3 judged; 3 sources need a tool that is not installed");
    assert_eq!(bare.code, 1);

    let run = with_tools(&files, &[], "validate . --render -o json");
    let expected = [
        "a/Chart.yaml: `helm` is not on PATH; install it as https://helm.sh/docs/intro/install says",
        "c/kustomization.yaml: neither `kustomize` nor `kubectl` is on PATH; install one as \
         https://kubernetes.io/docs/tasks/tools says",
    ];
    assert_eq!(errors(&run), expected);
    assert_eq!((run.code, run.findings().as_str()), (2, CONFLICT));
}

#[test]
fn only_what_stands_by_itself_is_built_and_no_input_is_judged_twice() {
    let web = example("web.yaml");
    let files = folder(&[
        ("base/kustomization.yaml", "resources: [web.yaml]"),
        ("base/web.yaml", &web),
        ("prod/kustomization.yaml", "resources: [../base]"),
        ("prod/build", PRINT_A_CONFLICT),
        ("extra/kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component"),
        ("flux/kustomization.yaml", "apiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization"),
        ("common/Chart.yaml", "name: common\ntype: library"),
        ("common/charts/sub/Chart.yaml", CHART),
    ]);
    let run = with_tools(&files, &["helm", "kubectl"], "validate . --render -o json");
    assert_eq!(calls(&files), "kubectl | kustomize | ./prod");
    assert_eq!(run.findings(), CONFLICT);
    assert_eq!(run.json()["findings"][0]["file"], "base/web.yaml");
    assert_eq!(run.json()["unbuilt"], json!({"charts": 0, "kustomizations": 0}));
}

#[rstest]
#[case::of_the_nodes("--cluster nodes.yaml", "1.31.4")]
#[case::of_a_snapshot("--cluster snapshot.json", "1.31.4")]
#[case::of_the_flag("--cluster nodes.yaml --kubernetes-version 1.33", "1.33.0")]
fn helm_gets_the_version_of_the_cluster(#[case] flags: &str, #[case] expected: &str) {
    let node = |name: &str, version: &str| {
        let status = json!({"nodeInfo": {"kubeletVersion": version}});
        json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status})
    };
    let nodes = format!("{}\n---\n{}", node("a", "v1.31.4-eks-1"), node("b", "v1.30.9"));
    let files = folder(&[("a/Chart.yaml", CHART), ("a/build", ""), ("nodes.yaml", &nodes)]);
    std::fs::write(files.path().join("snapshot.json"), berth(&files, "snapshot --cluster nodes.yaml").out).unwrap();
    with_tools(&files, &["helm"], &format!("validate a {flags}"));
    assert!(calls(&files).ends_with(&format!("--kube-version={expected}")), "{}", calls(&files));
}

#[test]
fn failed_builds_are_grouped_by_cause_and_a_baseline_holds_only_those() {
    let lacking = format!("{CHART}dependencies: [{{name: db, repository: 'https://example.com'}}]");
    let files = folder(&[
        ("a/Chart.yaml", &lacking),
        ("b/Chart.yaml", &lacking),
        ("c/Chart.yaml", CHART),
        ("c/build", PRINT_A_CONFLICT),
    ]);
    let lines =
        "error: 2 charts lack dependencies\n  a/Chart.yaml: `charts` lacks `db`\n  b/Chart.yaml: `charts` lacks `db`\n";
    assert_contains(&with_tools(&files, &["helm"], "validate").out, lines);
    assert_eq!(with_tools(&files, &["helm"], "validate --write-baseline known.json").code, 0);
    assert_eq!(with_tools(&files, &["helm"], "validate --baseline known.json").code, 0);
    // Without Helm, the findings of `c` would be lost.
    assert_eq!(with_tools(&files, &[], "validate --write-baseline known.json").code, 2);

    std::fs::write(files.path().join("c/build"), "exit 1").unwrap();
    let run = with_tools(&files, &["helm"], "validate --baseline known.json -o json");
    assert_eq!((run.code, errors(&run).len()), (2, 1));
}

#[test]
fn a_subchart_that_is_named_is_built() {
    let files = folder(&[("Chart.yaml", CHART), ("charts/a/Chart.yaml", CHART), ("charts/a/build", PRINT_A_CONFLICT)]);
    assert_eq!(with_tools(&files, &["helm"], "validate charts/a --render -o json").findings(), CONFLICT);
}

#[rstest]
fn a_remote_base_is_not_fetched(
    #[values("https://example.com/app.yaml", "github.com/a/b//c?ref=v1", "git@example.com:a/b")] remote: &str,
) {
    let base = format!("resources:\n  - {remote}");
    let files = folder(&[("base/kustomization.yaml", &base), ("prod/kustomization.yaml", "resources: [../base]")]);
    let run = with_tools(&files, &["kustomize"], "validate . --render");
    assert_contains(&run.out, &format!("base/kustomization.yaml:2:5: `{remote}` is remote"));
    assert_eq!((run.code, calls(&files).as_str()), (2, ""));
}

#[rstest]
fn every_command_that_reads_manifests_can_build_them(
    #[values("mutate", "explain", "policy show", "policy diff old.yaml new.yaml")] command: &str,
) {
    let old = policy("rules: {affinity-unsatisfiable: ignore}");
    let new = policy("");
    let files =
        folder(&[("a/Chart.yaml", CHART), ("a/build", PRINT_A_CONFLICT), ("old.yaml", &old), ("new.yaml", &new)]);
    assert_contains(&with_tools(&files, &["helm"], &format!("{command} a --render -o json")).out, r#""name": "web""#);
}

#[test]
fn a_policy_test_can_build_its_manifest() {
    let test = "{apiVersion: berth/v1, kind: PolicyTest, metadata: {name: t},
        spec: {cases: [{name: c, manifest: a, expect: {deny: [affinity-unsatisfiable]}}]}}";
    let files = folder(&[("a/Chart.yaml", CHART), ("a/build", PRINT_A_CONFLICT), ("test.yaml", test)]);
    assert_contains(&with_tools(&files, &["helm"], "policy test test.yaml --render").out, "1 passed, 0 failed");
}

#[rstest]
#[case::with_no_render("a --no-render --values list.yaml", "--no-render")]
#[case::missing("a --render --values gone.yaml", "gone.yaml")]
#[case::no_map("a --render --values list.yaml", "list.yaml:1:1: values must be a map")]
#[case::without_a_chart("list.yaml --render --set a=b", "no chart was found")]
fn values_that_cannot_be_used_are_refused(#[case] args: &str, #[case] words: &str) {
    let files = folder(&[("a/Chart.yaml", CHART), ("a/build", PRINT_A_CONFLICT), ("list.yaml", "- a")]);
    let run = with_tools(&files, &["helm"], &format!("validate {args}"));
    assert_eq!(run.code, 2);
    assert_contains(&(run.out + &run.err), words);
}

fn from_helm() -> String {
    format!("---\n# Source: shop/templates/web.yaml\n{}", example("web.yaml"))
}

fn from_kustomize() -> String {
    let origin = r#"annotations: {config.kubernetes.io/origin: "path: ../base/web.yaml\n"}, name: prod-web"#;
    example("web.yaml").replacen("name: web", origin, 1)
}

#[rstest]
#[case::a_chart_in_another_folder(from_helm(), "deploy/app/templates/web.yaml,line=2,")]
#[case::a_chart_that_is_not_here(from_helm().replace("shop/t", "other/t"), "other/templates/web.yaml,line=1,")]
#[case::a_base(from_kustomize(), "k8s/base/web.yaml,line=10,")]
fn piped_input_is_traced_by_its_marks(#[case] input: String, #[case] place: &str) {
    let web = example("web.yaml");
    let files = folder(&[
        ("deploy/app/Chart.yaml", CHART),
        ("deploy/app/templates/web.yaml", "kind: Deployment\n  nodeSelector: {{ toYaml .Values.nodes }}\n"),
        ("k8s/base/web.yaml", &web),
    ]);
    assert_contains(&berth_with(&files, "validate - -o github", &input).out, &format!("::error file={place}"));
}

#[rstest]
fn standard_input_is_never_a_file_to_annotate(#[values("github", "sarif", "gitlab")] format: &str) {
    let run = berth_with(".", &format!("validate - -o {format}"), &(example("web.yaml") + "---\na: ["));
    assert_contains(&run.out, "contradict each other");
    assert!(!run.out.contains("stdin"), "{}", run.out);
}

#[test]
fn helm_is_not_run_on_a_chart_with_a_link_out_of_the_repository() {
    let files = folder(&[("secret", ""), ("repo/.git/HEAD", ""), ("repo/a/Chart.yaml", CHART), ("repo/a/build", "")]);
    std::os::unix::fs::symlink("../../secret", files.path().join("repo/a/file.txt")).unwrap();
    let run = with_tools(&files, &["helm"], "validate repo --render -o json");
    assert_contains(&errors(&run).concat(), "Helm would follow it");
    assert_eq!(calls(&files), "");
}

#[rstest]
#[case::no_ignore_file(None)]
#[case::an_ignore_file_that_names_itself(Some(".helmignore\n"))]
fn helm_gets_a_chart_without_its_git_folders(#[case] ignored: Option<&str>) {
    let build = format!("find . -type f | LC_ALL=C sort >\"$SEEN\"; {PRINT_A_CONFLICT}");
    let mut chart = vec![
        ("repo/.git/config", "token"),
        ("repo/Chart.yaml", CHART),
        ("repo/build", &build),
        ("repo/files/lib/.git/config", "token"),
        ("repo/files/lib/a.txt", ""),
    ];
    chart.extend(ignored.map(|text| ("repo/.helmignore", text)));
    let files = folder(&chart);
    let seen = files.path().join("seen");
    let run = run(command_with(&tools(&["helm"]), &files, "validate repo --render -o json").env("SEEN", &seen), "");
    assert_eq!(errors(&run), [""; 0]);
    let ignore_file = if ignored.is_some() { "./.helmignore\n" } else { "" };
    let expected = format!("{ignore_file}./Chart.yaml\n./build\n./files/lib/a.txt\n");
    assert_eq!(std::fs::read_to_string(seen).unwrap(), expected);
}

#[test]
fn a_tool_and_its_children_end_when_berth_is_killed() {
    // The child holds the pipe open for as long as it runs.
    let files = folder(&[("a/Chart.yaml", CHART), ("a/build", "(echo started; exec sleep 600) >../pipe & wait")]);
    let pipe = files.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let bin = tools(&["helm"]);
    let mut berth = command_with(&bin, &files, "validate a --render").spawn().unwrap();
    let lines = lines_of(std::fs::File::open(pipe).unwrap());
    assert_eq!(lines.recv_timeout(PATIENCE).unwrap(), "started");
    berth.kill().unwrap();
    berth.wait().unwrap();
    assert_eq!(lines.recv_timeout(PATIENCE), Err(std::sync::mpsc::RecvTimeoutError::Disconnected));
}
