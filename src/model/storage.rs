//! Claims and persistent volumes.

use serde::{Deserialize, Deserializer, Serialize};

use super::meta::BoxedAnnotations;
use super::volume::HostPath;
use super::{LabelSelector, NodeSelector, NumberOrText, Present, Quantity};
use crate::text::{Str, has_variable};

use super::{LabelTest, label};

records! {
    /// What a PersistentVolumeClaim holds beside its metadata.
    pub struct PersistentVolumeClaim {
        pub spec: ClaimSpec,
        pub status: StorageStatus,
    }

    /// What a PersistentVolume holds beside its metadata.
    pub struct PersistentVolume {
        pub spec: PersistentVolumeSpec,
        pub status: StorageStatus,
    }

    /// One of a StatefulSet's `volumeClaimTemplates`, or that of an ephemeral volume.
    pub struct ClaimTemplate {
        pub metadata: ClaimMeta,
        pub spec: ClaimSpec,
    }

    pub struct ClaimMeta {
        pub name: Str,
        pub annotations: BoxedAnnotations,
    }

    pub struct ClaimSpec {
        pub volume_name: Str,
        /// Absent for the default class, and empty for none.
        pub storage_class_name: Option<Str>,
        pub access_modes: Vec<Str>,
        pub resources: ClaimResources,
        pub selector: Option<Box<LabelSelector>>,
        pub volume_mode: Str,
        pub volume_attributes_class_name: Str,
    }

    pub struct ClaimResources {
        pub requests: Storage,
    }

    pub struct Storage {
        pub storage: Size,
    }

    pub struct StorageStatus {
        pub phase: Str,
    }

    /// What many volumes lack is boxed, since the index keeps free ones unpacked.
    pub struct PersistentVolumeSpec {
        pub host_path: Option<Box<HostPath>>,
        pub local: Option<Box<HostPath>>,
        pub csi: Option<CsiSource>,
        pub nfs: Option<Present>,
        pub cephfs: Option<Present>,
        pub glusterfs: Option<Present>,
        pub azure_file: Option<Present>,
        pub aws_elastic_block_store: Option<Present>,
        pub gce_persistent_disk: Option<Present>,
        pub cinder: Option<Present>,
        pub azure_disk: Option<Present>,
        pub vsphere_volume: Option<Present>,
        pub portworx_volume: Option<Present>,
        pub node_affinity: VolumeAffinity,
        pub capacity: Storage,
        pub access_modes: Vec<Str>,
        pub storage_class_name: Str,
        pub volume_mode: Str,
        pub volume_attributes_class_name: Str,
        pub claim_ref: Option<Box<ClaimReference>>,
    }

    pub struct CsiSource {
        pub driver: Str,
        pub volume_handle: Str,
    }

    pub struct ClaimReference {
        pub namespace: Str,
        pub name: Str,
    }

    pub struct VolumeAffinity {
        pub required: Option<NodeSelector>,
    }
}

/// The size of a claim or a volume; `None` if it is left out, or is a variable that a tool will fill in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize)]
pub struct Size(pub Option<Quantity>);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let parse = |text: &str, _| match Quantity::parse(text) {
            None if !has_variable(text) => None,
            size => Some(Self(size)),
        };
        input.deserialize_any(NumberOrText { expected: "a quantity such as 10Gi", parse })
    }
}

impl ClaimSpec {
    /// Whether the full spec is known. Snapshots from earlier Berth releases have only `volumeName`.
    pub fn is_described(&self) -> bool {
        !self.access_modes.is_empty()
    }

    /// Zero if it is not known.
    pub fn size(&self) -> Quantity {
        self.resources.requests.storage.0.unwrap_or_default()
    }

    /// Whether only one pod in the whole cluster may use it.
    pub fn is_for_one_pod(&self) -> bool {
        self.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")
    }
}

impl PersistentVolume {
    /// Whether its phase is neither `Released` nor `Failed`. A bound volume passes too.
    pub fn is_unused(&self) -> bool {
        !matches!(self.status.phase.as_str(), "Released" | "Failed")
    }
}

impl PersistentVolumeSpec {
    /// The folder on a node's own disk that holds the data.
    pub fn node_path(&self) -> Option<&str> {
        self.host_path.as_ref().or(self.local.as_ref()).map(|source| source.path.as_str())
    }

    /// For one of a node's own disks, the label by which its affinity names that node.
    pub fn label_of_its_node(&self) -> Option<(&Str, &Str)> {
        let [term] = self.node_affinity.required.as_ref()?.terms.as_slice() else { return None };
        let names_a_node = |key: &str| key == label::HOSTNAME || key.ends_with("/node") || key.ends_with("/nodename");
        let single = term.match_expressions.iter().filter_map(|expression| match expression.test() {
            LabelTest::In([value]) => Some((&expression.key, value)),
            _ => None,
        });
        single.filter(|(key, _)| names_a_node(key) || self.local.is_some()).min_by_key(|(key, _)| !names_a_node(key))
    }

    /// Whether it is a ReadWriteOnce hostPath without node affinity. Other access modes suggest a shared mount.
    pub fn needs_a_pin(&self) -> bool {
        let has_mode = |start: &str| self.access_modes.iter().any(|mode| mode.starts_with(start));
        self.host_path.is_some()
            && self.node_affinity.required.is_none()
            && has_mode("ReadWriteOnce")
            && !has_mode("ReadWriteMany")
    }

    /// Whether it is a network file system that a node mounts without attaching anything.
    pub fn is_file_share(&self) -> bool {
        [&self.nfs, &self.cephfs, &self.glusterfs, &self.azure_file].iter().any(|source| source.is_some())
    }

    /// Whether it has the mode and the attributes that a claim asks for.
    pub fn has_mode_of(&self, claim: &ClaimSpec) -> bool {
        (self.volume_mode == "Block") == (claim.volume_mode == "Block")
            && self.volume_attributes_class_name == claim.volume_attributes_class_name
    }
}
