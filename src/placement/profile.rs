//! A pod as the scheduler will see it: its own spec, and what admission and its controller add to it.

use std::cell::OnceCell;

use super::{Constraints, Facts, Origin, pairs};
use crate::model::{
    Body, HostPort, Kind, Labels, NO_EXECUTE, NO_SCHEDULE, Object, PodSource, PodSpec, Resources, Site, Taint,
    Toleration,
};
use crate::syntax::FieldPath;

/// The API server gives every pod the first two. The DaemonSet controller adds the next four, and the last to pods
/// on the host's network.
static AUTOMATIC_TOLERATIONS: [Toleration; 7] = [
    Toleration::of_any_value("node.kubernetes.io/not-ready", NO_EXECUTE),
    Toleration::of_any_value("node.kubernetes.io/unreachable", NO_EXECUTE),
    Toleration::of_any_value("node.kubernetes.io/disk-pressure", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/memory-pressure", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/pid-pressure", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/unschedulable", NO_SCHEDULE),
    Toleration::of_any_value("node.kubernetes.io/network-unavailable", NO_SCHEDULE),
];

/// What a namespace adds to its pods.
#[derive(Clone, Copy, Debug, Default)]
pub struct Imposed<'a> {
    pub selector: Option<(&'a Labels, Origin)>,
    pub tolerations: &'a [Toleration],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TolerationOrigin {
    Written(usize),
    Namespace,
    RuntimeClass,
    Automatic,
}

pub struct AdmittedPod<'a> {
    pub object: &'a Object,
    pub site: Site<'a>,
    pub labels: &'a Labels,
    pub spec: &'a PodSpec,
    pub constraints: Constraints<'a>,
    /// The ports that the scheduler reserves, sorted by number.
    pub ports: Vec<HostPort<'a>>,
    /// The node that the pod asks for by name. Not the node that an existing pod was bound to.
    pub node_name: Option<&'a str>,
    added_tolerations: [(&'a [Toleration], TolerationOrigin); 3],
    overhead: &'a Resources,
    requests: OnceCell<Resources>,
}

impl<'a> AdmittedPod<'a> {
    /// `is_final` says that the spec has been through admission, so nothing more will be merged into it.
    pub fn new(object: &'a Object, pod: PodSource<'a>, imposed: Imposed<'a>, is_final: bool, facts: Facts<'a>) -> Self {
        let PodSource { site, labels, spec } = pod;
        let mut constraints = Constraints::of(spec);
        if let Some((selector, origin)) = imposed.selector {
            let is_merged = |key: &str| selector.contains(key) && selector.get(key) == spec.node_selector.get(key);
            constraints.imposed = pairs(selector, origin).filter(|pair| !is_final || is_merged(pair.key)).collect();
            // A Pod reaches the validating webhook with the selector merged in, and must be judged as its file is.
            if object.kind() == Kind::Pod {
                constraints.own.retain(|pair| !is_merged(pair.key));
            }
        }
        let class = Some(&spec.runtime_class_name).filter(|name| !name.is_empty() && !is_final);
        let class = class.and_then(|name| facts.get(Kind::RuntimeClass, "", name));
        let class =
            class.and_then(|class| if let Body::RuntimeClass(class) = &class.body { Some(class) } else { None });
        let from_class =
            class.into_iter().flat_map(|class| pairs(&class.scheduling.node_selector, Origin::RuntimeClass));
        let is_written =
            |pair: &super::Requirement<'_>| spec.node_selector.get(pair.key) == pair.wanted_values().first();
        constraints.own.extend(from_class.filter(|pair| !is_written(pair)));

        let automatic = match (object.kind(), spec.host_network) {
            (Kind::DaemonSet, true) => &AUTOMATIC_TOLERATIONS[..],
            (Kind::DaemonSet, false) => &AUTOMATIC_TOLERATIONS[..6],
            _ => &AUTOMATIC_TOLERATIONS[..2],
        };
        let added_tolerations = [
            (if is_final { &[] } else { imposed.tolerations }, TolerationOrigin::Namespace),
            (class.map_or(&[][..], |class| &class.scheduling.tolerations), TolerationOrigin::RuntimeClass),
            (automatic, TolerationOrigin::Automatic),
        ];
        let mut ports: Vec<HostPort<'a>> = spec.held_ports().collect();
        ports.sort_by_key(|port| port.number);
        let node_name = Some(spec.node_name.as_str()).filter(|name| !name.is_empty());
        let overhead =
            class.filter(|_| spec.overhead.is_empty()).map_or(&spec.overhead, |class| &class.overhead.pod_fixed);
        Self {
            object,
            site,
            labels,
            spec,
            constraints,
            ports,
            node_name,
            added_tolerations,
            overhead,
            requests: OnceCell::new(),
        }
    }

    pub fn namespace(&self) -> &'a str {
        &self.object.meta.namespace
    }

    pub fn is_daemon(&self) -> bool {
        self.object.kind() == Kind::DaemonSet
    }

    /// The path of a field of the pod spec; of the spec itself for "".
    pub fn path(&self, fields: &str) -> FieldPath {
        self.site.spec_path().field(fields)
    }

    pub fn tolerations(&self) -> impl Iterator<Item = (&'a Toleration, TolerationOrigin)> + use<'a> {
        let written = self.spec.tolerations.iter().enumerate().map(|(at, t)| (t, TolerationOrigin::Written(at)));
        let added = self.added_tolerations.into_iter().flat_map(|(list, origin)| list.iter().map(move |t| (t, origin)));
        written.chain(added)
    }

    pub fn toleration_path(&self, origin: TolerationOrigin) -> FieldPath {
        if let TolerationOrigin::Written(at) = origin { self.path("tolerations").index(at) } else { self.path("") }
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations().any(|(toleration, _)| toleration.tolerates(taint))
    }

    pub fn requests(&self) -> &Resources {
        self.requests.get_or_init(|| self.spec.requests(self.overhead))
    }

    /// The labels that a node must have for the pod's spread constraints and pod affinity.
    pub fn topology_keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        let spread = self.spec.hard_spreads().map(|spread| spread.topology_key.as_str());
        spread.chain(self.spec.affinity.pod_affinity.required.iter().map(|term| term.topology_key.as_str()))
    }
}

impl std::fmt::Display for TolerationOrigin {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        out.write_str(match self {
            Self::Written(_) => "the pod",
            Self::Namespace => "the namespace's default tolerations",
            Self::RuntimeClass => "the RuntimeClass",
            Self::Automatic => "added by Kubernetes",
        })
    }
}
