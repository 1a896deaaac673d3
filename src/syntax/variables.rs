//! Hides the braces of each `${VARIABLE}` from the parser, one character for another, so that positions hold.

/// Characters from Unicode's private use area, which manifests do not use.
const OPENING: char = '\u{e000}';
const CLOSING: char = '\u{e001}';

pub(super) fn masked(text: &str) -> String {
    let mut masked = String::with_capacity(text.len());
    let mut is_open = false;
    for character in text.chars() {
        match character {
            '{' if masked.ends_with('$') => masked.push(OPENING),
            '}' if is_open => masked.push(CLOSING),
            _ => masked.push(character),
        }
        is_open = masked.ends_with(OPENING) || (is_open && !matches!(character, '}' | '\n'));
    }
    masked
}

pub(super) fn unmasked(text: &str) -> String {
    text.replace(OPENING, "{").replace(CLOSING, "}")
}
