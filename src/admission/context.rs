//! All that mutations and rules may know beside the object itself.

use std::cell::OnceCell;

use crate::constraints::Origin;
use crate::facts::Facts;
use crate::index::{NodeId, NodeSet, PodRef};
use crate::model::{Labels, Namespace, Object, ParseIssues, Pool, SelectorAnnotation, Toleration, User};
use crate::policy::{Action, EffectivePolicy, Policy, Subject};
use crate::scheduler::Stage;
use crate::syntax::FieldPath;
use crate::text::Str;
use crate::work::Work;

/// How an object reached Berth, with what came along.
#[derive(Clone, Copy)]
pub enum Provenance<'a> {
    /// No API server has seen it: a manifest, or what a simulation would create.
    Draft {
        /// What its document says that the object does not hold.
        issues: Option<&'a ParseIssues>,
        completeness: Completeness,
        /// Kustomize will add labels to its pods.
        gains_labels: bool,
    },
    /// An API server asks about it.
    Review {
        is_dry_run: bool,
        /// The mistyped values of a custom resource.
        issues: Option<&'a ParseIssues>,
    },
    /// It is in the cluster already.
    Stored {
        residents: &'a [Resident<'a>],
        /// Its pods that have no node.
        waiting: &'a [PodRef<'a>],
        /// Those of them that have waited for longer than any scheduler takes.
        overdue: &'a [PodRef<'a>],
    },
}

/// How much of an object a manifest shows. Unless that is all, what it lacks says nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// A Kustomize patch.
    Patch,
    /// Some fields that look like a pod's, in a kind that Berth does not know.
    Fields,
    /// None of it, but the values that a chart makes objects from.
    Values,
    /// A variable stands where it bears on placement.
    AllButVariables,
}

/// A pod that a stored object has on a node today.
#[derive(Clone, Copy, Debug)]
pub struct Resident<'a> {
    pub name: &'a str,
    pub node: NodeId,
}

impl<'a> Provenance<'a> {
    /// A whole object that comes from no document.
    pub const DRAFT: Self = Self::Draft { issues: None, completeness: Completeness::Whole, gains_labels: false };
    /// A well-typed object that an API server is about to store.
    #[cfg(any(test, feature = "internals"))]
    pub const REVIEW: Self = Self::Review { is_dry_run: false, issues: None };
    /// A stored object, judged without regard to where its pods run.
    pub const STORED: Self = Self::Stored { residents: &[], waiting: &[], overdue: &[] };

    /// Whether an API server has taken the object, so that features behind a gate are on.
    pub fn is_accepted(self) -> bool {
        !matches!(self, Self::Draft { .. })
    }

    /// Whether the findings may go to a tenant, who must not learn of other namespaces.
    pub fn may_be_read_by_tenant(self) -> bool {
        self.is_review()
    }

    pub fn is_review(self) -> bool {
        matches!(self, Self::Review { .. })
    }

    pub fn is_stored(self) -> bool {
        matches!(self, Self::Stored { .. })
    }

    pub fn completeness(self) -> Completeness {
        if let Self::Draft { completeness, .. } = self { completeness } else { Completeness::Whole }
    }

    pub fn is_whole(self) -> bool {
        self.completeness() == Completeness::Whole
    }

    /// Whether a request or a limit is a variable, and has been read as zero.
    pub fn has_unknown_amounts(self) -> bool {
        self.issues().is_some_and(|issues| issues.variables.hide_amounts)
    }

    /// Whether its pods may have labels that are not written in it.
    pub fn gains_labels(self) -> bool {
        matches!(self, Self::Draft { gains_labels: true, .. })
    }

    /// `None` if nothing was dropped, or there is no document.
    pub fn issues(self) -> Option<&'a ParseIssues> {
        match self {
            Self::Draft { issues, .. } | Self::Review { issues, .. } => issues,
            Self::Stored { .. } => None,
        }
    }

    /// Empty but in an audit.
    pub fn residents(self) -> &'a [Resident<'a>] {
        if let Self::Stored { residents, .. } = self { residents } else { &[] }
    }

    /// Empty but in an audit.
    pub fn waiting(self) -> &'a [PodRef<'a>] {
        if let Self::Stored { waiting, .. } = self { waiting } else { &[] }
    }

    /// Empty but in an audit.
    pub fn overdue(self) -> &'a [PodRef<'a>] {
        if let Self::Stored { overdue, .. } = self { overdue } else { &[] }
    }
}

/// What a pod is for, as far as that can be believed.
#[derive(Clone, Copy, Debug, Default)]
pub struct Role {
    pub is_mirror_pod: bool,
    /// It is a DaemonSet, or one of its pods.
    pub is_daemon: bool,
    /// A trusted controller is carrying out what was judged when a person wrote it.
    pub inherits_verdict: bool,
}

/// What is assumed about an object's admission.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View<'a> {
    /// Nothing: it goes as the policy and the facts say.
    Today,
    /// Berth's mutations are made, although a trial run holds them back.
    Enforced,
    /// What a template's pods may inherit. Nothing counts that a tenant could add later to let them onto more nodes:
    /// no LimitRange applies, and they are steered as far as the template alone allows.
    Inherited,
    /// The pod is steered, whatever the policy's `mutations` say, since these rules would deny it otherwise.
    Confined(&'a [&'static str]),
    /// The pod can use only this node, on which it runs.
    OnNode(&'a Str),
}

/// An object in its surroundings.
#[derive(Clone)]
pub struct Context<'a> {
    /// As it was written. For an Eviction or a Binding the pod, and for a Scale the workload.
    pub object: &'a Object,
    /// What an update replaces.
    pub old: Option<&'a Object>,
    /// `None` if it is not known.
    pub namespace: Option<&'a Object>,
    pub provenance: Provenance<'a>,
    pub stage: Stage,
    pub view: View<'a>,
    pub role: Role,
    /// Who asks.
    pub user: &'a User,
    /// What else stands for the object when a policy's `match` is held against it.
    pub aliases: &'a [&'a Object],
    pub effective: &'a EffectivePolicy<'a>,
    pub facts: Facts<'a>,
    /// Filled by `control_plane_nodes`.
    pub control_plane: OnceCell<NodeSet>,
}

/// What a namespace adds to its pods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Imposed<'a> {
    /// From its annotation, or else the cluster default. Never empty.
    pub selector: Option<(&'a Labels, Origin)>,
    pub tolerations: &'a [Toleration],
}

impl Imposed<'_> {
    /// How many labels and tolerations there are.
    pub fn size(&self) -> usize {
        self.tolerations.len() + self.selector.map_or(0, |(labels, _)| labels.iter().len())
    }
}

impl<'a> Context<'a> {
    /// The whole policy, before overrides.
    pub fn policy(&self) -> &'a Policy {
        self.effective.policy
    }

    /// Whether a finding must leave out the name of this pod, since it may go to a tenant of another namespace.
    pub fn hides(&self, pod: PodRef<'_>) -> bool {
        self.provenance.may_be_read_by_tenant() && pod.namespace() != self.object.meta.namespace
    }

    /// What a policy's `match` is held against.
    pub fn subject(&self) -> Subject<'a> {
        let Self { object, aliases, namespace, user, role, facts, .. } = *self;
        Subject { object, aliases, namespace, user, is_mirror: role.is_mirror_pod, work: facts.work }
    }

    /// Empty if no nodes are known.
    pub fn control_plane_nodes(&self) -> &NodeSet {
        let nodes = &self.facts.cluster.nodes;
        self.control_plane.get_or_init(|| self.policy().control_plane.nodes(nodes, Work::UNLIMITED).into_owned())
    }

    /// Whether the policy denies pods that could get onto the control plane with a toleration.
    pub fn denies_tolerating_control_plane(&self) -> bool {
        self.effective.action("control-plane-tolerated") == Some(Action::Deny)
    }

    fn denies_reaching_control_plane(&self) -> bool {
        self.effective.action("control-plane-reachable") == Some(Action::Deny)
    }

    /// Whether the policy denies pods that could land on the control plane without asking for it.
    pub fn guards_control_plane(&self) -> bool {
        self.denies_tolerating_control_plane() || self.denies_reaching_control_plane()
    }

    /// The control-plane nodes that the policy lets no pod reach.
    pub fn guarded_control_plane_nodes(&self) -> NodeSet {
        let members = self.control_plane_nodes();
        let untainted = self.facts.untainted(members);
        let mut guarded = NodeSet::default();
        if self.denies_tolerating_control_plane() {
            guarded = members.clone().without(&untainted);
        }
        if self.denies_reaching_control_plane() {
            guarded = guarded.or(&untainted);
        }
        guarded
    }

    /// Whether every node is a control-plane node and no pool can add another, so that pods have nowhere else to go.
    pub fn has_only_control_plane(&self) -> bool {
        let Some(nodes) = self.facts.known_nodes() else { return false };
        let adds_a_worker = |pool: &Pool| {
            !pool.is_unknown()
                && self.facts.can_grow(pool)
                && !self.policy().control_plane.has_all_of(pool, self.facts.work)
        };
        nodes.all().is_within(self.control_plane_nodes()) && !self.facts.pools().iter().any(|pool| adds_a_worker(pool))
    }

    /// Berth never mutates these pods, so the cluster default does not reach them.
    pub fn is_system_pod(&self) -> bool {
        self.role.is_mirror_pod || self.object.meta.namespace == "kube-system"
    }

    /// Whether the cluster default might yet be merged into a pod without our knowing.
    pub fn may_get_default_selector(&self) -> bool {
        self.stage == Stage::Written
            && self.namespace.is_none()
            && self.policy().default_selector().is_some()
            && !self.is_system_pod()
    }

    /// What the namespace adds to its pods; nothing if it is unknown.
    pub fn imposed(&self) -> Imposed<'a> {
        let Some(namespace) = self.namespace.and_then(Object::as_namespace) else { return Imposed::default() };
        // A chart or an operator may put its pods into any namespace.
        if self.role.is_mirror_pod || self.provenance.completeness() == Completeness::Fields {
            return Imposed::default();
        }
        Imposed { selector: self.selector_of(namespace), tolerations: &namespace.default_tolerations }
    }

    /// The selector that a namespace would impose: its annotation, or else the cluster default. Never empty.
    pub fn selector_of<'n>(&self, namespace: &'n Namespace) -> Option<(&'n Labels, Origin)>
    where
        'a: 'n,
    {
        match namespace.selector() {
            Some(SelectorAnnotation { key, parsed: Ok(labels), .. }) if !labels.is_empty() => {
                Some((labels, Origin::Annotation(key)))
            }
            Some(_) => None,
            None if self.is_system_pod() => None,
            None => self.policy().default_selector().map(|labels| (labels, Origin::ClusterDefault)),
        }
    }

    /// Whether a value at or below `path` had the wrong type or is a variable, and so must not be judged as read.
    pub fn is_garbled(&self, path: &FieldPath) -> bool {
        self.provenance.issues().is_some_and(|issues| issues.is_garbled(path))
    }
}
