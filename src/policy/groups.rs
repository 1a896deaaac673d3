//! Who may land on a node group, and who must.

use super::SourceLocation;
use super::matching::{Subject, any_of, both};
use super::schema::{GroupSpec, Match};
use crate::model::{Object, PodSpec};
use crate::scheduler::NodeGroup;
use crate::text::{listed, one_line, quoted};
use crate::work::Cost;

/// One of a policy's `nodeGroups`.
#[derive(Debug)]
pub struct GroupPolicy {
    pub nodes: NodeGroup,
    /// What its findings repeat; empty if it has none.
    pub message: String,
    /// `None` allows anyone.
    pub(super) allow: Option<Vec<Match>>,
    pub(super) forbid: Vec<Match>,
    pub(super) require: Vec<Match>,
    pub(super) origins: GroupOrigins,
}

/// Where each part of a group is written, in the last layer that sets it.
#[derive(Clone, Debug)]
pub(super) struct GroupOrigins {
    pub members: SourceLocation,
    pub allow: Vec<SourceLocation>,
    pub forbid: Vec<SourceLocation>,
    pub require: Vec<SourceLocation>,
}

/// What is matched against a group's `allow`, `forbid` and `require`.
#[derive(Clone, Copy)]
pub enum Applicant<'a> {
    /// One pod of an object. Its spec is `None` if it is not known.
    Pod(Subject<'a>, Option<&'a PodSpec>),
    /// Every pod that a Namespace may have.
    Namespace(&'a Object),
}

impl Applicant<'_> {
    fn is(&self, entry: &Match) -> Option<bool> {
        match self {
            Self::Pod(subject, spec) => {
                subject.work.charge(Cost::COMPARE);
                entry.holds_for_pod(subject, *spec)
            }
            Self::Namespace(namespace) => entry.holds_throughout(namespace),
        }
    }

    fn is_among(&self, entries: &[Match]) -> Option<bool> {
        any_of(entries.iter().map(|entry| self.is(entry)))
    }
}

impl GroupPolicy {
    pub(super) fn new(written: &GroupSpec, origins: GroupOrigins) -> Self {
        let nodes = NodeGroup {
            name: written.name.as_deref().unwrap_or_default().into(),
            selectors: written.selector.iter().map(|selector| selector.get().clone()).collect(),
            taints: written.taints.iter().flatten().map(|taint| taint.marker().clone()).collect(),
            is_marked_by_taints: written.selector.is_none(),
        };
        Self {
            nodes,
            message: one_line(written.message.as_deref().unwrap_or_default()),
            allow: written.allow.clone(),
            forbid: written.forbid.clone().unwrap_or_default(),
            require: written.require.clone().unwrap_or_default(),
            origins,
        }
    }

    /// The entries of `allow`, `forbid` and `require`, each with its location.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&Match, &SourceLocation)> {
        let allowed = self.allow.iter().flatten().zip(&self.origins.allow);
        let forbidden = self.forbid.iter().zip(&self.origins.forbid);
        allowed.chain(forbidden).chain(self.require.iter().zip(&self.origins.require))
    }

    /// Whether the applicant may land on it; `None` if that cannot be told.
    pub fn allows(&self, applicant: &Applicant<'_>) -> Option<bool> {
        let is_listed = self.allow.as_ref().map_or(Some(true), |entries| applicant.is_among(entries));
        both(is_listed, || applicant.is_among(&self.forbid).map(|is_forbidden| !is_forbidden))
    }

    /// Whether the applicant may land nowhere else; `None` if that cannot be told.
    pub fn requires(&self, applicant: &Applicant<'_>) -> Option<bool> {
        applicant.is_among(&self.require)
    }

    /// Describes a barred pod, such as "a pod with a claim". It never reveals which namespaces or users are allowed.
    pub fn describe_barred(&self, applicant: &Applicant<'_>) -> String {
        let resources = |entry: &Match| Some(listed(entry.requests.as_ref()?.iter().map(|name| quoted(&name.text))));
        if let Some(entry) = self.forbid.iter().find(|entry| applicant.is(entry) == Some(true)) {
            return match (entry.has_claims, resources(entry)) {
                (Some(true), _) => "a pod with a claim".into(),
                (Some(false), _) => "a pod without a claim".into(),
                (None, Some(resources)) => format!("a pod that requests {resources}"),
                (None, None) => "the pod".into(),
            };
        }
        let lacks_only_requests =
            |entry: &&Match| applicant.is(&Match { requests: None, ..(*entry).clone() }) == Some(true);
        match self.allow.iter().flatten().filter(lacks_only_requests).find_map(resources) {
            Some(resources) => format!("a pod that does not request {resources}"),
            None => "the pod".into(),
        }
    }
}
