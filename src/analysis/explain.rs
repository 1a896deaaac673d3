//! Where each of a pod's constraints came from, and node by node why it fits or not.

use std::collections::BTreeMap;

use super::RunContext;
use crate::engine::as_admitted;
use crate::model::{Kind, LabelSelector, Labels, Object};
use crate::placement::filters::{Absent, FilterResult, Filters, Reason};
use crate::placement::volumes::{Claim, ClaimState, replica_claims, shared_claims};
use crate::placement::{AdmittedPod, Cluster, Facts, NodeSet, PodRef, TolerationOrigin};
use crate::rules::Channel;
use crate::text::{listed, quoted};

const MAX_DETAILS: usize = 8;

pub struct Explanation {
    /// The field that holds the pod spec.
    pub field: String,
    /// What is demanded, and where that comes from.
    pub constraints: Vec<(String, String)>,
    /// What the answer leaves out.
    pub notes: Vec<String>,
    pub outcome: FilterResult,
    pub scheduler_message: Option<String>,
    /// For each reason, its nodes by the exact cause.
    pub details: BTreeMap<Reason, Vec<(String, NodeSet)>>,
}

/// The pods that will be gone by the time that the next pod of `object` is scheduled.
fn replaced_pods<'a>(object: &'a Object, cluster: &'a Cluster) -> Vec<PodRef<'a>> {
    static EVERY_POD: LabelSelector = LabelSelector { match_labels: Labels::new(), match_expressions: Vec::new() };
    if object.kind() == Kind::Pod {
        return cluster.pods.find(&object.meta.namespace, &object.meta.name).into_iter().collect();
    }
    let mut own: Vec<_> = cluster
        .pods
        .matching(&object.meta.namespace, &EVERY_POD)
        .filter(|pod| cluster.belongs_to(*pod, object))
        .collect();
    let rolling = object.as_workload().and_then(|workload| workload.rolling(object.kind()));
    let old_pods_stay = match (rolling, object.replicas()) {
        (Some(rolling), Some(replicas)) => rolling.unavailable(replicas) == Some(0),
        (Some(rolling), None) => !rolling.max_surge.is_zero(),
        (None, replicas) => replicas.is_none() && object.kind() != Kind::DaemonSet,
    };
    // A workload that is stuck now is explained as the scheduler sees it now.
    if old_pods_stay || own.iter().any(|pod| pod.node().is_none() && !pod.is_finished()) {
        own.clear();
    }
    own
}

/// `is_stored` says that the object comes from the cluster. `knows_claims` says that a missing claim does not exist.
pub fn explain(
    object: &Object,
    is_stored: bool,
    knows_claims: bool,
    context: RunContext<'_>,
    facts: Facts<'_>,
) -> Vec<Explanation> {
    let gone = replaced_pods(object, facts.cluster);
    let request = context.request(object, if is_stored { Channel::Audit } else { Channel::Files });
    as_admitted(&request, context.policy, facts, |pod| {
        let nodes = &facts.cluster.nodes;
        let mut claims = shared_claims(pod, facts);
        claims.extend(replica_to_explain(pod, facts));
        let mut outcome = Filters::without(pod, &claims, Absent::new(&gone), facts).run();
        let is_missing =
            |claim: &&Claim<'_>| knows_claims && !claim.is_templated() && matches!(claim.state, ClaimState::Unknown);
        if let Some(claim) = claims.iter().find(is_missing).filter(|_| outcome.refusal.is_none()) {
            outcome = FilterResult {
                refusal: Some(format!("persistentvolumeclaim \"{}\" not found", claim.name)),
                ..FilterResult::default()
            };
        }
        let details = outcome
            .rejected
            .iter()
            .map(|(reason, set)| (reason.clone(), details(reason, set, pod, &claims, facts.cluster)));
        Explanation {
            field: pod.path("").to_string(),
            constraints: constraints(pod, &claims),
            notes: notes(pod, &claims, &outcome, context, facts),
            scheduler_message: outcome.message(nodes),
            details: details.collect(),
            outcome,
        }
    })
}

/// The claims of the first replica of a StatefulSet that has no node, or else of the first.
fn replica_to_explain<'a>(pod: &AdmittedPod<'a>, facts: Facts<'a>) -> Vec<Claim<'a>> {
    let is_stuck = |claims: &Vec<Claim<'_>>| Filters::new(pod, claims, facts).candidates().is_empty();
    replica_claims(pod.object, facts)
        .find(is_stuck)
        .or_else(|| replica_claims(pod.object, facts).next())
        .unwrap_or_default()
}

fn constraints(pod: &AdmittedPod<'_>, claims: &[Claim<'_>]) -> Vec<(String, String)> {
    let mut rows: Vec<(String, String)> =
        pod.constraints.hard_requirements().map(|r| (r.to_string(), r.origin.to_string())).collect();
    let mut add = |what: String, from: &str| rows.push((what, from.into()));
    pod.node_name.into_iter().for_each(|name| add(format!("node name={name}"), "nodeName"));
    for (toleration, origin) in
        pod.tolerations().filter(|(t, origin)| *origin != TolerationOrigin::Automatic && t.toleration_seconds.is_none())
    {
        add(format!("tolerates {toleration}"), &origin.to_string());
    }
    if !pod.ports.is_empty() {
        add(
            format!("host ports {}", listed(&pod.ports)),
            if pod.spec.host_network { "hostNetwork" } else { "hostPort" },
        );
    }
    for (resource, amount) in pod.requests().amounts().filter(|(resource, amount)| *resource != "pods" && amount.0 > 0)
    {
        add(format!("{amount} of {resource}"), "resource requests");
    }
    for (claim, volume) in
        claims.iter().filter_map(|claim| Some((claim, claim.volume()?))).filter(|(_, volume)| !volume.is_unpinned())
    {
        add(volume.describe_affinity().replace('`', ""), &format!("volume {} of claim {}", volume.name(), claim.name));
    }
    pod.spec.hard_spreads().for_each(|s| {
        add(format!("a skew of at most {} over {}", s.max_skew, s.topology_key), "topologySpreadConstraints")
    });
    let affinity = &pod.spec.affinity;
    affinity
        .pod_affinity
        .required
        .iter()
        .for_each(|term| add(format!("with matching pods, by {}", term.topology_key), "podAffinity"));
    affinity
        .pod_anti_affinity
        .required
        .iter()
        .for_each(|term| add(format!("away from matching pods, by {}", term.topology_key), "podAntiAffinity"));
    rows
}

fn notes(
    pod: &AdmittedPod<'_>,
    claims: &[Claim<'_>],
    outcome: &FilterResult,
    context: RunContext<'_>,
    facts: Facts<'_>,
) -> Vec<String> {
    let spec = pod.spec;
    let open_claims = claims.iter().filter(|claim| claim.volume().is_none()).map(|claim| quoted(&claim.name));
    let open_claims: Vec<String> =
        open_claims.chain(spec.volumes.iter().filter(|v| v.ephemeral.is_some()).map(|v| quoted(&v.name))).collect();
    let lacks_class =
        !spec.runtime_class_name.is_empty() && facts.get(Kind::RuntimeClass, "", &spec.runtime_class_name).is_none();
    let may_preempt = outcome.feasible.is_empty() && (spec.priority > 0 || !spec.priority_class_name.is_empty());
    let pools: Vec<_> =
        context.policy.pools.iter().filter(|pool| pool.could_take(pod)).map(|pool| quoted(&pool.name)).collect();
    let notes = [
        (!facts.cluster.nodes.are_known(), "no nodes are known; pass --cluster or --live with some".into()),
        (
            !spec.node_name.is_empty() && pod.node_name.is_none(),
            format!("it is on {} already; this is where it could go if it were new", spec.node_name),
        ),
        (
            pod.node_name.is_some(),
            "`nodeName` skips the scheduler, so cordons and NoSchedule taints will not stop it".into(),
        ),
        (
            facts.namespace(pod.namespace()).is_none(),
            format!("the namespace {} is not known, so its selector is left out", quoted(pod.namespace())),
        ),
        (
            !spec.uses_default_scheduler(),
            format!(
                "the scheduler {} is not modelled; this is the default scheduler's answer",
                quoted(&spec.scheduler_name)
            ),
        ),
        (!spec.resource_claims.is_empty(), "resource claims are not modelled, and may rule out more nodes".into()),
        (
            !open_claims.is_empty(),
            format!(
                "unbound or unknown claims ({}) are not modelled, and may rule out more nodes",
                listed(&open_claims)
            ),
        ),
        (lacks_class, format!("the RuntimeClass {} is not known", quoted(&spec.runtime_class_name))),
        (!spec.scheduling_gates.is_empty(), "it is not scheduled until its scheduling gates are removed".into()),
        (may_preempt, "preemption is not modelled: with its priority it may evict other pods to make room".into()),
        (!pools.is_empty(), format!("an autoscaler could add a node from the pool {}", listed(&pools))),
    ];
    notes.into_iter().filter(|(applies, _)| *applies).map(|(_, note)| note).collect()
}

fn details(
    reason: &Reason,
    rejected: &NodeSet,
    pod: &AdmittedPod<'_>,
    claims: &[Claim<'_>],
    cluster: &Cluster,
) -> Vec<(String, NodeSet)> {
    let nodes = &cluster.nodes;
    let all_but = |passing: NodeSet| nodes.all().clone().without(&passing);
    let causes: Vec<(String, NodeSet)> = match reason {
        Reason::Taint => nodes
            .taints()
            .filter(|(taint, _)| !pod.tolerates(taint))
            .map(|(taint, set)| (taint.to_string(), set.clone()))
            .collect(),
        Reason::Affinity => {
            let failing = pod
                .constraints
                .hard_requirements()
                .take(200)
                .map(|r| (format!("fails {} ({})", r, r.origin), all_but(nodes.matching([r]))));
            failing.collect()
        }
        Reason::Ports => {
            let held_on = |node| {
                cluster.port_holders(node, &pod.ports).into_iter().map(move |(holder, port)| {
                    let own = if cluster.belongs_to(holder, pod.object) { ", one of its own pods" } else { "" };
                    let state = if holder.is_terminating() { ", terminating" } else { "" };
                    (
                        format!("{port} is held by {}/{}{own}{state}", holder.namespace(), holder.name()),
                        [node].into_iter().collect(),
                    )
                })
            };
            nodes.first(rejected, MAX_DETAILS).into_iter().flat_map(|node| held_on(node.id)).collect()
        }
        Reason::Insufficient(resource) => {
            let most =
                nodes.iter(rejected).map(|node| node.free(resource)).max().unwrap_or_default().max(Default::default());
            vec![(format!("needs {}, and at most {most} is free", pod.requests().amount(resource)), rejected.clone())]
        }
        Reason::VolumeAffinity => {
            let bound = claims.iter().filter_map(|claim| Some((claim, claim.volume()?)));
            bound
                .map(|(claim, volume)| (format!("cannot reach claim {}", claim.name), all_but(volume.nodes(nodes))))
                .collect()
        }
        Reason::SpreadLabel => pod
            .topology_keys()
            .map(|key| (format!("has no label {key}"), all_but(nodes.with_key(key).clone())))
            .collect(),
        _ => Vec::new(),
    };
    // Each node is shown once, under the first cause that applies to it.
    let (mut left, mut details) = (rejected.clone(), Vec::new());
    for (cause, set) in causes {
        let set = set.and(&left);
        if !set.is_empty() && details.len() < MAX_DETAILS {
            left = left.without(&set);
            details.push((cause, set));
        }
    }
    details.extend((!left.is_empty()).then(|| (String::new(), left)));
    details
}
