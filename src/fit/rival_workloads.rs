//! The other workloads whose pods a term of anti-affinity avoids, and how many domains those need at the least.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::admission::{Context, with_pods_of};
use crate::facts::workloads;
use crate::index::{Answer, Basis, NodeSet};
use crate::model::{Reference, label};
use crate::scheduler::{AdmittedPod, PodMatcher};
use crate::text::{MAX_LISTED, Str, listed_of};
use crate::work::Cost;

/// With fewer workloads, they are quickly found again.
const MIN_REMEMBERED: usize = 8;

/// All workloads of a namespace that a term avoids, whoever asks. Thousands may avoid one label that they all have.
#[derive(Default)]
pub(super) struct RivalWorkloads {
    /// Each with the position of its need in `needs`.
    all: Vec<(Reference, usize)>,
    by_name: HashMap<Str, Vec<usize>>,
    /// Each with the positions of the workloads that have it, in order.
    needs: Vec<(Need, Vec<usize>)>,
}

/// What decides how many domains a workload takes.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Need {
    usable: NodeSet,
    /// `None` for a DaemonSet, which takes all.
    domains: Option<i64>,
    /// Those that carry the same term keep away from each other too. The rest may share their domains.
    has_the_term: bool,
}

impl Answer for RivalWorkloads {
    fn is_worth_keeping(&self) -> bool {
        self.by_name.len() >= MIN_REMEMBERED
    }

    fn rough_bytes(&self) -> usize {
        self.all.len() * 256
    }
}

impl RivalWorkloads {
    /// How many of the pod's domains they take, and which of them take any, in words.
    pub fn take(cx: &Context<'_>, pod: &AdmittedPod<'_>, matcher: &PodMatcher<'_>) -> (i64, String) {
        let question = (pod.namespace(), matcher.term, &matcher.selector, pod.admission.serial());
        let rivals = pod.facts.recall(question, Basis::Everything, || Self::of(cx, pod, matcher));
        let own = rivals.positions_of_its_own(pod);
        let (mut apart, mut of_the_rest, mut takers) = (0_i64, 0, 0);
        let mut first: BTreeSet<usize> = BTreeSet::new();
        for (position, (need, members)) in pod.facts.work.each(rivals.needs.iter().enumerate(), Cost::COMPARE) {
            let others = members.len() - own.iter().filter(|at| rivals.all[**at].1 == position).count();
            let domains = if others == 0 { 0 } else { need.domains_of(pod, &matcher.term.topology_key) };
            if domains == 0 {
                continue;
            }
            if need.has_the_term {
                apart = apart.saturating_add(domains.saturating_mul(others as i64));
            } else {
                of_the_rest = domains.max(of_the_rest);
            }
            takers += others;
            first.extend(members.iter().filter(|at| !own.contains(at)).take(MAX_LISTED));
        }
        (apart.saturating_add(of_the_rest), listed_of(first.into_iter().map(|at| &rivals.all[at].0), takers))
    }

    fn of(cx: &Context<'_>, pod: &AdmittedPod<'_>, matcher: &PodMatcher<'_>) -> Self {
        let mut rivals = Self::default();
        let Some(selector) = &matcher.selector else { return rivals };
        let mut positions: HashMap<Need, usize> = HashMap::default();
        let mut others = workloads::neighbours(pod.namespace(), selector, pod.facts);
        others.retain(|other| other.pods().any(|theirs| matcher.matches(pod.namespace(), theirs.labels)));
        // Most terms are about the workload itself, which is then not worth admitting once more.
        if matches!(others.as_slice(), [only] if is_its_own(&only.reference(), pod)) {
            return rivals;
        }
        for other in others {
            let of_name = rivals.by_name.entry(other.meta.name.clone()).or_default();
            let needs = with_pods_of(other, cx.effective, cx.facts, |theirs| Need::of(theirs, matcher));
            let Some(need) = needs.into_iter().next().flatten() else { continue };
            let position = *positions.entry(need.clone()).or_insert_with(|| {
                rivals.needs.push((need, Vec::new()));
                rivals.needs.len() - 1
            });
            of_name.push(rivals.all.len());
            rivals.needs[position].1.push(rivals.all.len());
            rivals.all.push((other.reference(), position));
        }
        rivals
    }

    fn positions_of_its_own(&self, pod: &AdmittedPod<'_>) -> BTreeSet<usize> {
        let names = [&pod.object.meta.name].into_iter().chain(pod.object.meta.controller().map(|owner| &owner.name));
        let namesakes = names.filter_map(|name| self.by_name.get(name)).flatten().copied();
        namesakes.filter(|at| is_its_own(&self.all[*at].0, pod)).collect()
    }
}

fn is_its_own(workload: &Reference, pod: &AdmittedPod<'_>) -> bool {
    let object = pod.object;
    (workload.kind == object.type_meta.kind_name && workload.name == object.meta.name)
        || object.meta.controller().is_some_and(|owner| owner.name == workload.name)
}

impl Need {
    /// `None` if it need not take any.
    fn of(theirs: &AdmittedPod<'_>, matcher: &PodMatcher<'_>) -> Option<Self> {
        let (key, usable) = (matcher.term.topology_key.as_str(), theirs.nodes_after_volumes().clone());
        let has_the_term =
            theirs.object.pods().any(|pod| pod.spec.affinity.pod_anti_affinity.required.contains(matcher.term));
        if theirs.is_daemon_set() {
            return Some(Self { usable, domains: None, has_the_term });
        }
        let least = theirs.replicas()?.least;
        if !usable.is_within(theirs.nodes().with_key(key)) || theirs.pools_ever(theirs.all_claims()).can_grow() {
            return None;
        }
        let keeps_apart = theirs.keys_apart_from_its_like().any(|own| own == key)
            || (key == label::HOSTNAME && !theirs.ports.is_empty());
        Some(Self { usable, domains: Some(if keeps_apart { least } else { least.min(1) }), has_the_term })
    }

    /// How many domains of a pod it takes, even if it keeps to other domains as far as it can.
    fn domains_of(&self, pod: &AdmittedPod<'_>, key: &str) -> i64 {
        let (nodes, ours, work) = (pod.nodes(), pod.nodes_after_volumes(), pod.facts.work);
        let Some(wanted) = self.domains else {
            return nodes.count_domains(key, &nodes.domains_of(key, &self.usable, work).and(ours), i64::MAX, work);
        };
        if !self.usable.overlaps(ours) {
            return 0;
        }
        let available = nodes.count_domains(key, &self.usable, wanted, work);
        let elsewhere = nodes.count_domains(key, &self.usable.clone().without(ours), wanted, work);
        (wanted.min(available) - elsewhere).max(0)
    }
}
