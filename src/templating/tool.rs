//! Runs one build, with no shell and no network, and within the limits of time and size.

use std::ffi::OsString;
use std::io::{self, Read};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::{Builder, Gap, Reason, Rendering};
use crate::child::TiedChild;
use crate::input::{FileError, MAX_FILE_BYTES};
use crate::syntax::decode;

/// How much of a tool's standard error is kept.
const MAX_COMPLAINT_BYTES: u64 = 1 << 20;
/// Neither tool has a switch against fetching, but both heed a proxy, and nothing listens on port 0.
const DEAD_PROXY: &str = "http://127.0.0.1:0";
const POLL: Duration = Duration::from_micros(200);

const NO_HELM: (&str, &str) = ("`helm` is not on PATH", "install it as https://helm.sh/docs/intro/install says");
const NO_KUSTOMIZE: (&str, &str) =
    ("neither `kustomize` nor `kubectl` is on PATH", "install one as https://kubernetes.io/docs/tasks/tools says");

/// One run of a tool.
pub struct Call<'a> {
    pub program: &'static str,
    pub args: &'a [OsString],
    /// The `Chart.yaml` or the kustomization.
    pub recipe: &'a Path,
    /// Turns the tool's error into Berth's own words. The error may quote a secret, so it is never passed on.
    pub cause_of: &'a dyn Fn(&str) -> Option<Cause>,
}

/// Why a tool has failed.
pub enum Cause {
    Failed(String),
    /// For a reason that reports count by itself.
    Other(Gap),
}

impl Builder {
    /// What the tool prints.
    pub(super) fn run(&self, call: &Call<'_>) -> Result<String, Gap> {
        self.may_run(call.recipe)?;
        let output = self.outputs.get(format!("{} {:?}", call.program, call.args), || run(call, self.timeout));
        output.map_err(|gap| match gap.reason {
            Reason::ToolMissing => Gap { is_an_error: self.rendering == Rendering::Required, ..gap },
            _ => gap,
        })
    }

    pub(super) fn may_run(&self, recipe: &Path) -> Result<(), Gap> {
        if self.rendering == Rendering::Off {
            return Err(Gap::note(Reason::NotRendered, FileError::new(recipe, "--no-render runs no tool"), ""));
        }
        Ok(())
    }
}

fn run(call: &Call<'_>, timeout: Duration) -> Result<String, Gap> {
    let Call { program, args, recipe, .. } = *call;
    let mut command = Command::new(program);
    command.args(args).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.env("GIT_ALLOW_PROTOCOL", "none").env_remove("NO_PROXY").env_remove("no_proxy");
    command.envs(["HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy"].map(|name| (name, DEAD_PROXY)));
    let mut child = match TiedChild::spawn(&mut command) {
        Ok(child) => child,
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Err(missing_tool(program, recipe)),
        Err(error) => return Err(Gap::failed(FileError::new(recipe, format!("cannot run `{program}`: {error}")))),
    };
    let failure = |cause: String| Gap::failed(FileError::new(recipe, format!("`{program}` {cause}")));
    match ending_of(&mut child.process, timeout).map_err(failure)? {
        Ending::Printed(output) => Ok(output),
        Ending::Failed(status, error) => {
            let advice = match program {
                "helm" => "run `helm template` to see its own message, which may quote a secret",
                "kubectl" => "run `kubectl kustomize` to see its own message, which may quote a secret",
                _ => "run `kustomize build` to see its own message, which may quote a secret",
            };
            let unknown = || Gap { advice, ..failure(format!("failed with {status}")) };
            Err((call.cause_of)(&error).map_or_else(unknown, |cause| match cause {
                Cause::Failed(words) => Gap { advice, ..failure(format!("failed: {words}")) },
                Cause::Other(gap) => gap,
            }))
        }
    }
}

pub fn missing_tool(program: &str, recipe: &Path) -> Gap {
    let (cause, advice) = if program == "helm" { NO_HELM } else { NO_KUSTOMIZE };
    Gap::note(Reason::ToolMissing, FileError::new(recipe, cause), advice)
}

/// How a tool has ended by itself.
enum Ending {
    Printed(String),
    Failed(ExitStatus, String),
}

/// The error completes a sentence that starts with the program.
fn ending_of(child: &mut Child, timeout: Duration) -> Result<Ending, String> {
    let started = Instant::now();
    let left = || timeout.saturating_sub(started.elapsed());
    let too_slow = || format!("was stopped at the limit of {} s; --render-timeout sets it", timeout.as_secs());
    let (Some(stdout), Some(stderr)) = (child.stdout.take(), child.stderr.take()) else {
        return Err("has no output".into());
    };
    let output = in_background(|| head_of(stdout, MAX_FILE_BYTES + 1));
    let complaints = in_background(|| keep_head_of(stderr));

    let output = output.recv_timeout(left()).map_err(|_| too_slow())?;
    let output = output.map_err(|error| format!("cannot be read: {error}"))?;
    if output.len() as u64 > MAX_FILE_BYTES {
        return Err(format!("was stopped at the limit of {} MiB of output", MAX_FILE_BYTES >> 20));
    }
    let status = loop {
        match child.try_wait().map_err(|error| format!("cannot be waited for: {error}"))? {
            Some(status) => break status,
            None if left().is_zero() => return Err(too_slow()),
            None => std::thread::sleep(POLL),
        }
    };
    if status.success() {
        return Ok(Ending::Printed(decode(&output).into_owned()));
    }
    let complaints = complaints.recv_timeout(left()).ok().and_then(Result::ok).unwrap_or_default();
    Ok(Ending::Failed(status, error_among(&decode(&complaints))))
}

/// The thread is not joined, since a child of the tool may hold the pipe open for ever.
fn in_background(read: impl FnOnce() -> io::Result<Vec<u8>> + Send + 'static) -> Receiver<io::Result<Vec<u8>>> {
    let (sender, receiver) = channel();
    std::thread::spawn(move || sender.send(read()));
    receiver
}

fn head_of(pipe: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads on past the limit, so that a talkative tool is not held up.
fn keep_head_of(mut pipe: impl Read) -> io::Result<Vec<u8>> {
    let head = head_of(&mut pipe, MAX_COMPLAINT_BYTES)?;
    io::copy(&mut pipe, &mut io::sink())?;
    Ok(head)
}

/// Both tools print their warnings first, and start the cause with `Error:` or `error:`.
fn error_among(complaints: &str) -> String {
    let lines = || complaints.lines().map(str::trim).filter(|line| !line.is_empty());
    let first_error = lines().position(|line| line.starts_with("Error:") || line.starts_with("error:"));
    lines().skip(first_error.unwrap_or(0)).collect::<Vec<&str>>().join(" ")
}

/// Our words for the first of these marks that a tool's error has.
pub fn known_cause(error: &str, causes: &[(&str, &'static str)]) -> Option<&'static str> {
    causes.iter().find(|(mark, _)| error.contains(mark)).map(|(_, cause)| *cause)
}
