//! How many pods can use a claim at once, and from where.

use super::{Claim, Facts, Lookup, Unbound, VolumeRef};
use crate::model::{Kind, Object};
use crate::text::has_variable;

/// Words in a driver's or a StorageClass's name that suggest node-local storage, or a file share.
const ON_NODE_WORDS: [&str; 7] = ["local", "localpv", "hostpath", "topolvm", "lvm", "lvms", "directpv"];
const FILE_SHARE_WORDS: [&str; 8] = ["nfs", "efs", "smb", "cifs", "file", "azurefile", "filestore", "juicefs"];

/// What sharing a claim demands of its pods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// ReadWriteOncePod.
    OnePod,
    /// ReadWriteOnce on a disk that is attached to one node. The scheduler does not heed that.
    Attached,
    /// Its volume is on one node, where the scheduler puts all its pods.
    OnNode,
    /// No known restriction.
    Free,
    /// The StorageClass is unknown. Its name suggests local storage or a file share, but a name is no proof.
    Unknown,
}

impl<'a> Claim<'a> {
    pub fn access(&self, facts: Facts<'a>) -> Access {
        let Some(spec) = self.spec else { return Access::Free };
        if spec.is_for_one_pod() {
            return Access::OnePod;
        }
        let by_source = match (self.volume(), self.unbound()) {
            (Some(volume), _) => volume.access(facts),
            (None, Some(unbound)) => of_future_volume(unbound, &self.name, facts),
            (None, None) => of_class_name(spec.storage_class_name.as_deref().unwrap_or_default(), facts),
        };
        // The attach controller goes by the modes of the volume.
        let of_volume = self.volume().map(|volume| &volume.spec.access_modes).filter(|modes| !modes.is_empty());
        let modes = of_volume.unwrap_or(&spec.access_modes);
        let is_for_one_node = !modes.is_empty() && modes.iter().all(|mode| mode.starts_with("ReadWriteOnce"));
        match by_source {
            Access::Attached | Access::Unknown if !is_for_one_node => Access::Free,
            access => access,
        }
    }
}

impl VolumeRef<'_> {
    /// The restriction that follows from the volume's source alone, ignoring its access modes.
    pub fn access(self, facts: Facts<'_>) -> Access {
        if self.spec.local.is_some() || self.is_on_one_node() {
            return Access::OnNode;
        }
        match &self.spec.csi {
            Some(source) => of_driver(&source.driver, facts),
            None if self.spec.host_path.is_some() || self.spec.is_file_share() => Access::Free,
            None => Access::Attached,
        }
    }
}

fn of_future_volume<'a>(claim: Unbound<'a>, name: &str, facts: Facts<'a>) -> Access {
    let smallest = claim.free_volumes(name, facts).and_then(|free| free.smallest(facts));
    match (smallest, claim.class) {
        (Some(volume), _) => volume.access(facts),
        (None, Lookup::Found(class)) if class.provisions() => of_driver(&class.provisioner, facts),
        (None, Lookup::Unknown) => of_class_name(claim.class_name, facts),
        // Someone must create the volume by hand, so its type is unknown.
        (None, Lookup::Found(_) | Lookup::Absent) => Access::Free,
    }
}

fn of_class_name(name: &str, facts: Facts<'_>) -> Access {
    match facts.get(Kind::StorageClass, "", name).and_then(Object::as_storage_class) {
        Some(class) => of_driver(&class.provisioner, facts),
        None if has_variable(name) || by_words(name) != Access::Attached => Access::Unknown,
        None => Access::Attached,
    }
}

/// Kubernetes assumes that a driver without a CSIDriver attaches. But most provisioners of local folders and file
/// shares are not CSI drivers, so Berth goes by the name.
fn of_driver(name: &str, facts: Facts<'_>) -> Access {
    match (facts.csi_driver(name), by_words(name)) {
        (_, Access::OnNode) => Access::OnNode,
        (Some(driver), _) if driver.attach_required == Some(false) => Access::Free,
        (Some(_), _) => Access::Attached,
        (None, access) => access,
    }
}

fn by_words(name: &str) -> Access {
    let has_any = |words: &[&str]| name.split(['.', '/', '-', '_']).any(|word| words.contains(&word));
    if has_any(&ON_NODE_WORDS) {
        Access::OnNode
    } else if has_any(&FILE_SHARE_WORDS) {
        Access::Free
    } else {
        Access::Attached
    }
}
