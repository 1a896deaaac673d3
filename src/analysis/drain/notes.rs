//! What may hold a drain up that Berth cannot play: other webhooks, and the annotations that autoscalers heed.

use jiff::SignedDuration;

use super::NodeNote;
use crate::analysis::control_plane::ControlPlaneLoss;
use crate::engine::RunContext;
use crate::facts::Facts;
use crate::index::{Cluster, NodeSet};
use crate::model::{Body, Kind, Object};
use crate::text::quoted;

const WEBHOOK_KINDS: [Kind; 2] = [Kind::ValidatingWebhookConfiguration, Kind::MutatingWebhookConfiguration];

pub(super) fn on_pod(pod: &Object, facts: Facts<'_>) -> Vec<String> {
    if pod.is_ending() {
        return Vec::new();
    }
    let annotations = &pod.meta.annotations;
    let mut notes = webhooks_over(&pod.meta.namespace, facts);
    match annotations.do_not_disrupt.as_deref() {
        Some("true") => notes.push("`karpenter.sh/do-not-disrupt` stalls Karpenter's drain, not kubectl's".into()),
        Some(time) if is_go_duration(time) => notes.push(format!(
            "`karpenter.sh/do-not-disrupt` stalls Karpenter's drain, not kubectl's, until the pod has run for {time}"
        )),
        _ => {}
    }
    if let Some(value @ ("false" | "on-completion")) = annotations.safe_to_evict.as_deref() {
        notes.push(format!("`safe-to-evict: {value}` stalls the cluster autoscaler's drain, not kubectl's"));
    }
    notes
}

/// A namespace that is not known may have any label.
fn webhooks_over(namespace: &str, facts: Facts<'_>) -> Vec<String> {
    let mut notes = Vec::new();
    for configuration in WEBHOOK_KINDS.into_iter().flat_map(|kind| facts.cluster.all_of_kind(kind)) {
        let Body::EvictionWebhooks(webhooks) = &configuration.body else { continue };
        for webhook in webhooks {
            if facts.namespace(namespace).is_none_or(|known| webhook.namespace_selector.matches(&known.meta.labels)) {
                let (name, owner) = (quoted(&webhook.name), quoted(&configuration.meta.name));
                notes.push(format!("the webhook {name} of {owner} has a say, and may refuse the eviction"));
            }
        }
    }
    notes
}

pub(super) fn on_nodes(drained: &NodeSet, cluster: &Cluster, context: RunContext<'_>) -> Vec<NodeNote> {
    let mut notes = Vec::new();
    for node in cluster.nodes.first(drained, usize::MAX).into_iter().map(|node| node.to_object()) {
        if node.meta.annotations.do_not_disrupt.as_deref() == Some("true") {
            let note = "`karpenter.sh/do-not-disrupt` keeps Karpenter from replacing it, not kubectl from draining it";
            notes.push(NodeNote { node: node.reference(), note: note.into() });
        }
    }
    // A drain leaves the control plane's static pods running, but it is mostly followed by a shutdown.
    if let Some(loss) = ControlPlaneLoss::of(drained, cluster, context)
        && let Some(first) = cluster.nodes.first(&loss.nodes, 1).pop()
    {
        let note = format!("a shutdown after this drain takes {}", loss.describe());
        notes.push(NodeNote { node: first.to_object().reference(), note });
    }
    notes
}

/// Such as `1h30m`. Go knows no days, and no spaces or words.
fn is_go_duration(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || ".hmsun".contains(c))
        && text.parse::<SignedDuration>().is_ok_and(|duration| duration.is_positive())
}
