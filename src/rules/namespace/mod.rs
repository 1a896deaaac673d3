//! Rules about the annotations by which a Namespace steers its pods.

mod namespace_control_plane;
mod namespace_empty_selector;
mod namespace_invalid_annotation;
mod namespace_no_matching_node;

use crate::check::Rule;
use crate::syntax::FieldPath;

pub(super) const RULES: &[Rule] = &[
    namespace_empty_selector::RULE,
    namespace_invalid_annotation::RULE,
    namespace_control_plane::RULE,
    namespace_no_matching_node::RULE,
];

fn annotation_path(key: &str) -> FieldPath {
    FieldPath::of("metadata.annotations").entry(key)
}
