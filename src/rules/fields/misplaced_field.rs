//! Reports the stray keys that `model::stray` finds in a document.

use crate::check::{Check, OffendingValue, Reporter, Rule, Topic};
use crate::model::{ParseIssues, Slip, StrayKey};
use crate::policy::Action;
use crate::text::{is_typo_of, listed, quoted};

pub(super) const RULE: Rule = Rule {
    id: "misplaced-field",
    summary: "a placement field is misspelled, or stands where Kubernetes drops it",
    topic: Topic::Mistake,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Document(check)],
    page: include_str!("misplaced_field.md"),
};

fn check(issues: &ParseIssues, report: &mut Reporter<'_>) {
    for strays in issues.stray_keys.chunk_by(have_one_cause) {
        let Some((stray, others)) = strays.split_first() else { continue };
        let keys: Vec<OffendingValue> = strays.iter().map(|stray| OffendingValue::Key(stray.key.clone())).collect();
        let violation = report.violation(keys, stray.path.clone(), message(stray));
        violation.hint(hint(stray));
        if let Some(neighbour) = &stray.empty_neighbour {
            violation.related(neighbour.clone(), "nothing is indented under this");
        }
        if !others.is_empty() {
            violation
                .notes
                .push(format!("the same goes for {}", listed(others.iter().map(|other| quoted(&other.key)))));
        }
    }
}

/// A whole map in the wrong place is one mistake, however many keys it has. Each typo is one of its own.
fn have_one_cause(one: &StrayKey, next: &StrayKey) -> bool {
    let is_foreign = |stray: &StrayKey| match &stray.slip {
        Slip::Unknown { fields } => !fields.iter().any(|field| is_typo_of(&stray.key, field)),
        Slip::NotIndented { .. } => true,
        Slip::Misspelled { .. } | Slip::Misplaced { .. } | Slip::OutsideValues { .. } => false,
    };
    one.parent == next.parent && one.empty_neighbour == next.empty_neighbour && is_foreign(one) && is_foreign(next)
}

fn message(stray: &StrayKey) -> String {
    let key = quoted(&stray.key);
    match &stray.slip {
        Slip::Misspelled { .. } => format!("{key} is not a field, so Kubernetes ignores it"),
        Slip::NotIndented { under } => format!("`{under}` is empty, and {key} is beside it instead of under it"),
        Slip::OutsideValues { .. } => format!("{key} is outside the release's values, so the chart never gets it"),
        _ if stray.parent.steps().is_empty() => {
            format!("{key} is not a top-level field, so Kubernetes ignores it")
        }
        _ => format!("{key} is not a field of {}, so Kubernetes ignores it", quoted(&stray.parent)),
    }
}

fn hint(stray: &StrayKey) -> String {
    match &stray.slip {
        Slip::Misspelled { meant } => format!("write `{meant}`"),
        Slip::Misplaced { home, spec: Some(spec) } => format!("move it to `{spec}.{home}`"),
        Slip::Misplaced { home, spec: None } => format!("move it to `spec.{home}` of the pod template"),
        Slip::NotIndented { under } => format!("indent {} under `{under}`", quoted(&stray.key)),
        Slip::OutsideValues { values } => format!("move it under `{values}`"),
        Slip::Unknown { fields } => match fields.iter().find(|field| is_typo_of(&stray.key, field)) {
            Some(meant) => format!("write `{meant}`"),
            None => format!("the fields here are {}", listed(fields.iter().map(quoted))),
        },
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, alone, pod, pod_with, workload};

    const FLEET: &str = "{apiVersion: example.com/v1, kind: Fleet,
        spec: {nodeSelector: {a: b}, ships: [{template: {spec: {nodeSelectors: {}}}}]}}";
    const FLEET_KIND: &str =
        "workloadKinds: [{group: example.com, kind: Fleet, podTemplates: ['spec.ships[].template']}]";

    #[rstest]
    #[case::lower_case("nodeselector: {a: b}", "nodeselector", "write `nodeSelector`")]
    #[case::singular("toleration: []", "toleration", "write `tolerations`")]
    #[case::typo("afinity: {}", "afinity", "write `affinity`")]
    #[case::too_high("nodeAffinity: {}", "nodeAffinity", "move it to `spec.affinity.nodeAffinity`")]
    #[case::too_low("affinity: {nodeSelector: {a: b}}", "affinity.nodeSelector", "move it to `spec.nodeSelector`")]
    #[case::port_on_container("containers: [{hostPort: 80}]", "containers[0].hostPort", "ports[].hostPort")]
    #[case::port_typo("containers: [{ports: [{hostport: 80}]}]", "containers[0].ports[0].hostport", "write `hostPort`")]
    #[case::pod_terms_too_high("podAntiAffinity: {}", "podAntiAffinity", "move it to `spec.affinity.podAntiAffinity`")]
    #[case::spread_in_affinity(
        "affinity: {topologySpreadConstraints: []}",
        "affinity.topologySpreadConstraints",
        "move it"
    )]
    #[case::class_typo("priorityClassname: high", "priorityClassname", "write `priorityClassName`")]
    #[case::class_on_container("containers: [{runtimeClassName: a}]", "containers[0].runtimeClassName", "move it")]
    #[case::scheduler_typo("schedularName: a", "schedularName", "write `schedulerName`")]
    #[case::node_name_typo("nodename: a", "nodename", "write `nodeName`")]
    #[case::network_too_low(
        "securityContext: {hostNetwork: true}",
        "securityContext.hostNetwork",
        "`spec.hostNetwork`"
    )]
    #[case::typo_inside("tolerations: [{key: a, efect: NoSchedule}]", "tolerations[0].efect", "write `effect`")]
    #[case::unknown_inside(
        "tolerations: [{key: a, colour: red}]",
        "tolerations[0].colour",
        "the fields here are `key`"
    )]
    fn says_where_it_belongs(#[case] fields: &str, #[case] field: &str, #[case] words: &str) {
        let finding = alone().only_finding(&pod(fields));
        assert_eq!(finding.verdict, "deny:misplaced-field");
        assert_eq!(finding.field, format!("spec.{field}"));
        finding.assert_says(words);
    }

    #[test]
    fn a_label_that_is_not_indented() {
        assert_snapshot!(alone().report(&pod("nodeSelector: , disk: ssd")), @"
        deny[misplaced-field]: `nodeSelector` is empty, and `disk` is beside it instead of under it
        at spec.disk
        at spec.nodeSelector nothing is indented under this
        help: indent `disk` under `nodeSelector`
        ");
    }

    #[test]
    fn on_the_workload_instead_of_its_template() {
        assert_snapshot!(alone().report(&workload("Deployment", "nodeSelector: {a: b}", "")), @"
        deny[misplaced-field]: `nodeSelector` is not a field of `spec`, so Kubernetes ignores it
        at spec.nodeSelector
        help: move it to `spec.template.spec.nodeSelector`
        ");
    }

    #[test]
    fn what_is_inside_a_misplaced_field_is_not_reported_again() {
        let manifest = workload("Deployment", "affinity: {podAntiAffinity: {}}", "");
        assert_eq!(alone().only_finding(&manifest).field, "spec.affinity");
    }

    #[test]
    fn a_foreign_map_is_one_mistake() {
        assert_snapshot!(alone().report(&pod("affinity: {Chart: a, Files: b, Release: c}")), @"
        deny[misplaced-field]: `Chart` is not a field of `spec.affinity`, so Kubernetes ignores it
        at spec.affinity.Chart
        note: the same goes for `Files` and `Release`
        help: the fields here are `nodeAffinity`, `podAffinity` and `podAntiAffinity`
        ");
    }

    #[test]
    fn among_the_labels() {
        assert_snapshot!(alone().report(&pod_with("name: p, labels: {nodeSelector: {a: b}}", "")), @"
        deny[misplaced-field]: `nodeSelector` is not a field of `metadata.labels`, so Kubernetes ignores it
        at metadata.labels[nodeSelector]
        help: move it to `spec.nodeSelector`
        ");
    }

    #[test]
    fn a_typo_in_a_long_field_name() {
        let manifest = pod("affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecutio: {}}}");
        assert_snapshot!(alone().report(&manifest), @"
        deny[misplaced-field]: `requiredDuringSchedulingIgnoredDuringExecutio` is not a field of
            `spec.affinity.nodeAffinity`, so Kubernetes ignores it
        at spec.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecutio
        help: write `requiredDuringSchedulingIgnoredDuringExecution`
        ");
    }

    #[test]
    fn of_a_custom_kind_only_the_templates_count() {
        assert_snapshot!(alone().under(FLEET_KIND).report(FLEET), @"
        deny[misplaced-field]: `nodeSelectors` is not a field, so Kubernetes ignores it
        at spec.ships[0].template.spec.nodeSelectors
        help: write `nodeSelector`
        ");
    }

    #[rstest]
    #[case::real_lookalikes(alone(), pod("hostPID: true, hostPid: true, volumes: [{hostPath: {path: /}}]"))]
    #[case::empty_before_a_real_field(alone(), pod("nodeSelector: , affinity: {podAffinity: {}}"))]
    #[case::keys_that_users_choose(alone(), pod_with("labels: {affinity: x}, annotations: {tolerations: x}", ""))]
    #[case::field_managers(alone(), pod_with("managedFields: [{fieldsV1: {'f:spec': {'f:schedulerName': {}}}}]", ""))]
    #[case::an_undeclared_kind(alone(), FLEET.into())]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
