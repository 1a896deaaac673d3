//! Decides exactly whether any set of labels meets a list of requirements, and names those that clash.
//!
//! Each requirement speaks of one key, so a conjunction is solved key by key. ORed terms are never multiplied out:
//! each is tried against the requirements that they share, at a cost in proportion to its own size.

use super::{Constraints, Requirement};
use crate::model::{LabelSelector, LabelTest};
use crate::work::{Cost, Work};

const MAX_LABEL_LENGTH: usize = 63;
/// Up to this many requirements on one key, every subset is tried. With more, the clash found may not be the smallest.
const EXHAUSTIVE_UP_TO: usize = 10;
/// How many times the search for a small clash may read the requirements, beyond a fixed allowance.
const PASSES: usize = 64;
const ALLOWANCE: usize = 40_000;

/// Past this many pairs of terms, two pods are taken to overlap.
const MAX_TERM_PAIRS: usize = 1_000_000;

/// Requirements that cannot hold together.
pub type Clash<'r, 'a> = Vec<&'r Requirement<'a>>;

/// Requirements that all terms share, sorted by key.
pub struct Conjunction<'r, 'a> {
    sorted: Vec<&'r Requirement<'a>>,
    clash: Option<Clash<'r, 'a>>,
    work: Work<'r>,
}

impl<'r, 'a> Conjunction<'r, 'a> {
    /// Sorts and solves them once, for all the terms that will be tried against them.
    pub fn new(requirements: impl IntoIterator<Item = &'r Requirement<'a>>, work: Work<'r>) -> Self {
        let sorted = sorted_by_key(requirements, work);
        let clash = smallest_clash(sorted.chunk_by(|left, right| left.key == right.key), work);
        Self { sorted, clash, work }
    }

    /// The requirements on one key.
    pub fn on(&self, key: &str) -> &[&'r Requirement<'a>] {
        let start = self.sorted.partition_point(|requirement| requirement.key < key);
        let end = self.sorted.partition_point(|requirement| requirement.key <= key);
        self.sorted.get(start..end).unwrap_or_default()
    }

    /// For each key of `term`, all requirements on it.
    fn joined(&self, term: impl IntoIterator<Item = &'r Requirement<'a>>) -> Vec<Clash<'r, 'a>> {
        let term = sorted_by_key(term, self.work);
        let groups = term.chunk_by(|left, right| left.key == right.key);
        groups.filter_map(|group| Some([self.on(group.first()?.key), group].concat())).collect()
    }

    /// Whether some node could meet these requirements and `term`.
    pub fn admits(&self, term: impl IntoIterator<Item = &'r Requirement<'a>>) -> bool {
        self.clash.is_none() && self.joined(term).iter().all(|group| holds(group, self.work))
    }

    /// The fewest requirements, of these and of `term`, that no node can meet together.
    pub fn clash_with(&self, term: impl IntoIterator<Item = &'r Requirement<'a>>) -> Option<Clash<'r, 'a>> {
        if !self.work.pay(Cost::GLANCE * self.clash.as_ref().map_or(0, Vec::len)) {
            return None;
        }
        let with_term = smallest_clash(self.joined(term).iter().map(Vec::as_slice), self.work);
        self.clash.clone().into_iter().chain(with_term).min_by_key(Vec::len)
    }
}

/// Whether some node could meet the constraints of two pods at once.
pub fn may_overlap(left: &Constraints<'_>, right: &Constraints<'_>, work: Work<'_>) -> bool {
    if left.required.len().saturating_mul(right.required.len()) > MAX_TERM_PAIRS {
        return true;
    }
    let common = Conjunction::new(left.common().chain(right.common()), work);
    left.alternatives().any(|ours| right.alternatives().any(|theirs| common.admits(ours.iter().chain(theirs))))
}

/// Whether a node that meets `demands`, which do not clash, can match a selector too.
pub fn may_meet(demands: &[Requirement<'_>], selector: &LabelSelector, work: Work<'_>) -> bool {
    selector.tests().all(|(key, _)| {
        let own = selector.tests().filter(|(other, _)| *other == key).map(|(_, test)| (test, true));
        solves_on(key, demands, own, work)
    })
}

/// Whether every node that meets `demands`, which do not clash, meets `other` too.
pub fn implies<'r, 'a: 'r>(
    demands: impl IntoIterator<Item = &'r Requirement<'a>>,
    other: &Requirement<'r>,
    work: Work<'_>,
) -> bool {
    !solves_on(other.key, demands, [(other.test, false)].into_iter(), work)
}

/// Whether some value of the label `key` meets `demands`, and gives each test of `more` the result beside it.
fn solves_on<'r, 'a: 'r>(
    key: &str,
    demands: impl IntoIterator<Item = &'r Requirement<'a>>,
    more: impl Iterator<Item = (LabelTest<'r>, bool)>,
    work: Work<'_>,
) -> bool {
    let on_key = work.each(demands, Cost::GLANCE).filter(|demand| demand.key == key);
    let on_key = on_key.map(|demand| -> (LabelTest<'r>, bool) { (demand.test, true) });
    let tests = on_key.chain(more);
    has_solution(tests.take_while(|(test, _)| work.pay(Cost::LOOKUP * test.size())))
}

fn sorted_by_key<'r, 'a>(
    requirements: impl IntoIterator<Item = &'r Requirement<'a>>,
    work: Work<'_>,
) -> Vec<&'r Requirement<'a>> {
    let mut sorted: Vec<_> = work.each(requirements, Cost::LOOKUP).collect();
    sorted.sort_by_key(|requirement| requirement.key);
    sorted
}

fn size(requirements: &[&Requirement<'_>]) -> usize {
    requirements.iter().map(|requirement| requirement.test.size()).sum()
}

fn holds(on_one_key: &[&Requirement<'_>], work: Work<'_>) -> bool {
    !work.pay(Cost::LOOKUP * size(on_one_key))
        || has_solution(on_one_key.iter().map(|requirement| (requirement.test, true)))
}

fn smallest_clash<'g, 'r: 'g, 'a: 'r>(
    groups: impl Iterator<Item = &'g [&'r Requirement<'a>]>,
    work: Work<'_>,
) -> Option<Clash<'r, 'a>> {
    groups.filter(|group| !holds(group, work)).map(|group| shrink(group, work)).min_by_key(Vec::len)
}

/// Cuts down requirements on one key that are known to clash.
fn shrink<'r, 'a>(group: &[&'r Requirement<'a>], work: Work<'_>) -> Clash<'r, 'a> {
    let mut budget = ALLOWANCE + PASSES * size(group);
    // `None` once the budget is spent.
    let mut clashes = |set: &[&Requirement<'_>]| {
        budget = budget.checked_sub(size(set))?;
        let holds = holds(set, work);
        (!work.is_spent()).then_some(!holds)
    };
    // First leave out ever smaller runs of requirements, for as long as the rest still clash.
    let mut clash = group.to_vec();
    let mut chunk = clash.len();
    while clash.len() > EXHAUSTIVE_UP_TO && chunk > 1 {
        chunk = chunk.div_ceil(2);
        let mut start = 0;
        while start < clash.len() {
            let mut without = clash.clone();
            without.drain(start..clash.len().min(start + chunk));
            match clashes(&without) {
                Some(true) => clash = without,
                Some(false) => start += chunk,
                None => return clash,
            }
        }
    }
    if clash.len() > EXHAUSTIVE_UP_TO {
        return clash;
    }
    // Then try every subset, the smallest first. Each bit of a mask stands for one requirement.
    for count in 1..clash.len() as u32 {
        for mask in (1_u32..1 << clash.len()).filter(|mask| mask.count_ones() == count) {
            let chosen = clash.iter().enumerate().filter(|(at, _)| mask >> at & 1 == 1);
            let subset: Clash<'r, 'a> = chosen.map(|(_, requirement)| *requirement).collect();
            if clashes(&subset) == Some(true) {
                return subset;
            }
            if work.is_spent() {
                return clash;
            }
        }
    }
    clash
}

/// Whether one label, or its absence, passes each test marked `true` and fails each marked `false`.
pub(super) fn has_solution<'a>(tests: impl Iterator<Item = (LabelTest<'a>, bool)>) -> bool {
    let mut may_be_absent = true;
    let mut may_be_present = true;
    let mut must_be_integer = false;
    // A label cannot start with `-`, so it is never negative. The bounds apply to integers only.
    let mut lowest = 0_i128;
    let mut highest = i128::from(i64::MAX);
    // Sorted; `None` while no test has listed the values.
    let mut allowed: Option<Vec<&str>> = None;
    let mut excluded: Vec<&str> = Vec::new();
    for (test, must_pass) in tests {
        may_be_absent &= test.passes(None) == must_pass;
        must_be_integer |= must_pass && matches!(test, LabelTest::Gt(_) | LabelTest::Lt(_));
        match (test, must_pass) {
            (LabelTest::In(values), true) | (LabelTest::NotIn(values), false) => {
                let mut values: Vec<&str> = values.iter().map(|value| value.as_str()).collect();
                if let Some(so_far) = &allowed {
                    values.retain(|value| so_far.binary_search(value).is_ok());
                }
                values.sort_unstable();
                allowed = Some(values);
            }
            (LabelTest::In(values), false) | (LabelTest::NotIn(values), true) => {
                excluded.extend(values.iter().map(|value| value.as_str()));
            }
            (LabelTest::Exists, false) | (LabelTest::DoesNotExist | LabelTest::Invalid, true) => may_be_present = false,
            (LabelTest::Gt(bound), true) => lowest = lowest.max(i128::from(bound) + 1),
            (LabelTest::Gt(bound), false) => highest = highest.min(bound.into()),
            (LabelTest::Lt(bound), true) => highest = highest.min(i128::from(bound) - 1),
            (LabelTest::Lt(bound), false) => lowest = lowest.max(bound.into()),
            (LabelTest::Exists, true) | (LabelTest::DoesNotExist | LabelTest::Invalid, false) => {}
        }
    }
    if may_be_absent || !may_be_present {
        return may_be_absent;
    }
    excluded.sort_unstable();
    let is_free = |value: &str| excluded.binary_search(&value).is_err();
    let in_range =
        |value: &str| value.parse::<i64>().map_or(!must_be_integer, |n| (lowest..=highest).contains(&n.into()));
    match allowed {
        Some(values) => values.into_iter().any(|value| is_free(value) && in_range(value)),
        // `04` is an integer too. Each try that fails uses up an excluded value, so the search is short.
        None if must_be_integer => {
            (lowest..=highest).any(|number| (1..=MAX_LABEL_LENGTH).any(|width| is_free(&format!("{number:0width$}"))))
        }
        None => true,
    }
}
