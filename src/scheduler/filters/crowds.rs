//! The pods of which a domain may hold only so many if it is to take a pod: by its anti-affinity, by theirs, or by its
//! spreads. The filters answer for the nodes as they are. Preemption and pools ask here about other nodes.

use super::Filters;
use super::inter_pod::matchers;
use crate::index::{NodeSet, PodRef};
use crate::scheduler::population::FromPriority;
use crate::scheduler::spread::SpreadPods;
use crate::scheduler::{DomainCounts, Population};

pub(super) struct Crowd<'a> {
    pub pods: DomainCounts<'a>,
    /// The most that a domain may hold before the pod joins them.
    pub most: i64,
    /// Whether a pod would count if it were on one of the `counted` nodes.
    has: Box<dyn Fn(PodRef<'_>) -> bool + 'a>,
    counted: NodeSet,
    /// The nodes whose domain has too many even without the pods below the priority that was asked about.
    pub hopeless: NodeSet,
}

impl Crowd<'_> {
    pub fn counts(&self, pod: PodRef<'_>) -> bool {
        pod.occupied_node().is_some_and(|node| self.counted.contains(node)) && (self.has)(pod)
    }
}

impl<'a> Filters<'_, 'a> {
    /// `priority` is the pod's, if it may preempt.
    pub(super) fn crowds(&self, priority: Option<i64>) -> Vec<Crowd<'a>> {
        let (pod, all) = (self.pod, self.pod.nodes().all());
        let mut crowds = Vec::new();
        for matcher in matchers(&pod.spec.affinity.pod_anti_affinity.required, pod) {
            let pods = self.present(&matcher, &matcher.term.topology_key);
            crowds.push(self.crowd(matcher, pods, 0, all.clone(), priority));
        }
        for (matcher, carriers) in self.repelling() {
            let pods = self.present(&carriers, &matcher.term.topology_key);
            crowds.push(self.crowd(carriers, pods, 0, all.clone(), priority));
        }
        for (spread, counted, counts) in self.spreads() {
            let most = counts.most(spread.max_skew());
            crowds.push(self.crowd(SpreadPods::of(pod, spread), counts.pods, most, counted, priority));
        }
        crowds
    }

    fn crowd(
        &self,
        population: impl Population<'a> + 'a,
        pods: DomainCounts<'a>,
        most: i64,
        counted: NodeSet,
        priority: Option<i64>,
    ) -> Crowd<'a> {
        let hopeless = priority.map_or_else(NodeSet::default, |priority| {
            let lasting = FromPriority(priority, &population);
            let gone = self.absent.all().filter(|pod| lasting.has(*pod));
            DomainCounts::of(&lasting, pods.key, &counted, self.pod.facts).without(gone).nodes_above(most)
        });
        Crowd { pods, most, has: Box::new(move |pod| population.has(pod)), counted, hopeless }
    }
}
