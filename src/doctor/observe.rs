//! Asks the cluster. Everything here is a read or a dry run.

use std::time::Duration;

use anyhow::bail;
use futures_util::future::join_all;
use jiff::Timestamp;
use k8s_openapi::List;
use k8s_openapi::api::admissionregistration::v1::ServiceReference;
use k8s_openapi::api::core::v1::{Pod, Service};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::probe::{Answer, labels_for, test_pod};
use super::replicas::{Backend, Contact, Replica, Route};
use super::webhook::{Configuration, Webhook};
use crate::load::{Api, ApiError};
use crate::model::{Kind, Labels, label};
use crate::server::Endpoint;
use crate::text::quoted;

/// Behind a firewall that drops packets, the API server would go on dialling for half a minute.
pub(super) const CONTACT_TIMEOUT: Duration = Duration::from_secs(5);
/// The most pods to contact. A Service that selects more is not Berth's.
const MAX_REPLICAS: usize = 100;

/// What to examine.
pub struct Target<'a> {
    /// The name of both webhook configurations.
    pub configuration: &'a str,
    /// Where the test pod is sent.
    pub namespace: &'a str,
}

/// All that a checkup rests on.
pub struct Observed {
    pub(super) configuration_name: String,
    pub(super) validating: Installed,
    pub(super) mutating: Installed,
    pub(super) namespace: Namespace,
    pub(super) pod_labels: Labels,
    pub(super) answer: Answer,
    /// `None` if the webhooks name no Service.
    pub(super) backend: Option<Backend>,
    pub(super) now: Timestamp,
}

/// Whether a webhook is configured.
pub(super) enum Installed {
    Yes(Box<Webhook>),
    No,
    Unreadable(ApiError),
}

pub(super) struct Namespace {
    pub name: String,
    /// `None` if the user may not read the Namespace.
    pub labels: Option<Labels>,
}

impl Installed {
    pub fn webhook(&self) -> Option<&Webhook> {
        if let Self::Yes(webhook) = self { Some(webhook) } else { None }
    }
}

impl Observed {
    pub(super) fn installed(&self) -> [(Endpoint, &Installed); 2] {
        [(Endpoint::Validate, &self.validating), (Endpoint::Mutate, &self.mutating)]
    }

    pub(super) fn webhooks(&self) -> impl Iterator<Item = (Endpoint, &Webhook)> {
        self.installed().into_iter().filter_map(|(endpoint, installed)| Some((endpoint, installed.webhook()?)))
    }
}

/// Fails only if the test pod cannot be sent. Anything else that cannot be read is left unknown.
pub async fn observe(api: &Api, target: &Target<'_>) -> anyhow::Result<Observed> {
    // Both names go into URLs.
    for name in [target.configuration, target.namespace] {
        if !label::is_dns_subdomain(name) {
            bail!("{} is not a name that Kubernetes allows", quoted(name));
        }
    }
    let labels = match api.get(Kind::Namespace, "", target.namespace).await {
        Ok(Some(namespace)) => Some(namespace.meta.labels),
        Ok(None) => bail!("there is no namespace {}", quoted(target.namespace)),
        Err(error) if error.is_forbidden() => None,
        Err(error) => return Err(error.into()),
    };
    let validating = read_webhook(api, Endpoint::Validate, target.configuration).await;
    let mutating = read_webhook(api, Endpoint::Mutate, target.configuration).await;
    let webhooks = || validating.webhook().into_iter().chain(mutating.webhook());

    let pod_labels = labels_for(webhooks());
    let answer = Answer(api.dry_run_pod(target.namespace, &test_pod(&pod_labels)).await?);
    let backend = match webhooks().find_map(Webhook::service) {
        Some(reference) => Some(read_backend(api, reference).await),
        None => None,
    };
    Ok(Observed {
        configuration_name: target.configuration.into(),
        validating,
        mutating,
        namespace: Namespace { name: target.namespace.into(), labels },
        pod_labels,
        answer,
        backend,
        now: Timestamp::now(),
    })
}

async fn read_webhook(api: &Api, endpoint: Endpoint, name: &str) -> Installed {
    let plural = match endpoint {
        Endpoint::Validate => "validatingwebhookconfigurations",
        Endpoint::Mutate => "mutatingwebhookconfigurations",
    };
    let path = format!("/apis/admissionregistration.k8s.io/v1/{plural}/{name}");
    match api.read::<Configuration>("the configuration", &path).await {
        Ok(found) => match found.and_then(Configuration::into_webhook) {
            Some(webhook) => Installed::Yes(Box::new(webhook)),
            None => Installed::No,
        },
        Err(error) => Installed::Unreadable(error),
    }
}

async fn read_backend(api: &Api, reference: &ServiceReference) -> Backend {
    let port = reference.port.unwrap_or(443);
    let route = read_route(api, reference, port).await.unwrap_or_else(Route::Unreadable);
    Backend { namespace: reference.namespace.clone(), name: reference.name.clone(), port, route }
}

async fn read_route(api: &Api, reference: &ServiceReference, port: i32) -> Result<Route, ApiError> {
    let namespace_path = format!("/api/v1/namespaces/{}", reference.namespace);
    let found = api.read::<Service>("the Service", &format!("{namespace_path}/services/{}", reference.name)).await?;
    let Some(service) = found.and_then(|service| service.spec) else { return Ok(Route::NoService) };
    let Some(selector) = service.selector else { return Ok(Route::NoSelector) };
    let Some(service_port) = service.ports.into_iter().flatten().find(|offered| offered.port == port) else {
        return Ok(Route::NoPort);
    };

    let pairs: Vec<String> = selector.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let query = utf8_percent_encode(&pairs.join(","), NON_ALPHANUMERIC).to_string();
    let path = format!("{namespace_path}/pods?limit={MAX_REPLICAS}&labelSelector={query}");
    let pods = api.read::<List<Pod>>("the replicas", &path).await?.map(|list| list.items).unwrap_or_default();
    let replicas = pods.iter().filter_map(|pod| Replica::of(pod, &service_port));
    Ok(Route::To(join_all(replicas.map(|replica| contact(api, &namespace_path, replica))).await))
}

/// Asks a replica through the API server's pod proxy, which uses the same network path as a webhook call.
async fn contact(api: &Api, namespace_path: &str, replica: Replica) -> (Replica, Contact) {
    let Some(address) = replica.address else { return (replica, Contact::NotTried) };
    let path = format!("{namespace_path}/pods/https:{}:{}/proxy/status", replica.name, address.port());
    let contact = match tokio::time::timeout(CONTACT_TIMEOUT, api.read("its status", &path)).await {
        Ok(Ok(Some(status))) => Contact::Status(status),
        Ok(Ok(None)) => {
            Contact::Failed("`/status` is not found (HTTP 404), so this is not Berth, or it is gone".into())
        }
        Ok(Err(error)) if error.is_forbidden() => Contact::Forbidden,
        Ok(Err(error)) => Contact::Failed(error.cause().into()),
        Err(_) => Contact::TimedOut,
    };
    (replica, contact)
}
