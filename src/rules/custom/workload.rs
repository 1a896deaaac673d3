//! The fields of `workload`: the object that a person wrote, also where a controller's pod is what is judged.

use super::{Answer, Known, Trust, sorted, texts};
use crate::admission::{Author, Context};
use crate::check::Missing;
use crate::expression::Data;
use crate::facts::Replicas;
use crate::facts::budgets::budgets_over;
use crate::model::{Kind, Object};
use crate::scheduler::{AdmittedPod, Stage};
use crate::text::has_variable;

pub(super) struct Workload<'a> {
    pub kind: &'a str,
    pub name: &'a str,
    /// `None` if only a pod's ownerReference tells of it.
    object: Option<&'a Object>,
}

impl<'a> Workload<'a> {
    pub fn of(cx: &Context<'a>) -> Self {
        let known = |object: &'a Object| Self {
            kind: &object.type_meta.kind_name,
            name: object.meta.display_name(),
            object: Some(object),
        };
        let Object { meta, .. } = cx.object;
        // The owner of a mirror pod is its Node.
        let Some(owner) = meta.controller().filter(|owner| owner.known_kind() != Kind::Node) else {
            return known(cx.object);
        };
        // Anyone can write an ownerReference. One of a built-in kind counts only if it cannot have been made up now.
        let is_believed = cx.author == Author::Controller || cx.stage == Stage::Stored || cx.provenance.is_stored();
        if !is_believed && owner.known_kind().is_workload() {
            return known(cx.object);
        }
        match cx.facts.owners(&meta.namespace, Some(owner)).last() {
            Some(topmost) if is_believed && !topmost.is_managed() => known(topmost),
            _ if cx.object.kind() != Kind::Pod && !cx.object.is_managed() => known(cx.object),
            _ => Self { kind: &owner.kind, name: &owner.name, object: None },
        }
    }
}

/// One end of the range of its replicas; 1 for a kind that has none.
pub(super) fn replicas(cx: &Context<'_>, pod: &AdmittedPod<'_>, end: fn(Replicas<'_>) -> i64) -> Answer {
    let workload = Workload::of(cx).object.ok_or(Missing::Owner)?;
    if !workload.kind().has_replicas() {
        return Ok(Data::Int(1).into());
    }
    let replicas = if std::ptr::eq(workload, pod.object) { pod.replicas() } else { Replicas::of(workload, cx.facts) };
    let replicas =
        replicas.ok_or(if workload.has_unknown_replicas() { Missing::Variable } else { Missing::Unreadable })?;
    // A workload that an autoscaler will scale leaves `replicas` out, and the API server then fills in 1.
    let is_its_own = replicas.autoscaler.is_none() && replicas.most > 1;
    Ok(Known {
        value: Data::Int(end(replicas)),
        trust: if is_its_own { Trust::Full } else { Trust::UntilTheNextObject },
    })
}

pub(super) fn budgets(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Answer {
    let names = sorted(budgets_over(pod.object, cx.facts).into_iter().map(|budget| budget.meta.name.as_str()));
    let trust = if names.is_empty() { trust_in_no_budget(cx, pod)? } else { Trust::UntilTheNextObject };
    Ok(Known { value: texts(names), trust })
}

fn trust_in_no_budget(cx: &Context<'_>, pod: &AdmittedPod<'_>) -> Result<Trust, Missing> {
    let unknown = Missing::Kind(Kind::PodDisruptionBudget);
    let has_variables = || has_variable(pod.namespace()) || pod.written_labels.iter().any(|(_, it)| has_variable(it));
    if cx.provenance.document().gains_labels {
        Err(Missing::WholeObject)
    } else if !cx.provenance.is_accepted() && has_variables() {
        Err(Missing::Variable)
    } else if cx.facts.knows(Kind::PodDisruptionBudget) {
        Ok(Trust::UntilTheNextObject)
    } else if cx.facts.builds_workloads_in(pod.namespace()) {
        // A budget nearly always comes with its workload.
        Ok(Trust::Partial(unknown))
    } else {
        Err(unknown)
    }
}
