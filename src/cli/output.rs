//! Standard output holds the report and nothing else; everything else goes to standard error.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::os::fd::AsFd;
use std::path::PathBuf;

use terminal_size::{Height, Width, terminal_size_of};

use super::progress;
use crate::input::FileError;
use crate::report::{Coverage, Look, Paragraph, Screen, Tone};
use crate::repository::Sources;

/// For a pipe or a file.
const DEFAULT_WIDTH: usize = 120;
const MIN_WIDTH: usize = 40;

/// Buffered standard output, which knows how its reader wants a report.
pub struct Output {
    stdout: BufWriter<Stdout>,
    /// What goes into a pipe may end up on the terminal too, in the middle of the progress line.
    is_a_file: bool,
    pub look: Look,
}

impl Output {
    pub fn stdout(verbose: bool) -> Self {
        let size = terminal_size_of(io::stdout());
        let target = io::stdout().as_fd().try_clone_to_owned().and_then(|copy| File::from(copy).metadata());
        Self {
            stdout: BufWriter::new(io::stdout()),
            is_a_file: target.is_ok_and(|target| target.is_file()),
            look: look(io::stdout().is_terminal(), size, verbose),
        }
    }

    pub fn screen(&mut self) -> Screen<'_> {
        let look = self.look;
        Screen::new(self, look)
    }
}

fn look(is_terminal: bool, size: Option<(Width, Height)>, verbose: bool) -> Look {
    let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    let has_colours = is_terminal && variable("TERM").is_none_or(|name| name != "dumb");
    let is_forced = variable("CLICOLOR_FORCE").is_some_and(|value| value != "0");
    let width = variable("COLUMNS").and_then(|columns| columns.parse().ok()).or(size.map(|(width, _)| width.0));
    Look {
        width: width.map_or(DEFAULT_WIDTH, usize::from).max(MIN_WIDTH),
        colour: (has_colours || is_forced) && variable("NO_COLOR").is_none(),
        verbose,
    }
}

/// A reader that has seen enough, such as `head`, is no error and does not change the exit code.
fn unless_closed<T>(result: io::Result<T>, instead: T) -> io::Result<T> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(instead) } else { Err(error) })
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_a_file {
            progress::hide();
        }
        unless_closed(self.stdout.write(bytes), bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        unless_closed(self.stdout.flush(), ())
    }
}

/// Writes to standard error. Unlike `eprintln!`, it does not panic if that is closed.
fn complain(level: &str, tone: Tone, message: impl Display) {
    progress::hide();
    let mut stderr = io::stderr();
    let mut look = look(stderr.is_terminal(), terminal_size_of(&stderr), false);
    // An error in a log stays one line, so that it can be searched for.
    if tone == Tone::Bad && !stderr.is_terminal() {
        look.width = usize::from(u16::MAX);
    }
    let _ = Screen::new(&mut stderr, look).say(&Paragraph::new(level, tone, format!(" {message}")));
}

pub fn error(message: impl Display) {
    complain("error:", Tone::Bad, message);
}

pub fn warning(message: impl Display) {
    complain("warning:", Tone::Warning, message);
}

pub fn note(message: impl Display) {
    complain("note:", Tone::Strong, message);
}

/// For commands whose output has no place for the errors of reading `paths`. True if there were any.
pub fn complain_of_errors(paths: &[PathBuf], sources: &Sources) -> bool {
    let coverage = Coverage { builds: sources.builds.clone() };
    if sources.builds.iter().any(|build| build.gap.is_some()) {
        for line in coverage.notes(false).into_iter().chain(coverage.summary()) {
            note(line);
        }
    }
    let mut errors: Vec<FileError> = sources.errors();
    errors.extend(sources.no_objects(paths));
    for error in &errors {
        self::error(error);
    }
    !errors.is_empty()
}
