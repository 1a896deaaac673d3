//! Narrows a pod's selector and node affinity, so that it stays on some nodes or off them.

use crate::constraints::solver::{implies, may_meet};
use crate::constraints::{Requirement, TermId, requirements_of, term_requirements};
use crate::model::{Expression, LabelSelector, LabelTest, NodeSelector, NodeTerm, PodSpec};
use crate::scheduler::AdmittedPod;
use crate::work::{Cost, Work};

/// Excluding a selector takes one term for each of its labels. Past this many terms, only its first label is used.
const MAX_TERMS: usize = 16;

/// A copy of a pod's spec that is being narrowed.
pub(super) struct Steering<'p> {
    pub spec: PodSpec,
    /// What holds whichever term matches, also from the namespace and the RuntimeClass.
    common: Vec<Requirement<'p>>,
    work: Work<'p>,
}

impl<'p> Steering<'p> {
    pub fn of<'a: 'p>(pod: &AdmittedPod<'a>) -> Self {
        Self { spec: pod.spec.clone(), common: pod.constraints.common().copied().collect(), work: pod.facts.work }
    }

    /// Restricts the pod to the nodes that match. Returns false, and changes nothing, if the pod excludes them all.
    pub fn keep_on(&mut self, selector: &'p LabelSelector) -> bool {
        let has_a_way = |term: &NodeTerm| may_meet(&self.demands(term), selector, self.work);
        let is_possible = match self.spec.required_terms() {
            None => has_a_way(&NodeTerm::default()),
            Some(terms) => terms.iter().filter(|term| !term.is_empty()).any(has_a_way),
        };
        if !is_possible {
            return false;
        }
        for own in requirements_of(selector) {
            match own.test {
                _ if implies(&self.common, &own, self.work) => {}
                LabelTest::In([value]) => {
                    self.spec.node_selector.insert(own.key, value.clone());
                    self.common.push(own);
                }
                _ => self.rewrite_terms(|steering, term, _| {
                    let is_met = implies(&steering.demands(&term), &own, steering.work);
                    vec![if is_met { term } else { with(term, &own) }]
                }),
            }
        }
        true
    }

    /// Keeps the pod off the nodes that match. A term that allows only such nodes is left unchanged.
    pub fn keep_off(&mut self, selector: &LabelSelector) {
        self.rewrite_terms(|steering, term, spare_terms| {
            let demands = steering.demands(&term);
            if !may_meet(&demands, selector, steering.work) {
                return vec![term];
            }
            let failable = requirements_of(selector).filter(|own| !implies(&demands, own, steering.work));
            let ways = failable.flat_map(|own| own.opposites()).take(1 + spare_terms);
            let narrowed: Vec<NodeTerm> = ways.map(|opposite| with(term.clone(), &opposite)).collect();
            if narrowed.is_empty() { vec![term] } else { narrowed }
        });
    }

    fn demands<'t>(&'t self, term: &'t NodeTerm) -> Vec<Requirement<'t>> {
        self.work.charge(Cost::COMPARE * (4 + self.common.len() + term.size()));
        let own = term_requirements(term, TermId::Required(0)).into_iter();
        self.common.iter().copied().chain(own.filter(|requirement| requirement.is_understood_in(term))).collect()
    }

    /// Replaces each required term by one or more. `rewrite` is told how many more there is room for.
    fn rewrite_terms(&mut self, rewrite: impl Fn(&Self, NodeTerm, usize) -> Vec<NodeTerm>) {
        let written = self.spec.affinity.node_affinity.required.take();
        let is_written = written.is_some();
        let before = written.map_or_else(|| vec![NodeTerm::default()], |required| required.terms);
        // A patch cannot copy or move a field that Berth has not read.
        let may_split = !before.iter().any(|term| term.has_unknown_field);
        let mut spare_terms = if may_split { MAX_TERMS.saturating_sub(before.len()) } else { 0 };
        let mut terms = Vec::new();
        for term in before {
            // An empty term matches no node, and would match most if anything were added to it.
            if (is_written && term.is_empty()) || self.work.is_spent() {
                terms.push(term);
                continue;
            }
            let replacements = rewrite(self, term, spare_terms);
            spare_terms = (spare_terms + 1).saturating_sub(replacements.len());
            terms.extend(replacements);
        }
        if is_written || terms != [NodeTerm::default()] {
            self.spec.affinity.node_affinity.required = Some(NodeSelector { terms });
        }
    }
}

/// Adds a requirement to a term. `NotIn`s on one key are merged, since groups mostly differ in one label's value.
fn with(mut term: NodeTerm, requirement: &Requirement<'_>) -> NodeTerm {
    let added = Expression::of(requirement.key, requirement.test);
    let is_alike = |other: &&mut Expression| other.key == added.key && matches!(other.test(), LabelTest::NotIn(_));
    match (term.match_expressions.iter_mut().find(is_alike), requirement.test) {
        (Some(alike), LabelTest::NotIn(values)) => {
            let new: Vec<_> = values.iter().filter(|value| !alike.values.contains(value)).cloned().collect();
            alike.values.extend(new);
        }
        _ => term.match_expressions.push(added),
    }
    term
}
