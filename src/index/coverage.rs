//! The kinds that the index holds completely. An object of such a kind that is not in the index does not exist.

use std::collections::BTreeSet;

use crate::model::Kind;

#[derive(Debug, Default)]
pub struct Coverage {
    known: BTreeSet<Kind>,
    /// Whether a listing or a snapshot named the kinds that it covers. Plain files do not.
    is_declared: bool,
}

impl Coverage {
    /// For a kind that was listed, or that a snapshot says it covers.
    pub fn declare(&mut self, kind: Kind) {
        self.is_declared = true;
        self.known.insert(kind);
    }

    /// Files that hold one object of a kind are taken to hold them all.
    pub fn infer(&mut self, kind: Kind) {
        self.known.insert(kind);
    }

    /// For a kind that can no longer be listed.
    pub fn withdraw(&mut self, kind: Kind) {
        self.known.remove(&kind);
    }

    pub fn knows(&self, kind: Kind) -> bool {
        self.known.contains(&kind)
    }

    /// Whether a kind was asked for and not given. Plain files may lack it just because the cluster has none.
    pub fn withholds(&self, kind: Kind) -> bool {
        self.is_declared && !self.knows(kind)
    }

    /// The names of the kinds that a snapshot says it covers; `None` if its source did not say.
    pub fn declared(&self) -> Option<Vec<&'static str>> {
        let built_in = self.known.iter().filter(|kind| **kind != Kind::Custom);
        self.is_declared.then(|| built_in.map(|kind| kind.name()).collect())
    }
}
