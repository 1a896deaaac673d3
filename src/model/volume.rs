//! A pod's volumes.

use super::{ClaimTemplate, Present};
use crate::text::Str;

records! {
    /// One of a pod's `volumes`.
    pub struct Volume {
        pub name: Str,
        pub persistent_volume_claim: Option<ClaimSource>,
        pub host_path: Option<HostPath>,
        pub empty_dir: Option<Present>,
        pub ephemeral: Option<Box<Ephemeral>>,
        pub aws_elastic_block_store: Option<Box<InlineDisk>>,
        pub gce_persistent_disk: Option<Box<InlineDisk>>,
        pub iscsi: Option<Box<InlineDisk>>,
        pub rbd: Option<Box<InlineDisk>>,
    }

    pub struct ClaimSource {
        pub claim_name: Str,
    }

    pub struct HostPath {
        pub path: Str,
    }

    pub struct Ephemeral {
        pub volume_claim_template: ClaimTemplate,
    }

    /// The union of the disks that a pod names without a claim.
    pub struct InlineDisk {
        #[serde(rename = "volumeID")]
        pub volume_id: Str,
        pub pd_name: Str,
        pub iqn: Str,
        pub monitors: Vec<Str>,
        pub pool: Str,
        pub image: Str,
        pub read_only: bool,
    }
}

impl Volume {
    pub fn of_claim(name: Str, claim_name: Str) -> Self {
        Self { name, persistent_volume_claim: Some(ClaimSource { claim_name }), ..Self::default() }
    }

    /// Whether it bears on placement or eviction, unlike a ConfigMap or a token.
    pub fn holds_data(&self) -> bool {
        self.has_claim() || self.host_path.is_some() || self.empty_dir.is_some() || self.inline_disk().is_some()
    }

    /// Whether it names a claim, or gets one of its own.
    pub fn has_claim(&self) -> bool {
        self.persistent_volume_claim.is_some() || self.ephemeral.is_some()
    }

    pub fn inline_disk(&self) -> Option<&InlineDisk> {
        let sources = [&self.aws_elastic_block_store, &self.gce_persistent_disk, &self.iscsi, &self.rbd];
        sources.into_iter().find_map(Option::as_deref)
    }
}

impl InlineDisk {
    /// Whether two pods with these disks cannot share a node.
    pub fn clashes(&self, other: &Self) -> bool {
        let shares_a_monitor = self.monitors.iter().any(|monitor| other.monitors.contains(monitor));
        let is_ebs = !self.volume_id.is_empty();
        self.identity() == other.identity()
            && (self.image.is_empty() || shares_a_monitor)
            && (is_ebs || !self.read_only || !other.read_only)
    }

    /// The fields that identify the disk. Two disks can clash only if these are equal.
    pub fn identity(&self) -> [&str; 5] {
        let pool = if self.pool.is_empty() { "rbd" } else { &self.pool };
        [&self.volume_id, &self.pd_name, &self.iqn, pool, &self.image]
    }
}
