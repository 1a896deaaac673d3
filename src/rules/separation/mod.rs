//! Rules about keeping pods apart or together: topology spread, and affinity between pods.

mod pod_affinity_unmatched;
mod separation_no_effect;
mod spread_capacity;
mod zone_not_survived;

use crate::check::Rule;

pub(super) const RULES: &[Rule] =
    &[spread_capacity::RULE, separation_no_effect::RULE, pod_affinity_unmatched::RULE, zone_not_survived::RULE];
