//! What a successor's place rests on that no fact shows.

use crate::analysis::unmodelled::Unmodelled;
use crate::facts::ClaimState;
use crate::scheduler::AdmittedPod;
use crate::text::quoted;

/// What must be true, beyond the facts, for a pod to run.
#[derive(Clone, Debug)]
pub struct Doubt {
    /// A clause that starts with "if".
    pub condition: String,
    pub remedy: &'static str,
}

impl Doubt {
    /// Those that hold for a pod wherever it goes.
    pub(super) fn all_of(pod: &AdmittedPod<'_>) -> Vec<Self> {
        let mut doubts = Vec::new();
        for unmodelled in Unmodelled::of(pod) {
            // The nodes that list it are counted, and the others are not used.
            if matches!(&unmodelled, Unmodelled::Devices(resource) if !pod.takes_from_devices(resource)) {
                continue;
            }
            doubts.push(Self { condition: unmodelled.condition(), remedy: "check that by hand" });
        }
        // Without the claim's name, it is the same for every replica.
        if pod.claims().iter().any(|claim| matches!(claim.state, ClaimState::Unknown | ClaimState::VolumeUnknown)) {
            doubts.push(Self {
                condition: "if another node can reach its volumes, which are not among the facts".into(),
                remedy: "pass the claims and the volumes too, as `berth snapshot` and --live do",
            });
        }
        if let Some(taint) = pod.taint_left_to_the_plugin(pod.usable_nodes()) {
            let condition = format!("if the API server adds a toleration for {}", quoted(taint));
            doubts.push(Self { condition, remedy: "write that toleration into its template" });
        }
        doubts
    }
}
