//! The commands other than `validate` and `serve`.

use serde_json::json;

use crate::{ROOT, berth, berth_with, example, folder, policy};

const IN_CLUSTER: &str = "--cluster examples/cluster.yaml";

#[test]
fn mutate_keeps_unchanged_documents_as_written_and_diffs_the_others() {
    let pod =
        "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: ingress}\nspec: {containers: [{name: 'yes'}]}\n";
    let input = format!("# keep me\n{}---\n{pod}", example("web.yaml"));
    let once = berth_with(ROOT, &format!("mutate - {IN_CLUSTER}"), &input).out;
    assert!(once.contains("# keep me") && once.contains("pool: edge"), "{once}");
    assert_eq!(berth_with(ROOT, &format!("mutate - {IN_CLUSTER}"), &once).out, once);
    let diff = berth_with(ROOT, &format!("mutate - --diff {IN_CLUSTER}"), &input).out;
    assert!(diff.contains("\n+    pool: edge\n") && !diff.contains("Deployment"), "{diff}");
}

#[test]
fn explain_names_origins_and_holders() {
    let text = berth(ROOT, &format!("explain examples/router.yaml {IN_CLUSTER}")).out;
    for words in [
        "the namespace's scheduler.alpha.kubernetes.io/node-selector",
        "0/5 nodes are available",
        "443/TCP is held by ingress/router-0",
    ] {
        assert!(text.contains(words), "{text}");
    }
    let own_port = berth(ROOT, &format!("explain pod/router-0 -n ingress -o json {IN_CLUSTER}")).json();
    assert_eq!(own_port["objects"][0]["feasibleNodes"], json!(["edge-1"]));
    assert!(berth(ROOT, &format!("explain pod/router-0 {IN_CLUSTER}")).err.contains("try `-n ingress`"));
    let odd =
        "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {schedulerName: other, resourceClaims: [{name: a}]}}";
    assert_eq!(berth_with(ROOT, &format!("explain - {IN_CLUSTER}"), odd).out.matches("not modelled").count(), 2);
}

#[test]
fn audit_reports_where_pods_really_run_once_per_workload() {
    let stray = |name: &str, namespace: &str, node: &str| {
        let owner = "labels: {pod-template-hash: abc}, ownerReferences: [{apiVersion: apps/v1, kind: ReplicaSet, name: old-abc, controller: true}]";
        format!(
            "---\n{{apiVersion: v1, kind: Pod, metadata: {{name: old-abc-{name}, namespace: {namespace}, {owner}}}, spec: {{nodeName: {node}}}}}\n"
        )
    };
    let pods =
        [stray("1", "shop", "control-1"), stray("2", "shop", "control-1"), stray("3", "ingress", "worker-1")].concat();
    let files = folder(&[("cluster.yaml", &(example("cluster.yaml") + &pods))]);
    let run = berth(&files, "audit --cluster cluster.yaml -o json");
    assert_eq!(run.findings(), "deny:node-name-bypass warn:control-plane-reachable warn:local-volume-unpinned");
    assert_eq!(run.json()["findings"][1]["object"]["kind"], "Deployment");
    assert!(run.out.contains("2 pods run on control-1 today"));

    let strict = format!("audit --cluster cluster.yaml --policy {ROOT}/policies/strict.yaml");
    std::fs::write(files.path().join("adoption.yaml"), berth(&files, &format!("{strict} --suggest-overrides")).out)
        .unwrap();
    assert_eq!((berth(&files, &strict).code, berth(&files, &format!("{strict} --policy adoption.yaml")).code), (1, 0));
}

#[test]
fn a_snapshot_reads_back_as_itself_in_both_formats() {
    let json = berth(ROOT, &format!("snapshot {IN_CLUSTER}")).out;
    assert!(json.contains("gallery-0") && !json.contains("example.com/app"));
    for format in ["json", "yaml"] {
        assert_eq!(
            berth_with(ROOT, "snapshot --cluster -", &berth(ROOT, &format!("snapshot -o {format} {IN_CLUSTER}")).out)
                .out,
            json
        );
    }
}

#[test]
fn an_unreachable_cluster_is_an_error() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let config = json!({"current-context": "c", "clusters": [{"name": "c", "cluster": {"server": format!("http://127.0.0.1:{port}")}}], "users": [{"name": "u", "user": {}}], "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}]});
    let run = berth(folder(&[("config", &config.to_string())]), "audit --live --kubeconfig config");
    assert!(run.code == 2 && run.out.is_empty() && run.err.contains("refused"), "{}", run.err);
}

#[test]
fn drain_lists_matching_pods_and_refuses_bad_input() {
    let drain = |args: &str| berth(ROOT, &format!("drain {args} {IN_CLUSTER} --now 2026-11-12"));
    let web = drain("worker-1 --pod-selector app=web");
    let table: Vec<Vec<&str>> = web.out.lines().take(3).map(|line| line.split_whitespace().take(4).collect()).collect();
    assert_eq!(
        (web.code, table),
        (0, vec![vec!["NAMESPACE", "NAME", "AGE", "OUTCOME"], vec!["shop", "web-0", "9d", "evict"], vec![]])
    );
    assert_eq!(
        ["-l disk=ssd", "worker-1 --delete-local-data --force=false", "--each"].map(|args| drain(args).code),
        [1, 0, 1]
    );
    assert_eq!(
        drain("--each -o json").json()["nodes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|node| node["blocked"] == true)
            .count(),
        1
    );
    assert!(drain("worker-1 --pod-selector app=none").out.contains("no pod on worker-1 matches"));
    for (args, words) in [
        ("wroker-1", "did you mean `worker-1`"),
        ("worker-1 --pod-selector a=b=c", "invalid --pod-selector"),
        ("-l a=b", "no node matches"),
    ] {
        assert!(drain(args).code == 2 && drain(args).err.contains(words), "{args}");
    }
}

#[test]
fn policy_diff_counts_a_changed_action_on_both_sides() {
    let files = folder(&[
        ("old", &policy("")),
        ("new", &policy("rules: {local-volume-unpinned: deny}")),
        ("cluster.yaml", &example("cluster.yaml")),
    ]);
    let run = berth(&files, "policy diff old new --cluster cluster.yaml -o json");
    let actions =
        |side: &str| run.json()[side].as_array().unwrap().iter().map(|row| row["action"].clone()).collect::<Vec<_>>();
    assert_eq!((run.code, actions("added"), actions("removed")), (1, vec![json!("deny")], vec![json!("warn")]));
    assert_eq!(
        ["new old --cluster cluster.yaml", "old new"].map(|args| berth(&files, &format!("policy diff {args}")).code),
        [0, 2]
    );
}

#[test]
fn policy_show_prints_a_valid_policy_and_names_the_deciding_override() {
    let files = folder(&[("merged.yaml", &berth(ROOT, "policy show examples/policy.yaml").out)]);
    assert_eq!(
        berth(&files, "policy show --policy merged.yaml -o json").json()["spec"]["rules"]["no-matching-node"],
        "deny"
    );
    let shown = berth(ROOT, "policy show --policy examples/policy.yaml examples/router.yaml").out;
    assert!(shown.contains("examples/policy.yaml:17: The routers own") && shown.contains("80, 443 allowed"), "{shown}");
}

#[test]
fn a_policy_test_cannot_pass_by_testing_nothing() {
    for (cases, code, words) in [
        ("[{name: a, manifest: web.yaml, expect: {deny: [affinity-unsatisfiable]}}]", 0, "1 passed"),
        ("[{name: a, manifest: web.yaml, expect: {deny: []}}]", 1, "unexpected deny[affinity-unsatisfiable]"),
        ("[{name: a, expect: {deny: []}}]", 1, "has no object"),
        ("[{name: a, manifest: values.yaml, expect: {deny: []}}]", 1, "has no object"),
        ("[{name: a, manifest: web.yaml}]", 2, "expects nothing"),
        ("[{name: a, manifest: web.yaml, expect: {warn: [nodename-set]}}]", 2, "did you mean `node-name-set`"),
        ("[]", 2, "no cases"),
    ] {
        let test = format!("apiVersion: berth/v1\nkind: PolicyTest\nspec: {{cases: {cases}}}\n");
        let run = berth(
            folder(&[("test.yaml", &test), ("web.yaml", &example("web.yaml")), ("values.yaml", "a: b")]),
            "policy test .",
        );
        assert!(run.code == code && (run.out.clone() + &run.err).contains(words), "{cases}: {}{}", run.out, run.err);
    }
    assert_eq!(berth(folder(&[]), "policy test .").code, 2);
}

#[test]
fn a_link_named_kubectl_berth_is_a_plugin() {
    let files = folder(&[]);
    let link = files.path().join("kubectl-berth");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_berth"), &link).unwrap();
    let help = std::process::Command::new(link).args(["drain", "--help"]).output().unwrap().stdout;
    assert!(String::from_utf8(help).unwrap().contains("Usage: kubectl berth drain"));
    assert!(berth(ROOT, "completions bash").out.contains("--pod-selector"));
}
