//! Policy: the file format, how layers combine, and what applies to one object.

mod custom_rules;
mod effective;
mod group_lint;
mod groups;
mod inputs;
mod layers;
mod lint;
mod matching;
mod misplaced_keys;
mod pod_defaults;
mod port_range;
mod refusals;
mod registry;
mod schema;
mod test_file;
#[cfg(test)]
mod tests;
mod values;

use std::collections::BTreeSet;

pub use custom_rules::CustomRule;
pub use effective::EffectivePolicy;
pub use groups::{Applicant, GroupPolicy};
pub use inputs::Input;
pub use layers::{Layers, Vocabulary};
pub use matching::Subject;
pub use misplaced_keys::read_placed;
pub use pod_defaults::PodDefaults;
pub use port_range::PortRange;
pub use refusals::refuse_duplicates;
pub use registry::{Definition, Registry, RuleEntry, Topic};
pub use schema::{Action, ApiVersion, Metadata, Override, Spec, TolerationSpec, json_schema};
pub use test_file::{Expect, TestCase, TestFile};
pub use values::Pattern;

use crate::facts::{Facts, PoolSource, TransientTaints};
use crate::index::{Cluster, Serial};
use crate::model::{Labels, Pool, WorkloadKind};
use crate::scheduler::NodeGroup;
use crate::syntax::Position;

/// The first layer of every policy.
pub const DEFAULT_POLICY: &str = include_str!("../../policies/default.yaml");
/// The shipped layer that allows what OpenShift's own components do.
pub const OPENSHIFT_LAYER: &str = include_str!("../../policies/openshift.yaml");
/// The file name that messages show for the default policy.
pub const DEFAULT_POLICY_NAME: &str = "built-in default";

/// All layers, merged and checked.
#[derive(Debug)]
pub struct Policy {
    /// The merged layers, as they would be written in one file.
    pub spec: Spec,
    pub serial: Serial,
    pub rules: Registry,
    /// The built-in group. The `control-plane-*` rules decide who may land there.
    pub control_plane: NodeGroup,
    pub groups: Vec<GroupPolicy>,
    pub pools: Vec<Pool>,
    pub transient_taints: TransientTaints,
    /// Where each of `spec.overrides` is written.
    origins: Vec<SourceLocation>,
    /// The same for `spec.pod_defaults`.
    default_origins: Vec<SourceLocation>,
    /// The mutations that a layer other than the built-in one switches on or off.
    set_mutations: BTreeSet<String>,
}

/// Where something stands in a policy file. It displays as `file:line`.
#[derive(Clone, Debug)]
pub struct SourceLocation {
    pub file: String,
    pub at: Position,
}

impl Policy {
    /// A cluster and what this says of it, and nothing else.
    pub fn facts<'a>(&'a self, cluster: &'a Cluster) -> Facts<'a> {
        Facts::new(cluster, PoolSource::Policy(&self.pools, &self.serial), &self.transient_taints)
    }

    /// The cap on every rule's action.
    pub fn max_action(&self) -> Action {
        self.spec.max_action.unwrap_or(Action::Deny)
    }

    /// Whether this is a trial run, in which mutations are only reported.
    pub fn holds_back_mutations(&self) -> bool {
        self.max_action() != Action::Deny
    }

    /// Whether a mutation is on for any object at all.
    pub fn may_mutate(&self, id: &str) -> bool {
        self.spec.mutations.get(id) == Some(&true) || self.may_ask_for(id)
    }

    /// Whether a layer or an override switches a mutation on, and it is not only on by default.
    pub fn may_ask_for(&self, id: &str) -> bool {
        self.asks_for(id) || self.spec.overrides.iter().any(|entry| entry.mutations.get(id) == Some(&true))
    }

    /// Like `may_ask_for`, but ignores overrides.
    fn asks_for(&self, id: &str) -> bool {
        self.set_mutations.contains(id) && self.spec.mutations.get(id) == Some(&true)
    }

    /// Whom to ask about a denial. The webhook shows it in place of an override, which a tenant could not apply.
    pub fn contact(&self) -> Option<&str> {
        self.spec.contact.as_deref().map(str::trim).filter(|contact| !contact.is_empty())
    }

    /// Whether the control plane is taken to have no taint, where no nodes are known.
    pub fn assumes_schedulable_control_plane(&self) -> bool {
        self.spec.control_plane.schedulable == Some(true)
    }

    /// `defaultNodeSelector`; `None` if it is absent or empty.
    pub fn default_selector(&self) -> Option<&Labels> {
        self.spec.default_node_selector.as_ref().map(|selector| &selector.value).filter(|labels| !labels.is_empty())
    }

    /// Whether the API server runs the plugin ExtendedResourceToleration.
    pub fn tolerates_extended_resources(&self) -> bool {
        self.spec.extended_resource_toleration.unwrap_or(true)
    }

    /// The custom kinds that hold pod templates.
    pub fn workload_kinds(&self) -> &[WorkloadKind] {
        self.spec.workload_kinds.as_deref().unwrap_or_default()
    }

    /// Whether a requester is one of the `trustedControllers`.
    pub fn trusts(&self, username: &str) -> bool {
        self.spec.trusted_controllers.iter().flatten().any(|pattern| pattern.value.matches(username))
    }

    /// The overrides of all layers, in order.
    pub fn overrides(&self) -> impl Iterator<Item = (&Override, &SourceLocation)> {
        self.spec.overrides.iter().zip(&self.origins)
    }
}

impl std::fmt::Display for SourceLocation {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}:{}", self.file, self.at.line)
    }
}
