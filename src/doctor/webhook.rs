//! One of Berth's two webhooks, as its configuration describes it.

use k8s_openapi::api::admissionregistration::v1::{
    MatchCondition, RuleWithOperations, ServiceReference, WebhookClientConfig,
};
use serde::Deserialize;

use super::observe::Namespace;
use super::{Check, Status};
use crate::model::{LabelSelector, Labels};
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
    pub fn into_webhook(self) -> Option<Webhook> {
        self.webhooks.into_iter().min_by_key(|webhook| !webhook.covers_new_pods())
    }
}

impl Webhook {
    pub fn service(&self) -> Option<&ServiceReference> {
        self.client_config.service.as_ref()
    }

    /// Why its selectors keep the API server from asking about the test pod, if they do.
    pub fn exemption(&self, namespace: &Namespace, pod_labels: &Labels) -> Option<String> {
        if namespace.labels.as_ref().is_some_and(|labels| !self.namespace_selector.matches(labels)) {
            let selector = quoted(&self.namespace_selector);
            return Some(format!("its namespaceSelector {selector} leaves out {}", quoted(&namespace.name)));
        }
        if !self.object_selector.matches(pod_labels) {
            return Some(format!("its objectSelector {} leaves out the test pod", quoted(&self.object_selector)));
        }
        None
    }

    /// A failed check if the webhook is not configured to send new pods to this route; otherwise `None`.
    pub fn configuration_check(&self, endpoint: Endpoint) -> Option<Check> {
        let route = endpoint.plain_path();
        let path = self.service().map(|service| service.path.as_deref().unwrap_or("/"));
        let fault = match path {
            _ if !self.covers_new_pods() => "none of its rules covers the creation of pods".into(),
            Some("/") => {
                let subject = format!("configuration of the {}", subject_of(endpoint));
                let check = Check::new(subject, Status::Failed, "it has no path: no replica has set one yet");
                return Some(check.hint("see that a replica runs with `--manage-webhooks`, and read its log"));
            }
            Some(path) if path != route && !endpoint.has_secret_path(path) => {
                format!("its path is {}, and not `{route}`", quoted(path))
            }
            _ => return None,
        };
        let check = Check::new(format!("configuration of the {}", subject_of(endpoint)), Status::Failed, fault);
        Some(check.hint("apply Berth's manifests or chart again"))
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
