//! What people read: each command's text at two widths, and its colour.

use rstest::rstest;
use tempfile::TempDir;

use crate::support::{Run, assert_contains, command, example, folder, policy, read, run, shop};

const MANIFESTS: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, namespace: shop}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      nodeSelector:
        workload: genral
      containers: [{name: web, image: web}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ssh, namespace: shop}
spec:
  replicas: 14
  selector: {matchLabels: {app: ssh}}
  template:
    metadata: {labels: {app: ssh}}
    spec:
      containers:
        - name: sshd
          image: sshd
          ports: [{containerPort: 22, hostPort: 22}]
";

fn files() -> TempDir {
    folder(&[
        ("cluster.json", &shop::cluster()),
        ("app.yaml", MANIFESTS),
        ("empty.yaml", &policy("")),
        ("strict.yaml", &read("policies/strict.yaml")),
        ("default.yaml", &policy("defaultNodeSelector: kubernetes.io/os=linux, rules: {host-port-capacity: deny}")),
        (
            "expired.yaml",
            &policy("overrides: [{reason: a trial, expires: 2026-01-01, match: {}, rules: {node-name-set: ignore}}]"),
        ),
        ("policy.yaml", &example("policy.yaml")),
        ("policy-test.yaml", &example("policy-test.yaml")),
        ("router.yaml", &example("router.yaml")),
        ("cluster.yaml", &example("cluster.yaml")),
    ])
}

fn with_environment(args: &str, variables: &[(&str, &str)]) -> Run {
    let files = files();
    let facts = if args.starts_with("rules") || args.contains("policy test") { "" } else { "--cluster cluster.json" };
    let now = if args.starts_with("rules") { "" } else { "--now 2026-12-01" };
    let mut command = command(&files, &format!("{args} {facts} {now}"));
    command.env_remove("COLUMNS").env_remove("NO_COLOR").envs(variables.iter().copied());
    run(&mut command, "")
}

fn widest(text: &str) -> usize {
    text.lines().map(|line| line.chars().count()).max().unwrap()
}

/// Holds a report to its width, and to its snapshot in `reports/`.
pub fn assert_report(name: &str, width: usize, text: &str) {
    assert!(widest(text) <= width, "{text}");
    insta::with_settings!({snapshot_path => "reports", prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(format!("{name}-{width}"), text);
    });
}

#[rstest]
#[case("validate", "validate app.yaml")]
#[case("audit", "audit")]
#[case("explain", "explain deploy/ranker -n search")]
#[case("explain-files", "explain app.yaml")]
#[case("explain-pending", "explain --pending -A")]
#[case("drain", "drain general-a1 --ignore-daemonsets")]
#[case("drain-each", "drain --each --delete-emptydir-data")]
#[case("what-if", "what-if general-a1 node/general-a2 --lose")]
#[case("what-if-taint", "what-if -l topology.kubernetes.io/zone=eu-west-1a --taint team:NoSchedule")]
#[case("what-if-each", "what-if --lose-each topology.kubernetes.io/zone")]
#[case("mutate", "mutate app.yaml --diff --policy default.yaml")]
#[case("policy-check", "policy check expired.yaml")]
#[case("policy-show", "policy show app.yaml --policy default.yaml")]
#[case("policy-test", "policy test policy-test.yaml")]
#[case("policy-diff", "policy diff empty.yaml strict.yaml")]
#[case("rule", "rules node-name-set")]
fn fits_its_width_and_has_colour(#[case] name: &str, #[case] args: &str) {
    for width in [80, 140] {
        let shown = with_environment(args, &[("COLUMNS", &width.to_string())]);
        assert!(shown.code < 2, "{}{}", shown.out, shown.err);
        assert_report(name, width, &shown.out);
    }
    let piped = with_environment(args, &[]).out;
    assert!(widest(&piped) <= 120 && !piped.contains('\x1b'), "{piped}");
    assert_contains(&with_environment(args, &[("CLICOLOR_FORCE", "1")]).out, "\x1b[");
    assert_eq!(with_environment(args, &[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).out, piped);
}

#[rstest]
fn the_long_ones_fit_too(#[values("rules", "audit -v", "explain --pending -v", "drain general-a1 -v")] args: &str) {
    assert!(widest(&with_environment(args, &[("COLUMNS", "80")]).out) <= 80);
}

#[test]
fn ten_pending_workloads_take_one_screen_and_the_detail_is_one_flag_away() {
    let brief = with_environment("explain --pending", &[]).out;
    assert!(brief.starts_with("10 workloads are short of pods") && brief.lines().count() <= 45, "{brief}");
    assert!(with_environment("explain --pending", &[("COLUMNS", "80")]).out.lines().count() <= 45);
    assert!(!brief.contains("nodes are available"), "{brief}");
    assert_eq!(with_environment("explain --pending --verbose", &[]).out.matches("nodes are available").count(), 10);
}

#[test]
fn daemon_set_pods_are_a_count_unless_asked_for() {
    let brief = with_environment("drain general-a1", &[]).out;
    assert!(brief.contains("4 DaemonSet pods") && !brief.contains("monitoring/logs-0"), "{brief}");
    assert_contains(&with_environment("drain general-a1 -v", &[]).out, "monitoring/logs-0");
}

#[rstest]
#[case("audit -n shop -A", "audit")]
#[case("what-if -l workload=general --lose", "what-if --nodes workload=general --lose")]
#[case("what-if node/general-a1 --lose", "what-if general-a1 --lose")]
#[case("explain deploy/ranker -A", "explain deploy/ranker -n search")]
fn these_mean_the_same(#[case] one: &str, #[case] other: &str) {
    let (one, other) = (with_environment(one, &[]), with_environment(other, &[]));
    assert!(one.code < 2, "{}", one.err);
    assert_eq!((one.code, one.out), (other.code, other.out));
}

#[rstest]
fn a_mistyped_namespace_is_an_error(
    #[values("audit", "explain --pending", "what-if general-a1 --lose", "policy diff empty.yaml strict.yaml")]
    args: &str,
) {
    let shown = with_environment(&format!("{args} -n shpo"), &[]);
    assert_eq!((shown.code, shown.out.as_str()), (2, ""));
    assert_contains(&shown.err, "`shop`");
}

#[test]
fn so_is_an_empty_one_as_from_an_unset_variable() {
    let shown = with_environment("audit --namespace=", &[]);
    assert_eq!((shown.code, shown.out.as_str()), (2, ""));
    assert_contains(&shown.err, "unknown namespace");
}

#[test]
fn a_workloads_patch_is_apart_from_that_of_its_pods() {
    let json = with_environment("mutate app.yaml --diff --policy default.yaml -o json", &[]).json();
    assert_eq!(json["patches"], serde_json::json!([]));
    assert_eq!(json["podPatches"][0]["field"], "spec.template.spec");
    assert_contains(&json["podPatches"][0]["patch"].to_string(), "/spec/nodeSelector");
}
