//! The admission webhooks, other than Berth's, that can refuse an eviction.

use super::{LabelSelector, Labels, Meta};
use crate::text::Str;

/// Berth's own webhooks have names that end like this, whichever way it is installed.
const OWN_SUFFIX: &str = ".berth.berth-system.svc";

records! {
    /// A ValidatingWebhookConfiguration or a MutatingWebhookConfiguration.
    pub struct WebhookConfiguration {
        pub metadata: Meta,
        pub webhooks: Vec<Webhook>,
    }

    /// A webhook's name, and which requests it gets. `clientConfig` may hold a secret, and is never read.
    pub struct Webhook {
        pub name: Str,
        pub rules: Vec<WebhookRule>,
        pub namespace_selector: LabelSelector,
        pub object_selector: LabelSelector,
    }

    pub struct WebhookRule {
        pub api_groups: Vec<Str>,
        pub operations: Vec<Str>,
        pub resources: Vec<Str>,
    }
}

impl WebhookConfiguration {
    /// Keeps only the configuration's name, and the webhooks and rules that match evictions.
    pub(super) fn for_evictions(self) -> (Meta, Vec<Webhook>) {
        let mut webhooks = self.webhooks;
        for webhook in &mut webhooks {
            webhook.rules.retain(WebhookRule::covers_evictions);
        }
        // `objectSelector` is matched against the Eviction, which has no labels.
        webhooks.retain(|webhook| !webhook.rules.is_empty() && webhook.object_selector.matches(&Labels::new()));
        webhooks.retain(|webhook| !webhook.name.ends_with(OWN_SUFFIX));
        (Meta { name: self.metadata.name, ..Meta::default() }, webhooks)
    }
}

impl WebhookRule {
    fn covers_evictions(&self) -> bool {
        let has_any = |list: &[Str], wanted: &[&str]| list.iter().any(|entry| wanted.contains(&entry.as_str()));
        has_any(&self.api_groups, &["", "*"])
            && has_any(&self.operations, &["CREATE", "*"])
            && has_any(&self.resources, &["pods/eviction", "pods/*", "*/eviction", "*/*"])
    }
}
