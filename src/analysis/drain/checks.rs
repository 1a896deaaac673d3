//! What kubectl, and Berth, say of a pod before any eviction is tried.

use super::{DrainOptions, Evictee, EvictionState, PodOutcome, PodPlan};
use crate::admission::Provenance;
use crate::engine::{RunContext, judge, with_admitted_pods};
use crate::index::Cluster;
use crate::model::{Body, Kind, Meta, Object, Owner, Pod};
use crate::policy::Action;
use crate::text::{listed, quoted};

/// Starts a pod's plan with all that can be said before any other pod has moved.
pub(super) fn classify(object: Object, cluster: &Cluster, options: &DrainOptions, context: RunContext<'_>) -> Evictee {
    let mut plan = PodPlan {
        namespace: object.meta.namespace.clone(),
        name: object.meta.name.clone(),
        node: object.as_pod().map(|pod| pod.spec.node_name.clone()).unwrap_or_default(),
        outcome: PodOutcome::Evict,
        reasons: Vec::new(),
        destinations: Vec::new(),
        placed_on: None,
        stranded: false,
        created: object.meta.creation_timestamp,
    };
    let is_evictable =
        object.as_pod().is_some_and(|pod| kubectl_checks(&object.meta, pod, cluster, options, &mut plan));
    if !is_evictable {
        return Evictee { pod: object, plan, is_replaced: false, state: EvictionState::Done };
    }
    let is_finished = object.as_pod().is_some_and(|pod| pod.status.is_finished());
    let is_terminating = object.meta.deletion_timestamp.is_some();
    if is_finished {
        plan.reasons.push("it has finished".into());
    } else if is_terminating {
        plan.reasons.push("it is terminating already".into());
    } else {
        data_checks(&object, cluster, options, context, &mut plan);
    }
    let is_replaced = match object.meta.controller().map(Owner::known_kind) {
        None | Some(Kind::DaemonSet) => false,
        // A terminating pod has been replaced already, except in a StatefulSet, which waits for the name.
        Some(kind) => !is_finished && (!is_terminating || kind == Kind::StatefulSet),
    };
    Evictee { pod: object, plan, is_replaced, state: EvictionState::Waiting }
}

impl PodPlan {
    /// Notes a risk, which blocks the drain unless the user has accepted it with `flag`.
    fn needs(&mut self, flag: &str, is_given: bool, risk: String) {
        if !is_given {
            self.outcome = PodOutcome::Blocked;
        }
        self.reasons.push(if is_given { risk } else { format!("{risk} (use {flag})") });
    }
}

/// kubectl's filters, except that all of them are heard. False if the pod is never evicted, whatever the flags.
fn kubectl_checks(meta: &Meta, pod: &Pod, cluster: &Cluster, options: &DrainOptions, plan: &mut PodPlan) -> bool {
    let is_running = !pod.status.is_finished();
    if let Some(daemon) = meta.controller().filter(|owner| is_running && owner.known_kind() == Kind::DaemonSet) {
        if !cluster.coverage.knows(Kind::DaemonSet) || cluster.owner(&meta.namespace, daemon).is_some() {
            plan.outcome = PodOutcome::Skip;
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
fn data_checks(
    object: &Object,
    cluster: &Cluster,
    options: &DrainOptions,
    context: RunContext<'_>,
    plan: &mut PodPlan,
) {
    let has_claims =
        object.pods().any(|pod| pod.spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some()));
    if !has_claims {
        return;
    }
    let Some(node) = cluster.nodes.find(&plan.node) else { return };
    let facts = context.facts(cluster);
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
        for claim in pod.claims().iter().filter(|claim| claim.is_tied_to(node.id, &cluster.nodes)) {
            plan.reasons.push(format!("claim {} ties it to this node", quoted(&claim.name)));
        }
    });
    let eviction = Object {
        body: Body::Eviction { dry_run: false },
        ..Object::named(Kind::Eviction, &plan.namespace, &plan.name)
    };
    let verdict = judge(&context.request(&eviction, Provenance::DRAFT), facts);
    if let Some(denial) = verdict.findings.iter().find(|finding| finding.action == Action::Deny) {
        plan.outcome = PodOutcome::Blocked;
        plan.reasons.push(format!("Berth's webhook refuses the eviction under this policy [{}]", denial.rule.id));
    }
}
