//! Prometheus metrics. Every label value is a constant or a rule's id, so the number of series is bounded.

use std::borrow::Cow;
use std::sync::atomic::Ordering;
use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};
use strum::VariantArray;

use super::State;
use super::admission::{Endpoint, ReviewOutcome};
use crate::admission::Mutated;
use crate::engine::Finding;
use crate::load::Summary;
use crate::model::Kind;
use crate::text::Str;

type MetricLabels<const N: usize> = [(&'static str, &'static str); N];
/// The same with a rule, whose id may come from a policy.
type RuleLabels<const N: usize> = [(&'static str, Cow<'static, str>); N];

pub(super) struct Metrics {
    registry: Registry,
    /// By route and outcome, looked up once, as every request touches them.
    requests: Vec<Vec<Counter>>,
    durations: Vec<Histogram>,
    decisions: Family<RuleLabels<3>, Counter>,
    would_deny: Family<RuleLabels<2>, Counter>,
    mutations: Family<MetricLabels<3>, Counter>,
    limited: Counter,
    reloads: Family<MetricLabels<2>, Counter>,
    reload_ok: Family<MetricLabels<1>, Gauge>,
    cache_objects: Family<MetricLabels<1>, Gauge>,
    cache_staleness: Family<MetricLabels<1>, Gauge>,
    cache_known: Family<MetricLabels<1>, Gauge>,
    cache_lists: Family<MetricLabels<1>, Counter>,
    certificate_expiry: Gauge,
    ready: Gauge,
}

pub(super) fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

fn flag(value: bool) -> &'static str {
    if value { "true" } else { "false" }
}

fn label_of(rule: &Str) -> Cow<'static, str> {
    rule.as_static_str().map_or_else(|| rule.to_string().into(), Cow::Borrowed)
}

impl Metrics {
    pub fn new() -> Self {
        let mut registry = Registry::with_prefix("berth");
        let requests: Family<MetricLabels<2>, Counter> =
            add(&mut registry, "requests", "Reviews, by route and outcome");
        let durations = Family::<MetricLabels<1>, Histogram>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(25e-6, 2.5, 14))
        });
        registry.register("request_duration_seconds", "Time from a review's headers to its answer", durations.clone());
        let requests_of = |route: &'static str| {
            let outcomes = ReviewOutcome::VARIANTS.iter();
            outcomes
                .map(|outcome| requests.get_or_create_owned(&[("route", route), ("outcome", outcome.into())]))
                .collect()
        };
        let routes = || Endpoint::VARIANTS.iter().map(<&'static str>::from);
        let metrics = Self {
            requests: routes().map(requests_of).collect(),
            durations: routes().map(|route| durations.get_or_create_owned(&[("route", route)])).collect(),
            decisions: add(&mut registry, "decisions", "Findings, by rule and action"),
            would_deny: add(&mut registry, "would_deny", "Findings that only maxAction kept from being denials"),
            mutations: add(&mut registry, "mutations", "Mutations that were applied or held back"),
            limited: add(&mut registry, "limited_reviews", "Reviews that reached a limit of work or size"),
            reloads: add(&mut registry, "reloads", "Changes of the policy or the certificate, by result"),
            reload_ok: add(
                &mut registry,
                "reload_ok",
                "0 while the latest policy or certificate is unusable, or the webhooks or the pins cannot be kept",
            ),
            cache_objects: add(&mut registry, "cache_objects", "Objects in the cache"),
            cache_staleness: add(
                &mut registry,
                "cache_staleness_seconds",
                "For how long a kind's watch has been broken",
            ),
            cache_known: add(&mut registry, "cache_known", "0 while a kind is not served or may not be listed"),
            cache_lists: add(&mut registry, "cache_lists", "Full listings of a kind, the first included"),
            certificate_expiry: add(
                &mut registry,
                "certificate_expiry_timestamp_seconds",
                "When the serving certificate expires",
            ),
            ready: add(&mut registry, "ready", "1 while /readyz answers 200"),
            registry,
        };
        for source in ["policy", "certificate", "webhooks", "pins"] {
            metrics.set_reload_ok(source, true);
            // A counter that appears with its first event would hide that event from `increase()`.
            for result in ["success", "failure"] {
                metrics.reloads.get_or_create(&[("source", source), ("result", result)]).inc_by(0);
            }
        }
        metrics
    }

    pub fn answered(&self, endpoint: Endpoint, outcome: ReviewOutcome, time: Duration) {
        self.requests[endpoint as usize][outcome as usize].inc();
        self.durations[endpoint as usize].observe(time.as_secs_f64());
    }

    pub fn decided(&self, findings: &[Finding], is_dry_run: bool) {
        for finding in findings {
            let (rule, action) = (label_of(&finding.rule.id), finding.action.name().into());
            let labels = [("rule", rule), ("action", action), ("dry_run", flag(is_dry_run).into())];
            self.decisions.get_or_create(&labels).inc();
            if finding.would_deny {
                self.would_deny(&finding.rule.id, is_dry_run);
            }
        }
    }

    pub fn would_deny(&self, rule: &Str, is_dry_run: bool) {
        self.would_deny.get_or_create(&[("rule", label_of(rule)), ("dry_run", flag(is_dry_run).into())]).inc();
    }

    pub fn mutated(&self, mutated: &Mutated, is_dry_run: bool) {
        for id in &mutated.ids {
            let labels = [("mutation", *id), ("held_back", flag(mutated.is_held_back)), ("dry_run", flag(is_dry_run))];
            self.mutations.get_or_create(&labels).inc();
        }
    }

    pub fn limited(&self) {
        self.limited.inc();
    }

    pub fn reloaded(&self, source: &'static str, is_ok: bool) {
        self.reloads.get_or_create(&[("source", source), ("result", if is_ok { "success" } else { "failure" })]).inc();
        self.set_reload_ok(source, is_ok);
    }

    pub fn set_reload_ok(&self, source: &'static str, is_ok: bool) {
        self.reload_ok.get_or_create(&[("source", source)]).set(is_ok.into());
    }

    pub fn is_reload_ok(&self, source: &'static str) -> bool {
        self.reload_ok.get_or_create(&[("source", source)]).get() == 1
    }

    /// Brings the gauges up to date, and gives the text of `/metrics`.
    pub fn encode(&self, state: &State) -> String {
        for kind in Kind::watched().map(|(kind, _)| kind).chain([Kind::Custom]) {
            let labels = [("kind", if kind == Kind::Custom { "Custom" } else { kind.name() })];
            let Summary { objects, lists, broken_since, is_known } = state.cache.summary(kind);
            // Rounded up, so that a broken watch is never 0.
            let staleness = broken_since.map_or(0, |since| since.elapsed().as_secs() as i64 + 1);
            self.cache_objects.get_or_create(&labels).set(objects as i64);
            self.cache_known.get_or_create(&labels).set(is_known.into());
            self.cache_staleness.get_or_create(&labels).set(staleness);
            self.cache_lists.get_or_create(&labels).inner().store(lists, Ordering::Relaxed);
        }
        self.certificate_expiry.set(state.certificate.expires());
        self.ready.set(state.obstacle().is_none().into());
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}
