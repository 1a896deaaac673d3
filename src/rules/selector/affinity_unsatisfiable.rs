//! A pod's own constraints can contradict each other, whatever the cluster.

use super::{describe_clash, fix_for, report_clashes, why_dead};
use crate::admission::Context;
use crate::check::{Check, Needs, Reporter, Rule, Topic};
use crate::constraints::solver::{Clash, Conjunction};
use crate::constraints::{Constraints, Origin, TermId};
use crate::policy::Action;
use crate::scheduler::AdmittedPod;

pub(super) const RULE: Rule = Rule {
    id: "affinity-unsatisfiable",
    summary: "no set of labels could satisfy nodeSelector and required nodeAffinity together",
    topic: Topic::Mistake,
    default: Action::Deny,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check)],
    page: include_str!("affinity_unsatisfiable.md"),
};

/// The message describes the clashes of this many terms.
const MAX_DESCRIBED: usize = 3;

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    let Some(clashes) = clash_of_each_term(cx, pod) else { return };
    let causes: Vec<String> = clashes.iter().take(MAX_DESCRIBED).map(describe_clash).collect();
    let mut message = causes.join("; ");
    if clashes.len() > MAX_DESCRIBED {
        message += &format!("; so do {} more terms", clashes.len() - MAX_DESCRIBED);
    }
    message += ", so no node can ever match";
    let first_term = TermId::Required(0).path(pod.spec_path());
    report_clashes(pod, &clashes, first_term, message, report).hint(fix_for(&clashes));
}

/// `None` if some node could match.
fn clash_of_each_term<'p, 'a>(cx: &Context<'_>, pod: &'p AdmittedPod<'a>) -> Option<Vec<Clash<'p, 'a>>> {
    let Constraints { own, required, .. } = &pod.constraints;
    if required.is_empty() {
        // A nodeSelector has one value for each key, so it takes a RuntimeClass to contradict it.
        if own.iter().all(|pair| pair.origin == Origin::NodeSelector) {
            return None;
        }
        return Some(vec![Conjunction::new(own, pod.facts.work).clash_with(&[])?]);
    }
    let own = Conjunction::new(own, pod.facts.work);
    required.iter().enumerate().map(|(at, term)| why_dead(cx, pod, &own, term, TermId::Required(at))).collect()
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::testing::{KATA_CLASS, alone, expression, pod, terms};

    fn between(low: &str, high: &str) -> String {
        terms(&[&[expression("cores", "Gt", low), expression("cores", "Lt", high)].join(", ")])
    }

    #[test]
    fn points_at_both_values_of_one_label() {
        let fields = ["nodeSelector: {disk: ssd}", &terms(&[&expression("disk", "In", "hdd")])].join(", ");
        assert_snapshot!(alone().report(&pod(&fields)), @"
        deny[affinity-unsatisfiable]: `disk=ssd` (nodeSelector) and `disk=hdd` (nodeAffinity, required term
            1) contradict each other, so no node can ever match
        at spec.nodeSelector[disk] requires `disk=ssd`
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0] requires
            `disk=hdd`
        help: a node has one value for `disk`; if either will do, list both in a single `In` expression
        ");
    }

    #[test]
    fn bounds_with_no_integer_between() {
        assert_snapshot!(alone().report(&pod(&between("3", "4"))), @"
        deny[affinity-unsatisfiable]: `cores>3` (nodeAffinity, required term 1) and `cores<4` (nodeAffinity,
            required term 1) contradict each other, so no node can ever match
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0] requires
            `cores>3`
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[1] requires
            `cores<4`
        help: these must all hold on one node; remove or change one of them
        ");
    }

    #[test]
    fn an_empty_term() {
        assert_snapshot!(alone().report(&pod(&terms(&[""]))), @"
        deny[affinity-unsatisfiable]: an empty term matches no node, so no node can ever match
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0]
        help: remove the empty term, or give it `matchExpressions`
        ");
    }

    #[test]
    fn a_runtime_class_can_contradict_the_selector() {
        let manifest = pod("runtimeClassName: kata, nodeSelector: {kata: 'false'}");
        assert_snapshot!(alone().with(KATA_CLASS).report(&manifest), @"
        deny[affinity-unsatisfiable]: `kata=false` (nodeSelector) and `kata=true` (the RuntimeClass)
            contradict each other, so no node can ever match
        at spec.nodeSelector[kata] requires `kata=false`
        help: a node has one value for `kata`; if either will do, list both in a single `In` expression
        ");
    }

    #[test]
    fn a_leading_zero_is_still_an_integer() {
        assert_eq!(alone().verdicts(&pod(&["nodeSelector: {cores: '04'}", &between("3", "5")].join(", "))), "");
    }
}
