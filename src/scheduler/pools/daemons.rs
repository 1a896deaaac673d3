//! The DaemonSets that get a pod on a new node before any other pod does.

use std::slice;

use super::PoolOffer;
use crate::constraints::{LabelSpace, Requirement};
use crate::facts::Facts;
use crate::model::{Expression, Kind, LabelTest, Object, PodSpec, Resources, Toleration, label};
use crate::scheduler::{Admission, AdmittedPod};
use crate::text::Str;
use crate::work::Cost;

static LINUX: Str = Str::const_new("linux");

/// A DaemonSet of the cluster, and what admission makes of its pod.
pub struct Daemon<'a> {
    pub object: &'a Object,
    pub spec: &'a PodSpec,
    pub requests: Resources,
    /// What every node that gets its pod must meet, and the terms of which such a node must meet one.
    common: Vec<Expression>,
    terms: Vec<Vec<Expression>>,
    tolerations: Vec<Toleration>,
}

impl<'a> AdmittedPod<'a> {
    /// Empty if the pod is a DaemonSet's itself, since it is not known which of two gets to a new node first.
    pub(super) fn daemons(&self) -> &[Daemon<'a>] {
        if self.is_daemon_set() {
            return &[];
        }
        self.memo.daemons.get_or_init(|| {
            let facts = self.facts;
            let stored = facts.work.each(facts.cluster.all_of_kind(Kind::DaemonSet), Cost::COPY);
            stored.filter_map(|object| Daemon::of(object, self.admission, facts)).collect()
        })
    }
}

impl<'a> Daemon<'a> {
    fn of(stored: &'a Object, admission: &dyn Admission, facts: Facts<'a>) -> Option<Self> {
        let (kind, namespace, name) = stored.identity();
        let object = facts.get(kind, namespace, name)?;
        let spec = object.pods().next()?.spec;
        facts.work.charge(Cost::LOOKUP * spec.size());
        let owned = |wanted: &Requirement<'_>| Expression::of(wanted.key, wanted.test);
        let mut daemon = None;
        admission.admit(object, facts, &mut |pod| {
            daemon = Some(Self {
                object,
                spec,
                requests: pod.requests().clone(),
                common: pod.constraints.common().map(owned).collect(),
                terms: pod.constraints.alternatives().map(|term| term.iter().map(owned).collect()).collect(),
                tolerations: pod.tolerations().map(|(toleration, _)| toleration.clone()).collect(),
            });
        });
        daemon
    }

    /// Whether it gets a pod on the node, whichever of its possible labels that has.
    pub(super) fn runs_on(&self, offer: &PoolOffer<'_>, facts: Facts<'_>) -> bool {
        let tolerations = &self.tolerations;
        let mut taints = facts.work.each(&offer.pool.taints, Cost::COMPARE + Cost::GLANCE * tolerations.len());
        taints.all(|taint| !facts.is_lasting(taint) || tolerations.iter().any(|own| own.tolerates(taint)))
            && offer.spaces.iter().all(|space| self.selects_all_of(space, facts))
    }

    fn selects_all_of(&self, space: &LabelSpace<'_>, facts: Facts<'_>) -> bool {
        let holds = |wanted: &Expression| {
            // Most DaemonSets ask for Linux, and most pools do not trouble to say so.
            let is_open_system = label::current(&wanted.key) == label::OS
                && space.values(label::OS, facts.work).is_none()
                && space.allows(label::OS, LabelTest::In(slice::from_ref(&LINUX)), facts.work);
            if is_open_system {
                wanted.test().passes(Some(&LINUX))
            } else {
                space.implies(&wanted.key, wanted.test(), facts.work)
            }
        };
        self.common.iter().all(holds) && self.terms.iter().any(|term| term.iter().all(holds))
    }
}
