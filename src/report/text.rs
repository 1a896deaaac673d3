//! Findings as rustc would show them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::{Report, Row, Unbuilt};
use crate::check::Missing;
use crate::manifest::{Location, Mark};
use crate::policy::Action;
use crate::syntax::Position;
use crate::text::{Str, clip, count, disrupts_a_document, listed, printable};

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
    for note in notes(report) {
        writeln!(out, "note: {}", printable(&note))?;
    }
    Ok(())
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
    let none = if report.baselined > 0 { "no new findings" } else { "no findings" };
    let mut found = if found.is_empty() { none.into() } else { found.join(", ") };
    if report.baselined > 0 {
        found += &format!("; {} in the baseline", report.baselined);
    }
    let unjudged: usize = report.unjudged.values().sum();
    if unjudged > 0 {
        found += &format!("; {unjudged} not judged");
    }
    let hidden = if report.count(Action::Audit) > 0 { " (`-o json` lists audit findings)" } else { "" };
    format!("{}: {found}{hidden}", count(report.objects, "object"))
}

/// Says what was not judged.
pub fn notes(report: &Report) -> Vec<String> {
    let mut notes = Vec::new();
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
        notes.push(format!("skipped {which} where {reason}"));
    }
    if report.other_files > 0 {
        notes.push(format!("skipped {} with no Kubernetes object", count(report.other_files, "file")));
    }
    if !report.templates.is_empty() {
        let templates = count(report.templates.len(), "unrendered template");
        // Where the chart itself was among the files, the next note says what to do.
        notes.push(match report.unbuilt.charts {
            0 => format!(
                "skipped {templates}, in {}; for a chart, pass its folder with --render",
                listed(&report.templates)
            ),
            _ => format!("skipped {templates}"),
        });
    }
    notes.extend([describe_unbuilt(report.unbuilt), describe_unjudged(report)].into_iter().flatten());
    notes.extend(report.baseline_notes());
    notes
}

fn describe_unbuilt(Unbuilt { charts, kustomizations }: Unbuilt) -> Option<String> {
    let mut kinds = vec![(charts, "chart", "`helm template`"), (kustomizations, "kustomization", "`kustomize build`")];
    kinds.retain(|(number, ..)| *number > 0);
    let what = listed(kinds.iter().map(|(number, noun, _)| count(*number, noun)));
    let tools = listed(kinds.iter().map(|(.., tool)| tool));
    (!kinds.is_empty()).then(|| format!("did not build {what}; pass --render to run {tools} and judge the output"))
}

/// The most common kinds first.
fn describe_unjudged(report: &Report) -> Option<String> {
    let mut kinds: Vec<(&(Str, Str), &usize)> = report.unjudged.iter().collect();
    kinds.sort_by_key(|(_, objects)| Reverse(**objects));
    let named = listed(kinds.iter().map(|((_, kind), objects)| format!("{} ({objects})", clip(kind, 100))));
    (!kinds.is_empty()).then(|| format!("not judged, as no placement field was found in them: {named}"))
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
        group = with_source(group, at, &at.file);
        for other in &at.elsewhere {
            group = with_source(group, other, &other.file);
        }
        // Where the line that a person wrote is not known, the output is the next best thing to see.
        if let Some(rendered) = at.rendered.as_ref().filter(|_| !at.is_exact) {
            group = with_source(group, rendered, if rendered.is_a_file { "<rendered>" } else { &rendered.file });
        }
    }
    let mut context = format!("in {}, at {}", row.object, row.field);
    if let Some(source) = row.made_from() {
        context += &format!(", from {source}");
    }
    group = group.element(Level::NOTE.message(safe(&context)));
    if let Some(Row { action, rule, .. }) = restated {
        group = group.element(Level::NOTE.message(format!("this also counts as {}[{rule}]", action.name())));
    }
    let group = group.element(Level::HELP.message(safe(&row.hint)));
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group])
}

fn with_source<'a>(group: Group<'a>, at: &Location, name: &str) -> Group<'a> {
    let Position { line, column } = at.span.start;
    match &at.excerpt {
        Some((first_line, lines)) => group.element(snippet(at, *first_line, lines).path(safe(name))),
        None if at.marks.is_empty() => group.element(Origin::path(safe(name))),
        None => group.element(Origin::path(safe(name)).line(line as usize).char_column(column as usize)),
    }
}

fn safe(text: &str) -> String {
    printable(text).into_owned()
}

fn snippet(at: &Location, first_line: u32, lines: &str) -> Snippet<'static, Annotation<'static>> {
    // One character for another, so that the columns still hold.
    let harmless = |c: char| if disrupts_a_document(c) { '\u{fffd}' } else { c };
    let source: String = lines.chars().map(harmless).collect();
    let mut annotations = Vec::new();
    for Mark { span, label, is_at_fault, .. } in &at.marks {
        let Some((start, line_end)) = offset(&source, first_line, span.start) else { continue };
        let end = offset(&source, first_line, span.end).map_or(line_end, |(end, _)| end.clamp(start, line_end));
        let kind = if *is_at_fault { AnnotationKind::Primary } else { AnnotationKind::Context };
        annotations.push(kind.span(start..end).label((!label.is_empty()).then(|| safe(label))));
    }
    Snippet::source(source).line_start(first_line as usize).annotations(annotations)
}

/// The byte offset of a position in an excerpt, and that of the end of its line.
fn offset(source: &str, first_line: u32, at: Position) -> Option<(usize, usize)> {
    let before = at.line.checked_sub(first_line)? as usize;
    let line = source.split('\n').nth(before)?;
    let start: usize = source.split_inclusive('\n').take(before).map(str::len).sum();
    let column = line.char_indices().nth(at.column.saturating_sub(1) as usize).map_or(line.len(), |(offset, _)| offset);
    Some((start + column, start + line.len()))
}
