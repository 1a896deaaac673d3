//! The annotations that stall an autoscaler's own drain. kubectl reads none of them.

use jiff::SignedDuration;

use super::NodeNote;
use crate::model::Object;

/// What a pod's annotations mean for an upgrade that an autoscaler carries out.
pub(super) fn on_pod(pod: &Object) -> Vec<String> {
    if pod.is_ending() {
        return Vec::new();
    }
    let annotations = &pod.meta.annotations;
    let mut notes = Vec::new();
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

pub(super) fn on_node(node: &Object) -> Option<NodeNote> {
    let note = "`karpenter.sh/do-not-disrupt` keeps Karpenter from replacing it, not kubectl from draining it";
    let is_marked = node.meta.annotations.do_not_disrupt.as_deref() == Some("true");
    is_marked.then(|| NodeNote { node: node.reference(), note: note.into() })
}

/// Such as `1h30m`. Go knows no days, and no spaces or words.
fn is_go_duration(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_digit() || ".hmsun".contains(c))
        && text.parse::<SignedDuration>().is_ok_and(|duration| duration.is_positive())
}
