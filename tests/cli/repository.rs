//! Folders as teams keep them.

use std::fs::{Permissions, set_permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::{assert_contains, berth, berth_with, example, folder, policy, wait_until};

const CONFLICT: &str = "deny:affinity-unsatisfiable";

fn namespace(selector: &str) -> String {
    let head = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n  annotations:\n";
    format!("{head}    openshift.io/node-selector: {selector}\n")
}

/// A DaemonSet on port 80, in this pool or anywhere.
fn daemon(name: &str, pool: Option<&str>) -> String {
    let selector = pool.map(|pool| json!({"pool": pool}));
    let pod = json!({"nodeSelector": selector, "containers": [{"image": "a", "ports": [{"hostPort": 80}]}]});
    let spec = json!({"selector": {}, "template": {"spec": pod}});
    json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": {"name": name}, "spec": spec}).to_string()
}

fn findings_in(documents: &[&str]) -> String {
    berth_with(".", "validate - -o json", &documents.join("\n---\n")).findings()
}

#[test]
fn what_is_not_a_manifest_is_skipped_and_counted() {
    let web = example("web.yaml");
    let files = folder(&[
        ("app/web.yaml", &web),
        (
            "app/kustomization.yaml",
            "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\nresources: [web.yaml]\n",
        ),
        ("chart/Chart.yaml", "apiVersion: v2\nname: chart\n"),
        ("chart/values.yaml", "kind: DaemonSet\nnodeSelector: {a: b}\n"),
        ("chart/templates/pod.yaml", "apiVersion: v1\nkind: Pod\nspec: {nodeName: '{{ .Values.node }}'}\n"),
        ("ansible/pod.yml", "apiVersion: v1\nkind: Pod\nmetadata:\n  name: {{ name }}\n"),
        (".github/workflows/ci.yml", "on: push\njobs: {a: {steps: [{run: 'echo ${{ a }}'}]}}\n"),
        ("tsconfig.json", "{\n  // a comment\n  \"a\": [1,],,\n}"),
        (".gitignore", "built/\n"),
        ("built/web.yaml", &web),
        ("vendor/x/web.yaml", &web),
    ]);
    std::os::unix::fs::symlink("..", files.path().join("app/loop")).unwrap();
    std::os::unix::fs::symlink("self", files.path().join("self")).unwrap();
    let run = berth(&files, "validate . --no-render --exclude vendor -o json");
    assert_eq!(run.findings(), CONFLICT);
    assert_eq!(run.json()["findings"][0]["file"], "app/web.yaml");
    assert_eq!(run.code, 1);
    assert_eq!(run.json()["skippedFiles"], json!({"notManifests": 3, "templates": 2, "encrypted": 0, "broken": 0}));
    std::fs::remove_file(files.path().join("chart/values.yaml")).unwrap();
    let chart = berth(&files, "validate chart --no-render");
    assert_contains(&chart.out, "nothing was built: --no-render runs no tool");
    assert_eq!(chart.code, 2);
    assert_contains(&berth(&files, "validate chart/templates").out, "pass its folder");
    assert_eq!(berth(&files, "validate chart --no-render --allow-empty").code, 0);
}

#[test]
fn an_unreadable_file_is_reported_with_its_line_and_hides_no_finding() {
    let files = folder(&[
        ("a.yaml", "apiVersion: v1\nkind: Pod\nmetadata: {annotations: {a: '{{ b }}'}}\nspec:\n  a: 1\n   b: 2\n"),
        ("b.yaml", "apiVersion: apps/v1\nkind: Deployment\nspec:\n  replicas: '3'\n"),
        ("c.yaml", &example("web.yaml")),
        ("cased.yaml", "apiVersion: apps/v1\nkind: deployment\n"),
    ]);
    std::fs::File::create(files.path().join("d.yaml")).unwrap().set_len(65 << 20).unwrap();
    let run = berth(&files, "validate . missing.yaml -o json");
    let errors: Vec<_> =
        run.json()["errors"].as_array().unwrap().iter().map(|error| json!([error["file"], error["line"]])).collect();
    assert_eq!(
        json!(errors),
        json!([["a.yaml", 6], ["b.yaml", 4], ["cased.yaml", 1], ["d.yaml", null], ["missing.yaml", null]])
    );
    assert_contains(&run.out, "limit of 64 MiB");
    assert_eq!(run.findings(), CONFLICT);
    assert_eq!(run.code, 2);
}

#[test]
fn kustomize_patches_raise_no_false_alarm_but_keep_their_real_ones() {
    let patch = |fields: &str| {
        let head = "apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\n";
        [head, "spec: {template: {spec: {", fields, "}}}\n"].concat()
    };
    let files = folder(&[
        ("kustomization.yaml", "patches:\n  - path: ./patches/namespace.yaml\n"),
        ("patches/namespace.yaml", &namespace("null")),
        ("patches/remove.yaml", &patch("nodeSelector: {beta.kubernetes.io/os: null, $patch: replace}")),
        ("patches/tolerate.yaml", &patch("tolerations: [{operator: Exists}], nodeSelector: {pool: gpu}")),
        ("patches/tainted.yaml", &patch("nodeSelector: {pool: gpu}")),
        ("patches/typo.yaml", &patch("nodeSelector: {pol: gpu}")),
        ("patches/operations.yaml", "- {op: remove, path: /spec/template/spec/nodeSelector}\n"),
        ("patches/wrong.yaml", &patch("nodeSelector: {edge: yes}")),
        ("cluster", &example("cluster.yaml")),
    ]);
    assert_eq!(
        berth(&files, "validate patches --cluster cluster -o json").findings(),
        "warn:no-matching-node deny:selector-invalid"
    );
}

#[rstest]
#[case::none("resources: [web.yaml]", "warn:separation-no-effect")]
#[case::labels("labels: [{pairs: {app: web}, includeTemplates: true}]", "")]
#[case::common_labels("commonLabels: {app: web}", "")]
fn a_spread_may_select_the_labels_of_a_kustomization(#[case] kustomization: &str, #[case] expected: &str) {
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {topologySpreadConstraints: [
        {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway,
         labelSelector: {matchLabels: {app: web}}}]}}";
    let files = folder(&[("kustomization.yaml", kustomization), ("web.yaml", pod)]);
    assert_eq!(berth(&files, "validate . -o json").findings(), expected);
}

#[test]
fn a_manifest_sees_the_nearest_variant_of_its_namespace() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: shop}\nspec: {nodeSelector: {stage: live}}\n";
    let live = namespace("stage=live");
    let test = namespace("stage=test");
    let files = folder(&[
        ("live/ns.yaml", &live),
        ("live/app/pod.yaml", pod),
        ("test/ns.yaml", &test),
        ("test/app/pod.yaml", pod),
        ("base/pod.yaml", pod),
    ]);
    let run = berth(&files, "validate . -o json");
    assert_eq!(run.findings(), "deny:selector-conflict");
    assert_eq!(run.json()["findings"][0]["file"], "test/app/pod.yaml");
}

#[test]
fn daemonsets_conflict_unless_they_are_variants_or_keep_apart() {
    let on_a = daemon("a", Some("a"));
    let on_b = daemon("b", Some("b"));
    assert_eq!(findings_in(&[&daemon("a", None), &on_a]), "");
    assert_eq!(findings_in(&[&on_a, &on_b]), "");
    assert_eq!(findings_in(&[&on_a, &on_b, &daemon("c", None)]), ["warn:host-port-conflict"; 3].join(" "));
}

#[test]
fn a_budget_counts_the_autoscalers_floor() {
    let router = example("router.yaml");
    let budget = "{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b, namespace: ingress},
        spec: {minAvailable: 1, selector: {matchLabels: {app: gateway}}}}";
    let scaler = "{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h, namespace: ingress},
        spec: {minReplicas: 2, scaleTargetRef: {kind: Deployment, name: gateway}}}";
    assert_eq!(findings_in(&[&router, budget]), "warn:budget-blocks-drain");
    assert_eq!(findings_in(&[&router, budget, scaler]), "");
}

#[test]
fn a_mistyped_selector_is_no_read_error_even_where_its_rule_is_ignored() {
    let files = folder(&[
        ("pod.yaml", "{apiVersion: v1, kind: Pod, spec: {nodeSelector: {edge: yes}}}"),
        ("policy", &policy("rules: {selector-invalid: ignore}")),
    ]);
    assert_eq!(berth(&files, "validate pod.yaml").code, 1);
    assert_eq!(berth(&files, "validate pod.yaml --policy policy").code, 0);
}

#[test]
fn findings_in_helm_output_name_the_template() {
    let rendered = format!(
        "---\n# Source: shop/templates/a.yaml\n{}---\n# Source: shop/templates/web.yaml\n{}",
        example("router.yaml"),
        example("web.yaml")
    );
    assert!(berth_with(".", "validate -", &rendered).out.contains("from shop/templates/web.yaml"));
}

/// The report on a manifest, a policy and a cluster that were all saved so.
fn report_on_files(save: fn(&str) -> Vec<u8>) -> Value {
    let inputs = [
        ("web.yaml", example("web.yaml") + "---\n" + &example("router.yaml")),
        ("policy.yaml", policy("maxAction: warn")),
        ("cluster.yaml", example("cluster.yaml")),
    ];
    let files = folder(&[]);
    for (name, text) in inputs {
        std::fs::write(files.path().join(name), save(&text)).unwrap();
    }
    berth(&files, "validate web.yaml --policy policy.yaml --cluster cluster.yaml -o json").json()
}

#[rstest]
#[case::on_windows(|text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n")).into())]
#[case::as_utf16(|text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect())]
#[case::with_bare_carriage_returns(|text: &str| text.replace('\n', " \t\r").into())]
#[case::without_a_last_line_break(|text: &str| text.trim_end().into())]
fn files_saved_in_other_ways_give_the_same_report(#[case] save: fn(&str) -> Vec<u8>) {
    let clean = report_on_files(|text| text.into());
    assert_eq!(clean["summary"]["warn"], 3);
    assert_eq!(report_on_files(save), clean);
}

const ON_SSH: &str = r#"{"apiVersion": "v1", "kind": "Pod", "spec": {"containers": [{"ports": [{"hostPort": 22}]}]}}"#;

#[rstest]
#[case::on_the_same_line(concat!(
    r#"{"apiVersion": "v1", "kind": "List", "items": [POD, {"apiVersion": "apps/v1", "kind": "Deployment", "#,
    r#""metadata": {"annotations": {"a": "{{ $labels.x }}"}}, "spec": {"selector": {}, "replicas": "3"}}]}"#
))]
#[case::in_a_block_on_the_line_before(concat!(
    "POD\n---\napiVersion: apps/v1\nkind: Deployment\n",
    "metadata:\n  annotations:\n    a: |\n      {{ $labels.x }}\nspec: {selector: {}, replicas: '3'}\n"
))]
fn braces_in_a_string_hide_neither_an_error_nor_a_finding(#[case] text: &str) {
    let run = berth(folder(&[("a.yaml", &text.replace("POD", ON_SSH))]), "validate . -o json");
    assert_eq!((run.code, run.findings().as_str()), (2, "deny:host-port-forbidden"));
}

#[rstest]
fn an_action_that_is_at_fault_makes_a_template(
    #[values("{{ .n }}", "'{{ .n }}'", r#""{{ .n | default "1" }}""#, "n-{{ .n }}", "{% n %}")] value: &str,
) {
    let text = format!("apiVersion: apps/v1\nkind: Deployment\nspec:\n  selector: {{}}\n  replicas: {value}\n");
    let run = berth(folder(&[("a.yaml", &text)]), "validate . -o json --allow-empty");
    assert_eq!(run.json()["skippedFiles"]["templates"], 1);
}

#[test]
fn a_folder_that_cannot_be_searched_is_an_error() {
    let files = folder(&[("k8s/ok.yaml", &namespace("a=b")), ("k8s/shop/prod/web.yaml", ON_SSH)]);
    let set_mode =
        |path: &str, mode: u32| set_permissions(files.path().join(path), Permissions::from_mode(mode)).unwrap();
    // No mode stops root, and another user may not get to the binary where it was built.
    std::fs::copy(env!("CARGO_BIN_EXE_berth"), files.path().join("berth")).unwrap();
    let mut command = Command::new(files.path().join("berth"));
    if files.path().metadata().unwrap().uid() == 0 {
        command.uid(65_534);
    }
    set_mode(".", 0o755);
    set_mode("k8s/shop", 0o444);
    command.current_dir(&files).args(["validate", "k8s"]);
    // Another test's child may hold the copy open for a moment, between its fork and its exec.
    let mut output = None;
    wait_until("the copy runs", || {
        output = command.output().ok();
        output.is_some()
    });
    set_mode("k8s/shop", 0o755);
    let output = output.unwrap();
    assert_contains(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()), "k8s/shop/prod");
    assert_eq!(output.status.code(), Some(2));
}

#[rstest]
fn what_is_written_has_no_raw_control_or_bidirectional_character(
    #[values("snapshot --cluster a.json", "snapshot --cluster a.json -o yaml", "mutate a.json")] args: &str,
) {
    let volume = |name: &str, path: &str| {
        let spec = json!({"hostPath": {"path": path}});
        json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": spec})
    };
    let items = [volume("a", "/a"), volume("b", "/\u{9b}2J\u{202e}\u{85}\u{2028}"), volume("c", "/c")];
    let files = folder(&[("a.json", &json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())]);
    let written = berth(&files, args).out;
    assert!(written.is_ascii(), "{written}");
    let read_back = berth(folder(&[("b.yaml", &written)]), "snapshot --cluster b.yaml");
    assert_eq!(read_back.json(), berth(&files, "snapshot --cluster a.json").json());
}

const APPLICATION: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: web}
spec:
  source:
    helm:
      values: |
        replicas: 2

        nodeSelector:
          kubernetes.io/arch: x86_64
";

#[test]
fn a_finding_in_values_as_text_has_its_own_line() {
    let finding = berth_with(".", "validate - -o json", APPLICATION).json()["findings"][0].take();
    assert_eq!((&finding["line"], &finding["column"]), (&json!(11), &json!(11)));
    assert_eq!(finding["object"]["kind"], "Application");
}

#[test]
fn custom_resources_without_placement_fields_are_counted_as_not_judged() {
    let empty = APPLICATION.replace("nodeSelector", "labels");
    let input = [APPLICATION, &empty, &empty, "{apiVersion: networking.k8s.io/v1, kind: Ingress}"].join("---\n");
    let expected = json!([{"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "count": 2}]);
    assert_eq!(berth_with(".", "validate - -o json", &input).json()["unjudged"], expected);
    let text = berth_with(".", "validate - --verbose", &input).out;
    assert_contains(&text, "4 objects: 1 warning; 2 without placement fields");
    assert_contains(&text, "Application (2)");
}

#[test]
fn placement_fields_in_too_many_places_are_refused() {
    let groups = vec![json!({"nodeSelector": {"a": "b"}}); 1_001];
    let run = berth_with(".", "validate -", &json!({"apiVersion": "a.io/v1", "kind": "A", "spec": groups}).to_string());
    assert_contains(&run.out, "limit of 1000 places");
    assert_eq!(run.code, 2);
}

#[test]
fn the_objects_of_a_template_are_judged_but_not_printed_apart() {
    let template = format!("apiVersion: template.openshift.io/v1\nkind: Template\nobjects:\n- {ON_SSH}\n");
    let run = berth_with(".", "validate - -o json", &template);
    assert_eq!((run.findings().as_str(), &run.json()["findings"][0]["line"]), ("deny:host-port-forbidden", &json!(4)));
    assert_eq!(berth_with(".", "mutate -", &template).out, format!("---\n{template}"));
}
