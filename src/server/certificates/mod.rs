//! Keeps Berth's own CA and serving certificate in a Secret, and the webhooks' `caBundle` equal to it.
//!
//! Every replica runs the same loop. Writes carry the resource version that was read, so of two that race one loses,
//! and adopts the other's result on its next round.

mod material;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ObjectMeta, Patch, PatchParams, PostParams};
use serde_json::json;

use self::material::{Issuing, Material};
use super::reload::record;
use super::tls::Loaded;
use super::{Settings, State};
use crate::cluster::Api;

const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);
const ROUND_TIMEOUT: Duration = Duration::from_secs(20);
/// How many rounds a step of a rotation rests, so that every replica and API server has seen it before the next.
const RESTING_ROUNDS: u32 = 6;
const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "berth");

pub(super) struct Keeper {
    secrets: kube::Api<Secret>,
    validating: kube::Api<ValidatingWebhookConfiguration>,
    mutating: kube::Api<MutatingWebhookConfiguration>,
    secret_name: String,
    configuration_name: String,
    issuing: Issuing,
    interval: Duration,
    /// What is being served, and since when it has been published without a change.
    current: Option<(Material, Instant)>,
}

/// A webhook configuration's version, and each webhook's name and bundle.
type Bundles = Option<(Option<String>, Vec<(String, Option<ByteString>)>)>;

impl Keeper {
    /// `None` unless the settings name a Secret.
    pub fn new(settings: &Settings, api: &Api) -> Option<Self> {
        let service = format!("{}.{}.svc", settings.service, settings.namespace);
        let (leaf_seconds, ca_seconds) = (settings.cert_lifetime_seconds.get(), settings.ca_lifetime_seconds.get());
        Some(Self {
            secrets: kube::Api::namespaced(api.client.clone(), &settings.namespace),
            validating: kube::Api::all(api.client.clone()),
            mutating: kube::Api::all(api.client.clone()),
            secret_name: settings.tls_secret.clone()?,
            configuration_name: settings.webhook_configuration.clone(),
            issuing: Issuing {
                names: vec![format!("{service}.cluster.local"), service],
                leaf_seconds: leaf_seconds.into(),
                ca_seconds: ca_seconds.into(),
            },
            interval: (Duration::from_secs(leaf_seconds.min(ca_seconds).into()) / 60)
                .clamp(SHORTEST_INTERVAL, LONGEST_INTERVAL),
            current: None,
        })
    }

    pub async fn run(mut self, state: Arc<State>) {
        let mut last_error = String::new();
        loop {
            let result = tokio::time::timeout(ROUND_TIMEOUT, self.round(&state))
                .await
                .context("the API server did not answer")
                .flatten();
            let lost_race = |error: &anyhow::Error| matches!(error.downcast_ref(), Some(kube::Error::Api(status)) if status.code == 409);
            let pause = match result {
                Ok(()) => {
                    last_error.clear();
                    state.metrics.set_reload_ok("certificate", true);
                    self.interval
                }
                Err(error) if lost_race(&error) => SHORTEST_INTERVAL,
                Err(error) => {
                    if std::mem::replace(&mut last_error, error.to_string()) != last_error {
                        record("certificate", Err(error), &state);
                    }
                    self.interval.min(Duration::from_secs(2))
                }
            };
            tokio::time::sleep(pause).await;
        }
    }

    async fn round(&mut self, state: &State) -> anyhow::Result<()> {
        // The bundles are read before the Secret, so that a replica with an older Secret cannot undo a newer bundle.
        let name = &self.configuration_name;
        let validating: Bundles = (self
            .validating
            .get_opt(name)
            .await
            .context("cannot read the validating webhooks")?)
        .map(|found| {
            (
                found.metadata.resource_version,
                found.webhooks.into_iter().flatten().map(|hook| (hook.name, hook.client_config.ca_bundle)).collect(),
            )
        });
        let mutating: Bundles =
            (self.mutating.get_opt(name).await.context("cannot read the mutating webhooks")?).map(|found| {
                (
                    found.metadata.resource_version,
                    found
                        .webhooks
                        .into_iter()
                        .flatten()
                        .map(|hook| (hook.name, hook.client_config.ca_bundle))
                        .collect(),
                )
            });
        let material = self.keep_secret().await?;

        let patches = [&validating, &mutating].map(|bundles| bundle_patch(bundles, &material.bundle));
        if let Some(patch) = &patches[0] {
            self.validating
                .patch(name, &PatchParams::default(), patch)
                .await
                .context("cannot set the validating caBundle")?;
        }
        if let Some(patch) = &patches[1] {
            self.mutating
                .patch(name, &PatchParams::default(), patch)
                .await
                .context("cannot set the mutating caBundle")?;
        }
        if patches.iter().any(Option::is_some) {
            tracing::info!(configuration = name, "set the caBundle");
        }
        let served = self.current.as_ref().map(|(served, _)| served);
        if served.is_none_or(|served| served.certificate != material.certificate) {
            state.certificate.replace(Loaded::from_pem(&material.certificate, &material.key)?);
            record("certificate", Ok(()), state);
        }
        if served != Some(&material) || patches.iter().any(Option::is_some) {
            self.current = Some((material, Instant::now()));
        }
        Ok(())
    }

    /// Takes the Secret one step on if that is due, and gives what it then holds.
    async fn keep_secret(&self) -> anyhow::Result<Material> {
        let name = &self.secret_name;
        let found = self.secrets.get_opt(name).await.with_context(|| format!("cannot read the Secret {name}"))?;
        let stored = found.as_ref().and_then(|secret| Material::from_data(secret.data.as_ref()?));
        let is_ours = |secret: &Secret| {
            secret.metadata.labels.iter().any(|labels| labels.get(MANAGED_BY.0).is_some_and(|by| by == MANAGED_BY.1))
        };
        if found.as_ref().is_some_and(|secret| {
            stored.is_none() && !is_ours(secret) && secret.data.iter().flatten().any(|(_, value)| !value.0.is_empty())
        }) {
            bail!("the Secret {name} holds data that Berth did not write; delete it, or name another");
        }
        let now = Timestamp::now().as_second();
        let next = match (&stored, &self.current) {
            (Some(stored), current) => {
                let has_rested = current.as_ref().is_some_and(|(served, since)| {
                    served == stored && since.elapsed() >= self.interval * RESTING_ROUNDS
                });
                match self.issuing.advance(stored, now, has_rested)? {
                    Some(next) => next,
                    None => return Ok(stored.clone()),
                }
            }
            // Deleting the Secret asks for a new CA. What is being served stays trusted until that has taken over.
            (None, Some((served, _))) => self.issuing.with_new_ca(served, now)?,
            (None, None) => self.issuing.fresh(now)?,
        };
        let (exists, labels) = (found.is_some(), Some([(MANAGED_BY.0.into(), MANAGED_BY.1.into())].into()));
        let new = || Secret {
            metadata: ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() },
            type_: Some("kubernetes.io/tls".into()),
            ..Secret::default()
        };
        let mut secret = found.unwrap_or_else(new);
        secret.data.get_or_insert_default().extend(next.to_data());
        let written = if exists {
            self.secrets.replace(name, &PostParams::default(), &secret).await
        } else {
            self.secrets.create(&PostParams::default(), &secret).await
        };
        written.with_context(|| format!("cannot write the Secret {name}"))?;
        Ok(next)
    }
}

/// `None` if the configuration is in order, or was deleted to switch Berth off.
fn bundle_patch(found: &Bundles, bundle: &str) -> Option<Patch<serde_json::Value>> {
    let ((version, webhooks), wanted) = (found.as_ref()?, ByteString(bundle.into()));
    let stale = webhooks.iter().filter(|(_, bundle)| bundle.as_ref() != Some(&wanted));
    let changes: Vec<_> = stale.map(|(name, _)| json!({"name": name, "clientConfig": {"caBundle": wanted}})).collect();
    (!changes.is_empty())
        .then(|| Patch::Strategic(json!({"metadata": {"resourceVersion": version}, "webhooks": changes})))
}
