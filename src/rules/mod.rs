//! The rules, one a file. A rule says what is wrong and how to fix it; the engine decides what follows from that.

mod context;
mod example;
mod report;
mod source;
#[cfg(test)]
mod tests;

pub use context::{Channel, Context, PodView, Resident};
pub use example::Examples;
pub use report::{Missing, Place, Report, Skipped, Violation};
pub use source::{Inspection, Source};

use crate::model::{Budget, Namespace};
use crate::policy::Action;

mod affinity_dead_term;
mod affinity_no_effect;
mod affinity_unsatisfiable;
mod anti_affinity_rollout;
mod budget_blocks_drain;
mod control_plane_reachable;
mod control_plane_requested;
mod control_plane_tolerated;
mod cordon_tolerated;
mod daemonset_namespace_selector;
mod duplicate_key;
mod eviction_local_storage;
mod eviction_pinned_volume;
mod host_network_used;
mod host_port_capacity;
mod host_port_conflict;
mod host_port_duplicate;
mod host_port_forbidden;
mod host_port_rollout;
mod label_deprecated;
mod label_value_suspect;
mod local_volume_unpinned;
mod misplaced_field;
mod namespace_control_plane;
mod namespace_empty_selector;
mod namespace_invalid_annotation;
mod namespace_no_matching_node;
mod no_matching_node;
mod node_name_bypass;
mod node_name_set;
mod selector_conflict;
mod selector_invalid;
mod toleration_near_miss;
mod volume_node_conflict;

/// Every rule, in the order of the documentation.
pub static RULES: &[Rule] = &[
    namespace_empty_selector::RULE,
    namespace_invalid_annotation::RULE,
    namespace_control_plane::RULE,
    namespace_no_matching_node::RULE,
    selector_invalid::RULE,
    misplaced_field::RULE,
    duplicate_key::RULE,
    selector_conflict::RULE,
    affinity_unsatisfiable::RULE,
    affinity_dead_term::RULE,
    affinity_no_effect::RULE,
    label_deprecated::RULE,
    label_value_suspect::RULE,
    no_matching_node::RULE,
    daemonset_namespace_selector::RULE,
    toleration_near_miss::RULE,
    control_plane_requested::RULE,
    control_plane_tolerated::RULE,
    control_plane_reachable::RULE,
    cordon_tolerated::RULE,
    node_name_set::RULE,
    node_name_bypass::RULE,
    host_network_used::RULE,
    host_port_forbidden::RULE,
    host_port_duplicate::RULE,
    host_port_conflict::RULE,
    host_port_capacity::RULE,
    host_port_rollout::RULE,
    anti_affinity_rollout::RULE,
    volume_node_conflict::RULE,
    local_volume_unpinned::RULE,
    eviction_local_storage::RULE,
    eviction_pinned_volume::RULE,
    budget_blocks_drain::RULE,
];

pub struct Rule {
    pub id: &'static str,
    pub default: Action,
    /// Replaces `default` for DaemonSets, unless a policy sets the rule.
    pub for_daemonsets: Option<Action>,
    pub topic: Topic,
    pub summary: &'static str,
    /// Why it matters and what to do, as Markdown.
    pub explanation: &'static str,
    pub examples: Examples,
    pub checks: &'static [Check],
    /// The rules whose findings make this one's a mere follow-on.
    pub follows: &'static [&'static str],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    /// Something that may be wanted, and then needs an override.
    Permission,
    /// Something that nobody wants, and that the object shows by itself.
    Mistake,
    /// What will happen in the cluster as it is now.
    Prediction,
}

/// What a rule looks at.
#[derive(Clone, Copy)]
pub enum Check {
    /// The document as written, before kubectl or the API server drop anything.
    Source(fn(&Source<'_>, &mut Report)),
    Namespace(fn(&Context<'_>, &Namespace, &mut Report)),
    /// Something that a pod has. It holds for a part of an object too, such as a Kustomize patch.
    Pod(fn(&PodView<'_>, &mut Report)),
    /// Something that also depends on what a pod lacks.
    WholePod(fn(&PodView<'_>, &mut Report)),
    /// What the default scheduler will do with a pod that is not bound yet. It needs nodes.
    Scheduling(fn(&PodView<'_>, &mut Report)),
    /// A pod that a Binding is about to put on a node.
    Binding(fn(&PodView<'_>, &mut Report)),
    Eviction(fn(&PodView<'_>, &mut Report)),
    Budget(fn(&Context<'_>, &Budget, &mut Report)),
}

/// Constraints that are broken in themselves, after which nothing is worth predicting.
const BROKEN_CONSTRAINTS: &[&str] = &["selector-invalid", "selector-conflict", "affinity-unsatisfiable"];
/// The same, or no node to predict anything about.
const NO_NODE: &[&str] = &["selector-invalid", "selector-conflict", "affinity-unsatisfiable", "no-matching-node"];

impl Rule {
    /// What most rules have in common.
    const WARNING: Self = Self {
        id: "",
        default: Action::Warn,
        for_daemonsets: None,
        topic: Topic::Mistake,
        summary: "",
        explanation: "",
        examples: Examples::NONE,
        checks: &[],
        follows: &[],
    };

    pub fn find(id: &str) -> Option<&'static Self> {
        RULES.iter().find(|rule| rule.id == id)
    }

    pub fn default_for(&self, is_daemon: bool) -> Action {
        self.for_daemonsets.filter(|_| is_daemon).unwrap_or(self.default)
    }

    /// "deny; DaemonSets warn".
    pub fn describe_default(&self) -> String {
        let daemons = self.for_daemonsets.map(|action| format!("; DaemonSets {}", action.name()));
        format!("{}{}", self.default.name(), daemons.unwrap_or_default())
    }
}

/// What every rule file needs.
mod prelude {
    pub(super) use super::example::Example;
    pub(super) use super::{
        BROKEN_CONSTRAINTS, Check, Context, Examples, Missing, NO_NODE, PodView, Report, Rule, Topic,
    };
    pub(super) use crate::policy::Action;
    pub(super) use crate::syntax::FieldPath;
    pub(super) use crate::text::{count, listed, quoted};
}
