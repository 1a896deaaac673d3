//! Where a pod can land: its constraints, a solver for them, an index of the cluster and the scheduler's filters.
//!
//! ```text
//! Object ─ Profile ─┬─ Constraints ─ solver       can any node match?
//!                   └─ filters ─ Facts ─ Cluster  which nodes do?
//! ```

mod budgets;
mod constraints;
mod control_plane;
mod daemon_index;
pub mod diagnosis;
mod facts;
pub mod filters;
mod index;
mod pools;
mod profile;
pub mod redundancy;
mod siblings;
pub mod solver;
#[cfg(test)]
mod solver_tests;
pub mod volumes;

pub use budgets::*;
pub use constraints::*;
pub use control_plane::*;
pub use facts::*;
pub use index::*;
pub use pools::*;
pub use profile::*;
pub use siblings::*;
