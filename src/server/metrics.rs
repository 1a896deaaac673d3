//! Prometheus metrics. Every label value is a constant of this program, so the number of series is bounded.

use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use super::State;
use crate::engine::{Finding, Mutated};
use crate::model::STORED_KINDS;

type Labels<const N: usize> = [(&'static str, &'static str); N];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Endpoint {
    Validate,
    Mutate,
}

#[derive(Clone, Copy)]
pub(super) enum ReviewOutcome {
    Allowed,
    Denied,
    Patched,
    /// The request was at fault (4xx).
    Refused,
    /// Berth could not decide (503).
    Unavailable,
}

const ROUTES: [&str; 2] = ["validate", "mutate"];
const OUTCOMES: [&str; 5] = ["allowed", "denied", "patched", "refused", "unavailable"];

pub(super) struct Metrics {
    registry: Registry,
    /// By route and outcome, looked up once, as every request touches them.
    requests: [[Counter; 5]; 2],
    durations: [Histogram; 2],
    decisions: Family<Labels<3>, Counter>,
    mutations: Family<Labels<3>, Counter>,
    reloads: Family<Labels<2>, Counter>,
    reload_ok: Family<Labels<1>, Gauge>,
    cache_objects: Family<Labels<1>, Gauge>,
    cache_staleness: Family<Labels<1>, Gauge>,
    cache_lists: Family<Labels<1>, Counter>,
    certificate_expiry: Gauge,
    ready: Gauge,
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("berth");
        let requests: Family<Labels<2>, Counter> = add(&mut registry, "requests", "Reviews, by route and outcome");
        let durations = Family::<Labels<1>, Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(25e-6, 2.5, 14))
        });
        registry.register("request_duration_seconds", "Time from a review's headers to its answer", durations.clone());
        let metrics = Self {
            requests: ROUTES.map(|route| {
                OUTCOMES.map(|outcome| requests.get_or_create_owned(&[("route", route), ("outcome", outcome)]))
            }),
            durations: ROUTES.map(|route| durations.get_or_create_owned(&[("route", route)])),
            decisions: add(&mut registry, "decisions", "Findings, by rule and action"),
            mutations: add(&mut registry, "mutations", "Mutations that were applied or held back"),
            reloads: add(&mut registry, "reloads", "Changes of the policy or the certificate, by result"),
            reload_ok: add(&mut registry, "reload_ok", "0 while the latest policy or certificate is unusable"),
            cache_objects: add(&mut registry, "cache_objects", "Objects in the cache"),
            cache_staleness: add(
                &mut registry,
                "cache_staleness_seconds",
                "For how long a kind's watch has been broken",
            ),
            cache_lists: add(&mut registry, "cache_lists", "Full listings of a kind, the first included"),
            certificate_expiry: add(
                &mut registry,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
            ),
            ready: add(&mut registry, "ready", "1 while /readyz answers 200"),
            registry,
        };
        for source in ["policy", "certificate"] {
            metrics.set_reload_ok(source, true);
            ["success", "failure"]
                .into_iter()
                .for_each(|result| drop(metrics.reloads.get_or_create(&[("source", source), ("result", result)])));
        }
        metrics
    }

    pub fn answered(&self, route: Endpoint, outcome: ReviewOutcome, time: Duration) {
        self.requests[route as usize][outcome as usize].inc();
        self.durations[route as usize].observe(time.as_secs_f64());
    }

    pub fn decided(&self, findings: &[Finding], is_dry_run: bool) {
        for finding in findings {
            self.decisions
                .get_or_create(&[
                    ("rule", finding.rule.id),
                    ("action", finding.action.name()),
                    ("dry_run", flag(is_dry_run)),
                ])
                .inc();
        }
    }

    pub fn mutated(&self, mutated: &Mutated, is_dry_run: bool) {
        for id in &mutated.ids {
            self.mutations
                .get_or_create(&[
                    ("mutation", id),
                    ("held_back", flag(mutated.is_held_back)),
                    ("dry_run", flag(is_dry_run)),
                ])
                .inc();
        }
    }

    pub fn reloaded(&self, source: &'static str, is_ok: bool) {
        self.reloads.get_or_create(&[("source", source), ("result", if is_ok { "success" } else { "failure" })]).inc();
        self.set_reload_ok(source, is_ok);
    }

    pub fn set_reload_ok(&self, source: &'static str, is_ok: bool) {
        self.reload_ok.get_or_create(&[("source", source)]).set(is_ok.into());
    }

    pub fn encode(&self, state: &State) -> String {
        let health = state.cache.health();
        for served in STORED_KINDS {
            let (kind, health) = ([("kind", served.name)], health.get(&served.kind).cloned().unwrap_or_default());
            let objects = state.cache.read().count(served.kind);
            self.cache_objects.get_or_create(&kind).set(objects as i64);
            self.cache_staleness
                .get_or_create(&kind)
                .set(health.broken.map_or(0, |(since, _)| since.elapsed().as_secs() as i64 + 1));
            self.cache_lists.get_or_create(&kind).inner().store(health.lists, std::sync::atomic::Ordering::Relaxed);
        }
        self.certificate_expiry.set(state.certificate.expires());
        self.ready.set(state.obstacle().is_none().into());
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
