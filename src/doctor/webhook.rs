//! One of Berth's two webhooks, as its configuration describes it.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, WebhookClientConfig,
};
use serde::Deserialize;

use super::observe::Namespace;
use super::{Check, Status};
use crate::model::LabelSelector;
use crate::server::Endpoint;
use crate::text::quoted;

/// A ValidatingWebhookConfiguration or a MutatingWebhookConfiguration, which are alike in what is read here.
#[derive(Deserialize)]
pub(super) struct Configuration {
    #[serde(default)]
    webhooks: Vec<Webhook>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Webhook {
    #[serde(skip)]
    pub subject: &'static str,
    pub name: String,
    pub client_config: WebhookClientConfig,
    pub object_selector: LabelSelector,
    pub match_conditions: Vec<MatchCondition>,
    namespace_selector: LabelSelector,
    rules: Vec<RuleWithOperations>,
}

/// What a webhook is called in the output.
pub(super) fn subject_of(endpoint: Endpoint) -> &'static str {
    match endpoint {
        Endpoint::Validate => "validating webhook",
        Endpoint::Mutate => "mutating webhook",
    }
}

impl Configuration {
    /// The webhook that is asked about new pods, or else any.
    pub fn into_webhook(self, endpoint: Endpoint) -> Option<Webhook> {
        let found = self.webhooks.into_iter().min_by_key(|webhook| !webhook.covers_new_pods())?;
        Some(Webhook { subject: subject_of(endpoint), ..found })
    }
}

impl Webhook {
    pub fn service(&self) -> Option<&ServiceReference> {
        self.client_config.service.as_ref()
    }

    /// Says so if the test pod is none of this webhook's business.
    pub fn scope_check(&self, namespace: &Namespace) -> Option<Check> {
        let failed = |message: String| Check::new(format!("scope of the {}", self.subject), Status::Failed, message);
        if !self.covers_new_pods() {
            let check = failed("none of its rules covers the creation of pods".into());
            return Some(check.hint("apply Berth's manifests or chart again"));
        }
        if self.namespace_selector.matches(namespace.labels.as_ref()?) {
            return None;
        }
        let selector = quoted(&self.namespace_selector);
        let check = failed(format!("its namespaceSelector {selector} leaves out {}", quoted(&namespace.name)));
        Some(check.hint("if that is meant, name another namespace with --namespace"))
    }

    fn covers_new_pods(&self) -> bool {
        let has = |list: &Option<Vec<String>>, wanted: &str| {
            list.iter().flatten().any(|entry| entry == wanted || entry == "*" || entry == "*/*")
        };
        let covers = |rule: &RuleWithOperations| {
            has(&rule.api_groups, "") && has(&rule.resources, "pods") && has(&rule.operations, "CREATE")
        };
        self.rules.iter().any(covers)
    }
}
