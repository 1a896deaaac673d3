//! Reads the objects of a review that is large or has a flaw: each is measured first, and may be mistyped.

use super::shape::{Shape, count_bytes};
use crate::model::{Accepted, JsonObject, Kind};

/// Of one object. With it, no review takes more than 64 MiB.
pub(super) const MAX_VALUES: usize = 100_000;

/// Why an object cannot be read.
pub(super) enum Unreadable {
    /// No API server would send it.
    Malformed(String),
    /// An API server may accept it, so it needs a verdict.
    PastLimit(String),
}

pub(super) fn read(reader: JsonObject<'_>, json: &str) -> Result<Accepted, Unreadable> {
    let kind = reader.type_meta.kind;
    if count_bytes(json.as_bytes(), *b",[{") > MAX_VALUES {
        check_size(kind, &Shape::of(json.as_bytes(), usize::MAX))?;
    }
    reader.read_accepted(json).map_err(if kind.is_extension() { Unreadable::PastLimit } else { Unreadable::Malformed })
}

/// Of a built-in kind only some fields are kept, and only their lists can take much more memory than their text.
fn check_size(kind: Kind, shape: &Shape) -> Result<(), Unreadable> {
    let (count, what) = if kind.is_extension() {
        (shape.elements + shape.members, "values")
    } else {
        (shape.elements, "list elements")
    };
    if count > MAX_VALUES {
        return Err(Unreadable::PastLimit(format!("it has more than the limit of {MAX_VALUES} {what}")));
    }
    Ok(())
}
