//! Measures JSON without reading it, so that what would take too much stack or memory is refused quickly.

/// How much there is in a JSON text.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub depth: usize,
    /// The elements of all lists, and the members of all maps. An empty one counts as if it had one.
    pub elements: usize,
    pub members: usize,
    /// Those elements that are maps.
    pub maps_in_lists: usize,
}

impl Shape {
    /// Stops once it is nested deeper than `max_depth`.
    pub fn of(json: &[u8], max_depth: usize) -> Self {
        let mut shape = Self::default();
        // For each list or map that is open, whether it is a list.
        let mut open: Vec<bool> = Vec::new();
        let mut rest = json;
        while let Some((byte, after)) = rest.split_first() {
            rest = after;
            match byte {
                b'"' => rest = after_string(rest),
                b'[' | b'{' => {
                    shape.maps_in_lists += usize::from(*byte == b'{' && open.last() == Some(&true));
                    open.push(*byte == b'[');
                    shape.count(&open);
                    shape.depth = shape.depth.max(open.len());
                    if shape.depth > max_depth {
                        break;
                    }
                }
                b']' | b'}' => _ = open.pop(),
                b',' => shape.count(&open),
                _ => {}
            }
        }
        shape
    }

    fn count(&mut self, open: &[bool]) {
        if open.last() == Some(&true) { self.elements += 1 } else { self.members += 1 }
    }
}

/// What follows the string in which `rest` begins.
fn after_string(rest: &[u8]) -> &[u8] {
    let is_escaped = |quote: usize| rest[..quote].iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
    memchr::memchr_iter(b'"', rest).find(|quote| !is_escaped(*quote)).map_or(&[], |end| &rest[end + 1..])
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn what_stands_in_a_string_does_not_count() {
        let json = br#"{"a": [1, {"b": "[[,\",{\\"}, 3], "c": 4}"#;
        assert_eq!(Shape::of(json, 10), Shape { depth: 3, elements: 3, members: 3, maps_in_lists: 1 });
    }
}
