//! A pod's volumes, claims and persistent volumes.

use super::{NodeSelector, Present};
use crate::text::Str;

records! {
    /// One of a pod's `volumes`.
    pub struct Volume {
        pub name: Str,
        pub persistent_volume_claim: Option<ClaimReference>,
        pub host_path: Option<HostPath>,
        pub empty_dir: Option<Present>,
        pub ephemeral: Option<Present>,
    }

    pub struct ClaimReference {
        pub claim_name: Str,
    }

    pub struct HostPath {
        pub path: Str,
    }

    /// The `spec` of a PersistentVolumeClaim.
    pub struct ClaimSpec {
        pub volume_name: Str,
    }

    pub struct PersistentVolumeSpec {
        pub host_path: Option<HostPath>,
        pub local: Option<HostPath>,
        pub csi: Option<Present>,
        pub node_affinity: VolumeAffinity,
    }

    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }
}

impl Volume {
    /// Whether it bears on placement or eviction, unlike a ConfigMap or a token.
    pub fn holds_data(&self) -> bool {
        self.persistent_volume_claim.is_some()
            || self.host_path.is_some()
            || self.empty_dir.is_some()
            || self.ephemeral.is_some()
    }
}

impl PersistentVolumeSpec {
    /// The folder on a node's own disk that holds the data.
    pub fn node_path(&self) -> Option<&str> {
        self.host_path.as_ref().or(self.local.as_ref()).map(|source| source.path.as_str())
    }
}
