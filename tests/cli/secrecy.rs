//! A marker in a field that Berth does not judge, or in a credential, is in no output, log or error.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use rstest::rstest;
use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, kubeconfig_for};
use crate::support::server::{Server, new_identity, review};
use crate::support::{ROOT, Run, berth, berth_with, command, example, folder, items, policy, run, text};

const MARKER: &str = "hunter2marker";

/// The maps of which Berth judges every entry, and all below it.
const JUDGED_WHOLE: [&str; 12] = [
    "labels",
    "selector",
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "resources",
    "rollingUpdate",
    "nodeAffinity",
    "allocatable",
    "hard",
    "max",
];

#[track_caller]
fn assert_keeps_it(run: &Run, what: &str) {
    for output in [&run.out, &run.err] {
        let leak = output.lines().find(|line| line.contains(MARKER) || line.contains(&STANDARD.encode(MARKER)[..16]));
        assert_eq!(leak, None, "{what}");
    }
}

/// The real fields that Berth does not judge, for a map that stands under this key.
fn unjudged_fields(under: &str) -> Value {
    let pairs = json!([{"name": "PASSWORD", "value": MARKER}]);
    match under {
        "metadata" => json!({"uid": MARKER, "finalizers": [MARKER], "annotations": {"note": MARKER}}),
        "annotations" => json!({"kubectl.kubernetes.io/last-applied-configuration": json!({"env": pairs}).to_string()}),
        "containers" | "initContainers" => json!({
            "image": MARKER, "command": [MARKER], "args": [format!("--token={MARKER}")], "env": pairs,
            "livenessProbe": {"httpGet": {"path": MARKER, "httpHeaders": pairs}},
        }),
        "ports" => json!({"name": MARKER}),
        "volumes" => json!({"csi": {"volumeAttributes": {"key": MARKER}}}),
        "spec" => json!({"serviceAccountName": MARKER, "imagePullSecrets": [{"name": MARKER}]}),
        "status" => json!({"message": MARKER}),
        _ => json!({}),
    }
}

/// Adds those, and a field that no Kubernetes has yet, to every map.
fn plant(value: &mut Value, under: &str) {
    match value {
        _ if JUDGED_WHOLE.contains(&under) => {}
        Value::Array(list) => list.iter_mut().for_each(|item| plant(item, under)),
        Value::Object(fields) => {
            for (key, inner) in fields.iter_mut() {
                plant(inner, key);
            }
            for (key, planted) in unjudged_fields(under).as_object().unwrap() {
                if key == "image" || !fields.contains_key(key) {
                    fields.insert(key.clone(), planted.clone());
                }
            }
            if !matches!(under, "default" | "capacity") {
                fields.insert("zzLater".into(), MARKER.into());
            }
        }
        _ => {}
    }
}

/// The objects of some manifests, with markers.
fn planted(manifests: &str) -> Vec<Value> {
    let mut objects = items(&berth_with(ROOT, "mutate - -o json", manifests).json()["items"]).to_vec();
    for object in &mut objects {
        plant(object, "");
    }
    objects
}

/// The bad example of each rule under a name of its own, and kinds that are mostly secrets.
fn manifests() -> Vec<Value> {
    let rules = berth(ROOT, "rules -o json").json();
    let examples = items(&rules["rules"]).iter().filter(|rule| rule["renderOnly"] == false);
    let renamed =
        examples.map(|rule| text(&rule["bad"]).replacen("name: app", &format!("name: {}", text(&rule["id"])), 1));
    let mut objects = planted(&renamed.collect::<Vec<_>>().join("---\n"));
    let values = format!("password: {MARKER}\nnodeSelector: {{disk: [ssd]}}\ntoken: {MARKER} # {MARKER}\n");
    let meta = json!({"name": "other"});
    objects.extend([
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": meta, "stringData": {"a": MARKER}}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": {"values.yaml": values}}),
        json!({"apiVersion": "argoproj.io/v1alpha1", "kind": "Application", "metadata": meta,
            "spec": {"source": {"helm": {"values": values}}}}),
        json!({"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease", "metadata": meta,
            "spec": {"values": {"password": MARKER, "nodeSelector": {"disk": true}, "token": MARKER}}}),
    ]);
    objects
}

fn cluster() -> Vec<Value> {
    let rules = json!([{"apiGroups": [""], "operations": ["CREATE"], "resources": ["pods/eviction"]}]);
    let client = json!({"url": format!("https://guard.invalid/{MARKER}"), "caBundle": STANDARD.encode(MARKER)});
    let webhooks = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "guard"}, "webhooks": [{"name": "guard", "rules": rules, "clientConfig": client}]});
    [planted(&example("cluster.yaml")), vec![webhooks]].concat()
}

/// YAML with its keys in any order, some parts on one line, and comments. A block starts with a line break.
fn written(value: &Value, indent: usize, dice: &mut Rng) -> String {
    let margin = format!("\n{}", " ".repeat(indent));
    match value {
        Value::Object(fields) if !fields.is_empty() && dice.u8(..5) > 0 => {
            let mut entries: Vec<(&String, &Value)> = fields.iter().collect();
            dice.shuffle(&mut entries);
            let line = |(key, inner)| format!("{margin}{key}:{}", written(inner, indent + 2, dice));
            entries.into_iter().map(line).collect()
        }
        Value::Array(list) if !list.is_empty() && dice.bool() => {
            list.iter().map(|item| format!("{margin}-{}", written(item, indent + 2, dice))).collect()
        }
        Value::String(lines) if lines.contains('\n') && dice.bool() => {
            format!(" |{}", lines.lines().map(|line| format!("{margin}{line}")).collect::<String>())
        }
        _ if dice.u8(..4) == 0 => format!(" {value} # {MARKER}"),
        _ => format!(" {value}"),
    }
}

fn as_a_file(objects: &[Value], dice: &mut Rng) -> String {
    let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
    match dice.u8(..6) {
        0 => list.to_string(),
        1 => format!("{list:#}"),
        _ => objects.iter().map(|object| format!("---\n{}\n", written(object, 0, dice))).collect(),
    }
}

/// With a slip of the hand beside a few of the markers.
fn damaged(file: &str, dice: &mut Rng) -> String {
    let mut file = file.to_owned();
    for _ in 0..10 {
        let markers: Vec<usize> = file.match_indices(MARKER).map(|(at, _)| at).collect();
        let at = markers[dice.usize(..markers.len())];
        match dice.u8(..3) {
            0 => file.replace_range(at - 1..at, ""),
            1 => file.insert_str(at + MARKER.len(), ["\"", "\\q", "\n", ": ["][dice.usize(..4)]),
            _ => file.replace_range(
                at - 1..=at + MARKER.len(),
                &format!("{}{MARKER}", ["*", "!", "@", "%"][dice.usize(..4)]),
            ),
        }
    }
    file
}

#[test]
fn no_command_shows_what_it_does_not_judge() {
    let (manifests, cluster) = (manifests(), cluster());
    let formats =
        ["text", "json", "sarif", "junit", "github", "gitlab"].map(|format| format!("validate m.yaml -o {format}"));
    let others = [
        "validate m.yaml --write-baseline /dev/stdout",
        "explain m.yaml",
        "mutate m.yaml --diff --policy p.yaml",
        "audit",
        "explain --pending -o json",
        "drain worker-1",
        "what-if --lose-each kubernetes.io/hostname",
        "snapshot",
    ];
    let mutating = policy("defaultNodeSelector: pool=general");
    let mut masks = 0;
    for seed in 0..8 {
        let dice = &mut Rng::with_seed(seed);
        let (manifests, cluster) = (as_a_file(&manifests, dice), as_a_file(&cluster, dice));
        let files = folder(&[("m.yaml", &manifests), ("c.yaml", &cluster), ("p.yaml", &mutating)]);
        for args in formats.iter().map(String::as_str).chain(others) {
            let run = berth(&files, &format!("{args} --cluster c.yaml"));
            assert!(run.code < 2, "seed {seed}: {args}: {}{}", run.out, run.err);
            assert_keeps_it(&run, &format!("seed {seed}: {args}"));
        }
        // A plan is slow without optimisation, so the formats take turns.
        let format = ["text", "json", "markdown", "github", "sarif"][seed as usize % 5];
        let run = berth(&files, &format!("plan m.yaml --cluster c.yaml --verbose -o {format}"));
        assert!(run.out.contains("Deployment"), "seed {seed}: {}{}", run.out, run.err);
        assert_keeps_it(&run, &format!("seed {seed}: plan -o {format}"));
        masks += berth(&files, "validate m.yaml").out.matches("***").count();
        for _ in 0..4 {
            let files = folder(&[("m.yaml", &damaged(&manifests, dice)), ("c.yaml", &damaged(&cluster, dice))]);
            for args in ["validate m.yaml", "audit --cluster c.yaml"] {
                assert_keeps_it(&berth(&files, args), &format!("seed {seed}, damaged: {args}"));
            }
        }
    }
    assert!(masks > 20, "only {masks} markers stood near a finding");
}

#[test]
fn the_webhook_neither_answers_nor_logs_it() {
    let cluster = as_a_file(&cluster(), &mut Rng::with_seed(0));
    let server = Server::start(&[("c.yaml", &cluster)], "--cluster c.yaml --log-level debug");
    for object in manifests() {
        let mut mistyped = object.clone();
        mistyped["spec"] = MARKER.into();
        for (route, object) in [("/validate", &object), ("/mutate", &object), ("/validate", &mistyped)] {
            let (_, answer) = server.ask(&format!("POST {route}"), review(object).to_string());
            assert!(answer.contains("AdmissionReview") && !answer.contains(MARKER), "{answer}");
        }
    }
    let log = server.stop();
    assert!(log.len() > 10, "{log:?}");
    assert_eq!(log.iter().find(|line| line.contains(MARKER)), None);
}

fn exec(script: &str) -> Value {
    json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script, MARKER]}})
}

#[rstest]
#[case::a_token_with_a_line_break(json!({"token": format!("{MARKER}\nx")}))]
#[case::a_token_of_the_wrong_type(json!({"token": [MARKER]}))]
#[case::a_token_for_its_file(json!({"tokenFile": MARKER}))]
#[case::a_user_that_is_a_token(json!(MARKER))]
#[case::a_key_that_is_no_base64(json!({"client-certificate-data": "AAAA", "client-key-data": format!("{MARKER}!")}))]
#[case::a_key_on_one_line(json!({
    "client-certificate-data": STANDARD.encode(new_identity().cert.pem()),
    "client-key-data": STANDARD.encode(format!("-----BEGIN PRIVATE KEY----- {MARKER} -----END PRIVATE KEY-----")),
}))]
#[case::a_key_for_its_file(json!({"client-certificate-data": "AAAA", "client-key": MARKER}))]
#[case::an_oidc_token(json!({"auth-provider": {"name": "oidc", "config": {"id-token": MARKER}}}))]
#[case::a_plugin_that_fails(exec("echo $0; echo $0 >&2; exit 1"))]
#[case::a_plugin_that_prints_no_credential(exec("echo $0"))]
#[case::a_plugin_that_prints_half_of_one(exec(r#"echo '{"status": {"token": ["'$0'"]}}'"#))]
fn no_error_shows_a_kubeconfigs_credential(#[case] user: Value) {
    let api = ApiServer::start();
    let mut kubeconfig: Value = serde_json::from_str(&api.kubeconfig()).unwrap();
    kubeconfig["users"][0]["user"] = user;
    let run = berth(folder(&[("config", &kubeconfig.to_string())]), "snapshot --kubeconfig config");
    assert_eq!(run.code, 2, "{}", run.err);
    assert_keeps_it(&run, "");
}

#[rstest]
#[case::a_password("server", format!("https://ada:{MARKER}@127.0.0.1:1"))]
#[case::a_query("server", format!("https://127.0.0.1:1/a?token={MARKER}"))]
#[case::of_a_proxy("proxy-url", format!("ftp://ada:{MARKER}@127.0.0.1:1"))]
#[case::a_key_for_the_authority("certificate-authority-data", STANDARD.encode(format!("-----BEGIN X----- {MARKER}")))]
fn no_error_shows_a_secret_in_the_cluster_of_a_kubeconfig(#[case] field: &str, #[case] value: String) {
    let mut kubeconfig: Value = serde_json::from_str(&kubeconfig_for("127.0.0.1:1".parse().unwrap())).unwrap();
    kubeconfig["clusters"][0]["cluster"][field] = value.into();
    let run = berth(folder(&[("config", &kubeconfig.to_string())]), "snapshot --kubeconfig config");
    assert_eq!(run.code, 2, "{}", run.err);
    assert_keeps_it(&run, "");
}

#[rstest]
#[case::a_key_on_one_line("serve --listen 127.0.0.1:0 --tls-cert cert --tls-key key", "")]
#[case::a_key_for_a_certificate("serve --listen 127.0.0.1:0 --tls-cert key --tls-key key", "")]
#[case::a_key_for_its_name("serve --listen 127.0.0.1:0 --tls-cert cert", "BERTH_TLS_KEY")]
#[case::a_key_for_the_configuration("serve --listen 127.0.0.1:0 --config key", "")]
#[case::a_key_for_a_policy("validate cert --policy key", "")]
#[case::a_key_for_a_snapshot("audit --cluster key", "")]
#[case::a_key_for_a_baseline("validate cert --baseline key", "")]
#[case::a_key_for_a_manifest("validate key", "")]
#[case::a_key_for_a_kubeconfig("snapshot --kubeconfig key", "")]
#[case::a_kubeconfig_for_its_name("snapshot --live", "KUBECONFIG")]
fn no_error_shows_a_key(#[case] args: &str, #[case] variable: &str) {
    let key = format!("-----BEGIN PRIVATE KEY----- {MARKER} -----END PRIVATE KEY-----\n");
    let files = folder(&[("cert", &new_identity().cert.pem()), ("key", &key)]);
    let mut command = command(&files, args);
    if !variable.is_empty() {
        command.env(variable, &key);
    }
    let run = run(&mut command, "");
    assert_eq!(run.code, 2, "{}", run.err);
    assert_keeps_it(&run, args);
}
