//! A running `berth serve`, and just enough of an HTTPS client to talk to it.

use std::io::{Read, Write};
use std::net::TcpStream;

use std::process::Child;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{PATIENCE, command, folder, items, lines_of, text, wait_until};

pub type Identity = CertifiedKey<KeyPair>;
pub type Stream = StreamOwned<ClientConnection, TcpStream>;

pub struct Server {
    child: Child,
    folder: TempDir,
    address: String,
    log: Receiver<String>,
    pub identity: Identity,
    pub client: Option<Identity>,
}

pub fn new_identity() -> Identity {
    rcgen::generate_simple_self_signed(["localhost".into()]).unwrap()
}

impl Server {
    /// Starts it in a folder with these files.
    pub fn start(files: &[(&str, &str)], args: &str) -> Self {
        Self::of("serve", files, args)
    }

    /// Like `start`, for another command that listens.
    pub fn of(verb: &str, files: &[(&str, &str)], args: &str) -> Self {
        let identity = new_identity();
        let certificate = identity.cert.pem();
        let key = identity.signing_key.serialize_pem();
        let folder = folder(&[files, &[("tls.crt", &certificate), ("tls.key", &key)]].concat());
        let args = format!("{verb} --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key {args}");
        let mut child = command(&folder, &args).spawn().unwrap();
        let log = lines_of(child.stderr.take().unwrap());
        let mut server = Self { child, folder, address: String::new(), log, identity, client: None };
        server.address = text(&server.logged("listening")["address"]).into();
        server
    }

    /// Replaces a file of its folder.
    pub fn write(&self, name: &str, text: &str) {
        std::fs::write(self.folder.path().join(name), text).unwrap();
    }

    pub fn wait_until_ready(&self) {
        wait_until("it is ready", || self.ask("GET /readyz", "").0 == 200);
    }

    /// The value of a series, given with its labels.
    pub fn metric(&self, series: &str) -> i64 {
        let (_, metrics) = self.ask("GET /metrics", "");
        let value = metrics.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("no {series} in {metrics}")).parse().unwrap()
    }

    /// What `/validate` says, like "deny:rule-a warn:rule-b".
    pub fn verdicts(&self, review: &Value) -> String {
        let response = self.respond("/validate", review);
        let denials: Vec<&str> = text(&response["status"]["message"]).lines().collect();
        assert_eq!(response["allowed"], denials.is_empty());
        let denied = denials.into_iter().map(|line| ("deny", line));
        let warned = items(&response["warnings"]).iter().map(|line| ("warn", text(line)));
        let name = |(action, line): (&str, &str)| format!("{action}:{}", &line[1..line.find(']').unwrap()]);
        denied.chain(warned).map(name).collect::<Vec<_>>().join(" ")
    }

    /// Ends it, and gives the log lines that have not been read.
    pub fn stop(mut self) -> Vec<String> {
        self.child.kill().unwrap();
        self.log.iter().collect()
    }

    /// The next log line whose message starts so.
    pub fn logged(&self, start: &str) -> Value {
        let mut lines = std::iter::from_fn(|| self.log.recv_timeout(PATIENCE).ok())
            .map(|line| serde_json::from_str::<Value>(&line).unwrap());
        lines.find(|line| line["message"].as_str().unwrap().starts_with(start)).unwrap()
    }

    pub fn connect(&self) -> Stream {
        let mut roots = RootCertStore::empty();
        roots.add(self.identity.cert.der().clone()).unwrap();
        #[allow(deprecated, reason = "only one provider is compiled in")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let config = match &self.client {
            Some(client) => {
                let key = PrivateKeyDer::try_from(client.signing_key.serialize_der()).unwrap();
                builder.with_client_auth_cert(vec![client.cert.der().clone()], key).unwrap()
            }
            None => builder.with_no_client_auth(),
        };
        let socket = TcpStream::connect(&self.address).unwrap();
        socket.set_read_timeout(Some(Duration::from_secs(120))).unwrap();
        StreamOwned::new(ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap(), socket)
    }

    /// Sends `body`, claiming that it has `length` bytes.
    pub fn begin(&self, route: &str, body: &[u8], length: usize) -> Stream {
        let mut stream = self.connect();
        let head =
            format!("{route} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n");
        // A refusal may come, and the connection close, before the body is out.
        let _ = stream.write_all(&[head.as_bytes(), body].concat()).and_then(|()| stream.flush());
        stream
    }

    pub fn ask(&self, route: &str, body: impl AsRef<[u8]>) -> (u16, String) {
        finish(self.begin(route, body.as_ref(), body.as_ref().len()))
    }

    pub fn respond(&self, path: &str, review: &Value) -> Value {
        let (status, text) = self.ask(&format!("POST {path}?timeout=3s"), review.to_string());
        assert_eq!(status, 200, "{text}");
        let mut answer: Value = serde_json::from_str(&text).unwrap();
        assert_eq!((&answer["kind"], &answer["response"]["uid"]), (&review["kind"], &review["request"]["uid"]));
        answer["response"].take()
    }
}

pub fn finish(mut stream: Stream) -> (u16, String) {
    let mut bytes = Vec::new();
    // The server may close without a TLS goodbye.
    let _ = stream.read_to_end(&mut bytes);
    let text = String::from_utf8(bytes).unwrap();
    (text[9..12].parse().unwrap(), text.split_once("\r\n\r\n").unwrap().1.into())
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

/// The review of creating an object.
pub fn review(object: &Value) -> Value {
    let api_version = text(&object["apiVersion"]);
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let request = json!({
        "uid": "u-1",
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "operation": "CREATE",
        "userInfo": {"username": "dev"},
        "object": object,
        "oldObject": null,
    });
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}

/// The review of replacing an object.
pub fn update_review(old: &Value, new: &Value) -> Value {
    let mut review = review(new);
    review["request"]["operation"] = json!("UPDATE");
    review["request"]["oldObject"] = old.clone();
    review
}

/// The review of scaling the StatefulSet `shop/app`.
pub fn scale_review(from: u32, to: u32) -> Value {
    let scale =
        |replicas: u32| json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "spec": {"replicas": replicas}});
    let mut review = about(update_review(&scale(from), &scale(to)), "app", "scale");
    review["request"]["resource"] = json!({"group": "apps", "version": "v1", "resource": "statefulsets"});
    review
}

/// The review of evicting a pod of the namespace `shop`.
pub fn eviction_review(pod: &str) -> Value {
    about(review(&json!({"apiVersion": "policy/v1", "kind": "Eviction"})), pod, "eviction")
}

/// As in a real request for a subresource, only the URL names the object.
fn about(mut review: Value, name: &str, subresource: &str) -> Value {
    review["request"]["namespace"] = json!("shop");
    review["request"]["name"] = json!(name);
    review["request"]["subResource"] = json!(subresource);
    review
}
