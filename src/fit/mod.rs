//! The answers that rules and commands share: how many such pods fit, why one does not, and whether one could restart.

mod anti_affinity;
mod capacity;
mod cause;
mod diagnosis;
mod restart;
mod rival_pods;
mod rival_workloads;
mod room;
mod spread;
mod volumes;

pub use capacity::{Capacity, Limit, count_domains};
pub use cause::Cause;
pub use diagnosis::{Diagnosis, describe_disk};
pub use restart::{Obstacle, lasting_nodes};
pub use room::Room;
pub use volumes::{NoVolume, out_of_reach};
