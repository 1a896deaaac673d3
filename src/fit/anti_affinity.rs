//! Required anti-affinity to its own pods allows a workload one pod in each domain that other pods leave free.

use super::{Capacity, Limit, count_domains};
use crate::admission::{Context, with_pods_of};
use crate::facts::workloads;
use crate::index::{NodeSet, PodRef};
use crate::model::{Kind, Object, label};
use crate::scheduler::{AdmittedPod, PodMatcher};
use crate::work::Cost;

/// The least number of the pod's domains that are taken by other workloads' pods which match a term.
#[derive(Default)]
struct Taken {
    domains: i64,
    by: Vec<String>,
}

impl<'p> Capacity<'p> {
    /// Under one term of required anti-affinity; `None` if it sets no limit.
    pub fn of_anti_affinity(
        cx: &Context<'_>,
        pod: &AdmittedPod<'_>,
        matcher: &PodMatcher<'p>,
        plenty: i64,
    ) -> Option<Self> {
        let key = matcher.term.topology_key.as_str();
        // Anti-affinity has no effect on a node without the key.
        if !pod.nodes_after_volumes().is_within(pod.nodes().with_key(key)) {
            return None;
        }
        let is_own = matcher.matches(pod.namespace(), pod.labels());
        let taken = Taken::of(cx, pod, matcher);
        let domains = count_domains(pod, key, plenty.saturating_add(taken.domains));
        let pods = (domains - taken.domains).max(0);
        let limit = Limit::AntiAffinity { key, domains, taken_by: taken.by, is_own };
        (domains > 0 && (is_own || pods == 0)).then_some(Self { pods, limit })
    }
}

impl Taken {
    /// The larger of two counts: by today's pods, and by the workloads' templates.
    fn of(cx: &Context<'_>, pod: &AdmittedPod<'_>, matcher: &PodMatcher<'_>) -> Self {
        let by_templates = Self::by_templates(cx, pod, matcher);
        let by_pods = Self::by_pods(cx, pod, matcher);
        if by_pods.domains > by_templates.domains { by_pods } else { by_templates }
    }

    fn by_pods(cx: &Context<'_>, pod: &AdmittedPod<'_>, matcher: &PodMatcher<'_>) -> Self {
        let mut others = matcher.pods();
        others.retain(|other| {
            pod.facts.work.pay(Cost::COPY) && other.node().is_some() && is_lasting_stranger(*other, pod)
        });
        let occupied = matcher.domains_of(others.iter().copied()).and(pod.nodes_after_volumes());
        let name = |other: &PodRef<'_>| {
            if cx.hides(*other) {
                return "a pod of another namespace".into();
            }
            format!("Pod {}/{}", other.namespace(), other.name())
        };
        let mut by: Vec<String> = others.iter().map(name).collect();
        by.sort();
        by.dedup();
        Self {
            domains: pod.nodes().values_on(&matcher.term.topology_key, &occupied, i64::MAX, pod.facts.work).len()
                as i64,
            by,
        }
    }

    fn by_templates(cx: &Context<'_>, pod: &AdmittedPod<'_>, matcher: &PodMatcher<'_>) -> Self {
        let mut taken = Self::default();
        let Some(selector) = &matcher.selector else { return taken };
        // Those that carry the same term keep away from each other too. The rest may share their domains.
        let mut of_the_rest = 0;
        for other in workloads::neighbours(pod.namespace(), selector, pod.facts) {
            let is_matched = other.pods().any(|theirs| matcher.matches(pod.namespace(), theirs.labels));
            if !is_matched || other.identity() == pod.object.identity() || is_owner_of(other, pod) {
                continue;
            }
            let needed = |theirs: &AdmittedPod<'_>| {
                domains_needed(theirs, &matcher.term.topology_key, pod.nodes_after_volumes())
            };
            let domains = with_pods_of(other, cx.effective, cx.facts, needed).first().copied().unwrap_or(0);
            if domains == 0 {
                continue;
            }
            if other.pods().any(|theirs| theirs.spec.affinity.pod_anti_affinity.required.contains(matcher.term)) {
                taken.domains = taken.domains.saturating_add(domains);
            } else {
                of_the_rest = domains.max(of_the_rest);
            }
            taken.by.push(other.reference().to_string());
        }
        Self { domains: taken.domains.saturating_add(of_the_rest), ..taken }
    }
}

fn is_owner_of(other: &Object, pod: &AdmittedPod<'_>) -> bool {
    pod.object.meta.controller().is_some_and(|owner| owner.name == other.meta.name)
}

/// A pod with all of the template's labels is taken for one of the workload's own, whatever its owner.
fn is_lasting_stranger(other: PodRef<'_>, pod: &AdmittedPod<'_>) -> bool {
    let cluster = pod.facts.cluster;
    let owner = other.owner();
    let looks_alike = other.namespace() == pod.namespace() && other.labels().includes(pod.written_labels);
    !other.is_terminating()
        && !looks_alike
        && !cluster.belongs_to(other, pod.object)
        && owner.as_ref().is_none_or(|owner| owner.known_kind() != Kind::Job)
        && !cluster.owners(other.namespace(), owner.as_ref()).any(|owner| pod.facts.is_rewritten(owner))
}

/// How many domains of `ours` another workload's pods take, even if they keep to other domains as far as they can.
fn domains_needed(theirs: &AdmittedPod<'_>, key: &str, ours: &NodeSet) -> i64 {
    let nodes = theirs.nodes();
    let work = theirs.facts.work;
    let usable = theirs.nodes_after_volumes();
    if theirs.is_daemon_set() {
        let covered = nodes.domains_of(key, usable.iter(), work).and(ours);
        return nodes.values_on(key, &covered, i64::MAX, work).len() as i64;
    }
    let Some(replicas) = theirs.replicas() else { return 0 };
    if usable.is_empty() || !usable.is_within(nodes.with_key(key)) || theirs.pools_ever(theirs.all_claims()).can_grow()
    {
        return 0;
    }
    let keeps_apart =
        theirs.keys_apart_from_its_like().any(|own| own == key) || (key == label::HOSTNAME && !theirs.ports.is_empty());
    let wanted = if keeps_apart { replicas.least } else { replicas.least.min(1) };
    let available = nodes.values_on(key, usable, wanted, work).len() as i64;
    let elsewhere = nodes.values_on(key, &usable.clone().without(ours), wanted, work).len() as i64;
    (wanted.min(available) - elsewhere).max(0)
}
