//! The pods of other workloads that a term of anti-affinity avoids, and that are there to stay.

use std::collections::BTreeSet;
use std::hash::Hash;

use crate::admission::Context;
use crate::facts::Facts;
use crate::index::{Answer, Basis, PodRef};
use crate::model::{Kind, LabelSelector};
use crate::scheduler::{AdmittedPod, DomainCounts, PodMatcher, Population};
use crate::text::{Str, listed_of};
use crate::work::Cost;

pub(super) struct RivalPods<'r, 'a, 'm> {
    pod: &'r AdmittedPod<'a>,
    lasting: Lasting<'r, 'm>,
    /// Those of `lasting` that are the workload's own.
    own: Vec<PodRef<'a>>,
}

/// Whoever asks, so that it is counted once for all workloads with the same term.
struct Lasting<'r, 'm>(&'r PodMatcher<'m>, Facts<'r>);

#[derive(Default)]
struct Names(BTreeSet<String>);

impl Answer for Names {
    fn rough_bytes(&self) -> usize {
        self.0.len() * 96
    }
}

impl<'r, 'a, 'm> RivalPods<'r, 'a, 'm> {
    pub fn of(pod: &'r AdmittedPod<'a>, matcher: &'r PodMatcher<'m>) -> Self {
        let (facts, lasting) = (pod.facts, Lasting(matcher, pod.facts));
        // A pod with all of the template's labels is taken for one of the workload's own, whatever its owner.
        let alike = LabelSelector { match_labels: pod.written_labels.clone(), ..LabelSelector::default() };
        let mut own = facts.pods_of(pod.object);
        own.retain(|other| !other.labels().includes(pod.written_labels));
        own.extend(facts.cluster.pods.matching(pod.namespace(), &alike, facts.work));
        own.retain(|other| lasting.has(*other));
        Self { pod, lasting, own }
    }

    /// How many of the domains that the pod may use they take.
    pub fn domains(&self) -> i64 {
        let (pod, key) = (self.pod, self.lasting.0.term.topology_key.as_str());
        let all = DomainCounts::of(&self.lasting, key, pod.nodes().all(), pod.facts);
        let occupied = all.without(self.own.iter().copied()).nodes_above(0).and(pod.nodes_after_volumes());
        pod.nodes().count_domains(key, &occupied, i64::MAX, pod.facts.work)
    }

    /// "Pod shop/web-1, Pod shop/web-2 and 7 more".
    pub fn describe(&self, cx: &Context<'_>) -> String {
        let name = |other: &PodRef<'_>| match cx.hides(*other) {
            true => "a pod of another namespace".into(),
            false => format!("Pod {}/{}", other.namespace(), other.name()),
        };
        let question = (
            self.lasting.question(),
            self.lasting.exception(),
            cx.provenance.is_review().then_some(self.pod.namespace()),
        );
        let all =
            cx.facts.recall(question, Basis::Everything, || Names(self.lasting.pods().iter().map(name).collect()));
        let own: BTreeSet<String> = self.own.iter().map(name).collect();
        listed_of(all.0.iter().filter(|name| !own.contains(*name)), all.0.len().saturating_sub(own.len()))
    }
}

impl Lasting<'_, '_> {
    fn stays(&self, other: PodRef<'_>) -> bool {
        let (facts, owner) = (self.1, other.owner());
        facts.work.pay(Cost::COPY)
            && other.is_running()
            && owner.as_ref().is_none_or(|owner| owner.known_kind() != Kind::Job)
            && (facts.siblings.is_none()
                || !facts.cluster.owners(other.namespace(), owner.as_ref()).any(|owner| facts.is_rewritten(owner)))
    }
}

impl<'m> Population<'m> for Lasting<'_, 'm> {
    fn question(&self) -> impl Hash {
        self.0.question()
    }

    fn basis(&self) -> Basis<'static> {
        Basis::Everything
    }

    fn candidates(&self) -> Vec<PodRef<'m>> {
        self.0.candidates()
    }

    fn is_in_group(&self, other: PodRef<'_>) -> bool {
        self.0.is_in_group(other) && self.stays(other)
    }

    fn exception(&self) -> Option<(&Str, &Str)> {
        self.0.exception()
    }
}
