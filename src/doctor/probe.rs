//! The test pod, and what the API server's answer says about each webhook.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::webhook::Webhook;
use crate::load::DryRun;
use crate::model::{LabelTest, Labels};
use crate::server::{
    Endpoint, LACKS_SELECTOR_LABEL, PROBE_NAME, REFUSED_KINDS, ReviewOutcome, receipt, start_of_receipt,
};
use crate::text::Str;

/// The rule that the test pod breaks. It needs no cluster facts, and Kubernetes and Pod Security accept the pod.
pub(super) const BROKEN_RULE: &str = "affinity-unsatisfiable";
const NODE_LABEL: &str = "berth-doctor";

/// A pod that no node can ever match.
pub(super) fn test_pod(labels: &Labels) -> Value {
    // Without this label the selector guard would refuse the pod if `/mutate` is not reached, and hide the cause.
    let mut labels = labels.clone();
    labels.insert(LACKS_SELECTOR_LABEL, "true".into());
    let contradiction = json!({"matchExpressions": [{"key": NODE_LABEL, "operator": "DoesNotExist"}]});
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": PROBE_NAME, "labels": labels},
        "spec": {
            "nodeSelector": {NODE_LABEL: "probe"},
            "affinity": {
                "nodeAffinity": {
                    "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [contradiction]},
                },
            },
            "securityContext": {"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "probe",
                "image": "probe.invalid/never-pulled",
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
        },
    })
}

/// The labels that a pod needs for these webhooks to be asked about it.
pub(super) fn labels_for<'a>(webhooks: impl Iterator<Item = &'a Webhook>) -> Labels {
    let tests: Vec<(&str, LabelTest<'_>)> = webhooks.flat_map(|webhook| webhook.object_selector.tests()).collect();
    let passes_all =
        |key: &str, value: &str| tests.iter().all(|(other, test)| *other != key || test.passes(Some(value)));
    let mut labels: BTreeMap<Str, Str> = BTreeMap::new();
    for (key, test) in &tests {
        let candidates = match test {
            LabelTest::In(values) => values.to_vec(),
            LabelTest::Exists => vec!["true".into()],
            _ => continue,
        };
        if let Some(value) = candidates.into_iter().find(|value| passes_all(key, value)) {
            labels.insert((*key).into(), value);
        }
    }
    labels.into_iter().collect()
}

/// What became of the call of one webhook.
#[derive(Debug, PartialEq)]
pub(super) enum Call<'a> {
    Answered,
    /// The API server went on without an answer.
    Missed,
    /// The API server refused the pod for lack of an answer, in these words.
    Failed(&'a str),
    /// Something else refused the pod, in these words, perhaps before the webhook's turn.
    Forestalled(&'a str),
}

/// The API server's answer to the test pod.
pub(super) struct Answer(pub DryRun);

impl Answer {
    pub fn call_of(&self, endpoint: Endpoint, webhook: Option<&Webhook>) -> Call<'_> {
        if self.has_receipt(endpoint) {
            return Call::Answered;
        }
        // The mutating webhooks all come before the validating ones.
        if self.has_receipt(Endpoint::Validate) {
            return Call::Missed;
        }
        let Some(refusal) = &self.0.refusal else { return Call::Missed };
        if webhook.is_some_and(|webhook| refusal.contains(&format!("failed calling webhook \"{}\"", webhook.name))) {
            Call::Failed(refusal)
        } else {
            Call::Forestalled(refusal)
        }
    }

    /// The receipt tells, and not the refusal: of several webhooks that deny, the API server quotes only one.
    pub fn is_denied_by_berth(&self) -> bool {
        let denial = receipt(Endpoint::Validate, ReviewOutcome::Denied);
        self.0.refusal.is_some() && self.0.warnings.contains(&denial)
    }

    pub fn is_from_a_trial_run(&self) -> bool {
        self.has_warning(&format!("[{BROKEN_RULE}] would be denied"))
    }

    fn has_receipt(&self, endpoint: Endpoint) -> bool {
        self.has_warning(&start_of_receipt(endpoint))
    }

    /// The kinds that the replica which answered may not list or watch.
    pub fn refused_kinds(&self) -> Option<&str> {
        self.0.warnings.iter().find_map(|warning| warning.strip_prefix(REFUSED_KINDS))
    }

    fn has_warning(&self, start: &str) -> bool {
        self.0.warnings.iter().any(|warning| warning.starts_with(start))
    }
}
