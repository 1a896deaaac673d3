//! What a rule is, and what it hands back. The rules themselves are in `rules`, and `engine` runs them.

mod fingerprint;
mod page;
mod skipped;
mod stored;
mod violation;

pub use fingerprint::{Extent, OffendingValue};
#[cfg(any(test, feature = "internals"))]
pub use page::EXAMPLE_CLUSTER;
pub use page::Page;
pub use skipped::{Missing, Skipped};
pub use violation::{Place, Reporter, Violation, When};

use crate::admission::Context;
use crate::model::{BudgetSpec, Namespace, ParseIssues};
use crate::policy::Action;
pub use crate::policy::Topic;
use crate::scheduler::AdmittedPod;

/// A built-in rule: one thing that can be wrong. It says what and how to fix it; the engine decides what follows.
pub struct Rule {
    /// Policies and reports know it by this, so it never changes.
    pub id: &'static str,
    /// Completes "Fires when ...".
    pub summary: &'static str,
    pub topic: Topic,
    pub default: Action,
    /// Replaces `default` for DaemonSets, unless a policy sets the rule.
    pub for_daemonsets: Option<Action>,
    /// If any of these rules has a finding, this rule's would only be its consequence, and is left out.
    pub follows: &'static [&'static str],
    pub checks: &'static [Check],
    /// The Markdown file beside the rule. [`Page`] has the format.
    pub page: &'static str,
}

/// One function of a rule, by what it looks at.
#[derive(Clone, Copy)]
pub enum Check {
    /// What went wrong in parsing a document, which its object does not show.
    Document(fn(&ParseIssues, &mut Reporter<'_>)),
    Namespace(fn(&Context<'_>, &Namespace, &mut Reporter<'_>)),
    Budget(fn(&Context<'_>, &BudgetSpec, &mut Reporter<'_>)),
    /// A Pod, or each pod template of a workload.
    Pod(Needs, fn(&Context<'_>, &AdmittedPod<'_>, &mut Reporter<'_>)),
    /// An admission review that writes or deletes what the pods of others depend on, such as a quota or a class.
    Change(fn(&Context<'_>, &mut Reporter<'_>)),
    Binding(fn(&Context<'_>, &Binding<'_, '_>, &mut Reporter<'_>)),
    Eviction(fn(&Context<'_>, &Eviction<'_, '_>, &mut Reporter<'_>)),
}

/// What a check of a pod cannot do without. The engine skips the rule where it is lacking.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Needs {
    /// It looks for something that a pod has, so even a Kustomize patch will do.
    Nothing,
    /// Like `Scheduler`, where a part of a pod will do.
    Nodes,
    /// It also depends on what a pod lacks.
    WholeObject,
    /// It predicts what the default scheduler will do: that takes a whole pod that is not bound yet, and nodes.
    Scheduler,
}

/// A pod that is about to be put on a node.
pub struct Binding<'p, 'a> {
    pub node: &'p str,
    /// `None` if it is not known.
    pub pod: Option<&'p AdmittedPod<'a>>,
}

/// A running pod that is about to be evicted.
pub struct Eviction<'p, 'a> {
    pub pod: &'p AdmittedPod<'a>,
    pub is_dry_run: bool,
}

impl Binding<'_, '_> {
    /// Whether the pod is for another scheduler, and the default one could have picked this node too. The pod has been
    /// judged for all such nodes, so it does not matter who sends the Binding.
    pub fn is_ordinary_scheduling(&self) -> bool {
        self.pod.is_some_and(|pod| {
            !pod.spec.uses_default_scheduler() && pod.node_sets().after_topology.overlaps(&pod.nodes().named(self.node))
        })
    }
}
