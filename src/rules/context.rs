//! What a rule may look at. Anything costly is worked out when it is first asked for, so a plain pod pays for none.

use std::cell::OnceCell;
use std::ops::Deref;

use super::{Inspection, Report, Rule, Violation};
use crate::model::{HostPort, Kind, Object, PodSource, label};
use crate::placement::filters::NodeSets;
use crate::placement::solver::Clash;
use crate::placement::volumes::{Claim, reaching, shared_claims};
use crate::placement::{AdmittedPod, Facts, Imposed, NODE_NAME, NodeId, NodeSet, Nodes, Origin, Pool, Requirement};
use crate::policy::{Action, EffectivePolicy, Policy};
use crate::syntax::FieldPath;
use crate::text::{count, listed};

/// The way by which an object reached Berth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// As a file: nothing has been mutated or validated yet.
    Files,
    /// From the API server. The reader may be a tenant, who must not learn of other namespaces.
    Admission,
    /// It is in the cluster already.
    Audit,
}

/// A pod that an audited object has on a node today.
#[derive(Clone, Copy, Debug)]
pub struct Resident<'a> {
    pub name: &'a str,
    pub node: NodeId,
}

#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// For an Eviction or a Binding the pod, and for a Scale the workload.
    pub object: &'a Object,
    pub namespace: Option<&'a Object>,
    pub settings: &'a EffectivePolicy<'a>,
    pub facts: Facts<'a>,
    pub channel: Channel,
    /// It is a Pod that was admitted earlier.
    pub is_existing_pod: bool,
    pub is_mirror: bool,
    pub is_daemon: bool,
    pub is_dry_run: bool,
    /// False for a Binding whose pod is not known: the object is then an empty stand-in.
    pub is_known: bool,
    pub inspection: Option<&'a Inspection>,
    pub residents: &'a [Resident<'a>],
}

impl<'a> Context<'a> {
    pub fn policy(&self) -> &'a Policy {
        self.settings.policy
    }

    /// Before `maxAction` and the other caps.
    pub fn action(&self, rule: &Rule) -> Action {
        self.settings.action(rule.id).unwrap_or_else(|| rule.default_for(self.is_daemon))
    }

    /// `None` if they are not known.
    pub fn nodes(&self) -> Option<&'a Nodes> {
        Some(&self.facts.cluster.nodes).filter(|nodes| nodes.are_known())
    }

    /// Berth never mutates these pods, so the cluster default does not reach them.
    pub fn is_system_pod(&self) -> bool {
        self.is_mirror || self.object.meta.namespace == "kube-system"
    }

    /// What the namespace adds to its pods; nothing if it is unknown.
    pub fn imposed(&self) -> Imposed<'a> {
        let Some(namespace) = self.namespace.and_then(Object::as_namespace).filter(|_| !self.is_mirror) else {
            return Imposed::default();
        };
        let selector = match namespace.selector() {
            Some(annotation) => {
                annotation.parsed.as_ref().ok().map(|labels| (labels, Origin::Annotation(annotation.key)))
            }
            None if self.is_system_pod() => None,
            None => self.policy().default_selector().map(|labels| (labels, Origin::ClusterDefault)),
        };
        Imposed {
            selector: selector.filter(|(labels, _)| !labels.is_empty()),
            tolerations: &namespace.default_tolerations,
        }
    }

    /// The pod as the scheduler will see it.
    pub fn profile<'p>(&'p self, pod: PodSource<'p>) -> AdmittedPod<'p> {
        // With the mutation off, whatever else merges the selector has run by the time that a webhook sees the Pod.
        let is_past_merging = || {
            self.channel == Channel::Admission
                && self.object.kind() == Kind::Pod
                && !self.settings.mutates("namespace-selector")
        };
        let mut profile =
            AdmittedPod::new(self.object, pod, self.imposed(), self.is_existing_pod || is_past_merging(), self.facts);
        profile.node_name.take_if(|_| self.is_existing_pod);
        profile
    }
}

/// One pod or pod template, ready to be judged.
pub struct PodView<'a> {
    pub cx: &'a Context<'a>,
    pub profile: AdmittedPod<'a>,
    reach: OnceCell<NodeSets>,
    control_plane: OnceCell<NodeSet>,
    claims: OnceCell<Vec<Claim<'a>>>,
    port_room: OnceCell<PortRoom>,
}

/// Where a pod's host ports are free, its own pods aside.
pub struct PortRoom {
    pub usable: NodeSet,
    pub taken: NodeSet,
    /// The usable nodes with the ports free, and those that pools could add.
    pub slots: i64,
}

impl<'a> Deref for PodView<'a> {
    type Target = AdmittedPod<'a>;

    fn deref(&self) -> &AdmittedPod<'a> {
        &self.profile
    }
}

impl<'a> PodView<'a> {
    pub fn new(cx: &'a Context<'a>, pod: PodSource<'a>) -> Self {
        let (reach, control_plane, claims, port_room) = Default::default();
        Self { cx, profile: cx.profile(pod), reach, control_plane, claims, port_room }
    }

    /// Empty if they are not known.
    pub fn nodes(&self) -> &'a Nodes {
        &self.cx.facts.cluster.nodes
    }

    pub fn reach(&self) -> &NodeSets {
        self.reach.get_or_init(|| NodeSets::of(self, self.nodes()))
    }

    pub fn control_plane(&self) -> &NodeSet {
        self.control_plane.get_or_init(|| self.cx.policy().control_plane.nodes(self.nodes()))
    }

    pub fn claims(&self) -> &[Claim<'a>] {
        self.claims.get_or_init(|| shared_claims(self, self.cx.facts))
    }

    /// The eligible nodes from which the pod's volumes can be reached.
    pub fn usable(&self) -> NodeSet {
        reaching(self.claims(), self.reach().eligible.clone(), self.nodes())
    }

    /// The pools that could add a node for the pod, each with how many. None is added for a DaemonSet.
    pub fn pools(&self) -> impl Iterator<Item = (&'a Pool, i64)> {
        let pools = self.cx.policy().pools.iter().filter(|pool| !self.is_daemon() && pool.could_take(self));
        pools
            .map(|pool| (pool, pool.headroom(self.nodes()).try_into().unwrap_or(i64::MAX)))
            .filter(|(_, room)| *room > 0)
    }

    pub fn port_room(&self) -> &PortRoom {
        self.port_room.get_or_init(|| {
            let usable = self.usable();
            let taken = self.cx.facts.cluster.ports_taken_by_others(&self.ports, self.object, &usable);
            let slots =
                self.pools().map(|(_, room)| room).fold((usable.len() - taken.len()) as i64, i64::saturating_add);
            PortRoom { usable, taken, slots }
        })
    }

    /// "host ports 80/TCP and 443/TCP".
    pub fn describe_ports(&self) -> String {
        format!("host port{} {}", if self.ports.len() == 1 { "" } else { "s" }, listed(&self.ports))
    }

    pub fn port_path(&self, port: Option<HostPort<'_>>) -> FieldPath {
        let declared = self.spec.declared_ports();
        let found =
            declared.iter().find(|declared| declared.is_lasting && port.is_none_or(|port| port == declared.port));
        found.map_or_else(|| self.path(""), |declared| declared.path(self.path("")))
    }

    pub fn is_bound(&self) -> bool {
        self.cx.is_existing_pod && !self.spec.node_name.is_empty()
    }

    /// With no nodes known, any selector beyond OS and architecture is taken to keep the pod off the control plane.
    pub fn is_steered(&self) -> bool {
        self.node_name.is_some()
            || self.constraints.always(|r| !matches!(label::current(r.key), label::OS | label::ARCH))
    }

    /// Whether the cluster default might apply to the pod without our knowing.
    pub fn may_get_default_selector(&self) -> bool {
        self.cx.namespace.is_none() && self.cx.policy().default_selector().is_some() && !self.cx.is_system_pod()
    }

    /// Whether the pod's own constraints allow a single node only.
    pub fn is_pinned(&self) -> bool {
        let names_one =
            |r: &Requirement<'_>| matches!(r.key, NODE_NAME | label::HOSTNAME) && r.wanted_values().len() == 1;
        let mut named = self.constraints.hard_requirements().filter(|r| names_one(r)).map(Requirement::wanted_values);
        let first = named.next();
        self.node_name.is_some() || (self.constraints.always(names_one) && named.all(|name| Some(name) == first))
    }

    /// "2 of its pods run today on m1 and m2 (web-1 and web-2)", for those of an audited object that are on `nodes`.
    pub fn residents_on(&self, nodes: &NodeSet) -> Option<String> {
        let there: Vec<_> = self.cx.residents.iter().filter(|resident| nodes.contains(resident.node)).collect();
        let (pods, hosts) = (there.iter().map(|pod| pod.name), there.iter().map(|pod| pod.node).collect());
        let verb = if there.len() == 1 { "runs" } else { "run" };
        let describe = || {
            format!(
                "{} {verb} on {} today ({})",
                count(there.len(), "pod"),
                self.nodes().describe(&hosts),
                listed(pods)
            )
        };
        (!there.is_empty()).then(describe)
    }

    /// Where a requirement is written, or the pod spec if it comes from elsewhere.
    pub fn place_of(&self, requirement: &Requirement<'_>) -> FieldPath {
        requirement.path(self.path("")).unwrap_or_else(|| self.path(""))
    }

    pub fn is_garbled(&self, path: &FieldPath) -> bool {
        self.cx.inspection.is_some_and(|inspection| inspection.is_garbled(path))
    }

    /// Reports clashing requirements, with a mark at each that is written in the object.
    pub fn report_clashes<'r>(
        &self,
        clashes: &[Clash<'_, '_>],
        fallback: FieldPath,
        message: String,
        report: &'r mut Report,
    ) -> &'r mut Violation {
        let mut seen = foldhash::HashSet::default();
        let culprits = clashes.iter().flatten().filter_map(|r| Some((r.path(self.path(""))?, r)));
        let mut culprits = culprits.filter(|(path, _)| seen.insert(path.clone())).take(MAX_MARKS);
        let first = culprits.next();
        let value: Vec<String> = clashes.iter().flatten().map(|requirement| requirement.parts()).collect();
        let violation =
            report.add(value.join("\n"), first.as_ref().map_or(fallback, |(path, _)| path.clone()), message);
        violation.label(first.map(|(_, requirement)| format!("requires `{requirement}`")).unwrap_or_default());
        for (path, requirement) in culprits {
            violation.also(path, format!("requires `{requirement}`"));
        }
        violation
    }
}

const MAX_MARKS: usize = 12;

/// "`a=b` (nodeSelector) and `a=c` (nodeAffinity, required term 1)".
pub(super) fn describe_clash(clash: &Clash<'_, '_>) -> String {
    match clash.as_slice() {
        [] => "an empty term matches no node".into(),
        [alone] => format!("no label can meet {}", alone.with_origin()),
        _ => format!("{} contradict each other", listed(clash.iter().map(|requirement| requirement.with_origin()))),
    }
}
