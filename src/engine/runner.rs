//! Runs each rule's checks on what they apply to. No rule is run anywhere else.

use super::target::Target;
use super::{Case, Finding, Verdict};
use crate::admission::{Context, admit};
use crate::check::{Binding, Check, Eviction, Missing, Needs, Reporter, Rule, Topic};
use crate::model::{BudgetSpec, Namespace, Object};
use crate::policy::Action;
use crate::rules;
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
    },
    Binding(Binding<'p, 'a>),
    /// `None` if the pod is not known.
    Eviction(Option<Eviction<'p, 'a>>),
}

/// The violations of a target, each with the action that the policy sets for its rule.
pub(super) fn run(case: &Case<'_>, cx: &Context<'_>, target: &Target<'_>) -> Verdict {
    let admitted = admit(cx);
    let mut verdict = Verdict::default();
    let mut run = |focus: Focus<'_, '_>| run_rules(cx, &focus, &mut verdict);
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
            if cx.provenance.dropped().is_some() {
                run(Focus::Document);
            }
            if !case.is_made_by_daemon_set() {
                for (index, pod) in admitted.pods().enumerate() {
                    run(Focus::Pod { index, pod: &pod });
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
    verdict
}

/// Evicting any other pod takes nothing away.
fn is_running(object: &Object) -> bool {
    let is_on_a_node = object.as_pod().is_some_and(|pod| !pod.status.is_finished() && !pod.spec.node_name.is_empty());
    is_on_a_node && object.meta.deletion_timestamp.is_none()
}

fn run_rules(cx: &Context<'_>, focus: &Focus<'_, '_>, verdict: &mut Verdict) {
    let pod = if let Focus::Pod { index, .. } = focus { Some(*index) } else { None };
    // Mostly no layer ignores anything, which spares a look-up for each rule.
    let policy_ignores_any = cx.effective.ignores_any();
    let mut report = Reporter::default();
    for rule in rules::all() {
        let is_ignored = (policy_ignores_any || rule.default == Action::Ignore) && rule.action_in(cx) == Action::Ignore;
        if is_ignored && !silences_others_when_ignored(rule) {
            continue;
        }
        for check in rule.checks {
            run_check(*check, cx, focus, &mut report);
        }
        for missing in report.missing.drain(..) {
            verdict.skipped.add(rule.id, missing);
        }
        for violation in report.violations.drain(..) {
            let action = rule.action_in(cx);
            verdict.findings.push(Finding { rule, action, violation, pod, suggested_override: None });
        }
    }
}

/// A pod that is permitted something is also permitted what follows from it, so such a rule has to run all the same.
fn silences_others_when_ignored(rule: &Rule) -> bool {
    rule.topic == Topic::Permission && rules::is_followed(rule)
}

fn run_check(check: Check, cx: &Context<'_>, focus: &Focus<'_, '_>, report: &mut Reporter) {
    match check {
        Check::Document(check) => {
            if let (Focus::Document | Focus::Namespace(_), Some(dropped)) = (focus, cx.provenance.dropped()) {
                check(dropped, report);
            }
        }
        Check::Namespace(check) => {
            if let Focus::Namespace(namespace) = focus {
                check(cx, namespace, report);
            }
        }
        Check::Budget(check) => {
            let Focus::Budget(budget) = focus else { return };
            if cx.provenance.is_patch() { report.skip(Missing::WholeObject) } else { check(cx, budget, report) }
        }
        Check::Pod(needs, check) => {
            let Focus::Pod { pod, .. } = focus else { return };
            match needs {
                Needs::WholeObject | Needs::Scheduler if cx.provenance.is_patch() => report.skip(Missing::WholeObject),
                Needs::Scheduler if pod.is_bound() => {}
                Needs::Scheduler if cx.facts.known_nodes().is_none() => report.skip(Missing::Nodes),
                Needs::Scheduler if !pod.spec.uses_default_scheduler() => report.skip(Missing::Scheduler),
                Needs::Nothing | Needs::WholeObject | Needs::Scheduler => check(cx, pod, report),
            }
        }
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
