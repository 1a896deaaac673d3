//! Everything that makes pods from a template, and how it replaces them.

use super::int_or_percent::IntOrPercent;
use super::job::FailurePolicy;
use super::pod_status::Condition;
use super::{BoxedAnnotations, ClaimTemplate, Kind, LabelSelector, Labels, PodSource, PodSpec, Present};
use crate::syntax::FieldPath;
use crate::text::Str;

const REPLICA_FAILURE: &str = "ReplicaFailure";

records! {
    /// The union of the built-in workloads' specs.
    pub struct WorkloadSpec {
        pub replicas: Option<i64>,
        /// Empty for a ReplicationController and a DeploymentConfig, which have a plain map here.
        pub selector: LabelSelector,
        pub strategy: Option<Box<Strategy>>,
        pub update_strategy: Option<Box<Strategy>>,
        pub template: Option<Box<Template>>,
        pub job_template: Option<Box<JobTemplate>>,
        pub volume_claim_templates: Vec<ClaimTemplate>,
        pub ordinals: Ordinals,
        pub pod_management_policy: Str,
        /// Of a Job or a CronJob.
        pub suspend: bool,
        /// Of a Job.
        pub parallelism: Option<i64>,
        /// It makes its pods a gang.
        pub scheduling: Option<Present>,
        pub backoff_limit: Option<i64>,
        pub backoff_limit_per_index: Option<i64>,
        pub pod_failure_policy: Option<Box<FailurePolicy>>,
        pub min_ready_seconds: i64,
    }

    /// The union of the built-in workloads' statuses.
    pub struct WorkloadStatus {
        /// Of a Deployment, a ReplicaSet or a ReplicationController.
        pub conditions: Vec<Condition>,
        /// Of a DaemonSet.
        pub desired_number_scheduled: i64,
        pub current_number_scheduled: i64,
        /// Of a StatefulSet.
        pub replicas: Option<i64>,
        pub update_revision: Str,
        /// Of a Job.
        pub failed: i64,
    }

    /// A pod template.
    pub struct Template {
        pub metadata: PodTemplateMeta,
        pub spec: PodSpec,
    }

    pub struct PodTemplateMeta {
        pub labels: Labels,
        pub annotations: BoxedAnnotations,
    }

    /// Of a template of nodes.
    pub struct TemplateMeta {
        pub labels: Labels,
    }

    pub struct JobTemplate {
        pub spec: JobSpec,
    }

    pub struct JobSpec {
        pub scheduling: Option<Present>,
        pub template: Option<Template>,
    }

    pub struct Ordinals {
        pub start: i64,
    }

    pub struct Strategy {
        #[serde(rename = "type")]
        pub name: Str,
        pub rolling_update: RollingLimits,
        pub rolling_params: RollingLimits,
        pub canary: Option<Canary>,
        pub blue_green: Option<Present>,
    }

    pub struct Canary {
        pub max_surge: Option<IntOrPercent>,
        pub max_unavailable: Option<IntOrPercent>,
        pub traffic_routing: Option<Present>,
        pub dynamic_stable_scale: bool,
    }

    pub struct RollingLimits {
        /// Of a StatefulSet: the ordinal from which pods get the new template.
        pub partition: i64,
        pub max_surge: Option<IntOrPercent>,
        pub max_unavailable: Option<IntOrPercent>,
    }
}

/// What an object that makes pods holds beside its metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub spec: WorkloadSpec,
    /// Its counts and conditions are kept only while they show that pods are missing.
    pub status: WorkloadStatus,
    /// Templates that stand elsewhere than in `spec`: those of a PodTemplate and of custom kinds.
    pub other_templates: Vec<(Slot, Template)>,
    /// In the index, the template of a managed workload that still makes pods, where it is not its owner's. No rule
    /// judges it, but it is what replaces a pod in the middle of an update.
    pub revision: Option<Box<Template>>,
    /// It is a Job that has ended, and makes no more pods.
    pub is_finished: bool,
    /// Its manifest has a variable for `spec.replicas`.
    pub has_unknown_replicas: bool,
}

/// Where an object describes a pod outside `spec.template`.
#[derive(Clone, Debug, PartialEq)]
pub enum Slot {
    Template(FieldPath),
    /// A map that has pod spec fields mixed with other fields.
    Fields(FieldPath),
}

/// Where a template stands in its object. A path is only built when a finding needs one.
#[derive(Clone, Copy, Debug)]
pub enum Site<'a> {
    Fixed(&'static str),
    At(&'a Slot),
}

impl Site<'_> {
    /// The path of the pod spec.
    pub fn spec_path(self) -> FieldPath {
        match self {
            Self::Fixed(fields) => FieldPath::of(fields).field("spec"),
            Self::At(Slot::Template(path)) => path.clone().field("spec"),
            Self::At(Slot::Fields(path)) => path.clone(),
        }
    }
}

/// The limits of a rolling update, the API server's defaults filled in.
#[derive(Clone, Copy, Debug)]
pub struct Rolling {
    pub max_surge: IntOrPercent,
    pub max_unavailable: IntOrPercent,
    /// The field that holds them.
    pub field: &'static str,
    /// Every old pod stays until every new one is ready.
    pub keeps_old_set: bool,
}

impl Template {
    fn at<'a>(&'a self, site: Site<'a>) -> PodSource<'a> {
        PodSource { site, labels: &self.metadata.labels, annotations: &self.metadata.annotations, spec: &self.spec }
    }
}

impl RollingLimits {
    fn or_defaults(&self, max_surge: IntOrPercent, max_unavailable: IntOrPercent, field: &'static str) -> Rolling {
        Rolling {
            max_surge: self.max_surge.unwrap_or(max_surge),
            max_unavailable: self.max_unavailable.unwrap_or(max_unavailable),
            field,
            keeps_old_set: false,
        }
    }
}

impl Strategy {
    /// For an Argo Rollout. One that switches traffic between two full sets of pods ignores the rolling limits.
    fn of_rollout(&self) -> Option<Rolling> {
        let side_by_side = |field| Rolling {
            max_surge: IntOrPercent::Percent(100),
            max_unavailable: IntOrPercent::Count(0),
            field,
            keeps_old_set: true,
        };
        if self.blue_green.is_some() {
            return Some(side_by_side("spec.strategy.blueGreen"));
        }
        let canary = self.canary.as_ref()?;
        if canary.traffic_routing.is_some() && !canary.dynamic_stable_scale {
            return Some(side_by_side("spec.strategy.canary.trafficRouting"));
        }
        let limits =
            RollingLimits { partition: 0, max_surge: canary.max_surge, max_unavailable: canary.max_unavailable };
        let quarter = IntOrPercent::Percent(25);
        Some(limits.or_defaults(quarter, quarter, "spec.strategy.canary"))
    }
}

impl Workload {
    pub(super) fn new(kind: Kind, spec: WorkloadSpec, mut status: WorkloadStatus) -> Self {
        let has_failed = status.conditions.iter().any(|condition| condition.holds(REPLICA_FAILURE));
        status.conditions = if has_failed { vec![Condition::holding(REPLICA_FAILURE)] } else { Vec::new() };
        if kind != Kind::StatefulSet || status.replicas >= Some(spec.replicas.unwrap_or(1)) {
            status.replicas = None;
        }
        if status.current_number_scheduled >= status.desired_number_scheduled {
            status.current_number_scheduled = 0;
            status.desired_number_scheduled = 0;
        }
        Self { spec, status, ..Self::default() }
    }

    /// Whether its status says that pods are missing: by a condition, or for a kind that has none, by its counts.
    pub fn reports_missing_pods(&self) -> bool {
        let WorkloadStatus { conditions, replicas, desired_number_scheduled, .. } = &self.status;
        // An ordered StatefulSet waits `minReadySeconds` after each pod, so missing pods may be normal.
        let may_be_waiting = self.is_ordered() && self.spec.min_ready_seconds > 0 && *replicas > Some(0);
        !conditions.is_empty() || *desired_number_scheduled > 0 || (replicas.is_some() && !may_be_waiting)
    }

    /// Whether it is a Job, or makes Jobs, whose pods are scheduled together.
    pub fn asks_for_a_gang(&self) -> bool {
        self.spec.scheduling.is_some()
            || self.spec.job_template.as_ref().is_some_and(|job| job.spec.scheduling.is_some())
    }

    /// Of a StatefulSet: whether each pod waits for the one before it to be ready.
    pub fn is_ordered(&self) -> bool {
        self.spec.pod_management_policy != "Parallel"
    }

    /// Of a StatefulSet: whether a pod gets the new template only once someone deletes it.
    pub fn updates_on_delete(&self) -> bool {
        self.spec.update_strategy.as_ref().is_some_and(|strategy| strategy.name == "OnDelete")
    }

    /// Of a StatefulSet: the ordinal from which pods get the new template.
    pub fn partition(&self) -> i64 {
        self.spec.update_strategy.as_ref().map_or(0, |strategy| strategy.rolling_update.partition)
    }

    /// The pods that its templates describe.
    pub(super) fn pods(&self) -> impl Iterator<Item = PodSource<'_>> {
        let direct = self.spec.template.as_deref().map(|template| template.at(Site::Fixed("spec.template")));
        let of_job = self.spec.job_template.as_ref().and_then(|job| job.spec.template.as_ref());
        let of_job = of_job.map(|template| template.at(Site::Fixed("spec.jobTemplate.spec.template")));
        let others = self.other_templates.iter().map(|(slot, template)| template.at(Site::At(slot)));
        direct.into_iter().chain(of_job).chain(others)
    }

    /// What its controller makes the next pod from, where it has just one template.
    pub fn next_pod(&self) -> Option<PodSource<'_>> {
        let revision = self.revision.as_deref().map(|template| template.at(Site::Fixed("spec.template")));
        revision.or_else(|| self.pods().next())
    }

    /// The specs of `pods`, in the same order.
    pub(super) fn pod_specs_mut(&mut self) -> impl Iterator<Item = &mut PodSpec> {
        let direct = self.spec.template.as_deref_mut();
        let of_job = self.spec.job_template.as_mut().and_then(|job| job.spec.template.as_mut());
        let others = self.other_templates.iter_mut().map(|(_, template)| template);
        direct.into_iter().chain(of_job).chain(others).map(|template| &mut template.spec)
    }

    /// `spec.replicas`, defaulted; `None` for a kind that has none.
    pub fn replicas(&self, kind: Kind) -> Option<i64> {
        kind.has_replicas().then(|| self.spec.replicas.unwrap_or(1))
    }

    /// `None` if old pods are always deleted before new ones are created.
    pub fn rolling(&self, kind: Kind) -> Option<Rolling> {
        let unset = Strategy::default();
        let written = if kind == Kind::DaemonSet { &self.spec.update_strategy } else { &self.spec.strategy };
        let strategy = written.as_deref().unwrap_or(&unset);
        let quarter = IntOrPercent::Percent(25);
        let zero = IntOrPercent::Count(0);
        match (kind, strategy.name.as_str()) {
            (Kind::Deployment, "" | "RollingUpdate") => {
                Some(strategy.rolling_update.or_defaults(quarter, quarter, "spec.strategy.rollingUpdate"))
            }
            (Kind::DaemonSet, "" | "RollingUpdate") => {
                let one = IntOrPercent::Count(1);
                Some(strategy.rolling_update.or_defaults(zero, one, "spec.updateStrategy.rollingUpdate"))
            }
            (Kind::DeploymentConfig, "" | "Rolling") => {
                let limits = &strategy.rolling_params;
                // OpenShift fills in a missing limit only where the other is missing too, or zero.
                let given = limits.max_surge.or(limits.max_unavailable);
                let missing = if given.is_none_or(IntOrPercent::is_zero) { quarter } else { zero };
                Some(limits.or_defaults(missing, missing, "spec.strategy.rollingParams"))
            }
            (Kind::Rollout, _) => strategy.of_rollout(),
            _ => None,
        }
    }
}

impl Rolling {
    /// How many of `replicas` may be down at once. If both limits come to zero, the controller allows one.
    pub fn unavailable(self, replicas: i64) -> Option<i64> {
        match (self.max_surge.rounded_up(replicas)?, self.max_unavailable.rounded_down(replicas)?) {
            (0, 0) => Some(1),
            (_, unavailable) => Some(unavailable),
        }
    }

    /// How many pods, old and new, must be able to run at once for an update of `replicas` to finish.
    pub fn room_needed(self, replicas: i64) -> Option<i64> {
        if self.keeps_old_set {
            return Some(replicas.saturating_mul(2));
        }
        Some(replicas.saturating_sub(self.unavailable(replicas)?).saturating_add(1))
    }
}

/// The number in the name of a StatefulSet's pod.
pub fn ordinal(pod_name: &str) -> Option<i64> {
    pod_name.rsplit_once('-')?.1.parse().ok()
}
