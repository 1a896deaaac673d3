//! A request, resolved against the policy and the facts.

use std::cell::OnceCell;

use super::runner::Selection;
use super::target::Target;
use super::trust::Trust;
use super::{Finding, Request, RunContext, runner};
use crate::admission::{Author, Context, Document, Provenance, Role, View};
use crate::check::Topic;
use crate::facts::Facts;
use crate::model::{Kind, Object};
use crate::policy::{Action, EffectivePolicy, RuleEntry, Subject};
use crate::scheduler::Stage;
use crate::work::Work;

/// Everything that has to be worked out before a rule or a mutation can run.
pub struct Case<'a> {
    pub request: &'a Request<'a>,
    /// The policy as it applies to the target.
    pub effective: EffectivePolicy<'a>,
    pub(super) target: Target<'a>,
    pub(super) role: Role,
    pub(super) author: Author,
    /// The Eviction or Binding itself, and the target's trusted owners. A `match` may hit any of them.
    aliases: Vec<&'a Object>,
    /// A placeholder with only a name, if the pod of an Eviction or a Binding is not among the facts.
    unknown_pod: Option<Object>,
    namespace: Option<&'a Object>,
    pub(super) facts: Facts<'a>,
}

impl<'a> Case<'a> {
    pub fn new(request: &'a Request<'a>, facts: Facts<'a>) -> Self {
        let RunContext { policy, user, today, .. } = request.context;
        let object = request.object;
        let target = Target::of(object, request.provenance, facts);
        let Trust { owner, role, author } = Trust::of(request, &target);
        let namespace = if object.kind() == Kind::Namespace { Some(object) } else { facts.namespace(object.scope()) };

        let mut aliases = Vec::new();
        let mut unknown_pod = None;
        if let Target::Eviction { pod, .. } | Target::Binding { pod, .. } = &target {
            aliases.push(object);
            if pod.is_none() {
                unknown_pod = Some(Object::named(Kind::Pod, &object.meta.namespace, &object.meta.name));
            }
        }
        aliases.extend(facts.owners(&object.meta.namespace, owner));
        let subject = Subject {
            object: target.object().or(unknown_pod.as_ref()).unwrap_or(object),
            aliases: &aliases,
            namespace,
            user,
            is_mirror: role == Role::Mirror,
            // The matching overrides are reused in every pass, so a work limit must not cut this short.
            work: Work::UNLIMITED,
        };
        let effective = policy.effective_for(&subject, today);
        Self { request, effective, target, role, author, aliases, unknown_pod, namespace, facts }
    }

    /// What rules and mutations get to see.
    pub fn context(&self) -> Context<'_> {
        Context {
            object: self.target.object().or(self.unknown_pod.as_ref()).unwrap_or(self.request.object),
            old: self.request.old,
            namespace: self.namespace,
            provenance: self.request.provenance,
            stage: self.target.stage(self.request),
            view: View::Today,
            role: self.role,
            author: self.author,
            user: self.request.context.user,
            aliases: &self.aliases,
            effective: &self.effective,
            facts: self.facts,
            control_plane: OnceCell::new(),
        }
    }

    /// A DaemonSet is judged on its template: its pods are pinned by name, to control-plane nodes too.
    pub(super) fn is_made_by_daemon_set(&self) -> bool {
        matches!(self.target, Target::Pod(_)) && self.role == Role::Daemon && self.author == Author::Controller
    }

    /// Whether a trusted controller is creating a pod. This is the last chance to check the verdict that it inherits.
    pub(super) fn is_new_pod_of_a_controller(&self) -> bool {
        self.author == Author::Controller && self.is_new_pod()
    }

    pub(super) fn is_new_pod(&self) -> bool {
        matches!(self.target, Target::Pod(_)) && self.target.stage(self.request) != Stage::Stored
    }

    /// Whether a finding of this rule could end in a denial.
    pub(super) fn could_be_denied_by(&self, rule: &RuleEntry, cx: &Context<'_>) -> bool {
        let is_open =
            self.author == Author::Requester || (rule.topic == Topic::Permission && self.is_new_pod_of_a_controller());
        is_open && cx.policy().max_action() == Action::Deny && cx.action_of(rule) == Action::Deny
    }

    /// Whether it is an update or a change of scale that leaves every pod spec as it is.
    pub(super) fn keeps_its_pod_specs(&self) -> bool {
        let (Some(old), Target::Pod(new) | Target::Template(new)) = (self.request.old, &self.target) else {
            return matches!(self.target, Target::Scale(_));
        };
        old.pods().map(|pod| pod.spec).eq(new.pods().map(|pod| pod.spec))
    }

    /// What the selected rules find in the old object of an update, with the current policy and facts.
    pub(super) fn old_findings(&self, view: View<'_>, selection: Selection<'_>) -> Vec<Finding> {
        let Some(old) = self.request.old else { return Vec::new() };
        let target = Target::of(old, self.request.provenance, self.facts);
        let Some(object) = target.object() else { return Vec::new() };
        let provenance = match self.request.provenance {
            // The parse issues belong to the new object.
            Provenance::Draft(document) => Provenance::Draft(Document { issues: None, ..document }),
            Provenance::Review { is_dry_run, .. } => Provenance::Review { is_dry_run, issues: None },
            stored @ Provenance::Stored(_) => stored,
        };
        self.facts.work.start_pass();
        runner::pass(&Context { object, old: None, provenance, view, ..self.context() }, &target, selection).findings
    }
}
