//! A request, resolved against the policy and the facts.

use std::cell::OnceCell;

use super::target::Target;
use super::trust::Trust;
use super::{Finding, Request, RunContext, runner};
use crate::admission::{Context, Provenance, Role};
use crate::facts::Facts;
use crate::model::{Kind, Object};
use crate::policy::{EffectivePolicy, Subject};

/// Everything that has to be worked out before a rule or a mutation can run.
pub struct Case<'a> {
    pub request: &'a Request<'a>,
    /// The policy as it applies to the target.
    pub effective: EffectivePolicy<'a>,
    pub(super) target: Target<'a>,
    /// See [`Trust`].
    pub(super) inherits_verdict: bool,
    role: Role,
    /// The name of the pod of an Eviction or a Binding, if that is all that is known of it.
    unknown_pod: Option<Object>,
    namespace: Option<&'a Object>,
    facts: Facts<'a>,
}

impl<'a> Case<'a> {
    pub fn new(request: &'a Request<'a>, facts: Facts<'a>) -> Self {
        let RunContext { policy, user, today } = request.context;
        let object = request.object;
        let target = Target::of(object, request.provenance, facts);
        let Trust { inherits_verdict, owner, role } = Trust::of(request, &target);
        let namespace = if object.kind() == Kind::Namespace { Some(object) } else { facts.namespace(object.scope()) };

        // An override reaches the request if it matches any of these.
        let mut aliases: Vec<&Object> = target.object().into_iter().collect();
        let mut unknown_pod = None;
        if let Target::Eviction { pod, .. } | Target::Binding { pod, .. } = &target {
            aliases.push(object);
            if pod.is_none() {
                aliases.push(unknown_pod.insert(Object::named(Kind::Pod, &object.meta.namespace, &object.meta.name)));
            }
        }
        aliases.extend(facts.cluster.owners(&object.meta.namespace, owner));
        let subject = Subject {
            namespace: object.scope(),
            namespace_labels: namespace.map(|namespace| &namespace.meta.labels),
            aliases,
            user,
            is_mirror: role.is_mirror_pod,
        };
        let effective = policy.effective_for(&subject, today);
        Self { request, effective, target, inherits_verdict, role, unknown_pod, namespace, facts }
    }

    /// What rules and mutations get to see.
    pub fn context(&self) -> Context<'_> {
        Context {
            object: self.target.object().or(self.unknown_pod.as_ref()).unwrap_or(self.request.object),
            namespace: self.namespace,
            provenance: self.request.provenance,
            stage: self.target.stage(self.request),
            role: self.role,
            effective: &self.effective,
            facts: self.facts,
            control_plane: OnceCell::new(),
        }
    }

    /// A DaemonSet is judged on its template: its pods are pinned by name, to control-plane nodes too.
    pub(super) fn is_made_by_daemon_set(&self) -> bool {
        matches!(self.target, Target::Pod(_)) && self.role.is_daemon && self.inherits_verdict
    }

    /// What the same rules find in the object that an update replaces, in today's surroundings.
    pub(super) fn old_findings(&self) -> Vec<Finding> {
        let Some(old) = self.request.old else { return Vec::new() };
        let target = Target::of(old, self.request.provenance, self.facts);
        let Some(object) = target.object() else { return Vec::new() };
        let provenance = match self.request.provenance {
            // The document is the new object's.
            Provenance::Draft { is_patch, .. } => Provenance::Draft { dropped: None, is_patch },
            other => other,
        };
        runner::run(self, &Context { object, provenance, ..self.context() }, &target).findings
    }
}
