//! What the pools would do for a pod.

use crate::check::diagnosis::unseen_pools;
use crate::scheduler::filters::Filters;
use crate::text::Str;

/// The pools' answers to one pod.
#[derive(Default)]
pub struct PoolAnswers {
    /// Those that may add a node for it.
    pub offering: Vec<Str>,
    /// Those that cannot be read, and are not ruled out by the pod itself.
    pub unknown: Vec<Str>,
    /// If none offers, why not.
    pub obstacle: Option<String>,
}

impl PoolAnswers {
    pub(super) fn of(filters: &Filters<'_, '_>) -> Self {
        let pod = filters.pod;
        let mut answers = Self::default();
        if pod.is_daemon_set() || pod.pools().is_empty() {
            return Self { obstacle: unseen_pools(pod.facts).map(String::from), ..answers };
        }
        let Some(neighbours) = filters.neighbours() else { return answers };
        for offer in pod.ask_pools(filters.claims, &neighbours).flatten() {
            let names = if offer.pool.is_unknown() { &mut answers.unknown } else { &mut answers.offering };
            names.push(offer.pool.name.clone());
        }
        if let Err(Some(miss)) = pod.offer_or_miss(filters.claims, &neighbours) {
            answers.obstacle = miss.describe(pod.facts).map(|obstacle| format!("No pool can add a node: {obstacle}"));
        }
        answers
    }
}
