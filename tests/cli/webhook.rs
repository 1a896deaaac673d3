//! `berth serve` over real TLS: bad input, limits, reloads and what it records.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::server::{Server, finish, new_identity, review};
use crate::{ROOT, berth, command, example, folder, policy};

fn pod(spec: Value) -> Value {
    review(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}))
}

fn ssh_pod(env: &str) -> Value {
    pod(
        json!({"containers": [{"name": "a\n\u{1b}[2J", "env": [{"name": "A", "value": env}], "ports": [{"hostPort": 22}]}]}),
    )
}

#[test]
fn a_malformed_review_gets_400_with_the_cause() {
    let files = folder(&[]);
    let (server, good) = (Server::start(files.path(), ""), ssh_pod("").to_string());
    let deep = good.replace("\"dev\"", &format!("\"dev\",\"extra\":{}{}", "[".repeat(20_000), "]".repeat(20_000)));
    for (body, cause) in [
        (String::new(), "EOF"),
        ("[]".into(), "expected an AdmissionReview"),
        (good[..good.len() - 9].into(), "EOF"),
        (good.clone() + "x", "trailing"),
        (good.replace("admission.k8s.io/v1", "v1"), "apiVersion"),
        (good.replace("\"request\"", "\"other\""), "`request`"),
        (good.replace("u-1", ""), "`request.uid`"),
        (good.replace("\"object\"", "\"other\""), "`request.object`"),
        (good.replace("CREATE", "UPDATE"), "`request.oldObject`"),
        (good.replace("CREATE", "MAKE"), "MAKE"),
        (good.replace(":22", ":\"22\""), "invalid type"),
        (deep, "nested deeper"),
    ] {
        for route in ["POST /validate", "POST /mutate"] {
            let (status, text) = server.ask(route, &body);
            assert!(status == 400 && text.contains(cause), "{cause}: {status} {text}");
        }
    }
    assert_eq!(server.ask("POST /validate", b"\xff").0, 400);
    assert_eq!(
        [server.ask("GET /validate", "").0, server.ask("GET /healthz", "").0, server.ask("GET /readyz", "").0],
        [405, 200, 200]
    );
}

#[test]
fn the_order_of_keys_does_not_matter_and_other_requests_pass_unread() {
    let files = folder(&[]);
    let (server, mut review) = (Server::start(files.path(), ""), ssh_pod(""));
    review["request"] = review["request"].as_object().unwrap().clone().into_iter().rev().collect();
    assert_eq!(server.respond("/validate", &review)["status"]["code"], 403);
    for (field, value) in [
        ("operation", json!("DELETE")),
        ("subResource", json!("status")),
        ("kind", json!({"group": "example.com", "version": "v1", "kind": "Pod"})),
    ] {
        let mut other = ssh_pod("");
        other["request"][field] = value;
        assert_eq!(server.respond("/validate", &other), json!({"uid": "u-1", "allowed": true}), "{field}");
    }
}

#[test]
fn a_review_of_27_mb_is_judged_and_a_larger_one_refused_at_once() {
    let files = folder(&[]);
    let server = Server::start(files.path(), "");
    let body = ssh_pod("FILL").to_string().replace("FILL", &"\\u003c".repeat(4_501_000));
    assert!(body.len() > 27_004_208 && server.ask("POST /validate", body).1.contains("[host-port-forbidden]"));
    assert_eq!(finish(server.begin("POST /validate", b"", 40 << 20)).0, 413);
    let dense =
        ssh_pod("").to_string().replace("\"containers\":[", &format!("\"containers\":[{}", "{},".repeat(3_300_000)));
    assert_eq!(server.ask("POST /validate", dense).0, 413);
}

#[test]
fn slow_and_greedy_clients_do_not_starve_small_reviews() {
    let files = folder(&[]);
    let server =
        Server::start(files.path(), "--max-body-bytes 300000 --max-in-flight-bytes 300000 --body-timeout-seconds 3");
    let stalled = [(); 2].map(|()| server.begin("POST /validate", &[b' '; 200_000], 250_000));
    assert_eq!(server.respond("/validate", &ssh_pod(""))["allowed"], false);
    let mut statuses = stalled.map(|stream| finish(stream).0);
    statuses.sort_unstable();
    assert_eq!(statuses, [408, 503]);
    assert_eq!(server.respond("/validate", &ssh_pod(&"x".repeat(250_000)))["allowed"], false);
}

#[test]
fn a_denial_is_logged_counted_and_annotated_without_env_or_control_characters() {
    let files = folder(&[]);
    let server = Server::start(files.path(), "");
    let response = server.respond("/validate", &ssh_pod("hunter2"));
    assert!(!response["status"]["message"].as_str().unwrap().contains(char::is_control));
    assert!(
        response["auditAnnotations"]["host-port-forbidden"].as_str().unwrap().starts_with("deny: host port 22/TCP")
    );
    let line = server.logged("denied");
    assert_eq!(
        (&line["rules"], &line["user"], line.to_string().contains("hunter2")),
        (&json!("host-port-forbidden"), &json!("dev"), false)
    );
    assert!(
        server
            .ask("GET /metrics", "")
            .1
            .contains("berth_decisions_total{rule=\"host-port-forbidden\",action=\"deny\",dry_run=\"false\"} 1\n")
    );
}

#[test]
fn warnings_fit_the_api_servers_budget_and_every_rule_is_heard() {
    let files = folder(&[]);
    let values: Vec<String> = (0..500).map(|number| format!("os{number}")).collect();
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": values}]});
    let affinity =
        json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}});
    let warnings = Server::start(files.path(), "")
        .respond("/validate", &pod(json!({"affinity": affinity, "nodeName": "a"})))["warnings"]
        .to_string();
    assert!(warnings.len() < 4096 && warnings.contains("more\"") && warnings.contains("[node-name-set]"), "{warnings}");
}

#[test]
fn the_dashboard_and_alerts_use_only_metrics_that_exist() {
    let files = folder(&[("cluster.yaml", &example("cluster.yaml"))]);
    let server = Server::start(files.path(), "--cluster cluster.yaml");
    let mut router = ssh_pod("");
    router["request"]["namespace"] = json!("ingress");
    assert_eq!(
        (
            server.respond("/mutate", &router)["patchType"].take(),
            server.respond("/validate", &router)["allowed"].take()
        ),
        (json!("JSONPatch"), json!(false))
    );
    let metrics = server.ask("GET /metrics", "").1;
    let used = ["deploy/monitoring/alerts.yaml", "deploy/monitoring/dashboard.json", "docs/operations.md"]
        .map(|name| std::fs::read_to_string(format!("{ROOT}/{name}")).unwrap())
        .concat();
    let names: Vec<&str> =
        used.split(|c: char| !c.is_ascii_lowercase() && c != '_').filter(|word| word.starts_with("berth_")).collect();
    assert!(names.len() > 20);
    for name in names {
        assert!(metrics.contains(&format!("\n{name}")), "{name}");
    }
}

#[test]
fn a_certificate_is_reloaded_only_once_its_key_fits() {
    let files = folder(&[]);
    let (mut server, renewed) = (Server::start(files.path(), ""), new_identity());
    std::fs::write(files.path().join("tls.crt"), renewed.cert.pem()).unwrap();
    server.logged("cannot reload the certificate");
    assert!(server.ask("GET /metrics", "").1.contains("berth_reload_ok{source=\"certificate\"} 0"));
    std::fs::write(files.path().join("tls.key"), renewed.signing_key.serialize_pem()).unwrap();
    server.logged("reloaded the certificate");
    server.identity = renewed;
    assert_eq!(server.ask("GET /readyz", "").0, 200);
}

#[test]
fn with_a_client_ca_only_the_named_client_may_ask() {
    for (name, status) in [("someone-else", 403), ("api-server", 200)] {
        let (signing_key, mut params) = (rcgen::KeyPair::generate().unwrap(), rcgen::CertificateParams::default());
        params.distinguished_name.push(rcgen::DnType::CommonName, name);
        let cert = params.self_signed(&signing_key).unwrap();
        let files = folder(&[("clients.crt", &cert.pem())]);
        let mut server = Server::start(files.path(), "--client-ca clients.crt --client-name api-server");
        assert_eq!(
            (server.ask("POST /validate", example("review.json")).0, server.ask("GET /readyz", "").0),
            (403, 200)
        );
        server.client = Some(rcgen::CertifiedKey { cert, signing_key });
        assert_eq!(server.ask("POST /validate", example("review.json")).0, status);
    }
}

#[test]
fn settings_layer_and_a_bare_start_prints_a_way_to_try_it() {
    let files = folder(&[("berth.yaml", "listen: 127.0.0.2:0\nlogLevel: error\n")]);
    for (variable, flag, address) in
        [("", "", "127.0.0.2"), ("127.0.0.3:0", "", "127.0.0.3"), ("127.0.0.3:0", "--listen 127.0.0.1:0", "127.0.0.1")]
    {
        let mut child = command(&files, &format!("serve --config berth.yaml {flag}"))
            .env("BERTH_LISTEN", variable)
            .env("BERTH_PORT", "tcp://x")
            .spawn()
            .unwrap();
        let curl = BufReader::new(child.stdout.take().unwrap())
            .lines()
            .map_while(Result::ok)
            .find(|line| line.contains("curl"));
        child.kill().and_then(|()| child.wait()).unwrap();
        assert!(
            curl.as_ref()
                .is_some_and(|line| line.contains(&format!("https://{address}:")) && line.contains("AdmissionReview")),
            "{curl:?}"
        );
    }
}

#[test]
fn a_bad_policy_or_setting_stops_start_up() {
    let files =
        folder(&[("policy.yaml", &policy("rules: {node-name-sett: deny}")), ("berth.yaml", "listen: a\nworker: 2\n")]);
    for (args, words) in [
        ("--policy policy.yaml", "policy.yaml:3:16: unknown rule `node-name-sett`; did you mean `node-name-set`?"),
        ("--config berth.yaml", "berth.yaml:2: unknown setting `worker`; did you mean `workers`?"),
        ("--tls-cert a", "go together"),
    ] {
        let run = berth(&files, &format!("serve {args}"));
        assert!(run.code == 2 && run.err.contains(words), "{}", run.err);
    }
}
