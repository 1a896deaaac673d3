//! Repairs what `namespace-empty-selector` would deny.

use super::{Change, Mutation};
use crate::admission::context::Context;
use crate::model::{Annotations, Namespace, OPENSHIFT_SELECTOR};

pub(super) const MUTATION: Mutation = Mutation {
    id: "remove-empty-selector",
    summary: "removes an empty selector annotation, so that the cluster default applies, unless an override allows it",
    change: Change::Namespace(change),
};

/// A namespace for which an override lifts this rule is meant to have its empty selector.
const PERMISSION: &str = "namespace-empty-selector";

fn change(cx: &Context<'_>, annotations: &Annotations) -> Option<Annotations> {
    if cx.effective.is_lifted_by_override(PERMISSION) {
        return None;
    }
    let mut changed = annotations.clone();
    for empty in Namespace::new(annotations).selectors.iter().filter(|selector| selector.is_empty()) {
        if empty.key == OPENSHIFT_SELECTOR {
            changed.openshift_selector = None;
        } else {
            changed.scheduler_selector = None;
        }
    }
    (changed != *annotations).then_some(changed)
}
