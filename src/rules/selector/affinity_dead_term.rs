//! A term that can never match goes unnoticed while another term works.

use super::{describe_clash, fix_for, report_clashes, why_dead};
use crate::admission::Context;
use crate::check::{Check, Needs, Reporter, Rule, Topic};
use crate::constraints::solver::{Clash, Conjunction};
use crate::constraints::{Requirement, TermId, is_valid_term};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "affinity-dead-term",
    summary: "one required term among several, or a preferred term, can never match",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("affinity_dead_term.md"),
};

/// A preferred term is tried against at most this many required ones, of at most this length, to keep the cost linear.
const MAX_ALTERNATIVES: usize = 16;
const MAX_ALTERNATIVE_LENGTH: usize = 64;

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let constraints = &pod.constraints;
    if constraints.required.len() < 2 && constraints.preferred.is_empty() {
        return;
    }
    let work = cx.facts.work;
    let common = Conjunction::new(constraints.common(), work);
    let live: Vec<&[Requirement<'_>]> = constraints.alternatives().filter(|term| common.admits(*term)).collect();
    // With no live term at all, it is `affinity-unsatisfiable` or `selector-conflict`.
    if live.is_empty() {
        return;
    }
    for (at, term) in work.each(&constraints.required, Cost::GLANCE).enumerate() {
        if let Some(clash) = why_dead(cx, pod, &common, term, TermId::Required(at)) {
            report_dead(pod, TermId::Required(at), &[clash], report);
        }
    }
    let is_small = live.len() <= MAX_ALTERNATIVES && live.iter().all(|term| term.len() <= MAX_ALTERNATIVE_LENGTH);
    for (at, term) in work.each(&constraints.preferred, Cost::GLANCE).enumerate() {
        let id = TermId::Preferred(at);
        if let Some(clash) = why_dead(cx, pod, &common, term, id) {
            report_dead(pod, id, &[clash], report);
        } else if is_small && is_valid_term(term) {
            // It is also dead if it clashes with each of the required terms that can match.
            let clashes: Option<Vec<_>> =
                live.iter().map(|other| common.clash_with(term.iter().chain(*other))).collect();
            if let Some(clashes) = clashes {
                report_dead(pod, id, &clashes, report);
            }
        }
    }
}

fn report_dead(pod: &AdmittedPod<'_>, id: TermId, clashes: &[Clash<'_, '_>], report: &mut Reporter<'_>) {
    let message = format!("{}, so {id} can never match", clashes.first().map(describe_clash).unwrap_or_default());
    report_clashes(pod, clashes, id.path(pod.spec_path()), message, report).hint(fix_for(clashes));
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::testing::{alone, expression, pod, preferred, terms};

    #[test]
    fn an_empty_term_beside_one_that_works() {
        assert_snapshot!(alone().report(&pod(&terms(&[&expression("a", "In", "b"), ""]))), @"
        warn[affinity-dead-term]: an empty term matches no node, so required term 2 can never match
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[1]
        help: remove the empty term, or give it `matchExpressions`
        ");
    }

    #[test]
    fn a_preference_against_the_selector() {
        let fields = ["nodeSelector: {a: b}", &preferred(1, &expression("a", "In", "c"))].join(", ");
        assert_snapshot!(alone().report(&pod(&fields)), @"
        warn[affinity-dead-term]: `a=b` (nodeSelector) and `a=c` (nodeAffinity, preferred term 1) contradict
            each other, so preferred term 1 can never match
        at spec.nodeSelector[a] requires `a=b`
        at spec.affinity.nodeAffinity.preferred…[0].preference.matchExpressions[0] requires `a=c`
        help: a node has one value for `a`; if either will do, list both in a single `In` expression
        ");
    }

    #[test]
    fn a_preference_against_every_required_term() {
        let fields = "affinity: {nodeAffinity: {
            requiredDuringSchedulingIgnoredDuringExecution:
                {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: DoesNotExist}]}]},
            preferredDuringSchedulingIgnoredDuringExecution:
                [{weight: 1, preference: {matchExpressions: [{key: a, operator: Exists}]}}]}}";
        assert_snapshot!(alone().report(&pod(fields)), @"
        warn[affinity-dead-term]: `a exists` (nodeAffinity, preferred term 1) and `a does not exist`
            (nodeAffinity, required term 1) contradict each other, so preferred term 1 can never match
        at spec.affinity.nodeAffinity.preferred…[0].preference.matchExpressions[0] requires `a exists`
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0] requires `a does
            not exist`
        help: these must all hold on one node; remove or change one of them
        ");
    }

    #[test]
    fn a_preference_that_can_be_met() {
        assert_eq!(alone().verdicts(&pod(&preferred(1, &expression("a", "In", "c")))), "");
    }
}
