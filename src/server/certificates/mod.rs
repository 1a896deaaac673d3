//! Keeps Berth's own CA and serving certificate in a Secret, and the webhooks' `caBundle` equal to it.

mod material;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use jiff::Timestamp;
use k8s_openapi::ByteString;
use k8s_openapi::api::admissionregistration::v1::{MutatingWebhookConfiguration, ValidatingWebhookConfiguration};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Patch, PatchParams, PostParams};
use serde_json::json;

use self::material::{Issuing, Material};
use super::configurations::Configuration;
use super::reload::record;
use super::tls::Loaded;
use super::upkeep::{Health, MANAGED_BY_LABEL, MANAGER, SHORT_PAUSE, has_lost_a_race, in_time, own_metadata};
use super::{Settings, State};
use crate::load::Api;

const LONGEST_INTERVAL: Duration = Duration::from_secs(5);
const ROUND_TIMEOUT: Duration = Duration::from_secs(20);
/// How many rounds to wait between the steps of a rotation, so that every replica and API server has seen each.
const RESTING_ROUNDS: u32 = 6;

/// The loop, and what it remembers from round to round.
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

impl Keeper {
    /// `None` unless the settings name a Secret.
    pub fn new(settings: &Settings, api: &Api) -> Option<Self> {
        let service = format!("{}.{}.svc", settings.service, settings.namespace);
        let leaf_seconds = settings.cert_lifetime_seconds.get();
        let ca_seconds = settings.ca_lifetime_seconds.get();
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
                .clamp(SHORT_PAUSE, LONGEST_INTERVAL),
            current: None,
        })
    }

    /// Never returns.
    pub async fn run(mut self, state: Arc<State>) {
        let mut health = Health::new("certificate");
        loop {
            let result = in_time(ROUND_TIMEOUT, self.round(&state)).await;
            let pause = match &result {
                Ok(()) => self.interval,
                Err(error) if has_lost_a_race(error) => {
                    tokio::time::sleep(SHORT_PAUSE).await;
                    continue;
                }
                Err(_) => self.interval.min(Duration::from_secs(2)),
            };
            health.note(result, &state);
            tokio::time::sleep(pause).await;
        }
    }

    async fn round(&mut self, state: &State) -> anyhow::Result<()> {
        // The bundles are read before the Secret, so that a replica with an older Secret cannot undo a newer bundle.
        let name = &self.configuration_name;
        let validating = self.validating.get_opt(name).await.context("cannot read the validating webhooks")?;
        let mutating = self.mutating.get_opt(name).await.context("cannot read the mutating webhooks")?;
        let material = self.keep_secret().await?;

        // A configuration that is not there was deleted to switch Berth off.
        let validating = validating.and_then(|found| bundle_patch(found.into(), &material.bundle));
        let mutating = mutating.and_then(|found| bundle_patch(found.into(), &material.bundle));
        let params = PatchParams::default();
        if let Some(patch) = &validating {
            self.validating.patch(name, &params, patch).await.context("cannot set the validating caBundle")?;
        }
        if let Some(patch) = &mutating {
            self.mutating.patch(name, &params, patch).await.context("cannot set the mutating caBundle")?;
        }
        let has_patched = validating.is_some() || mutating.is_some();
        if has_patched {
            tracing::info!(configuration = name, "set the caBundle");
        }
        let served = self.current.as_ref().map(|(served, _)| served);
        if served.is_none_or(|served| served.certificate != material.certificate) {
            state.certificate.replace(Loaded::from_pem(&material.certificate, &material.key)?);
            record("certificate", Ok(()), state);
        }
        if served != Some(&material) || has_patched {
            self.current = Some((material, Instant::now()));
        }
        Ok(())
    }

    /// Creates or renews the Secret's contents if that is due, and returns them.
    async fn keep_secret(&self) -> anyhow::Result<Material> {
        let name = &self.secret_name;
        let found = self.secrets.get_opt(name).await.with_context(|| format!("cannot read the Secret {name}"))?;
        let stored = found.as_ref().and_then(|secret| Material::from_data(secret.data.as_ref()?));
        if stored.is_none() && found.as_ref().is_some_and(holds_foreign_data) {
            bail!("the Secret {name} holds data that Berth did not write; delete it, or name another");
        }
        let now = Timestamp::now().as_second();
        let next = match (stored, &self.current) {
            (Some(stored), _) => match self.issuing.advance(&stored, now, self.has_rested(&stored))? {
                Some(next) => next,
                None => return Ok(stored),
            },
            // Deleting the Secret asks for a new CA. What is being served stays trusted until that has taken over.
            (None, Some((served, _))) => self.issuing.with_new_ca(served, now)?,
            (None, None) => self.issuing.fresh(now)?,
        };
        self.write_secret(found, &next).await.with_context(|| format!("cannot write the Secret {name}"))?;
        Ok(next)
    }

    fn has_rested(&self, stored: &Material) -> bool {
        let Some((served, since)) = &self.current else { return false };
        served == stored && since.elapsed() >= self.interval * RESTING_ROUNDS
    }

    async fn write_secret(&self, found: Option<Secret>, material: &Material) -> kube::Result<Secret> {
        if let Some(mut secret) = found {
            secret.data.get_or_insert_default().extend(material.to_data());
            return self.secrets.replace(&self.secret_name, &PostParams::default(), &secret).await;
        }
        let secret = Secret {
            metadata: own_metadata(&self.secret_name),
            type_: Some("kubernetes.io/tls".into()),
            data: Some(material.to_data().collect()),
            ..Secret::default()
        };
        self.secrets.create(&PostParams::default(), &secret).await
    }
}

fn holds_foreign_data(secret: &Secret) -> bool {
    let manager = secret.metadata.labels.as_ref().and_then(|labels| labels.get(MANAGED_BY_LABEL));
    let has_data = secret.data.iter().flatten().any(|(_, value)| !value.0.is_empty());
    has_data && manager.is_none_or(|manager| manager != MANAGER)
}

/// `None` if the configuration is in order.
fn bundle_patch(found: Configuration, bundle: &str) -> Option<Patch<serde_json::Value>> {
    let wanted = ByteString(bundle.into());
    let stale = found.webhooks.iter().filter(|hook| hook.client_config.ca_bundle.as_ref() != Some(&wanted));
    let changes: Vec<_> = stale.map(|hook| json!({"name": hook.name, "clientConfig": {"caBundle": wanted}})).collect();
    found.patch(changes, BTreeMap::new())
}
