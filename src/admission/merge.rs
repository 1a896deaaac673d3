//! What the namespace, the RuntimeClass, the LimitRanges and Kubernetes itself add to a pod.

use std::slice;
use std::sync::LazyLock;

use super::context::{Context, Imposed, View};
use super::limit_ranges;
use super::mutations::namespace_tolerations;
use crate::constraints::{Constraints, NODE_NAME, Origin, Requirement, selector_requirements};
use crate::facts::Facts;
use crate::model::{
    HostPort, Kind, LabelTest, NO_EXECUTE, NO_SCHEDULE, NOT_READY, PodSource, PodSpec, ResourceRequirements,
    RuntimeClass, Toleration, UNREACHABLE,
};
use crate::scheduler::{AdmittedPod, Memo, Stage, TolerationOrigin};
use crate::work::Cost;

/// Used in place of a spec that is too large for the work that is left.
static EMPTY_SPEC: LazyLock<PodSpec> = LazyLock::new(PodSpec::default);

/// The API server gives every pod the first two. The DaemonSet controller adds the next four, and the last to pods
/// on the host's network.
static AUTOMATIC_TOLERATIONS: [Toleration; 7] = [
    Toleration::of_any_value(NOT_READY, NO_EXECUTE),
    Toleration::of_any_value(UNREACHABLE, NO_EXECUTE),
    Toleration::of_any_value("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/unschedulable", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/network-unavailable", NO_SCHEDULE),
];

/// A pod of the context's object, with all that is still to be merged into it.
pub(super) fn merged<'a>(cx: &Context<'a>, pod: PodSource<'a>) -> AdmittedPod<'a> {
    let PodSource { site, labels, annotations, mut spec } = pod;
    let mut imposed = cx.imposed();
    if !cx.facts.work.pay(Cost::BUILD * 2 + Cost::COMPARE * (spec.size() + labels.iter().len() + imposed.size())) {
        spec = &EMPTY_SPEC;
        imposed = Imposed::default();
    }
    let is_accepted = cx.provenance.is_accepted();
    let mut constraints = Constraints::of(spec);
    if is_accepted {
        constraints.forget_new_features(spec);
    }
    if let Some(issues) = cx.provenance.document().issues.filter(|issues| issues.variables.hide_placement()) {
        let spec_path = site.spec_path();
        constraints.forget(|wanted| wanted.path(spec_path.clone()).is_some_and(|path| issues.is_garbled(&path)));
    }
    let mut from_namespace: &[Toleration] = &[];
    let mut from_class: &[Toleration] = &[];
    let mut overhead = &spec.overhead;
    let mut defaults = ResourceRequirements::default();

    if let Some((selector, origin)) = imposed.selector {
        add_namespace_selector(cx, spec, selector_requirements(selector, origin), &mut constraints);
    }
    if let View::OnNode(node) = cx.view {
        constraints.own.push(Requirement::given(NODE_NAME, LabelTest::In(slice::from_ref(node))));
    }
    // A Pod that an API server sends is judged as it is: whatever was to be merged into it has been, or never will be.
    if cx.stage == Stage::Written {
        if cx.view != View::Inherited {
            defaults = limit_ranges::defaults(&cx.object.meta.namespace, spec, cx.facts);
        }
        if cx.effective.mutates(namespace_tolerations::MUTATION.id) {
            from_namespace = imposed.tolerations;
        }
        if let Some(class) = runtime_class(spec, cx.facts) {
            let selector = selector_requirements(&class.scheduling.node_selector, Origin::RuntimeClass);
            constraints.own.extend(selector.filter(|pair| !is_written_in(spec, pair)));
            from_class = &class.scheduling.tolerations;
            if overhead.is_empty() {
                overhead = &class.overhead.pod_fixed;
            }
        }
    }
    // The DaemonSet controller picks nodes by the template alone, so a toleration that is added later gains no node.
    let is_daemon_set = cx.object.kind() == Kind::DaemonSet;
    if is_daemon_set {
        from_namespace = &[];
        from_class = &[];
    }
    let mut ports: Vec<HostPort<'a>> = spec.held_ports().collect();
    ports.sort_by_key(|port| port.number);
    // In a stored pod the field only says where the pod was put.
    let asks_for_node = cx.stage != Stage::Stored && !spec.node_name.is_empty();
    AdmittedPod {
        object: cx.object,
        site,
        stage: cx.stage,
        written_labels: labels,
        annotations,
        spec,
        own_tolerations: spec.tolerations.len(),
        constraints,
        is_accepted,
        added_tolerations: [
            (from_namespace, TolerationOrigin::Namespace),
            (from_class, TolerationOrigin::RuntimeClass),
            (automatic_tolerations(cx.object.kind(), spec), TolerationOrigin::Automatic),
        ],
        later_tolerations: Vec::new(),
        tolerates_its_resources: cx.stage == Stage::Written
            && !is_daemon_set
            && cx.policy().tolerates_extended_resources(),
        defaults,
        overhead,
        ports,
        node_name: asks_for_node.then_some(spec.node_name.as_str()),
        facts: cx.facts,
        admission: cx.effective,
        memo: Memo::default(),
    }
}

fn add_namespace_selector<'a>(
    cx: &Context<'_>,
    spec: &PodSpec,
    selector: impl Iterator<Item = Requirement<'a>>,
    constraints: &mut Constraints<'a>,
) {
    let is_pending = cx.stage == Stage::Written;
    let mut merged_keys = Vec::new();
    for pair in selector {
        let is_merged = is_written_in(spec, &pair);
        if is_merged {
            merged_keys.push(pair.key);
        }
        if is_merged || is_pending {
            constraints.imposed.push(pair);
        }
    }
    // A Pod reaches the validating webhook with the selector merged in, and must be judged as its file is.
    if cx.object.kind() == Kind::Pod {
        constraints.own.retain(|pair| merged_keys.binary_search(&pair.key).is_err());
    }
}

/// Whether the spec's own `nodeSelector` has this pair.
fn is_written_in(spec: &PodSpec, pair: &Requirement<'_>) -> bool {
    spec.node_selector.get(pair.key) == pair.wanted_values().first()
}

fn runtime_class<'a>(spec: &PodSpec, facts: Facts<'a>) -> Option<&'a RuntimeClass> {
    if spec.runtime_class_name.is_empty() {
        return None;
    }
    facts.get(Kind::RuntimeClass, "", &spec.runtime_class_name)?.as_runtime_class()
}

/// Those that Kubernetes adds to the pods of an object of this kind.
pub fn automatic_tolerations(kind: Kind, spec: &PodSpec) -> &'static [Toleration] {
    match kind {
        Kind::DaemonSet if spec.host_network => &AUTOMATIC_TOLERATIONS,
        Kind::DaemonSet => &AUTOMATIC_TOLERATIONS[..6],
        _ => &AUTOMATIC_TOLERATIONS[..2],
    }
}
