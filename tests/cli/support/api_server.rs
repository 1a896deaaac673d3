//! A scripted API server on loopback. A test says what each path answers, and sees what was asked.
//!
//! Unless a test says otherwise, every collection is empty, a watch stays open and silent, and no object or API group
//! exists.

use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{items, wait_until};

/// A status code and a body.
pub type Reply = (u16, Value);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    /// Of one object, or of a page of a list.
    Get,
    Watch,
    Create,
}

/// The query parameters of one request, its `authorization` and its `body`.
pub type Query = BTreeMap<String, String>;

pub struct ApiServer {
    address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    scripts: BTreeMap<(Verb, String), VecDeque<Reply>>,
    asked: BTreeMap<(Verb, String), Vec<Query>>,
    open_watches: BTreeMap<String, TcpStream>,
}

/// One page of a list. `next` is the token of the next page, or empty.
pub fn page(items: &[Value], resource_version: &str, next: &str) -> Reply {
    (200, json!({"metadata": {"resourceVersion": resource_version, "continue": next}, "items": items}))
}

/// An error, as the API server words it.
pub fn failure(code: u16) -> Reply {
    let message = format!("scripted failure {code}");
    (code, json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": message}))
}

/// A reply with Warning headers.
pub fn with_warnings((code, mut body): Reply, warnings: &[&str]) -> Reply {
    body["warnings"] = json!(warnings);
    (code, body)
}

/// A 429 that asks for a pause.
pub fn come_back_after(seconds: u64) -> Reply {
    (429, json!(seconds))
}

impl ApiServer {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), state: Arc::default() };
        let state = server.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                // A client that goes away mid-request is no failure of the script.
                std::thread::spawn(move || serve(stream, &state).ok());
            }
        });
        server
    }

    pub fn kubeconfig(&self) -> String {
        kubeconfig_for(self.address)
    }

    /// Queues replies for a path. Each is given once, and then the default is back.
    pub fn script(&self, verb: Verb, path: &str, replies: impl IntoIterator<Item = Reply>) {
        self.state.lock().unwrap().scripts.entry((verb, path.into())).or_default().extend(replies);
    }

    /// Has discovery name one kind, however often a test asks.
    pub fn serve_kind(&self, api_version: &str, kind: &str, plural: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let version = json!({"groupVersion": api_version, "version": version});
        let groups = json!({"groups": [{"name": group, "versions": [version], "preferredVersion": version}]});
        let resource = json!({"name": plural, "singularName": "", "kind": kind, "namespaced": true, "verbs": []});
        let resources = json!({"groupVersion": api_version, "resources": [resource]});
        self.script(Verb::Get, "/apis", vec![(200, groups); 100]);
        self.script(Verb::Get, &format!("/apis/{api_version}"), vec![(200, resources); 100]);
    }

    /// Drops the replies that are still queued for a path.
    pub fn clear(&self, verb: Verb, path: &str) {
        self.state.lock().unwrap().scripts.remove(&(verb, path.into()));
    }

    /// One parameter of each request for a path so far; empty where it was not given.
    pub fn asked(&self, verb: Verb, path: &str, parameter: &str) -> Vec<String> {
        let state = self.state.lock().unwrap();
        let queries = state.asked.get(&(verb, path.into())).into_iter().flatten();
        queries.map(|query| query.get(parameter).cloned().unwrap_or_default()).collect()
    }

    pub fn wait_for_watch(&self, path: &str) {
        wait_until(&format!("{path} is watched"), || self.state.lock().unwrap().open_watches.contains_key(path));
    }

    /// Sends an event to the watch of a path, once there is one.
    pub fn send(&self, path: &str, event_type: &str, object: &Value) {
        let line = json!({"type": event_type, "object": object});
        self.wait_for_watch(path);
        let state = self.state.lock().unwrap();
        (&state.open_watches[path]).write_all(format!("{line}\n").as_bytes()).unwrap();
    }

    /// Sends a last line, if any, and ends the watch of a path. Then waits for the next one.
    pub fn end_watch(&self, path: &str, last_line: Option<&str>) {
        self.close_watch(path, last_line);
        self.wait_for_watch(path);
    }

    /// Like `end_watch`, where no other is expected to open.
    pub fn close_watch(&self, path: &str, last_line: Option<&str>) {
        self.wait_for_watch(path);
        let mut stream = self.state.lock().unwrap().open_watches.remove(path).unwrap();
        if let Some(line) = last_line {
            stream.write_all(format!("{line}\n").as_bytes()).unwrap();
        }
    }
}

pub fn kubeconfig_for(address: SocketAddr) -> String {
    let config = json!({
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": format!("http://{address}")}}],
        "users": [{"name": "u", "user": {}}],
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
    });
    config.to_string()
}

/// Answers one request. The end of each body is the end of its connection.
fn serve(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let Some(target) = head.first().and_then(|line| line.split(' ').nth(1)) else { return Ok(()) };
    let (path, query) = target.split_once('?').unwrap_or((target, ""));
    let pairs = query.split('&').filter_map(|pair| pair.split_once('='));
    let mut query: Query = pairs.map(|(key, value)| (key.into(), value.into())).collect();
    let mut verb = if query.contains_key("watch") { Verb::Watch } else { Verb::Get };
    if head[0].starts_with("POST") {
        verb = Verb::Create;
        let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
        query.insert("body".into(), std::io::read_to_string(reader.take(length.parse().unwrap()))?);
    }
    let is_list = query.contains_key("limit");

    let authorization = head.iter().find_map(|line| line.strip_prefix("authorization: "));
    query.extend(authorization.map(|value| ("authorization".into(), value.into())));

    let mut state = state.lock().unwrap();
    state.asked.entry((verb, path.into())).or_default().push(query);
    let (code, body) = match state.scripts.get_mut(&(verb, path.into())).and_then(VecDeque::pop_front) {
        Some(reply) => reply,
        None if verb == Verb::Watch => {
            write_head(&mut stream, 200, &[])?;
            state.open_watches.insert(path.into(), stream);
            return Ok(());
        }
        None if is_list => page(&[], "1", ""),
        None if path == "/apis" => (200, json!({"apiVersion": "v1", "kind": "APIGroupList", "groups": []})),
        None => failure(404),
    };
    drop(state);
    // Flow control refuses in plain text, and says in a header alone when to come back.
    if let Some(seconds) = body.as_u64() {
        return write!(
            stream,
            "HTTP/1.1 {code} Scripted\r\nRetry-After: {seconds}\r\nConnection: close\r\n\r\nToo many."
        );
    }
    write_head(&mut stream, code, items(&body["warnings"]))?;
    stream.write_all(body.to_string().as_bytes())
}

fn write_head(stream: &mut TcpStream, code: u16, warnings: &[Value]) -> std::io::Result<()> {
    write!(stream, "HTTP/1.1 {code} Scripted\r\n")?;
    for warning in warnings {
        write!(stream, "Warning: 299 - {warning}\r\n")?;
    }
    write!(stream, "Content-Type: application/json\r\nConnection: close\r\n\r\n")
}
