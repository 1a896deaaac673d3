//! How a node differs from the one that its pool would make in its place.

use std::collections::BTreeSet;

use crate::index::NodeRef;
use crate::model::{LabelTest, Labels, Pool, Provisioner, Taint, label};

/// The ends of the labels that leave a machine's size as it is, though they describe its type.
const OF_ANY_SIZE: [&str; 6] = ["-family", "-category", "-generation", "-manufacturer", "-series", "-version"];

/// A pool before and after a change. Without a change, both are the same.
pub struct PoolChange<'a> {
    pub old: &'a Pool,
    pub new: &'a Pool,
    /// Its controller replaces every node, even one that looks as it should.
    pub replaces_all: bool,
    /// Each label that either version lists, with what the new one asks of it.
    labels: Vec<(&'a str, Vec<LabelTest<'a>>)>,
}

/// What takes the place of a node that has drifted.
pub enum Drift {
    /// A node of the same size in the same zone can, with these labels and taints.
    Alike { labels: Labels, taints: Vec<Taint> },
    /// The pool makes no node of its size, or none in its zone.
    Unlike,
}

impl<'a> PoolChange<'a> {
    pub fn new(old: &'a Pool, new: &'a Pool, replaces_all: bool) -> Self {
        let keys: BTreeSet<&str> = old.labels.iter().chain(new.labels.iter()).map(|(key, _)| key.as_str()).collect();
        let labels = keys.into_iter().map(|key| (key, new.tests(key).collect())).collect();
        Self { old, new, replaces_all, labels }
    }

    /// Whether the node differs from what its pool would make. Unlike `drift_of`, it builds no replacement.
    pub fn makes_drift(&self, node: NodeRef<'_>) -> bool {
        let own = &node.node.spec.taints;
        self.replaces_all
            || !self.new.taints.iter().all(|taint| own.contains(taint))
            || own.iter().any(|taint| self.drops(taint))
            || self.labels_amiss(node).next().is_some()
    }

    /// `None` if the node is as its pool would make it.
    pub fn drift_of(&self, node: NodeRef<'_>) -> Option<Drift> {
        if !self.makes_drift(node) {
            return None;
        }
        let mut labels = node.to_object().meta.labels;
        for (key, tests) in self.labels_amiss(node) {
            match self.new.values(key).and_then(|values| values.first().copied()) {
                _ if fixes_size_or_place(key) => return Some(Drift::Unlike),
                Some(value) => labels.insert(key, value.clone()),
                None if tests.iter().all(|test| *test == LabelTest::DoesNotExist) => drop(labels.remove(key)),
                None => return Some(Drift::Unlike),
            }
        }
        let mut taints: Vec<Taint> = node.node.spec.taints.iter().filter(|taint| !self.drops(taint)).cloned().collect();
        Taint::add_all(self.new.taints.iter().cloned(), &mut taints);
        Some(Drift::Alike { labels, taints })
    }

    fn labels_amiss(&self, node: NodeRef<'_>) -> impl Iterator<Item = &(&'a str, Vec<LabelTest<'a>>)> {
        self.labels.iter().filter(move |(key, tests)| {
            let value = node.label(key);
            !tests.iter().all(|test| test.passes(value)) && (value.is_some() || !self.is_not_ours(key))
        })
    }

    fn drops(&self, taint: &Taint) -> bool {
        self.old.taints.contains(taint) && !self.new.taints.contains(taint)
    }

    /// Whether the cloud or the controller sets a label. Karpenter does not hold it against a node to lack one.
    fn is_not_ours(&self, key: &str) -> bool {
        match self.new.provisioner {
            Provisioner::Karpenter(provider) => provider.knows(key) || key.starts_with("karpenter.sh/"),
            _ => matches!(key, label::OS | label::ARCH | label::ZONE),
        }
    }
}

fn fixes_size_or_place(key: &str) -> bool {
    let is_a_place = matches!(key, label::ZONE | label::REGION) || key.ends_with("/zone-id");
    is_a_place || (label::describes_instance_type(key) && !OF_ANY_SIZE.iter().any(|end| key.ends_with(end)))
}
