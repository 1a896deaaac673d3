//! A pod can get onto a node group that it is not allowed on.

mod route;

use self::route::Route;
use super::{describe_ground, groups_where, landing_of, offending_values, report_widening, running_pods_of, weigh};
use crate::admission::Context;
use crate::check::{Binding, Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::model::Namespace;
use crate::policy::{Action, Applicant, GroupPolicy};
use crate::rules::shared::{NamespaceWidening, describe_residents};
use crate::scheduler::{AdmittedPod, Ground};
use crate::syntax::FieldPath;
use crate::text::quoted;

pub(super) const RULE: Rule = Rule {
    id: "node-group-forbidden",
    summary: "a pod could land on a node group that it is not allowed on",
    topic: Topic::Permission,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::WholeObject, check), Check::Binding(check_binding), Check::Namespace(check_namespace)],
    page: include_str!("node_group_forbidden.md"),
};

fn bars(group: &GroupPolicy, applicant: &Applicant<'_>) -> Option<bool> {
    group.allows(applicant).map(|is_allowed| !is_allowed)
}

/// How each message starts.
fn describe_bar(group: &GroupPolicy, applicant: &Applicant<'_>) -> String {
    format!("{} is not allowed on the node group {}", group.describe_barred(applicant), quoted(&group.nodes.name))
}

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let applicant = Applicant::Pod(cx.subject(), Some(pod.spec));
    let barring = groups_where(cx, &applicant, bars, report);
    if barring.is_empty() {
        return;
    }
    let landing = landing_of(cx, pod, report);
    for policy in barring {
        let group = &policy.nodes;
        let members = group.nodes(pod.nodes(), cx.facts.work);
        let residents = describe_residents(cx, &members);
        let route = match (&landing, pod.node_name) {
            (Some(landing), _) => Route::onto(group, &members, landing, pod),
            (None, Some(node)) => Route::by_name(node, group, &members, pod),
            (None, None) => None,
        };
        match (route, residents) {
            (Some(route), _) if !route.is_asked_for && cx.may_get_default_selector() => report.skip(Missing::Namespace),
            (Some(route), residents) => {
                let mut offending_values = offending_values(group, route.offending_values);
                offending_values.extend(residents.is_some().then(|| running_pods_of(group)));
                let residents = residents.map(|pods| format!("; {pods}")).unwrap_or_default();
                let message = format!("{}, but {}{residents}", describe_bar(policy, &applicant), route.description);
                let violation = report.violation(offending_values, route.path, message);
                for (path, label) in route.further_places {
                    violation.also(path, label);
                }
                weigh(violation.hint(route.remedy), route.certainty);
            }
            (None, Some(pods)) => {
                let message = format!("{}, but {pods}", describe_bar(policy, &applicant));
                report.violation(running_pods_of(group), pod.spec_path(), message).hint("replace those pods");
            }
            (None, None) if pod.node_name.is_some() && cx.facts.known_nodes().is_none() => report.skip(Missing::Nodes),
            (None, None) => {}
        }
    }
}

fn check_binding(cx: &Context<'_>, binding: &Binding<'_, '_>, report: &mut Reporter<'_>) {
    let applicant = Applicant::Pod(cx.subject(), binding.pod.map(|pod| pod.spec));
    let barring = groups_where(cx, &applicant, bars, report);
    if barring.is_empty() || binding.is_ordinary_scheduling() {
        return;
    }
    let Some(nodes) = cx.facts.known_nodes() else { return report.skip(Missing::Nodes) };
    let node = nodes.named(binding.node);
    // A pod can be bound to a node before that joins, as a member of any group.
    let is_known = !node.is_empty();
    let place = format!("{}{}", quoted(binding.node), if is_known { "" } else { ", which is not known" });
    for policy in barring {
        if is_known && !policy.nodes.nodes(nodes, cx.facts.work).overlaps(&node) {
            continue;
        }
        let message = format!("{}, but a Binding puts it on {place}", describe_bar(policy, &applicant));
        let offending_values = offending_values(&policy.nodes, [OffendingValue::Name(binding.node.into())]);
        let violation = report.violation(offending_values, FieldPath::of("target.name"), message);
        violation.hint("leave the choice of node to the scheduler");
    }
}

fn check_namespace(cx: &Context<'_>, namespace: &Namespace, report: &mut Reporter<'_>) {
    let barring = groups_where(cx, &Applicant::Namespace(cx.object), bars, report);
    if barring.is_empty() {
        return;
    }
    let nodes = &cx.facts.cluster.nodes;
    for widening in NamespaceWidening::all(cx, namespace) {
        let landing = widening.landing();
        for group in barring.iter().map(|policy| &policy.nodes) {
            let members = group.nodes(nodes, cx.facts.work);
            let Some(reach) = landing.inside(group, &members, || widening.gets_past_taints_of(group)) else { continue };
            let mut place = format!("the node group {}", quoted(&group.name));
            if !matches!(reach.ground, Ground::Description) {
                place += &format!(" ({})", describe_ground(&reach.ground, "", cx.facts));
            }
            report_widening(&widening, group, &place, reach.certainty, report);
        }
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::model::{DEFAULT_TOLERATIONS, SCHEDULER_SELECTOR};
    use crate::testing::{
        BLANKET, GENERAL, GPU_TOLERATION, TEAM_SELECTOR, TEAM_TOLERATION, UPLOADS, binding, brief, expression,
        groups_alone, in_groups, namespace, node_pool, pod, terms,
    };

    const CAPACITY: &str = "karpenter.sh/capacity-type";

    #[test]
    fn by_its_selector() {
        assert_snapshot!(in_groups().report(&pod(&format!("{TEAM_SELECTOR}, {TEAM_TOLERATION}"))), @r#"
        deny[node-group-forbidden]: the pod is not allowed on the node group `payments`, but it selects the
            group with `team=payments` (nodeSelector)
        at spec.nodeSelector[team]
        help: remove `team=payments`, and drop the toleration `{key: team, value: "payments"}`. If it is
            deliberate, add to the policy's overrides: {reason: "...", expires: 2027-09-28, match:
            {namespaces: [shop], kinds: [Pod], names: [app]}, accept: {node-group-forbidden: [payments,
            "payments with team=payments"]}}
        "#);
    }

    #[test]
    fn by_a_blanket_toleration() {
        assert_snapshot!(brief(in_groups()).report(&pod(BLANKET)), @"
        deny[node-group-forbidden]: the pod is not allowed on the node group `payments`, but `{operator:
            Exists}` tolerates `team=payments:NoSchedule`, and nothing keeps it off payments-1
        at spec.tolerations[0]
        help: tolerate only the taints that the pod needs, in place of `{operator: Exists}`
        deny[node-group-forbidden]: a pod that does not request `nvidia.com/gpu` is not allowed on the node
            group `gpu`, but `{operator: Exists}` tolerates `nvidia.com/gpu=x:NoSchedule`, and nothing keeps
            it off gpu-1
        at spec.tolerations[0]
        help: tolerate only the taints that the pod needs, in place of `{operator: Exists}`
        ");
    }

    #[test]
    fn of_many_tolerations_it_points_at_the_first_few() {
        let tolerations = vec!["{operator: Exists}"; 100].join(", ");
        let findings = in_groups().findings(&pod(&format!("tolerations: [{tolerations}]")));
        let own = findings.iter().filter(|finding| finding.rule.id == super::RULE.id);
        assert_eq!(Vec::from_iter(own.map(|finding| finding.violation.places.len())), [21, 21]);
    }

    #[test]
    fn because_nothing_keeps_it_off() {
        assert_snapshot!(brief(in_groups()).report(&pod(UPLOADS)), @"
        deny[node-group-forbidden]: a pod with a claim is not allowed on the node group `spot`, but nothing
            keeps it off spot-1
        at spec
        help: add `{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}` to a required node
            affinity
        ");
    }

    #[test]
    fn by_a_second_term() {
        let either = terms(&[&expression(CAPACITY, "In", "on-demand"), &expression("pool", "In", "general")]);
        assert_snapshot!(brief(in_groups()).report(&pod(&format!("{UPLOADS}, {either}"))), @"
        deny[node-group-forbidden]: a pod with a claim is not allowed on the node group `spot`, but required
            term 2 lets it onto spot-1
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[1]
        help: add `{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}` to required term 2
        ");
    }

    #[test]
    fn by_one_value_of_a_list() {
        let both = terms(&[&format!("{{key: {CAPACITY}, operator: In, values: [spot, on-demand]}}")]);
        assert_snapshot!(brief(in_groups()).report(&pod(&format!("{UPLOADS}, {both}"))), @"
        deny[node-group-forbidden]: a pod with a claim is not allowed on the node group `spot`, but it
            selects the group with `karpenter.sh/capacity-type in (spot, on-demand)` (nodeAffinity, required
            term 1)
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0]
        help: remove all but `on-demand` from `karpenter.sh/capacity-type in (spot, on-demand)`
        ");
    }

    #[test]
    fn by_a_label_that_only_the_group_has() {
        let manifest = pod(&format!("nodeSelector: {{model: a100}}, {GPU_TOLERATION}"));
        assert_snapshot!(brief(in_groups()).report(&manifest), @"
        deny[node-group-forbidden]: a pod that does not request `nvidia.com/gpu` is not allowed on the node
            group `gpu`, but only its nodes (gpu-1) have `model=a100`
        at spec.nodeSelector[model]
        help: select labels that other nodes have
        ");
    }

    #[test]
    fn by_its_name_or_a_binding() {
        let scenario = brief(in_groups()).with(&pod(GPU_TOLERATION));
        let named = scenario.report(&pod(&format!("nodeName: gpu-1, {GPU_TOLERATION}")));
        assert_snapshot!(format!("{named}\n{}", scenario.report(&binding("shop", "gpu-1"))), @"
        deny[node-group-forbidden]: a pod that does not request `nvidia.com/gpu` is not allowed on the node
            group `gpu`, but `nodeName` puts it on `gpu-1`
        at spec.nodeName
        help: remove `nodeName`, and leave the choice of node to the scheduler
        warn[node-name-set]: `nodeName` puts the pod on `gpu-1` without asking the scheduler
        at spec.nodeName
        help: select the node by its `kubernetes.io/hostname` label instead
        deny[node-group-forbidden]: a pod that does not request `nvidia.com/gpu` is not allowed on the node
            group `gpu`, but a Binding puts it on `gpu-1`
        at target.name
        help: leave the choice of node to the scheduler
        ");
    }

    #[test]
    fn through_a_pool() {
        let requirements = format!("requirements: [{{key: {CAPACITY}, operator: In, values: [spot, on-demand]}}]");
        let scenario = brief(groups_alone()).with(&node_pool("default", &requirements, ""));
        assert_snapshot!(scenario.report(&pod(UPLOADS)), @"
        deny[node-group-forbidden]: a pod with a claim is not allowed on the node group `spot`, but nothing
            keeps it off nodes of the pool `default`
        at spec
        help: add `{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}` to a required node
            affinity
        ");
    }

    #[test]
    fn with_no_member_known_other_labels_leave_it_open() {
        assert_snapshot!(groups_alone().report(&pod(&format!("{GENERAL}, {UPLOADS}"))), @"
        warn[node-group-forbidden]: a pod with a claim is not allowed on the node group `spot`, but nothing
            keeps it off the group's nodes, as far as can be told without knowing those nodes
        at spec
        help: add `{key: karpenter.sh/capacity-type, operator: NotIn, values: [spot]}` to a required node
            affinity
        ");
    }

    #[test]
    fn an_audit_finds_pods_that_are_there_already() {
        let scenario = in_groups().with(&pod("nodeName: gpu-1"));
        assert_snapshot!(scenario.audit_report("app"), @r#"
        deny[node-group-forbidden]: a pod that does not request `nvidia.com/gpu` is not allowed on the node
            group `gpu`, but 1 pod runs on gpu-1 today (app)
        at spec
        help: replace those pods. If it is deliberate, add to the policy's overrides: {reason: "...",
            expires: 2027-09-28, match: {namespaces: [shop], kinds: [Pod], names: [app]}, accept:
            {node-group-forbidden: ["gpu with pods that run today"]}}
        "#);
    }

    #[test]
    fn a_namespace_opens_up() {
        let scenario = brief(in_groups()).updating(&namespace(&[(SCHEDULER_SELECTOR, "pool=general")]));
        let tolerating = namespace(&[(DEFAULT_TOLERATIONS, r#"'[{"key": "team", "operator": "Exists"}]'"#)]);
        assert_snapshot!(scenario.report(&tolerating), @"
        deny[node-group-forbidden]: this change opens the node group `payments` (payments-1) to the
            namespace's pods, which `pool=general` keeps off
        at metadata.annotations[scheduler.alpha.kubernetes.io/node-selector]
        help: keep a selector that rules those nodes out. An administrator, who may patch nodes, can make
            this change if no workload would gain access by it
        deny[node-group-forbidden]: this change opens the node group `gpu` (gpu-1) to the namespace's pods,
            which `pool=general` keeps off
        at metadata.annotations[scheduler.alpha.kubernetes.io/node-selector]
        help: keep a selector that rules those nodes out. An administrator, who may patch nodes, can make
            this change if no workload would gain access by it
        deny[node-group-forbidden]: the default toleration `{key: team, operator: Exists}` opens the node
            group `payments` (payments-1) to the namespace's pods
        at metadata.annotations[scheduler.alpha.kubernetes.io/defaultTolerations]
        help: give the toleration only to the workloads that need it. An administrator, who may patch nodes,
            can make this change if no workload would gain access by it
        ");
    }
}
