//! What kubectl, and Berth, say of a pod before any eviction is tried.

use super::{DrainOptions, Evictee, EvictionState, PodOutcome, PodPlan};
use crate::analysis::RunContext;
use crate::engine::{as_admitted, judge};
use crate::model::{Body, Kind, Meta, Object, Pod, TypeMeta};
use crate::placement::volumes::{left_behind, shared_claims};
use crate::placement::{Cluster, Facts};
use crate::policy::Action;
use crate::rules::Channel;
use crate::text::{listed, quoted};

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
    let mut is_replaced = false;
    let is_evictable =
        object.as_pod().is_some_and(|pod| kubectl_checks(&object.meta, pod, cluster, options, &mut plan));
    if is_evictable {
        let owner = object.meta.controller().map(|owner| owner.known_kind());
        let is_finished = object.as_pod().is_some_and(|pod| pod.status.is_finished());
        // A terminating pod has been replaced already, except in a StatefulSet, which waits for the name.
        let is_leaving = object.meta.deletion_timestamp.is_some();
        is_replaced = !is_finished
            && owner.is_some_and(|kind| kind != Kind::DaemonSet && (!is_leaving || kind == Kind::StatefulSet));
        match (is_finished, is_leaving) {
            (true, _) => plan.reasons.push("it has finished".into()),
            (false, true) => plan.reasons.push("it is terminating already".into()),
            (false, false) => data_checks(&object, cluster, options, context, &mut plan),
        }
    }
    Evictee {
        pod: object,
        plan,
        is_replaced,
        stage: if is_evictable { EvictionState::Waiting } else { EvictionState::Done },
    }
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
        if !options.knows_daemonsets || cluster.owner(&meta.namespace, daemon).is_some() {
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

fn data_checks(
    object: &Object,
    cluster: &Cluster,
    options: &DrainOptions,
    context: RunContext<'_>,
    plan: &mut PodPlan,
) {
    let has_claims =
        object.pods().any(|pod| pod.spec.volumes.iter().any(|volume| volume.persistent_volume_claim.is_some()));
    let Some(node) = cluster.nodes.find(&plan.node).filter(|_| has_claims) else { return };
    let facts = Facts::of(cluster);
    as_admitted(&context.request(object, Channel::Audit), context.policy, facts, |pod| {
        let claims = shared_claims(pod, facts);
        for (claim, folder) in left_behind(pod, &claims, node.id, &cluster.nodes, &context.policy.pools) {
            let kind =
                if claim.volume().is_some_and(|volume| volume.spec.local.is_some()) { "local" } else { "hostPath" };
            let risk = format!(
                "the data of claim {} stays behind in the {kind} volume {}",
                quoted(&claim.name),
                quoted(folder)
            );
            plan.needs("--delete-local-data", options.delete_local_data, risk);
        }
        let tied = claims.iter().filter(|claim| claim.is_tied_to(node.id, &cluster.nodes));
        plan.reasons.extend(tied.map(|claim| format!("claim {} ties it to this node", quoted(&claim.name))));
    });
    let meta = Meta { namespace: plan.namespace.clone(), name: plan.name.clone(), ..Meta::default() };
    let eviction = Object {
        type_meta: TypeMeta::new("policy/v1", "Eviction", &[]),
        meta,
        body: Body::Eviction { dry_run: false },
    };
    let verdict = judge(&context.request(&eviction, Channel::Files), context.policy, facts);
    if let Some(denial) = verdict.findings.iter().find(|finding| finding.action == Action::Deny) {
        plan.outcome = PodOutcome::Blocked;
        plan.reasons.push(format!("Berth's webhook refuses the eviction under this policy [{}]", denial.rule.id));
    }
}
