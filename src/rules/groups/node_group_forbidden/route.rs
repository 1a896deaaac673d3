//! Puts into words how a pod gets onto a group, and the smallest change that closes the way.

use crate::check::OffendingValue;
use crate::constraints::solver::implies;
use crate::constraints::{Requirement, TermId, requirements_of};
use crate::index::NodeSet;
use crate::model::Toleration;
use crate::rules::groups::{advise_adding, describe_doubt, describe_ground, leaking_terms, selector_of, term_of};
use crate::scheduler::{
    AdmittedPod, Certainty, Ground, GroupRequest, Landing, Marker, NodeGroup, Reach, TolerationOrigin,
};
use crate::syntax::FieldPath;
use crate::text::{listed, quoted};
use crate::work::Cost;

/// Every group would otherwise point at each of a pod's thousands of tolerations.
const MAX_OTHER_OPENERS: usize = 20;

/// How a pod gets onto a group.
pub(super) struct Route {
    /// Completes "..., but".
    pub description: String,
    pub remedy: String,
    pub path: FieldPath,
    pub further_places: Vec<(FieldPath, &'static str)>,
    /// What the pod asks for the group with.
    pub offending_values: Vec<OffendingValue>,
    pub is_asked_for: bool,
    pub certainty: Certainty,
}

/// What there is to say about one group that a pod can reach.
struct Way<'w, 'a> {
    group: &'w NodeGroup,
    pod: &'w AdmittedPod<'a>,
    reach: Reach<'w>,
    /// Empty if every term leads there.
    terms: Vec<TermId>,
    /// The taints that it gets past. Empty if it can get to a node that has none.
    taints: Vec<Marker>,
}

impl Route {
    /// For a pod with a `nodeName`.
    pub fn by_name(node: &str, group: &NodeGroup, members: &NodeSet, pod: &AdmittedPod<'_>) -> Option<Self> {
        // Of an unknown node, the pod's own selector says what it is.
        let is_member = match pod.nodes().find(node) {
            Some(known) => members.contains(known.id),
            None => !group.requests(pod, members).is_empty(),
        };
        is_member.then(|| Self {
            description: format!("`nodeName` puts it on {}", quoted(node)),
            remedy: "remove `nodeName`, and leave the choice of node to the scheduler".into(),
            path: pod.path("nodeName"),
            further_places: Vec::new(),
            offending_values: vec![OffendingValue::Name(node.into())],
            is_asked_for: true,
            certainty: Certainty::Certain,
        })
    }

    /// For a pod that a scheduler places; `None` if it cannot get there.
    pub fn onto(group: &NodeGroup, members: &NodeSet, landing: &Landing<'_>, pod: &AdmittedPod<'_>) -> Option<Self> {
        let reach = landing.inside(group, members, || group.lets_in(pod))?;
        let terms = leaking_terms(landing, |by_term| by_term.inside(group, members, || group.lets_in(pod)).is_some());
        let way = Way::new(group, pod, reach, terms);
        let mut selecting = Vec::new();
        for request in group.requests(pod, members) {
            if let GroupRequest::Selects(wanted) = request
                && term_of(wanted).is_none_or(|term| way.terms.is_empty() || way.terms.contains(&term))
            {
                selecting.push(wanted);
            }
        }
        Some(if let Some(first) = selecting.first() {
            way.by_selecting(first, &selecting)
        } else if group.is_all_left_to(pod, members) {
            way.by_other_labels()
        } else if way.taints.is_empty() {
            way.by_default()
        } else {
            way.by_tolerating()
        })
    }
}

impl<'w, 'a> Way<'w, 'a> {
    fn new(group: &'w NodeGroup, pod: &'w AdmittedPod<'a>, mut reach: Reach<'w>, terms: Vec<TermId>) -> Self {
        let facts = pod.facts;
        let mut taints: Vec<Marker> = match &mut reach.ground {
            Ground::Nodes(nodes) => {
                let untainted = facts.untainted(nodes);
                if !untainted.is_empty() {
                    *nodes = untainted;
                }
                facts.lasting_taints_on(nodes).into_iter().map(|(taint, _)| Marker::of(taint)).collect()
            }
            Ground::Pool(pool) => pool.taints.iter().map(Marker::of).collect(),
            Ground::Description => group.taints.iter().filter(|taint| taint.is_tolerated_by(pod)).cloned().collect(),
        };
        taints.retain(|taint| taint.is_lasting(facts));
        Self { group, pod, reach, terms, taints }
    }

    /// The tolerations that open its taints.
    fn openers(&self) -> Vec<(&'a Toleration, TolerationOrigin)> {
        let tolerations = self.pod.facts.work.each(self.pod.tolerations(), Cost::GLANCE * (1 + self.taints.len()));
        tolerations.filter(|(toleration, _)| self.taints.iter().any(|taint| taint.is_covered_by(toleration))).collect()
    }

    fn route(&self, description: String, remedy: String, path: FieldPath) -> Route {
        Route {
            description: description + describe_doubt(&self.reach),
            remedy,
            path,
            further_places: Vec::new(),
            offending_values: Vec::new(),
            is_asked_for: false,
            certainty: self.reach.certainty,
        }
    }

    fn by_selecting(&self, first: &Requirement<'_>, all: &[&Requirement<'_>]) -> Route {
        let pod = self.pod;
        let removals = listed(all.iter().map(|wanted| self.describe_removal(wanted)));
        // A list of values, or another term, still holds the pod elsewhere.
        let is_still_held = !self.terms.is_empty() || all.iter().all(|wanted| !self.other_values(wanted).is_empty());
        let remedy = match self.closing_change() {
            Some(closing) if !is_still_held => format!("remove {removals}, and {closing}"),
            _ => format!("remove {removals}"),
        };
        let description = format!("it selects the group with {}", first.with_origin());
        Route {
            further_places: all.iter().skip(1).map(|other| (pod.requirement_path(other), "selects it too")).collect(),
            offending_values: all.iter().flat_map(|wanted| OffendingValue::parts_of(wanted, pod.facts.work)).collect(),
            is_asked_for: true,
            ..self.route(description, remedy, pod.requirement_path(first))
        }
    }

    /// The values that a requirement lists beside the group's.
    fn other_values<'r>(&self, wanted: &Requirement<'r>) -> Vec<&'r str> {
        let own = || selector_of(self.group).into_iter().flat_map(requirements_of).filter(|own| own.key == wanted.key);
        let values = wanted.wanted_values().iter().map(|value| value.as_str());
        values.filter(|value| own().any(|own| !own.test.passes(Some(value)))).collect()
    }

    fn describe_removal(&self, wanted: &Requirement<'_>) -> String {
        let others = self.other_values(wanted);
        match term_of(wanted) {
            _ if !others.is_empty() => format!("all but {} from {}", listed(others.iter().map(quoted)), quoted(wanted)),
            Some(term) if !self.terms.is_empty() => term.to_string(),
            None if wanted.path(FieldPath::default()).is_none() => format!("{} from {}", quoted(wanted), wanted.origin),
            _ => quoted(wanted),
        }
    }

    fn by_other_labels(&self) -> Route {
        let first = self.pod.constraints.hard_requirements().next();
        let path = first.map_or_else(|| self.pod.spec_path(), |first| self.pod.requirement_path(first));
        let wanted = listed(self.pod.constraints.hard_requirements().map(quoted));
        let description = format!("only its nodes ({}) have {wanted}", self.place());
        self.route(description, "select labels that other nodes have".into(), path)
    }

    fn by_tolerating(&self) -> Route {
        let pod = self.pod;
        let openers = self.openers();
        let opened = |toleration: &Toleration| self.describe_taints(|taint| taint.is_covered_by(toleration));
        let (opening, path) = match openers.first() {
            Some((toleration, origin @ TolerationOrigin::Written(_))) => {
                (format!("{} tolerates {}", quoted(toleration), opened(toleration)), pod.toleration_path(*origin))
            }
            Some((toleration, origin)) => {
                (format!("{} ({origin}) tolerates {}", quoted(toleration), opened(toleration)), pod.spec_path())
            }
            None => (format!("its requests let it past {}", self.describe_taints(|_| true)), pod.spec_path()),
        };
        let remedy = self.closing_change().unwrap_or_else(|| "select other nodes".into());
        let point_at = |(_, origin): &(&Toleration, TolerationOrigin)| (pod.toleration_path(*origin), "opens it too");
        let others = openers.iter().skip(1).filter(|(_, origin)| matches!(origin, TolerationOrigin::Written(_)));
        Route {
            further_places: others.take(MAX_OTHER_OPENERS).map(point_at).collect(),
            ..self.route(format!("{opening}, and {}", self.describe_leak()), remedy, path)
        }
    }

    /// Those of the taints that pass a test, unless that would tell the reader more than the policy does.
    fn describe_taints(&self, test: impl Fn(&Marker) -> bool) -> String {
        let taints: Vec<&Marker> = self.taints.iter().filter(|taint| test(taint)).collect();
        let is_in_policy =
            |taint: &&Marker| self.group.taints.iter().any(|own| own.key == taint.key && own.value == taint.value);
        if taints.iter().all(is_in_policy) || self.pod.facts.shows_cluster() {
            return listed(taints.iter().map(quoted));
        }
        "the taints of its nodes".into()
    }

    fn by_default(&self) -> Route {
        let path = self.terms.first().map_or_else(|| self.pod.spec_path(), |term| term.path(self.pod.spec_path()));
        let remedy = self.closing_change().unwrap_or_else(|| "select other nodes".into());
        self.route(self.describe_leak(), remedy, path)
    }

    fn place(&self) -> String {
        describe_ground(&self.reach.ground, "the group's nodes", self.pod.facts)
    }

    fn describe_leak(&self) -> String {
        match self.terms.first() {
            Some(term) => format!("{term} lets it onto {}", self.place()),
            None => format!("nothing keeps it off {}", self.place()),
        }
    }

    /// What keeps a pod off that does not ask for the group: the loss of its own tolerations, or else an affinity.
    fn closing_change(&self) -> Option<String> {
        let openers = self.openers();
        let is_own = |(_, origin): &(&Toleration, TolerationOrigin)| matches!(origin, TolerationOrigin::Written(_));
        let is_let_in_anyway = |taint: &Marker| self.pod.is_named_after_a_resource(&taint.to_taint());
        if !openers.is_empty() && openers.iter().all(is_own) && !self.taints.iter().all(is_let_in_anyway) {
            let tolerations = listed(openers.iter().map(|(toleration, _)| quoted(toleration)));
            if openers.iter().any(|(toleration, _)| toleration.key.is_empty()) {
                return Some(format!("tolerate only the taints that the pod needs, in place of {tolerations}"));
            }
            return Some(format!("drop the toleration {tolerations}"));
        }
        let common = || self.pod.constraints.common();
        let mut own = requirements_of(selector_of(self.group)?);
        let failable = own.clone().find(|own| !implies(common(), own, self.pod.facts.work)).or_else(|| own.next())?;
        Some(advise_adding(&[failable.opposites().next()?], &self.terms, self.pod))
    }
}
