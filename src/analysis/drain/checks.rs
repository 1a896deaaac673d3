//! What kubectl, and Berth, say of a pod before any eviction is tried.

use super::{DrainOptions, PodOutcome, PodPlan};
use crate::admission::Provenance;
use crate::engine::{RunContext, judge, with_admitted_pods};
use crate::facts::{Access, Facts};
use crate::index::Cluster;
use crate::model::{Body, Kind, Meta, Object, Pod};
use crate::policy::Action;
use crate::text::{listed, quoted};

/// Adds to a pod's plan all that can be said before any pod has moved. False if it is never evicted.
pub(super) fn run(
    object: &Object,
    facts: Facts<'_>,
    options: &DrainOptions,
    context: RunContext<'_>,
    plan: &mut PodPlan,
) -> bool {
    let Some(pod) = object.as_pod() else { return false };
    if !kubectl_checks(&object.meta, pod, facts.cluster, options, plan) {
        return false;
    }
    if pod.status.is_finished() {
        plan.reasons.push("it has finished".into());
    } else if object.meta.deletion_timestamp.is_some() {
        plan.reasons.push("it is terminating already".into());
    } else {
        data_checks(object, facts, options, context, plan);
    }
    true
}

impl PodPlan {
    /// Notes a risk, which blocks the drain unless the user has accepted it with `flag`.
    fn needs(&mut self, flag: &str, is_given: bool, risk: String) {
        if is_given { self.reasons.push(risk) } else { self.block(format!("{risk} (use {flag})")) }
    }
}

/// kubectl's filters, without stopping at the first that objects. False if no flag gets the pod evicted.
fn kubectl_checks(meta: &Meta, pod: &Pod, cluster: &Cluster, options: &DrainOptions, plan: &mut PodPlan) -> bool {
    let is_running = !pod.status.is_finished();
    if let Some(daemon) = meta.controller().filter(|owner| is_running && owner.known_kind() == Kind::DaemonSet) {
        if !cluster.coverage.knows(Kind::DaemonSet) || cluster.owner(&meta.namespace, daemon).is_some() {
            plan.outcome = PodOutcome::Skip;
            plan.is_daemon = true;
            plan.needs(
                "--ignore-daemonsets",
                options.ignore_daemonsets,
                format!("managed by the DaemonSet {}", quoted(&daemon.name)),
            );
            return false;
        }
        plan.needs("--force", options.force, format!("its DaemonSet {} is gone", quoted(&daemon.name)));
    }
    if meta.annotations.mirror.is_some() {
        plan.outcome = PodOutcome::Skip;
        plan.reasons.push("a mirror pod stays with its kubelet".into());
        return false;
    }
    let scratch: Vec<String> = pod
        .spec
        .volumes
        .iter()
        .filter(|volume| volume.empty_dir.is_some())
        .map(|volume| quoted(&volume.name))
        .collect();
    if is_running && !scratch.is_empty() {
        plan.needs(
            "--delete-emptydir-data",
            options.delete_emptydir_data,
            format!("the data in emptyDir {} is lost", listed(scratch)),
        );
    }
    if is_running && meta.controller().is_none() {
        plan.needs("--force", options.force, "it has no controller, so nothing replaces it".into());
    }
    true
}

/// Berth's own: the data behind claims, and what its webhook would say to the eviction.
fn data_checks(object: &Object, facts: Facts<'_>, options: &DrainOptions, context: RunContext<'_>, plan: &mut PodPlan) {
    let has_claims =
        object.pods().any(|pod| pod.spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some()));
    if !has_claims {
        return;
    }
    let nodes = &facts.cluster.nodes;
    let Some(node) = nodes.find(&plan.node) else { return };
    with_admitted_pods(&context.request(object, Provenance::STORED), facts, |pod| {
        for (claim, folder) in pod.data_left_behind(node.id) {
            let kind =
                if claim.volume().is_some_and(|volume| volume.spec.local.is_some()) { "local" } else { "hostPath" };
            let risk = format!(
                "the data of claim {} stays behind in the {kind} volume {}",
                quoted(&claim.name),
                quoted(folder)
            );
            plan.needs("--delete-local-data", options.delete_local_data, risk);
        }
        for claim in pod.claims().iter().filter(|claim| claim.is_tied_to(node.id, nodes)) {
            let is_on_the_node = claim.volume().is_some_and(|volume| volume.access(facts) == Access::OnNode);
            let bond = if is_on_the_node { "ties it to this node" } else { "can be reached from no other node today" };
            plan.reasons.push(format!("claim {} {bond}", quoted(&claim.name)));
        }
    });
    let eviction = Object {
        body: Body::Eviction { dry_run: false },
        ..Object::named(Kind::Eviction, &plan.namespace, &plan.name)
    };
    let verdict = judge(&context.request(&eviction, Provenance::DRAFT), facts);
    if let Some(denial) = verdict.findings.iter().find(|finding| finding.action == Action::Deny) {
        plan.block(format!("Berth's webhook refuses the eviction under this policy [{}]", denial.rule.id));
    }
}
