//! The DaemonSets that get a pod on a new node before any other pod does.

use std::slice;

use foldhash::HashMap;

use super::PoolOffer;
use crate::constraints::{LabelSpace, Requirement};
use crate::facts::Facts;
use crate::index::{Answer, Basis};
use crate::model::{Expression, Kind, LabelTest, Object, Resources, Toleration, label};
use crate::scheduler::{Admission, AdmittedPod};
use crate::text::Str;
use crate::work::Cost;

static LINUX: Str = Str::const_new("linux");

/// What admission reads beside a DaemonSet.
pub(super) const KINDS: &[Kind] =
    &[Kind::DaemonSet, Kind::Namespace, Kind::LimitRange, Kind::RuntimeClass, Kind::PriorityClass];

/// The cluster's DaemonSets. It may have one for each of hundreds of pools.
#[derive(Default)]
pub struct Daemons {
    all: Vec<Daemon>,
    /// The positions of those that need one of some values of a label, by its key and each of those.
    by_label: HashMap<Str, HashMap<Str, Vec<usize>>>,
    others: Vec<usize>,
}

/// A DaemonSet of the cluster, and what admission makes of its pod.
pub struct Daemon {
    namespace: Str,
    name: Str,
    pub requests: Resources,
    /// What every node that gets its pod must meet, and the terms of which such a node must meet one.
    common: Vec<Expression>,
    terms: Vec<Vec<Expression>>,
    tolerations: Vec<Toleration>,
}

impl Answer for Daemons {}

impl AdmittedPod<'_> {
    /// Those that are sure to get a pod on a new node. None if the pod is a DaemonSet's itself, since it is not known
    /// which of two gets there first.
    pub(super) fn daemons_on(&self, offer: &PoolOffer<'_>) -> Vec<&Daemon> {
        if self.is_daemon_set() {
            return Vec::new();
        }
        let facts = self.facts;
        let daemons = self.memo.daemons.get_or_init(|| {
            facts.recall(self.admission.serial(), Basis::Kinds(KINDS), || Daemons::of(self.admission, facts))
        });
        let mut positions = daemons.others.clone();
        for (key, by_value) in &daemons.by_label {
            match offer.spaces.first().and_then(|space| space.values(key, facts.work)) {
                Some(values) => {
                    positions.extend(values.into_iter().take(1).filter_map(|it| by_value.get(it)).flatten())
                }
                None => positions.extend(by_value.values().flatten()),
            }
        }
        positions.sort_unstable();
        positions.dedup();
        positions.into_iter().map(|at| &daemons.all[at]).filter(|daemon| daemon.runs_on(offer, facts)).collect()
    }
}

impl Daemons {
    fn of(admission: &dyn Admission, facts: Facts<'_>) -> Self {
        let mut daemons = Self::default();
        let stored = facts.work.each(facts.cluster.all_of_kind(Kind::DaemonSet), Cost::COPY);
        for (position, daemon) in stored.filter_map(|object| Daemon::of(object, admission, facts)).enumerate() {
            let only_term = if let [only] = daemon.terms.as_slice() { only.as_slice() } else { &[] };
            let mut required = daemon.common.iter().chain(only_term);
            match required.find(|wanted| wanted.operator == "In" && label::current(&wanted.key) != label::OS) {
                None => daemons.others.push(position),
                Some(wanted) => {
                    let by_value = daemons.by_label.entry(wanted.key.clone()).or_default();
                    for value in facts.work.each(&wanted.values, Cost::COPY) {
                        by_value.entry(value.clone()).or_default().push(position);
                    }
                }
            }
            daemons.all.push(daemon);
        }
        daemons
    }
}

impl Daemon {
    fn of(stored: &Object, admission: &dyn Admission, facts: Facts<'_>) -> Option<Self> {
        let (kind, namespace, name) = stored.identity();
        let object = facts.get(kind, namespace, name)?;
        facts.work.charge(Cost::LOOKUP * object.pods().next()?.spec.size());
        let owned = |wanted: &Requirement<'_>| Expression::of(wanted.key, wanted.test);
        let mut daemon = None;
        admission.admit(object, facts, &mut |pod| {
            daemon = Some(Self {
                namespace: namespace.into(),
                name: name.into(),
                requests: pod.requests().clone(),
                common: pod.constraints.common().map(owned).collect(),
                terms: pod.constraints.alternatives().map(|term| term.iter().map(owned).collect()).collect(),
                tolerations: pod.tolerations().map(|(toleration, _)| toleration.clone()).collect(),
            });
        });
        daemon
    }

    pub fn object<'a>(&self, facts: Facts<'a>) -> Option<&'a Object> {
        facts.get(Kind::DaemonSet, &self.namespace, &self.name)
    }

    /// Whether it gets a pod on the node, whichever of its possible labels that has.
    fn runs_on(&self, offer: &PoolOffer<'_>, facts: Facts<'_>) -> bool {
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
