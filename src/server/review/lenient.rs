//! Reads the objects of a review that is large or has a flaw: each is measured first, and may be mistyped.

use serde::Deserialize;
use serde_json::value::RawValue;

use super::shape::Shape;
use crate::model::{Accepted, JsonObject, Kind, WorkloadKind, api_group};

/// Limits on one object. With these, no review takes more than 250 ms or 64 MiB.
const MAX_VALUES: usize = 100_000;
const MAX_MAPS_IN_LISTS: usize = 30_000;
/// A custom resource is read into a tree first, which takes three times as long.
const MAX_TREE_VALUES: usize = 70_000;

/// Why an object cannot be read.
pub(super) enum Unreadable {
    /// No API server would send it.
    Malformed(String),
    /// An API server may accept it, so it needs a verdict.
    PastLimit(String),
}

pub(super) fn read(reader: JsonObject<'_>, json: &str) -> Result<Accepted, Unreadable> {
    let kind = reader.type_meta.kind;
    check_size(&Shape::of(json.as_bytes(), usize::MAX), kind.is_extension())?;
    reader.read_accepted(json).map_err(if kind.is_extension() { Unreadable::PastLimit } else { Unreadable::Malformed })
}

/// A built-in kind is limited only by its lists, since its other fields take little more memory than their text.
pub(super) fn check_size(shape: &Shape, is_kept_whole: bool) -> Result<(), Unreadable> {
    let past =
        |limit: usize, what: &str| Err(Unreadable::PastLimit(format!("it has more than the limit of {limit} {what}")));
    if shape.elements > MAX_VALUES {
        return past(MAX_VALUES, "list elements");
    }
    if shape.maps_in_lists > MAX_MAPS_IN_LISTS {
        return past(MAX_MAPS_IN_LISTS, "list elements that are maps");
    }
    if is_kept_whole && shape.elements + shape.members > MAX_TREE_VALUES {
        return past(MAX_TREE_VALUES, "values");
    }
    Ok(())
}

/// Whether two objects have the same text in `spec`, and their kind keeps all its pods under `spec`.
pub(super) fn have_equal_pods(reader: JsonObject<'_>, new: &str, old: &str) -> bool {
    #[derive(Deserialize)]
    struct WithSpec<'a> {
        #[serde(borrow)]
        spec: &'a RawValue,
    }

    let JsonObject { type_meta, custom } = reader;
    let declared = custom.iter().filter(|kind| kind.is(api_group(&type_meta.api_version), &type_meta.kind_name));
    let are_pods_in_spec = (type_meta.kind == Kind::Pod || type_meta.kind.is_workload())
        && declared.flat_map(WorkloadKind::paths).all(|path| path == "spec" || path.starts_with("spec."));
    let spec_of = |json| serde_json::from_str::<WithSpec<'_>>(json).ok().map(|object| object.spec.get());
    are_pods_in_spec && spec_of(new).is_some_and(|spec| spec_of(old) == Some(spec))
}
