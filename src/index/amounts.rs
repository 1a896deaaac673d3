//! One number for each node, kept as one set of nodes for each binary digit.
//!
//! So to compare all nodes with a number, or to find the highest, takes a few dozen operations on sets, and no walk
//! over the nodes.

use super::{NodeId, NodeSet};

/// A node whose number was never set has 0, and so has one whose number is negative.
#[derive(Clone, Default)]
pub struct Amounts {
    of_node: Vec<u64>,
    /// The nodes whose number has each digit, the lowest digit first.
    with_digit: Vec<NodeSet>,
}

fn digits_of(number: u64) -> usize {
    (u64::BITS - number.leading_zeros()) as usize
}

impl Amounts {
    pub fn set(&mut self, node: NodeId, amount: i64) {
        let amount = u64::try_from(amount).unwrap_or(0);
        if self.of_node.len() <= node {
            self.of_node.resize(node + 1, 0);
        }
        if self.with_digit.len() < digits_of(amount) {
            self.with_digit.resize_with(digits_of(amount), NodeSet::default);
        }
        let mut changed = std::mem::replace(&mut self.of_node[node], amount) ^ amount;
        while changed != 0 {
            self.with_digit[changed.trailing_zeros() as usize].toggle(node);
            changed &= changed - 1;
        }
    }

    /// Like `set`, unless the node has more.
    pub fn raise(&mut self, node: NodeId, amount: i64) {
        if u64::try_from(amount).ok().as_ref() > self.of_node.get(node) {
            self.set(node, amount);
        }
    }

    pub fn are_all_zero(&self) -> bool {
        self.with_digit.iter().all(NodeSet::is_empty)
    }

    /// The nodes that have this much or more. It must be above 0.
    pub fn at_least(&self, amount: i64) -> NodeSet {
        let amount = amount.unsigned_abs();
        if digits_of(amount) > self.with_digit.len() {
            return NodeSet::default();
        }
        // After each digit, these are the nodes that have enough if only the digits so far count.
        let mut digits = self.with_digit.iter().enumerate().skip(amount.trailing_zeros() as usize);
        let mut enough = digits.next().map(|(_, nodes)| nodes.clone()).unwrap_or_default();
        for (digit, nodes) in digits {
            enough = if (amount >> digit) & 1 == 1 { enough.and(nodes) } else { enough.or(nodes) };
        }
        enough
    }

    /// Those of `among` that have the most.
    pub fn highest(&self, mut among: NodeSet) -> NodeSet {
        for nodes in self.with_digit.iter().rev() {
            if among.overlaps(nodes) {
                among = among.and(nodes);
            }
        }
        among
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    fn any_amount() -> impl Strategy<Value = i64> {
        prop_oneof![-3..20_i64, any::<i64>(), Just(i64::MAX)]
    }

    proptest! {
        #[test]
        fn agrees_with_a_list(changes in vec((0..70_usize, any_amount()), 0..200), bound in any_amount()) {
            let (mut amounts, mut list) = (Amounts::default(), [0; 70]);
            for (node, amount) in changes {
                amounts.set(node, amount);
                list[node] = amount.max(0);
            }
            let nodes_with = |test: &dyn Fn(i64) -> bool| (0..70).filter(|node| test(list[*node])).collect::<Vec<_>>();
            let (bound, most) = (bound.max(1), *list.iter().max().unwrap());
            assert_eq!(amounts.at_least(bound).iter().collect::<Vec<_>>(), nodes_with(&|own| own >= bound));
            assert_eq!(amounts.highest((0..70).collect()).iter().collect::<Vec<_>>(), nodes_with(&|own| own == most));
        }
    }
}
