//! Whether a `match` holds for an object. Overrides and node groups both ask this.
//!
//! The answer is `None` where it depends on a namespace or a pod that is not known.

use std::iter;

use super::schema::Match;
use super::values::{Parsed, Pattern};
use crate::model::{Labels, NO_DEFAULTS, Object, PodSpec, User, Volume, label};
use crate::work::{Cost, Work};

/// What a `match` is tested against.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The judged object: the pod for an Eviction or a Binding, and the workload for a Scale.
    pub object: &'a Object,
    /// Other objects that a `match` may hit in place of `object`, such as its owners.
    pub aliases: &'a [&'a Object],
    /// `None` if the namespace is not known.
    pub namespace: Option<&'a Object>,
    pub user: &'a User,
    pub is_mirror: bool,
    pub work: Work<'a>,
}

/// Whether any of the answers is yes.
pub(super) fn any_of(answers: impl Iterator<Item = Option<bool>>) -> Option<bool> {
    let mut otherwise = Some(false);
    for answer in answers {
        match answer {
            Some(true) => return answer,
            Some(false) => {}
            None => otherwise = None,
        }
    }
    otherwise
}

/// Whether both answers are yes.
pub(super) fn both(first: Option<bool>, second: impl FnOnce() -> Option<bool>) -> Option<bool> {
    match first {
        Some(false) => first,
        Some(true) => second(),
        None => second().filter(|is_yes| !is_yes),
    }
}

impl Match {
    /// Whether it holds for an object, and for any one of its pods.
    pub(super) fn holds_for_object(&self, subject: &Subject<'_>) -> Option<bool> {
        both(self.holds_for_pod_owner(subject), || {
            let mut pods = subject.object.pods();
            Some(!self.asks_of_pod() || pods.any(|pod| self.matches_pod(subject, pod.spec)))
        })
    }

    /// Whether it holds for one pod of an object.
    pub(super) fn holds_for_pod(&self, subject: &Subject<'_>, pod: Option<&PodSpec>) -> Option<bool> {
        both(self.holds_for_pod_owner(subject), || match pod {
            Some(spec) => Some(self.matches_pod(subject, spec)),
            None => (!self.asks_of_pod()).then_some(true),
        })
    }

    /// `Some` if the result is the same for every pod that the namespace could have; otherwise `None`.
    pub(super) fn holds_throughout(&self, namespace: &Object) -> Option<bool> {
        let Self { label_selector, kinds, names, users, groups, mirror_pods, .. } = self;
        let tells_pods_apart = [kinds, names, users, groups].iter().any(|patterns| patterns.is_some())
            || label_selector.is_some()
            || mirror_pods.is_some()
            || self.asks_of_pod();
        both(self.holds_for_namespace(&namespace.meta.name, Some(namespace)), || (!tells_pods_apart).then_some(true))
    }

    fn asks_of_pod(&self) -> bool {
        self.requests.is_some() || self.has_claims.is_some()
    }

    /// Tests every key of the `match` except `requests` and `hasClaims`, which need the pod spec.
    fn holds_for_pod_owner(&self, subject: &Subject<'_>) -> Option<bool> {
        both(self.holds_for_namespace(subject.object.scope(), subject.namespace), || {
            let mut objects = iter::once(subject.object).chain(subject.aliases.iter().copied());
            Some(
                self.mirror_pods.is_none_or(|wanted| wanted == subject.is_mirror)
                    && self.matches_user(subject.user)
                    && objects.any(|object| self.matches_object(object)),
            )
        })
    }

    fn holds_for_namespace(&self, name: &str, namespace: Option<&Object>) -> Option<bool> {
        if !allows(&self.namespaces, name) {
            return Some(false);
        }
        let Some(selector) = self.namespace_selector.as_ref().map(|selector| selector.get()) else { return Some(true) };
        if let Some(namespace) = namespace {
            return Some(selector.matches(&namespace.meta.labels));
        }
        // Of an unknown namespace only the name label is known.
        let asks_only_for_name = selector.tests().all(|(key, _)| key == label::NAMESPACE_NAME);
        asks_only_for_name.then(|| selector.matches(&Labels::of_unknown_namespace(name)))
    }

    /// Without a requester, as for files, not even `*` matches.
    fn matches_user(&self, user: &User) -> bool {
        let is_user = self.users.is_none() || (!user.username.is_empty() && allows(&self.users, &user.username));
        let is_in_group = self.groups.is_none() || user.groups.iter().any(|group| allows(&self.groups, group));
        is_user && is_in_group
    }

    fn matches_object(&self, object: &Object) -> bool {
        let labels = || iter::once(&object.meta.labels).chain(object.pods().map(|pod| pod.labels));
        allows(&self.kinds, &object.type_meta.kind_name)
            && allows(&self.names, object.meta.display_name())
            && self.label_selector.as_ref().is_none_or(|selector| labels().any(|labels| selector.get().matches(labels)))
    }

    fn matches_pod(&self, subject: &Subject<'_>, spec: &PodSpec) -> bool {
        let has_claims = || {
            !subject.object.claim_templates().is_empty()
                || subject.work.each(&spec.volumes, Cost::GLANCE).any(Volume::has_claim)
        };
        self.has_claims.is_none_or(|wanted| wanted == has_claims())
            && (self.requests.is_none() || self.is_requested_by(spec, subject.work))
    }

    /// A LimitRange's defaults do not count, since a tenant can remove them after the workload is admitted.
    fn is_requested_by(&self, spec: &PodSpec, work: Work<'_>) -> bool {
        let containers = work.each(spec.init_containers.iter().chain(&spec.containers), Cost::GLANCE);
        let of_containers = containers.flat_map(|container| container.requests(&NO_DEFAULTS));
        let of_pod = spec.resources.iter().flat_map(|own| own.requests.amounts().chain(own.limits.amounts()));
        let all = of_containers.chain(of_pod);
        work.each(all, Cost::COMPARE).any(|(resource, amount)| amount.0 > 0 && allows(&self.requests, resource))
    }
}

/// Whether a list of patterns is left out, or has one that matches.
fn allows(patterns: &Option<Vec<Parsed<Pattern>>>, name: &str) -> bool {
    patterns.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| pattern.value.matches(name)))
}
