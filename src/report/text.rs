//! Findings as rustc would show them.

use std::collections::BTreeMap;
use std::io::{self, Write};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Report, Row};
use crate::policy::Action;
use crate::syntax::Position;
use crate::text::{count, is_disruptive, listed, printable};

pub(super) fn write(report: &Report, colour: bool, out: &mut dyn Write) -> io::Result<()> {
    for row in report.shown() {
        writeln!(out, "{}\n", render(row, colour))?;
    }
    for error in &report.errors {
        writeln!(out, "error: {}\n", printable(&error.to_string()))?;
    }
    let tally = [(Action::Deny, "denial"), (Action::Warn, "warning"), (Action::Audit, "audit finding")];
    let found =
        tally.iter().map(|(action, noun)| (report.count(*action), *noun)).chain([(report.errors.len(), "error")]);
    let found: Vec<String> =
        found.filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
    let hidden = if report.count(Action::Audit) > 0 { " (`-o json` lists audit findings)" } else { "" };
    writeln!(
        out,
        "{}: {}{hidden}",
        count(report.objects, "object"),
        if found.is_empty() { "no findings".into() } else { found.join(", ") }
    )?;

    let mut skipped: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    report.skipped.iter().for_each(|(rule, reason)| skipped.entry(reason).or_default().push(rule));
    for (reason, rules) in skipped {
        let which = if rules.len() > 3 { count(rules.len(), "rule") } else { listed(rules) };
        let advice = if reason.starts_with("no nodes") { "; pass --cluster or --live" } else { "" };
        writeln!(out, "note: skipped {which} where {reason}{advice}")?;
    }
    if report.other_files > 0 {
        writeln!(out, "note: skipped {} with no Kubernetes object", count(report.other_files, "file"))?;
    }
    if report.templates > 0 {
        let templates = count(report.templates, "unrendered template");
        writeln!(out, "note: skipped {templates}; for a chart, run `helm template CHART | berth validate -`")?;
    }
    Ok(())
}

pub fn render(row: &Row, colour: bool) -> String {
    let level = if row.action == Action::Deny { Level::ERROR } else { Level::WARNING }.with_name(row.action.name());
    let safe = |text: &str| printable(text).into_owned();
    let mut group = Group::with_title(level.primary_title(safe(&row.message)).id(row.rule));
    let mut context = format!("in {}, at {}", row.object, row.field);
    if let Some(at) = &row.location {
        context += &at.template.as_ref().map(|template| format!(", from {template}")).unwrap_or_default();
        group = match &at.excerpt {
            Some((first_line, lines)) => {
                // One character for another, so that the columns still hold.
                let source: String = lines
                    .chars()
                    .map(|c| if is_disruptive(c) && !matches!(c, '\n' | '\t') { '\u{fffd}' } else { c })
                    .collect();
                let marks = at.marks.iter().enumerate().filter_map(|(index, (span, label))| {
                    let (start, line_end) = offset(&source, *first_line, span.start)?;
                    let end =
                        offset(&source, *first_line, span.end).map_or(line_end, |(end, _)| end.clamp(start, line_end));
                    let kind = if index == 0 || label.starts_with("requires") {
                        AnnotationKind::Primary
                    } else {
                        AnnotationKind::Context
                    };
                    Some(kind.span(start..end).label((!label.is_empty()).then(|| safe(label))))
                });
                let marks: Vec<_> = marks.collect();
                group.element(
                    Snippet::source(source).path(safe(&at.file)).line_start(*first_line as usize).annotations(marks),
                )
            }
            None => group.element(
                Origin::path(safe(&at.file))
                    .line(at.span.start.line as usize)
                    .char_column(at.span.start.column as usize),
            ),
        };
    }
    let group = group.element(Level::NOTE.message(safe(&context))).element(Level::HELP.message(safe(&row.hint)));
    if colour { Renderer::styled() } else { Renderer::plain() }.render(&[group])
}

/// The byte offset of a position in an excerpt, and that of the end of its line.
fn offset(source: &str, first_line: u32, at: Position) -> Option<(usize, usize)> {
    let before = at.line.checked_sub(first_line)? as usize;
    let line = source.split('\n').nth(before)?;
    let start: usize = source.split_inclusive('\n').take(before).map(str::len).sum();
    let column = line.char_indices().nth(at.column.saturating_sub(1) as usize).map_or(line.len(), |(offset, _)| offset);
    Some((start + column, start + line.len()))
}
