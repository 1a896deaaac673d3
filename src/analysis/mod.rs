//! Questions about a whole cluster, answered with the engine and the scheduler's filters. Nothing here does I/O.

pub mod audit;
mod control_plane;
pub mod drain;
pub mod explain;
mod owners;
pub mod plan;
mod pool_usage;
mod simulation;
pub mod standing;
mod unmodelled;
pub mod what_if;

pub use owners::{PodCount, PodCounts};
pub use pool_usage::PoolUsage;
pub use simulation::Outset;
