//! Required anti-affinity to its own pods allows a workload one pod in each domain that other pods leave free.

use super::rival_pods::RivalPods;
use super::rival_workloads::RivalWorkloads;
use super::{Capacity, Limit, count_domains};
use crate::admission::Context;
use crate::scheduler::{AdmittedPod, PodMatcher};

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
        // Other workloads take at least the larger of two counts: by their templates, and by today's pods.
        let (by_templates, workloads) = RivalWorkloads::take(cx, pod, matcher);
        let rivals = RivalPods::of(pod, matcher);
        let by_pods = rivals.domains();
        let taken = by_templates.max(by_pods);
        let domains = count_domains(pod, key, plenty.saturating_add(taken));
        let pods = (domains - taken).max(0);
        if domains == 0 || (!is_own && pods > 0) || pods >= plenty {
            return None;
        }
        let taken_by = if by_pods > by_templates { rivals.describe(cx) } else { workloads };
        Some(Self { pods, limit: Limit::AntiAffinity { key, domains, taken_by, is_own } })
    }
}
