//! `berth serve` over real TLS: bad input, limits, certificates, settings and what it records.

use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::Command;

use rstest::rstest;
use serde_json::{Value, json};

use crate::support::server::{Server, finish, new_identity, review};
use crate::support::{PATIENCE, assert_contains, berth, command, example, folder, lines_of, policy, read, run, text};

fn pod(spec: Value) -> Value {
    review(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec}))
}

/// A pod that is denied, with this in its environment.
fn ssh_pod(env: &str) -> Value {
    let container = json!({"name": "a\n\u{1b}[2J", "env": [{"name": "A", "value": env}], "ports": [{"hostPort": 22}]});
    pod(json!({"containers": [container]}))
}

fn edited(from: &str, to: &str) -> String {
    let good = ssh_pod("").to_string();
    assert_contains(&good, from);
    good.replace(from, to)
}

fn deeply_nested() -> String {
    edited("\"dev\"", &format!("\"dev\",\"extra\":{}{}", "[".repeat(20_000), "]".repeat(20_000)))
}

#[rstest]
#[case::empty("", "EOF")]
#[case::a_list("[]", "expected an AdmissionReview")]
#[case::not_utf8(b"\xff", "not UTF-8")]
#[case::cut_off(edited("null}}", ""), "EOF")]
#[case::trailing_text(edited("null}}", "null}}x"), "trailing")]
#[case::another_version(edited("admission.k8s.io/v1", "v1"), "apiVersion")]
#[case::no_request(edited("\"request\"", "\"other\""), "`request`")]
#[case::no_uid(edited("u-1", ""), "`request.uid`")]
#[case::no_object(edited("\"object\"", "\"other\""), "`request.object`")]
#[case::no_old_object(edited("CREATE", "UPDATE"), "`request.oldObject`")]
#[case::unknown_operation(edited("CREATE", "MAKE"), "MAKE")]
#[case::mistyped_port(edited(":22", ":\"22\""), "invalid type")]
#[case::too_deep(deeply_nested(), "nested deeper")]
fn a_malformed_review_gets_400_with_the_cause(#[case] body: impl AsRef<[u8]>, #[case] cause: &str) {
    let server = Server::start(&[], "");
    for route in ["POST /validate", "POST /mutate"] {
        let (status, text) = server.ask(route, &body);
        assert_contains(&text, cause);
        assert_eq!(status, 400);
    }
    assert_eq!(server.ask("GET /healthz", "").0, 200);
}

#[rstest]
#[case::wrong_method("GET /validate", 405)]
#[case::liveness("GET /healthz", 200)]
#[case::readiness("GET /readyz", 200)]
fn other_routes(#[case] route: &str, #[case] status: u16) {
    assert_eq!(Server::start(&[], "").ask(route, "").0, status);
}

#[test]
fn the_order_of_keys_does_not_matter() {
    let mut review = ssh_pod("");
    review["request"] = review["request"].as_object().unwrap().clone().into_iter().rev().collect();
    assert_eq!(Server::start(&[], "").respond("/validate", &review)["status"]["code"], 403);
}

#[rstest]
#[case::a_deletion("operation", json!("DELETE"))]
#[case::a_status("subResource", json!("status"))]
#[case::a_namesake_kind("kind", json!({"group": "example.com", "version": "v1", "kind": "Pod"}))]
fn a_request_that_berth_is_not_registered_for_passes_unread(#[case] field: &str, #[case] value: Value) {
    let mut review = ssh_pod("");
    review["request"][field] = value;
    assert_eq!(Server::start(&[], "").respond("/validate", &review), json!({"uid": "u-1", "allowed": true}));
}

#[test]
fn a_review_of_27_mb_is_judged_and_a_larger_one_refused_at_once() {
    let server = Server::start(&[], "");
    let body = ssh_pod("FILL").to_string().replace("FILL", &"\\u003c".repeat(4_501_000));
    assert!(body.len() > 27_004_208);
    assert_contains(&server.ask("POST /validate", body).1, "[host-port-forbidden]");
    assert_eq!(finish(server.begin("POST /validate", b"", 40 << 20)).0, 413);
    let dense = edited("\"containers\":[", &format!("\"containers\":[{}", "{},".repeat(3_300_000)));
    assert_contains(&server.ask("POST /validate", dense).1, "more than the limit of 100000 list elements");
}

#[test]
fn slow_and_greedy_clients_do_not_starve_small_reviews() {
    let server = Server::start(&[], "--max-body-bytes 300000 --max-in-flight-bytes 300000 --body-timeout-seconds 3");
    let stalled = [(); 2].map(|()| server.begin("POST /validate", &[b' '; 200_000], 250_000));
    assert_eq!(server.respond("/validate", &ssh_pod(""))["allowed"], false);
    let mut statuses = stalled.map(|stream| finish(stream).0);
    statuses.sort_unstable();
    assert_eq!(statuses, [408, 503]);
    assert_eq!(server.respond("/validate", &ssh_pod(&"x".repeat(250_000)))["allowed"], false);
}

#[test]
fn a_denial_is_logged_counted_and_annotated_without_env_or_control_characters() {
    let server = Server::start(&[], "");
    let response = server.respond("/validate", &ssh_pod("hunter2"));
    assert!(!text(&response["status"]["message"]).contains(char::is_control));
    assert_contains(text(&response["auditAnnotations"]["host-port-forbidden"]), "deny: host port 22/TCP");

    let line = server.logged("denied");
    assert_eq!(line["rules"], "host-port-forbidden");
    assert_eq!(line["user"], "dev");
    assert!(!line.to_string().contains("hunter2"), "{line}");
    assert_eq!(server.metric(r#"berth_decisions_total{rule="host-port-forbidden",action="deny",dry_run="false"}"#), 1);
}

#[test]
fn warnings_fit_the_api_servers_budget_and_every_rule_is_heard() {
    let values: Vec<String> = (0..500).map(|number| format!("os{number}")).collect();
    let term = json!({"matchExpressions": [{"key": "kubernetes.io/os", "operator": "In", "values": values}]});
    let required = json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}});
    let review = pod(json!({"affinity": {"nodeAffinity": required}, "nodeName": "a"}));
    let warnings = Server::start(&[], "").respond("/validate", &review)["warnings"].to_string();
    assert!(warnings.len() < 4096, "{warnings}");
    assert_contains(&warnings, "more\"");
    assert_contains(&warnings, "[node-name-set]");
}

#[test]
fn the_dashboard_and_alerts_use_only_metrics_that_exist() {
    let server = Server::start(&[("cluster.yaml", &example("cluster.yaml"))], "--cluster cluster.yaml");
    // Some series appear with their first event.
    let mut router = ssh_pod("");
    router["request"]["namespace"] = json!("ingress");
    assert_eq!(server.respond("/mutate", &router)["patchType"], "JSONPatch");
    assert_eq!(server.respond("/validate", &router)["allowed"], false);
    let on_trial = Server::start(&[("policy.yaml", &policy("maxAction: warn"))], "--policy policy.yaml");
    assert_eq!(on_trial.respond("/validate", &router)["allowed"], true);

    let metrics = [server, on_trial].map(|server| server.ask("GET /metrics", "").1).concat();
    let used =
        ["deploy/monitoring/alerts.yaml", "deploy/monitoring/dashboard.json", "docs/operations.md"].map(read).concat();
    let words = used.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    let names: Vec<&str> = words.filter(|word| word.starts_with("berth_")).collect();
    assert!(names.len() > 20);
    for name in names {
        assert_contains(&metrics, &format!("\n{name}"));
    }
}

#[test]
fn a_certificate_is_reloaded_only_once_its_key_fits() {
    let mut server = Server::start(&[], "");
    let renewed = new_identity();
    server.write("tls.crt", &renewed.cert.pem());
    server.logged("cannot reload the certificate");
    assert_eq!(server.metric(r#"berth_reload_ok{source="certificate"}"#), 0);

    server.write("tls.key", &renewed.signing_key.serialize_pem());
    server.logged("reloaded the certificate");
    server.identity = renewed;
    assert_eq!(server.ask("GET /readyz", "").0, 200);
}

#[test]
fn a_certificate_that_is_replaced_during_start_up_is_loaded() {
    let [old, new] = [(); 2].map(|()| new_identity());
    let files = folder(&[("tls.crt", &old.cert.pem()), ("tls.key", &old.signing_key.serialize_pem())]);
    let pipe = files.path().join("cluster.yaml");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let args = "serve --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key --cluster cluster.yaml";
    let mut child = command(&files, args).spawn().unwrap();
    // This returns once Berth opens its snapshot, which is after it has read the certificate.
    let mut snapshot = File::create(&pipe).unwrap();
    std::fs::write(files.path().join("tls.crt"), new.cert.pem()).unwrap();
    std::fs::write(files.path().join("tls.key"), new.signing_key.serialize_pem()).unwrap();
    snapshot.write_all(example("cluster.yaml").as_bytes()).unwrap();
    drop(snapshot);

    let log = lines_of(child.stderr.take().unwrap());
    let is_reloaded = std::iter::from_fn(|| log.recv_timeout(PATIENCE).ok()).any(|line| line.contains("reloaded the"));
    child.kill().unwrap();
    child.wait().unwrap();
    assert!(is_reloaded);
}

#[test]
fn a_bare_port_listens_on_ipv6_too_where_the_host_has_it() {
    let mut child = command(".", "serve --listen :0").spawn().unwrap();
    let first_line = lines_of(child.stderr.take().unwrap()).recv_timeout(PATIENCE).unwrap();
    let address: SocketAddr = text(&serde_json::from_str::<Value>(&first_line).unwrap()["address"]).parse().unwrap();
    let answers = ["127.0.0.1", "::1"].map(|host| TcpStream::connect((host, address.port())).is_ok());
    child.kill().unwrap();
    child.wait().unwrap();
    assert_eq!(answers, [true, TcpListener::bind("[::1]:0").is_ok()]);
}

#[rstest]
#[case::a_name("BERTH_CONTEXT", "1.10", "1.10")]
#[case::a_list("BERTH_POLICY", "1.10,other", "1.10: ")]
fn a_variable_that_looks_like_a_number_stays_as_written(#[case] name: &str, #[case] value: &str, #[case] words: &str) {
    let files = folder(&[("config", "{clusters: []}")]);
    let mut command = command(&files, "serve --kubeconfig config");
    assert_contains(&run(command.env(name, value).env("BERTH_WORKERS", "1").env("BERTH_LIVE", "true"), "").err, words);
}

#[rstest]
#[case::another_name("someone-else", 403)]
#[case::the_named_client("api-server", 200)]
fn with_a_client_ca_only_the_named_client_may_ask(#[case] name: &str, #[case] status: u16) {
    let signing_key = rcgen::KeyPair::generate().unwrap();
    let mut params = rcgen::CertificateParams::default();
    params.distinguished_name.push(rcgen::DnType::CommonName, name);
    let cert = params.self_signed(&signing_key).unwrap();
    let mut server = Server::start(&[("clients.crt", &cert.pem())], "--client-ca clients.crt --client-name api-server");
    assert_eq!(server.ask("POST /validate", example("review.json")).0, 403);
    assert_eq!(server.ask("GET /readyz", "").0, 200);

    server.client = Some(rcgen::CertifiedKey { cert, signing_key });
    assert_eq!(server.ask("POST /validate", example("review.json")).0, status);
}

#[rstest]
#[case::the_file("", "", "127.0.0.2")]
#[case::a_variable_over_the_file("127.0.0.3:0", "", "127.0.0.3")]
#[case::a_flag_over_both("127.0.0.3:0", "--listen 127.0.0.1:0", "127.0.0.1")]
fn settings_layer_and_a_bare_start_prints_a_way_to_try_it(
    #[case] variable: &str,
    #[case] flag: &str,
    #[case] address: &str,
) {
    let files = folder(&[("berth.yaml", "listen: 127.0.0.2:0\nlogLevel: error\n")]);
    let mut command = command(&files, &format!("serve --config berth.yaml {flag}"));
    let mut child = command.env("BERTH_LISTEN", variable).env("BERTH_PORT", "tcp://x").spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map_while(Result::ok);
    let curl = lines.find(|line| line.contains("curl")).unwrap_or_default();
    child.kill().unwrap();
    child.wait().unwrap();
    assert_contains(&curl, &format!("https://{address}:"));
    assert_contains(&curl, "AdmissionReview");
}

#[rstest]
#[case::policy(
    "--policy policy.yaml",
    "policy.yaml:3:16: unknown rule `node-name-sett`; did you mean `node-name-set`?"
)]
#[case::setting("--config berth.yaml", "berth.yaml:2: unknown setting `worker`; did you mean `workers`?")]
#[case::half_a_key_pair("--tls-cert a", "go together")]
fn a_mistake_stops_start_up(#[case] args: &str, #[case] words: &str) {
    let files =
        folder(&[("policy.yaml", &policy("rules: {node-name-sett: deny}")), ("berth.yaml", "listen: a\nworker: 2\n")]);
    let run = berth(&files, &format!("serve {args}"));
    assert_contains(&run.err, words);
    assert_eq!(run.code, 2);
}
