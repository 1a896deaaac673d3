//! Switches the selector guard: a ValidatingAdmissionPolicy that refuses pods without their namespace's node selector.
//!
//! The guard covers for Berth while it is down, and reads two annotations of the MutatingWebhookConfiguration. It must
//! be on only while every replica would merge the same selector, or it would refuse pods that Berth has handled.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::admission::mutations::namespace_selector;
use crate::policy::Policy;

/// `on`, `off`, or `off until TIME`.
pub(super) const SWITCH: &str = "berth/selector-guard";
const DEFAULT_SELECTOR: &str = "berth/default-node-selector";
/// The guard lets a pod with this label pass: Berth has seen the pod, and has left it without the selector.
pub const LACKS_SELECTOR_LABEL: &str = "berth/lacks-namespace-selector";

const PAUSED: &str = "off until ";
/// A kubelet takes up to 90 s to give its replica a changed policy.
const PAUSE: SignedDuration = SignedDuration::from_secs(120);

/// Whether a policy has the selector of each namespace merged into its pods.
pub fn merges_selectors(policy: &Policy) -> bool {
    !policy.holds_back_mutations() && policy.spec.mutations.get(namespace_selector::MUTATION.id) == Some(&true)
}

/// What a replica's policy asks of the guard.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Wish {
    is_on: bool,
    default_selector: String,
}

/// What a replica knows in one round.
pub(super) struct Situation<'a> {
    /// The value of [`SWITCH`].
    pub switch: &'a str,
    /// This replica's `Wish` has changed, and other replicas may still have the old policy.
    pub others_may_differ: bool,
    pub has_older_replica: bool,
    /// The API server has called this replica's `/mutate`.
    pub is_reached: bool,
    pub now: Timestamp,
}

impl Wish {
    pub fn of(policy: &Policy) -> Self {
        let default_selector = policy.default_selector().map(ToString::to_string).unwrap_or_default();
        Self { is_on: merges_selectors(policy), default_selector }
    }

    /// The annotations to set.
    pub fn annotations(&self, situation: &Situation<'_>) -> BTreeMap<&'static str, String> {
        let Situation { switch, others_may_differ, has_older_replica, is_reached, now } = *situation;
        if others_may_differ {
            let end = now.checked_add(PAUSE).unwrap_or(now);
            return [(SWITCH, format!("{PAUSED}{end:.0}"))].into();
        }
        let end_of_pause = switch.strip_prefix(PAUSED).and_then(|end| end.parse::<Timestamp>().ok());
        if end_of_pause.is_some_and(|end| now < end) {
            return BTreeMap::new();
        }
        // An install that the API server cannot reach must not start to refuse pods.
        let has_been_reached = is_reached || switch == "on";
        let is_on = self.is_on && has_been_reached && !has_older_replica;
        [(SWITCH, if is_on { "on" } else { "off" }.into()), (DEFAULT_SELECTOR, self.default_selector.clone())].into()
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::testing::policy_of;

    fn steady(switch: &str) -> Situation<'_> {
        let now = "2027-06-30T12:00:00Z".parse().unwrap();
        Situation { switch, others_may_differ: false, has_older_replica: false, is_reached: true, now }
    }

    #[rstest]
    #[case::by_default("", steady(""), Some("on"))]
    #[case::a_trial_run("maxAction: warn", steady("on"), Some("off"))]
    #[case::no_merge("mutations: {namespace-selector: false}", steady("on"), Some("off"))]
    #[case::never_reached("", Situation { is_reached: false, ..steady("") }, Some("off"))]
    #[case::a_replica_that_gets_no_calls("", Situation { is_reached: false, ..steady("on") }, Some("on"))]
    #[case::an_upgrade("", Situation { has_older_replica: true, ..steady("") }, Some("off"))]
    #[case::a_change("", Situation { others_may_differ: true, ..steady("on") }, Some("off until 2027-06-30T12:02:00Z"))]
    #[case::during_the_pause("", steady("off until 2027-06-30T12:00:01Z"), None)]
    #[case::after_the_pause("", steady("off until 2027-06-30T12:00:00Z"), Some("on"))]
    fn the_switch(#[case] policy: &str, #[case] situation: Situation<'_>, #[case] expected: Option<&str>) {
        let annotations = Wish::of(&policy_of(policy)).annotations(&situation);
        assert_eq!(annotations.get(SWITCH).map(String::as_str), expected);
    }
}
