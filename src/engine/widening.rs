//! Lets an administrator widen or remove a namespace's node selector.
//!
//! A tenant may never open guarded nodes to their namespace, since they could be creating a workload at the same time.
//! An administrator is trusted not to do that, so their change is judged on the workloads that exist.

use std::slice;

use super::excuse::Fingerprints;
use super::inheritance::denials_in_inherited_view;
use super::{Case, Finding, Request};
use crate::admission::Provenance;
use crate::facts::{Facts, Right};
use crate::model::{LabelSelector, Object};
use crate::policy::Action;
use crate::text::listed;

pub(super) fn excuse_administrator(case: &Case<'_>, findings: &mut [Finding]) {
    let is_widening = |finding: &Finding| finding.action == Action::Deny && finding.violation.widens_namespace;
    if !findings.iter().any(is_widening) {
        return;
    }
    if !case.facts.reader.has(Right::PatchNodes) {
        for finding in findings.iter_mut().filter(|finding| is_widening(finding)) {
            finding.violation.hint += ". An administrator, who may patch nodes, can make this change if no workload \
                would gain access by it";
        }
        return;
    }
    let Some(gaining) = workloads_that_gain(case) else { return };
    for finding in findings.iter_mut().filter(|finding| is_widening(finding)) {
        if gaining.is_empty() {
            finding.action = Action::Warn;
            finding.violation.message += " (no workload gains access by it, so not denied to an administrator)";
            finding.violation.hint("keep new workloads off those nodes by selectors of their own");
        } else {
            finding.violation.message += &format!("; {} would gain access", listed(&gaining));
            finding.violation.hint("first keep those workloads off by selectors of their own, or delete them");
        }
    }
}

/// The workloads whose pods would inherit a new violation after the change. `None` if the work ran out.
fn workloads_that_gain(case: &Case<'_>) -> Option<Vec<String>> {
    let Request { object: new, old, context, .. } = *case.request;
    let (old, facts) = (old?, case.facts);
    let work = facts.work;
    work.start_pass();
    let every_pod = LabelSelector::default();
    let unmanaged = facts.cluster.workloads_near(&new.meta.name, &every_pod, work);
    // The cache drops the template of an old ReplicaSet, which can still be scaled up.
    let managed = facts.fetched.iter().filter(|object| object.kind().is_workload() && object.is_managed());

    let mut gaining = Vec::new();
    for workload in unmanaged.into_iter().chain(managed) {
        if workload.as_workload().is_none_or(|workload| workload.is_finished) {
            continue;
        }
        let request = context.request(workload, Provenance::STORED);
        let denials_under = |namespace: &Object| {
            denials_in_inherited_view(&Case::new(&request, Facts { fetched: slice::from_ref(namespace), ..facts }))
        };
        let after = denials_under(new);
        if work.is_spent() {
            return None;
        }
        if after.is_empty() {
            continue;
        }
        let before = denials_under(old);
        let before = Fingerprints::of(&before);
        if !after.iter().all(|finding| before.cover(finding)) {
            gaining.push(format!("{} {}", workload.type_meta.kind_name, workload.meta.name));
        }
    }
    (!work.is_spent()).then_some(gaining)
}
