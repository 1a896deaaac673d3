//! The way from a webhook's Service to each replica.

use std::net::SocketAddr;

use k8s_openapi::api::core::v1::{Pod, PodStatus, ServicePort};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::observe::CONTACT_TIMEOUT;
use super::{Check, Status};
use crate::load::ApiError;
use crate::server::ReplicaStatus;
use crate::text::count;

const NETWORK_HINT: &str = "let the control plane reach this port through any firewall and NetworkPolicy. \
    On private GKE, set the chart's `port` to 10250. With an overlay network on EKS, set `hostNetwork`";

/// The Service that a webhook names.
pub(super) struct Backend {
    pub namespace: String,
    pub name: String,
    pub port: i32,
    pub route: Route,
}

/// Where a Service leads.
pub(super) enum Route {
    To(Vec<(Replica, Contact)>),
    NoService,
    NoPort,
    /// The Service has no selector, as with `type: ExternalName`.
    NoSelector,
    Unreadable(ApiError),
}

/// A pod behind the Service.
pub(super) struct Replica {
    pub name: String,
    /// `None` if the pod has no IP yet, or lacks the Service's target port.
    pub address: Option<SocketAddr>,
    is_ready: bool,
    /// Why it does not run, in the words of the scheduler or the kubelet.
    trouble: Option<String>,
}

/// What came of asking a replica through the API server.
pub(super) enum Contact {
    Status(ReplicaStatus),
    Failed(String),
    TimedOut,
    Forbidden,
    NotTried,
}

impl Replica {
    /// `None` for a pod that has ended or is terminating.
    pub fn of(pod: &Pod, service_port: &ServicePort) -> Option<Self> {
        let status = pod.status.as_ref()?;
        let has_ended = matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"));
        if has_ended || pod.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let ip = status.pod_ip.as_ref().and_then(|ip| ip.parse().ok());
        Some(Self {
            name: pod.metadata.name.clone()?,
            address: ip.zip(target_port(pod, service_port)).map(|(ip, port)| SocketAddr::new(ip, port)),
            is_ready: status.conditions.iter().flatten().any(|found| found.type_ == "Ready" && found.status == "True"),
            trouble: trouble(status),
        })
    }

    fn check(&self, contact: &Contact, namespace: &str) -> Check {
        let check = |status: Status, message: String| Check::new(format!("replica {}", self.name), status, message);
        let logs = format!("see `kubectl logs --namespace {namespace} {}`", self.name);
        if !self.is_ready {
            let obstacle = if let Contact::Status(status) = contact { status.obstacle.as_deref() } else { None };
            let cause = self.trouble.as_deref().or(obstacle).unwrap_or("it is starting, or its node is lost");
            let unready = check(Status::Warning, format!("is not ready: {cause}"));
            return unready.hint(format!("see `kubectl describe pod --namespace {namespace} {}`", self.name));
        }
        let Some(address) = self.address else {
            return check(Status::Failed, "has no port of the name that the Service sends to".into());
        };
        let unreachable = |cause: &str| {
            check(Status::Failed, format!("is ready, but the API server cannot reach {address}: {cause}"))
                .hint(NETWORK_HINT)
        };
        match contact {
            Contact::Status(status) if !status.is_policy_current => {
                let message = "cannot load its policy. An earlier one is in force, and a restart would fail";
                check(Status::Warning, message.into()).hint(logs)
            }
            Contact::Status(status) => check(Status::Ok, format!("Berth {}, reached at {address}", status.version)),
            Contact::Failed(cause) => unreachable(cause),
            Contact::TimedOut => unreachable(&format!("no answer in {} s", CONTACT_TIMEOUT.as_secs())),
            Contact::Forbidden | Contact::NotTried => {
                check(Status::Unknown, "is ready; to try the way to it, you need `get` on `pods/proxy`".into())
            }
        }
    }
}

fn target_port(pod: &Pod, service_port: &ServicePort) -> Option<u16> {
    let number = match &service_port.target_port {
        None => service_port.port,
        Some(IntOrString::Int(number)) => *number,
        Some(IntOrString::String(name)) => {
            let containers = &pod.spec.as_ref()?.containers;
            let mut ports = containers.iter().flat_map(|container| container.ports.iter().flatten());
            ports.find(|port| port.name.as_ref() == Some(name))?.container_port
        }
    };
    number.try_into().ok()
}

fn trouble(status: &PodStatus) -> Option<String> {
    let mut conditions = status.conditions.iter().flatten();
    if let Some(unscheduled) = conditions.find(|found| found.type_ == "PodScheduled" && found.status == "False") {
        return unscheduled.message.clone();
    }
    let mut containers = status.container_statuses.iter().flatten();
    let waiting = containers.find_map(|container| container.state.as_ref()?.waiting.as_ref())?;
    let parts: Vec<&str> = waiting.reason.iter().chain(&waiting.message).map(String::as_str).collect();
    Some(parts.join(": "))
}

impl Backend {
    /// The name that the API server expects in the certificate.
    pub fn host(&self) -> String {
        format!("{}.{}.svc", self.name, self.namespace)
    }

    /// What the ready replicas say of themselves.
    pub fn statuses(&self) -> impl Iterator<Item = (&str, &ReplicaStatus)> {
        let replicas = if let Route::To(replicas) = &self.route { replicas.as_slice() } else { &[] };
        replicas.iter().filter_map(|(replica, contact)| match contact {
            Contact::Status(status) if replica.is_ready => Some((replica.name.as_str(), status)),
            _ => None,
        })
    }

    /// One check for the Service, and one for each replica.
    pub fn checks(&self) -> Vec<Check> {
        let Self { namespace, name, port, route } = self;
        let check = |status: Status, message: &str| Check::new(format!("Service {namespace}/{name}"), status, message);
        let broken = |message: &str| check(Status::Failed, message).hint("apply Berth's manifests or chart again");
        match route {
            Route::NoService => vec![broken("does not exist")],
            Route::NoPort => vec![broken(&format!("has no port {port}"))],
            Route::NoSelector => vec![check(Status::Unknown, "has no selector, so its replicas cannot be found")],
            Route::Unreadable(error) => vec![check(Status::Unknown, error.cause())],
            Route::To(replicas) if replicas.is_empty() => {
                let hint = format!("see `kubectl describe deployment,replicaset --namespace {namespace}`");
                vec![check(Status::Failed, "selects no pod").hint(hint)]
            }
            Route::To(replicas) => {
                let ready = replicas.iter().filter(|(replica, _)| replica.is_ready).count();
                let status = if ready == 0 { Status::Failed } else { Status::Ok };
                let message = format!("has {} ready, of {}", count(ready, "replica"), replicas.len());
                let mut checks = vec![check(status, &message)];
                checks.extend(replicas.iter().map(|(replica, contact)| replica.check(contact, namespace)));
                checks
            }
        }
    }
}
