//! `--live` reaches a cluster wherever kubectl does.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::thread::JoinHandle;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use rstest::rstest;
use serde_json::{Value, json};

use crate::support::api_server::{ApiServer, Verb, come_back_after};
use crate::support::{Run, assert_contains, command, folder, run};

const NODES: &str = "/api/v1/nodes";
/// No such name can exist, so it is reached through a proxy or not at all.
const FAR_AWAY: &str = "https://cluster.invalid";

fn snapshot(kubeconfig: &Value, variables: &[(&str, &str)]) -> Run {
    let files = folder(&[("config", &kubeconfig.to_string())]);
    run(command(&files, "snapshot --live").env("KUBECONFIG", "config").envs(variables.iter().copied()), "")
}

fn kubeconfig_of(api: &ApiServer) -> Value {
    serde_json::from_str(&api.kubeconfig()).unwrap()
}

/// The address of a proxy that takes one connection, and the first line that it got.
fn proxy() -> (String, JoinHandle<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let first_line = move || BufReader::new(listener.accept().unwrap().0).lines().next().unwrap().unwrap();
    (address, std::thread::spawn(first_line))
}

#[rstest]
#[case::with_a_scheme("http://")]
#[case::without_one("")]
fn https_proxy_is_asked_for_a_tunnel(#[case] scheme: &str) {
    let (address, first_line) = proxy();
    let mut kubeconfig = kubeconfig_of(&ApiServer::start());
    kubeconfig["clusters"][0]["cluster"] = json!({"server": FAR_AWAY, "insecure-skip-tls-verify": true});
    assert_contains(&snapshot(&kubeconfig, &[("HTTPS_PROXY", &format!("{scheme}{address}"))]).err, "tunnel");
    assert_eq!(first_line.join().unwrap(), "CONNECT cluster.invalid:443 HTTP/1.1");
}

#[test]
fn proxy_url_holds_whatever_no_proxy_says() {
    let (address, first_line) = proxy();
    let mut kubeconfig = kubeconfig_of(&ApiServer::start());
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = json!(format!("http://{address}"));
    assert_eq!(snapshot(&kubeconfig, &[("NO_PROXY", "*")]).code, 2);
    assert_contains(&first_line.join().unwrap(), "CONNECT 127.0.0.1:");
}

#[test]
fn https_proxy_is_not_for_this_machine() {
    let run = snapshot(&kubeconfig_of(&ApiServer::start()), &[("HTTPS_PROXY", "http://127.0.0.1:1")]);
    assert_eq!(run.code, 0, "{}", run.err);
}

#[test]
fn a_missing_file_in_kubeconfig_is_passed_over() {
    let kubeconfig = kubeconfig_of(&ApiServer::start());
    assert_eq!(snapshot(&kubeconfig, &[("KUBECONFIG", "gone:config")]).code, 0);
    assert_contains(&snapshot(&kubeconfig, &[("KUBECONFIG", "gone")]).err, "gone");
}

#[rstest]
#[case::ten_times(10, 0)]
#[case::and_no_more(11, 2)]
fn a_429_is_retried(#[case] refusals: usize, #[case] code: i32) {
    let api = ApiServer::start();
    api.script(Verb::Get, NODES, vec![come_back_after(0); refusals]);
    assert_eq!(snapshot(&kubeconfig_of(&api), &[]).code, code);
    assert_eq!(api.asked(Verb::Get, NODES, "").len(), 11);
}

#[test]
fn an_exec_plugin_is_run_once() {
    let api = ApiServer::start();
    let version = "client.authentication.k8s.io/v1";
    let credential = json!({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "t"}});
    let files = folder(&[]);
    let log = files.path().join("log");
    let script = format!("echo logging in >> '{}'; echo '{credential}'", log.display());
    let mut kubeconfig = kubeconfig_of(&api);
    kubeconfig["users"][0]["user"]["exec"] = json!({"apiVersion": version, "command": "sh", "args": ["-c", script]});
    assert_eq!(snapshot(&kubeconfig, &[]).code, 0);
    assert_eq!(std::fs::read_to_string(log).unwrap(), "logging in\n");
    assert_eq!(api.asked(Verb::Get, NODES, "authorization"), ["Bearer t"]);
}

#[rstest]
#[case::a_valid_token(4_000_000_000, true)]
#[case::an_expired_one(1, false)]
fn an_oidc_token_is_sent_only_while_it_is_valid(#[case] expires: u64, #[case] is_sent: bool) {
    let api = ApiServer::start();
    let token = format!("e30.{}.x", URL_SAFE_NO_PAD.encode(json!({"exp": expires}).to_string()));
    let mut kubeconfig = kubeconfig_of(&api);
    kubeconfig["users"][0]["user"]["auth-provider"] = json!({"name": "oidc", "config": {"id-token": token}});
    let run = snapshot(&kubeconfig, &[]);
    assert_eq!(api.asked(Verb::Get, NODES, "authorization").contains(&format!("Bearer {token}")), is_sent);
    assert_eq!(run.err.contains("refresh"), !is_sent, "{}", run.err);
}
