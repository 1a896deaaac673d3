//! The loop that reads and repairs the two webhook configurations.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use anyhow::Context;
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use kube::api::{ListParams, PatchParams};
use serde_json::{Value, json};

use super::selector_guard::{SWITCH, Situation, Wish};
use super::stored::Webhook;
use super::{Configuration, Configurations};
use crate::index::{Cluster, PodRef};
use crate::load::Api;
use crate::model::{LabelSelector, Labels, Phase};
use crate::server::upkeep::{Health, SHORT_PAUSE, has_lost_a_race, in_time, until_synced};
use crate::server::{Endpoint, Settings, State};
use crate::work::Work;

const INTERVAL: Duration = Duration::from_secs(5);
const ROUND_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a secret path lasts with `failurePolicy: Fail`: normally, and after a failed call, which may leak it.
const SECRET_LIFETIME: Duration = Duration::from_secs(300);
const SECRET_LIFETIME_AFTER_FAILURE: Duration = Duration::from_secs(10);
/// The label of replicas that run with `--manage-webhooks`. Replicas without it serve only the plain paths.
const MANAGING_LABEL: &str = "berth/manages-webhooks";

pub struct Keeper {
    validating: kube::Api<ValidatingWebhookConfiguration>,
    mutating: kube::Api<MutatingWebhookConfiguration>,
    name: String,
    namespace: String,
    service: String,
    /// The secret paths that the configurations had in the last round, and since when. `None` before the first.
    secrets: Option<(Vec<String>, Instant)>,
    /// The plain paths that users' own configurations send to Berth.
    foreign_paths: Vec<String>,
    wish: Option<Wish>,
}

/// Berth's pods, as the cache has them.
struct Replicas {
    running: usize,
    has_older: bool,
}

impl Replicas {
    fn of(cluster: &Cluster, namespace: &str) -> Self {
        let match_labels = Labels::from_iter([("app.kubernetes.io/name".into(), "berth".into())]);
        let selector = LabelSelector { match_labels, ..LabelSelector::default() };
        let may_be_called = |pod: &PodRef<'_>| pod.is_ready() || (pod.phase() == Phase::Running && pod.is_running());
        let pods: Vec<_> = cluster.pods.matching(namespace, &selector, Work::UNLIMITED).filter(may_be_called).collect();
        Self { running: pods.len(), has_older: pods.iter().any(|pod| !pod.labels().contains(MANAGING_LABEL)) }
    }
}

impl Keeper {
    pub fn new(settings: &Settings, api: &Api) -> Self {
        Self {
            validating: kube::Api::all(api.client.clone()),
            mutating: kube::Api::all(api.client.clone()),
            name: settings.webhook_configuration.clone(),
            namespace: settings.namespace.clone(),
            service: settings.service.clone(),
            secrets: None,
            foreign_paths: Vec::new(),
            wish: None,
        }
    }

    /// Never returns, unless the webhooks are not managed.
    pub async fn run(mut self, state: Arc<State>) {
        let Some(shared) = &state.configurations else { return };
        until_synced(&state).await;
        let mut health = Health::new("webhooks");
        loop {
            let started = Instant::now();
            let result = in_time(ROUND_TIMEOUT, self.round(shared, &state)).await;
            if result.as_ref().is_err_and(has_lost_a_race) {
                tokio::time::sleep(SHORT_PAUSE / 10).await;
                continue;
            }
            shared.read_at.send_replace(started);
            health.note(result, &state);
            // Any caller can wake this loop, so pause to avoid flooding the API server.
            tokio::time::sleep(SHORT_PAUSE).await;
            let _ = tokio::time::timeout(INTERVAL, shared.wake.notified()).await;
        }
    }

    async fn round(&mut self, shared: &Configurations, state: &State) -> anyhow::Result<()> {
        // A configuration that is not there was deleted to switch Berth off.
        let validating = self.validating.get_opt(&self.name).await.context("cannot read the validating webhooks")?;
        let mutating = self.mutating.get_opt(&self.name).await.context("cannot read the mutating webhooks")?;
        let mut validating = validating.map(Configuration::from);
        let mut mutating = mutating.map(Configuration::from);

        let repaired = self.repair(&mut validating, &mut mutating, shared, state).await;
        if repaired.as_ref().is_err_and(has_lost_a_race) {
            return repaired;
        }
        let own: Vec<&Webhook> = validating.iter().chain(&mutating).flat_map(|found| &found.webhooks).collect();
        let mut looked = Ok(());
        if shared.has_plain_call.swap(false, Ordering::Relaxed) || !self.foreign_paths.is_empty() {
            looked = self.look_for_foreign_paths(&own).await;
        }
        let mut in_use: Vec<String> = own.iter().filter_map(|hook| path_of(hook)).collect();
        if self.secrets.as_ref().is_none_or(|(known, _)| *known != in_use) {
            self.secrets = Some((in_use.clone(), Instant::now()));
        }
        in_use.extend(self.foreign_paths.iter().cloned());
        let open = shared.open.load_full().unwrap_or_default().after(in_use, Instant::now());
        shared.open.store(Some(Arc::new(open)));
        repaired.and(looked)
    }

    /// Patches both configurations, and updates the arguments with the results.
    async fn repair(
        &mut self,
        validating: &mut Option<Configuration>,
        mutating: &mut Option<Configuration>,
        shared: &Configurations,
        state: &State,
    ) -> anyhow::Result<()> {
        let replicas = Replicas::of(&state.cache.read(), &self.namespace);
        let fails_closed =
            validating.iter().chain(&*mutating).flat_map(|found| &found.webhooks).any(|hook| hook.fails_closed);
        let renews = self.are_secrets_due(fails_closed, shared);
        let wish = Wish::of(&state.policy.load());
        let params = PatchParams::default();
        if let Some(found) = mutating {
            let situation = Situation {
                switch: found.annotation(SWITCH),
                others_may_differ: replicas.running > 1 && self.wish.as_ref().is_some_and(|before| *before != wish),
                has_older_replica: replicas.has_older,
                is_reached: shared.is_reached.load(Ordering::Relaxed),
                now: Timestamp::now(),
            };
            let paths = self.path_changes(found, Endpoint::Mutate, &replicas, renews)?;
            if let Some(patch) = found.patch(paths, wish.annotations(&situation)) {
                let patched = self.mutating.patch(&self.name, &params, &patch).await;
                *found = patched.context("cannot change the mutating webhooks")?.into();
            }
        }
        self.wish = Some(wish);
        if let Some(found) = validating {
            let paths = self.path_changes(found, Endpoint::Validate, &replicas, renews)?;
            if let Some(patch) = found.patch(paths, BTreeMap::new()) {
                let patched = self.validating.patch(&self.name, &params, &patch).await;
                *found = patched.context("cannot change the validating webhooks")?.into();
            }
        }
        if renews {
            shared.has_failed_call.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    /// Whether to renew the secret paths. Always at start: calls that failed while Berth was down may have leaked them.
    fn are_secrets_due(&self, fails_closed: bool, shared: &Configurations) -> bool {
        let Some((_, since)) = &self.secrets else { return true };
        let has_failed_call = shared.has_failed_call.load(Ordering::Relaxed);
        fails_closed && since.elapsed() >= if has_failed_call { SECRET_LIFETIME_AFTER_FAILURE } else { SECRET_LIFETIME }
    }

    fn path_changes(
        &self,
        found: &Configuration,
        endpoint: Endpoint,
        replicas: &Replicas,
        renews: bool,
    ) -> anyhow::Result<Vec<Value>> {
        let wanted = if replicas.has_older { endpoint.plain_path() } else { endpoint.new_secret_path()? };
        let is_right =
            |path: &str| if replicas.has_older { path == wanted } else { endpoint.has_secret_path(path) && !renews };
        let own = found.webhooks.iter().filter(|hook| self.names_service(hook));
        let wrong = own.filter(|hook| !path_of(hook).is_some_and(|path| is_right(&path)));
        Ok(wrong.map(|hook| json!({"name": hook.name, "clientConfig": {"service": {"path": wanted}}})).collect())
    }

    /// Keeps open the paths that users' own webhook configurations call, although anyone can then call them.
    async fn look_for_foreign_paths(&mut self, own: &[&Webhook]) -> anyhow::Result<()> {
        let params = ListParams::default();
        let validating = self.validating.list(&params).await.context("cannot list the validating webhooks")?;
        let mutating = self.mutating.list(&params).await.context("cannot list the mutating webhooks")?;
        let all = validating.into_iter().map(Configuration::from).chain(mutating.into_iter().map(Configuration::from));
        let others = all.filter(|found| found.metadata.name.as_ref() != Some(&self.name));

        // A URL leads to Berth if it trusts the same CA, whatever its host is called.
        let bundles: Vec<&ByteString> = own.iter().filter_map(|hook| hook.client_config.ca_bundle.as_ref()).collect();
        let has_own_ca = |hook: &Webhook| hook.client_config.ca_bundle.as_ref().is_some_and(|ca| bundles.contains(&ca));
        let leads_here =
            |hook: &Webhook| self.names_service(hook) || (hook.client_config.url.is_some() && has_own_ca(hook));
        let webhooks = others.flat_map(|found| found.webhooks).filter(leads_here);
        let paths: Vec<String> = webhooks.filter_map(|hook| path_of(&hook)).collect();
        if paths != self.foreign_paths && !paths.is_empty() {
            tracing::warn!("another webhook configuration calls Berth, so its path is open to whoever knows it");
        }
        self.foreign_paths = paths;
        Ok(())
    }

    fn names_service(&self, hook: &Webhook) -> bool {
        let service = hook.client_config.service.as_ref();
        service.is_some_and(|service| service.name == self.service && service.namespace == self.namespace)
    }
}

fn path_of(hook: &Webhook) -> Option<String> {
    match (&hook.client_config.service, &hook.client_config.url) {
        (Some(service), _) => service.path.clone(),
        (None, url) => Some(url.as_ref()?.parse::<http::Uri>().ok()?.path().into()),
    }
}
