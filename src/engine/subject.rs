//! Works out what a request is really about, and who answers for it.

use std::borrow::Cow;

use super::Request;
use crate::model::{Body, Kind, Meta, Object, Owner, TypeMeta, api_group};
use crate::placement::Facts;
use crate::policy::{EffectivePolicy, Policy, Subject};
use crate::rules::{Channel, Context};

/// A request, resolved against the policy and the facts.
pub struct Case<'a> {
    pub request: &'a Request<'a>,
    /// The pod of an Eviction or a Binding, or the workload of a Scale with its new replicas; else the object itself.
    target: Cow<'a, Object>,
    is_known: bool,
    namespace: Option<&'a Object>,
    pub settings: EffectivePolicy<'a>,
    facts: Facts<'a>,
    /// A trusted controller is carrying out what was judged when a person wrote it.
    pub is_inherited: bool,
    is_mirror: bool,
    is_daemon: bool,
}

impl<'a> Case<'a> {
    pub fn new(request: &'a Request<'a>, policy: &'a Policy, facts: Facts<'a>) -> Self {
        let object = request.object;
        let found = target(object, facts);
        let is_known = found.is_some();
        let target = found.unwrap_or_else(|| Cow::Owned(stand_in(object)));
        let namespace = if object.kind() == Kind::Namespace { Some(object) } else { facts.namespace(object.scope()) };

        let is_judged = |owner: &&Owner| {
            Kind::among(api_group(&owner.api_version), &owner.kind, policy.workload_kinds()).is_workload()
        };
        let owner = target.meta.controller().or(target.meta.owner_references.first()).filter(is_judged);
        let is_inherited = (object.kind() == Kind::Binding
            || (owner.is_some() && object.kind() != Kind::Scale && object.kind() != Kind::Eviction))
            && policy.trusts(&request.user.username);
        // From anyone else an ownerReference means nothing, unless the object is not theirs to write just now.
        let is_stored = request.channel == Channel::Audit || object.kind() == Kind::Eviction;
        let owner = owner.filter(|_| is_inherited || is_stored);
        let is_mirror = target.meta.annotations.mirror.is_some()
            && target.as_pod().is_some_and(|pod| {
                is_stored
                    || request.user.username.strip_prefix("system:node:").is_some_and(|node| node == pod.spec.node_name)
            });
        let is_daemon =
            target.kind() == Kind::DaemonSet || owner.is_some_and(|owner| owner.known_kind() == Kind::DaemonSet);

        let mut aliases = vec![&*target];
        aliases.extend(matches!(object.kind(), Kind::Eviction | Kind::Binding).then_some(object));
        aliases.extend(facts.cluster.owners(&object.meta.namespace, owner));
        let namespace_labels = namespace.map(|namespace| &namespace.meta.labels);
        let subject = Subject { namespace: object.scope(), namespace_labels, aliases, user: request.user, is_mirror };
        let settings = policy.effective_for(&subject, request.today);
        Self { request, target, is_known, namespace, settings, facts, is_inherited, is_mirror, is_daemon }
    }

    pub fn object(&self) -> &Object {
        &self.target
    }

    pub(super) fn old(&self) -> Option<Cow<'a, Object>> {
        self.request.old.and_then(|old| target(old, self.facts))
    }

    pub fn context<'c>(&'c self, object: &'c Object) -> Context<'c> {
        let request = self.request;
        let is_new_pod =
            request.object.kind() == Kind::Pod && request.old.is_none() && request.channel != Channel::Audit;
        Context {
            object,
            namespace: self.namespace,
            settings: &self.settings,
            facts: self.facts,
            channel: request.channel,
            is_existing_pod: object.kind() == Kind::Pod && !is_new_pod,
            is_mirror: self.is_mirror,
            is_daemon: self.is_daemon,
            is_dry_run: request.is_dry_run || matches!(request.object.body, Body::Eviction { dry_run: true }),
            is_known: self.is_known,
            inspection: request.inspection,
            residents: request.residents,
        }
    }
}

fn target<'a>(object: &'a Object, facts: Facts<'a>) -> Option<Cow<'a, Object>> {
    let Meta { namespace, name, .. } = &object.meta;
    match &object.body {
        Body::Eviction { .. } | Body::Binding { .. } => facts.pod(namespace, name),
        Body::Scale { replicas, of } => {
            let mut scaled = facts.get(*of, namespace, name)?.clone();
            if let Body::Workload(workload) = &mut scaled.body {
                workload.spec.replicas = Some(*replicas);
            }
            Some(Cow::Owned(scaled))
        }
        _ => Some(Cow::Borrowed(object)),
    }
}

/// An empty pod in place of one that is not known. The Binding's own labels are no evidence of the pod's.
fn stand_in(object: &Object) -> Object {
    let meta = Meta { namespace: object.meta.namespace.clone(), name: object.meta.name.clone(), ..Meta::default() };
    Object { type_meta: TypeMeta::stored(Kind::Pod), meta, body: Body::Pod(Box::default()) }
}

/// The kind, namespace and name of each object that judging needs and the facts lack.
pub fn missing_facts<'a>(request: &Request<'a>, policy: &Policy, facts: Facts<'_>) -> Vec<(Kind, &'a str, &'a str)> {
    let object = request.object;
    let (namespace, name) = (object.meta.namespace.as_str(), object.meta.name.as_str());
    if object.kind() == Kind::Binding && policy.trusts(&request.user.username) {
        return Vec::new();
    }
    let target = match object.body {
        Body::Eviction { .. } | Body::Binding { .. } if facts.cluster.pods.find(namespace, name).is_none() => {
            Some(Kind::Pod)
        }
        Body::Scale { of, .. } if of.served().is_some() && facts.get(of, namespace, name).is_none() => Some(of),
        _ => None,
    };
    let lacks_namespace = !namespace.is_empty() && facts.namespace(namespace).is_none();
    let namespace_itself = lacks_namespace.then_some((Kind::Namespace, "", namespace));
    namespace_itself.into_iter().chain(target.map(|kind| (kind, namespace, name))).collect()
}
