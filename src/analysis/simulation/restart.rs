//! Asks of workloads whether their pods could be made and placed again.
//!
//! Most pods simply get their own place back, which one look at their template shows. Only the others are played.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::dormant::may_make_pods;
use super::prospect::{Template, View};
use super::{Departure, NotReplaced, Simulation};
use crate::analysis::owners::by_owner;
use crate::index::{NodeSet, Nodes, PodRef};
use crate::model::{Kind, Object, Reference};
use crate::text::Str;

/// The kinds that may have no pod now, and want one later.
const MAY_BE_DORMANT: [Kind; 5] =
    [Kind::CronJob, Kind::Deployment, Kind::StatefulSet, Kind::Rollout, Kind::DeploymentConfig];

/// Which pods are asked about.
#[derive(Clone, Copy)]
pub struct Restart<'r> {
    /// `None` for all.
    pub workloads: Option<&'r BTreeSet<Reference>>,
    pub except: &'r BTreeSet<Reference>,
    /// If set, only the pods of these nodes, which have been replaced or are gone.
    pub replaced: Option<&'r NodeSet>,
}

/// Pods of one workload that meet the same obstacle, however empty the nodes are.
pub struct Stranded {
    pub workload: Reference,
    /// 0 if it has none now, and it is the next that would meet it.
    pub pods: usize,
    /// That of the first pod.
    pub node: Str,
    pub why: NotReplaced,
}

impl Stranded {
    pub(super) fn new(workload: Reference, first: PodRef<'_>, pods: usize, why: NotReplaced, nodes: &Nodes) -> Self {
        Self { workload, pods, node: first.node().map_or("", |node| nodes.name(node)).into(), why }
    }
}

impl Simulation<'_> {
    /// Gives the pods that could not run anywhere. Those that have to move are displaced all together, since sooner or
    /// later each is restarted, and they then share what room there is. `run` says what becomes of them.
    pub fn restart(&mut self, restart: Restart<'_>) -> Vec<Stranded> {
        let cluster = &*self.cluster;
        let namespaces: Option<BTreeSet<&str>> =
            restart.workloads.map(|all| all.iter().map(|workload| workload.namespace.as_str()).collect());
        let is_near = |namespace: &str| namespaces.as_ref().is_none_or(|all| all.contains(namespace));
        let is_asked = |workload: &Reference| {
            restart.workloads.is_none_or(|all| all.contains(workload)) && !restart.except.contains(workload)
        };
        let running = by_owner(cluster, |pod| pod.is_running() && is_near(pod.namespace()));

        let mut templates: Vec<Template<'_>> = Vec::new();
        for (workload, pods) in running.iter().filter(|(workload, _)| workload.kind != "Pod" && is_asked(workload)) {
            let is_on_them =
                |pod: &PodRef<'_>| restart.replaced.zip(pod.node()).is_none_or(|(all, it)| all.contains(it));
            let pods = pods.iter().copied().filter(is_on_them).collect();
            templates.extend(PodRef::by_spec(pods).into_iter().map(|alike| (workload, alike)));
        }
        let has_pods: BTreeSet<(&str, &str, &str)> =
            running.keys().map(|it| (it.kind.as_str(), it.namespace.as_str(), it.name.as_str())).collect();
        let mut dormant: Vec<&Object> = Vec::new();
        for kind in MAY_BE_DORMANT.map(Kind::name) {
            let idle = cluster.names(kind).filter(|(ns, name)| is_near(ns) && !has_pods.contains(&(kind, ns, name)));
            dormant.extend(idle.filter_map(|(namespace, name)| cluster.get(kind, namespace, name)));
        }
        dormant.retain(|workload| may_make_pods(workload, cluster) && is_asked(&workload.reference()));

        let view =
            View { context: self.context, facts: self.facts(), formers: &self.formers, replaced: restart.replaced };
        let prospects = view.prospects(&templates);
        let mut stranded: Vec<Stranded> =
            dormant.par_iter().filter_map(|workload| view.next_pod_of(workload)).collect();
        // A look at every workload is taken only once, and is not what a replay would cost.
        self.cost += if restart.workloads.is_some() { templates.len() } else { prospects.len() };
        for prospect in prospects {
            stranded.extend(prospect.stranded);
            for (namespace, name) in prospect.movers {
                if let Some(pod) = self.cluster.pods.find(&namespace, &name) {
                    self.displace(pod.to_object(&self.cluster.nodes), Departure::Restarted);
                }
            }
        }
        stranded
    }
}
