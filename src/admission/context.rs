//! All that mutations and rules may know beside the object itself.

use std::cell::OnceCell;

use crate::constraints::Origin;
use crate::facts::Facts;
use crate::index::{NodeId, NodeSet, PodRef};
use crate::model::{Kind, Labels, Namespace, Object, ParseIssues, Pool, SelectorAnnotation, Toleration, User};
use crate::policy::{Action, EffectivePolicy, Policy, RuleEntry, Subject};
use crate::scheduler::Stage;
use crate::syntax::FieldPath;
use crate::text::Str;
use crate::work::Work;

/// How an object reached Berth, with what came along.
#[derive(Clone, Copy)]
pub enum Provenance<'a> {
    /// No API server has seen it: a manifest, or what a simulation would create.
    Draft(Document<'a>),
    /// An admission review. `issues` are the mistyped values of a custom resource.
    Review { is_dry_run: bool, issues: Option<&'a ParseIssues> },
    /// It is in the cluster already.
    Stored(PodsToday<'a>),
}

/// What is known of a manifest beyond the object that was parsed from it.
#[derive(Clone, Copy)]
pub struct Document<'a> {
    /// What Kubernetes would refuse or drop; `None` if there is nothing.
    pub issues: Option<&'a ParseIssues>,
    pub completeness: Completeness,
    /// Kustomize will add labels to its pods.
    pub gains_labels: bool,
}

/// How much of an object a manifest shows. In a partial object, an absent field may be set elsewhere.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Completeness {
    Whole,
    /// A Kustomize patch.
    Patch,
    /// Some fields that look like a pod's, in a kind that Berth does not know.
    Fields,
    /// Only the values that a chart makes objects from.
    Values,
    /// A placement field holds a variable.
    AllButVariables,
}

/// The pods that a stored object has. Only an audit fills this in.
#[derive(Clone, Copy)]
pub struct PodsToday<'a> {
    pub bound: &'a [BoundPod<'a>],
    /// Those that have no node.
    pub waiting: &'a [PodRef<'a>],
    /// Those of `waiting` that have waited for longer than any scheduler takes.
    pub overdue: &'a [PodRef<'a>],
}

#[derive(Clone, Copy, Debug)]
pub struct BoundPod<'a> {
    pub name: &'a str,
    pub node: NodeId,
}

const WHOLE: Document<'static> = Document { issues: None, completeness: Completeness::Whole, gains_labels: false };
static NOBODY: User = User { username: Str::const_new(""), groups: Vec::new() };
const NO_PODS: PodsToday<'static> = PodsToday { bound: &[], waiting: &[], overdue: &[] };

impl<'a> Provenance<'a> {
    /// A whole object that comes from no document.
    pub const DRAFT: Self = Self::Draft(WHOLE);
    /// A well-typed object that an API server is about to store.
    #[cfg(any(test, feature = "internals"))]
    pub const REVIEW: Self = Self::Review { is_dry_run: false, issues: None };
    /// A stored object, judged without regard to where its pods run.
    pub const STORED: Self = Self::Stored(NO_PODS);

    /// Whether an API server has taken the object, so that features behind a gate are on.
    pub fn is_accepted(self) -> bool {
        !matches!(self, Self::Draft(_))
    }

    /// The findings of a review may go to a tenant, who must not learn of other namespaces.
    pub fn is_review(self) -> bool {
        matches!(self, Self::Review { .. })
    }

    pub fn is_stored(self) -> bool {
        matches!(self, Self::Stored(_))
    }

    pub fn document(self) -> Document<'a> {
        match self {
            Self::Draft(document) => document,
            Self::Review { issues, .. } => Document { issues, ..WHOLE },
            Self::Stored(_) => WHOLE,
        }
    }

    pub fn pods(self) -> PodsToday<'a> {
        if let Self::Stored(pods) = self { pods } else { NO_PODS }
    }

    pub fn is_whole(self) -> bool {
        self.document().completeness == Completeness::Whole
    }

    /// Whether a request or a limit is a variable, and has been read as zero.
    pub fn has_unknown_amounts(self) -> bool {
        self.document().issues.is_some_and(|issues| issues.variables.hide_amounts)
    }
}

/// The sort of pod. An ownerReference or a mirror annotation counts only if the engine trusts its author.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    Ordinary,
    /// A DaemonSet, or one of its pods.
    Daemon,
    /// A kubelet's copy of a static pod.
    Mirror,
}

/// Who is responsible for an object.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Author {
    Requester,
    /// A trusted controller makes it from a workload that was judged when a person wrote it.
    Controller,
}

/// What is assumed about an object's admission.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum View<'a> {
    /// Nothing: admission runs as the policy and the facts say.
    Today,
    /// Berth's mutations are made, although a trial run holds them back.
    Enforced,
    /// The verdict that a template's pods may inherit. A tenant could add a LimitRange later, so none applies, and the
    /// pods are steered only as far as the template alone allows.
    Inherited,
    /// The pod is steered, whatever the policy's `mutations` say, since these rules would deny it otherwise.
    Confined(&'a [&'a str]),
    /// The pod can use only this node, on which it runs.
    OnNode(&'a Str),
}

/// An object, with its namespace, its policy and the facts.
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
    pub author: Author,
    /// Who asks.
    pub user: &'a User,
    /// The other objects, such as its owners, that a policy's `match` may hit in its place.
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

    /// A rule's action for this object, before `maxAction` and the other caps.
    pub fn action_of(&self, rule: &RuleEntry) -> Action {
        self.effective.action(&rule.id).unwrap_or_else(|| rule.default_for(self.role == Role::Daemon))
    }

    /// The same object under another assumption.
    pub fn assuming(&self, view: View<'a>) -> Self {
        // These two views replay admission from the start. That needs the namespace: without it the rules would be
        // skipped, and so find nothing.
        let starts_again = view == View::Enforced || (view == View::Inherited && self.namespace.is_some());
        let stage = if starts_again && self.stage == Stage::AtWebhook { Stage::Written } else { self.stage };
        Self { view, stage, ..self.clone() }
    }

    /// Whether a finding must leave out the name of this pod, since it may go to a tenant of another namespace.
    pub fn hides(&self, pod: PodRef<'_>) -> bool {
        self.provenance.is_review() && pod.namespace() != self.object.meta.namespace
    }

    /// What a policy's `match` is compared with.
    pub fn subject(&self) -> Subject<'a> {
        let Self { object, aliases, namespace, user, role, facts, .. } = *self;
        Subject { object, aliases, namespace, user, is_mirror: role == Role::Mirror, work: facts.work }
    }

    /// Like `subject`, for a mutation. A controller makes a template's pods, so who wrote that must not matter.
    pub fn subject_of_new_pod(&self) -> Subject<'a> {
        Subject { user: if self.object.kind() == Kind::Pod { self.user } else { &NOBODY }, ..self.subject() }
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
        self.role == Role::Mirror || self.object.meta.namespace == "kube-system"
    }

    /// Whether it is unknown if the pod will get the cluster's default selector.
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
        if self.role == Role::Mirror || self.provenance.document().completeness == Completeness::Fields {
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
        self.provenance.document().issues.is_some_and(|issues| issues.is_garbled(path))
    }
}
