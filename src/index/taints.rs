//! The taints that keep pods off nodes. A cluster may have one for each team, so they are indexed by key.

use std::collections::{BTreeMap, BTreeSet};

use super::node_set::remove_from;
use super::{NodeId, NodeSet};
use crate::model::{NO_EXECUTE, NO_SCHEDULE, Taint};

const EFFECTS: [&str; 2] = [NO_SCHEDULE, NO_EXECUTE];

/// A taint, with all its nodes.
pub type Tainted<'a> = (&'a Taint, &'a NodeSet);

#[derive(Default)]
pub struct Taints {
    nodes: BTreeMap<Taint, NodeSet>,
    /// For each of `EFFECTS`, since one toleration may take all the taints of an effect.
    counts: [Counts; 2],
}

/// How many taints each node has: the set at index `n` holds the nodes with more than `n` taints.
#[derive(Default)]
struct Counts(Vec<NodeSet>);

impl Taints {
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Tainted<'_>> + Clone {
        self.nodes.iter()
    }

    /// Those whose key starts with `prefix`.
    pub fn with_prefix<'a, 'p>(&'a self, prefix: &'p str) -> impl Iterator<Item = Tainted<'a>> + use<'a, 'p> {
        let first = Taint { key: prefix.into(), ..Taint::default() };
        self.nodes.range(first..).take_while(move |(taint, _)| taint.key.starts_with(prefix))
    }

    /// The taints with this key. As in a toleration, an empty key matches all.
    pub fn with_key<'a, 'k>(&'a self, key: &'k str) -> impl Iterator<Item = Tainted<'a>> + use<'a, 'k> {
        self.with_prefix(key).take_while(move |(taint, _)| key.is_empty() || taint.key == key)
    }

    pub fn get(&self, taint: &Taint) -> Option<Tainted<'_>> {
        self.nodes.get_key_value(taint)
    }

    /// The nodes that have a taint with one of these effects, outside `excepted`: those with more such taints in total
    /// than excepted ones.
    pub fn nodes_with_others_than<'a>(
        &self,
        excepted: impl IntoIterator<Item = Tainted<'a>>,
        is_heeded: impl Fn(&str) -> bool,
    ) -> NodeSet {
        let distinct: BTreeMap<&Taint, &NodeSet> = excepted.into_iter().collect();
        let mut tainted = NodeSet::default();
        for (effect, counts) in EFFECTS.into_iter().zip(&self.counts).filter(|(effect, _)| is_heeded(effect)) {
            let mut of_excepted = Counts::default();
            for (_, nodes) in distinct.iter().filter(|(taint, _)| taint.effect == effect) {
                of_excepted.add(nodes);
            }
            if let Some(with_more) = counts.0.get(of_excepted.0.len()) {
                tainted = tainted.or(with_more);
            }
            for (in_all, of_excepted) in counts.0.iter().zip(&of_excepted.0) {
                tainted = tainted.or(&in_all.clone().without(of_excepted));
            }
        }
        tainted
    }

    pub(super) fn insert(&mut self, node: NodeId, taints: &[Taint]) {
        for (effect, Counts(counts)) in EFFECTS.into_iter().zip(&mut self.counts) {
            let distinct: BTreeSet<&Taint> = taints.iter().filter(|taint| taint.effect == effect).collect();
            if counts.len() < distinct.len() {
                counts.resize_with(distinct.len(), NodeSet::default);
            }
            for (taint, with_more) in distinct.into_iter().zip(counts) {
                self.nodes.entry(taint.clone()).or_default().insert(node);
                with_more.insert(node);
            }
        }
    }

    pub(super) fn remove(&mut self, node: NodeId, taints: &[Taint]) {
        for taint in taints {
            remove_from(&mut self.nodes, taint, node);
        }
        for Counts(counts) in &mut self.counts {
            for with_more in counts.iter_mut().take(taints.len()) {
                with_more.remove(node);
            }
            while counts.pop_if(|nodes| nodes.is_empty()).is_some() {}
        }
    }
}

impl Counts {
    /// Counts one more for each of these nodes.
    fn add(&mut self, nodes: &NodeSet) {
        let mut carried = nodes.clone();
        for with_more in &mut self.0 {
            let were_in = carried.clone().and(with_more);
            *with_more = carried.or(with_more);
            if were_in.is_empty() {
                return;
            }
            carried = were_in;
        }
        self.0.push(carried);
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::proptest;
    use proptest::sample::select;

    use super::Taints;
    use crate::model::Taint;

    fn choices() -> Vec<Taint> {
        ["a:NoSchedule", "a:NoExecute", "a=1:NoSchedule", "ab:NoSchedule", "b:PreferNoSchedule"]
            .map(|text| text.parse().unwrap())
            .into()
    }

    proptest! {
        #[test]
        fn counting_gives_the_answer_of_looking_at_each_node(
            nodes in vec(vec(select(choices()), 0..6), 1..8),
            key in select(vec!["", "a", "ab", "c"]),
            effect in select(vec!["NoSchedule", "NoExecute"]),
        ) {
            let mut taints = Taints::default();
            for (node, own) in nodes.iter().enumerate() {
                taints.insert(node, own);
            }
            taints.remove(0, &nodes[0]);

            let is_excepted = |taint: &Taint| (!key.is_empty() && taint.key == key) || taint.effect == effect;
            let by_key = taints.with_key(key).filter(|_| !key.is_empty());
            let found: Vec<usize> = taints.nodes_with_others_than(by_key, |other| other != effect).iter().collect();
            let has_another = |node: &usize| nodes[*node].iter().any(|taint| taint.repels() && !is_excepted(taint));
            assert_eq!(found, (1..nodes.len()).filter(has_another).collect::<Vec<_>>());
        }
    }
}
