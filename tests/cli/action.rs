//! The body of the GitHub Action.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::{ROOT, Run, assert_contains, berth, example, folder, run};

fn action(files: &Path, inputs: &[(&str, &str)]) -> Run {
    let bin = Path::new(env!("CARGO_BIN_EXE_berth")).parent().unwrap();
    let mut command = Command::new("bash");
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
