//! Runs what the documentation shows, and holds the CLI and the webhook equal on it.

use base64::Engine;
use serde_json::Value;

use crate::server::{Server, review};
use crate::{ROOT, berth, berth_with, folder, policy};

/// These are refused or dropped before any webhook sees them.
const FILES_ONLY: [&str; 3] = ["selector-invalid", "misplaced-field", "duplicate-key"];

fn rules() -> Vec<Value> {
    berth(ROOT, "rules -o json").json()["rules"].as_array().unwrap().clone()
}

#[test]
fn each_bad_example_fires_its_rule_and_each_good_one_nothing() {
    for rule in rules() {
        let text = |key: &str| rule[key].as_str().unwrap_or_default();
        let files = folder(&[
            ("bad.yaml", text("bad")),
            ("good.yaml", text("good")),
            ("policy", text("examplePolicy")),
            ("cluster", text("exampleCluster")),
        ]);
        let flag =
            |name: &str, key: &str| if text(key).is_empty() { String::new() } else { format!("--{name} {name}") };
        let flags = format!("-o json {} {}", flag("policy", "examplePolicy"), flag("cluster", "exampleCluster"));
        let bad = berth(&files, &format!("validate bad.yaml {flags}")).json();
        let finding = bad["findings"].as_array().unwrap().iter().find(|finding| finding["rule"] == rule["id"]);
        assert!(finding.is_some_and(|found| found["line"].is_u64() && found["hint"] != ""), "{}: {bad}", rule["id"]);
        let good = berth(&files, &format!("validate good.yaml {flags}"));
        assert_eq!((good.code, good.findings()), (0, String::new()), "{}", rule["id"]);
    }
}

#[test]
fn the_cli_and_the_webhook_give_the_same_verdicts_and_patches() {
    let examples = rules().into_iter().filter(|rule| !FILES_ONLY.contains(&rule["id"].as_str().unwrap()));
    let manifests: Vec<String> =
        examples.flat_map(|rule| ["bad", "good"].map(|key| rule[key].as_str().unwrap().to_owned())).collect();
    let mutating = policy(
        "defaultNodeSelector: pool=general, mutations: {avoid-control-plane: true, remove-empty-selector: true, rewrite-deprecated-labels: true}",
    );
    for policy in [policy(""), mutating, std::fs::read_to_string(format!("{ROOT}/policies/strict.yaml")).unwrap()] {
        let (files, flags) = (
            folder(&[("policy.yaml", &policy), ("cluster.yaml", &crate::example("cluster.yaml"))]),
            "--policy policy.yaml --cluster cluster.yaml",
        );
        let (server, mut denials) = (Server::start(files.path(), flags), 0);
        for manifest in &manifests {
            let item = |args: &str| {
                berth_with(&files, &format!("mutate - -o json {args}"), manifest).json()["items"][0].take()
            };
            let mut object = item("");
            if let Some(patch) = server.respond("/mutate", &review(&object))["patch"].as_str() {
                let patch: json_patch::Patch =
                    serde_json::from_slice(&base64::engine::general_purpose::STANDARD.decode(patch).unwrap()).unwrap();
                json_patch::patch(&mut object, &patch).unwrap();
            }
            assert_eq!(object, item(flags));
            assert!(server.respond("/mutate", &review(&object))["patch"].is_null(), "{manifest}");

            let (response, run) = (
                server.respond("/validate", &review(&object)),
                berth_with(&files, &format!("validate - -o json {flags}"), manifest),
            );
            let denied = response["status"]["message"].as_str().unwrap_or_default().lines().map(|line| ("deny", line));
            let warned =
                response["warnings"].as_array().into_iter().flatten().map(|line| ("warn", line.as_str().unwrap()));
            let mut theirs: Vec<String> = denied
                .chain(warned)
                .map(|(action, line)| format!("{action}:{}", &line[1..line.find(']').unwrap()]))
                .collect();
            let mut ours: Vec<String> = run
                .findings()
                .split_whitespace()
                .filter(|found| !found.starts_with("audit"))
                .map(String::from)
                .collect();
            theirs.sort();
            ours.sort();
            assert_eq!((theirs, response["allowed"] == true), (ours, run.code == 0), "{manifest}");
            denials += run.code;
        }
        assert!(denials >= 8);
    }
}

#[test]
fn the_shipped_policies_pass_their_tests_and_their_check() {
    let run = berth(ROOT, "policy test policies examples");
    assert_eq!(run.code, 0, "{}{}", run.out, run.err);
    assert_eq!(berth(ROOT, "policy check policies --fail-on warn").code, 0);
}

#[test]
fn generated_files_are_fresh() {
    for (path, args) in [("docs/rules.md", "rules -o markdown"), ("policies/policy.schema.json", "policy schema")] {
        let committed = std::fs::read_to_string(format!("{ROOT}/{path}")).unwrap();
        assert!(committed == berth(ROOT, args).out, "stale: run `cargo run -- {args} > {path}`");
    }
}

#[test]
fn the_readme_shows_real_output() {
    let run = berth(ROOT, "validate examples/web.yaml");
    let finding = run.out.split("\n\n").next().unwrap();
    assert!(
        run.code == 1 && std::fs::read_to_string(format!("{ROOT}/README.md")).unwrap().contains(finding),
        "{finding}"
    );
}

#[test]
fn explain_agrees_with_a_recording_of_the_real_scheduler() {
    let mut probes = 0;
    for line in include_str!("../scheduler.jsonl").lines() {
        let world: Value = serde_json::from_str(line).unwrap();
        let recorded = world["probes"].as_array().unwrap();
        let pods: String = recorded.iter().map(|probe| probe["pod"].to_string()).collect();
        let files = folder(&[("cluster.json", &world["cluster"].to_string()), ("pods.json", &pods)]);
        let explained = berth(&files, "explain pods.json --cluster cluster.json -o json").json();
        for (probe, answer) in recorded.iter().zip(explained["objects"].as_array().unwrap()) {
            assert_eq!(
                (&answer["feasibleNodes"], &answer["schedulerMessage"]),
                (&probe["feasibleNodes"], &probe["schedulerMessage"])
            );
            probes += 1;
        }
    }
    assert_eq!(probes, 150);
}
