//! JUnit XML, for CI systems that show test reports.

use std::io::{self, Write};

use super::Report;
use crate::policy::Action;
use crate::text::printable;

fn escaped(text: &str) -> String {
    let entities = [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;"), ('"', "&quot;")];
    entities.iter().fold(printable(text).into_owned(), |text, (raw, entity)| text.replace(*raw, entity))
}

/// A case for each finding, clean object and unreadable file. Findings below `fail_on` pass, with their text.
pub(super) fn write(report: &Report, fail_on: Action, out: &mut dyn Write) -> io::Result<()> {
    let errors = report.all_errors();
    let tests = report.shown().count() + report.clean.len() + errors.len();
    let failures = report.shown().filter(|row| row.action >= fail_on).count();
    let totals = format!(r#"name="berth" tests="{tests}" failures="{failures}" errors="{}""#, errors.len());
    writeln!(out, "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites {totals}>\n  <testsuite {totals}>")?;
    let mut case = |class: &str, name: &str, body: String| {
        writeln!(out, r#"    <testcase classname="{}" name="{}">{body}</testcase>"#, escaped(class), escaped(name))
    };
    for row in report.shown() {
        let place =
            row.location.as_ref().map(|at| format!("{}:{}:{}: ", at.file, at.span.start.line, at.span.start.column));
        let text = escaped(&format!("{}[{}] {}", place.unwrap_or_default(), row.rule, row.full_text()));
        let body = if row.action >= fail_on {
            format!(r#"<failure type="{}" message="{}">{text}</failure>"#, row.rule, escaped(&row.message))
        } else {
            format!("<system-out>{text}</system-out>")
        };
        let file = row.location.as_ref().map_or("cluster", |at| &at.file);
        case(file, &format!("{} [{}] {}", row.object, row.rule, row.field), body)?;
    }
    for (file, object) in &report.clean {
        case(file, &object.to_string(), String::new())?;
    }
    for error in &errors {
        case(&error.file, &error.place(), format!(r#"<error message="{}"/>"#, escaped(&error.message)))?;
    }
    writeln!(out, "  </testsuite>\n</testsuites>")
}
