//! The text of `berth audit`: a summary by rule and by namespace, and then each workload with its findings.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io;

use super::screen::{Paragraph, Screen, TableRow, Tone};
use super::text::tone_of;
use super::{Report, Row};
use crate::policy::Action;

/// Without --verbose, the summary has only the namespaces with the most findings.
const MAX_NAMESPACES: usize = 10;

pub(super) fn write_findings(report: &Report, screen: &mut Screen<'_>) -> io::Result<()> {
    let shown: Vec<&Row> = report.shown().collect();
    if shown.is_empty() {
        return Ok(());
    }
    write_summary("RULE", &shown, |row| row.rule, usize::MAX, screen)?;
    let most = if screen.look.verbose { usize::MAX } else { MAX_NAMESPACES };
    write_summary("NAMESPACE", &shown, namespace_of, most, screen)?;

    let mut by_object: Vec<&[&Row]> = shown.chunk_by(|one, next| one.object == next.object).collect();
    by_object.sort_by_key(|findings| Reverse(findings.iter().map(|row| row.action).max()));
    let mut rows = Vec::new();
    for findings in by_object {
        for (index, finding) in findings.iter().enumerate() {
            let is_restated = findings[..index].last().is_some_and(|before| finding.restates(before));
            let mut text = vec![Paragraph::plain(if is_restated { "for the same reason" } else { &finding.message })];
            if screen.look.verbose {
                text.push(Paragraph::note(&format!("at {}", finding.field)));
                text.extend(finding.notes.iter().map(|note| Paragraph::note(note)));
            }
            text.extend(screen.help_once(&finding.hint));
            let cells = [(finding.action.name().into(), tone_of(finding.action)), (finding.rule.into(), Tone::Plain)];
            rows.push(TableRow {
                title: (index == 0).then(|| finding.object.to_string()),
                ..TableRow::new(cells, text)
            });
        }
    }
    screen.table(&rows)
}

/// What to do next, said once for all findings.
pub(super) fn advice(report: &Report) -> Vec<Paragraph> {
    let mut advice = Vec::new();
    if report.shown().any(|row| !row.override_hint.is_empty()) {
        advice.push(Paragraph::help("for denials that are deliberate, --suggest-overrides writes the overrides"));
    }
    if report.shown().next().is_some() {
        advice.push(Paragraph::help(
            "`berth rules RULE` explains a rule, and --verbose adds each finding's field and notes",
        ));
    }
    advice
}

fn namespace_of(row: &Row) -> &str {
    if row.object.namespace.is_empty() { &row.object.name } else { &row.object.namespace }
}

fn write_summary(
    heading: &str,
    findings: &[&Row],
    key: fn(&Row) -> &str,
    most: usize,
    screen: &mut Screen<'_>,
) -> io::Result<()> {
    let mut counts: BTreeMap<&str, (usize, usize)> = BTreeMap::new();
    for finding in findings {
        let (denials, warnings) = counts.entry(key(finding)).or_default();
        *(if finding.action == Action::Deny { denials } else { warnings }) += 1;
    }
    let mut counts: Vec<(&str, (usize, usize))> = counts.into_iter().collect();
    counts.sort_by_key(|(_, numbers)| Reverse(*numbers));
    let mut rows = vec![TableRow::headings(&[heading, "DENY", "WARN"], "")];
    let cell =
        |number: usize, tone: Tone| if number == 0 { ("-".into(), Tone::Plain) } else { (number.to_string(), tone) };
    for (name, (denials, warnings)) in counts.iter().take(most) {
        let cells = [((*name).into(), Tone::Plain), cell(*denials, Tone::Bad), cell(*warnings, Tone::Warning)];
        rows.push(TableRow::new(cells, Vec::new()));
    }
    if counts.len() > most {
        rows.push(TableRow::plain([format!("and {} more", counts.len() - most)], ""));
    }
    screen.table(&rows)
}
