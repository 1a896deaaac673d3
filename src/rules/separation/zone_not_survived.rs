//! Replicas outlive the loss of a zone only if something puts them into several.

use std::collections::BTreeSet;

use crate::admission::Context;
use crate::admission::mutations::pod_defaults::defaults_for;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::Requirement;
use crate::model::label;
use crate::policy::Action;
use crate::rules::NO_NODE;
use crate::rules::shared::spread_keys;
use crate::scheduler::AdmittedPod;
use crate::syntax::FlowYaml;
use crate::text::{count, quoted};

pub(super) const RULE: Rule = Rule {
    id: "zone-not-survived",
    summary: "nothing spreads a workload's replicas over zones, or it may use only one",
    topic: Topic::Prediction,
    default: Action::Ignore,
    for_daemonsets: None,
    follows: NO_NODE,
    checks: &[Check::Pod(Needs::WholeObject, check)],
    page: include_str!("zone_not_survived.md"),
};

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some(replicas) = report.replicas_of(pod).filter(|replicas| replicas.most >= 2) else { return };
    let today = only_zone_today(cx);
    let running = today.map(|zone| format!("; all its pods run in {} today", quoted(zone))).unwrap_or_default();
    if let Some(zone) = only_usable_zone(pod) {
        let named = pod.constraints.hard_requirements().find(|wanted| is_zone(wanted.key));
        let path = named.map_or_else(|| pod.spec_path(), |wanted| pod.requirement_path(wanted));
        let is_shown = named.is_some_and(|wanted| wanted.wanted_values() == [zone]) || cx.facts.shows_cluster();
        let place = if is_shown { format!("`{}={zone}`", label::ZONE) } else { "one zone".into() };
        let message = format!("its {} can run only in {place}", replicas.describe_most());
        report
            .violation(OffendingValue::label(label::ZONE, zone), path, message)
            .hint("let it use nodes, and volumes, in a second zone");
    } else if !spread_keys(cx, pod).into_iter().any(is_zone) {
        if defaults_for(cx, pod.written_labels, pod.spec).spread_over.is_in_doubt {
            return report.skip(Missing::Namespace);
        }
        let message = format!("nothing spreads its {} over `{}`{running}", replicas.describe_most(), label::ZONE);
        report.violation(OffendingValue::Key(label::ZONE.into()), pod.spec_path(), message).hint(advise_spreading(pod));
    } else if let Some(zone) = today {
        let pods = count(cx.provenance.pods().bound.len(), "pod");
        let message = format!("its {pods} all run in `{}={zone}` today, although it asks for a spread", label::ZONE);
        report
            .violation(OffendingValue::Object, pod.spec_path(), message)
            .hint("restart it while another zone has room, or set `whenUnsatisfiable: DoNotSchedule`");
    }
}

fn is_zone(key: &str) -> bool {
    label::canonical(key) == label::ZONE
}

/// The one zone that its selectors name, or that its nodes and pools are in.
fn only_usable_zone<'p>(pod: &'p AdmittedPod<'_>) -> Option<&'p str> {
    let names_one = |wanted: &Requirement<'_>| is_zone(wanted.key) && wanted.wanted_values().len() == 1;
    let mut zones: BTreeSet<&str> = BTreeSet::new();
    if pod.constraints.always(names_one) {
        let naming = pod.constraints.hard_requirements().filter(|wanted| names_one(wanted));
        zones.extend(naming.flat_map(Requirement::wanted_values).map(|zone| zone.as_str()));
    } else if let Some(nodes) = pod.facts.known_nodes() {
        // A node without the label may be anywhere.
        if !pod.nodes_after_volumes().is_within(nodes.with_key(label::ZONE)) {
            return None;
        }
        zones.extend(nodes.values_on(label::ZONE, pod.nodes_after_volumes(), 1, pod.facts.work));
        let mut offers = pod.pools_ever(pod.all_claims()).growing();
        while zones.len() < 2
            && let Some(offer) = offers.next()
        {
            zones.extend(offer.domains(label::ZONE)?.into_iter().map(|zone| zone.as_str()));
        }
    }
    if zones.len() == 1 { zones.pop_first() } else { None }
}

/// The zone in which an audit finds all of several pods.
fn only_zone_today<'a>(cx: &Context<'a>) -> Option<&'a str> {
    let nodes = &cx.facts.cluster.nodes;
    let [first, others @ ..] = cx.provenance.pods().bound else { return None };
    let zone = nodes.get(first.node)?.label(label::ZONE)?;
    let in_zone = nodes.with_label(label::ZONE, zone);
    (!others.is_empty() && others.iter().all(|other| in_zone.contains(other.node))).then_some(zone)
}

fn advise_spreading(pod: &AdmittedPod<'_>) -> String {
    let selector = match pod.written_labels.iter().len() {
        1..=4 => FlowYaml::of(pod.written_labels).to_string(),
        _ => "{...}".into(),
    };
    format!(
        "add `{{maxSkew: 1, topologyKey: {}, whenUnsatisfiable: ScheduleAnyway, labelSelector: {{matchLabels: \
         {selector}}}}}` to `topologySpreadConstraints`",
        label::ZONE
    )
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::model::PREFERRED;
    use crate::testing::{Scenario, alone, autoscaler, node, node_pool, running_set, spread, workload};

    const ZONE: &str = "topology.kubernetes.io/zone";

    fn switched_on() -> Scenario {
        alone().under("rules: {zone-not-survived: warn}")
    }

    fn in_zones(zones: &[&str]) -> Scenario {
        zones.iter().fold(switched_on(), |scenario, zone| scenario.with(&node(zone, &format!("{ZONE}: {zone}"), "")))
    }

    fn spread_over(key: &str) -> String {
        spread(&format!("topologyKey: {key}")).replace("DoNotSchedule", "ScheduleAnyway")
    }

    fn three(fields: &str) -> String {
        workload("Deployment", "replicas: 3", fields)
    }

    #[test]
    fn with_nothing_that_spreads_it() {
        assert_snapshot!(switched_on().report(&three("")), @"
        warn[zone-not-survived]: nothing spreads its 3 replicas over `topology.kubernetes.io/zone`
        at spec.template.spec
        help: add `{maxSkew: 1, topologyKey: topology.kubernetes.io/zone, whenUnsatisfiable: ScheduleAnyway,
            labelSelector: {matchLabels: {app: app}}}` to `topologySpreadConstraints`
        ");
    }

    #[test]
    fn spread_but_held_to_one_zone() {
        let held = format!("{}, nodeSelector: {{{ZONE}: a}}", spread_over(ZONE));
        assert_snapshot!(switched_on().report(&three(&held)), @"
        warn[zone-not-survived]: its 3 replicas can run only in `topology.kubernetes.io/zone=a`
        at spec.template.spec.nodeSelector[topology.kubernetes.io/zone]
        help: let it use nodes, and volumes, in a second zone
        ");
    }

    #[test]
    fn an_audit_sees_where_the_pods_are() {
        let audit =
            |nodes| in_zones(&["a", "b"]).with(&running_set("app", "", &spread_over(ZONE), nodes)).audit_report("app");
        assert_eq!(audit(&["a", "b"]), "");
        assert_snapshot!(audit(&["a", "a"]), @"
        warn[zone-not-survived]: its 2 pods all run in `topology.kubernetes.io/zone=a` today, although it
            asks for a spread
        at spec.template.spec
        help: restart it while another zone has room, or set `whenUnsatisfiable: DoNotSchedule`
        ");
    }

    #[rstest]
    #[case::over_hosts_only(switched_on(), three(&spread_over("kubernetes.io/hostname")))]
    #[case::of_other_pods(switched_on(), three(&spread_over(ZONE).replace("app: app", "app: other")))]
    #[case::its_nodes_share_a_zone(in_zones(&["a"]), three(&spread_over(ZONE)))]
    #[case::an_autoscaler_may_add_replicas(switched_on().with(&autoscaler(1, 4)), workload("Deployment", "", ""))]
    fn fires(#[case] scenario: Scenario, #[case] manifest: String) {
        assert!(scenario.verdicts(&manifest).ends_with("warn:zone-not-survived"));
    }

    #[rstest]
    #[case::by_default(alone(), three(""))]
    #[case::one_replica(switched_on(), workload("Deployment", "", ""))]
    #[case::a_daemonset(switched_on(), workload("DaemonSet", "", ""))]
    #[case::a_soft_spread(in_zones(&["a", "b"]), three(&spread_over(ZONE)))]
    #[case::a_pool_has_more_zones(in_zones(&["a"]).with(&node_pool("p", "", "")), three(&spread_over(ZONE)))]
    #[case::a_soft_anti_affinity(switched_on(), three(&format!(
        "affinity: {{podAntiAffinity: {{{PREFERRED}: [{{weight: 1,
            podAffinityTerm: {{topologyKey: {ZONE}, labelSelector: {{matchLabels: {{app: app}}}}}}}}]}}}}"
    )))]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
