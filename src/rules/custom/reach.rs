//! The fields of `reach`: the nodes that a pod may use once they are empty, and those that pools could add for it.

use super::{Trust, sorted};
use crate::admission::Context;
use crate::check::Missing;
use crate::constraints::Constraints;
use crate::facts::Facts;
use crate::index::NodeSet;
use crate::model::{CAPACITY_TYPE, LabelTest, label};
use crate::policy::Policy;
use crate::scheduler::{AdmittedPod, Landing, NodeGroup, PoolOffer};
use crate::text::Str;
use crate::work::Cost;

/// The labels by which Karpenter, EKS, GKE, AKS, eksctl and start-up scripts mark a node that the cloud may take back.
static SPOT_LABELS: [(&str, Str); 8] = [
    (CAPACITY_TYPE, Str::const_new("spot")),
    ("eks.amazonaws.com/capacityType", Str::const_new("SPOT")),
    ("cloud.google.com/gke-spot", Str::const_new("true")),
    ("cloud.google.com/gke-preemptible", Str::const_new("true")),
    ("kubernetes.azure.com/scalesetpriority", Str::const_new("spot")),
    ("kubernetes.azure.com/priority", Str::const_new("spot")),
    ("node.kubernetes.io/lifecycle", Str::const_new("spot")),
    ("node-lifecycle", Str::const_new("spot")),
];

pub(super) struct Reach<'p> {
    facts: Facts<'p>,
    constraints: &'p Constraints<'p>,
    nodes: &'p NodeSet,
    offers: Vec<PoolOffer<'p>>,
    pub trust: Trust,
}

impl<'p> Reach<'p> {
    pub fn of<'a: 'p>(cx: &Context<'_>, pod: &'p AdmittedPod<'a>) -> Result<Self, Missing> {
        let facts = pod.facts;
        facts.known_nodes().ok_or(Missing::Nodes)?;
        if cx.may_get_default_selector() {
            return Err(Missing::Namespace);
        }
        let nodes = pod.nodes_after_volumes();
        // A pool that is at its limit still replaces its nodes, so a verdict does not move with the load.
        let adds_nodes = |offer: &PoolOffer<'_>| offer.has_room() || !facts.members_of(offer.pool).is_empty();
        let offers: Vec<PoolOffer<'p>> = pod.pools_ever(pod.all_claims()).suitable().filter(adds_nodes).collect();
        // The offers are looked at one by one below, so the next rule is not to be listed as skipped for them.
        pod.counted_on_unknown_pool();
        // Whatever is asked of all of no nodes would hold.
        if nodes.is_empty() && offers.is_empty() {
            return Err(Missing::Reach);
        }
        let trust =
            if facts.describe_unseen_pools().is_some() { Trust::Partial(Missing::Autoscaler) } else { Trust::Full };
        Ok(Self { facts, constraints: &pod.constraints, nodes, offers, trust })
    }

    /// With `""` for the nodes that lack the label. `None` if a pool leaves its value open.
    pub fn values(&self, key: &str) -> Option<Vec<&'p str>> {
        let (nodes, work) = (&self.facts.cluster.nodes, self.facts.work);
        let mut values: Vec<&str> = nodes.values_on(key, self.nodes, i64::MAX, work).into_iter().collect();
        if !self.nodes.is_within(nodes.with_key(key)) {
            values.push("");
        }
        for offer in work.each(&self.offers, Cost::BUILD) {
            match offer.domains(label::canonical(key)) {
                Some(listed) => values.extend(listed.into_iter().map(Str::as_str)),
                None if offer.allows(key, LabelTest::Exists) => return None,
                None => values.push(""),
            }
        }
        Some(sorted(values))
    }

    /// `on-demand`, `spot` or both. A node that has none of the labels for spot is taken as on demand.
    pub fn capacity_types(&self) -> Result<Vec<&'static str>, Missing> {
        let nodes = &self.facts.cluster.nodes;
        self.facts.work.charge(nodes.set_cost() * SPOT_LABELS.len());
        let spot = NodeSet::union(SPOT_LABELS.iter().map(|(key, value)| nodes.with_label(key, value)));
        let (mut has_spot, mut has_others) = (self.nodes.overlaps(&spot), !self.nodes.is_within(&spot));
        for offer in self.facts.work.each(&self.offers, Cost::BUILD) {
            if offer.pool.is_vague() {
                return Err(Missing::PoolLabel);
            }
            let markers = || SPOT_LABELS.iter().map(|(key, value)| (*key, std::slice::from_ref(value)));
            let is_listed = |key: &str| key == CAPACITY_TYPE || offer.pool.labels.contains(key);
            has_spot |= markers().any(|(key, value)| is_listed(key) && offer.allows(key, LabelTest::In(value)));
            has_others |= markers().all(|(key, value)| offer.allows(key, LabelTest::NotIn(value)));
        }
        Ok([has_others.then_some("on-demand"), has_spot.then_some("spot")].into_iter().flatten().collect())
    }

    /// The policy's node groups that it can land in, and `control-plane`.
    pub fn groups<'g>(&self, policy: &'g Policy) -> Result<Vec<&'g str>, Missing> {
        let Self { constraints, facts, .. } = self;
        let pools = self.offers.iter().map(|offer| offer.pool);
        if !policy.groups.is_empty() && pools.clone().any(|pool| pool.is_vague()) {
            return Err(Missing::PoolLabel);
        }
        let landing = Landing::new(constraints, self.nodes.clone(), pools, *facts);
        let is_reached =
            |group: &&NodeGroup| landing.on_known(group, &group.nodes(&self.facts.cluster.nodes, facts.work)).is_some();
        let all = policy.groups.iter().map(|group| &group.nodes).chain([&policy.control_plane]);
        Ok(sorted(all.filter(is_reached).map(|group| group.name.as_str())))
    }
}
