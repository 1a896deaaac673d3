//! The scheduler reads neither the image nor `spec.os`, so only a selector or a taint keeps a pod with its own system.

use std::collections::BTreeMap;

use crate::admission::Context;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::Lookup;
use crate::model::{Kind, label};
use crate::policy::Action;
use crate::rules::NO_ROOM;
use crate::scheduler::AdmittedPod;
use crate::text::{listed, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "os-unpinned",
    summary: "the pod may land on nodes of another operating system",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: NO_ROOM,
    checks: &[Check::Pod(Needs::Scheduler, check)],
    page: include_str!("os_unpinned.md"),
};

fn check(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let declared = pod.spec.os.name.as_str();
    // A pod that lists several systems has an image for each.
    let has_chosen =
        || pod.constraints.always(|wanted| label::current(wanted.key) == label::OS && wanted.needs_label());
    if declared.is_empty() && (has_chosen() || !is_mixed(pod)) {
        return;
    }
    // A RuntimeClass is a usual way to select the system.
    let class = pod.spec.runtime_class_name.as_str();
    if !class.is_empty() && pod.facts.find(Kind::RuntimeClass, "", class) == Lookup::Unknown {
        return report.skip(Missing::of_kind(Kind::RuntimeClass, pod.facts));
    }
    let mut places = places_by_system(pod);
    let has_several = places.len() > 1;
    let own = if declared.is_empty() { "linux" } else { declared };
    places.remove(own);
    if places.is_empty() || (declared.is_empty() && !has_several) {
        return;
    }
    let others = listed(places.iter().map(|(system, place)| format!("{} ({place})", quoted(system))));
    let (path, problem) = if declared.is_empty() {
        (
            pod.path("nodeSelector"),
            format!("the nodes that it may use differ in `{}`: it can land on {others}", label::OS),
        )
    } else {
        (
            pod.path("os.name"),
            format!("it is for {}, but can land on {others}, whose kubelet will refuse it", quoted(own)),
        )
    };
    let offending_values: Vec<OffendingValue> =
        places.keys().map(|system| OffendingValue::label(label::OS, system)).collect();
    report.violation(offending_values, path, problem).hint(format!("add `{}: {own}` to its `nodeSelector`", label::OS));
}

/// Whether the nodes and the pools name more than one system between them.
fn is_mixed(pod: &AdmittedPod<'_>) -> bool {
    let of_pools = pod.facts.written_pools().values(label::OS, pod.facts);
    let mut systems = pod.nodes().label_values(label::OS).map(|(system, _)| system).chain(&of_pools.values);
    systems.next().is_some_and(|first| systems.any(|other| other != first))
}

/// For each system, some nodes or a pool of it that the pod may use.
fn places_by_system<'p>(pod: &'p AdmittedPod<'_>) -> BTreeMap<&'p str, String> {
    let nodes = pod.nodes();
    let mut places = BTreeMap::new();
    for offer in pod.pools_ever(pod.all_claims()).suitable() {
        if let Some([system]) = offer.pool.values(label::OS).as_deref() {
            places.insert(system.as_str(), pod.facts.describe_pool(offer.pool));
        }
    }
    for (system, members) in pod.facts.work.each(nodes.label_values(label::OS), Cost::BUILD) {
        let usable = members.clone().and(pod.nodes_after_volumes());
        if !usable.is_empty() {
            places.insert(system.as_str(), pod.facts.describe_nodes(&usable));
        }
    }
    places
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{Scenario, in_cluster, node, pod, terms};

    fn with_windows(spec: &str) -> Scenario {
        in_cluster().with(&node("win-1", "kubernetes.io/os: windows", spec))
    }

    #[test]
    fn an_untainted_windows_node() {
        assert_snapshot!(with_windows("").report(&pod("")), @"
        warn[os-unpinned]: the nodes that it may use differ in `kubernetes.io/os`: it can land on `windows`
            (win-1)
        at spec.nodeSelector
        help: add `kubernetes.io/os: linux` to its `nodeSelector`
        ");
    }

    #[test]
    fn the_scheduler_does_not_read_the_declared_system() {
        assert_snapshot!(with_windows("").report(&pod("os: {name: windows}")), @"
        warn[os-unpinned]: it is for `windows`, but can land on `linux` (edge-1, worker-1 and worker-2),
            whose kubelet will refuse it
        at spec.os.name
        help: add `kubernetes.io/os: windows` to its `nodeSelector`
        ");
    }

    #[test]
    fn a_pool_of_another_system() {
        let scenario = in_cluster().under("nodePools: [{name: win, labels: {kubernetes.io/os: windows}}]");
        scenario.only_finding(&pod("")).assert_says("`windows` (the pool `win`)");
    }

    #[rstest]
    #[case::one_system(in_cluster(), pod("os: {name: linux}"), "")]
    #[case::selected(with_windows(""), pod("nodeSelector: {kubernetes.io/os: linux}"), "")]
    #[case::kept_off_by_another_label(with_windows(""), pod("nodeSelector: {pool: general}"), "")]
    #[case::by_an_unknown_class(
        with_windows(""),
        pod("runtimeClassName: win, os: {name: windows}"),
        "skipped:Kind(RuntimeClass)"
    )]
    #[case::tainted(with_windows("taints: [{key: os, effect: NoSchedule}]"), pod(""), "")]
    #[case::for_both(
        with_windows(""),
        pod(&terms(&["{key: kubernetes.io/os, operator: In, values: [linux, windows]}"])),
        ""
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String, #[case] expected: &str) {
        assert_eq!(scenario.verdicts(&manifest), expected);
    }
}
