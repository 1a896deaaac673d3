//! Child processes that end when Berth does, however it ends.
//!
//! No handler runs on SIGKILL. So beside each child a shell waits on a pipe that only Berth holds open, and kills the
//! child when the pipe closes.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Output, Stdio};

const WATCH: &str = r#"read -r target || exit; read -r _; kill -s KILL -- "$target""#;

/// A running program. It is killed when this is dropped.
pub struct TiedChild {
    pub process: Child,
    /// Dropped after the child has been killed, and then kills the child's own children.
    _watcher: Watcher,
}

/// `None` on a system without a shell.
struct Watcher(Option<Child>);

/// Whether a program talks to the user.
#[derive(Clone, Copy, PartialEq)]
pub enum Terminal {
    /// The program stays in Berth's process group, so that it can read the terminal. Its own children are not killed.
    Shared,
    Unused,
}

impl TiedChild {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let (process, watcher) = spawn_watched(command, Terminal::Unused)?;
        Ok(Self { process, _watcher: watcher })
    }
}

impl Drop for TiedChild {
    fn drop(&mut self) {
        // Both fail only if it has ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// Runs a program to its end. What it leaves running, such as a browser for logging in, is left alone.
pub fn output(command: &mut Command, terminal: Terminal) -> io::Result<Output> {
    let (process, mut watcher) = spawn_watched(command.stdout(Stdio::piped()), terminal)?;
    let output = process.wait_with_output();
    if let Some(shell) = &mut watcher.0 {
        let _ = shell.kill();
    }
    output
}

fn spawn_watched(command: &mut Command, terminal: Terminal) -> io::Result<(Child, Watcher)> {
    let mut shell = Command::new("/bin/sh");
    // The shell gets its own process group, so that Ctrl-C does not kill it before it has killed the child.
    shell.args(["-c", WATCH]).env_clear().process_group(0);
    let mut watcher = Watcher(shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().ok());

    if terminal == Terminal::Unused {
        command.process_group(0);
    }
    let process = command.spawn()?;
    let whole_group = if terminal == Terminal::Unused { "-" } else { "" };
    if let Some(pipe) = watcher.0.as_mut().and_then(|shell| shell.stdin.as_mut()) {
        pipe.write_all(format!("{whole_group}{}\n", process.id()).as_bytes())?;
    }
    Ok((process, watcher))
}

impl Drop for Watcher {
    fn drop(&mut self) {
        if let Some(shell) = &mut self.0 {
            // Waiting closes its standard input first.
            let _ = shell.wait();
        }
    }
}
