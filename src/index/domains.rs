//! Topology domains: the nodes that have the same value of a label.

use std::collections::BTreeSet;

use foldhash::HashSet;

use super::nodes::FEW_NODES;
use super::{NodeSet, Nodes};
use crate::work::{Cost, Work};

impl Nodes {
    /// The nodes in the same domain as any of `members`.
    pub fn domains_of(&self, key: &str, members: &NodeSet, work: Work<'_>) -> NodeSet {
        if self.labels.is_unique(key) {
            work.charge(self.set_cost() * 2);
            return members.clone().and(self.with_key(key));
        }
        let values = self.values_on(key, members, i64::MAX, work);
        NodeSet::union(values.into_iter().map(|value| self.with_label(key, value)))
    }

    /// The values of a label on a set of nodes. It stops once there are more than `plenty`.
    pub fn values_on(&self, key: &str, set: &NodeSet, plenty: i64, work: Work<'_>) -> HashSet<&str> {
        let mut values = HashSet::default();
        let mut left = set.clone().and(self.with_key(key));
        while values.len() as i64 <= plenty && work.pay(Cost::LOOKUP + self.set_cost() * 2) {
            let Some(node) = self.iter(&left).next() else { break };
            left.remove(node.id);
            if let Some(value) = node.label(key) {
                values.insert(value);
                left = left.without(self.with_label(key, value));
            }
        }
        values
    }

    /// How many domains a set of nodes is in. Above `plenty` the number is not exact.
    pub fn count_domains(&self, key: &str, set: &NodeSet, plenty: i64, work: Work<'_>) -> i64 {
        if self.labels.is_unique(key) {
            return self.domains_of(key, set, work).len() as i64;
        }
        self.values_on(key, set, plenty, work).len() as i64
    }

    /// The values of a label on a set of nodes, in order. The first few cost little, however many there are.
    pub fn values_in_order<'a: 's, 's>(
        &'a self,
        key: &'s str,
        set: &'s NodeSet,
    ) -> Box<dyn DoubleEndedIterator<Item = &'a str> + 's> {
        if set.len() <= FEW_NODES {
            return Box::new(self.iter(set).filter_map(|node| node.label(key)).collect::<BTreeSet<&str>>().into_iter());
        }
        Box::new(self.label_values(key).filter(|(_, members)| members.overlaps(set)).map(|(value, _)| value.as_str()))
    }
}
