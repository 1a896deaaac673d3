//! Asks the cluster's memory before working an answer out.
//!
//! Only commands do. A review works out all that it needs and pays for it, so that its verdict does not depend on the
//! reviews before it, and no requester can fill the memory.

use std::hash::Hash;
use std::sync::Arc;

use super::Facts;
use crate::index::{Answer, Basis, Edited, NodeSet};
use crate::model::Kind;

/// An answer for each of some nodes, as the sets that it puts them in.
#[derive(Clone, Default)]
pub struct NodeAnswers {
    /// The nodes for which it holds until they are edited.
    pub settled: NodeSet,
    pub sets: Vec<NodeSet>,
}

impl Answer for NodeAnswers {}

impl Facts<'_> {
    /// See [`Memory::revise`](crate::index::Memory::revise). The question must hold all that the answer depends on,
    /// beside its basis.
    pub fn revise<T: Answer>(
        self,
        question: impl Hash,
        basis: Basis<'_>,
        revise: impl FnOnce(&mut Arc<T>, Option<Edited<'_>>),
    ) -> Arc<T> {
        if !self.remembers() {
            let mut answer = Arc::default();
            revise(&mut answer, None);
            return answer;
        }
        let view = self.siblings.and_then(|(siblings, file)| siblings.view_from(file, basis));
        self.cluster.memory.revise((question, view), basis, revise)
    }

    pub fn remembers(self) -> bool {
        !self.work.is_limited() && self.fetched.is_empty() && self.edit.is_none()
    }

    /// Like `revise`, for an answer that holds as it is until an edit of its basis ends it.
    pub fn recall<T: Answer>(self, question: impl Hash, basis: Basis<'_>, work_out: impl FnOnce() -> T) -> Arc<T> {
        self.revise(question, basis, |answer, edited| {
            if edited.is_none() {
                *answer = Arc::new(work_out());
            }
        })
    }

    /// The `sets` of an answer for the nodes of `among`. `work_out` is asked only about those that are not settled.
    pub fn recall_by_node(
        self,
        question: impl Hash,
        kinds: &[Kind],
        among: &NodeSet,
        work_out: impl FnOnce(&NodeSet) -> NodeAnswers,
    ) -> Vec<NodeSet> {
        let answers = self.revise(question, Basis::Kinds(kinds), |answers: &mut Arc<NodeAnswers>, edited| {
            let NodeAnswers { settled, sets } = Arc::make_mut(answers);
            for node in edited.iter().flat_map(|edited| edited.nodes) {
                settled.remove(*node);
            }
            let open = among.clone().without(settled);
            let new = work_out(&open);
            *settled = new.settled.or(settled);
            sets.resize_with(new.sets.len(), NodeSet::default);
            for (set, new) in sets.iter_mut().zip(new.sets) {
                *set = std::mem::take(set).without(&open).or(&new);
            }
        });
        answers.sets.iter().map(|set| set.clone().and(among)).collect()
    }
}
