//! Gives a new pod the policy's `podDefaults`: a priority class, tolerations and a soft spread.

#[cfg(test)]
mod tests;

use compact_str::format_compact;

use super::{Change, Mutation};
use crate::admission::context::{Completeness, Context};
use crate::facts::Lookup;
use crate::model::{
    Kind, LabelSelector, Labels, NO_EXECUTE, Object, PodSource, PodSpec, Spread, Toleration, is_controller_label,
    is_revision_label,
};
use crate::policy::{PodDefaults, Subject, TolerationSpec};
use crate::scheduler::{Priority, Stage};
use crate::text::{Str, quoted};
use crate::work::Cost;

pub const MUTATION: Mutation = Mutation {
    id: "pod-defaults",
    summary: "gives a new Pod the policy's `podDefaults`, where it sets none of its own",
    change: Change::Defaults(change),
};

/// The defaults that the webhook will find for a pod, or for the pods of a template.
pub fn defaults_for<'a>(cx: &Context<'a>, labels: &Labels, spec: &PodSpec) -> PodDefaults<'a> {
    let is_whole = matches!(cx.provenance.document().completeness, Completeness::Whole | Completeness::AllButVariables);
    if !MUTATION.is_made(cx) || cx.stage == Stage::Stored || cx.is_system_pod() || !is_whole {
        return PodDefaults::default();
    }
    let subject = cx.subject_of_new_pod();
    if cx.object.kind() == Kind::Pod || !cx.facts.work.pay(Cost::BUILD + Cost::COMPARE * labels.iter().len()) {
        return cx.policy().pod_defaults_for(&subject, spec);
    }
    // The webhook will see a Pod, so `kinds: [Pod]` and `names: [web-*]` match too.
    let mut pod = Object::named(Kind::Pod, &cx.object.meta.namespace, &format_compact!("{}-", cx.object.meta.name));
    pod.meta.labels = cx.object.next_pod_labels(labels);
    cx.policy().pod_defaults_for(&Subject { aliases: &[cx.aliases, &[&pod]].concat(), ..subject }, spec)
}

/// What the requester is told if a default is left out.
pub(in crate::admission) fn warning(cx: &Context<'_>) -> Option<String> {
    let pod = cx.object.as_pod()?;
    let class = defaults_for(cx, &cx.object.meta.labels, &pod.spec).priority_class.value;
    if class.is_empty()
        || !names_no_class(cx, &pod.spec)
        || Priority::of_class(class, cx.facts).is_some()
        || is_taken_to_exist(class, cx)
    {
        return None;
    }
    Some(format!("[{}] the pod does not get the PriorityClass {}, which is not known.", MUTATION.id, quoted(class)))
}

fn change(cx: &Context<'_>, source: PodSource<'_>) -> Option<PodSpec> {
    let PodDefaults { priority_class, tolerations, spread_over } = defaults_for(cx, source.labels, source.spec);
    if priority_class.value.is_empty() && tolerations.value.is_empty() && spread_over.value.is_empty() {
        return None;
    }
    let mut spec = source.spec.clone();
    if !priority_class.value.is_empty() && names_no_class(cx, &spec) {
        set_priority_class(priority_class.value, cx, &mut spec);
    }
    // The DaemonSet controller picks nodes by the template alone, so a toleration that is added later gains no node.
    if cx.object.kind() != Kind::DaemonSet {
        for toleration in cx.facts.work.each(tolerations.value, Cost::COMPARE * (4 + spec.tolerations.len())) {
            add_toleration(TolerationSpec::to_toleration(toleration), &mut spec.tolerations);
        }
    }
    if !spread_over.value.is_empty() && spec.topology_spread_constraints.is_empty() && spec.node_name.is_empty() {
        spec.topology_spread_constraints = spreads(spread_over.value, cx, source.labels);
    }
    (spec != *source.spec).then_some(spec)
}

/// The workload that makes the pod. A forged owner gains nothing, since its selector and its class are no secret and
/// no permission.
fn maker<'a>(cx: &Context<'a>) -> Option<&'a Object> {
    let Object { meta, .. } = cx.object;
    if cx.object.kind() != Kind::Pod {
        return Some(cx.object);
    }
    let claimed = || meta.controller().and_then(|owner| cx.facts.get(owner.known_kind(), &meta.namespace, &owner.name));
    cx.aliases.first().copied().or_else(claimed).filter(|maker| maker.as_workload().is_some())
}

/// The API server has filled a `globalDefault` class into a Pod before any webhook sees it. Only the pod's template
/// can tell that from a class that was written.
fn names_no_class(cx: &Context<'_>, spec: &PodSpec) -> bool {
    let class = &spec.priority_class_name;
    if class.is_empty() || cx.object.kind() != Kind::Pod {
        return class.is_empty();
    }
    let template = || cx.facts.cluster.next_pod_of(maker(cx)?);
    Priority::of_class("", cx.facts).is_some_and(|default| default.class == class)
        && template().is_none_or(|template| template.priority_class_name.is_empty())
}

/// The API server refuses a pod whose class does not exist, or whose `priority` is not that of its class.
fn set_priority_class(class: &str, cx: &Context<'_>, spec: &mut PodSpec) {
    if cx.stage == Stage::Written && is_refused_before_any_webhook(cx, spec) {
        return;
    }
    match Priority::of_class(class, cx.facts) {
        Some(given) => {
            spec.priority = Some(given.value);
            spec.preemption_policy = given.preemption_policy().into();
        }
        None if is_taken_to_exist(class, cx) => {
            spec.priority = None;
            spec.preemption_policy = Str::default();
        }
        None => return,
    }
    spec.priority_class_name = class.into();
}

/// Where a file or a template is judged without the cluster's classes, no pod is patched that could be refused.
fn is_taken_to_exist(class: &str, cx: &Context<'_>) -> bool {
    cx.stage == Stage::Written && cx.facts.find(Kind::PriorityClass, "", class) == Lookup::Unknown
}

fn is_refused_before_any_webhook(cx: &Context<'_>, spec: &PodSpec) -> bool {
    let Some(default) = Priority::of_class("", cx.facts) else { return false };
    spec.priority.is_some_and(|written| written != default.value)
        || !["", default.preemption_policy()].contains(&spec.preemption_policy.as_str())
}

fn add_toleration(default: Toleration, tolerations: &mut Vec<Toleration>) {
    // The API server's five minutes for a lost node are not the pod's own choice, so a default takes their place.
    let is_replaced = |own: &&mut Toleration| own.is_api_servers_default() && own.key == default.key;
    if default.effect == NO_EXECUTE
        && let Some(automatic) = tolerations.iter_mut().find(is_replaced)
    {
        *automatic = default;
    } else if !tolerations.iter().any(|own| own.without_time_limit().covers(&default)) {
        tolerations.push(default);
    }
}

/// Empty for a pod that is not one of several replicas.
fn spreads(keys: &[String], cx: &Context<'_>, labels: &Labels) -> Vec<Spread> {
    let maker = maker(cx);
    let kind = maker.map(Object::kind).or_else(|| Some(cx.object.meta.controller()?.known_kind()));
    if !kind.is_some_and(Kind::has_replicas) {
        return Vec::new();
    }
    let labels = cx.object.next_pod_labels(labels);
    let Some(selector) = selector_of_replicas(maker, &labels, cx) else { return Vec::new() };
    // Without this, a rolling update would balance its new pods against old ones that are about to go.
    let revision: Vec<Str> = labels.iter().map(|(key, _)| key).filter(|key| is_revision_label(key)).cloned().collect();
    let spread = |key: &String| Spread {
        max_skew: Some(1),
        topology_key: key.into(),
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(selector.clone()),
        match_label_keys: revision.clone(),
        ..Spread::default()
    };
    cx.facts.work.each(keys, Cost::COPY * (1 + selector.size())).map(spread).collect()
}

/// The workload's own selector, or else the labels that its pods share. The API server refuses a key that is in
/// `matchLabelKeys` too, so those of a revision are left out.
fn selector_of_replicas(maker: Option<&Object>, labels: &Labels, cx: &Context<'_>) -> Option<LabelSelector> {
    let written = maker.and_then(Object::as_workload).map(|workload| &workload.spec.selector);
    let is_usable = |selector: &&LabelSelector| {
        cx.facts.work.pay(Cost::COMPARE * selector.size()) && !selector.is_empty() && selector.matches(labels)
    };
    let without = |labels: &Labels, is_left_out: fn(&str) -> bool| -> Labels {
        labels.iter().filter(|(key, _)| !is_left_out(key)).map(|(key, value)| (key.clone(), value.clone())).collect()
    };
    let selector = match written.filter(is_usable) {
        Some(LabelSelector { match_labels, match_expressions }) => LabelSelector {
            match_labels: without(match_labels, is_revision_label),
            match_expressions: match_expressions.iter().filter(|it| !is_revision_label(&it.key)).cloned().collect(),
        },
        None => LabelSelector { match_labels: without(labels, is_controller_label), ..LabelSelector::default() },
    };
    (!selector.is_empty()).then_some(selector)
}
