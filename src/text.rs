//! Strings, and the small pieces of wording that every layer shares.

use std::borrow::Cow;
use std::fmt::{Display, Write};

/// A string that keeps up to 24 bytes inline, which covers most names and label values.
pub type Str = compact_str::CompactString;

/// Longer than any valid label key, so only nonsense is ever cut.
const MAX_QUOTED_CHARS: usize = 320;
pub const MAX_LISTED: usize = 5;
/// With more candidates than this, `nearest` compares only those that start and end most like the name.
const MAX_COMPARED: usize = 64;
/// The most edits between two close names. Without a cap, long names with a shared prefix would all be close.
const MAX_SLIPS: usize = 4;

/// Whether a character could move the cursor, end a line or reorder text where it is shown.
pub fn is_disruptive(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Like `is_disruptive`, but allows line breaks and tabs.
pub fn disrupts_a_document(c: char) -> bool {
    is_disruptive(c) && !matches!(c, '\n' | '\t')
}

/// Makes text safe for a terminal, a header or an XML document by spelling out disruptive characters.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.chars().any(is_disruptive) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if is_disruptive(c) { safe.extend(c.escape_default()) } else { safe.push(c) }
    }
    Cow::Owned(safe)
}

/// JSON escapes the C0 controls itself. This also spells out the other disruptive characters.
pub fn printable_json(json: &str) -> Cow<'_, str> {
    let is_raw = |c: char| c != '\n' && is_disruptive(c);
    if !json.chars().any(is_raw) {
        return Cow::Borrowed(json);
    }
    json.chars().map(|c| if is_raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() }).collect()
}

/// Cuts text to at most `limit` characters, marking the cut.
pub fn clip(text: &str, limit: usize) -> Cow<'_, str> {
    if text.chars().nth(limit).is_none() {
        return Cow::Borrowed(text);
    }
    Cow::Owned(text.chars().take(limit.saturating_sub(3)).chain("...".chars()).collect())
}

/// A user's value in backticks, for a message.
pub fn quoted(value: impl Display) -> String {
    format!("`{}`", clip(&value.to_string(), MAX_QUOTED_CHARS))
}

/// "1 node", "2 nodes".
pub fn count<N: Display + PartialEq + From<u8>>(number: N, noun: &str) -> String {
    let ending = if number == N::from(1) { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// The text with a full stop, unless it has one or is a question.
pub fn sentence(text: &str) -> String {
    if text.ends_with(['.', '?']) { text.into() } else { format!("{text}.") }
}

/// Text that a file may have folded over several lines.
pub fn one_line(text: &str) -> String {
    text.lines().map(str::trim).filter(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
}

/// "is" or "are".
pub fn is_or_are<N: PartialEq + From<u8>>(number: N) -> &'static str {
    if number == N::from(1) { "is" } else { "are" }
}

/// "a, b and c", or the first few "and 7 more".
pub fn listed<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    let mut items = items.into_iter();
    let shown: Vec<T> = items.by_ref().take(MAX_LISTED).collect();
    // Avoid `count` where the length is known: it runs the iterator, which often formats every item.
    let hidden = match items.size_hint() {
        (least, Some(most)) if least == most => least,
        _ => items.count(),
    };
    let total = shown.len() + hidden;
    listed_of(shown, total)
}

/// Like `listed`, where it is known how many there are, so that only the first few are read.
pub fn listed_of<T: Display>(items: impl IntoIterator<Item = T>, total: usize) -> String {
    let shown: Vec<T> = items.into_iter().take(MAX_LISTED).collect();
    let hidden = total.saturating_sub(shown.len());
    let mut text = String::new();
    for (index, item) in shown.iter().enumerate() {
        let separator = match index {
            0 => "",
            _ if hidden == 0 && index + 1 == shown.len() => " and ",
            _ => ", ",
        };
        let _ = write!(text, "{separator}{item}");
    }
    if hidden > 0 {
        let _ = write!(text, " and {hidden} more");
    }
    text
}

/// Whether text holds a `${VARIABLE}`, which a tool will replace before it is applied.
pub fn has_variable(text: &str) -> bool {
    text.contains("${")
}

/// The edit distance between two names, ignoring case. Swapping two adjacent letters is one edit.
pub fn distance(left: &str, right: &str) -> usize {
    if left.len().max(right.len()) > MAX_QUOTED_CHARS {
        return usize::MAX;
    }
    strsim::osa_distance(&left.to_lowercase(), &right.to_lowercase())
}

/// Whether `written` is plausibly `meant` with a typo.
pub fn is_typo_of(written: &str, meant: &str) -> bool {
    is_within_slips(written.as_bytes(), meant.as_bytes(), (meant.len() / 4).min(2))
}

/// Whether two names differ by at most one edit.
pub fn is_one_slip_from(left: &str, right: &str) -> bool {
    is_within_slips(left.as_bytes(), right.as_bytes(), 1)
}

/// Like comparing `distance` with a small number, but in linear time.
fn is_within_slips(left: &[u8], right: &[u8], slips: usize) -> bool {
    if left.len().abs_diff(right.len()) > slips {
        return false;
    }
    let alike = common_length(left.iter(), right.iter());
    let (left, right) = (&left[alike..], &right[alike..]);
    let ([first, left_rest @ ..], [other, right_rest @ ..]) = (left, right) else { return true };
    let Some(slips) = slips.checked_sub(1) else { return false };
    if let ([second, left_after @ ..], [other_second, right_after @ ..]) = (left_rest, right_rest)
        && first.eq_ignore_ascii_case(other_second)
        && second.eq_ignore_ascii_case(other)
        && is_within_slips(left_after, right_after, slips)
    {
        return true;
    }
    is_within_slips(left_rest, right_rest, slips)
        || is_within_slips(left_rest, right, slips)
        || is_within_slips(left, right_rest, slips)
}

/// For how many bytes two texts agree, whatever their case.
fn common_length<'a>(left: impl Iterator<Item = &'a u8>, right: impl Iterator<Item = &'a u8>) -> usize {
    left.zip(right).take_while(|(left, right)| left.eq_ignore_ascii_case(right)).count()
}

/// The candidate that is closest to `name`; the first in order among equals.
pub fn nearest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    most_alike(name, candidates).into_iter().min_by_key(|candidate| (distance(name, candidate), *candidate))
}

/// Keeps the `MAX_COMPARED` likeliest candidates. The distance to thousands of node names would take 0.1 s.
fn most_alike<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut candidates: Vec<&str> = candidates.into_iter().collect();
    if candidates.len() > MAX_COMPARED {
        let name = name.as_bytes();
        candidates.sort_by_cached_key(|candidate| {
            let bytes = candidate.as_bytes();
            let alike = common_length(name.iter(), bytes.iter()) + common_length(name.iter().rev(), bytes.iter().rev());
            (name.len().max(bytes.len()).saturating_sub(alike), *candidate)
        });
        candidates.truncate(MAX_COMPARED);
    }
    candidates
}

/// Whether `written` may be meant for `other`: at most a third of it differs, or one contains the other.
fn is_close(written: &str, other: &str) -> bool {
    let (shorter, longer) = if written.len() < other.len() { (written, other) } else { (other, written) };
    let is_a_part = shorter.len() >= 3 && 3 * shorter.len() > longer.len();
    distance(written, other) <= (longer.len() / 3).clamp(1, MAX_SLIPS)
        || (is_a_part && longer.to_lowercase().contains(&shorter.to_lowercase()))
}

/// The nearest candidate among those that are close. Any other would only mislead.
pub fn probably_meant<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    nearest(name, most_alike(name, candidates).into_iter().filter(|candidate| is_close(name, candidate)))
}

/// "; did you mean `y`?", or nothing.
pub fn did_you_mean<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    probably_meant(name, candidates).map(|meant| format!("; did you mean {}?", quoted(meant))).unwrap_or_default()
}

/// "unknown rule `x`; did you mean `y`?"
pub fn unknown_name<'a>(what: &str, name: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    format!("unknown {what} {}{}", quoted(name), did_you_mean(name, candidates))
}

/// Like `unknown_name`, where the valid names are few enough to list.
pub fn unknown_choice(what: &str, name: &str, valid: &[&str]) -> String {
    let unknown = unknown_name(what, name, valid.iter().copied());
    let stop = if unknown.ends_with('?') { "" } else { "." };
    format!("{unknown}{stop} Valid here: {}", valid.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_what_would_drive_a_terminal() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}\u{202e}é"), "a\\u{1b}[2J\\n\\u{9b}\\u{202e}é");
    }

    proptest::proptest! {
        #[test]
        fn counting_slips_agrees_with_the_distance(left in "[abcA]{0,7}", right in "[abcA]{0,7}", slips in 0..3_usize) {
            assert_eq!(is_within_slips(left.as_bytes(), right.as_bytes(), slips), distance(&left, &right) <= slips);
        }
    }

    #[test]
    fn finds_the_name_that_was_meant_among_thousands() {
        let names: Vec<String> = (0..5000).map(|number| format!("ip-10-{number}.eu-west-1.internal")).collect();
        let meant = nearest("ip-10-4321.eu-west-1.intrenal", names.iter().map(String::as_str));
        assert_eq!(meant, Some("ip-10-4321.eu-west-1.internal"));
    }

    #[rstest::rstest]
    #[case::a_slip("no-matching-nodes", Some("no-matching-node"))]
    #[case::a_longer_form("warning", Some("warn"))]
    #[case::a_part("ports", Some("hostPorts"))]
    #[case::another_word("block", None)]
    #[case::only_the_same_start("no-privileged-pod", None)]
    fn only_what_is_close_was_probably_meant(#[case] written: &str, #[case] meant: Option<&str>) {
        assert_eq!(probably_meant(written, ["warn", "deny", "hostPorts", "no-matching-node"]), meant);
    }

    #[test]
    fn lists_stay_short() {
        assert_eq!(listed(["a"]), "a");
        assert_eq!(listed(1..=3), "1, 2 and 3");
        assert_eq!(listed(1..=9), "1, 2, 3, 4, 5 and 4 more");
    }

    #[test]
    fn what_a_list_leaves_out_is_not_worded() {
        let word = |number: usize| if number < MAX_LISTED { number } else { panic!("{number} is not shown") };
        assert_eq!(listed((0..9).map(word)), "0, 1, 2, 3, 4 and 4 more");
        assert_eq!(listed((0..20).filter(|number| number % 2 == 1)), "1, 3, 5, 7, 9 and 5 more");
    }

    #[test]
    fn clips_between_characters() {
        assert_eq!(clip("ééééé", 5), "ééééé");
        assert_eq!(clip("éééééé", 5), "éé...");
    }
}
