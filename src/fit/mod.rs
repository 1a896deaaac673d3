//! The two answers that rules, `explain`, `drain` and `what-if` share: how many such pods fit, and why one does not.

mod anti_affinity;
mod capacity;
mod cause;
mod diagnosis;
mod spread;
mod volumes;

pub use capacity::{Capacity, Limit, count_domains};
pub use cause::Cause;
pub use diagnosis::{Diagnosis, describe_disk};
pub use volumes::{NoVolume, out_of_reach};
