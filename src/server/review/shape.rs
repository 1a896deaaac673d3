//! Measures JSON without reading it, so that what would take too much stack or memory is refused quickly.

use std::slice;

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
        let mut bytes = json.iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => skip_string(&mut bytes),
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

fn skip_string(bytes: &mut slice::Iter<'_, u8>) {
    while bytes.find(|byte| matches!(byte, b'"' | b'\\')) == Some(&b'\\') {
        // What is escaped may be a quote.
        bytes.next();
    }
}

/// How many of the bytes pass `test`, in strings too. It is vectorised, and mostly spares finding the shape.
pub(super) fn count_bytes(json: &[u8], test: impl Fn(u8) -> bool) -> usize {
    let count_in = |chunk: &[u8]| chunk.iter().map(|byte| u8::from(test(*byte))).sum::<u8>();
    json.chunks(128).map(|chunk| usize::from(count_in(chunk))).sum()
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn what_stands_in_a_string_does_not_count() {
        let json = br#"{"a": [1, {"b": "[[,\",{"}, 3], "c": 4}"#;
        assert_eq!(Shape::of(json, 10), Shape { depth: 3, elements: 3, members: 3, maps_in_lists: 1 });
    }
}
