//! YAML inside a string, such as the values of an Argo CD Application or an inline patch.

use super::yaml::parse_yaml;
use super::{Position, Span, Tree};

/// For each byte of a string, how many values its aliases may copy.
const COPIES_PER_BYTE: usize = 4;

impl Tree {
    /// The map or list that a string holds, with positions in the file of the string.
    ///
    /// If the string has escapes or folded lines, positions inside it are unknown, and every value gets its span.
    pub fn embedded(&self) -> Option<Self> {
        self.embedded_as(self.as_text()?)
    }

    /// Like `embedded`, for a copy of the string in which some characters have been replaced by others.
    pub fn embedded_as(&self, text: &str) -> Option<Self> {
        let text = text.trim_matches('\n');
        let mut tree = parse_yaml(text, 1, &mut (COPIES_PER_BYTE * text.len())).ok()??;
        if tree.as_map().is_none() && tree.as_list().is_none() {
            return None;
        }
        if self.span == verbatim_span(self.span.start, text) {
            let start = self.span.start;
            tree.edit_spans(&|span| Span { start: shifted(span.start, start), end: shifted(span.end, start) });
        } else {
            tree.edit_spans(&|_| self.span);
        }
        Some(tree)
    }
}

/// Where a text stands if its lines are written as they are, each from the column of `start`.
pub(super) fn verbatim_span(start: Position, text: &str) -> Span {
    Span { start, end: shifted(Position::START.after(text.trim_matches('\n')), start) }
}

fn shifted(inside: Position, start: Position) -> Position {
    Position {
        line: start.line.saturating_add(inside.line.saturating_sub(1)),
        column: start.column.saturating_add(inside.column.saturating_sub(1)),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use crate::syntax::{FieldPath, documents};

    #[rstest]
    #[case::a_block("text: |\n  a:\n\n    b: c\nnext: 1", (4, 5))]
    #[case::at_the_end_of_the_file("text: |-\n  a:\n    b: c", (3, 5))]
    #[case::after_blank_lines("text: |+\n\n\n  a:\n    b: c\n\n", (5, 5))]
    #[case::after_a_separator("text: |\n  ---\n  a:\n    b: c\n", (4, 5))]
    #[case::folded("text: >\n  x: y\n\n  a:\n    b: c\n", (2, 3))]
    #[case::escaped("text: \"a:\\n  b: c\"", (1, 7))]
    fn knows_where_a_field_stands_or_points_at_the_string(#[case] yaml: &str, #[case] expected: (u32, u32)) {
        let (_, tree) = documents(yaml).next().unwrap().unwrap();
        let at = tree.get("text").unwrap().embedded().unwrap().locate(&FieldPath::of("a.b")).start;
        assert_eq!((at.line, at.column), expected);
    }
}
