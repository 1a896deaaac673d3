//! A pod that goes to the control plane mostly says so twice, by its new label or taint and by its old one. That is one
//! cause, and gives one finding.

use super::Finding;
use crate::check::Place;

const FOLDED_RULES: [&str; 2] = ["control-plane-requested", "control-plane-tolerated"];
/// A hint spells out each value, so it must not grow without end.
const MAX_PLACES: usize = 4;

/// Comes after the excuses, which go value by value.
pub(super) fn fold_repeats(findings: &mut Vec<Finding>) {
    findings.dedup_by(|next, first| {
        let key = |finding: &Finding| (finding.rule.position, finding.pod, finding.action, finding.would_deny);
        let is_a_repeat = FOLDED_RULES.contains(&first.rule.id.as_str()) && key(first) == key(next);
        if !is_a_repeat || first.violation.places.len() >= MAX_PLACES || next.violation.is_unfinished() {
            return false;
        }
        let again = |place: Place| Place { label: "and so does this".into(), ..place };
        first.violation.places.extend(next.violation.places.drain(..).map(again));
        first.violation.fingerprint.offending_values.append(&mut next.violation.fingerprint.offending_values);
        if let (Some(suggested), Some(more)) = (&mut first.suggested_override, &next.suggested_override) {
            suggested.merge(more);
        }
        true
    });
}
