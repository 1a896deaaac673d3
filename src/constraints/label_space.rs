//! The labels that a pool's next node may have.

use std::collections::BTreeMap;

use super::solver::has_solution;
use super::{Constraints, NODE_NAME, Requirement};
use crate::model::{LabelTest, Pool, label};
use crate::text::Str;
use crate::work::{Cost, Work};

/// Stands for the name of a node that does not exist yet, which no selector can know.
static NEW_NODE: [Str; 1] = [Str::const_new("(new node)")];

/// What a pool allows, narrowed by what is demanded of the node. Keys are canonical.
#[derive(Clone)]
pub struct LabelSpace<'a> {
    pub pool: &'a Pool,
    demands: BTreeMap<&'a str, Vec<LabelTest<'a>>>,
}

impl<'a> LabelSpace<'a> {
    /// Every node that the pool could add.
    pub fn of(pool: &'a Pool) -> Self {
        Self { pool, demands: BTreeMap::new() }
    }

    /// Every test that this label must pass: the pool's, and the demands.
    pub fn tests(&self, key: &str) -> Vec<LabelTest<'a>> {
        let key = label::canonical(key);
        let mut tests: Vec<LabelTest<'a>> = match key {
            NODE_NAME | label::HOSTNAME if !self.pool.labels.contains(key) => vec![LabelTest::In(&NEW_NODE)],
            _ => self.pool.tests(key).collect(),
        };
        tests.extend(self.demands.get(key).into_iter().flatten());
        tests
    }

    /// The keys of which the pool or a demand says anything.
    pub fn keys(&self) -> impl Iterator<Item = &'a str> {
        self.pool.labels.iter().map(|(key, _)| key.as_str()).chain(self.demands.keys().copied())
    }

    /// Whether anything is demanded of a label, beyond what the pool says.
    pub fn is_narrowed_on(&self, key: &str) -> bool {
        self.demands.contains_key(key)
    }

    /// Whether a node can exist on which each test of `more` has the result beside it. True if the work runs out.
    fn solves(&self, key: &str, more: &[(LabelTest<'_>, bool)], work: Work<'_>) -> bool {
        let tests = self.tests(key);
        let all = || tests.iter().map(|test| (*test, true)).chain(more.iter().copied());
        !work.pay(Cost::LOOKUP * all().map(|(test, _)| test.size()).sum::<usize>()) || has_solution(all())
    }

    /// Whether some node passes a test.
    pub fn allows(&self, key: &str, test: LabelTest<'_>, work: Work<'_>) -> bool {
        self.solves(key, &[(test, true)], work)
    }

    /// Whether every node passes a test.
    pub fn implies(&self, key: &str, test: LabelTest<'_>, work: Work<'_>) -> bool {
        !self.solves(key, &[(test, false)], work)
    }

    /// A requirement that keeps every node of the space from matching `term`; `None` if some node can match.
    pub fn clash<'t>(&self, term: &[Requirement<'t>], work: Work<'_>) -> Option<Requirement<'t>> {
        let mut sorted: Vec<&Requirement<'t>> = work.each(term, Cost::LOOKUP).collect();
        sorted.sort_by_key(|requirement| label::canonical(requirement.key));
        for on_one_key in sorted.chunk_by(|left, right| label::canonical(left.key) == label::canonical(right.key)) {
            let [first, ..] = on_one_key else { continue };
            let tests: Vec<_> = on_one_key.iter().map(|requirement| (requirement.test, true)).collect();
            if !self.solves(first.key, &tests, work) {
                let by_itself = on_one_key.iter().find(|wanted| !self.allows(wanted.key, wanted.test, work));
                return Some(**by_itself.unwrap_or(first));
            }
        }
        None
    }

    /// The part of the space that matches `term`. The caller has checked that `clash` finds nothing.
    pub fn narrowed(&self, term: &[Requirement<'a>], work: Work<'_>) -> Self {
        work.charge(Cost::LOOKUP * (self.demands.len() + term.len()));
        let mut narrowed = self.clone();
        for requirement in term {
            let tests = narrowed.demands.entry(label::canonical(requirement.key)).or_default();
            // The volumes of a pod mostly all ask for the same zone.
            if tests.last() != Some(&requirement.test) {
                tests.push(requirement.test);
            }
        }
        narrowed
    }

    /// Whether some node meets the constraints.
    pub fn could_match(&self, constraints: &Constraints<'a>, work: Work<'_>) -> bool {
        let common: Vec<Requirement<'a>> = constraints.common().copied().collect();
        let narrowed = self.narrowed(&common, work);
        self.clash(&common, work).is_none()
            && constraints.alternatives().any(|term| narrowed.clash(term, work).is_none())
    }

    /// The values that a label may have, where they are listed.
    pub fn values(&self, key: &str, work: Work<'_>) -> Option<Vec<&'a Str>> {
        let tests = self.tests(key);
        let lists = tests.iter().filter_map(|test| if let LabelTest::In(values) = test { Some(*values) } else { None });
        let shortest = lists.min_by_key(|values| values.len())?;
        let values = work.each(shortest, Cost::GLANCE * tests.iter().map(|test| test.size()).sum());
        Some(values.filter(|value| tests.iter().all(|test| test.passes(Some(value)))).collect())
    }

    /// The lowest and the highest number that a label may have; each `None` if nothing bounds it.
    pub fn range(&self, key: &str, work: Work<'_>) -> (Option<i64>, Option<i64>) {
        if let Some(values) = self.values(key, work) {
            let numbers = values.iter().filter_map(|value| value.parse::<i64>().ok());
            return (numbers.clone().min(), numbers.max());
        }
        let mut lowest = None;
        let mut highest = None;
        for test in self.tests(key) {
            match test {
                LabelTest::Gt(bound) => lowest = lowest.max(Some(bound.saturating_add(1))),
                LabelTest::Lt(bound) => highest = highest.into_iter().chain([bound.saturating_sub(1)]).min(),
                _ => {}
            }
        }
        (lowest, highest)
    }
}
