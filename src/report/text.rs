//! The text of a report on findings: its verdict, the findings as rustc would show them, and what was not judged.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::screen::{Look, Paragraph, Screen, Tone, wrap};
use super::{Report, Row, audit};
use crate::check::Missing;
use crate::manifest::{Location, Mark};
use crate::policy::{Action, Topic};
use crate::syntax::Position;
use crate::templating::is_part_of_a_chart;
use crate::text::{Str, clip, count, disrupts_a_document, listed, printable};

/// More skipped rules than this are counted instead of named.
const MAX_NAMED_RULES: usize = 3;

/// After more findings than this, the verdict has left the screen and is said again.
const MAX_IN_SIGHT: usize = 3;

pub(super) fn write(report: &Report, fail_on: Action, screen: &mut Screen<'_>) -> io::Result<()> {
    let errors = report.all_errors();
    let (word, tone) = verdict(report, fail_on);
    let verdict = Paragraph::new(word, tone, format!(" {}", summary(report, screen.look.verbose)));
    screen.say(&verdict)?;
    let mut closing: Vec<Paragraph> =
        notes(report, screen.look.verbose).iter().map(|note| Paragraph::note(note)).collect();
    if report.is_audit {
        audit::write_findings(report, screen)?;
        closing.extend(audit::advice(report));
        return screen.closing(&closing);
    }
    write_findings(&report.rows, screen)?;
    for error in &report.errors {
        screen.closing(&[Paragraph::new("error:", Tone::Bad, format!(" {error}"))])?;
    }
    report.coverage.write_errors(screen)?;
    if report.shown().count() + errors.len() > MAX_IN_SIGHT {
        closing.insert(0, verdict);
    }
    closing.extend(
        report.coverage.summary().map(|summary| Paragraph::new("Coverage:", Tone::Strong, format!(" {summary}"))),
    );
    screen.closing(&closing)
}

pub(super) fn verdict(report: &Report, fail_on: Action) -> (&'static str, Tone) {
    match report.rows.iter().map(|row| row.action).max() {
        _ if !report.all_errors().is_empty() => ("Incomplete.", Tone::Bad),
        Some(worst) if worst >= fail_on => ("Failed.", Tone::Bad),
        Some(Action::Warn) => ("Passed.", Tone::Warning),
        _ => ("Passed.", Tone::Good),
    }
}

pub(super) fn tone_of(action: Action) -> Tone {
    if action == Action::Deny { Tone::Bad } else { Tone::Warning }
}

/// "3 objects: 1 denial, 2 warnings".
pub(super) fn summary(report: &Report, verbose: bool) -> String {
    let tally = [
        (report.count(Action::Deny), "denial"),
        (report.count(Action::Warn), "warning"),
        (report.count(Action::Audit), "audit finding"),
        (report.all_errors().len(), "error"),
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
        found += &format!("; {unjudged} without placement fields");
    }
    let skipped: BTreeSet<&str> = report.skipped_rules().map(|(rule, _)| rule).collect();
    if !skipped.is_empty() {
        found += &format!("; {} skipped", count(skipped.len(), "rule"));
    }
    if !verbose && notes(report, true).len() > notes(report, false).len() {
        found += " (see --verbose)";
    }
    let hidden = if report.count(Action::Audit) > 0 { " (`-o json` lists audit findings)" } else { "" };
    format!("{}: {found}{hidden}", count(report.objects, "object"))
}

/// Says what was not judged. Unless it is `verbose`, only where the reader can change that.
pub fn notes(report: &Report, verbose: bool) -> Vec<String> {
    let mut notes = Vec::new();
    let mut by_reason: BTreeMap<(bool, String), Vec<&str>> = BTreeMap::new();
    let unknown_kinds = describe_unknown_kinds(report);
    for (rule, missing) in report.skipped_rules() {
        // Whoever wrote a rule needs to know that it did not run, so it gets a note apart from the built-in ones.
        let is_custom = report.rules.find(rule).is_some_and(|rule| rule.topic == Topic::Custom);
        let reason = match missing {
            Missing::Nodes => format!("{missing}; pass --cluster or --live"),
            Missing::Autoscaler => format!("{missing}; declare its pools in the policy's `nodePools`"),
            Missing::Unreadable | Missing::Pool | Missing::Work => missing.to_string(),
            Missing::Kind(_) if is_custom => missing.to_string(),
            _ if !verbose && !is_custom => continue,
            Missing::Kind(_) => unknown_kinds.clone(),
            _ => missing.to_string(),
        };
        by_reason.entry((is_custom, reason)).or_default().push(rule);
    }
    for ((is_custom, reason), mut rules) in by_reason {
        rules.dedup();
        let are_counted = !is_custom && rules.len() > MAX_NAMED_RULES;
        let which = if are_counted { count(rules.len(), "rule") } else { listed(rules) };
        notes.push(format!("skipped {which} where {reason}"));
    }
    if !report.needs_plan.is_empty() {
        notes.push(format!(
            "only `berth plan` judges what a change to {} does to running pods",
            listed(&report.needs_plan)
        ));
    }
    if verbose && report.other_files > 0 {
        notes.push(format!("skipped {} with no Kubernetes object", count(report.other_files, "file")));
    }
    // The coverage tells of the charts that were not built.
    let has_gaps = report.coverage.gaps().next().is_some();
    let loose: Vec<&String> =
        report.templates.iter().filter(|file| !(has_gaps && is_part_of_a_chart(Path::new(file)))).collect();
    if !loose.is_empty() {
        let templates = count(loose.len(), "unrendered template");
        notes.push(format!("skipped {templates}, in {}; for a chart, pass its folder", listed(loose)));
    }
    let skipped_files =
        [(&report.encrypted, "encrypted file", ""), (&report.broken, "file", " with broken YAML and no object")];
    for (files, noun, rest) in skipped_files.into_iter().filter(|(files, ..)| !files.is_empty()) {
        notes.push(format!("skipped {}{rest}: {}", count(files.len(), noun), listed(files)));
    }
    if !report.known_errors.is_empty() {
        let files: BTreeSet<&String> = report.known_errors.iter().map(|error| &error.file).collect();
        notes.push(format!("the baseline records errors in {}, so what they hide is not judged", listed(files)));
    }
    if verbose {
        notes.extend(report.known_errors.iter().map(|error| format!("not judged: {error}")));
    }
    notes.extend(report.coverage.notes(verbose));
    if verbose {
        notes.extend(describe_unjudged(report));
    }
    notes.extend(report.baseline_notes());
    notes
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

/// Each finding that is shown. One that only restates the one before it becomes a note there.
pub(super) fn write_findings(rows: &[Row], screen: &mut Screen<'_>) -> io::Result<()> {
    let mut shown = rows.iter().filter(|row| row.is_shown()).peekable();
    while let Some(row) = shown.next() {
        screen.blank()?;
        screen.verbatim(&render(row, shown.next_if(|next| next.restates(row)), screen.look))?;
    }
    Ok(())
}

/// One finding, with the lines of its file.
pub fn render(row: &Row, restated: Option<&Row>, look: Look) -> String {
    let level = if row.action == Action::Deny { Level::ERROR } else { Level::WARNING };
    // The renderer wraps nothing, and indents each further line by what stands before the first.
    let wrapped = |text: &str, indent: usize| wrap(text, look.width.saturating_sub(indent).max(20), "").join("\n");
    let footer = |text: &str| wrapped(text, "1234567 = note: ".len());
    let before_title = format!("{}[{}]: ", row.action.name(), row.rule).len();
    let title =
        level.with_name(row.action.name()).primary_title(wrapped(&row.message, before_title)).id(row.rule.as_str());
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
    group = group.element(Level::NOTE.message(footer(&context)));
    group = group.elements(row.spread().iter().chain(&row.notes).map(|note| Level::NOTE.message(footer(note))));
    if let Some(Row { action, rule, .. }) = restated {
        group = group.element(Level::NOTE.message(format!("this also counts as {}[{rule}]", action.name())));
    }
    if !row.hint.is_empty() {
        group = group.element(Level::HELP.message(footer(&row.full_hint())));
    }
    let renderer = if look.colour { Renderer::styled() } else { Renderer::plain() };
    renderer.term_width(look.width).render(&[group])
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
