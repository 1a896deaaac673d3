//! The mutations, one a file. Each changes the slim model; the patch is the difference.

mod avoid_control_plane;
mod namespace_selector;
mod namespace_tolerations;
mod remove_empty_selector;
mod rewrite_deprecated_labels;

use crate::model::{Annotations, PodSource, PodSpec};
use crate::rules::Context;

/// In the order in which they run. `avoid-control-plane` comes last, as it must see all other constraints.
pub static MUTATIONS: &[Mutation] = &[
    remove_empty_selector::MUTATION,
    rewrite_deprecated_labels::MUTATION,
    namespace_selector::MUTATION,
    namespace_tolerations::MUTATION,
    avoid_control_plane::MUTATION,
];

pub struct Mutation {
    pub id: &'static str,
    pub summary: &'static str,
    pub change: Change,
}

/// Each returns the changed value, or `None` if there is nothing to do.
#[derive(Clone, Copy)]
pub enum Change {
    Namespace(fn(&Context<'_>, &Annotations) -> Option<Annotations>),
    /// Merges what the namespace imposes, which rules account for without it.
    Merge(fn(&Context<'_>, PodSource<'_>) -> Option<PodSpec>),
    Pod(fn(&Context<'_>, PodSource<'_>) -> Option<PodSpec>),
}
