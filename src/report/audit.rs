//! The text of `berth audit`: a summary by rule and by namespace, and then each workload with its findings.

use std::cmp::Reverse;
use std::io;

use super::groups::{Group, GroupBy};
use super::screen::{Paragraph, Screen, TableRow, Tone};
use super::text::tone_of;
use super::{Report, Row};

/// Without --verbose, the summary has only the namespaces with the most findings.
const MAX_NAMESPACES: usize = 10;

pub(super) fn write_findings(report: &Report, screen: &mut Screen<'_>) -> io::Result<()> {
    if report.shown().next().is_none() {
        return Ok(());
    }
    if !matches!(report.grouped_by, Some(GroupBy::Rule)) {
        write_summary("RULE", report.groups_by(|row| &row.rule), usize::MAX, screen)?;
    }
    let Some(by) = &report.grouped_by else {
        let most = if screen.look.verbose { usize::MAX } else { MAX_NAMESPACES };
        write_summary("NAMESPACE", report.groups(), most, screen)?;
        return write_list(&report.shown().collect::<Vec<_>>(), screen);
    };
    write_summary(&by.heading().to_uppercase(), report.groups(), usize::MAX, screen)?;
    for group in report.groups().iter().filter(|group| !group.shown.is_empty()) {
        screen.blank()?;
        screen.verdict(&format!("{}: {}", by.heading(), group.name), Tone::Strong, "")?;
        write_list(&group.shown, screen)?;
    }
    Ok(())
}

fn write_list(shown: &[&Row], screen: &mut Screen<'_>) -> io::Result<()> {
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
            let cells =
                [(finding.action.name().into(), tone_of(finding.action)), (finding.rule.to_string(), Tone::Plain)];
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

fn write_summary(heading: &str, mut groups: Vec<Group<'_>>, most: usize, screen: &mut Screen<'_>) -> io::Result<()> {
    groups.retain(|group| !group.shown.is_empty());
    groups.sort_by_key(|group| Reverse((group.deny, group.warn)));
    let mut rows = vec![TableRow::headings(&[heading, "DENY", "WARN"], "")];
    let cell =
        |number: usize, tone: Tone| if number == 0 { ("-".into(), Tone::Plain) } else { (number.to_string(), tone) };
    for Group { name, deny, warn, .. } in groups.iter().take(most) {
        let cells = [((*name).into(), Tone::Plain), cell(*deny, Tone::Bad), cell(*warn, Tone::Warning)];
        rows.push(TableRow::new(cells, Vec::new()));
    }
    if groups.len() > most {
        rows.push(TableRow::plain([format!("and {} more", groups.len() - most)], ""));
    }
    screen.table(&rows)
}
