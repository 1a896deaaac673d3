//! The labels of nodes. Thousands of nodes have the same few dozen, so each label is kept once.

use std::sync::Arc;

use foldhash::HashSet;

use crate::model::Labels;
use crate::text::Str;

/// A key and its value.
type Label = (Str, Str);

/// The labels of one node, in key order.
#[derive(Default)]
pub(super) struct NodeLabels(Box<[Arc<Label>]>);

impl NodeLabels {
    pub fn get(&self, key: &str) -> Option<&str> {
        let at = self.0.binary_search_by(|label| label.0.as_str().cmp(key)).ok()?;
        self.0.get(at).map(|label| label.1.as_str())
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = (&Str, &Str)> {
        self.0.iter().map(|label| (&label.0, &label.1))
    }

    pub fn to_labels(&self) -> Labels {
        self.iter().map(|(key, value)| (key.clone(), value.clone())).collect()
    }
}

/// Every label that some node has.
#[derive(Default)]
pub(super) struct LabelStock(HashSet<Arc<Label>>);

impl LabelStock {
    pub fn acquire(&mut self, labels: &Labels) -> NodeLabels {
        NodeLabels(labels.iter().map(|(key, value)| self.share((key.clone(), value.clone()))).collect())
    }

    fn share(&mut self, label: Label) -> Arc<Label> {
        if let Some(known) = self.0.get(&label) {
            return known.clone();
        }
        let new = Arc::new(label);
        self.0.insert(new.clone());
        new
    }

    /// Releases a node's labels, and forgets those that no other node has.
    pub fn release(&mut self, labels: NodeLabels) {
        for label in labels.0 {
            // Only this node and `LabelStock` hold a reference.
            if Arc::strong_count(&label) == 2 {
                self.0.remove(&label);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::LabelStock;
    use crate::model::Labels;

    fn labels(host: &str) -> Labels {
        Labels::from_iter([("zone".into(), "a".into()), ("host".into(), host.into())])
    }

    #[test]
    fn a_label_is_kept_once_and_goes_with_its_last_node() {
        let mut stock = LabelStock::default();
        let first = stock.acquire(&labels("n1"));
        let second = stock.acquire(&labels("n2"));
        assert_eq!(stock.0.len(), 3);

        stock.release(first);
        assert_eq!(stock.0.len(), 2);
        assert_eq!(second.to_labels(), labels("n2"));
        assert_eq!((second.get("host"), second.get("zone"), second.get("rack")), (Some("n2"), Some("a"), None));

        stock.release(second);
        assert!(stock.0.is_empty());
    }
}
