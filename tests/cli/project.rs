//! `berth.yaml` and `berth init`, as far as they need no tool. `tests/e2e/test_repository.py` has the rest.

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::{assert_contains, berth, example, folder, items, policy};

const CONFLICT: &str = "deny:affinity-unsatisfiable";

fn project(spec: &str) -> String {
    format!("apiVersion: berth/v1\nkind: Project\nspec:\n  {spec}\n")
}

fn pod(name: &str, namespace: &str, fields: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, namespace: {namespace}}}\nspec:\n  \
         containers: [{{name: a, image: a}}]\n  {fields}\n"
    )
}

fn node(pool: &str) -> String {
    format!("{{apiVersion: v1, kind: Node, metadata: {{name: a, labels: {{pool: {pool}}}}}}}")
}

fn read(files: &TempDir, name: &str) -> String {
    fs::read_to_string(files.path().join(name)).unwrap()
}

#[test]
fn it_is_found_above_and_its_paths_are_relative_to_it() {
    let web = example("web.yaml");
    let files = folder(&[
        (".git/HEAD", ""),
        ("berth.yaml", &project("policy: [mild.yaml]\n  exclude: [vendor/**]\n  failOn: warn")),
        ("mild.yaml", &policy("rules: {affinity-unsatisfiable: warn}")),
        ("vendor/web.yaml", &web),
        ("apps/vendor/web.yaml", &web),
        ("docs/README.md", ""),
    ]);
    let docs = files.path().join("docs");
    let run = berth(&docs, "validate -o json");
    assert_eq!((run.code, run.findings().as_str()), (1, "warn:affinity-unsatisfiable"));
    assert_eq!(run.json()["findings"][0]["file"], "../apps/vendor/web.yaml");
    assert_eq!(berth(&docs, "validate --fail-on deny").code, 0);
    assert_eq!(berth(&docs, "validate ../vendor --no-project -o json").findings(), CONFLICT);
}

#[test]
fn a_project_with_a_wrong_version_is_not_passed_over() {
    let files = folder(&[("berth.yaml", "apiVersion: v1\nkind: Project"), ("web.yaml", &example("web.yaml"))]);
    assert_contains(&berth(&files, "validate").err, "invalid project: berth.yaml:1:");
}

#[test]
fn a_cluster_that_gets_nothing_is_warned_of() {
    let spec = "clusters: {prod: {facts: [prod.yaml]}}";
    let files = folder(&[("berth.yaml", &project(spec)), ("prod.yaml", &node("a")), ("a.yaml", &pod("a", "b", ""))]);
    assert_contains(&berth(&files, "validate").err, "nothing is judged against the cluster `prod`");
}

#[test]
fn a_policy_or_a_manifest_of_that_name_is_no_project() {
    assert_eq!(berth(folder(&[("berth.yaml", &example("web.yaml"))]), "validate -o json").findings(), CONFLICT);
    let files = folder(&[("berth.yaml", &policy("")), ("web.yaml", &example("web.yaml"))]);
    assert_eq!(berth(&files, "validate --policy berth.yaml -o json").findings(), CONFLICT);
}

#[rstest]
#[case::a_typo("polcy: []", "4:3: unknown key `polcy`; did you mean `policy`?")]
#[case::a_key_of_a_cluster("facts: []", "it belongs under `spec.clusters.NAME`")]
#[case::a_wrong_type("exclude: vendor", "berth.yaml:4:")]
#[case::a_missing_policy("policy: [gone]", "4:12: `gone` does not exist")]
#[case::an_unknown_layer("policy: ['builtin:openshfit']", "did you mean `openshift`?")]
#[case::a_file_outside("clusters: {a: {facts: [../outside.yaml]}}", "is outside the repository")]
#[case::a_baseline_outside("baseline: ../outside.yaml", "is outside the repository")]
#[case::a_path_that_matches_nothing("clusters: {a: {paths: ['gone/*']}}", "`gone/*` matches nothing")]
#[case::no_chart("charts: [{path: .}]", "is no folder with a Chart.yaml")]
#[case::no_values("charts: [{path: web, values: ['v-{env}.yaml']}]", "matches no file in the repository")]
#[case::values_outside("charts: [{path: web, values: ['../../*.yaml']}]", "matches no file in the repository")]
#[case::a_version("clusters: {a: {kubernetesVersion: new}}", "such as 1.34")]
fn an_error_names_the_line_and_the_cause(#[case] spec: &str, #[case] words: &str) {
    let files = folder(&[
        ("outside.yaml", ""),
        ("repo/.git/HEAD", ""),
        ("repo/berth.yaml", &project(spec)),
        ("repo/web/Chart.yaml", "name: web"),
    ]);
    let run = berth(files.path().join("repo"), "validate");
    assert_eq!(run.code, 2);
    assert_contains(&run.err, "invalid project: berth.yaml:4:");
    assert_contains(&run.err, words);
}

fn two_clusters() -> TempDir {
    let on_spot = pod("web", "shop", "nodeSelector: {pool: spot}");
    let clusters = "clusters:
    prod: {paths: [prod, shared], facts: [facts/prod.yaml], policy: ['builtin:strict']}
    test: {paths: [test, shared], facts: [facts/test.yaml]}";
    folder(&[
        ("berth.yaml", &project(clusters)),
        ("facts/prod.yaml", &node("general")),
        ("facts/test.yaml", &node("spot")),
        ("prod/web.yaml", &on_spot),
        ("test/web.yaml", &on_spot),
        ("other/web.yaml", &on_spot),
        ("shared/old.yaml", &pod("old", "shop", "tolerations: [{key: a, operator: Exist}]")),
    ])
}

#[test]
fn each_file_is_judged_against_its_own_clusters() {
    let report = berth(two_clusters(), "validate -o json").json();
    let describe = |finding: &Value| json!([finding["rule"], finding["file"], finding["environments"]]);
    let findings: Value = items(&report["findings"]).iter().map(describe).collect();
    let expected = json!([
        ["no-matching-node", "prod/web.yaml", ["prod"]],
        ["selector-invalid", "shared/old.yaml", ["prod", "test"]]
    ]);
    assert_eq!(findings, expected);
    assert_eq!(report["findings"][0]["cluster"], "prod");
}

#[test]
fn a_cluster_on_the_command_line_wins() {
    assert_eq!(berth(two_clusters(), "validate prod --cluster facts/test.yaml -o json").findings(), "");
}

#[test]
fn explain_takes_the_cluster_of_its_files() {
    let files = two_clusters();
    assert_eq!(berth(&files, "explain test -o json").json()["objects"][0]["feasibleNodes"], json!(["a"]));
    assert_contains(&berth(&files, "explain test prod").err, "several clusters: `prod` and `test`");
}

#[test]
fn after_init_only_what_is_new_fails() {
    let broken = "apiVersion: v1\nkind: Pod\nspec: [";
    let files = folder(&[
        ("web.yaml", &example("web.yaml")),
        ("broken.yaml", broken),
        ("router.yaml", &pod("router", "openshift-ingress", "hostNetwork: true")),
    ]);
    let report = berth(&files, "init -o json").json();
    assert_eq!(report["written"], json!(["berth.yaml", "berth-baseline.json"]));
    assert_eq!(report["guessed"]["policy"], json!(["builtin:openshift"]));
    assert_eq!(berth(&files, "validate").code, 0);
    assert_eq!(berth(&files, "validate --no-baseline").code, 2);
    assert_eq!(berth(&files, "validate --write-baseline berth-baseline.json").code, 0);

    fs::write(files.path().join("new.yaml"), pod("new", "shop", "nodeSelector: {kubernetes.io/os: Linux}")).unwrap();
    assert_eq!(berth(&files, "validate").code, 1);
    fs::write(files.path().join("broken.yaml"), format!("{broken}\n---\n{broken}")).unwrap();
    assert_eq!(berth(&files, "validate").code, 2);
}

#[test]
fn init_overwrites_nothing() {
    let files = folder(&[("web.yaml", &example("web.yaml")), ("berth-baseline.json", "mine")]);
    assert_contains(&berth(&files, "init").out, "Wrote berth.yaml and berth-baseline-2.json.");
    assert_eq!(berth(&files, "validate").code, 0);

    let written = read(&files, "berth.yaml");
    let again = berth(&files, "init");
    assert_eq!(again.code, 2);
    assert_contains(&again.err, "--write-baseline berth-baseline-2.json");
    assert_eq!((read(&files, "berth.yaml"), read(&files, "berth-baseline.json")), (written, "mine".into()));
}

#[test]
fn init_writes_the_baseline_that_a_project_names() {
    let files = folder(&[("web.yaml", &example("web.yaml")), ("berth.yaml", &project("baseline: known.json"))]);
    assert_eq!(berth(&files, "init -o json").json()["written"], json!(["known.json"]));
    assert_eq!(berth(&files, "validate").code, 0);
}

#[rstest]
#[case::git_crypt("\0GITCRYPT\0\u{1}", "encrypted")]
#[case::ansible_vault("$ANSIBLE_VAULT;1.1;AES256\n6162", "encrypted")]
#[case::sops("apiVersion: ENC[a]\nkind: ENC[b]\nsops: {mac: c}", "encrypted")]
#[case::no_manifest("a: 1\n b: [", "broken")]
fn a_file_that_can_hold_no_manifest_is_named_and_not_fatal(#[case] text: &str, #[case] counted_as: &str) {
    let files = folder(&[("web.yaml", &pod("web", "shop", "")), ("other.yaml", text)]);
    let run = berth(&files, "validate -o json");
    assert_eq!((run.code, &run.json()["skippedFiles"][counted_as]), (0, &json!(1)));
    assert_contains(&berth(&files, "validate").out, ": other.yaml");
}

#[test]
fn a_denial_in_openshifts_namespaces_names_the_layer_that_lifts_it() {
    let files = folder(&[("a.yaml", &pod("a", "openshift-dns", "nodeSelector: {node-role.kubernetes.io/master: ''}"))]);
    assert_contains(&berth(&files, "validate").out, "add `builtin:openshift` to the policy");
    assert_eq!(berth(&files, "validate --policy builtin:openshift -o json").findings(), "");
}

#[test]
fn both_taints_of_the_control_plane_give_one_finding() {
    let tolerations =
        "tolerations: [{key: node-role.kubernetes.io/master}, {key: node-role.kubernetes.io/control-plane}]";
    let files = folder(&[("a.yaml", &pod("a", "shop", tolerations))]);
    let run = berth(&files, "validate -o json");
    assert_eq!(run.findings(), "warn:control-plane-tolerated");
    assert_eq!(items(&run.json()["findings"][0]["related"]).len(), 1);
    berth(&files, "validate --write-baseline known.json");
    assert_eq!(read(&files, "known.json").matches("control-plane-tolerated").count(), 2);
}
