//! Standard output holds the report and nothing else; everything else goes to standard error.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crate::input::FileError;
use crate::manifest::ManifestFile;
use crate::run::no_objects;
use crate::text::printable;

const QUIET_START: Duration = Duration::from_millis(300);
const REDRAW: Duration = Duration::from_millis(100);

/// Buffered standard output, which knows whether to use colour.
pub struct Output {
    stdout: BufWriter<Stdout>,
    pub colour: bool,
}

impl Output {
    pub fn stdout() -> Self {
        let is_refused = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
        Self { stdout: BufWriter::new(io::stdout()), colour: io::stdout().is_terminal() && !is_refused }
    }
}

/// A reader that has seen enough, such as `head`, is no error and does not change the exit code.
fn unless_closed<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(instead) } else { Err(error) })
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        unless_closed(self.stdout.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.stdout.flush(), ())
    }
}

/// Writes a line to standard error. Unlike `eprintln!`, it does not panic if that is closed.
pub fn complain(level: &str, message: impl Display) {
    let _ = writeln!(io::stderr(), "{level}: {}", printable(&message.to_string()));
}

/// For commands whose output has no place for the errors of reading `paths`. True if there were any.
pub fn complain_of_errors(paths: &[PathBuf], files: &[ManifestFile]) -> bool {
    let mut errors: Vec<FileError> = files.iter().flat_map(|file| file.errors.clone()).collect();
    errors.extend(no_objects(paths, files));
    for error in &errors {
        complain("error", error);
    }
    !errors.is_empty()
}

/// One line on a terminal that shows how a long job is going, and is wiped at its end.
pub struct ProgressLine {
    /// `None` off a terminal.
    next_draw: Option<Instant>,
    is_drawn: bool,
}

impl ProgressLine {
    pub fn new() -> Self {
        Self { next_draw: io::stderr().is_terminal().then(|| Instant::now() + QUIET_START), is_drawn: false }
    }

    /// Draws the line, unless it was drawn a moment ago.
    pub fn show(&mut self, status: impl Display) {
        if self.next_draw.is_some_and(|due| Instant::now() >= due) {
            self.next_draw = Some(Instant::now() + REDRAW);
            self.is_drawn = true;
            let _ = write!(io::stderr(), "\r\x1b[K{}", printable(&status.to_string()));
        }
    }
}

impl Drop for ProgressLine {
    fn drop(&mut self) {
        if self.is_drawn {
            let _ = write!(io::stderr(), "\r\x1b[K");
        }
    }
}
