//! The one pure function behind the webhook and every command:
//! object, old object, policy, cluster, requester and date in; findings or a patch out.

mod checks;
mod decide;
mod exception;
mod patch;
mod subject;
#[cfg(test)]
pub mod tests;

use jiff::civil::Date;

pub use exception::SuggestedOverride;
pub use patch::{Mutated, mutate};
pub use subject::{Case, missing_facts};

use crate::model::{Kind, Object, PodSource, TypeMeta, User};
use crate::mutations::MUTATIONS;
use crate::placement::{AdmittedPod, Facts};
use crate::policy::{Action, Policy, Vocabulary};
use crate::rules::{Channel, Inspection, RULES, Resident, Rule, Skipped, Violation};

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub object: &'a Object,
    /// Present for an update.
    pub old: Option<&'a Object>,
    pub user: &'a User,
    pub today: Date,
    pub channel: Channel,
    pub is_dry_run: bool,
    /// What was found in the object's source text.
    pub inspection: Option<&'a Inspection>,
    /// The object is a patch, so what it lacks says nothing.
    pub is_partial: bool,
    /// In an audit, where its pods run.
    pub residents: &'a [Resident<'a>],
}

pub struct Finding {
    pub rule: &'static Rule,
    pub action: Action,
    pub violation: Violation,
    /// For a denial, what would allow it.
    pub exception: Option<SuggestedOverride>,
}

#[derive(Default)]
pub struct Verdict {
    pub findings: Vec<Finding>,
    pub skipped: Skipped,
}

impl<'a> Request<'a> {
    pub fn new(object: &'a Object, user: &'a User, today: Date, channel: Channel) -> Self {
        Self {
            object,
            old: None,
            user,
            today,
            channel,
            is_dry_run: false,
            inspection: None,
            is_partial: false,
            residents: &[],
        }
    }
}

pub fn vocabulary() -> Vocabulary {
    Vocabulary {
        rules: RULES.iter().map(|rule| rule.id).collect(),
        mutations: MUTATIONS.iter().map(|m| m.id).collect(),
    }
}

pub fn judge(request: &Request<'_>, policy: &Policy, facts: Facts<'_>) -> Verdict {
    // The object may have been read for another revision of the policy.
    let type_meta = &request.object.type_meta;
    if type_meta.kind == Kind::Other
        || (type_meta.kind == Kind::Custom
            && TypeMeta::new(&type_meta.api_version, &type_meta.kind_name, policy.workload_kinds()).kind
                != Kind::Custom)
    {
        return Verdict::default();
    }
    let case = Case::new(request, policy, facts);
    let report = checks::run(&case, case.object());
    let old = || case.old().map(|old| checks::run(&case, &old).violations).unwrap_or_default();
    Verdict { skipped: report.skipped, findings: decide::findings(&case, report.violations, old) }
}

/// Calls `look` on each pod of the request's object, as the scheduler will see it.
pub fn as_admitted<T>(
    request: &Request<'_>,
    policy: &Policy,
    facts: Facts<'_>,
    mut look: impl FnMut(&AdmittedPod<'_>) -> T,
) -> Vec<T> {
    let case = Case::new(request, policy, facts);
    let cx = case.context(request.object);
    let admitted = |pod: PodSource<'_>| {
        let changed = patch::rewritten(&cx, pod);
        look(&cx.profile(PodSource { spec: changed.as_ref().unwrap_or(pod.spec), ..pod }))
    };
    request.object.pods().map(admitted).collect()
}
