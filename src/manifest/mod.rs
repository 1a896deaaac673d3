//! Files as people keep them in a repository, turned into objects that remember where they stood. No rule runs here.

mod canonical;
mod classify;
mod contents;
mod deployers;
mod excerpt;
mod fields;
mod file;
mod kustomize;
mod locate;
mod operations;
mod origin;
pub mod shapes;
#[cfg(test)]
mod tests;

pub use canonical::canonical;
pub use classify::{SkipReason, is_all_objects};
pub use contents::{Manifest, ManifestRole};
pub use deployers::DeployerKind;
pub use excerpt::is_judged_field;
pub use file::{Destination, ManifestFile};
pub use kustomize::kustomizations_above;
pub use locate::{Location, Locator, Mark};
pub use operations::{Operation, split_unescaped};
pub use origin::{Made, SourceFile, SourceMap, SourcePlace};
use rayon::prelude::*;

use crate::input::{FoundFile, read_text};
use crate::model::WorkloadKind;

/// Below this, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 16;

/// What is needed to read a manifest, besides its text.
#[derive(Clone, Copy)]
pub struct ReadOptions<'a> {
    /// The namespace of objects that have none.
    pub namespace: &'a str,
    /// The policy's `workloadKinds`.
    pub custom: &'a [WorkloadKind],
}

/// What cannot be read becomes a file with an error and no manifests.
pub fn read_found(found: &[FoundFile], options: &ReadOptions<'_>) -> Vec<ManifestFile> {
    let kustomizations = kustomizations_above(found.iter().map(|found| found.path.as_path()));
    map_in_order(found, |found| match read_text(&found.path) {
        Ok(text) => ManifestFile::parse(found, text, &kustomizations.of(&found.path), options),
        Err(error) => ManifestFile::failed(error),
    })
}

/// Maps on all cores where that pays.
pub fn map_in_order<'a, T: Sync, U: Send>(items: &'a [T], map: impl Fn(&'a T) -> U + Sync + Send) -> Vec<U> {
    if items.len() < PARALLEL_FROM { items.iter().map(map).collect() } else { items.par_iter().map(map).collect() }
}
