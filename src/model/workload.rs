//! Everything that makes pods from a template, and how it replaces them.

use super::int_or_percent::IntOrPercent;
use super::{Kind, Labels, PodSource, PodSpec};
use crate::syntax::FieldPath;
use crate::text::Str;

records! {
    /// The union of the built-in workloads' specs.
    pub struct WorkloadSpec {
        pub replicas: Option<i64>,
        pub strategy: Option<Box<Strategy>>,
        pub update_strategy: Option<Box<Strategy>>,
        pub template: Option<Box<Template>>,
        pub job_template: Option<Box<JobTemplate>>,
        pub volume_claim_templates: Vec<ClaimTemplate>,
        pub ordinals: Ordinals,
    }

    /// A pod template.
    pub struct Template {
        pub metadata: TemplateMeta,
        pub spec: PodSpec,
    }

    pub struct TemplateMeta {
        pub name: Str,
        pub labels: Labels,
    }

    pub struct JobTemplate {
        pub spec: JobSpec,
    }

    pub struct JobSpec {
        pub template: Option<Template>,
    }

    pub struct ClaimTemplate {
        pub metadata: TemplateMeta,
    }

    pub struct Ordinals {
        pub start: i64,
    }

    pub struct Strategy {
        #[serde(rename = "type")]
        pub name: Str,
        pub rolling_update: RollingLimits,
        pub rolling_params: RollingLimits,
        pub canary: Option<RollingLimits>,
    }

    pub struct RollingLimits {
        pub max_surge: Option<IntOrPercent>,
        pub max_unavailable: Option<IntOrPercent>,
    }
}

/// What an object that makes pods holds beside its metadata.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    pub spec: WorkloadSpec,
    /// Templates that stand elsewhere than in `spec`: those of a PodTemplate and of custom kinds.
    pub other_templates: Vec<(FieldPath, Template)>,
}

/// Where a template stands in its object. A path is only built when a finding needs one.
#[derive(Clone, Copy, Debug)]
pub enum Site<'a> {
    Fixed(&'static str),
    At(&'a FieldPath),
}

impl Site<'_> {
    /// The path of the pod spec.
    pub fn spec_path(self) -> FieldPath {
        match self {
            Self::Fixed(fields) => FieldPath::of(fields).field("spec"),
            Self::At(path) => path.clone().field("spec"),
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
}

impl Template {
    fn at<'a>(&'a self, site: Site<'a>) -> PodSource<'a> {
        PodSource { site, labels: &self.metadata.labels, spec: &self.spec }
    }
}

impl RollingLimits {
    fn or_defaults(&self, max_surge: IntOrPercent, max_unavailable: IntOrPercent, field: &'static str) -> Rolling {
        Rolling {
            max_surge: self.max_surge.unwrap_or(max_surge),
            max_unavailable: self.max_unavailable.unwrap_or(max_unavailable),
            field,
        }
    }
}

impl Workload {
    /// The pods that its templates describe.
    pub(super) fn pods(&self) -> impl Iterator<Item = PodSource<'_>> {
        let direct = self.spec.template.as_deref().map(|template| template.at(Site::Fixed("spec.template")));
        let of_job = self.spec.job_template.as_ref().and_then(|job| job.spec.template.as_ref());
        let of_job = of_job.map(|template| template.at(Site::Fixed("spec.jobTemplate.spec.template")));
        let others = self.other_templates.iter().map(|(path, template)| template.at(Site::At(path)));
        direct.into_iter().chain(of_job).chain(others)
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

    /// `None` where old pods always go before new ones come.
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
            (Kind::Rollout, _) => Some(strategy.canary.as_ref()?.or_defaults(quarter, quarter, "spec.strategy.canary")),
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
}
