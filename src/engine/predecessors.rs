//! The pods that a new pod replaces or joins: those of the same workload that run, or were deleted a moment ago.
//!
//! Each is judged as if it could use only the node that it is on. A tenant can add tolerations to a bound pod, but
//! cannot move it.

use std::borrow::Cow;

use super::runner::{self, Selection};
use super::target::Target;
use super::{Case, Finding};
use crate::admission::{Author, Context, Role, View};
use crate::index::{NodeSet, PodRef};
use crate::model::{Object, Owner};
use crate::policy::{RuleEntry, Topic};
use crate::text::Str;
use crate::work::Cost;

/// The most pods judged of each sort, stored and deleted. A workload's pods rarely differ in ways that rules see.
const MAX_JUDGED: usize = 16;

/// What the selected rules find in the predecessors of the case's pod.
pub(super) fn findings(case: &Case<'_>, selection: Selection<'_>) -> Vec<Finding> {
    case.facts.work.start_pass();
    let asked_for = case.request.object.as_pod().map(|pod| &pod.spec.node_name);
    let mut findings = Vec::new();
    for mut pod in representatives(case) {
        let mut node = Str::default();
        for spec in pod.pod_specs_mut() {
            node = std::mem::take(&mut spec.node_name);
            // A bound pod always has `nodeName`. Count it as written only if no template can say whether it was.
            if case.author == Author::Requester && asked_for == Some(&node) {
                spec.node_name.clone_from(&node);
            }
            // The cache drops the affinity that pins a DaemonSet's pod to its node, so restore it.
            if case.role == Role::Daemon {
                spec.hold_to_node(&node);
            }
        }
        let cx = Context { object: &pod, view: View::OnNode(&node), ..case.context() };
        let is_built_in = |rule: &RuleEntry| rule.topic != Topic::Custom;
        findings
            .extend(runner::pass(&cx, &Target::Template(&pod), &|rule| is_built_in(rule) && selection(rule)).findings);
        // A custom rule asks where a pod may land, and not where it has.
        if cx.policy().rules.has_custom_rules() {
            let is_due = |rule: &RuleEntry| !is_built_in(rule) && selection(rule);
            findings.extend(runner::pass(&cx.assuming(View::Today), &Target::Template(&pod), &is_due).findings);
        }
    }
    findings
}

pub(super) fn exist(case: &Case<'_>) -> bool {
    !representatives(case).is_empty()
}

/// The pods to judge: recently deleted ones, then one stored pod for each spec and sort of node.
fn representatives(case: &Case<'_>) -> Vec<Object> {
    let (pod, facts) = (case.request.object, case.facts);
    let (cluster, work) = (facts.cluster, facts.work);
    let namespace = pod.meta.namespace.as_str();
    let Some(controller) = pod.meta.controller() else { return Vec::new() };
    // A Deployment's update and a CronJob's next run have a controller of their own, which the cache may not have yet.
    let fresh = facts.stored(controller.known_kind(), namespace, &controller.name);
    let above = fresh.and_then(|fresh| fresh.meta.controller()).unwrap_or(controller);
    let workload = cluster.owners(namespace, Some(above)).last();
    let is_of_workload = |owner: &Owner| {
        let top = || cluster.owners(namespace, Some(owner)).last();
        owner.is(controller) || workload.is_some_and(|workload| top().is_some_and(|top| std::ptr::eq(top, workload)))
    };

    let mut departed = cluster.departed.of(namespace, work);
    departed.retain(|other| other.meta.controller().is_some_and(is_of_workload));
    let mut stored = match workload {
        Some(workload) => cluster.pods_of(workload, work),
        None => cluster.pods_controlled_by(namespace, controller, work),
    };
    stored.retain(|other| other.node().is_some());
    // Same name first, then terminating pods: an operator may give each of its pods a different spec.
    stored.sort_by_key(|other| (other.name() != pod.meta.name, !other.is_terminating()));

    let sorts = sorts_of_node(case);
    let sort_of = |node: &str| -> Vec<bool> {
        let node = cluster.nodes.find(node);
        work.each(&sorts, Cost::COMPARE).map(|sort| node.is_some_and(|node| sort.contains(node.id))).collect()
    };
    let mut chosen: Vec<(PodRef<'_>, Vec<bool>)> = Vec::new();
    for other in work.each(stored, Cost::LOOKUP) {
        let sort = sort_of(other.node().map_or("", |node| cluster.nodes.name(node)));
        if !chosen.iter().any(|(like, its_sort)| like.has_spec_of(other) && *its_sort == sort) {
            chosen.push((other, sort));
        }
        if chosen.len() == MAX_JUDGED {
            break;
        }
    }
    departed.sort_by_key(|other| other.meta.name != pod.meta.name);
    departed.truncate(MAX_JUDGED);
    let paid = chosen.into_iter().take_while(|(other, _)| work.pay(Cost::COMPARE * other.size()));
    departed.into_iter().chain(paid.map(|(other, _)| other.to_object(&cluster.nodes))).collect()
}

/// The sets by which rules tell nodes apart, and the node that the new pod is meant for.
fn sorts_of_node<'a>(case: &Case<'a>) -> Vec<Cow<'a, NodeSet>> {
    let (cx, facts) = (case.context(), case.facts);
    let nodes = &facts.cluster.nodes;
    let mut own_node = NodeSet::default();
    for pod in case.request.object.pods() {
        own_node = nodes.named(pod.spec.held_to_node().unwrap_or(&pod.spec.node_name));
    }
    let fixed = [own_node, cx.control_plane_nodes().clone(), facts.untainted(nodes.all())].map(Cow::Owned);
    let groups = case.effective.policy.groups.iter().map(|group| group.nodes.nodes(nodes, facts.work));
    fixed.into_iter().chain(groups).collect()
}
