//! GitHub Actions workflow commands, which annotate the lines of a pull request.

use std::io::{self, Write};

use super::{Report, Repository};
use crate::manifest::Location;
use crate::policy::Action;
use crate::syntax::Span;
use crate::text::printable;

/// A line break would start a new command, and `##[` is the runner's older way to do so.
fn data(text: &str) -> String {
    let lines = text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A");
    printable(&lines).replace("##[", "## [")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

pub(super) fn write(report: &Report, repository: &Repository, out: &mut dyn Write) -> io::Result<()> {
    for row in report.shown() {
        let level = if row.action == Action::Deny { "error" } else { "warning" };
        let place = row.location.as_ref().filter(|at| at.is_a_file).map(|at| place(at, repository)).unwrap_or_default();
        writeln!(out, "::{level} {place}title={}::{}", row.rule, data(&printable(&row.full_text())))?;
    }
    for error in &report.all_errors() {
        if !error.is_in_a_file() {
            let line = error.line.map(|line| format!("line {line} of the input: ")).unwrap_or_default();
            writeln!(out, "::error title=unreadable::{line}{}", data(&error.message))?;
            continue;
        }
        let file = property(&repository.relative(&error.file));
        let line = error.line.map(|line| format!(",line={line}")).unwrap_or_default();
        writeln!(out, "::error file={file}{line},title=unreadable::{}", data(&error.message))?;
    }
    Ok(())
}

fn place(at: &Location, repository: &Repository) -> String {
    let Span { start, end } = at.span;
    let file = property(&repository.relative(&at.file));
    let mut place = format!("file={file},line={},endLine={},", start.line, end.line);
    // Columns are only allowed within one line.
    if start.line == end.line {
        place += &format!("col={},endColumn={},", start.column, end.column);
    }
    place
}
