//! The answers that a command keeps, since thousands of pods ask the same questions of one cluster.
//!
//! A real change to the cluster ends them all. A simulation's edit mostly concerns a few nodes, so it is logged, and an
//! answer is worked out again only for those.

use std::any::{Any, TypeId};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use parking_lot::Mutex;

use super::{NodeId, NodeSet};
use crate::model::Kind;
use crate::text::Str;

/// With more than this, all are dropped. Questions that never come again must not fill the memory.
const MAX_BYTES: usize = 128 << 20;
/// What a small answer counts as, so that no more than a few thousand are kept.
const MIN_BYTES: usize = 32 << 10;

#[derive(Default)]
pub struct Memory {
    answers: Mutex<Answers>,
    /// The nodes and the PersistentVolumes that edits have concerned, in that order.
    nodes: Vec<NodeId>,
    volumes: Vec<Str>,
    edits: usize,
    /// For each kind, the number of the last edit that concerned more than a few nodes.
    sweeping_edits: HashMap<Kind, usize>,
    /// A part of the questions whose answers end when any node goes.
    pub removed_nodes: usize,
}

#[derive(Default)]
struct Answers {
    by_question: HashMap<Question, Arc<Mutex<Kept>>>,
    /// What each took when it was first given.
    bytes: usize,
}

/// What an answer rests on.
#[derive(Clone, Copy)]
pub enum Basis<'k> {
    /// Nodes, their pods, and objects of these kinds. It is revised after an edit, unless that sweeps one of the kinds.
    Kinds(&'k [Kind]),
    /// Any edit ends it.
    Everything,
}

/// What has been edited since an answer was last given, with repeats.
#[derive(Clone, Copy)]
pub struct Edited<'m> {
    pub nodes: &'m [NodeId],
    pub volumes: &'m [Str],
}

/// Something that can be kept.
pub trait Answer: Any + Default + Send + Sync {
    /// False if it is as quickly worked out again.
    fn is_worth_keeping(&self) -> bool {
        true
    }

    /// For one that can take much more than a set of nodes.
    fn rough_bytes(&self) -> usize {
        0
    }
}

/// Tells a value from all others in a question, where it is too large to be a part of that. A copy gets a new one.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Serial(u64);

/// The type of the answer, and all that the question feeds to a hasher. So two are equal only if their questions are.
#[derive(PartialEq, Eq, Hash)]
struct Question(TypeId, Vec<u8>);

struct Kept {
    answer: Arc<dyn Any + Send + Sync>,
    seen: Progress,
}

/// How long the logs were.
#[derive(Clone, Copy)]
struct Progress {
    edits: usize,
    nodes: usize,
    volumes: usize,
}

impl Memory {
    /// Calls `revise` on the answer that was last given and what has been edited since, or on an empty one and `None`.
    pub fn revise<T: Answer>(
        &self,
        question: impl Hash,
        basis: Basis<'_>,
        revise: impl FnOnce(&mut Arc<T>, Option<Edited<'_>>),
    ) -> Arc<T> {
        let mut key = Question(TypeId::of::<T>(), Vec::with_capacity(128));
        question.hash(&mut key);
        let now = Progress { edits: self.edits, nodes: self.nodes.len(), volumes: self.volumes.len() };
        let known = self.answers.lock().by_question.get(&key).cloned();
        if let Some(known) = known
            && let Kept { answer, seen } = &mut *known.lock()
            && self.still_holds(basis, *seen)
            // Taken out, so that it has no second owner and can be changed in place.
            && let Ok(mut own) = std::mem::replace(answer, Arc::new(())).downcast::<T>()
        {
            revise(&mut own, Some(Edited { nodes: &self.nodes[seen.nodes..], volumes: &self.volumes[seen.volumes..] }));
            (*answer, *seen) = (own.clone(), now);
            return own;
        }
        let mut answer = Arc::<T>::default();
        revise(&mut answer, None);
        if answer.is_worth_keeping() {
            let mut answers = self.answers.lock();
            if answers.bytes >= MAX_BYTES {
                *answers = Answers::default();
            }
            let kept = Arc::new(Mutex::new(Kept { answer: answer.clone(), seen: now }));
            if answers.by_question.insert(key, kept).is_none() {
                answers.bytes += answer.rough_bytes().max(MIN_BYTES);
            }
        }
        answer
    }

    fn still_holds(&self, basis: Basis<'_>, seen: Progress) -> bool {
        match basis {
            Basis::Kinds(kinds) => kinds.iter().all(|kind| self.sweeping_edits.get(kind) <= Some(&seen.edits)),
            Basis::Everything => seen.edits == self.edits,
        }
    }

    /// Logs an edit of an object. `nodes` are those that it concerns, or `None` if it may concern any.
    pub(super) fn log(&mut self, kind: Kind, name: &str, nodes: Option<Vec<NodeId>>) {
        self.edits += 1;
        if kind == Kind::PersistentVolume {
            self.volumes.push(name.into());
        }
        match nodes {
            Some(nodes) => self.nodes.extend(nodes),
            None => drop(self.sweeping_edits.insert(kind, self.edits)),
        }
    }

    pub(super) fn forget(&mut self) {
        if !self.answers.get_mut().by_question.is_empty() {
            *self = Self::default();
        }
    }
}

impl Edited<'_> {
    pub fn node_set(self) -> NodeSet {
        self.nodes.iter().copied().collect()
    }
}

impl Hasher for Question {
    fn write(&mut self, bytes: &[u8]) {
        self.1.extend_from_slice(bytes);
    }

    /// Nothing asks for it.
    fn finish(&self) -> u64 {
        self.1.len() as u64
    }
}

impl Default for Serial {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl Clone for Serial {
    fn clone(&self) -> Self {
        Self::default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each time that it was revised, for which nodes.
    #[derive(Clone, Default)]
    struct Revisions(Vec<Option<Vec<NodeId>>>);

    impl Answer for Revisions {}

    fn ask(memory: &Memory, question: impl Hash, basis: Basis<'_>) -> Vec<Option<Vec<NodeId>>> {
        let note = |answer: &mut Arc<Revisions>, edited: Option<Edited<'_>>| {
            Arc::get_mut(answer).unwrap().0.push(edited.map(|edited| edited.nodes.to_vec()));
        };
        memory.revise(question, basis, note).0.clone()
    }

    #[test]
    fn an_answer_hears_of_each_edited_node_once() {
        let (mut memory, basis) = (Memory::default(), Basis::Kinds(&[Kind::Namespace]));
        memory.log(Kind::Pod, "early", Some(vec![1]));
        ask(&memory, "q", basis);
        memory.log(Kind::Pod, "web", Some(vec![2, 3]));
        memory.log(Kind::LimitRange, "of another kind", None);
        ask(&memory, "q", basis);
        assert_eq!(ask(&memory, "q", basis), [None, Some(vec![2, 3]), Some(vec![])]);
    }

    #[test]
    fn an_edit_of_its_basis_ends_it() {
        let mut memory = Memory::default();
        let ask_both = |memory: &Memory| {
            [ask(memory, 1, Basis::Kinds(&[Kind::Namespace])).len(), ask(memory, 2, Basis::Everything).len()]
        };
        ask_both(&memory);
        assert_eq!(ask_both(&memory), [2, 2]);
        memory.log(Kind::Pod, "web", Some(Vec::new()));
        assert_eq!(ask_both(&memory), [3, 1]);
        memory.log(Kind::Namespace, "shop", None);
        assert_eq!(ask_both(&memory), [1, 1]);
        memory.forget();
        assert_eq!(ask_both(&memory), [1, 1]);
    }

    #[test]
    fn a_few_large_answers_fill_it() {
        #[derive(Default)]
        struct Large;

        impl Answer for Large {
            fn rough_bytes(&self) -> usize {
                MAX_BYTES / 4
            }
        }

        let memory = Memory::default();
        let first = memory.revise::<Large>(0, Basis::Everything, |_, _| {});
        let owners = [1, 2, 3, 4].map(|question| {
            memory.revise::<Large>(question, Basis::Everything, |_, _| {});
            Arc::strong_count(&first)
        });
        assert_eq!(owners, [2, 2, 2, 1]);
    }

    #[test]
    fn questions_with_the_same_letters_are_not_the_same() {
        let memory = Memory::default();
        ask(&memory, ("ab", "c"), Basis::Everything);
        assert_eq!(ask(&memory, ("a", "bc"), Basis::Everything), [None]);
    }
}
