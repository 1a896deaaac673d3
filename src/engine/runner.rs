//! Runs each rule's checks on what they apply to. No rule is run anywhere else.

use super::target::Target;
use super::{Case, Finding, Verdict};
use crate::admission::{Author, Context, UnknownQueue, admit};
use crate::check::{Binding, Check, Eviction, Missing, Needs, Reporter, Topic, Violation};
use crate::model::{BudgetSpec, Namespace, Object, Provisioner};
use crate::policy::{Action, Definition, RuleEntry};
use crate::rules::{self, custom};
use crate::scheduler::AdmittedPod;

/// What the checks look at in one pass over the rules.
enum Focus<'p, 'a> {
    /// A workload or a pod as a whole, of which only the document is checked.
    Document,
    Namespace(&'p Namespace),
    Budget(&'p BudgetSpec),
    Pod {
        index: usize,
        pod: &'p AdmittedPod<'a>,
        /// The same with what Kueue or GKE adds later.
        predicted: &'p AdmittedPod<'a>,
        /// The same with only what they are known to add.
        scheduled: &'p AdmittedPod<'a>,
    },
    Change,
    Binding(Binding<'p, 'a>),
    /// `None` if the pod is not known.
    Eviction(Option<Eviction<'p, 'a>>),
}

impl Focus<'_, '_> {
    fn is_for(&self, check: Check) -> bool {
        matches!(
            (check, self),
            (Check::Document(_), Self::Document | Self::Namespace(_))
                | (Check::Namespace(_), Self::Namespace(_))
                | (Check::Budget(_), Self::Budget(_))
                | (Check::Pod(..), Self::Pod { .. })
                | (Check::Change(_), Self::Change)
                | (Check::Binding(_), Self::Binding(_))
                | (Check::Eviction(_), Self::Eviction(_))
        )
    }
}

/// Says which rules a pass runs.
pub(super) type Selection<'s> = &'s dyn Fn(&RuleEntry) -> bool;

/// The violations of the case's target, each with the action that the policy sets for its rule.
///
/// If the work runs out, the rules that could deny are run again with a new allowance. The others stay skipped.
pub(super) fn run(case: &Case<'_>) -> Verdict {
    let cx = case.context();
    let is_due = |rule: &RuleEntry| !case.is_made_by_daemon_set() || case.could_be_denied_by(rule, &cx);
    let mut verdict = pass(&cx, &case.target, &is_due);
    if cx.facts.work.is_spent() {
        finish_denying_rules(case, &mut verdict);
    }
    verdict
}

fn finish_denying_rules(case: &Case<'_>, verdict: &mut Verdict) {
    let cx = case.context();
    let mut due = verdict.skipped.for_lack_of(Missing::Work);
    due.retain(|id| cx.policy().rules.find(id).is_some_and(|rule| case.could_be_denied_by(rule, &cx)));
    // Its work goes by the size of the cluster, which is not the fault of the object.
    due.retain(|id| *id != rules::CHANGE_RULE.id);
    if due.is_empty() {
        return;
    }
    cx.facts.work.start_pass();
    let again = pass(&cx, &case.target, &|rule| due.contains(&rule.id));
    verdict.findings.retain(|finding| !due.contains(&finding.rule.id));
    verdict.findings.extend(again.findings);
    for rule in due {
        verdict.skipped.remove(&rule, Missing::Work);
    }
    verdict.skipped.merge(&again.skipped);
    verdict.unchecked.merge(&again.unchecked);
    let unfinished = again.skipped.for_lack_of(Missing::Work);
    if let Some(rule) = unfinished.first().and_then(|id| cx.policy().rules.find(id)) {
        verdict.findings.push(Finding::new(rule, Action::Deny, Violation::unfinished(), None));
    }
}

/// Runs some rules, for as long as the work lasts.
pub(super) fn pass(cx: &Context<'_>, target: &Target<'_>, selection: Selection<'_>) -> Verdict {
    let admitted = admit(cx);
    let mut verdict = Verdict::default();
    for rule in custom::rules_without_a_pod(cx).filter(|rule| selection(rule) && cx.action_of(rule) != Action::Ignore) {
        verdict.skipped.add(&rule.id, Missing::Pod);
    }
    let mut run = |focus: Focus<'_, '_>| run_rules(cx, &focus, selection, &mut verdict);
    match target {
        Target::Namespace(_) => {
            if let Some(namespace) = admitted.object.as_namespace() {
                run(Focus::Namespace(namespace));
            }
        }
        Target::Budget(object) => {
            if let Some(budget) = object.as_budget() {
                run(Focus::Budget(&budget.spec));
            }
        }
        Target::Pod(_) | Target::Template(_) | Target::Scale(_) => {
            if cx.provenance.document().issues.is_some() {
                run(Focus::Document);
            }
            for (index, pod) in admitted.pods().enumerate() {
                // Once the work has run out, one more run records that each rule was skipped. Then stop.
                let is_last = cx.facts.work.is_spent();
                let later = admitted.with_additions(&pod, UnknownQueue::ToleratesAll);
                let is_needed = later.is_some() && cx.policy().rules.has_custom_rules();
                let known = is_needed.then(|| admitted.with_additions(&pod, UnknownQueue::AddsNothing)).flatten();
                let (predicted, scheduled) = (later.as_ref().unwrap_or(&pod), known.as_ref().unwrap_or(&pod));
                run(Focus::Pod { index, pod: &pod, predicted, scheduled });
                if is_last {
                    break;
                }
            }
        }
        Target::Binding { node, .. } => {
            run(Focus::Binding(Binding { node, pod: admitted.pods().next().as_ref() }));
        }
        Target::Eviction { is_dry_run, .. } => match admitted.pods().next() {
            None => run(Focus::Eviction(None)),
            Some(pod) if is_running(pod.object) => {
                run(Focus::Eviction(Some(Eviction { pod: &pod, is_dry_run: *is_dry_run })));
            }
            Some(_) => {}
        },
        Target::Other(_) => {}
    }
    if cx.provenance.is_review() && cx.object.kind().is_depended_on() {
        run(Focus::Change);
    }
    verdict
}

/// Whether the pod is bound and not ending. Evicting any other pod disrupts nothing.
fn is_running(object: &Object) -> bool {
    !object.is_ending() && object.as_pod().is_some_and(|pod| !pod.spec.node_name.is_empty())
}

fn run_rules(cx: &Context<'_>, focus: &Focus<'_, '_>, selection: Selection<'_>, verdict: &mut Verdict) {
    let pod = if let Focus::Pod { index, .. } = focus { Some(*index) } else { None };
    // Mostly no layer ignores anything, which spares a look-up for each rule.
    let policy_ignores_any = cx.effective.ignores_any();
    let work = cx.facts.work;
    let mut report = Reporter::new(work);
    let of_earlier_passes = verdict.skipped.iter().len();
    // Unlike a report, the answer to a review does not list the rules that lacked nodes.
    let leaves_out_nodes = cx.provenance.is_review() && cx.facts.known_nodes().is_none();
    let is_due = |check: &&Check| match check {
        Check::Pod(Needs::Nodes | Needs::Scheduler, _) if leaves_out_nodes => false,
        _ => focus.is_for(**check),
    };
    let mut inputs: Option<custom::Inputs<'_, '_>> = None;
    for rule in cx.policy().rules.iter().filter(|rule| selection(rule)) {
        let is_ignored = (policy_ignores_any || rule.default == Action::Ignore) && cx.action_of(rule) == Action::Ignore;
        if is_ignored && !silences_others_when_ignored(rule) {
            continue;
        }
        if let (Definition::Custom(own), Focus::Pod { pod, scheduled, .. }) = (&rule.definition, focus) {
            if !work.is_spent() {
                custom::check(own, inputs.get_or_insert_with(|| custom::Inputs::new(cx, pod, scheduled)), &mut report);
            }
            if work.is_spent() {
                report.missing = vec![Missing::Work];
            }
        }
        for check in rules::checks_of(rule).iter().filter(is_due) {
            if !work.is_spent() {
                run_check(*check, rule.topic, cx, focus, &mut report);
            }
            if work.is_spent() {
                report.skip(Missing::Work);
            }
        }
        if report.is_empty() {
            continue;
        }
        for missing in report.missing.drain(..) {
            // Without a cluster, report only that, instead of listing every kind that is missing.
            let lacks_a_cluster =
                matches!(missing, Missing::Kind(_) | Missing::Pods) && cx.facts.known_nodes().is_none();
            let missing = if lacks_a_cluster && rule.topic != Topic::Custom { Missing::Nodes } else { missing };
            verdict.skipped.add_after(of_earlier_passes, &rule.id, missing);
            if rule.topic == Topic::Custom && missing != Missing::Work && is_a_guard(rule, cx) {
                verdict.unchecked.add(&rule.id, missing);
            }
        }
        for violation in report.take_violations() {
            verdict.findings.push(Finding::new(rule, cx.action_of(rule), violation, pod));
        }
    }
}

/// Whether the rule must run even when ignored: what it permits also hides the findings that follow from it.
fn silences_others_when_ignored(rule: &RuleEntry) -> bool {
    rule.topic == Topic::Permission && rule.is_followed
}

fn is_a_guard(rule: &RuleEntry, cx: &Context<'_>) -> bool {
    cx.author == Author::Requester && cx.action_of(rule) == Action::Deny
}

fn run_check(check: Check, topic: Topic, cx: &Context<'_>, focus: &Focus<'_, '_>, report: &mut Reporter<'_>) {
    let rest_of_object = Missing::beside(cx.provenance.document().completeness);
    match check {
        Check::Document(check) => {
            if let Some(issues) = cx.provenance.document().issues {
                check(issues, report);
            }
        }
        Check::Namespace(check) => {
            let Focus::Namespace(namespace) = focus else { return };
            match rest_of_object {
                Some(Missing::Variable) => report.skip(Missing::Variable),
                _ => check(cx, namespace, report),
            }
        }
        Check::Budget(check) => {
            let Focus::Budget(budget) = focus else { return };
            match rest_of_object {
                Some(missing) => report.skip(missing),
                None => check(cx, budget, report),
            }
        }
        Check::Pod(needs, check) => {
            let Focus::Pod { pod, predicted, .. } = focus else { return };
            let pod = if topic == Topic::Prediction { predicted } else { pod };
            match (needs, rest_of_object) {
                (Needs::WholeObject | Needs::Scheduler, Some(missing)) => report.skip(missing),
                (Needs::Nothing | Needs::WholeObject, _) => check(cx, pod, report),
                _ if pod.is_bound() => {}
                _ if cx.facts.known_nodes().is_none() => report.skip(Missing::Nodes),
                _ if !pod.spec.uses_default_scheduler() => report.skip(Missing::Scheduler),
                (Needs::Nodes | Needs::Scheduler, _) => check(cx, pod, report),
            }
            match pod.counted_on_unknown_pool() {
                Some(Provisioner::NameOnly) => report.skip(Missing::Autoscaler),
                Some(_) => report.skip(Missing::Pool),
                None => {}
            }
            if let (Some(_), Needs::Scheduler) = (pod.device_doubt(), needs) {
                report.skip(Missing::Devices);
            }
        }
        Check::Change(check) => check(cx, report),
        Check::Binding(check) => {
            if let Focus::Binding(binding) = focus {
                check(cx, binding, report);
            }
        }
        Check::Eviction(check) => {
            let Focus::Eviction(eviction) = focus else { return };
            match eviction {
                Some(eviction) => check(cx, eviction, report),
                None => report.skip(Missing::Pod),
            }
        }
    }
}
