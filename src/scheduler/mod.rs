//! Where an admitted pod can land: the node sets that rules reason with, kube-scheduler's filters, and the pools.

mod binding;
mod devices;
mod domain_counts;
pub mod filters;
mod groups;
mod label_miss;
mod node_sets;
mod pod;
mod pod_terms;
mod pools;
mod population;
mod ports;
mod priority;
mod spread;
mod volumes;

pub use binding::Unbindable;
pub use devices::{Allocated, DeviceClaimState, DeviceMiss, Load, MissingReference, PodClaim};
pub use domain_counts::DomainCounts;
pub use groups::{Certainty, Ground, GroupRequest, Landing, Marker, NodeGroup, Reach, fits_only};
pub use label_miss::{LabelMiss, nearest_miss};
pub use node_sets::{NodeSets, WhichTaints, selected_by};
pub use pod::{Admission, AdmittedPod, Memo, Stage, TolerationOrigin};
pub use pod_terms::PodMatcher;
pub use pools::{Neighbours, PoolAnswers, PoolMiss, PoolObstacle, PoolOffer, names_only};
pub use population::Population;
pub use priority::Priority;
pub use spread::{SpreadCounts, SpreadDomains};
