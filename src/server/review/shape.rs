//! Measures JSON without reading it, so that what would take too much stack or memory is refused quickly.

/// How much there is in a JSON text.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Shape {
    pub depth: usize,
    /// The elements of all lists, and the members of all objects. An empty one counts as if it had one.
    pub elements: usize,
    pub members: usize,
}

impl Shape {
    /// Stops once it is nested deeper than `max_depth`.
    pub fn of(json: &[u8], max_depth: usize) -> Self {
        let mut shape = Self::default();
        let mut open: Vec<u8> = Vec::new();
        let mut in_string = false;
        let mut bytes = json.iter();
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => in_string = !in_string,
                // Skips what is escaped, which may be a quote.
                b'\\' => _ = bytes.next(),
                _ if in_string => {}
                b'[' | b'{' => {
                    open.push(*byte);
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

    fn count(&mut self, open: &[u8]) {
        if open.last() == Some(&b'[') { self.elements += 1 } else { self.members += 1 }
    }
}

/// How many of the bytes are one of `wanted`, in strings too. It is vectorised, and mostly spares finding the shape.
pub(super) fn count_bytes<const N: usize>(json: &[u8], wanted: [u8; N]) -> usize {
    json.iter().filter(|byte| wanted.contains(byte)).count()
}

#[cfg(test)]
mod tests {
    use super::Shape;

    #[test]
    fn what_stands_in_a_string_does_not_count() {
        let json = br#"{"a": [1, {"b": "[[,\",{"}, 3], "c": 4}"#;
        assert_eq!(Shape::of(json, 10), Shape { depth: 3, elements: 3, members: 3 });
    }
}
