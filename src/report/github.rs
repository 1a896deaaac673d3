//! GitHub Actions workflow commands, which annotate the lines of a pull request.

use std::io::{self, Write};

use super::{Report, Repository};
use crate::policy::Action;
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
        let place = row.location.as_ref().map(|at| {
            let (start, end) = (at.span.start, at.span.end);
            // Columns are only allowed within one line.
            let columns = if start.line == end.line {
                format!("col={},endColumn={},", start.column, end.column)
            } else {
                String::new()
            };
            format!(
                "file={},line={},endLine={},{columns}",
                property(&repository.relative(&at.file)),
                start.line,
                end.line
            )
        });
        writeln!(
            out,
            "::{level} {}title={}::{}",
            place.unwrap_or_default(),
            row.rule,
            data(&printable(&row.full_text()))
        )?;
    }
    for error in &report.errors {
        let line = error.line.map(|line| format!(",line={line}")).unwrap_or_default();
        writeln!(
            out,
            "::error file={}{line},title=unreadable::{}",
            property(&repository.relative(&error.file)),
            data(&error.message)
        )?;
    }
    Ok(())
}
