//! Where a hostPath volume has its data. Kubernetes keeps no record of it, so Berth goes by the pods that mount it, and
//! keeps a record for the times when there are none.

use std::collections::{BTreeMap, BTreeSet};

use super::{Facts, VolumeRef};
use crate::index::PodRef;
use crate::model::{Body, Kind, Link, label};
use crate::text::Str;

/// The recorded value for a volume that was in use on two nodes at once. Such a volume is not pinned.
pub const SHARED_MOUNT: &str = "(shared)";

/// The node that a value of the record names. Any other value, such as an operator's note, lifts the pin.
pub fn pinned_node(value: &str) -> Option<&str> {
    label::is_dns_subdomain(value).then_some(value)
}

impl VolumeRef<'_> {
    /// The value to record for this volume now; `None` if it needs no pin, or no pod is known to have used it.
    pub fn pin(self, facts: Facts<'_>) -> Option<Str> {
        if !self.spec.needs_a_pin() {
            return None;
        }
        let cluster = facts.cluster;
        let recorded = cluster.pins.as_ref().and_then(|pins| pins.get(self.name())).cloned();
        let is_lifted = recorded.as_ref().is_some_and(|value| pinned_node(value).is_none());
        let Some(claim) = self.spec.claim_ref.as_ref() else { return recorded };
        // A released volume keeps its `claimRef`, but a new claim of that name may be bound to another volume.
        let is_bound = facts.stored(Kind::PersistentVolumeClaim, &claim.namespace, &claim.name).is_some_and(|stored| {
            matches!(&stored.body, Body::PersistentVolumeClaim(stored) if stored.spec.volume_name == self.name())
        });
        if is_lifted || !is_bound {
            return recorded;
        }

        let users = cluster.pods.mounting(&claim.namespace, &claim.name, facts.work);
        let node_of = |pod: &PodRef<'_>| Some(cluster.nodes.get(pod.node()?)?.name());
        let running: Vec<&PodRef<'_>> = users.iter().filter(|pod| pod.is_running() && node_of(pod).is_some()).collect();
        let nodes: BTreeSet<&str> = running.iter().filter_map(|pod| node_of(pod)).collect();
        if nodes.len() > 1 {
            if !are_one_pods_update(&running, facts) {
                return Some(SHARED_MOUNT.into());
            }
            let oldest = running.iter().min_by_key(|pod| pod.created())?;
            return recorded.or_else(|| node_of(oldest).map(Str::from));
        }
        // The pin follows a controller's pod that has moved, say while Berth was down, so that it is not sent back to
        // older data. A pod without a controller does not move the pin.
        let is_in_force = recorded.as_ref().is_some_and(|node| cluster.nodes.find(node).is_some());
        if let Some(node) = nodes.first()
            && (!is_in_force || running.iter().any(|pod| pod.owner().is_some()))
        {
            return Some((*node).into());
        }
        let last_user = || users.iter().filter(|pod| pod.node().is_some()).max_by_key(|pod| pod.created());
        let last_departed = || {
            let departed = cluster.departed.of(&claim.namespace, facts.work);
            let mut specs = departed.iter().flat_map(|pod| pod.pods()).map(|pod| pod.spec);
            Some(specs.find(|spec| spec.claim_names().any(|name| name == claim.name))?.node_name.clone())
        };
        recorded.or_else(|| Some(cluster.nodes.name(last_user()?.node()?).into())).or_else(last_departed)
    }
}

/// Whether the pods are the old and the new pod of a one-replica rolling update. That does not prove a shared mount.
fn are_one_pods_update(pods: &[&PodRef<'_>], facts: Facts<'_>) -> bool {
    let [first, second] = pods else { return false };
    let workload = facts.cluster.owners(first.namespace(), first.owner().as_ref()).last();
    workload.is_some_and(|workload| workload.replicas() == Some(1) && facts.cluster.belongs_to(**second, workload))
}

/// The pin of every hostPath volume that needs one, by volume name.
pub fn all_pins(facts: Facts<'_>) -> BTreeMap<Str, Str> {
    let volumes = facts.cluster.linked(&Link::UnpinnedVolumes, facts.work).into_iter().filter_map(VolumeRef::of);
    volumes.filter_map(|volume| Some((volume.name().into(), volume.pin(facts)?))).collect()
}
