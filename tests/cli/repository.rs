//! Folders as teams keep them.

use serde_json::json;

use crate::{berth, berth_with, example, folder, policy};

const CONFLICT: &str = "deny:affinity-unsatisfiable";

fn namespace(selector: &str) -> String {
    format!(
        "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: shop\n  annotations:\n    openshift.io/node-selector: {selector}\n"
    )
}

fn daemon(name: &str, fields: &str) -> String {
    let spec = format!("{{{fields} containers: [{{image: a, ports: [{{hostPort: 80}}]}}]}}");
    format!(
        "---\n{{apiVersion: apps/v1, kind: DaemonSet, metadata: {{name: {name}}}, spec: {{selector: {{}}, template: {{spec: {spec}}}}}}}\n"
    )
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
        ("chart/values.yaml", "kind: DaemonSet\nnodeSelector: {a: yes}\n"),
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
    let run = berth(&files, "validate . --exclude vendor -o json");
    assert_eq!(
        (run.code, run.findings(), &run.json()["findings"][0]["file"]),
        (1, CONFLICT.into(), &json!("app/web.yaml")),
        "{}",
        run.out
    );
    assert_eq!(run.json()["skippedFiles"], json!({"notManifests": 5, "templates": 2}));
    let chart = berth(&files, "validate chart");
    assert!(chart.code == 2 && chart.out.contains("helm template"));
    assert_eq!(berth(&files, "validate chart --allow-empty").code, 0);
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
    assert!(run.code == 2 && run.findings() == CONFLICT && run.out.contains("limit of 64 MiB"));
}

#[test]
fn kustomize_patches_raise_no_false_alarm_but_keep_their_real_ones() {
    let patch = |fields: &str| {
        format!(
            "apiVersion: apps/v1\nkind: Deployment\nmetadata: {{name: web}}\nspec: {{template: {{spec: {{{fields}}}}}}}\n"
        )
    };
    let files = folder(&[
        ("kustomization.yaml", "patches:\n  - path: ./patches/namespace.yaml\n"),
        ("patches/namespace.yaml", &namespace("null")),
        ("patches/remove.yaml", &patch("nodeSelector: {beta.kubernetes.io/os: null, $patch: replace}")),
        ("patches/tolerate.yaml", &patch("tolerations: [{operator: Exists}], nodeSelector: {only: half}")),
        ("patches/operations.yaml", "- {op: remove, path: /spec/template/spec/nodeSelector}\n"),
        ("patches/wrong.yaml", &patch("nodeSelector: {edge: yes}")),
        ("cluster", &example("cluster.yaml")),
    ]);
    assert_eq!(berth(&files, "validate patches --cluster cluster -o json").findings(), "deny:selector-invalid");
}

#[test]
fn a_manifest_sees_the_nearest_variant_of_its_namespace() {
    let pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p, namespace: shop}\nspec: {nodeSelector: {stage: live}}\n";
    let (live, test) = (namespace("stage=live"), namespace("stage=test"));
    let files = folder(&[
        ("live/ns.yaml", &live),
        ("live/app/pod.yaml", pod),
        ("test/ns.yaml", &test),
        ("test/app/pod.yaml", pod),
        ("base/pod.yaml", pod),
    ]);
    let run = berth(&files, "validate . -o json");
    assert_eq!(
        (run.findings(), &run.json()["findings"][0]["file"]),
        ("deny:selector-conflict".into(), &json!("test/app/pod.yaml"))
    );
}

#[test]
fn daemonsets_conflict_unless_they_are_variants_or_keep_apart() {
    let findings = |text: String| berth_with(".", "validate - -o json", &text).findings();
    let (on_a, on_b) = (daemon("a", "nodeSelector: {pool: a},"), daemon("b", "nodeSelector: {pool: b},"));
    assert_eq!(findings(daemon("a", "") + &on_a), "");
    assert_eq!(findings(on_a.clone() + &on_b), "");
    assert_eq!(findings(on_a + &on_b + &daemon("c", "")), ["warn:host-port-conflict"; 3].join(" "));
}

#[test]
fn a_budget_counts_the_autoscalers_floor() {
    let budget = "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b, namespace: ingress}, spec: {minAvailable: 1, selector: {matchLabels: {app: gateway}}}}\n";
    let scaler = "---\n{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: h, namespace: ingress}, spec: {minReplicas: 2, scaleTargetRef: {kind: Deployment, name: gateway}}}\n";
    assert_eq!(
        berth_with(".", "validate - -o json", &(example("router.yaml") + budget)).findings(),
        "warn:budget-blocks-drain"
    );
    assert_eq!(berth_with(".", "validate - -o json", &(example("router.yaml") + budget + scaler)).findings(), "");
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

#[test]
fn files_saved_in_other_ways_give_the_same_report() {
    let inputs = [
        ("web.yaml", example("web.yaml") + "---\n" + &example("router.yaml")),
        ("policy.yaml", policy("maxAction: warn")),
        ("cluster.yaml", example("cluster.yaml")),
    ];
    let savers: [fn(&str) -> Vec<u8>; 5] = [
        |text| text.into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_be_bytes).collect(),
        |text| text.replace('\n', " \t\r").into(),
        |text| text.trim_end().into(),
    ];
    let reports = savers.map(|save| {
        let files = folder(&[]);
        inputs.iter().for_each(|(name, text)| std::fs::write(files.path().join(name), save(text)).unwrap());
        berth(&files, "validate web.yaml --policy policy.yaml --cluster cluster.yaml -o json").json()
    });
    assert_eq!(reports[0]["summary"]["warn"], 3);
    assert!(reports.iter().all(|report| *report == reports[0]), "{reports:?}");
}
