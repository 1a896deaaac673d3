//! Rules that hold pods to a policy's `nodeGroups`.

mod node_group_forbidden;
mod node_group_required;

use crate::admission::Context;
use crate::admission::mutations::node_groups;
use crate::check::{Extent, Missing, OffendingValue, Reporter, Rule, Violation};
use crate::constraints::{Origin, Requirement, TermId};
use crate::facts::Facts;
use crate::model::{Expression, LabelSelector};
use crate::policy::{Applicant, GroupPolicy, Policy};
use crate::rules::shared::NamespaceWidening;
use crate::scheduler::{AdmittedPod, Certainty, Ground, Landing, NodeGroup, Reach};
use crate::syntax::FlowYaml;
use crate::text::{listed, quoted, sentence};

pub(super) const RULES: &[Rule] = &[node_group_forbidden::RULE, node_group_required::RULE];

/// Ends the hint with the `message` of the group that a violation is about, if its rule is one of these.
pub fn add_group_message(rule: &str, violation: &mut Violation, policy: &Policy) {
    let first = match violation.fingerprint.offending_values.first() {
        Some(OffendingValue::Together(parts)) => parts.first(),
        first => first,
    };
    let (Some(OffendingValue::Name(name)), true) = (first, RULES.iter().any(|own| own.id == rule)) else { return };
    if let Some(group) = policy.groups.iter().find(|group| group.nodes.name == *name && !group.message.is_empty()) {
        violation.hint = format!("{} {}", sentence(&violation.hint), group.message);
    }
}

/// The groups for which `applies` says yes. Where it cannot tell, the rule counts as skipped.
fn groups_where<'a>(
    cx: &Context<'a>,
    applicant: &Applicant<'_>,
    applies: impl Fn(&GroupPolicy, &Applicant<'_>) -> Option<bool>,
    report: &mut Reporter<'_>,
) -> Vec<&'a GroupPolicy> {
    let mut groups = Vec::new();
    for group in &cx.policy().groups {
        match (applies(group, applicant), applicant) {
            (Some(false), _) => {}
            // A Namespace is judged for any pod that it may get.
            (Some(true), _) | (None, Applicant::Namespace(_)) => groups.push(group),
            // Any pod of that name may have been created by the time that a Binding is carried out.
            (None, Applicant::Pod(_, None)) if cx.provenance.is_review() => groups.push(group),
            (None, Applicant::Pod(_, None)) => report.skip(Missing::Pod),
            (None, Applicant::Pod(_, Some(_))) => report.skip(Missing::Namespace),
        }
    }
    groups
}

/// Where a scheduler may put the pod; `None` if none will be asked.
///
/// In an audit, a bound pod stands in for its controller's next pod, unless a mutation will steer that one.
fn landing_of<'p>(cx: &Context<'_>, pod: &'p AdmittedPod<'_>, report: &mut Reporter<'_>) -> Option<Landing<'p>> {
    let speaks_for_the_next = cx.provenance.is_stored()
        && pod.object.meta.controller().is_some()
        && !cx.effective.mutates(node_groups::MUTATION.id);
    if pod.node_name.is_some() || (pod.is_bound() && !speaks_for_the_next) {
        return None;
    }
    if pod.pools().iter().any(|pool| pool.is_unknown()) {
        report.skip(Missing::Pool);
    }
    Some(Landing::of(pod))
}

/// The required terms for which `leaks` holds. Empty if it holds for all, since no single term is then to blame.
fn leaking_terms(landing: &Landing<'_>, leaks: impl Fn(&Landing<'_>) -> bool) -> Vec<TermId> {
    let mut leaking = Vec::new();
    let mut is_any_tight = false;
    for (term, by_itself) in landing.by_term() {
        match term.first().and_then(term_of) {
            Some(id) if leaks(&by_itself) => leaking.push(id),
            _ => is_any_tight = true,
        }
    }
    if is_any_tight { leaking } else { Vec::new() }
}

fn term_of(requirement: &Requirement<'_>) -> Option<TermId> {
    match requirement.origin {
        Origin::Expression(term, _) | Origin::Field(term, _) => Some(term),
        _ => None,
    }
}

/// The group's name, alone and together with each of the `others`.
fn offending_values(group: &NodeGroup, others: impl IntoIterator<Item = OffendingValue>) -> Vec<OffendingValue> {
    let name = OffendingValue::Name(group.name.clone());
    let together = others.into_iter().map(|other| OffendingValue::Together(vec![name.clone(), other]));
    [name.clone()].into_iter().chain(together).collect()
}

/// Pods that run in the wrong place today. This is a value of its own, so accepting it lets no new pod in.
fn running_pods_of(group: &NodeGroup) -> OffendingValue {
    OffendingValue::Together(vec![OffendingValue::Name(group.name.clone()), OffendingValue::RunningPods])
}

/// An unproven finding only warns. If an update makes it certain, it counts as new.
fn weigh(violation: &mut Violation, certainty: Certainty) {
    match certainty {
        Certainty::Certain => violation.extent(Extent::Effective),
        Certainty::Unproven => violation.never_deny(),
    };
}

/// "a and b", "the nodes of the pool `x`", or else `described`.
fn describe_ground(ground: &Ground<'_>, described: &str, facts: Facts<'_>) -> String {
    match ground {
        Ground::Nodes(set) => facts.describe_nodes(set),
        Ground::Pool(pool) => format!("nodes of {}", facts.describe_pool(pool)),
        Ground::Description => described.into(),
    }
}

/// What a message ends with if the finding is unproven.
fn describe_doubt(reach: &Reach<'_>) -> &'static str {
    match (reach.certainty, &reach.ground) {
        (Certainty::Certain, _) => "",
        (Certainty::Unproven, Ground::Pool(_)) => ", as far as can be told without the pool's instance types",
        (Certainty::Unproven, _) => ", as far as can be told without knowing those nodes",
    }
}

/// "add `{...}` to required term 2". With no `terms`, every one needs it.
fn advise_adding(requirements: &[Requirement<'_>], terms: &[TermId], pod: &AdmittedPod<'_>) -> String {
    let as_yaml = |wanted: &Requirement<'_>| quoted(FlowYaml::of(&Expression::of(wanted.key, wanted.test)));
    let place = match (terms, pod.constraints.required.len()) {
        ([], 0) => "a required node affinity".into(),
        ([], 1) => "its required node affinity".into(),
        ([], _) => "every required term".into(),
        (terms, _) => listed(terms),
    };
    format!("add {} to {place}", listed(requirements.iter().map(as_yaml)))
}

/// The one selector that a policy gives a group; `None` if it is known by its taints.
fn selector_of(group: &NodeGroup) -> Option<&LabelSelector> {
    group.selectors.first()
}

/// `place` names the nodes that are opened.
fn report_widening(
    widening: &NamespaceWidening<'_>,
    group: &NodeGroup,
    place: &str,
    certainty: Certainty,
    report: &mut Reporter<'_>,
) {
    let offending = OffendingValue::Together(vec![OffendingValue::Name(group.name.clone()), widening.offending()]);
    weigh(widening.report(offending, place, report), certainty);
}
