//! Tests of the built binary, as a user runs it. They need no cluster.
#![allow(clippy::unwrap_used, reason = "the helpers of a test fail by panicking too")]

mod catalogue;
mod commands;
mod formats;
mod repository;
mod server;
mod webhook;

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Run {
    code: i32,
    out: String,
    err: String,
}

impl Run {
    fn json(&self) -> Value {
        serde_json::from_str(&self.out).map_err(|error| format!("{error}: {}{}", self.out, self.err)).unwrap()
    }

    /// Like "deny:rule-a warn:rule-b".
    fn findings(&self) -> String {
        let name =
            |finding: &Value| format!("{}:{}", finding["action"].as_str().unwrap(), finding["rule"].as_str().unwrap());
        self.json()["findings"].as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(" ")
    }
}

fn command(folder: impl AsRef<Path>, args: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_berth"));
    command
        .current_dir(folder)
        .args(args.split_whitespace())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    command
}

fn berth_with(folder: impl AsRef<Path>, args: &str, input: &str) -> Run {
    let mut child = command(&folder, args).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    Run {
        code: output.status.code().unwrap(),
        out: String::from_utf8(output.stdout).unwrap(),
        err: String::from_utf8(output.stderr).unwrap(),
    }
}

fn berth(folder: impl AsRef<Path>, args: &str) -> Run {
    berth_with(folder, args, "")
}

fn example(name: &str) -> String {
    std::fs::read_to_string(Path::new(ROOT).join("examples").join(name)).unwrap()
}

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    folder
}

fn policy(spec: &str) -> String {
    format!("apiVersion: berth/v1\nkind: Policy\nspec: {{{spec}}}\n")
}
