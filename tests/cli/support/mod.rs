//! Runs the binary, and makes the files that it reads.

pub mod api_server;
pub mod server;
pub mod shop;

use std::io::{BufRead, BufReader, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Far longer than anything takes. It only keeps a failing test from hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A command that has ended.
pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).map_err(|error| format!("{error}: {}{}", self.out, self.err)).unwrap()
    }

    /// Like "deny:rule-a warn:rule-b".
    pub fn findings(&self) -> String {
        let name = |finding: &Value| format!("{}:{}", text(&finding["action"]), text(&finding["rule"]));
        items(&self.json()["findings"]).iter().map(name).collect::<Vec<_>>().join(" ")
    }
}

/// Empty for null.
pub fn text(value: &Value) -> &str {
    if value.is_null() { "" } else { value.as_str().unwrap() }
}

/// Empty for null.
pub fn items(value: &Value) -> &[Value] {
    if value.is_null() { &[] } else { value.as_array().unwrap() }
}

#[track_caller]
pub fn assert_contains(text: &str, words: &str) {
    assert!(text.contains(words), "expected {words:?} in:\n{text}");
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub fn command(folder: impl AsRef<Path>, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command.current_dir(folder).args(args.split_whitespace());
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // So that no phrase is split over two lines. `reports.rs` tests the wrapping.
    command.env("COLUMNS", "5000").env_remove("CLICOLOR_FORCE");
    for variable in ["HTTPS_PROXY", "https_proxy", "NO_PROXY", "no_proxy"] {
        command.env_remove(variable);
    }
    command
}

pub fn berth_with(folder: impl AsRef<Path>, args: &str, input: &str) -> Run {
    run(&mut command(&folder, args), input)
}

pub fn run(command: &mut Command, input: &str) -> Run {
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn berth(folder: impl AsRef<Path>, args: &str) -> Run {
    berth_with(folder, args, "")
}

/// Runs a command in the repository, against the example cluster.
pub fn in_cluster(args: &str, input: &str) -> Run {
    berth_with(ROOT, &format!("{args} --cluster examples/cluster.yaml"), input)
}

/// The lines of a running command's output, which can be waited for with a timeout.
pub fn lines_of(output: impl Read + Send + 'static) -> Receiver<String> {
    let (sender, lines) = channel();
    std::thread::spawn(move || {
        for line in BufReader::new(output).lines().map_while(Result::ok) {
            // The test may be over.
            let _ = sender.send(line);
        }
    });
    lines
}

/// A file of the repository.
pub fn read(path: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join(path)).unwrap()
}

pub fn example(name: &str) -> String {
    read(&format!("examples/{name}"))
}

/// A temporary folder with these files.
pub fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

/// A policy file with these fields in its `spec`.
pub fn policy(spec: &str) -> String {
    format!("apiVersion: berth/v1\nkind: Policy\nspec: {{{spec}}}\n")
}
