//! Plays the ResourceQuota plugin and its controller: what pods use of their quotas, as they come and go.

use std::collections::BTreeMap;

use super::sandbox::Sandbox;
use super::{Name, Simulation, name_of};
use crate::admission::{Provenance, quotas};
use crate::engine::with_admitted_pods;
use crate::model::{Body, Kind, Object, Quantity};
use crate::scheduler::AdmittedPod;
use crate::text::Str;

/// The use of each resource of each quota that a pod has met.
#[derive(Default)]
pub(super) struct Quotas(BTreeMap<(Name, Str), i64>);

/// What one pod takes of one resource of a quota.
#[derive(Clone)]
pub(super) struct Share {
    /// The quota and the resource.
    account: (Name, Str),
    each: i64,
    hard: i64,
    /// As the quota's object has it.
    used: i64,
}

impl Share {
    /// Leaves out the quotas whose use is not known.
    pub fn all_of(pod: &AdmittedPod<'_>) -> Vec<Self> {
        let charges = quotas::charges(pod).unwrap_or_default().into_iter().filter(|charge| charge.each.0 > 0);
        let share = |charge: quotas::Charge<'_>| {
            let account = (name_of(charge.quota), charge.resource.into());
            Some(Self { account, each: charge.each.0, hard: charge.hard.0, used: charge.used?.0 })
        };
        charges.filter_map(share).collect()
    }
}

impl Quotas {
    fn used(&mut self, share: &Share) -> &mut i64 {
        self.0.entry(share.account.clone()).or_insert(share.used)
    }

    /// Takes all the shares or none, and says which.
    pub fn take(&mut self, shares: &[Share]) -> bool {
        if shares.iter().any(|share| self.used(share).saturating_add(share.each) > share.hard) {
            return false;
        }
        for share in shares {
            let used = self.used(share);
            *used = used.saturating_add(share.each);
        }
        true
    }

    pub fn give_back(&mut self, shares: &[Share]) {
        for share in shares {
            let used = self.used(share);
            *used = used.saturating_sub(share.each).max(0);
        }
    }

    /// Brings the status of the quotas up to date.
    pub fn write_to(&self, cluster: &mut Sandbox<'_>) {
        for (((namespace, name), resource), used) in &self.0 {
            let Some(mut object) = cluster.get(Kind::ResourceQuota.name(), namespace, name).cloned() else { continue };
            if let Body::Quota(quota) = &mut object.body {
                quota.status.used.insert(resource, Quantity(*used));
            }
            cluster.apply(object);
        }
    }
}

impl Simulation<'_> {
    pub(super) fn shares_of_stored(&self, pod: &Object) -> Vec<Share> {
        let has_quotas = self.cluster.names_in(Kind::ResourceQuota, &pod.meta.namespace).next().is_some();
        if !has_quotas || pod.as_pod().is_none_or(|pod| pod.status.is_finished()) {
            return Vec::new();
        }
        let request = self.context.request(pod, Provenance::STORED);
        with_admitted_pods(&request, self.facts(), Share::all_of).pop().unwrap_or_default()
    }

    /// Takes a pod out of the cluster and out of its quotas. Does nothing if there is no such pod.
    pub fn remove_pod(&mut self, full_name: &Name) {
        self.wake_those_after(full_name);
        let (namespace, name) = full_name;
        let Some(pod) = self.cluster.pods.find(namespace, name) else { return };
        let pod = pod.to_object(&self.cluster.nodes);
        let shares = self.shares_of_stored(&pod);
        self.quotas.give_back(&shares);
        self.cluster.remove(&pod);
        self.release_claims(namespace, name);
    }
}
