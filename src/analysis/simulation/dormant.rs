//! Workloads that have no running pod now, such as a CronJob between its runs. No pod of theirs moves, so each is asked
//! whether its next pod would still have a node.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::{NotReplaced, Simulation};
use crate::admission::{Context, Provenance};
use crate::analysis::PodCounts;
use crate::analysis::owners::is_topmost_workload;
use crate::engine::{RunContext, with_admitted_pods, with_pods_in_context};
use crate::facts::{Claim, reaching};
use crate::index::{Cluster, NodeId, NodeSet};
use crate::model::{Kind, Object, Reference};
use crate::scheduler::filters::Filters;
use crate::scheduler::{AdmittedPod, WhichTaints};

/// A cluster's dormant workloads whose next pod has somewhere to run today.
#[derive(Default)]
pub struct Dormant {
    templates: Vec<Template>,
    /// Each template is filed under one node that it can use, and is checked again only if that node changes.
    /// One that needs a pool is filed under `None`.
    by_node: HashMap<Option<NodeId>, Vec<usize>>,
}

struct Template {
    workload: Object,
    /// Which of its templates.
    index: usize,
    activity: Activity,
    /// Empty if only a pool has a node for it.
    usable: NodeSet,
}

/// Whether a workload will want a pod again.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activity {
    Expected,
    /// It is a custom resource, which may as well be done.
    Unknown,
    /// It is suspended, or scaled to zero without an autoscaler.
    SwitchedOff,
}

/// A dormant workload that has lost the nodes it could use.
pub struct NextPod {
    pub workload: Reference,
    pub activity: Activity,
    /// What becomes of it. Goes after "its next pod".
    pub outlook: String,
    pub remedy: String,
    /// A pool may add a node after all, or the workload may never want a pod again.
    pub is_uncertain: bool,
}

impl Dormant {
    pub fn of(cluster: &Cluster, pod_counts: &PodCounts, context: RunContext<'_>) -> Self {
        let mut templates = Vec::new();
        for workload in cluster.objects().filter(|object| may_make_pods(object, cluster)) {
            if pod_counts.pod_count(&workload.reference()).running > 0 {
                continue;
            }
            let request = context.request(workload, Provenance::STORED);
            let answers = with_admitted_pods(&request, context.facts(cluster), |pod| {
                let claims = pod.claims_of_first_replica();
                let usable = open_nodes(pod, &claims);
                (!usable.is_empty() || pod.pools_ever(&claims).can_grow()).then(|| (activity(pod), usable))
            });
            for (index, answer) in answers.into_iter().enumerate() {
                let Some((activity, usable)) = answer else { continue };
                templates.push(Template { workload: workload.clone(), index, activity, usable });
            }
        }
        let mut by_node: HashMap<Option<NodeId>, Vec<usize>> = HashMap::default();
        for (position, template) in templates.iter().enumerate() {
            by_node.entry(template.usable.iter().next()).or_default().push(position);
        }
        Self { templates, by_node }
    }
}

pub(super) fn may_make_pods(object: &Object, cluster: &Cluster) -> bool {
    !matches!(object.kind(), Kind::DaemonSet | Kind::PodTemplate)
        && !object.is_ending()
        && object.as_workload().is_some_and(|workload| !workload.is_finished)
        && is_topmost_workload(object, cluster)
}

pub(super) fn activity(pod: &AdmittedPod<'_>) -> Activity {
    if pod.is_idle() || pod.object.is_suspended() {
        Activity::SwitchedOff
    } else if pod.object.kind() == Kind::Custom {
        Activity::Unknown
    } else {
        Activity::Expected
    }
}

/// The nodes that would take it now, if nothing ran on them.
fn open_nodes(pod: &AdmittedPod<'_>, claims: &[Claim<'_>]) -> NodeSet {
    reaching(claims, pod.nodes_after_volumes().clone(), pod.facts).without(&pod.repelling_nodes(WhichTaints::All))
}

impl Simulation<'_> {
    /// The dormant workloads whose next pod may have no node, now that these nodes have died or changed.
    ///
    /// One that can use another node is not asked about room: there is no telling how full that is by then.
    pub fn next_pods(&self, dormant: &Dormant, changed: &NodeSet) -> Vec<NextPod> {
        let keys = changed.iter().map(Some).chain(self.autoscaler.may_have_changed().then_some(None));
        let positions: BTreeSet<usize> = keys.filter_map(|key| dormant.by_node.get(&key)).flatten().copied().collect();
        let mut troubled: Vec<NextPod> = Vec::new();
        for position in positions {
            let Some(template) = dormant.templates.get(position) else { continue };
            let is_listed = troubled.last().is_some_and(|last| last.workload == template.workload.reference());
            if is_listed || !template.usable.is_within(changed) {
                continue;
            }
            let request = self.context.request(&template.workload, Provenance::STORED);
            let answers = with_pods_in_context(&request, self.facts(), |cx, pod| self.next_pod(cx, pod, template));
            troubled.extend(answers.into_iter().nth(template.index).flatten());
        }
        troubled
    }

    /// `None` if it has a node.
    fn next_pod(&self, cx: &Context<'_>, pod: &AdmittedPod<'_>, template: &Template) -> Option<NextPod> {
        let claims = pod.claims_of_first_replica();
        if !open_nodes(pod, &claims).without(&self.dead).without(&self.added).is_empty() {
            return None;
        }
        // It already needed a pool before the change, so any doubt about that pool is not new.
        if template.usable.is_empty() && pod.pools_ever(&claims).can_grow() {
            return None;
        }
        let filters = Filters::new(pod, &claims);
        let (outlook, remedy, may_get_a_node) = match self.choose(&filters) {
            Some(choice) => {
                let doubt = self.placement(choice).host.doubt()?.clone();
                (format!("has a node only {}", doubt.condition), doubt.remedy.into(), true)
            }
            None => {
                let why = NotReplaced::of_unplaced(cx, &filters, &self.nodes_out());
                (format!("could not start: {}", why.describe(1, 1)), why.remedy, false)
            }
        };
        let (workload, activity) = (template.workload.reference(), template.activity);
        Some(NextPod {
            workload,
            activity,
            outlook,
            remedy,
            is_uncertain: may_get_a_node || activity == Activity::Unknown,
        })
    }
}
