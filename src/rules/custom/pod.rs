//! The fields of `pod`. Each is the same for a template in a file and for its pod at the webhook, so what only one of
//! them shows is added to the other, or left out.

use super::{Answer, sorted, texts};
use crate::admission::mutations::pod_defaults::defaults_for;
use crate::admission::{Context, Role, automatic_tolerations};
use crate::check::Missing;
use crate::constraints::{Origin, Requirement};
use crate::expression::Data;
use crate::index::PodRef;
use crate::model::{
    DEFAULT_SCHEDULER, Kind, NO_SCHEDULE, Toleration, is_controller_label, is_extended_resource, is_revision_label,
};
use crate::policy::PodDefaults;
use crate::rules::shared;
use crate::scheduler::{AdmittedPod, Priority, TolerationOrigin};
use crate::text::has_variable;
use crate::work::Cost;

pub(super) fn text(cx: &Context<'_>, text: &str) -> Answer {
    if is_a_variable(cx, text) { Err(Missing::Variable) } else { Ok(Data::text(text).into()) }
}

fn is_a_variable(cx: &Context<'_>, text: &str) -> bool {
    !cx.provenance.is_accepted() && has_variable(text)
}

/// Fails where it depends on an unknown namespace whether a default will fill the field in.
fn require_defaults(
    cx: &Context<'_>,
    pod: &AdmittedPod<'_>,
    is_in_doubt: fn(&PodDefaults<'_>) -> bool,
) -> Result<(), Missing> {
    let is_unknown = cx.namespace.is_none() && is_in_doubt(&defaults_for(cx, pod.written_labels, pod.spec));
    if is_unknown { Err(Missing::Namespace) } else { Ok(()) }
}

pub(super) fn labels(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    if cx.provenance.document().gains_labels {
        return Err(Missing::WholeObject);
    }
    if pod.written_labels.iter().any(|(_, value)| is_a_variable(cx, value)) {
        return Err(Missing::Variable);
    }
    let labels = cx.facts.work.each(pod.written_labels.iter(), Cost::COPY).filter(|(key, _)| !is_controllers(key));
    Ok(Data::map(labels.map(|(key, value)| (key.as_str(), Data::text(value)))).into())
}

/// `deployment` and `job-name` are a controller's too, but people also write them.
fn is_controllers(key: &str) -> bool {
    is_revision_label(key) || (is_controller_label(key) && key.contains('/'))
}

pub(super) fn node_selector(pod: &AdmittedPod<'_>) -> Data {
    let is_merged = |wanted: &&Requirement<'_>| {
        matches!(wanted.origin, Origin::Annotation(_) | Origin::ClusterDefault | Origin::RuntimeClass)
    };
    let merged = pod.constraints.common().filter(is_merged);
    let merged = merged.filter_map(|wanted| Some((wanted.key, wanted.wanted_values().first()?)));
    let written = pod.spec.node_selector.iter().map(|(key, value)| (key.as_str(), value));
    Data::map(pod.facts.work.each(merged.chain(written), Cost::COPY).map(|(key, value)| (key, Data::text(value))))
}

/// Without the terms that keep a pod off the control plane, which Berth adds itself, and a DaemonSet's pin to a node.
pub(super) fn node_affinity_keys<'k>(cx: &Context<'_>, pod: &'k AdmittedPod<'_>) -> Data {
    let marks_control_plane = |key: &str| {
        cx.policy().control_plane.selectors.iter().any(|selector| selector.tests().any(|(own, _)| own == key))
    };
    let all = pod.constraints.required.iter().chain(&pod.constraints.preferred).flatten();
    let key_of = |it: &'k Requirement<'_>| match it.origin {
        Origin::Expression(..) if it.needs_label() || !marks_control_plane(it.key) => Some(it.key),
        Origin::Field(..) if cx.role != Role::Daemon => Some("metadata.name"),
        _ => None,
    };
    texts(sorted(cx.facts.work.each(all, Cost::COPY).filter_map(key_of)))
}

/// Without those that Kubernetes gives to every pod, or to every pod of a DaemonSet.
pub(super) fn tolerations(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    require_defaults(cx, pod, |defaults| defaults.tolerations.is_in_doubt)?;
    let of_daemons = if cx.role == Role::Daemon { automatic_tolerations(Kind::DaemonSet, pod.spec) } else { &[] };
    let mut all: Vec<Toleration> = Vec::new();
    for (toleration, origin) in cx.facts.work.each(pod.tolerations(), Cost::BUILD) {
        let is_automatic = origin == TolerationOrigin::Automatic || toleration.is_api_servers_default();
        let is_a_repeat = || !matches!(origin, TolerationOrigin::Written(_)) && is_covered(toleration, &all, pod);
        if !is_automatic && !of_daemons.contains(toleration) && !is_a_repeat() {
            all.push(toleration.clone());
        }
    }
    if pod.tolerates_its_resources {
        for (resource, _) in pod.requests().amounts().filter(|(resource, _)| is_extended_resource(resource)) {
            let toleration = Toleration { key: resource.into(), ..Toleration::of_any_value("", NO_SCHEDULE) };
            if cx.facts.work.pay(Cost::BUILD) && !is_covered(&toleration, &all, pod) {
                all.push(toleration);
            }
        }
    }
    Ok(Data::List(all.iter().map(toleration_value).collect()).into())
}

fn is_covered(toleration: &Toleration, others: &[Toleration], pod: &AdmittedPod<'_>) -> bool {
    pod.facts.work.each(others, Cost::COMPARE).any(|other| other.covers(toleration))
}

fn toleration_value(toleration: &Toleration) -> Data {
    let Toleration { key, operator, value, effect, toleration_seconds } = toleration;
    let operator = if operator.is_empty() { "Equal" } else { operator };
    let texts = [("key", key.as_str()), ("operator", operator), ("value", value), ("effect", effect)];
    let seconds = toleration_seconds.map(|seconds| ("tolerationSeconds", Data::Int(seconds)));
    Data::map(texts.map(|(field, text)| (field, Data::text(text))).into_iter().chain(seconds))
}

/// The one that it names, or else the cluster's `globalDefault`.
pub(super) fn priority_class_name(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    require_class(cx, pod)?;
    text(cx, Priority::of(pod).map_or(&pod.spec.priority_class_name, |priority| priority.class))
}

pub(super) fn priority(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    require_class(cx, pod)?;
    Ok(Data::Int(Priority::of(pod).ok_or(Missing::Priority)?.value).into())
}

fn require_class(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Result<(), Missing> {
    let names_one = pod.object.pods().take(1).any(|written| !written.spec.priority_class_name.is_empty());
    if names_one { Ok(()) } else { require_defaults(cx, pod, |defaults| defaults.priority_class.is_in_doubt) }
}

pub(super) fn scheduler_name(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    text(cx, if pod.spec.uses_default_scheduler() { DEFAULT_SCHEDULER } else { &pod.spec.scheduler_name })
}

pub(super) fn requests(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    if cx.provenance.has_unknown_amounts() {
        return Err(Missing::Variable);
    }
    let requests = cx.facts.work.each(pod.requests().amounts(), Cost::COPY).filter(|(resource, _)| *resource != "pods");
    Ok(Data::map(requests.map(|(resource, amount)| (resource, Data::Quantity(amount)))).into())
}

/// An audit also looks at the running pods: a webhook may annotate them, and a snapshot may lack the template's.
pub(super) fn blocks_disruption(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Data {
    let running = || cx.facts.pods_of(cx.object).into_iter().any(PodRef::blocks_disruption);
    Data::Bool(pod.annotations.block_disruption() || (cx.provenance.is_stored() && running()))
}

pub(super) fn spread_keys(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    if pod.spec.topology_spread_constraints.is_empty() {
        require_defaults(cx, pod, |defaults| defaults.spread_over.is_in_doubt)?;
    }
    Ok(texts(sorted(shared::spread_keys(cx, pod))).into())
}
