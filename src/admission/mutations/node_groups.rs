//! Steers a new pod onto the node groups that require it, and off those that it may not use.

use super::steering::Steering;
use super::{Change, Mutation};
use crate::admission::Role;
use crate::admission::context::Context;
use crate::admission::merge::merged;
use crate::facts::Facts;
use crate::model::{PodSource, PodSpec};
use crate::policy::{Applicant, GroupPolicy};
use crate::scheduler::{AdmittedPod, Landing, NodeGroup};
use crate::work::Cost;

pub const MUTATION: Mutation = Mutation {
    id: "node-groups",
    summary: "gives a new Pod the selector and tolerations of a group that requires it, and keeps it off groups that \
        it may not use and did not ask for",
    change: Change::Steer { change, prevents: &["node-group-forbidden", "node-group-required"] },
};

fn change(cx: &Context<'_>, source: PodSource<'_>) -> Option<PodSpec> {
    // A DaemonSet's pod is made for its node, and would only stay Pending.
    if cx.policy().groups.is_empty() || cx.role == Role::Daemon || !source.spec.node_name.is_empty() {
        return None;
    }
    let applicant = Applicant::Pod(cx.subject_of_new_pod(), Some(source.spec));
    let requiring = groups_where(cx, "node-group-required", |group| group.requires(&applicant) == Some(true));
    let barring = groups_where(cx, "node-group-forbidden", |group| group.allows(&applicant) == Some(false));
    if requiring.is_empty() && barring.is_empty() {
        return None;
    }
    let as_written = merged(cx, source);
    let mut steering = Steering::of(&as_written);
    for group in requiring {
        steer_onto(group, &mut steering, cx.facts);
    }
    // The tolerations that it has gained may open other groups.
    let open = groups_to_close(barring, &merged(cx, PodSource { spec: &steering.spec, ..source }), &as_written);
    for selector in open.iter().flat_map(|group| &group.selectors) {
        steering.keep_off(selector);
    }
    (steering.spec != *source.spec).then_some(steering.spec)
}

/// The groups that pass `test`, except those that an override of `rule` exempts the object from.
fn groups_where<'a>(cx: &Context<'a>, rule: &str, test: impl Fn(&GroupPolicy) -> bool) -> Vec<&'a NodeGroup> {
    if cx.effective.is_lifted_by_override(rule) {
        return Vec::new();
    }
    let passing = cx.policy().groups.iter().filter(|group| test(group)).map(|group| &group.nodes);
    passing.filter(|group| !cx.effective.accepted(rule).any(|accepted| accepted == group.name)).collect()
}

fn steer_onto<'p>(group: &'p NodeGroup, steering: &mut Steering<'p>, facts: Facts<'_>) {
    if !group.selectors.iter().all(|selector| steering.keep_on(selector)) {
        return;
    }
    let lasting = group.taints.iter().filter(|marker| marker.is_lasting(facts));
    for toleration in lasting.map(|marker| marker.to_toleration()) {
        if !facts.work.each(&steering.spec.tolerations, Cost::COMPARE).any(|own| own.covers(&toleration)) {
            steering.spec.tolerations.push(toleration);
        }
    }
}

/// Those of the groups that the pod could land on, although it does not ask for them.
fn groups_to_close<'g>(
    groups: Vec<&'g NodeGroup>,
    pod: &AdmittedPod<'_>,
    as_written: &AdmittedPod<'_>,
) -> Vec<&'g NodeGroup> {
    let landing = Landing::of(pod);
    let must_close = |group: &&NodeGroup| {
        let members = group.nodes(pod.nodes(), pod.facts.work);
        // Also count future nodes: today's members may be out of the pod's reach only by chance.
        let is_open =
            landing.on_known(group, &members).is_some() || (group.lets_in(pod).is_some() && landing.may_select(group));
        // Leave a pod that asks for the group, or it would have no node. `node-group-forbidden` reports it.
        let wants_it = || {
            !group.requests(as_written, &members).is_empty()
                || (group.is_all_left_to(as_written, &members) && group.is_all_left_to(pod, &members))
        };
        is_open && !wants_it()
    };
    groups.into_iter().filter(must_close).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use crate::engine::mutate;
    use crate::model::REQUIRED;
    use crate::testing::{
        BLANKET, GROUPS, Scenario, TEAM_SELECTOR, TEAM_TOLERATION, UPLOADS, expression, in_groups, of_payments,
        owned_by, pod, pod_with, terms, workload,
    };

    const CAPACITY: &str = "karpenter.sh/capacity-type";

    fn steering(policy: &str) -> Scenario {
        in_groups().under(&format!("mutations: {{node-groups: true}}, {policy}"))
    }

    fn overriding(fields: &str) -> Scenario {
        steering(&format!("{GROUPS}, overrides: [{{reason: r, match: {{}}, {fields}}}]"))
    }

    /// The expressions of each required term.
    fn required(patched: &Value) -> Value {
        let terms = patched["spec"]["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"].as_array().unwrap();
        terms.iter().map(|term| term["matchExpressions"].clone()).collect()
    }

    fn not_in(key: &str, values: &[&str]) -> Value {
        json!({"key": key, "operator": "NotIn", "values": values})
    }

    #[test]
    fn a_required_group_gives_its_selector_and_tolerations() {
        let spec = steering(GROUPS).patched(&of_payments(&pod("")))["spec"].take();
        assert_eq!(spec["nodeSelector"], json!({"team": "payments"}));
        let toleration = json!({"key": "team", "value": "payments", "effect": "NoSchedule"});
        assert_eq!(spec["tolerations"], json!([toleration]));
    }

    #[test]
    fn each_term_that_reaches_a_forbidden_group_is_narrowed() {
        let either = terms(&[&expression(CAPACITY, "In", "on-demand"), &expression("pool", "In", "general")]);
        let required = required(&steering(GROUPS).patched(&pod(&format!("{UPLOADS}, {either}"))));
        assert_eq!(required[0].as_array().unwrap().len(), 1);
        assert_eq!(required[1][1], not_in(CAPACITY, &["spot"]));
    }

    #[test]
    fn groups_that_differ_in_one_value_share_an_expression() {
        let groups = "nodeGroups: [{name: a, selector: pool=pay, allow: []}, {name: b, selector: pool=gpu, allow: []}]";
        assert_eq!(required(&steering(groups).patched(&pod(BLANKET))), json!([[not_in("pool", &["pay", "gpu"])]]));
    }

    #[test]
    fn a_node_may_miss_a_group_by_any_of_its_labels() {
        let patched = steering("nodeGroups: [{name: g, selector: 'a=1,b=2', allow: []}]").patched(&pod(""));
        assert_eq!(required(&patched), json!([[not_in("a", &["1"])], [not_in("b", &["2"])]]));
    }

    #[rstest]
    #[case::kept_off_by_taints(steering(GROUPS), pod(""))]
    #[case::at_home_already(steering(GROUPS), of_payments(&pod(&format!("{TEAM_SELECTOR}, {TEAM_TOLERATION}"))))]
    #[case::a_daemon(
        steering(GROUPS).at_webhook().by("system:kube-controller-manager"),
        pod_with(&format!("name: p, {}", owned_by("DaemonSet", "d")), BLANKET)
    )]
    #[case::a_named_node(steering(GROUPS), pod(&format!("{UPLOADS}, nodeName: general-1")))]
    #[case::a_lifted_rule(overriding("rules: {node-group-forbidden: audit}"), pod(UPLOADS))]
    #[case::an_accepted_group(overriding("accept: {node-group-forbidden: [spot]}"), pod(UPLOADS))]
    fn leaves_alone(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.run(&manifest, mutate).patch.0, []);
    }

    #[rstest]
    #[case::by_its_label(pod(&format!("{UPLOADS}, nodeSelector: {{{CAPACITY}: spot}}")), "deny:node-group-forbidden")]
    #[case::by_another(pod(&format!("nodeSelector: {{pool: pay}}, {TEAM_TOLERATION}")), "deny:node-group-forbidden")]
    #[case::to_leave(
        of_payments(&pod(&terms(&[&expression("team", "NotIn", "payments")]))),
        "deny:node-group-required"
    )]
    fn a_pod_that_asks_is_denied_and_not_stranded(#[case] manifest: String, #[case] expected: &str) {
        assert_eq!(steering(GROUPS).run(&manifest, mutate).patch.0, []);
        assert_eq!(steering(GROUPS).verdicts(&manifest), expected);
    }

    #[test]
    fn an_entry_for_a_user_steers_their_pods_but_not_their_templates() {
        let groups = "nodeGroups: [{name: g, selector: pool=pay, taints: [team], require: [{users: [dev]}]}]";
        let scenario = steering(groups).by("dev");
        assert_eq!(scenario.verdicts(&pod("")), "");
        assert_eq!(scenario.verdicts(&workload("Deployment", "", "")), "deny:node-group-required");
    }
}
