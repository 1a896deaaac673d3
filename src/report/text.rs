//! Findings as rustc would show them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Report, Row};
use crate::check::Missing;
use crate::manifest::{Location, Mark};
use crate::policy::Action;
use crate::syntax::Position;
use crate::text::{count, is_disruptive, listed, printable};

/// More skipped rules than this are counted instead of named.
const MAX_NAMED_RULES: usize = 3;

pub(super) fn write(report: &Report, colour: bool, out: &mut dyn Write) -> io::Result<()> {
    for finding in render_shown(&report.rows, colour) {
        writeln!(out, "{finding}\n")?;
    }
    for error in &report.errors {
        writeln!(out, "error: {}\n", printable(&error.to_string()))?;
    }
    writeln!(out, "{}", summary(report))?;
    write_notes(report, out)
}

/// "3 objects: 1 denial, 2 warnings".
fn summary(report: &Report) -> String {
    let tally = [
        (report.count(Action::Deny), "denial"),
        (report.count(Action::Warn), "warning"),
        (report.count(Action::Audit), "audit finding"),
        (report.errors.len(), "error"),
    ];
    let found: Vec<String> =
        tally.into_iter().filter(|(number, _)| *number > 0).map(|(number, noun)| count(number, noun)).collect();
    let found = if found.is_empty() { "no findings".into() } else { found.join(", ") };
    let hidden = if report.count(Action::Audit) > 0 { " (`-o json` lists audit findings)" } else { "" };
    format!("{}: {found}{hidden}", count(report.objects, "object"))
}

/// Says what was not judged.
fn write_notes(report: &Report, out: &mut dyn Write) -> io::Result<()> {
    let mut by_reason: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    let unknown_kinds = describe_unknown_kinds(report);
    for (rule, missing) in report.skipped_rules() {
        let reason = match missing {
            Missing::Nodes => format!("{missing}; pass --cluster or --live"),
            Missing::Kind(_) => unknown_kinds.clone(),
            _ => missing.to_string(),
        };
        by_reason.entry(reason).or_default().push(rule);
    }
    for (reason, mut rules) in by_reason {
        rules.dedup();
        let which = if rules.len() > MAX_NAMED_RULES { count(rules.len(), "rule") } else { listed(rules) };
        writeln!(out, "note: skipped {which} where {reason}")?;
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

/// One line does for all the kinds that a cluster's files leave out.
fn describe_unknown_kinds(report: &Report) -> String {
    let mut kinds = BTreeSet::new();
    for (_, missing) in report.skipped_rules() {
        if let Missing::Kind(kind) = missing {
            kinds.insert(kind.plural_name());
        }
    }
    format!("{} are not known", listed(kinds))
}

/// The text of each finding that is shown. One that only restates the one before it becomes a note there.
pub fn render_shown(rows: &[Row], colour: bool) -> impl Iterator<Item = String> {
    let mut shown = rows.iter().filter(|row| row.is_shown()).peekable();
    std::iter::from_fn(move || {
        let row = shown.next()?;
        Some(render(row, shown.next_if(|next| next.restates(row)), colour))
    })
}

/// One finding, with the lines of its file.
fn render(row: &Row, restated: Option<&Row>, colour: bool) -> String {
    let level = if row.action == Action::Deny { Level::ERROR } else { Level::WARNING };
    let title = level.with_name(row.action.name()).primary_title(safe(&row.message)).id(row.rule);
    let mut group = Group::with_title(title);
    if let Some(at) = &row.location {
        let Position { line, column } = at.span.start;
        group = match &at.excerpt {
            Some((first_line, lines)) => group.element(snippet(at, *first_line, lines)),
            None => group.element(Origin::path(safe(&at.file)).line(line as usize).char_column(column as usize)),
        };
    }
    let mut context = format!("in {}, at {}", row.object, row.field);
    if let Some(template) = row.template() {
        context += &format!(", from {template}");
    }
    group = group.element(Level::NOTE.message(safe(&context)));
    if let Some(Row { action, rule, .. }) = restated {
        group = group.element(Level::NOTE.message(format!("this also counts as {}[{rule}]", action.name())));
    }
    let group = group.element(Level::HELP.message(safe(&row.hint)));
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group])
}

fn safe(text: &str) -> String {
    printable(text).into_owned()
}

fn snippet(at: &Location, first_line: u32, lines: &str) -> Snippet<'static, Annotation<'static>> {
    // One character for another, so that the columns still hold.
    let harmless = |c: char| if is_disruptive(c) && !matches!(c, '\n' | '\t') { '\u{fffd}' } else { c };
    let source: String = lines.chars().map(harmless).collect();
    let mut annotations = Vec::new();
    for Mark { span, label, is_culprit } in &at.marks {
        let Some((start, line_end)) = offset(&source, first_line, span.start) else { continue };
        let end = offset(&source, first_line, span.end).map_or(line_end, |(end, _)| end.clamp(start, line_end));
        let kind = if *is_culprit { AnnotationKind::Primary } else { AnnotationKind::Context };
        annotations.push(kind.span(start..end).label((!label.is_empty()).then(|| safe(label))));
    }
    Snippet::source(source).path(safe(&at.file)).line_start(first_line as usize).annotations(annotations)
}

/// The byte offset of a position in an excerpt, and that of the end of its line.
fn offset(source: &str, first_line: u32, at: Position) -> Option<(usize, usize)> {
    let before = at.line.checked_sub(first_line)? as usize;
    let line = source.split('\n').nth(before)?;
    let start: usize = source.split_inclusive('\n').take(before).map(str::len).sum();
    let column = line.char_indices().nth(at.column.saturating_sub(1) as usize).map_or(line.len(), |(offset, _)| offset);
    Some((start + column, start + line.len()))
}
