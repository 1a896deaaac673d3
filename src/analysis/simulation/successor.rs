//! The pod that a controller makes in place of one that is gone.

use compact_str::format_compact;

use super::formers::{Formers, forget_template};
use crate::admission::{Context, Provenance, automatic_tolerations};
use crate::engine::{RunContext, with_pods_in_context};
use crate::facts::{Claim, Facts, Lookup, shared_claims};
use crate::index::Cluster;
use crate::model::{
    Body, Feature, Kind, NO_DEFAULTS, NO_SCHEDULE, OWNERS_QUEUE_LABEL, Object, Owner, Pod, PodSource, PodSpec,
    PodStatus, QUEUE_LABEL, Reference, ResourceRequirements, User, Volume, is_extended_resource, label, ordinal,
};
use crate::scheduler::{AdmittedPod, Priority};
use crate::text::Str;

/// The replacement is admitted as this user's, so that its workload's overrides apply to it.
static CONTROLLER: User = User { username: Str::const_new("system:kube-controller-manager"), groups: Vec::new() };

/// The successor of `old`, before admission. It keeps the name, the phase and the readiness of `old`.
///
/// Where the template is not known, or an operator builds its pods in code, it is a copy.
pub(super) fn draft(old: &Object, workload: &Reference, formers: &Formers, facts: Facts<'_>) -> Object {
    let mut successor = draft_from(old, template_of(old, workload, facts), formers.of(workload), facts);
    for spec in successor.pod_specs_mut().into_iter().filter(|spec| formers.has_class_of(spec)) {
        (spec.priority, spec.preemption_policy) = (None, Str::default());
    }
    successor
}

/// Like `draft`, from a template and its object. `former` is the workload as it was when `old` was made.
pub(super) fn draft_from(
    old: &Object,
    template: Option<(&Object, PodSource<'_>)>,
    former: Option<&Object>,
    facts: Facts<'_>,
) -> Object {
    let mut successor = old.clone();
    successor.meta.deletion_timestamp = None;
    let Body::Pod(pod) = &mut successor.body else { return successor };
    pod.status = PodStatus::new(pod.status.phase(), pod.status.is_ready());
    let Some((maker, template)) = template else {
        pod.spec.node_name = Str::default();
        return successor;
    };
    let mut old_spec = std::mem::replace(&mut pod.spec, template.spec.clone());
    if let Some(former) = former.and_then(|former| former.pods().next()) {
        forget_template(&mut old_spec, former.spec, template.spec);
        for (key, _) in former.labels.iter() {
            successor.meta.labels.remove(key);
        }
    }
    if maker.kind() == Kind::DaemonSet {
        pod.spec.tolerations.extend_from_slice(automatic_tolerations(Kind::DaemonSet, template.spec));
        pod.spec.hold_to_node(old_spec.held_to_node().unwrap_or(&old_spec.node_name));
    }
    if facts.cluster.features.has(Feature::TopologyLabels) {
        for key in label::OF_BOUND_PODS {
            successor.meta.labels.remove(key);
        }
    }
    for (key, value) in template.labels.iter() {
        successor.meta.labels.insert(key, value.clone());
    }
    if let Some(queue) = maker.meta.labels.get(QUEUE_LABEL) {
        successor.meta.labels.insert(OWNERS_QUEUE_LABEL, queue.clone());
    }
    for claim in maker.claim_templates().iter().map(|claim| &claim.metadata.name) {
        pod.spec.volumes.retain(|volume| volume.name != *claim);
        pod.spec.volumes.push(Volume::of_claim(claim.clone(), format_compact!("{claim}-{}", old.meta.name)));
    }
    add_unforeseen(&old_spec, &mut pod.spec, &old.meta.namespace, facts);
    // Only the old pod shows that `pin-local-data` is at work in this cluster.
    let needs_a_pin = |claim: &Claim<'_>| claim.volume().is_some_and(|volume| volume.spec.needs_a_pin());
    if let Some(node) = old_spec.held_to_node()
        && shared_claims(old, &pod.spec, facts).iter().any(needs_a_pin)
    {
        pod.spec.hold_to_node(node);
    }
    successor
}

fn template_of<'a>(old: &'a Object, workload: &Reference, facts: Facts<'a>) -> Option<(&'a Object, PodSource<'a>)> {
    let namespace = &old.meta.namespace;
    // Facts without ReplicaSets may still have the Deployment.
    let topmost = facts.cluster.get(&workload.kind, namespace, &workload.name);
    let owners = facts.cluster.owners(namespace, old.meta.controller()).chain(topmost);
    let mut built_in = owners.take_while(|owner| owner.kind() != Kind::Custom);
    let (maker, template) = built_in.find_map(|owner| Some((owner, owner.as_workload()?.next_pod()?)))?;
    let partition = maker.as_workload()?.partition();
    let keeps_its_revision =
        maker.kind() == Kind::StatefulSet && ordinal(&old.meta.name).is_some_and(|own| own < partition);
    (!keeps_its_revision).then_some((maker, template))
}

/// Copies what admission added to the old pod, where Berth lacks the facts to work that out again.
fn add_unforeseen(old: &PodSpec, new: &mut PodSpec, namespace: &str, facts: Facts<'_>) {
    for (before, containers) in
        [(&old.init_containers, &mut new.init_containers), (&old.containers, &mut new.containers)]
    {
        for old in before {
            match containers.iter_mut().find(|container| container.name == old.name) {
                // Another webhook has injected it.
                None => containers.push(old.clone()),
                Some(new) if new.resources.is_empty() && !facts.knows(Kind::LimitRange) => {
                    new.resources = old.resources.clone();
                }
                Some(_) => {}
            }
        }
    }
    let class = new.runtime_class_name.as_str();
    let is_class_unknown = !class.is_empty() && facts.find(Kind::RuntimeClass, "", class) == Lookup::Unknown;
    if is_class_unknown || facts.namespace(namespace).is_none() {
        let pairs = old.node_selector.iter().chain(new.node_selector.iter());
        new.node_selector = pairs.map(|(key, value)| (key.clone(), value.clone())).collect();
        new.tolerations.extend(old.tolerations.iter().cloned());
        new.overhead = old.overhead.clone();
    }
    // They show that ExtendedResourceToleration is on.
    let for_resources =
        old.tolerations.iter().filter(|own| is_extended_resource(&own.key) && own.effect == NO_SCHEDULE);
    let requested = new.container_requests(&NO_DEFAULTS);
    new.tolerations.extend(for_resources.filter(|own| requested.contains(&own.key)).cloned());
    let is_same_class = new.priority_class_name.is_empty() || new.priority_class_name == old.priority_class_name;
    if is_same_class && !facts.knows(Kind::PriorityClass) {
        new.priority = old.priority;
        new.preemption_policy = old.preemption_policy.clone();
    }
}

/// Calls `look` on a draft as the scheduler will see it.
pub(super) fn admitted<T>(
    draft: &Object,
    context: RunContext<'_>,
    facts: Facts<'_>,
    look: impl FnMut(&Context<'_>, &AdmittedPod<'_>) -> T,
) -> Option<T> {
    let context = RunContext { user: &CONTROLLER, ..context };
    with_pods_in_context(&context.request(draft, Provenance::DRAFT), facts, look).pop()
}

/// The pod as the index will hold it on a node, with what admission adds to its requests, its tolerations and its
/// priority. A DaemonSet's gets a name from its node.
pub(super) fn stored(pod: &AdmittedPod<'_>, node: &str) -> Object {
    let Object { type_meta, meta, .. } = pod.object;
    let mut object = pod.object.clone();
    if pod.is_daemon_set() {
        object = Object::named(Kind::Pod, &meta.namespace, &format!("{}-{node}", meta.name));
        let (api_version, kind) = (type_meta.api_version.clone(), type_meta.kind_name.clone());
        object.meta.owner_references.push(Owner { api_version, kind, name: meta.name.clone(), controller: true });
        object.meta.labels = pod.written_labels.clone();
        object.body = Body::Pod(Box::new(Pod { spec: pod.spec.clone(), ..Pod::default() }));
    }
    for spec in object.pod_specs_mut() {
        spec.node_name = node.into();
        spec.overhead = pod.overhead.clone();
        spec.tolerations.clone_from(&pod.spec.tolerations);
        spec.priority_class_name.clone_from(&pod.spec.priority_class_name);
        if let Some(resources) = &mut spec.resources {
            *resources = pod.pod_level();
        }
        spec.priority = Priority::of(pod).map(|priority| priority.value).or(spec.priority);
        for container in spec.init_containers.iter_mut().chain(&mut spec.containers) {
            let requests = container.requests(&pod.defaults).map(|(resource, amount)| (resource.into(), amount));
            let limits = container.limits(&pod.defaults).map(|(resource, amount)| (resource.into(), amount));
            container.resources = ResourceRequirements { requests: requests.collect(), limits: limits.collect() };
        }
    }
    object
}

/// Gives a bound pod the zone and the region of its node, where the API server does.
pub(super) fn add_topology_labels(pod: &mut Object, cluster: &Cluster) {
    let node = pod.as_pod().and_then(|pod| cluster.nodes.find(&pod.spec.node_name));
    let (Some(node), true) = (node, cluster.features.has(Feature::TopologyLabels)) else { return };
    for (key, value) in label::OF_BOUND_PODS.into_iter().filter_map(|key| Some((key, node.label(key)?))) {
        pod.meta.labels.insert(key, value.into());
    }
}

/// Whether its controller would make a pod in its place, on whichever node.
pub fn is_replaced(pod: &Object) -> bool {
    let is_finished = pod.as_pod().is_some_and(|pod| pod.status.is_finished());
    match pod.meta.controller().map(Owner::known_kind) {
        None | Some(Kind::DaemonSet | Kind::Node) => false,
        // A terminating pod has been replaced already, except in a StatefulSet, which waits for the name.
        Some(kind) => !is_finished && (pod.meta.deletion_timestamp.is_none() || kind == Kind::StatefulSet),
    }
}
