//! The text of the monitor's `/metrics`. It is made anew after each pass, so a finding that is fixed vanishes.

use std::cmp::Reverse;
use std::sync::atomic::AtomicU64;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Settings;
use super::passes::{History, Pass};
use crate::analysis::standing::{NamespaceStanding, Standing};
use crate::policy::Action;
use crate::server::metrics::add;

/// No namespace can have this name.
const OTHER: &str = "(other)";

type Gauges<const N: usize> = Family<[(&'static str, String); N], Gauge>;

pub(super) fn encode(history: &History, settings: &Settings) -> String {
    let registry = &mut Registry::with_prefix("berth");
    let History { last_good, is_last_good, successes, failures } = history;
    set(registry, "monitor_last_pass_ok", "1 if the latest pass succeeded", usize::from(*is_last_good));
    let started = last_good.as_ref().map_or(0, |pass| pass.started.as_second());
    let help = "When the last good pass began; 0 before the first";
    add::<Gauge>(registry, "monitor_last_success_timestamp_seconds", help).set(started);
    set(registry, "monitor_interval_seconds", "The pause between two passes", settings.interval.as_secs() as usize);
    let passes: Family<[(&str, &str); 1], Counter> = add(registry, "monitor_passes", "Passes, by result");
    for (result, number) in [("success", successes), ("failure", failures)] {
        passes.get_or_create(&[("result", result)]).inc_by(*number);
    }
    // Before the first good pass there is no number at all, since zero would say that nothing is wrong.
    if let Some(pass) = last_good {
        add_pass(pass, registry);
        add_namespaces(&pass.standing, settings.max_series, registry);
    }
    let mut text = String::new();
    // Writing to a String cannot fail.
    let _ = prometheus_client::encoding::text::encode(&mut text, registry);
    text
}

fn set(registry: &mut Registry, name: &str, help: &str, number: usize) {
    add::<Gauge>(registry, name, help).set(number as i64);
}

fn add_pass(Pass { standing, forbidden, took, .. }: &Pass, registry: &mut Registry) {
    let help = "How long the last good pass took";
    add::<Gauge<f64, AtomicU64>>(registry, "monitor_pass_duration_seconds", help).set(took.as_secs_f64());
    set(registry, "monitor_objects", "Objects that were judged", standing.objects);
    let skipped: Gauges<1> = add(registry, "monitor_rule_skipped", "1 for a rule that lacked a fact for any object");
    for rule in &standing.skipped_rules {
        skipped.get_or_create(&[("rule", rule.to_string())]).set(1);
    }
    let unlisted: Gauges<1> = add(registry, "monitor_kind_forbidden", "1 for a kind that the role may not list");
    for kind in forbidden {
        unlisted.get_or_create(&[("kind", kind.name().into())]).set(1);
    }
    if let Some(nodes) = standing.blocked_drains {
        set(registry, "blocked_drains", "Nodes whose drain would be blocked", nodes);
    }
    if let Some(zones) = standing.zones {
        set(registry, "monitor_zones", "Zones whose loss was played; 0 in a cluster with only one", zones);
    }
}

fn add_namespaces(standing: &Standing, max_series: usize, registry: &mut Registry) {
    let (kept, folded) = split_at_limit(standing, max_series);
    set(registry, "monitor_folded_namespaces", "Namespaces that are counted together as (other)", folded.len());
    let mut others = NamespaceStanding::default();
    for (_, namespace) in folded {
        others.add(namespace);
    }
    let findings: Gauges<3> = add(registry, "findings", "Findings in the cluster, as `berth audit` has them");
    let blocking: Gauges<1> = add(registry, "drain_blocking_workloads", "Workloads that block the drain of a node");
    let down: Gauges<1> = add(registry, "zone_loss_down_workloads", "Workloads that the loss of one zone takes down");
    for (name, namespace) in kept.into_iter().chain([(OTHER, &others)]) {
        let label = || ("namespace", name.to_owned());
        for ((rule, action), number) in &namespace.findings {
            let labels = [label(), ("rule", rule.to_string()), ("action", action.name().into())];
            findings.get_or_create(&labels).set(*number as i64);
        }
        for (family, number) in [(&blocking, namespace.blocking_drains), (&down, namespace.down_with_a_zone)] {
            if number > 0 {
                family.get_or_create(&[label()]).set(number as i64);
            }
        }
    }
}

type Namespaces<'a> = Vec<(&'a str, &'a NamespaceStanding)>;

/// The namespaces that keep their own series, the worst first, and the rest.
fn split_at_limit(standing: &Standing, max_series: usize) -> (Namespaces<'_>, Namespaces<'_>) {
    let mut kept: Namespaces<'_> = standing.namespaces.iter().map(|(name, own)| (name.as_str(), own)).collect();
    kept.sort_by_cached_key(|(_, own)| {
        Reverse((own.count(Action::Deny), own.blocking_drains + own.down_with_a_zone, own.count(Action::Warn)))
    });
    let mut series = 0;
    let first_too_many = kept.iter().position(|(_, own)| {
        series += own.findings.len() + usize::from(own.blocking_drains > 0) + usize::from(own.down_with_a_zone > 0);
        series > max_series
    });
    let folded = kept.split_off(first_too_many.unwrap_or(kept.len()));
    (kept, folded)
}
