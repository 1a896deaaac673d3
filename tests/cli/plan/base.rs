//! What counts as the change.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{containers, deployment, file, plan, plan_with, priority_class, running, two_nodes, with_pod, with_spec};
use crate::support::{assert_contains, berth, folder, items, text};

fn git(folder: &Path, args: &str) -> String {
    let mut git = Command::new("git");
    git.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args.split(' '));
    let output = git.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn web() -> Value {
    with_pod(&deployment("web", 2, 1), json!({"priorityClassName": "high"}))
}

/// One commit, and a snapshot that git does not track.
fn repository() -> TempDir {
    let cluster = file(&two_nodes(&[&running(&web(), &["a", "b"]), &[priority_class("high")]]));
    let project =
        "{apiVersion: berth/v1, kind: Project, spec: {clusters: {prod: {paths: [prod], facts: [prod.json]}}}}";
    let files = folder(&[
        ("berth.yaml", project),
        (".gitignore", "prod.json"),
        ("prod.json", &cluster),
        ("prod/web.yaml", &file(&[web()])),
        ("prod/classes/high.yaml", &file(&[priority_class("high")])),
    ]);
    for args in ["init --quiet", "add .", "commit --quiet --message=first"] {
        git(files.path(), args);
    }
    files
}

fn changes(report: &Value) -> Vec<String> {
    let describe =
        |it: &Value| format!("{} {} {}", text(&it["change"]), text(&it["object"]["name"]), text(&it["file"]));
    items(&report["changes"]).iter().map(describe).collect()
}

#[test]
fn an_unchanged_repository_gives_an_empty_plan() {
    let run = berth(repository(), "plan --base HEAD -o json");
    assert_eq!((run.code, changes(&run.json()), &run.json()["workloads"]), (0, vec![], &json!([])), "{}", run.err);
}

#[test]
fn a_deleted_file_is_found_in_the_revision_and_the_working_tree_is_left_alone() {
    let files = repository();
    std::fs::remove_dir_all(files.path().join("prod/classes")).unwrap();
    let state = || (git(files.path(), "status --porcelain"), git(files.path(), "worktree list"));
    let before = state();
    for (folder, paths, shown) in [("", "", "prod/classes/high.yaml"), ("prod", "classes", "classes/high.yaml")] {
        let report = berth(files.path().join(folder), &format!("plan {paths} --base HEAD -o json")).json();
        assert_eq!(changes(&report), [format!("delete high {shown}")]);
        let harm = &report["workloads"][0];
        assert_eq!(
            [&harm["outcome"], &harm["cluster"], &harm["causedBy"][0]["file"]],
            ["cannot-restart", "prod", shown]
        );
    }
    assert_eq!(state(), before);
}

#[test]
fn a_file_that_is_moved_changes_nothing() {
    let files = repository();
    git(files.path(), "mv prod/classes/high.yaml prod/class.yaml");
    assert!(changes(&berth(&files, "plan --base HEAD -o json").json()).is_empty());
}

#[test]
fn a_file_that_breaks_deletes_nothing() {
    let files = repository();
    std::fs::write(files.path().join("prod/classes/high.yaml"), "apiVersion: v1\nkind: [PriorityClass\n").unwrap();
    let run = berth(&files, "plan --base HEAD");
    assert_eq!(run.code, 2);
    assert_contains(&run.out, "no deletion is played, since prod/classes/high.yaml cannot be read");
    assert!(!run.out.contains("cannot restart"), "{}", run.out);
}

#[test]
fn a_folder_may_be_a_checkout_of_which_a_part_is_compared() {
    let (files, other) = (repository(), repository());
    std::fs::create_dir(files.path().join("prod/new")).unwrap();
    std::fs::write(files.path().join("prod/new/api.yaml"), file(&[deployment("api", 1, 1)])).unwrap();
    for paths in ["prod/new", "prod", ""] {
        let report = berth(&files, &format!("plan {paths} --base {} -o json", other.path().display())).json();
        assert_eq!(changes(&report), ["create api prod/new/api.yaml"], "{paths}");
    }
}

#[test]
fn what_is_no_revision_and_no_cluster_is_an_error() {
    let files = repository();
    for (args, cause) in [
        ("--base origin/main", "`origin/main` is no folder, and no revision"),
        ("--base=--output=x", "is no folder, and no revision"),
        ("--no-project", "this needs a cluster"),
    ] {
        let run = berth(&files, &format!("plan {args}"));
        assert_eq!(run.code, 2);
        assert_contains(&run.err, cause);
    }
}

#[test]
fn the_defaults_of_the_api_are_no_change() {
    let bare = with_spec(&deployment("web", 1, 3), json!({"replicas": null}));
    let container = json!({
        "name": "main",
        "image": "app:1",
        "imagePullPolicy": "IfNotPresent",
        "resources": {"requests": {"cpu": "3000m"}, "limits": {}},
    });
    let strategy = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": "25%"}});
    let spelled = with_pod(&bare, json!({"dnsPolicy": "ClusterFirst", "containers": [container]}));
    let spelled = with_spec(&spelled, json!({"replicas": 1, "strategy": strategy}));
    assert!(changes(&plan(&two_nodes(&[&running(&bare, &["a"])]), &[spelled]).run.json()).is_empty());
}

#[test]
fn only_new_findings_count() {
    let old = with_pod(&deployment("web", 1, 1), json!({"nodeName": "a"}));
    let cluster = two_nodes(&[&running(&old, &["a"])]);
    let new = with_pod(&old, containers(1, "app:2"));
    assert_eq!(plan(&cluster, std::slice::from_ref(&new)).run.findings(), "");
    assert_contains(&plan(&two_nodes(&[]), std::slice::from_ref(&new)).run.findings(), "node-name-set");
    let files = folder(&[("cluster.yaml", &file(&cluster)), ("web.yaml", &file(&[new]))]);
    assert_eq!(berth(&files, "plan web.yaml --cluster cluster.yaml -o json").findings(), "");
}

#[test]
fn an_object_that_is_written_twice_or_has_a_variable_is_not_played_in_silence() {
    let twice = plan_with("", &two_nodes(&[]), &[], &[deployment("web", 1, 1), deployment("web", 2, 1)]).run;
    assert_eq!(twice.code, 2);
    assert_contains(&twice.out, "Deployment shop/web is also in new/all.yaml, with other content");
    let open =
        plan_with("", &two_nodes(&[]), &[], &[with_spec(&deployment("web", 1, 1), json!({"replicas": "${N}"}))]).run;
    assert_contains(&open.out, "No harm found in what was played.");
    assert_contains(&open.out, "not played, since a value is a variable: Deployment shop/web");
}
