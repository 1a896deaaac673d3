//! A running `berth serve`, and just enough of an HTTPS client to talk to it.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::Child;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use rcgen::{CertifiedKey, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

pub type Identity = CertifiedKey<KeyPair>;
pub type Stream = StreamOwned<ClientConnection, TcpStream>;

pub struct Server {
    child: Child,
    address: String,
    log: Receiver<Value>,
    pub identity: Identity,
    pub client: Option<Identity>,
}

pub fn new_identity() -> Identity {
    rcgen::generate_simple_self_signed(["localhost".into()]).unwrap()
}

impl Server {
    pub fn start(folder: &Path, args: &str) -> Self {
        let identity = new_identity();
        std::fs::write(folder.join("tls.crt"), identity.cert.pem()).unwrap();
        std::fs::write(folder.join("tls.key"), identity.signing_key.serialize_pem()).unwrap();
        let args = format!("serve --listen 127.0.0.1:0 --tls-cert tls.crt --tls-key tls.key {args}");
        let mut child = crate::command(folder, &args).spawn().unwrap();
        let (lines, (sender, log)) = (BufReader::new(child.stderr.take().unwrap()).lines(), channel());
        std::thread::spawn(move || {
            lines.map_while(Result::ok).try_for_each(|line| sender.send(serde_json::from_str(&line).unwrap()))
        });
        let mut server = Self { child, address: String::new(), log, identity, client: None };
        server.address = server.logged("listening")["address"].as_str().unwrap().into();
        server
    }

    /// The next log line whose message starts so.
    pub fn logged(&self, start: &str) -> Value {
        let mut lines = std::iter::from_fn(|| self.log.recv_timeout(Duration::from_secs(60)).ok());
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

pub fn review(object: &Value) -> Value {
    let (group, version) =
        object["apiVersion"].as_str().map(|text| text.split_once('/').unwrap_or(("", text))).unwrap();
    let kind = json!({"group": group, "version": version, "kind": object["kind"]});
    let request = json!({"uid": "u-1", "kind": kind, "operation": "CREATE", "userInfo": {"username": "dev"}, "object": object, "oldObject": null});
    json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
}
