//! Fills the index of a cluster: from snapshot files, from one listing, or from watches.

mod api;
mod json_stream;
mod snapshot;
#[cfg(test)]
mod tests;
mod watch;

pub use api::{Api, Connection};
pub use snapshot::{SnapshotFormat, read_snapshots, write_snapshot};
pub use watch::Cache;

/// Hears how many objects have been loaded, and from where.
pub type Progress<'a> = &'a mut dyn FnMut(&str, usize);
