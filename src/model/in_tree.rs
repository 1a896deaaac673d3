//! The volume plugins that were built into Kubernetes, and the CSI drivers that serve their volumes now.

use super::{PersistentVolumeSpec, Volume};

#[derive(Debug)]
pub struct InTreePlugin {
    /// The plugin's name in a StorageClass's `provisioner` and in a CSINode's annotation.
    pub name: &'static str,
    pub driver: &'static str,
    /// The node label that the scheduler tests in place of a volume's zone label.
    pub zone_key: Option<&'static str>,
    is_source_of: fn(&PersistentVolumeSpec) -> bool,
}

const AWS_EBS: InTreePlugin = InTreePlugin {
    name: "kubernetes.io/aws-ebs",
    driver: "ebs.csi.aws.com",
    zone_key: Some("topology.ebs.csi.aws.com/zone"),
    is_source_of: |volume| volume.aws_elastic_block_store.is_some(),
};

const GCE_PD: InTreePlugin = InTreePlugin {
    name: "kubernetes.io/gce-pd",
    driver: "pd.csi.storage.gke.io",
    zone_key: Some("topology.gke.io/zone"),
    is_source_of: |volume| volume.gce_persistent_disk.is_some(),
};

static PLUGINS: [InTreePlugin; 6] = [
    AWS_EBS,
    GCE_PD,
    InTreePlugin {
        name: "kubernetes.io/cinder",
        driver: "cinder.csi.openstack.org",
        zone_key: Some("topology.cinder.csi.openstack.org/zone"),
        is_source_of: |volume| volume.cinder.is_some(),
    },
    InTreePlugin {
        name: "kubernetes.io/vsphere-volume",
        driver: "csi.vsphere.vmware.com",
        zone_key: Some("topology.csi.vmware.com/zone"),
        is_source_of: |volume| volume.vsphere_volume.is_some(),
    },
    InTreePlugin {
        name: "kubernetes.io/azure-disk",
        driver: "disk.csi.azure.com",
        zone_key: None,
        is_source_of: |volume| volume.azure_disk.is_some(),
    },
    InTreePlugin {
        name: "kubernetes.io/portworx-volume",
        driver: "pxd.portworx.com",
        zone_key: None,
        is_source_of: |volume| volume.portworx_volume.is_some(),
    },
];

/// The driver that makes the volumes of a StorageClass with this provisioner.
pub fn driver_of(provisioner: &str) -> &str {
    PLUGINS.iter().find(|plugin| plugin.name == provisioner).map_or(provisioner, |plugin| plugin.driver)
}

impl PersistentVolumeSpec {
    pub fn in_tree_plugin(&self) -> Option<&'static InTreePlugin> {
        PLUGINS.iter().find(|plugin| (plugin.is_source_of)(self))
    }
}

impl Volume {
    /// The driver and the id of a cloud disk that a pod names without a claim.
    pub fn attached_disk(&self) -> Option<(&'static str, &str)> {
        let ebs = self.aws_elastic_block_store.as_ref().map(|disk| (AWS_EBS.driver, disk.volume_id.as_str()));
        ebs.or(self.gce_persistent_disk.as_ref().map(|disk| (GCE_PD.driver, disk.pd_name.as_str())))
    }
}
