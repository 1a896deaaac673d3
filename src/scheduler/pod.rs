//! A pod as the scheduler will see it. `admission` makes one; everything else reads it.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;
use std::{fmt, iter};

use foldhash::HashMap;

use super::devices::DeviceNeeds;
use super::node_sets::NodeSets;
use super::pools::Daemons;
use crate::constraints::{Constraints, Requirement};
use crate::facts::{Claim, Facts, Pools, Replicas};
use crate::index::{NodeSet, Nodes, Serial, Tainted};
use crate::model::validation::{Fault, Flaw, faults};
use crate::model::{
    Annotations, Feature, HostPort, Kind, Labels, NO_SCHEDULE, Object, PodSpec, Provisioner, Quantity,
    ResourceRequirements, Resources, Site, Taint, Toleration, is_extended_resource,
};
use crate::syntax::FieldPath;
use crate::work::Cost;

/// Up to this many, trying each toleration is quicker than finding those of a key.
const FEW_TOLERATIONS: usize = 8;

/// How much of its admission a pod, or a Namespace, has behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// None. A template is always at this stage, since admission is for the pods made from it.
    Written,
    /// The API server's plugins have run, and at `/validate` so have Berth's mutations.
    AtWebhook,
    /// All. A Pod's placement fields cannot change any more.
    Stored,
}

/// Where a toleration comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TolerationOrigin {
    /// This element of the spec's `tolerations`.
    Written(usize),
    /// One of Berth's mutations has added it to the spec.
    Policy,
    Namespace,
    RuntimeClass,
    Automatic,
    /// Kueue or GKE adds it, once the pod has been admitted.
    Later,
}

/// A pod's own spec with all that admission and its controller add to it, each part with its origin.
pub struct AdmittedPod<'a> {
    /// The Pod, or the workload whose template this is.
    pub object: &'a Object,
    pub site: Site<'a>,
    pub stage: Stage,
    /// Without those that a controller adds.
    pub written_labels: &'a Labels,
    pub annotations: &'a Annotations,
    pub spec: &'a PodSpec,
    /// How many of the spec's tolerations were there before Berth's mutations.
    pub own_tolerations: usize,
    pub constraints: Constraints<'a>,
    /// An API server has taken it, so what Berth does not understand in it is a feature and no mistake.
    pub is_accepted: bool,
    /// Those that are not in `spec`.
    pub added_tolerations: [(&'a [Toleration], TolerationOrigin); 3],
    /// Empty unless the pod is taken as Kueue or GKE will leave it.
    pub later_tolerations: Vec<&'a Toleration>,
    /// The API server will let it tolerate the taints that are named like its extended resources.
    pub tolerates_its_resources: bool,
    /// What LimitRanges will give to the containers that leave it out.
    pub defaults: ResourceRequirements,
    pub overhead: &'a Resources,
    /// The ports that the scheduler reserves, sorted by number.
    pub ports: Vec<HostPort<'a>>,
    /// The node that the pod asks for by name. Not the node that a stored pod was bound to.
    pub node_name: Option<&'a str>,
    /// The cluster that it is checked against.
    pub facts: Facts<'a>,
    pub admission: &'a dyn Admission,
    pub memo: Memo<'a>,
}

/// Admits the pods of other workloads, such as the DaemonSets that a new node gets. The layer above implements it.
pub trait Admission {
    fn admit(&self, workload: &Object, facts: Facts<'_>, look: &mut dyn FnMut(&AdmittedPod<'_>));

    /// That of the policy under which it admits them.
    fn serial(&self) -> &Serial;
}

/// What is costly to work out is kept here from when it is first asked for, so a plain pod pays for little.
#[derive(Default)]
pub struct Memo<'a> {
    labels: OnceCell<Labels>,
    replicas: OnceCell<Option<Replicas<'a>>>,
    requests: OnceCell<Resources>,
    node_requests: OnceCell<Resources>,
    /// By key, where there are many.
    tolerations: OnceCell<HashMap<&'a str, Vec<&'a Toleration>>>,
    pub(super) node_sets: OnceCell<NodeSets>,
    pub(super) claims: OnceCell<Vec<Claim<'a>>>,
    pub(super) all_claims: OnceCell<Vec<Claim<'a>>>,
    pub(super) device_needs: OnceCell<Option<Box<DeviceNeeds<'a>>>>,
    pub(super) equipped: OnceCell<Option<NodeSet>>,
    pub(super) after_volumes: OnceCell<NodeSet>,
    pub(super) ports_taken: OnceCell<NodeSet>,
    pub(super) pools: OnceCell<Pools<'a>>,
    pub(super) daemons: OnceCell<Arc<Daemons>>,
    /// The pools that have been taken to offer a node, although little or nothing is known of them.
    pub(super) counted_on: Cell<Option<Provisioner>>,
}

impl<'a> AdmittedPod<'a> {
    pub fn namespace(&self) -> &'a str {
        &self.object.meta.namespace
    }

    /// The cluster's nodes, none if they are not known. `Facts::known_nodes` tells the two apart.
    pub fn nodes(&self) -> &'a Nodes {
        &self.facts.cluster.nodes
    }

    /// With those that its controller adds.
    pub fn labels(&self) -> &Labels {
        if self.object.kind() == Kind::Pod {
            return self.written_labels;
        }
        self.memo.labels.get_or_init(|| self.object.next_pod_labels(self.written_labels))
    }

    /// `None` for a kind that has none, and where they are not known.
    pub fn replicas(&self) -> Option<Replicas<'a>> {
        *self.memo.replicas.get_or_init(|| Replicas::of(self.object, self.facts))
    }

    /// Whether no pod is made from it: its workload is scaled to zero, or is a Job that has ended.
    pub fn is_idle(&self) -> bool {
        self.object.as_workload().is_some_and(|workload| workload.is_finished)
            || self.replicas().is_some_and(|replicas| replicas.most <= 0)
    }

    /// Whether this is the template of a DaemonSet, not one of its pods.
    pub fn is_daemon_set(&self) -> bool {
        self.object.kind() == Kind::DaemonSet
    }

    /// Whether it is a stored pod that has been given its node.
    pub fn is_bound(&self) -> bool {
        self.node_name.is_none() && !self.spec.node_name.is_empty()
    }

    /// The one node that its own constraints allow, by its name or its hostname.
    pub fn pinned_to(&self) -> Option<&'a str> {
        if self.node_name.is_some() {
            return self.node_name;
        }
        let naming = self.constraints.hard_requirements().filter(|requirement| requirement.names_one_node());
        let mut names = naming.flat_map(Requirement::wanted_values);
        let first = names.next()?;
        (self.constraints.always(Requirement::names_one_node) && names.all(|name| name == first)).then_some(first)
    }

    /// The path of the pod spec in its object.
    pub fn spec_path(&self) -> FieldPath {
        self.site.spec_path()
    }

    /// The path of a field of the pod spec.
    pub fn path(&self, fields: &str) -> FieldPath {
        self.spec_path().field(fields)
    }

    /// Where a requirement is written, or the pod spec if it comes from elsewhere.
    pub fn requirement_path(&self, requirement: &Requirement<'_>) -> FieldPath {
        requirement.path(self.spec_path()).unwrap_or_else(|| self.spec_path())
    }

    /// Where a toleration is written, or the pod spec if it comes from elsewhere.
    pub fn toleration_path(&self, origin: TolerationOrigin) -> FieldPath {
        match origin {
            TolerationOrigin::Written(at) => self.path("tolerations").index(at),
            _ => self.spec_path(),
        }
    }

    /// What the API server will refuse in its placement fields, or the scheduler cannot parse.
    ///
    /// Berth's copy of the validation may be older than the cluster's, so what an API server has validated is valid.
    /// It holds a template to fewer rules than a Pod, and a custom resource to none.
    pub fn faults(&self) -> Vec<Fault> {
        // Adding a controller's labels takes a copy, and only `matchLabelKeys` needs them.
        let has_label_keys = !self.spec.topology_spread_constraints.is_empty()
            || self.spec.affinity.pod_terms().iter().any(|(_, term)| !term.match_label_keys.is_empty());
        let labels = if has_label_keys { self.labels() } else { self.written_labels };
        let has_numeric_tolerations = self.is_accepted || self.facts.cluster.features.has(Feature::NumericTolerations);
        let mut faults = faults(self.spec, labels, has_numeric_tolerations, self.facts.work);
        // In the copy of a stored pod, the expression is the one that the API server has added.
        if self.object.kind() == Kind::Pod && self.object.meta.creation_timestamp.is_some() {
            faults.retain(|fault| !matches!(fault.flaw, Flaw::KeyInAnExpression(_)));
        }
        match self.object.kind() {
            kind if !self.is_accepted || kind.is_extension() => {}
            Kind::Pod => faults.retain(|fault| !fault.is_refused()),
            _ => faults.retain(|fault| !fault.flaw.may_be_a_new_feature()),
        }
        faults
    }

    /// The written ones first. A mistaken one tolerates nothing.
    pub fn tolerations(&self) -> impl Iterator<Item = (&'a Toleration, TolerationOrigin)> {
        let origins = (0..self.own_tolerations).map(TolerationOrigin::Written);
        let written = self.spec.tolerations.iter().zip(origins.chain(iter::repeat(TolerationOrigin::Policy)));
        let added = self.added_tolerations.into_iter();
        let added = added.flat_map(|(list, origin)| list.iter().map(move |toleration| (toleration, origin)));
        let is_accepted = self.is_accepted;
        let later = self.later_tolerations.iter().map(|toleration| (*toleration, TolerationOrigin::Later));
        written.chain(added).chain(later).filter(move |(toleration, _)| is_accepted || toleration.is_understood())
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        if self.tolerates_its_resources && self.is_named_after_a_resource(taint) {
            return true;
        }
        if self.tolerations().nth(FEW_TOLERATIONS).is_none() {
            return self.tolerations().any(|(toleration, _)| toleration.tolerates(taint));
        }
        let by_key = self.memo.tolerations.get_or_init(|| {
            let mut by_key: HashMap<&str, Vec<&Toleration>> = HashMap::default();
            for (toleration, _) in self.facts.work.each(self.tolerations(), Cost::COPY) {
                by_key.entry(&toleration.key).or_default().push(toleration);
            }
            by_key
        });
        let reaching = [taint.key.as_str(), ""].into_iter().filter_map(|key| by_key.get(key)).flatten();
        self.facts.work.each(reaching, Cost::COMPARE).any(|toleration| toleration.tolerates(taint))
    }

    /// Whether a taint is one that ExtendedResourceToleration would let it tolerate.
    pub fn is_named_after_a_resource(&self, taint: &Taint) -> bool {
        taint.effect == NO_SCHEDULE && self.requests().contains(&taint.key) && is_extended_resource(&taint.key)
    }

    /// The taint, if any, that all these nodes have, and that it tolerates only thanks to ExtendedResourceToleration.
    pub fn taint_left_to_the_plugin<'n>(&self, among: impl FnOnce() -> &'n NodeSet) -> Option<&'a Taint> {
        if !self.tolerates_its_resources {
            return None;
        }
        let named = self.requests().amounts().flat_map(|(resource, _)| self.nodes().taints().with_key(resource));
        let is_left = |(taint, _): &Tainted<'_>| {
            self.is_named_after_a_resource(taint) && !self.tolerations().any(|(own, _)| own.tolerates(taint))
        };
        let mut left: Vec<Tainted<'a>> = named.filter(is_left).collect();
        let among = (!left.is_empty()).then(among)?;
        left.retain(|(_, nodes)| nodes.overlaps(among));
        let (first, _) = left.first()?;
        among.is_within(&NodeSet::union(left.iter().map(|(_, nodes)| *nodes))).then_some(first)
    }

    /// The topology keys by which its required anti-affinity keeps it from pods like itself.
    pub fn keys_apart_from_its_like(&self) -> impl Iterator<Item = &str> {
        let terms = self.facts.work.each(&self.spec.affinity.pod_anti_affinity.required, Cost::COPY);
        let own = terms.filter(|term| self.matcher(term).matches(self.namespace(), self.labels()));
        own.map(|term| term.topology_key.as_str())
    }

    /// What the scheduler reserves for it.
    pub fn requests(&self) -> &Resources {
        self.memo.requests.get_or_init(|| self.spec.requests_under(&self.pod_level(), &self.defaults, self.overhead))
    }

    /// Its pod-level `resources`, as the API server completes them.
    pub fn pod_level(&self) -> ResourceRequirements {
        let is_late = self.facts.cluster.features.has(Feature::LatePodLevelDefaults);
        if is_late { self.spec.pod_level_after(&self.defaults) } else { self.spec.pod_level() }
    }

    /// The resources of which it asks for any.
    pub fn nonzero_requests(&self) -> impl Iterator<Item = (&str, Quantity)> {
        self.requests().amounts().filter(|(_, amount)| amount.0 > 0)
    }

    /// Those of them that every node must list, since no DeviceClass serves them.
    pub fn node_requests(&self) -> impl Iterator<Item = (&str, Quantity)> {
        let of_node = self.memo.node_requests.get_or_init(|| {
            let requests = self.nonzero_requests().filter(|(resource, _)| !self.gets_from_devices(resource));
            requests.map(|(resource, amount)| (resource.into(), amount)).collect()
        });
        of_node.amounts()
    }

    /// How many such pods fit into what a node has, and the resource that runs out first; `None` if `room` knows of
    /// none that the pod asks for.
    pub fn copies_within(&self, room: impl Fn(&str) -> Option<Quantity>) -> Option<(i64, &str)> {
        let requests = self.facts.work.each(self.node_requests(), Cost::COMPARE);
        requests.filter_map(|(resource, each)| Some((room(resource)?.0 / each.0, resource))).min()
    }

    /// Whether devices serve a resource on the nodes that do not list it.
    pub fn gets_from_devices(&self, resource: &str) -> bool {
        resource.contains('/') && self.device_needs().is_some_and(|needs| needs.serves(resource))
    }

    /// The labels that a node must have for the pod's spread constraints and pod affinity.
    pub fn topology_keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let spread = self.spec.hard_spreads().map(|spread| spread.topology_key.as_str());
        spread.chain(self.spec.affinity.pod_affinity.required.iter().map(|term| term.topology_key.as_str()))
    }
}

impl fmt::Display for TolerationOrigin {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Written(_) => "the pod",
            Self::Policy => "added by the policy",
            Self::Namespace => "the namespace's default tolerations",
            Self::RuntimeClass => "the RuntimeClass",
            Self::Later => "added by Kueue or GKE",
            Self::Automatic => "added by Kubernetes",
        })
    }
}
