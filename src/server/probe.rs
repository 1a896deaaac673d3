//! What a replica tells `berth doctor`: a receipt for its test pod, and its own state.

use k8s_openapi::ByteString;
use serde::{Deserialize, Serialize};

use super::State;
use super::admission::{Endpoint, ReviewOutcome};
use super::review::Review;

/// A dry run of this name is judged like any other, and also gets a receipt.
pub const PROBE_NAME: &str = "berth-doctor-probe";

/// Starts a warning beside the receipt, which lists the kinds that the replica's role lacks.
pub const REFUSED_KINDS: &str = "[probe] refused: ";

impl Review {
    pub(super) fn is_probe(&self) -> bool {
        self.is_dry_run && self.object.as_ref().is_some_and(|object| object.meta.name == PROBE_NAME)
    }
}

/// The receipt is sent as a warning, since the API server passes on nothing else from a webhook that allows.
pub fn receipt(endpoint: Endpoint, outcome: ReviewOutcome) -> String {
    format!("{} {}", start_of_receipt(endpoint), <&str>::from(outcome))
}

/// What every receipt of a route starts with.
pub fn start_of_receipt(endpoint: Endpoint) -> String {
    format!("[probe] /{}:", <&str>::from(endpoint))
}

/// The answer of `/status`.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ReplicaStatus {
    pub version: String,
    /// Why it is not ready.
    pub obstacle: Option<String>,
    /// False while the policy's files are broken, and an earlier policy is in force.
    pub is_policy_current: bool,
    pub needs_client_certificate: bool,
    /// The serving certificate and its chain, each as DER in base64. Any handshake shows the same.
    pub certificates: Vec<ByteString>,
}

impl ReplicaStatus {
    pub(super) fn of(state: &State) -> Self {
        Self {
            version: env!("CARGO_PKG_VERSION").into(),
            obstacle: state.obstacle(),
            is_policy_current: state.metrics.is_reload_ok("policy"),
            needs_client_certificate: state.needs_client_certificate,
            certificates: state.certificate.chain().into_iter().map(ByteString).collect(),
        }
    }
}
