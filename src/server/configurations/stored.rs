//! A webhook configuration of either kind, as far as Berth reads and changes it.

use std::collections::BTreeMap;

use k8s_openapi::api::admissionregistration::v1::{
    MutatingWebhookConfiguration, ValidatingWebhookConfiguration, WebhookClientConfig,
};
use kube::api::{ObjectMeta, Patch};
use serde_json::{Value, json};

pub struct Configuration {
    pub metadata: ObjectMeta,
    pub webhooks: Vec<Webhook>,
}

pub struct Webhook {
    pub name: String,
    pub client_config: WebhookClientConfig,
    pub fails_closed: bool,
}

impl Webhook {
    fn new(name: String, client_config: WebhookClientConfig, failure_policy: Option<String>) -> Self {
        Self { name, client_config, fails_closed: failure_policy.as_deref() != Some("Ignore") }
    }
}

impl From<ValidatingWebhookConfiguration> for Configuration {
    fn from(found: ValidatingWebhookConfiguration) -> Self {
        let webhooks = found.webhooks.into_iter().flatten();
        let webhooks = webhooks.map(|hook| Webhook::new(hook.name, hook.client_config, hook.failure_policy));
        Self { metadata: found.metadata, webhooks: webhooks.collect() }
    }
}

impl From<MutatingWebhookConfiguration> for Configuration {
    fn from(found: MutatingWebhookConfiguration) -> Self {
        let webhooks = found.webhooks.into_iter().flatten();
        let webhooks = webhooks.map(|hook| Webhook::new(hook.name, hook.client_config, hook.failure_policy));
        Self { metadata: found.metadata, webhooks: webhooks.collect() }
    }
}

impl Configuration {
    /// Empty if it is not there.
    pub fn annotation(&self, key: &str) -> &str {
        self.metadata.annotations.as_ref().and_then(|annotations| annotations.get(key)).map_or("", String::as_str)
    }

    /// A patch for these webhooks and annotations; `None` if nothing changes. It fails if `resourceVersion` is stale.
    pub fn patch(&self, webhooks: Vec<Value>, mut annotations: BTreeMap<&str, String>) -> Option<Patch<Value>> {
        annotations.retain(|key, value| self.annotation(key) != value);
        if webhooks.is_empty() && annotations.is_empty() {
            return None;
        }
        let metadata = json!({"resourceVersion": self.metadata.resource_version, "annotations": annotations});
        Some(Patch::Strategic(json!({"metadata": metadata, "webhooks": webhooks})))
    }
}
