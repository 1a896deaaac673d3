//! A pod that belongs in a node group can get out of it.

use super::{
    advise_adding, describe_doubt, describe_ground, groups_where, landing_of, leaking_terms, offending_values,
    report_widening, running_pods_of, selector_of, weigh,
};
use crate::admission::Context;
use crate::check::{Binding, Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::solver::may_meet;
use crate::constraints::{Requirement, TermId, requirements_of};
use crate::index::NodeSet;
use crate::model::{LabelTest, Labels, Namespace};
use crate::policy::{Action, Applicant, GroupPolicy};
use crate::rules::shared::{NamespaceWidening, WideningCause, describe_residents};
use crate::scheduler::{AdmittedPod, Certainty, Ground, Landing, NodeGroup, Reach};
use crate::syntax::{FieldPath, FlowYaml};
use crate::text::{listed, quoted};

pub(super) const RULE: Rule = Rule {
    id: "node-group-required",
    summary: "a pod could land outside a node group that requires it",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::WholeObject, check), Check::Binding(check_binding), Check::Namespace(check_namespace)],
    page: include_str!("node_group_required.md"),
};

/// How each message starts.
fn describe_duty(group: &NodeGroup) -> String {
    format!("the pod must stay in the node group {}", quoted(&group.name))
}

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let requiring = groups_where(cx, &Applicant::Pod(cx.subject(), Some(pod.spec)), GroupPolicy::requires, report);
    if requiring.is_empty() {
        return;
    }
    let landing = landing_of(cx, pod, report);
    for group in requiring.into_iter().map(|policy| &policy.nodes) {
        if let Some(node) = pod.node_name {
            let naming =
                Naming { node, means: "`nodeName`", path: pod.path("nodeName"), if_unknown: Certainty::Unproven };
            check_named_node(cx, group, naming, report);
            continue;
        }
        let members = group.nodes(pod.nodes(), cx.facts.work);
        let residents = describe_residents(cx, &pod.nodes().except(&members));
        let way_out = landing.as_ref().and_then(|landing| Some((landing, landing.outside(group, &members)?)));
        match (way_out, residents) {
            (Some(_), _) if cx.may_get_default_selector() => report.skip(Missing::Namespace),
            (Some((landing, reach)), residents) => {
                let (path, route, hint) = describe_way_out(group, &members, landing, &reach, pod);
                let mut offending_values = offending_values(group, []);
                offending_values.extend(residents.is_some().then(|| running_pods_of(group)));
                let residents = residents.map(|pods| format!("; {pods}")).unwrap_or_default();
                let message = format!("{}, but {route}{}{residents}", describe_duty(group), describe_doubt(&reach));
                weigh(report.violation(offending_values, path, message).hint(hint), reach.certainty);
            }
            (None, Some(pods)) => {
                let message = format!("{}, but {pods}", describe_duty(group));
                report.violation(running_pods_of(group), pod.spec_path(), message).hint("replace those pods");
            }
            (None, None) => {}
        }
    }
}

/// The field to change, how the pod gets out, and what to write instead.
fn describe_way_out(
    group: &NodeGroup,
    members: &NodeSet,
    landing: &Landing<'_>,
    reach: &Reach<'_>,
    pod: &AdmittedPod<'_>,
) -> (FieldPath, String, String) {
    let place = describe_ground(&reach.ground, "other nodes", pod.facts);
    let terms = leaking_terms(landing, |by_term| by_term.outside(group, members).is_some());
    let remedy = advise_selecting(group, &terms, pod) + &advise_tolerating(group, pod);
    let rules_it_out = |wanted: &&Requirement<'_>| {
        let work = pod.facts.work;
        let suits_no_member = !members.is_empty() && pod.nodes().narrow(members.clone(), wanted, work).is_empty();
        suits_no_member || selector_of(group).is_some_and(|selector| !may_meet(&[**wanted], selector, work))
    };
    let mut demands = pod.constraints.hard_requirements();
    match terms.first() {
        Some(term) => (
            term.path(pod.spec_path()),
            format!("{term} lets it onto {place}"),
            format!("remove {}, or {remedy}", listed(&terms)),
        ),
        None if let Some(wanted) = demands.find(rules_it_out) => (
            pod.requirement_path(wanted),
            format!("{} sends it to {place}", wanted.with_origin()),
            format!("remove {}, and {remedy}", quoted(wanted)),
        ),
        None => (pod.spec_path(), format!("nothing keeps it off {place}"), remedy),
    }
}

fn advise_selecting(group: &NodeGroup, terms: &[TermId], pod: &AdmittedPod<'_>) -> String {
    let Some(selector) = selector_of(group) else { return "select a label that only the group's nodes have".into() };
    let as_pair = |own: Requirement<'_>| match own.test {
        LabelTest::In([value]) => Some((own.key.into(), value.clone())),
        _ => None,
    };
    match requirements_of(selector).map(as_pair).collect::<Option<Labels>>() {
        Some(pairs) => format!("add `nodeSelector: {}`", FlowYaml::of(&pairs)),
        None => advise_adding(&requirements_of(selector).collect::<Vec<_>>(), terms, pod),
    }
}

/// Without them the pod would be admitted, and stay Pending.
fn advise_tolerating(group: &NodeGroup, pod: &AdmittedPod<'_>) -> String {
    let lacking = group.taints.iter().filter(|taint| taint.is_lasting(pod.facts) && !taint.is_tolerated_by(pod));
    let tolerations = listed(lacking.map(|taint| quoted(taint.to_toleration())));
    if tolerations.is_empty() { tolerations } else { format!(", with the toleration {tolerations}") }
}

fn check_binding(cx: &Context<'_>, binding: &Binding<'_, '_>, report: &mut Reporter<'_>) {
    let applicant = Applicant::Pod(cx.subject(), binding.pod.map(|pod| pod.spec));
    for policy in groups_where(cx, &applicant, GroupPolicy::requires, report) {
        if !binding.is_ordinary_scheduling() {
            // A pod can be bound to a node before that joins, outside the group.
            let path = FieldPath::of("target.name");
            let naming = Naming { node: binding.node, means: "a Binding", path, if_unknown: Certainty::Certain };
            check_named_node(cx, &policy.nodes, naming, report);
        }
    }
}

/// A choice of node that no scheduler made.
struct Naming<'a> {
    node: &'a str,
    means: &'static str,
    path: FieldPath,
    if_unknown: Certainty,
}

fn check_named_node(cx: &Context<'_>, group: &NodeGroup, naming: Naming<'_>, report: &mut Reporter<'_>) {
    let Naming { node: name, means, path, if_unknown } = naming;
    let Some(nodes) = cx.facts.known_nodes() else { return report.skip(Missing::Nodes) };
    let (certainty, which) = match nodes.find(name) {
        Some(node) if group.nodes(nodes, cx.facts.work).contains(node.id) => return,
        Some(_) => (Certainty::Certain, "is outside it"),
        None => (if_unknown, "is not known"),
    };
    let message = format!("{}, but {means} puts it on {}, which {which}", describe_duty(group), quoted(name));
    let violation = report.violation(offending_values(group, [OffendingValue::Name(name.into())]), path, message);
    weigh(violation.hint("leave the choice of node to the scheduler"), certainty);
}

fn check_namespace(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    let requiring = groups_where(cx, &Applicant::Namespace(cx.object), GroupPolicy::requires, report);
    if requiring.is_empty() {
        return;
    }
    let nodes = &cx.facts.cluster.nodes;
    for widening in NamespaceWidening::all(cx, namespace) {
        let landing = widening.landing();
        for group in requiring.iter().map(|policy| &policy.nodes) {
            let Some(reach) = landing.outside(group, &group.nodes(nodes, cx.facts.work)) else { continue };
            // Where no nodes are known, no verdict rests on their taints.
            if matches!((&reach.ground, &widening.cause), (Ground::Description, WideningCause::Toleration(_))) {
                continue;
            }
            let outside = describe_ground(&reach.ground, "nodes", cx.facts);
            let place = format!("{outside} outside the node group {}", quoted(&group.name));
            report_widening(&widening, group, &place, reach.certainty, report);
        }
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::model::SCHEDULER_SELECTOR;
    use crate::testing::{
        GENERAL, TEAM_SELECTOR, TEAM_TOLERATION, binding, brief, expression, groups_alone, in_groups, namespace,
        of_payments, pod, terms,
    };

    #[test]
    fn a_plain_pod() {
        assert_snapshot!(in_groups().report(&of_payments(&pod(""))), @r#"
        deny[node-group-required]: the pod must stay in the node group `payments`, but nothing keeps it off
            general-1 and spot-1
        at spec
        help: add `nodeSelector: {team: payments}`, with the toleration `{key: team, value: "payments",
            effect: NoSchedule}`. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [payments], kinds: [Pod], names: [app]}, accept:
            {node-group-required: [payments]}}
        "#);
    }

    #[test]
    fn by_a_second_term() {
        let either = terms(&[&expression("team", "In", "payments"), &expression("pool", "In", "general")]);
        assert_snapshot!(brief(in_groups()).report(&of_payments(&pod(&format!("{either}, {TEAM_TOLERATION}")))), @"
        deny[node-group-required]: the pod must stay in the node group `payments`, but required term 2 lets
            it onto general-1 and spot-1
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[1]
        help: remove required term 2, or add `nodeSelector: {team: payments}`
        ");
    }

    #[test]
    fn by_selecting_another_team() {
        let scenario = brief(groups_alone());
        assert_snapshot!(scenario.report(&of_payments(&pod("nodeSelector: {team: search}"))), @r#"
        deny[node-group-required]: the pod must stay in the node group `payments`, but `team=search`
            (nodeSelector) sends it to other nodes
        at spec.nodeSelector[team]
        help: remove `team=search`, and add `nodeSelector: {team: payments}`, with the toleration `{key:
            team, value: "payments", effect: NoSchedule}`
        "#);
    }

    #[test]
    fn with_no_node_known_other_labels_leave_it_open() {
        assert_snapshot!(groups_alone().report(&of_payments(&pod(&format!("{GENERAL}, {TEAM_TOLERATION}")))), @"
        warn[node-group-required]: the pod must stay in the node group `payments`, but nothing keeps it off
            other nodes, as far as can be told without knowing those nodes
        at spec
        help: add `nodeSelector: {team: payments}`
        ");
    }

    #[test]
    fn by_a_binding() {
        let scenario = brief(in_groups()).with(&of_payments(&pod(TEAM_SELECTOR)));
        assert_snapshot!(scenario.report(&binding("payments", "general-1")), @"
        deny[node-group-required]: the pod must stay in the node group `payments`, but a Binding puts it on
            `general-1`, which is outside it
        at target.name
        help: leave the choice of node to the scheduler
        ");
    }

    #[test]
    fn by_a_label_that_no_member_has() {
        let report = in_groups().report(&of_payments(&pod("nodeSelector: {pool: general}")));
        assert!(report.contains("help: remove `pool=general`, and add `nodeSelector: {team: payments}`"), "{report}");
    }

    #[test]
    fn an_audit_finds_pods_that_are_outside_already() {
        let scenario = in_groups().with(&of_payments(&pod("nodeName: general-1")));
        assert_snapshot!(scenario.audit_report("app"), @r#"
        deny[node-group-required]: the pod must stay in the node group `payments`, but 1 pod runs on
            general-1 today (app)
        at spec
        help: replace those pods. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [payments], kinds: [Pod], names: [app]}, accept:
            {node-group-required: ["payments with pods that run today"]}}
        "#);
    }

    #[test]
    fn a_namespace_lets_its_pods_out() {
        let selecting = |annotations| namespace(annotations).replace("name: shop", "name: payments");
        let scenario = brief(in_groups()).updating(&selecting(&[(SCHEDULER_SELECTOR, "pool=pay")]));
        assert_snapshot!(scenario.report(&selecting(&[(SCHEDULER_SELECTOR, "karpenter.sh/capacity-type=spot")])), @"
        deny[node-group-forbidden]: this change opens the node group `spot` (spot-1) to the namespace's
            pods, which `pool=pay` keeps off
        at metadata.annotations[scheduler.alpha.kubernetes.io/node-selector]
        help: keep a selector that rules those nodes out. An administrator, who may patch nodes, can make
            this change if no workload would gain access by it
        deny[node-group-required]: this change opens spot-1 outside the node group `payments` to the
            namespace's pods, which `pool=pay` keeps off
        at metadata.annotations[scheduler.alpha.kubernetes.io/node-selector]
        help: keep a selector that rules those nodes out. An administrator, who may patch nodes, can make
            this change if no workload would gain access by it
        ");
    }
}
