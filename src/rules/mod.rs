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

macro_rules! rules {
    ($($module:ident,)*) => {
        $(mod $module;)*

        /// Every rule, in the order of the documentation.
        pub static RULES: &[Rule] = &[$($module::RULE,)*];
    };
}

rules! {
    namespace_empty_selector,
    namespace_invalid_annotation,
    namespace_control_plane,
    namespace_no_matching_node,
    selector_invalid,
    misplaced_field,
    duplicate_key,
    selector_conflict,
    affinity_unsatisfiable,
    affinity_dead_term,
    affinity_no_effect,
    label_deprecated,
    label_value_suspect,
    no_matching_node,
    daemonset_namespace_selector,
    toleration_near_miss,
    control_plane_requested,
    control_plane_tolerated,
    control_plane_reachable,
    cordon_tolerated,
    node_name_set,
    node_name_bypass,
    host_network_used,
    host_port_forbidden,
    host_port_duplicate,
    host_port_conflict,
    host_port_capacity,
    host_port_rollout,
    anti_affinity_rollout,
    volume_node_conflict,
    local_volume_unpinned,
    eviction_local_storage,
    eviction_pinned_volume,
    budget_blocks_drain,
}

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
    pub(super) use crate::syntax::Path;
    pub(super) use crate::text::{count, listed, quoted};
}
