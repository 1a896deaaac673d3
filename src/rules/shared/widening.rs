//! What an update of a Namespace opens to its pods.
//!
//! Their workloads were judged with what the namespace was, and are not judged again. They are not looked at here
//! either: one may be on its way in, through another replica, at this moment. `engine::widening` does so for an
//! administrator.

use std::borrow::Cow;
use std::slice;

use crate::admission::Context;
use crate::check::{OffendingValue, Reporter, Violation};
use crate::constraints::{Constraints, Requirement, selector_requirements};
use crate::facts::Facts;
use crate::index::NodeSet;
use crate::model::{DEFAULT_TOLERATIONS, LabelTest, Labels, Namespace, Object, Pool, Taint, Toleration};
use crate::scheduler::{Certainty, Landing, NodeGroup, selected_by};
use crate::syntax::FieldPath;
use crate::text::quoted;
use crate::work::Cost;

/// One change that lets a namespace's pods onto nodes which were closed to them.
pub struct NamespaceWidening<'a> {
    pub cause: WideningCause<'a>,
    /// The known nodes that it opens.
    pub nodes: NodeSet,
    /// What the labels of any node that it opens meet.
    constraints: Constraints<'a>,
    pools: Vec<Cow<'a, Pool>>,
    annotation: &'static str,
    facts: Facts<'a>,
}

/// What has changed.
pub enum WideningCause<'a> {
    /// `now` is `None` if no selector is left.
    Selector { before: &'a Labels, now: Option<&'a Labels> },
    /// A default toleration is new.
    Toleration(&'a Toleration),
}

impl<'a> NamespaceWidening<'a> {
    /// None unless the context's request is an update.
    pub fn all(cx: &Context<'a>, namespace: &'a Namespace) -> Vec<Self> {
        let Some(old) = cx.old.and_then(Object::as_namespace) else { return Vec::new() };
        let work = cx.facts.work;
        let is_new = |new: &&Toleration| !work.each(&old.default_tolerations, Cost::COMPARE).any(|old| old.covers(new));
        let added = work.each(&namespace.default_tolerations, Cost::COMPARE).filter(is_new);
        let by_tolerations =
            work.each(added, Cost::BUILD).map(|toleration| Self::by_toleration(cx, namespace, toleration));
        Self::by_selector(cx, namespace).into_iter().chain(by_tolerations).collect()
    }

    /// `None` unless it is an update, after which the selector asks less than it did.
    pub fn by_selector(cx: &Context<'a>, namespace: &'a Namespace) -> Option<Self> {
        let old = cx.old.and_then(Object::as_namespace)?;
        let (before, _) = cx.selector_of(old)?;
        let now = cx.selector_of(namespace).map(|(labels, _)| labels);
        let removed = before.iter().filter(|(key, value)| now.and_then(|now| now.get(key)) != Some(value));
        let required: Vec<_> = removed
            .map(|(key, value)| vec![Requirement::given(key, LabelTest::NotIn(slice::from_ref(value)))])
            .collect();
        if required.is_empty() {
            return None;
        }
        let constraints = Constraints { required, ..imposed_by(cx, namespace) };
        Some(Self {
            cause: WideningCause::Selector { before, now },
            nodes: selected_by(&constraints, cx.facts),
            constraints,
            pools: cx.facts.pools().to_vec(),
            annotation: namespace.selector().or(old.selector())?.key,
            facts: cx.facts,
        })
    }

    fn by_toleration(cx: &Context<'a>, namespace: &'a Namespace, toleration: &'a Toleration) -> Self {
        let facts = cx.facts;
        let is_opened = |taint: &Taint| toleration.tolerates(taint) && facts.is_lasting(taint);
        let constraints = imposed_by(cx, namespace);
        let mut pools = facts.pools().to_vec();
        pools.retain(|pool| pool.taints.iter().any(is_opened));
        let nodes = &facts.cluster.nodes;
        let named = facts.work.each(nodes.taints().with_key(&toleration.key), Cost::COMPARE + nodes.set_cost());
        let opened = NodeSet::union(named.filter(|(taint, _)| is_opened(taint)).map(|(_, nodes)| nodes));
        Self {
            cause: WideningCause::Toleration(toleration),
            nodes: selected_by(&constraints, facts).and(&opened),
            constraints,
            pools,
            annotation: DEFAULT_TOLERATIONS,
            facts,
        }
    }

    /// Where it lets a pod land that tolerates every other taint.
    pub fn landing(&self) -> Landing<'_> {
        Landing::new(&self.constraints, self.nodes.clone(), self.pools.iter().map(|pool| &**pool), self.facts)
    }

    /// Whether the change lets pods past the taints that the policy gives a group.
    pub fn gets_past_taints_of(&self, group: &NodeGroup) -> Option<Certainty> {
        let WideningCause::Toleration(toleration) = self.cause else { return Some(Certainty::Certain) };
        let mut guards = group.taints.iter().filter(|marker| marker.is_lasting(self.facts));
        guards.any(|marker| marker.is_covered_by(toleration)).then_some(Certainty::Certain)
    }

    /// The change itself. The old object cannot have had it, so the finding always counts as new.
    pub fn offending(&self) -> OffendingValue {
        match self.cause {
            WideningCause::Selector { before, now } => {
                OffendingValue::SelectorChange { before: before.clone(), now: now.cloned().unwrap_or_default() }
            }
            WideningCause::Toleration(toleration) => OffendingValue::toleration(toleration),
        }
    }

    /// `place` names the nodes that it opens.
    pub fn report<'r>(
        &self,
        offending: OffendingValue,
        place: &str,
        report: &'r mut Reporter<'_>,
    ) -> &'r mut Violation {
        let (message, hint) = match self.cause {
            WideningCause::Selector { before, .. } => (
                format!("this change opens {place} to the namespace's pods, which {} keeps off", quoted(before)),
                "keep a selector that rules those nodes out",
            ),
            WideningCause::Toleration(toleration) => (
                format!("the default toleration {} opens {place} to the namespace's pods", quoted(toleration)),
                "give the toleration only to the workloads that need it",
            ),
        };
        let violation =
            report.violation(offending, FieldPath::of("metadata.annotations").entry(self.annotation), message);
        violation.widens_namespace = true;
        violation.hint(hint)
    }
}

fn imposed_by<'a>(cx: &Context<'a>, namespace: &'a Namespace) -> Constraints<'a> {
    let selector = cx.selector_of(namespace).into_iter();
    let pairs = selector.flat_map(|(labels, origin)| selector_requirements(labels, origin));
    Constraints { imposed: cx.facts.work.each(pairs, Cost::COMPARE).collect(), ..Constraints::default() }
}
