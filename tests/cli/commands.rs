//! The commands other than `validate`, `explain` and `serve`.

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::{ROOT, Run, assert_contains, berth, berth_with, example, folder, in_cluster, items, policy, text};

#[test]
fn mutate_keeps_unchanged_documents_as_written_and_diffs_the_others() {
    let pod =
        "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: ingress}\nspec: {containers: [{name: 'yes'}]}\n";
    let input = format!("# keep me\n{}---\n{pod}", example("web.yaml"));
    let once = in_cluster("mutate -", &input).out;
    assert_contains(&once, "# keep me");
    assert_contains(&once, "pool: edge");
    assert_eq!(in_cluster("mutate -", &once).out, once);

    let diff = in_cluster("mutate - --diff", &input).out;
    assert_contains(&diff, "\n+    pool: edge\n");
    assert!(!diff.contains("Deployment"), "{diff}");
}

/// The example cluster, with pods of a Deployment that is not among the facts on nodes where they should not be.
fn cluster_with_strays() -> String {
    let mut cluster = example("cluster.yaml");
    for (number, namespace, node) in [(1, "shop", "control-1"), (2, "shop", "control-1"), (3, "ingress", "worker-1")] {
        let metadata = json!({
            "name": format!("old-abc-{number}"),
            "namespace": namespace,
            "labels": {"pod-template-hash": "abc"},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "old-abc", "controller": true}],
        });
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}});
        cluster += &format!("---\n{pod}\n");
    }
    cluster
}

#[test]
fn audit_reports_where_pods_really_run_once_per_workload() {
    let run = berth(folder(&[("cluster.yaml", &cluster_with_strays())]), "audit --cluster cluster.yaml -o json");
    assert_eq!(run.findings(), "deny:node-name-bypass warn:control-plane-reachable warn:local-volume-unpinned");
    assert_eq!(run.json()["findings"][1]["object"]["kind"], "Deployment");
    assert_contains(&run.out, "2 pods run on control-1 today");
}

#[test]
fn the_overrides_that_audit_suggests_make_it_pass() {
    let files = folder(&[("cluster.yaml", &cluster_with_strays())]);
    let strict = format!("audit --cluster cluster.yaml --policy {ROOT}/policies/strict.yaml");
    assert_eq!(berth(&files, &strict).code, 1);
    let suggested = berth(&files, &format!("{strict} --suggest-overrides")).out;
    std::fs::write(files.path().join("adoption.yaml"), suggested).unwrap();
    assert_eq!(berth(&files, &format!("{strict} --policy adoption.yaml")).code, 0);
}

#[rstest]
fn a_snapshot_reads_back_as_itself(#[values("json", "yaml")] format: &str) {
    let json = in_cluster("snapshot", "").out;
    assert_contains(&json, "gallery-0");
    assert!(!json.contains("example.com/app"), "a snapshot holds no image");
    let written = in_cluster(&format!("snapshot -o {format}"), "").out;
    assert_eq!(berth_with(ROOT, "snapshot --cluster -", &written).out, json);
}

fn drain(args: &str) -> Run {
    in_cluster(&format!("drain {args} --now 2026-11-12"), "")
}

#[rstest]
#[case::selected_pods("worker-1 --pod-selector app=web", 0, "shop/web-0   9d    evict")]
#[case::nodes_by_label("-l disk=ssd", 1, "use --delete-local-data")]
#[case::data_accepted("worker-1 --delete-local-data --force=false", 0, "would finish")]
#[case::each("--each", 1, "1 of 5 nodes cannot be drained")]
#[case::no_pod("worker-1 --pod-selector app=none", 0, "no pod on worker-1 matches")]
fn drain_plans(#[case] args: &str, #[case] code: i32, #[case] words: &str) {
    let run = drain(args);
    assert_contains(&run.out, words);
    assert_eq!(run.code, code);
}

#[test]
fn drain_each_says_in_json_which_nodes_are_blocked() {
    let plans = drain("--each -o json").json();
    let blocked = items(&plans["nodes"]).iter().filter(|node| node["blocked"] == true);
    assert_eq!(blocked.map(|node| &node["name"]).collect::<Vec<_>>(), ["worker-1"]);
}

#[rstest]
#[case::unknown_node("wroker-1", "did you mean `worker-1`")]
#[case::invalid_selector("worker-1 --pod-selector a=b=c", "invalid --pod-selector")]
#[case::no_node("-l a=b", "no node matches")]
fn drain_refuses(#[case] args: &str, #[case] words: &str) {
    let run = drain(args);
    assert_contains(&run.err, words);
    assert_eq!(run.code, 2);
}

#[test]
fn policy_diff_counts_a_changed_action_on_both_sides() {
    let files = folder(&[
        ("old", &policy("")),
        ("new", &policy("rules: {local-volume-unpinned: deny}")),
        ("cluster.yaml", &example("cluster.yaml")),
    ]);
    let run = berth(&files, "policy diff old new --cluster cluster.yaml -o json");
    let actions = |side: &str| items(&run.json()[side]).iter().map(|row| row["action"].clone()).collect::<Value>();
    assert_eq!(actions("added"), json!(["deny"]));
    assert_eq!(actions("removed"), json!(["warn"]));
    assert_eq!(run.code, 1);
    assert_eq!(berth(&files, "policy diff new old --cluster cluster.yaml").code, 0);
    assert_eq!(berth(&files, "policy diff old new").code, 2);
}

#[test]
fn policy_show_prints_a_valid_policy() {
    let files = folder(&[("merged.yaml", &berth(ROOT, "policy show examples/policy.yaml").out)]);
    let shown = berth(&files, "policy show --policy merged.yaml -o json").json();
    assert_eq!(shown["spec"]["rules"]["no-matching-node"], "deny");
}

#[test]
fn policy_show_names_the_deciding_override() {
    let shown = berth(ROOT, "policy show --policy examples/policy.yaml examples/router.yaml").out;
    assert_contains(&shown, "examples/policy.yaml:17: The routers own");
    assert_contains(&shown, "80, 443 allowed");
}

#[rstest]
#[case::passes("[{name: a, manifest: web.yaml, expect: {deny: [affinity-unsatisfiable]}}]", 0, "1 passed")]
#[case::fails("[{name: a, manifest: web.yaml, expect: {deny: []}}]", 1, "unexpected deny[affinity-unsatisfiable]")]
#[case::no_manifest("[{name: a, expect: {deny: []}}]", 1, "has no object")]
#[case::not_a_manifest("[{name: a, manifest: values.yaml, expect: {deny: []}}]", 1, "has no object")]
#[case::no_expectation("[{name: a, manifest: web.yaml}]", 2, "expects nothing")]
#[case::unknown_rule("[{name: a, manifest: web.yaml, expect: {warn: [nodename-set]}}]", 2, "mean `node-name-set`")]
#[case::no_cases("[]", 2, "no cases")]
fn a_policy_test_cannot_pass_by_testing_nothing(#[case] cases: &str, #[case] code: i32, #[case] words: &str) {
    let test = format!("apiVersion: berth/v1\nkind: PolicyTest\nspec:\n  cases: {cases}\n");
    let files = folder(&[("test.yaml", &test), ("web.yaml", &example("web.yaml")), ("values.yaml", "a: b")]);
    let run = berth(files, "policy test .");
    assert_contains(&(run.out + &run.err), words);
    assert_eq!(run.code, code);
}

#[test]
fn a_folder_without_policy_tests_is_an_error() {
    assert_eq!(berth(folder(&[]), "policy test .").code, 2);
}

#[test]
fn a_link_named_kubectl_berth_is_a_plugin() {
    let files = folder(&[]);
    let link = files.path().join("kubectl-berth");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_berth"), &link).unwrap();
    let help = std::process::Command::new(link).args(["drain", "--help"]).output().unwrap().stdout;
    assert_contains(&String::from_utf8(help).unwrap(), "Usage: kubectl berth drain");
}

#[test]
fn completions_know_the_flags() {
    assert_contains(&berth(ROOT, "completions bash").out, "--pod-selector");
}

#[rstest]
fn the_override_of_a_hint_works_when_pasted(#[values("web", "${APP}", "a[0]*", "a{b,c}")] name: &str) {
    let spec = json!({"containers": [{"name": "a", "ports": [{"containerPort": 22, "hostPort": 22}]}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}).to_string();
    let denied = berth_with(ROOT, "validate - -o json", &pod).json();
    let (_, suggested) = text(&denied["findings"][0]["hint"]).split_once("overrides: ").unwrap();
    let files = folder(&[("policy.yaml", &policy(&format!("overrides: [{suggested}]")))]);
    assert_eq!(berth_with(&files, "validate - --policy policy.yaml", &pod).code, 0);
    assert_eq!(berth_with(&files, "validate - --policy policy.yaml", &pod.replacen(name, "other", 1)).code, 1);
}
