//! Asks of workloads whether their pods could be made and placed again.
//!
//! Most pods simply get their own place back, which one look at their template shows. Only the others are played.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::dormant::{activity, may_make_pods};
use super::successor::{self, Formers};
use super::{Activity, Departure, Name, NotReplaced, Simulation, is_daemon};
use crate::admission::{Context, Provenance};
use crate::analysis::owners::by_owner;
use crate::engine::{RunContext, with_pods_in_context};
use crate::facts::Facts;
use crate::fit::{Obstacle, lasting_nodes};
use crate::index::{NodeSet, Nodes, PodRef};
use crate::model::{Kind, Object, Reference};
use crate::scheduler::AdmittedPod;
use crate::scheduler::filters::Filters;
use crate::text::Str;

/// Of the pods of one template whose place depends on other pods, so many are tried.
const SAMPLED_PODS: usize = 3;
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

/// What a restart means for the pods of one template.
#[derive(Default)]
struct Prospect {
    stranded: Option<Stranded>,
    /// Those that need another node, or more room on their own.
    movers: Vec<Name>,
}

/// All of a simulation that a look at one template needs, and that threads can share.
#[derive(Clone, Copy)]
struct View<'v> {
    context: RunContext<'v>,
    facts: Facts<'v>,
    formers: &'v Formers,
    replaced: Option<&'v NodeSet>,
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

        let mut templates: Vec<(&Reference, Vec<PodRef<'_>>)> = Vec::new();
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
        let prospects: Vec<Prospect> =
            templates.par_iter().filter_map(|(workload, pods)| view.prospect_of(workload, pods)).collect();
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

impl View<'_> {
    /// `None` if each of these pods, which have one spec, gets its place back.
    fn prospect_of(self, workload: &Reference, pods: &[PodRef<'_>]) -> Option<Prospect> {
        let (first, nodes) = (*pods.first()?, &self.facts.cluster.nodes);
        let old = first.to_object(nodes);
        let mut draft = successor::draft(&old, workload, self.formers, self.facts);
        if is_daemon(&old) {
            // One look is for the pods of all nodes.
            for spec in draft.pod_specs_mut() {
                spec.release_from_node();
            }
        }
        let strand = |pods: &[PodRef<'_>], why: NotReplaced| {
            let stranded = Stranded::new(workload.clone(), *pods.first()?, pods.len(), why, nodes);
            Some(Prospect { stranded: Some(stranded), ..Prospect::default() })
        };
        let look = |cx: &Context<'_>, pod: &AdmittedPod<'_>| {
            if let Some(refused) = NotReplaced::of_refusal(pod, &[first]) {
                return strand(pods, refused);
            }
            let (home, lost) = self.home_of(pod, is_daemon(&old));
            let is_at_home = |old: &PodRef<'_>| old.node().is_some_and(|node| home.contains(node));
            let (mut movers, mut homeless): (Vec<PodRef<'_>>, Vec<PodRef<'_>>) =
                pods.iter().copied().partition(is_at_home);
            if takes_back_its_place(pod, &movers) {
                movers.clear();
            }
            let mut prospect = Prospect::default();
            if is_daemon(&old) {
                // Its pod goes with a node that is gone.
                homeless.retain(|old| old.node().is_some_and(|node| nodes.all().contains(node)));
                if let Some(why) = homeless.first().and_then(|old| self.obstacle_to_daemon(workload, *old)) {
                    prospect = strand(&homeless, why)?;
                }
            } else if !homeless.is_empty() && Obstacle::of(pod, pod.all_claims(), &[first], &lost).is_some() {
                let filters = Filters::without(pod, pod.all_claims(), &[first]);
                return strand(pods, NotReplaced::of_unplaced(cx, &filters, &lost));
            } else {
                movers.append(&mut homeless);
            }
            prospect.movers = movers.iter().map(|pod| (pod.namespace().into(), pod.name().into())).collect();
            (prospect.stranded.is_some() || !prospect.movers.is_empty()).then_some(prospect)
        };
        successor::admitted(&draft, self.context, self.facts, look).flatten()
    }

    /// The nodes that would take a pod if there is room, and those that it has lost although they are in the index.
    fn home_of(self, pod: &AdmittedPod<'_>, is_daemon: bool) -> (NodeSet, NodeSet) {
        // A node's replacement stands under the old name, but a pod that asks for that name does not get it.
        let is_pinned = !is_daemon && pod.pinned_to().is_some();
        let lost = if is_pinned { self.replaced.cloned().unwrap_or_default() } else { NodeSet::default() };
        if Filters::new(pod, pod.all_claims()).refusal().is_some() {
            return (NodeSet::default(), lost);
        }
        let closed = if pod.node_name.is_some() { NodeSet::default() } else { pod.closed_nodes() };
        (lasting_nodes(pod, pod.all_claims()).without(&closed).without(&lost), lost)
    }

    fn obstacle_to_daemon(self, workload: &Reference, old: PodRef<'_>) -> Option<NotReplaced> {
        let draft = successor::draft(&old.to_object(&self.facts.cluster.nodes), workload, self.formers, self.facts);
        successor::admitted(&draft, self.context, self.facts, |_, pod| {
            let node = old.node().map(NodeSet::only).unwrap_or_default();
            let taint = self.facts.lasting_taints_on(&node).into_iter().find(|(taint, _)| !pod.tolerates(taint));
            let why = match taint {
                Some((taint, _)) => format!("it does not tolerate {}", self.facts.describe_taint(taint)),
                None => "they are not among those that it may use".into(),
            };
            let cause = format!("its DaemonSet would have no new pod on those nodes, since {why}");
            NotReplaced::new(cause, "change its selector or its tolerations first")
        })
    }

    /// For a workload that has no running pod. There is no telling how full the nodes are by the time that it has.
    fn next_pod_of(self, workload: &Object) -> Option<Stranded> {
        let request = self.context.request(workload, Provenance::STORED);
        let answers = with_pods_in_context(&request, self.facts, |cx, pod| {
            let (claims, none) = (pod.claims_of_first_replica(), NodeSet::default());
            match Obstacle::of(pod, &claims, &[], &none)? {
                _ if activity(pod) != Activity::Expected => None,
                Obstacle::Refused(_) => NotReplaced::of_refusal(pod, &[]),
                Obstacle::NoNode => Some(NotReplaced::of_unplaced(cx, &Filters::new(pod, &claims), &none)),
            }
        });
        let why = answers.into_iter().flatten().next()?;
        Some(Stranded { workload: workload.reference(), pods: 0, node: Str::default(), why })
    }
}

/// Whether each of these pods leaves all that its successor needs on its node.
fn takes_back_its_place(successor: &AdmittedPod<'_>, pods: &[PodRef<'_>]) -> bool {
    let Some(first) = pods.first() else { return true };
    let grows = successor.nonzero_requests().any(|(resource, amount)| amount > first.requests().amount(resource));
    let needs_a_port = successor.ports.iter().any(|port| !first.spec().held_ports().any(|held| held == *port));
    if grows || needs_a_port {
        return false;
    }
    let spec = successor.spec;
    let depends_on_others =
        successor.topology_keys().next().is_some() || !spec.affinity.pod_anti_affinity.required.is_empty();
    let fits_again = |old: &PodRef<'_>| {
        let filters = Filters::without(successor, successor.all_claims(), std::slice::from_ref(old));
        old.node().is_some_and(|node| !filters.run_on(NodeSet::only(node)).feasible.is_empty())
            || !filters.run().feasible.is_empty()
    };
    !depends_on_others || pods.iter().take(SAMPLED_PODS).all(fits_again)
}
