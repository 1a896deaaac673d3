//! Where an admitted pod can land: the node sets that rules reason with, kube-scheduler's filters, and the pools.

mod control_plane;
pub mod filters;
mod node_sets;
mod pod;
mod pools;
mod ports;
mod volumes;

pub use control_plane::{ControlPlane, ControlPlaneRequest, Marker, fits_only};
pub use node_sets::selected_by;
pub use pod::{AdmittedPod, Memo, TolerationOrigin};
pub use pools::PoolOffer;
pub use ports::PortRoom;
