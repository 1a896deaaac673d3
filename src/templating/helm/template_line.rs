//! Finds the line of a template that writes a field, by indentation. If several could, it falls back to an outer field.

use super::template::{has_word, label_key, writes_key};
use crate::manifest::{Made, SourceFile};
use crate::syntax::{FieldPath, Position, Span, Step, Tree};
use crate::templating::only;

/// A line and its number.
type Line<'a> = (&'a str, u32);

/// The line of the field, or of the nearest field around it.
pub fn line_in_template(template: &SourceFile, made: &Made<'_>, path: &FieldPath) -> Option<Span> {
    let lines: Vec<Line<'_>> = template.text.lines().zip(1..).filter(|(line, _)| !is_comment(line)).collect();
    let mut block = document_of(&lines, made, path)?;
    let fields: Vec<&str> =
        path.steps().iter().filter(|step| !matches!(step, Step::Entry(_))).filter_map(Step::key).collect();
    let below_spec = fields.rsplit(|field| *field == "spec").next()?;
    let mut nearest: Option<Line<'_>> = None;
    for field in below_spec {
        match positions(block, |line| writes_key(line, field)).as_slice() {
            [] => return nearest.map(span_of),
            [only] => {
                block = indented_under(block.get(*only..)?);
                nearest = block.first().copied();
            }
            [.., last] if is_repeated(made.judged, path, field) => {
                block = indented_under(block.get(*last..)?);
                nearest = block.first().copied();
            }
            // Each branch of a condition may write it.
            [first, ..] => {
                block = block.get(*first..)?;
                nearest = nearest.or(block.first().copied());
            }
        }
    }
    if let Some(key) = label_key(made, path).filter(|_| nearest.is_some())
        && let [only] = positions(block, |line| has_word(line, key)).as_slice()
    {
        nearest = block.get(*only).copied();
    }
    nearest.map(span_of)
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with('#')
}

/// Whether the output has a key on the way twice. The last wins.
fn is_repeated(object: &Tree, path: &FieldPath, key: &str) -> bool {
    let mut maps = path.ancestors().filter_map(|around| object.at(&around)?.as_map());
    maps.any(|map| map.lost().iter().any(|lost| lost.key == key))
}

/// The one document that can make the object: by its kind, then by its name, then by spelling out the value.
fn document_of<'a, 'l>(lines: &'a [Line<'l>], made: &Made<'_>, path: &FieldPath) -> Option<&'a [Line<'l>]> {
    let kind = made.object.text_at("kind")?;
    let may_make_it = |(line, _): &Line<'_>| line.starts_with("kind:") && (has_word(line, kind) || line.contains("{{"));
    let mut documents: Vec<&[Line<'_>]> =
        lines.split(|(line, _)| line.starts_with("---")).filter(|lines| lines.iter().any(may_make_it)).collect();

    if let Some(name) = made.object.word("metadata.name") {
        let first_name = |lines: &[Line<'l>]| lines.iter().map(|(line, _)| *line).find(|line| writes_key(line, "name"));
        documents.retain(|lines| first_name(lines).is_none_or(|line| may_print_name(line, name)));
    }
    let field = path.steps().last().and_then(Step::key).zip(made.judged.at(path).and_then(Tree::as_written));
    if let Some((key, value)) = field.filter(|_| documents.len() > 1) {
        documents.retain(|lines| lines.iter().any(|(line, _)| writes_key(line, key) && has_word(line, value)));
    }
    only(documents)
}

/// Whether the name ends with what its line has after the last action, as in `name: {{ .Release.Name }}-worker`.
fn may_print_name(line: &str, name: &str) -> bool {
    let Some(written) = line.trim().strip_prefix("name:") else { return line.contains("{{") || has_word(line, name) };
    let written = written.split(" #").next().unwrap_or(written).trim().trim_matches(['"', '\'']);
    match written.rsplit_once("}}") {
        Some((_, end)) => name.ends_with(end),
        None => written == name,
    }
}

fn positions(lines: &[Line<'_>], test: impl Fn(&str) -> bool) -> Vec<usize> {
    lines.iter().enumerate().filter(|(_, (line, _))| test(line)).map(|(position, _)| position).collect()
}

/// The first line, and those that belong to its value.
fn indented_under<'a, 'l>(lines: &'a [Line<'l>]) -> &'a [Line<'l>] {
    // The dash of a list may stand as far left as the key above it.
    let indent = |line: &str| line.len() - line.trim_start_matches([' ', '-']).len();
    let Some(((first, _), rest)) = lines.split_first() else { return lines };
    let is_inside =
        |line: &str| indent(line) > indent(first) || line.trim().is_empty() || line.trim_start().starts_with("{{");
    let inside = rest.iter().take_while(|(line, _)| is_inside(line)).count();
    lines.get(..=inside).unwrap_or(lines)
}

fn span_of((line, number): Line<'_>) -> Span {
    let indentation = line.strip_suffix(line.trim_start()).unwrap_or_default();
    let after = |text: &str| Position { line: number, column: 1 }.after(text);
    Span { start: after(indentation), end: after(line.trim_end()) }
}
