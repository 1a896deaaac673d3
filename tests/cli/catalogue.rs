//! Runs what the documentation shows, and holds the CLI and the webhook equal on it.

use base64::Engine;
use rstest::rstest;
use serde_json::Value;

use crate::support::server::{Server, review};
use crate::support::{
    ROOT, assert_contains, berth, berth_with, command, example, folder, items, policy, read, run, text,
};

/// The first three are refused or dropped before any webhook sees them. The last has its claim beside it in the file.
const FILES_ONLY: [&str; 4] = ["selector-invalid", "misplaced-field", "duplicate-key", "claim-exclusive"];
const MUTATING: &str = "defaultNodeSelector: pool=general, \
    mutations: {avoid-control-plane: true, remove-empty-selector: true, rewrite-deprecated-labels: true}";

/// Those whose examples are manifests. `tests/e2e/test_render.py` runs the ones that need Helm.
fn rules() -> Vec<Value> {
    let mut rules = items(&berth(ROOT, "rules -o json").json()["rules"]).to_vec();
    rules.retain(|rule| rule["renderOnly"] == false && rule["admissionOnly"] == false);
    rules
}

#[test]
fn each_bad_example_fires_its_rule_and_each_good_one_nothing() {
    for rule in rules() {
        let id = text(&rule["id"]);
        let mut files = vec![("bad.yaml", text(&rule["bad"])), ("good.yaml", text(&rule["good"]))];
        let mut flags = String::from("-o json");
        for (flag, key) in [("policy", "examplePolicy"), ("cluster", "exampleCluster")] {
            if !rule[key].is_null() {
                files.push((flag, text(&rule[key])));
                flags += &format!(" --{flag} {flag}");
            }
        }
        let files = folder(&files);
        let is_for_audit = rule["auditOnly"] == true;
        let command = if is_for_audit { "audit --cluster" } else { "validate" };

        let bad = berth(&files, &format!("{command} bad.yaml {flags}")).json();
        let finding = items(&bad["findings"]).iter().find(|finding| finding["rule"] == id);
        let finding = finding.unwrap_or_else(|| panic!("{id} does not fire: {bad}"));
        assert!(is_for_audit || finding["line"].is_u64(), "{id} names no line");
        assert_ne!(finding["hint"], "", "{id} gives no hint");
        if rule["examplePolicy"].is_null() {
            assert_eq!(finding["action"], rule["default"], "{id}");
        }

        let good = berth(&files, &format!("{command} good.yaml {flags}"));
        // The example cluster has a finding of its own.
        let expected = if is_for_audit { berth(&files, &format!("audit {flags}")).findings() } else { String::new() };
        assert_eq!(good.findings(), expected, "{id}");
        assert_eq!(good.code, 0, "{id}");
    }
}

/// The object as the API server has it after `/mutate`.
fn mutated_by(server: &Server, mut object: Value) -> Value {
    if let Some(patch) = server.respond("/mutate", &review(&object))["patch"].as_str() {
        let patch = base64::engine::general_purpose::STANDARD.decode(patch).unwrap();
        json_patch::patch(&mut object, &serde_json::from_slice::<json_patch::Patch>(&patch).unwrap()).unwrap();
    }
    object
}

/// Sorted, and without the audit findings, which a response does not list.
fn shown(verdicts: &str) -> Vec<&str> {
    let mut shown: Vec<&str> = verdicts.split_whitespace().filter(|verdict| !verdict.starts_with("audit:")).collect();
    shown.sort_unstable();
    shown
}

#[rstest]
#[case::default(policy(""))]
#[case::mutating(policy(MUTATING))]
#[case::strict(read("policies/strict.yaml"))]
fn the_cli_and_the_webhook_give_the_same_verdicts_and_patches(#[case] policy: String) {
    let cluster = example("cluster.yaml");
    let files = [("policy.yaml", policy.as_str()), ("cluster.yaml", cluster.as_str())];
    let flags = "--policy policy.yaml --cluster cluster.yaml";
    let server = Server::start(&files, flags);
    let files = folder(&files);
    let mut denials = 0;
    for rule in rules().iter().filter(|rule| !FILES_ONLY.contains(&text(&rule["id"])) && rule["auditOnly"] == false) {
        for manifest in [text(&rule["bad"]), text(&rule["good"])] {
            let mutate = |flags: &str| {
                berth_with(&files, &format!("mutate - -o json {flags}"), manifest).json()["items"][0].take()
            };
            let object = mutated_by(&server, mutate(""));
            assert_eq!(object, mutate(flags));
            assert_eq!(server.respond("/mutate", &review(&object))["patch"], Value::Null, "{manifest}");

            let of_webhook = server.verdicts(&review(&object));
            let run = berth_with(&files, &format!("validate - -o json {flags}"), manifest);
            let of_file = run.findings();
            let mut expected = shown(&of_file);
            // A file keeps its warning, since Berth may not be there to steer its pod.
            if object.to_string().contains(r#""node-role.kubernetes.io/control-plane","operator":"DoesNotExist""#) {
                expected.retain(|verdict| *verdict != "warn:control-plane-tolerated");
            }
            // At admission, a budget's workload may come next.
            expected.retain(|verdict| *verdict != "warn:budget-no-effect");
            assert_eq!(shown(&of_webhook), expected, "{manifest}");
            assert_eq!(run.code, i32::from(of_webhook.contains("deny:")), "{manifest}");
            denials += run.code;
        }
    }
    assert!(denials >= 8, "only {denials} examples were denied");
}

#[test]
fn the_shipped_policies_pass_their_tests_and_their_check() {
    let run = berth(ROOT, "policy test policies examples");
    assert_eq!(run.code, 0, "{}{}", run.out, run.err);
    assert_eq!(berth(ROOT, "policy check policies --fail-on warn").code, 0);
}

#[rstest]
#[case::rules("docs/rules.md", "rules -o markdown")]
#[case::schema("policies/policy.schema.json", "policy schema")]
#[case::project_schema("policies/project.schema.json", "init --schema")]
fn a_generated_file_is_fresh(#[case] path: &str, #[case] args: &str) {
    assert!(read(path) == berth(ROOT, args).out, "stale: run `cargo run -- {args} > {path}`");
}

/// A packaged chart can read only its own files.
#[rstest]
#[case::schema("policies/policy.schema.json", "policy.schema.json")]
#[case::alerts("deploy/monitoring/alerts.yaml", "alerts.yaml")]
#[case::monitor_alerts("deploy/monitoring/monitor-alerts.yaml", "monitor-alerts.yaml")]
#[case::monitor_dashboard("deploy/monitoring/monitor-dashboard.json", "monitor-dashboard.json")]
fn the_charts_copy_is_fresh(#[case] original: &str, #[case] name: &str) {
    let copy = format!("deploy/chart/files/{name}");
    assert!(read(original) == read(&copy), "stale: run `cp {original} {copy}`");
}

#[test]
fn the_chart_and_the_base_name_this_version() {
    let version = env!("CARGO_PKG_VERSION");
    assert_contains(&read("deploy/chart/Chart.yaml"), &format!("version: {version}\nappVersion: {version}\n"));
    assert_contains(&read("deploy/base/deployment.yaml"), &format!("image: berth:{version}\n"));
    assert_contains(&read("docs/install.md"), &format!("$IMAGE:{version}"));
}

/// Each is taken at 110 columns. One that ends in `...` shows only the start.
#[rstest]
fn the_manual_shows_real_output(
    #[values(
        "README.md",
        "docs/custom-rules.md",
        "docs/plan.md",
        "docs/drain.md",
        "docs/explain.md",
        "docs/groups.md",
        "docs/pools.md"
    )]
    page: &str,
) {
    let page = read(page);
    let blocks: Vec<&str> = page.split("```console\n$ berth ").skip(1).collect();
    assert!(!blocks.is_empty());
    for block in blocks {
        let (args, shown) = block.split("```").next().unwrap().split_once('\n').unwrap();
        let real = run(command(ROOT, args).env("COLUMNS", "110"), "").out;
        let is_true = shown.strip_suffix("...\n").map_or(real == shown, |start| real.starts_with(start));
        assert!(is_true, "stale: `berth {args}` prints\n{real}");
    }
}

#[rstest]
fn explain_agrees_with_a_recording_of_the_real_scheduler(
    #[values("full", "storage", "admitted", "devices")] tier: &str,
) {
    let mut probes = 0;
    for line in read(&format!("tests/recordings/{tier}.jsonl")).lines() {
        let world: Value = serde_json::from_str(line).unwrap();
        let recorded = items(&world["probes"]);
        let pods: String = recorded.iter().map(|probe| probe["pod"].to_string()).collect();
        let files = folder(&[("cluster.json", &world["cluster"].to_string()), ("pods.json", &pods)]);
        let explained = berth(&files, "explain pods.json --cluster cluster.json -o json").json();
        for (probe, answer) in recorded.iter().zip(items(&explained["objects"])) {
            assert_eq!(answer["feasibleNodes"], probe["feasibleNodes"], "{}", probe["pod"]);
            assert_eq!(answer["schedulerMessage"], probe["schedulerMessage"], "{}", probe["pod"]);
            probes += 1;
        }
    }
    assert_eq!(probes, 150);
}
