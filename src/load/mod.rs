//! Fills the index of a cluster: from snapshot files, from one listing, or from watches.

mod api;
mod backoff;
mod cache;
mod connect;
mod credential_errors;
mod error;
mod exec_plugin;
mod json_stream;
mod list;
mod snapshot;
mod sources;
#[cfg(test)]
mod tests;
mod watch;

pub use api::{Api, DryRun};
pub use cache::{Cache, Summary};
pub use connect::{Connection, Purpose};
pub use error::ApiError;
pub use list::load;
pub use snapshot::{SnapshotFormat, read_snapshots, write_snapshot};
pub use watch::follow;

use crate::index::Cluster;
use crate::model::Kind;

/// A loaded cluster, with messages about what could not be loaded.
#[derive(Default)]
pub struct Loaded {
    pub cluster: Cluster,
    pub warnings: Vec<String>,
    /// Messages about kinds that are unknown for an ordinary reason, such as RBAC.
    pub notes: Vec<String>,
    /// Of a live cluster: the kinds that may not be listed, and those whose listing failed, with the cause.
    pub forbidden: Vec<Kind>,
    pub failures: Vec<String>,
}

/// A callback that gets the source and the number of objects loaded so far.
pub type Progress<'a> = &'a mut dyn FnMut(&str, usize);
