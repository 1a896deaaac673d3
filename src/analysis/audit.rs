//! Judges everything that is in a cluster already, once for each workload.

use std::collections::BTreeMap;

use super::RunContext;
use crate::engine::{Finding, Request, Verdict, judge};
use crate::model::{Kind, Object, Owner, Reference};
use crate::placement::{Cluster, Facts, PodRef};
use crate::rules::{Channel, Resident, Skipped};
use crate::text::Str;

#[derive(Default)]
pub struct Audit {
    /// Every object that was judged, in a stable order.
    pub objects: BTreeMap<(Str, Reference), Vec<Finding>>,
    pub skipped: Skipped,
}

/// `namespace` narrows what is judged; all facts still count.
pub fn audit(cluster: &Cluster, namespace: Option<&str>, context: RunContext<'_>) -> Audit {
    let is_wanted = |scope: &str| namespace.is_none_or(|wanted| wanted == scope);
    let mut pods: BTreeMap<Reference, Vec<PodRef<'_>>> = BTreeMap::new();
    for pod in cluster.pods.iter().filter(|pod| is_wanted(pod.namespace()) && !pod.is_finished()) {
        pods.entry(answerable(pod, cluster)).or_default().push(pod);
    }
    pods.values_mut().for_each(|pods| pods.sort_by_key(|pod| pod.name()));

    let mut audit = Audit::default();
    let verdict = |object: &Object, pods: &[PodRef<'_>]| {
        let resident = |pod: &PodRef<'_>| Some((pod.name().to_owned(), pod.node()?));
        let owned: Vec<_> = pods.iter().filter_map(resident).collect();
        let residents: Vec<_> = owned.iter().map(|(name, node)| Resident { name, node: *node }).collect();
        judge(
            &Request { residents: &residents, ..context.request(object, Channel::Audit) },
            context.policy,
            Facts::of(cluster),
        )
    };
    let is_judged = |object: &&Object| match object.kind() {
        Kind::Namespace | Kind::PodDisruptionBudget => true,
        kind => kind.is_workload() && object.pods().next().is_some() && known_owner(object, cluster).is_none(),
    };
    for object in cluster.objects().filter(|object| is_wanted(object.scope())).filter(is_judged) {
        let own_pods = pods.remove(&object.reference()).unwrap_or_default();
        audit.add(object.scope(), object.reference(), verdict(object, &own_pods));
    }
    // What is left has no template among the facts, so its pods speak for it: one of each shape.
    for (owner, mut pods) in pods {
        let names = name_patterns(&owner, &pods);
        while let Some(first) = pods.first().copied() {
            let alike: Vec<_> = pods.extract_if(.., |pod| std::ptr::eq(pod.spec(), first.spec())).collect();
            let mut verdict = verdict(&first.to_object(&cluster.nodes), &alike);
            verdict
                .findings
                .iter_mut()
                .filter_map(|finding| finding.exception.as_mut())
                .for_each(|allow| allow.names.clone_from(&names));
            audit.add(first.namespace(), owner.clone(), verdict);
        }
    }
    audit
}

impl Audit {
    fn add(&mut self, scope: &str, object: Reference, verdict: Verdict) {
        self.skipped.merge(&verdict.skipped);
        let findings = self.objects.entry((scope.into(), object)).or_default();
        let known = findings.len();
        for finding in verdict.findings {
            let is_same =
                |other: &Finding| other.rule.id == finding.rule.id && other.violation.value == finding.violation.value;
            if !findings.iter().take(known).any(is_same) {
                findings.push(finding);
            }
        }
    }
}

fn known_owner<'a>(object: &Object, cluster: &'a Cluster) -> Option<&'a Object> {
    cluster.owner(&object.meta.namespace, object.meta.controller()?)
}

/// The topmost controller of a pod that can be named, or the pod itself.
fn answerable(pod: PodRef<'_>, cluster: &Cluster) -> Reference {
    let namespace = pod.namespace();
    let named = |Owner { api_version, kind, name, .. }: Owner| Reference {
        api_version,
        kind,
        namespace: namespace.into(),
        name,
    };
    // The owner of a mirror pod is its Node.
    let Some(mut owner) = pod.owner().filter(|owner| owner.known_kind() != Kind::Node) else {
        return named(Owner {
            api_version: "v1".into(),
            kind: "Pod".into(),
            name: pod.name().into(),
            controller: true,
        });
    };
    if let Some(top) = cluster.owners(namespace, Some(&owner)).last() {
        return top
            .meta
            .controller()
            .filter(|_| top.is_managed())
            .map_or_else(|| top.reference(), |above| named(above.clone()));
    }
    // Without the ReplicaSet among the facts, its name still tells whose it is.
    let parent = owner
        .name
        .rsplit_once('-')
        .filter(|_| owner.known_kind() == Kind::ReplicaSet)
        .map(|(parent, hash)| (Str::from(parent), hash));
    let is_revision = |(parent, hash): &(Str, &str)| {
        pod.labels().get("pod-template-hash").is_some_and(|label| label == hash)
            || cluster.get("Deployment", namespace, parent).is_some()
    };
    if let Some((parent, _)) = parent.filter(is_revision) {
        (owner.kind, owner.name) = ("Deployment".into(), parent);
    }
    named(owner)
}

/// Names for an override that covers these pods and, where their names share the owner's, their successors.
fn name_patterns(owner: &Reference, pods: &[PodRef<'_>]) -> std::collections::BTreeSet<Str> {
    let prefix = format!("{}-", owner.name);
    pods.iter()
        .map(|pod| if pod.name().starts_with(&prefix) { format!("{prefix}*").into() } else { pod.name().into() })
        .collect()
}

/// One override for each object that is denied.
pub fn suggested_overrides(audit: &Audit) -> Vec<serde_json::Value> {
    let for_object = |((_, object), findings): (&(Str, Reference), &Vec<Finding>)| {
        let mut exceptions = findings.iter().filter_map(|finding| finding.exception.as_ref());
        let mut merged = exceptions.next()?.clone();
        exceptions.for_each(|other| merged.merge(other));
        Some(merged.to_json(&format!("{object} was like this before Berth.")))
    };
    audit.objects.iter().filter_map(for_object).collect()
}
