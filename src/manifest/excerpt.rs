//! The source lines that are shown with a finding. Everything that Berth did not judge is masked, since a password may
//! be on the same line or the next.

use super::Mark;
use crate::model::fields::{AFFINITIES, SELECTING_FIELDS};
use crate::syntax::{Entry, Position, Span, Tree};

const MASK: char = '*';
/// A hidden end of a line is always shown as this many masks, which hides its length too.
const TRAILING_MASKS: usize = 3;

/// The fields, besides `SELECTING_FIELDS`, whose whole content Berth reads.
const JUDGED_WHOLE: [&str; 6] =
    ["requests", "limits", "matchLabels", "matchExpressions", "rollingUpdate", "accessModes"];
const JUDGED_SCALARS: [&str; 19] = [
    "apiVersion",
    "kind",
    "replicas",
    "nodeName",
    "hostNetwork",
    "containerPort",
    "hostPort",
    "hostIP",
    "protocol",
    "priorityClassName",
    "priority",
    "preemptionPolicy",
    "runtimeClassName",
    "schedulerName",
    "claimName",
    "storageClassName",
    "minAvailable",
    "maxUnavailable",
    "maxSurge",
];

/// Whether a key's value is judged wherever it appears, and so may be shown.
pub fn is_judged_field(key: &str, is_scalar: bool) -> bool {
    if is_scalar {
        return JUDGED_SCALARS.contains(&key);
    }
    SELECTING_FIELDS.contains(&key) || AFFINITIES.contains(&key) || JUDGED_WHOLE.contains(&key)
}

/// `lines` start at the line `first`, and `trees` are what was parsed of their file. Columns stay as they are.
pub(super) fn masked(lines: &str, first: u32, trees: &[Tree], marks: &[Mark]) -> String {
    let last = first.saturating_add(lines.lines().count().saturating_sub(1) as u32);
    let mut shown = Shown { first, last, marks, spans: Vec::new() };
    for tree in trees {
        shown.visit(tree, "", false);
    }
    let template_lines: Vec<Span> = marks.iter().filter(|mark| mark.is_template_line).map(|mark| mark.span).collect();
    let mut masked = String::with_capacity(lines.len());
    for (line, number) in lines.lines().zip(first..) {
        let characters: Vec<char> = line.chars().collect();
        let mut is_shown = vec![false; characters.len()];
        let also_shown: &[Span] = if is_one_field(line) { &template_lines } else { &[] };
        for span in shown.spans.iter().chain(also_shown) {
            if let Some(part) = is_shown.get_mut(columns_on(number, *span, characters.len())) {
                part.fill(true);
            }
        }
        mask_line(&characters, &is_shown, &mut masked);
    }
    masked
}

/// Collects the spans that may be shown.
struct Shown<'a> {
    first: u32,
    last: u32,
    marks: &'a [Mark],
    spans: Vec<Span>,
}

impl Shown<'_> {
    /// Says whether anything of the node is shown. `under` is the key of the nearest map entry above it.
    fn visit(&mut self, node: &Tree, under: &str, is_judged: bool) -> bool {
        if node.span.end.line < self.first || node.span.start.line > self.last {
            return false;
        }
        if let Some(text) = node.as_written() {
            let is_blamed = |mark: &Mark| overlap(mark.span, node.span) && mark.blamed.iter().any(|own| own == text);
            if is_judged || self.marks.iter().any(is_blamed) {
                self.spans.push(node.span);
                return true;
            }
            // In a string with escapes, every embedded value has the span of the whole string, so show none.
            let is_spread_out =
                |inner: &Tree| inner.span != node.span || inner.any_entry(&|entry| entry.key_span != node.span);
            return node.embedded().filter(is_spread_out).is_some_and(|inner| self.visit(&inner, under, false));
        }

        let mut is_any_shown = false;
        for item in node.items() {
            is_any_shown |= self.visit(item, under, is_judged);
        }
        let lost = node.as_map().map_or(&[][..], |map| map.lost());
        for entry in node.entries().iter().chain(lost) {
            is_any_shown |= self.visit_entry(entry, under, is_judged);
        }
        is_any_shown
    }

    fn visit_entry(&mut self, entry: &Entry, under: &str, is_inside_judged: bool) -> bool {
        let Entry { key, key_span, node, .. } = entry;
        let is_a_name = matches!(
            (under, key.as_str()),
            ("metadata", "name" | "namespace") | ("containers" | "initContainers" | "volumes", "name")
        );
        let is_scalar = node.as_written().is_some();
        // A placement field may be given as a string, to be run through `tpl`.
        let is_judged = is_inside_judged
            || (is_a_name && is_scalar)
            || is_judged_field(key, is_scalar)
            || SELECTING_FIELDS.contains(&key.as_str());
        let is_marked = self.marks.iter().any(|mark| mark.span.start == key_span.start || mark.span == node.span);
        // The key above a judged value may be on a line of its own, with the value below the excerpt.
        let opens_a_block = node.span.start.line > key_span.start.line && !is_scalar;
        let is_shown = self.visit(node, key, is_judged) || is_judged || is_marked || opens_a_block;
        if is_shown {
            self.spans.push(*key_span);
        }
        is_shown
    }
}

fn overlap(one: Span, other: Span) -> bool {
    one.start < other.end && other.start < one.end
}

/// Whether a template's line may be shown. Templates cannot be parsed, so it must have one field and no comment.
fn is_one_field(line: &str) -> bool {
    let mut outside_actions = line.split("{{").map(|part| part.split_once("}}").map_or(part, |(_, after)| after));
    let separators = outside_actions.clone().map(|part| part.matches(':').count()).sum::<usize>();
    separators <= 1 && !outside_actions.any(|part| part.contains('#'))
}

/// The characters of a line that a span covers.
fn columns_on(line: u32, Span { start, end }: Span, length: usize) -> std::ops::Range<usize> {
    if line < start.line || line > end.line {
        return 0..0;
    }
    let offset = |at: Position| (at.column.saturating_sub(1) as usize).min(length);
    let from = if start.line == line { offset(start) } else { 0 };
    from..if end.line == line { offset(end).max(from) } else { length }
}

fn mask_line(characters: &[char], is_shown: &[bool], out: &mut String) {
    let is_punctuation = |c: &char| " \t-:,[]{}|>".contains(*c);
    let mut rest = characters;
    for run in is_shown.chunk_by(|one, next| one == next) {
        let Some((part, after)) = rest.split_at_checked(run.len()) else { break };
        rest = after;
        if run.first() == Some(&true) {
            out.extend(part);
            continue;
        }
        let lead = part.iter().take_while(|c| is_punctuation(c)).count();
        let (before, hidden) = part.split_at(lead);
        let tail = hidden.iter().rev().take_while(|c| is_punctuation(c)).count();
        out.extend(before);
        if rest.is_empty() {
            let is_a_comment = hidden.first() == Some(&'#');
            out.extend(std::iter::repeat_n(MASK, if is_a_comment || hidden.is_empty() { 0 } else { TRAILING_MASKS }));
        } else {
            out.extend(
                std::iter::repeat_n(MASK, hidden.len() - tail).chain(hidden.iter().skip(hidden.len() - tail).copied()),
            );
        }
    }
    out.truncate(out.trim_end_matches(' ').len());
    out.push('\n');
}
