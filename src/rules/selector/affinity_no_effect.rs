//! Required terms are alternatives, which is easily taken for a list of conditions.

use std::fmt;

use crate::admission::Context;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::redundancy::{covered_terms, exclude_nothing};
use crate::constraints::solver::Conjunction;
use crate::constraints::{Requirement, Term, TermId};
use crate::model::NodeTerm;
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::text::{listed, quoted};
use crate::work::{Cost, Work};

pub(super) const RULE: Rule = Rule {
    id: "affinity-no-effect",
    summary: "required terms are ORed where AND was meant",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("affinity_no_effect.md"),
};

const HINT: &str = "a node needs to match only one term; to require all of them, put their expressions in one term";

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if pod.constraints.required.len() < 2 {
        return;
    }
    // Without its variables, a term matches more than it will.
    if !cx.provenance.is_whole() && cx.is_garbled(&pod.path("affinity.nodeAffinity")) {
        return report.skip(Missing::Variable);
    }
    // A field that Berth does not know may be the very thing that tells two terms apart.
    let mut terms = pod.spec.required_terms().unwrap_or_default().iter().zip(&pod.constraints.required);
    let is_read_in_part = |(written, read): (&NodeTerm, &Term<'_>)| {
        written.has_unknown_field || read.len() < written.match_expressions.len() + written.match_fields.len()
    };
    if pod.is_accepted && terms.any(is_read_in_part) {
        return;
    }
    let work = pod.facts.work;
    let anything = Conjunction::new(&[], work);
    let mut ids = Vec::new();
    let mut terms: Vec<&[Requirement<'_>]> = Vec::new();
    for (at, term) in work.each(&pod.constraints.required, Cost::LOOKUP).enumerate() {
        if !term.is_empty() && anything.admits(term) {
            ids.push(TermId::Required(at));
            terms.push(term);
        }
    }
    if exclude_nothing(&terms, work) {
        return report_all_nodes_match(pod, &ids, &terms, report);
    }
    for (narrow, wide) in work.each(covered_terms(&terms, work), Cost::GLANCE) {
        let message = format!(
            "{} ({}) has no effect: every node that it matches already matches {} ({})",
            ids[narrow],
            describe(terms[narrow]),
            ids[wide],
            describe(terms[wide])
        );
        report
            .violation(offending(terms[narrow], work), ids[narrow].path(pod.spec_path()), message)
            .related(ids[wide].path(pod.spec_path()), "this term is enough")
            .hint(HINT);
    }
}

fn report_all_nodes_match(
    pod: &AdmittedPod<'_>,
    ids: &[TermId],
    terms: &[&[Requirement<'_>]],
    report: &mut Reporter<'_>,
) {
    let [first, second, ..] = ids else { return };
    let each = listed(terms.iter().map(|term| fmt::from_fn(|out| out.write_str(&describe(term)))));
    let message = format!("the required terms exclude no node, since every node matches one of {each}");
    let all_terms = OffendingValue::Together(terms.iter().map(|term| offending(term, pod.facts.work)).collect());
    report
        .violation(all_terms, first.path(pod.spec_path()), message)
        .label("a node that fails this term")
        .related(second.path(pod.spec_path()), "matches another")
        .hint(HINT);
}

fn describe(term: &[Requirement<'_>]) -> String {
    quoted(listed(term))
}

fn offending(term: &[Requirement<'_>], work: Work<'_>) -> OffendingValue {
    OffendingValue::Together(term.iter().flat_map(|requirement| OffendingValue::parts_of(requirement, work)).collect())
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::testing::{alone, expression, pod, terms};

    #[test]
    fn two_exclusions_of_one_label() {
        let fields = terms(&[&expression("pool", "NotIn", "spot"), &expression("pool", "NotIn", "batch")]);
        assert_snapshot!(alone().report(&pod(&fields)), @"
        warn[affinity-no-effect]: the required terms exclude no node, since every node matches one of
            `pool!=spot` and `pool!=batch`
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0] a node that fails this term
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[1] matches another
        help: a node needs to match only one term; to require all of them, put their expressions in one term
        ");
    }

    #[test]
    fn a_term_that_repeats_another_with_more_conditions() {
        let wide = expression("a", "In", "b");
        let narrow = format!("{wide}, {}", expression("c", "In", "d"));
        assert_snapshot!(alone().report(&pod(&terms(&[&wide, &narrow]))), @"
        warn[affinity-no-effect]: required term 2 (`a=b and c=d`) has no effect: every node that it matches
            already matches required term 1 (`a=b`)
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[1]
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0] this term is enough
        help: a node needs to match only one term; to require all of them, put their expressions in one term
        ");
    }

    #[test]
    fn exclusions_of_two_labels_do_exclude_some_nodes() {
        assert_eq!(
            alone().verdicts(&pod(&terms(&[&expression("a", "NotIn", "b"), &expression("c", "NotIn", "d")]))),
            ""
        );
    }
}
