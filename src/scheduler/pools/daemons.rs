//! The DaemonSets that get a pod on a new node before any other pod does.

use std::slice;

use super::PoolOffer;
use crate::constraints::{Constraints, LabelSpace, Origin, Requirement, selector_requirements};
use crate::facts::Facts;
use crate::model::{Kind, LabelTest, NO_DEFAULTS, Object, PodSpec, Resources, SelectorAnnotation, label};
use crate::scheduler::AdmittedPod;
use crate::text::Str;
use crate::work::Cost;

static LINUX: Str = Str::const_new("linux");

/// A DaemonSet of the cluster.
pub struct Daemon<'a> {
    pub object: &'a Object,
    pub spec: &'a PodSpec,
    pub requests: Resources,
    constraints: Constraints<'a>,
}

impl<'a> AdmittedPod<'a> {
    /// None for a DaemonSet, since there is no telling which of two comes first.
    pub(super) fn daemons(&self) -> &[Daemon<'a>] {
        if self.is_daemon_set() {
            return &[];
        }
        self.memo.daemons.get_or_init(|| {
            let facts = self.facts;
            let stored = facts.work.each(facts.cluster.all_of_kind(Kind::DaemonSet), Cost::COPY);
            stored.filter_map(|object| Daemon::of(object, facts)).collect()
        })
    }
}

impl<'a> Daemon<'a> {
    fn of(stored: &'a Object, facts: Facts<'a>) -> Option<Self> {
        let (kind, namespace, name) = stored.identity();
        let object = facts.get(kind, namespace, name)?;
        let spec = object.pods().next()?.spec;
        facts.work.charge(Cost::LOOKUP * spec.size());
        let mut constraints = Constraints::of(spec);
        let annotation = facts.namespace(namespace).and_then(|namespace| namespace.as_namespace()?.selector());
        if let Some(SelectorAnnotation { key, parsed: Ok(labels), .. }) = annotation {
            constraints.imposed.extend(selector_requirements(labels, Origin::Annotation(key)));
        }
        Some(Self { object, spec, requests: spec.requests(&NO_DEFAULTS, &spec.overhead), constraints })
    }

    /// Whether it gets a pod on the node, whichever of its possible labels that has.
    pub(super) fn runs_on(&self, offer: &PoolOffer<'_>, facts: Facts<'_>) -> bool {
        let tolerations = &self.spec.tolerations;
        let mut taints = facts.work.each(&offer.pool.taints, Cost::COMPARE + Cost::GLANCE * tolerations.len());
        taints.all(|taint| !facts.is_lasting(taint) || tolerations.iter().any(|own| own.tolerates(taint)))
            && offer.spaces.iter().all(|space| self.selects_all_of(space, facts))
    }

    fn selects_all_of(&self, space: &LabelSpace<'_>, facts: Facts<'_>) -> bool {
        let holds = |wanted: &Requirement<'_>| {
            // Most DaemonSets ask for Linux, and most pools do not trouble to say so.
            let is_open_system = label::current(wanted.key) == label::OS
                && space.values(label::OS, facts.work).is_none()
                && space.allows(label::OS, LabelTest::In(slice::from_ref(&LINUX)), facts.work);
            if is_open_system {
                wanted.test.passes(Some(&LINUX))
            } else {
                space.implies(wanted.key, wanted.test, facts.work)
            }
        };
        self.constraints.common().all(holds) && self.constraints.alternatives().any(|term| term.iter().all(holds))
    }
}
