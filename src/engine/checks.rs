//! Runs each rule's checks on what they apply to.

use super::Case;
use super::patch::{changed_annotations, rewritten};
use crate::model::{Body, Namespace, Object, PodSource};
use crate::policy::Action;
use crate::rules::{Channel, Check, Context, Missing, PodView, RULES, Report};

/// Its finding silences others even where it is ignored, so it always runs.
pub(super) const ALWAYS_RUN: &str = "control-plane-requested";

/// `object` is the case's, or its old version.
pub(super) fn run(case: &Case<'_>, object: &Object) -> Report {
    let (request, cx) = (case.request, case.context(object));
    let mut report = Report::default();
    if std::ptr::eq(object, case.object()) {
        report.violations.extend(request.inspection.iter().flat_map(|found| found.violations.clone()));
    }
    match (&request.object.body, &object.body) {
        (Body::Eviction { .. }, _) => eviction(&cx, &mut report),
        (Body::Binding { node }, _) => binding(&cx, node, &mut report),
        (_, Body::Namespace(written)) => {
            let is_pending = cx.policy().max_action() == Action::Deny && request.channel == Channel::Files;
            let changed =
                is_pending.then(|| changed_annotations(&cx, &mut Vec::new())).flatten().map(|new| Namespace::new(&new));
            each_check(&cx, &mut report, |check, report| {
                if let Check::Namespace(check) = check {
                    check(&cx, changed.as_ref().unwrap_or(written), report);
                }
            });
        }
        (_, Body::Budget(budget)) => each_check(&cx, &mut report, |check, report| match check {
            Check::Budget(_) if request.is_partial => report.skip(Missing::WholeObject),
            Check::Budget(check) => check(&cx, budget, report),
            _ => {}
        }),
        // A DaemonSet is judged on its template: its pods are pinned by name, to control-plane nodes too.
        (_, Body::Pod(_)) if (case.is_inherited && cx.is_daemon) || !cx.is_known => {}
        _ => {
            for (index, pod) in object.pods().enumerate() {
                let changed = rewritten(&cx, pod);
                report.pod = Some(index);
                template(
                    &PodView::new(&cx, PodSource { spec: changed.as_ref().unwrap_or(pod.spec), ..pod }),
                    request.is_partial,
                    &mut report,
                );
            }
        }
    }
    report
}

fn each_check(cx: &Context<'_>, report: &mut Report, mut run: impl FnMut(Check, &mut Report)) {
    // Mostly no layer ignores anything, which spares a look-up for each rule.
    let ignores_any = cx.settings.ignores_any();
    for (index, rule) in RULES.iter().enumerate() {
        let may_be_ignored = rule.default == Action::Ignore || ignores_any;
        if !may_be_ignored || rule.id == ALWAYS_RUN || cx.action(rule) != Action::Ignore {
            report.rule = index;
            rule.checks.iter().for_each(|check| run(*check, report));
        }
    }
}

fn template(pod: &PodView<'_>, is_partial: bool, report: &mut Report) {
    let has_nodes = pod.cx.nodes().is_some();
    each_check(pod.cx, report, |check, report| match check {
        Check::WholePod(_) | Check::Scheduling(_) if is_partial => report.skip(Missing::WholeObject),
        Check::Scheduling(_) if pod.is_bound() => {}
        Check::Scheduling(_) if !has_nodes => report.skip(Missing::Nodes),
        Check::Scheduling(_) if !pod.spec.uses_default_scheduler() => report.skip(Missing::Scheduler),
        Check::Pod(check) | Check::WholePod(check) | Check::Scheduling(check) => check(pod, report),
        _ => {}
    });
}

fn eviction(cx: &Context<'_>, report: &mut Report) {
    let is_running = |pod: &crate::model::Pod| !pod.status.is_finished() && !pod.spec.node_name.is_empty();
    let is_at_stake = cx.object.as_pod().is_some_and(is_running) && cx.object.meta.deletion_timestamp.is_none();
    let Some(pod) = cx.object.pods().next().map(|pod| PodView::new(cx, pod)) else { return };
    each_check(cx, report, |check, report| match check {
        Check::Eviction(_) if !cx.is_known => report.skip(Missing::Pod),
        Check::Eviction(check) if is_at_stake => check(&pod, report),
        _ => {}
    });
}

fn binding(cx: &Context<'_>, node: &str, report: &mut Report) {
    let Some(mut pod) = cx.object.pods().next().map(|pod| PodView::new(cx, pod)) else { return };
    // The pod's own constraints were judged when it was created; only the node is new.
    (pod.profile.node_name, pod.profile.constraints) = (Some(node), Default::default());
    each_check(cx, report, |check, report| {
        if let Check::Binding(check) = check {
            check(&pod, report);
        }
    });
}
