use super::{Change, Mutation};
use crate::model::{Annotations, Namespace, OPENSHIFT_SELECTOR};
use crate::policy::Action;
use crate::rules::Context;

pub(super) const MUTATION: Mutation = Mutation {
    id: "remove-empty-selector",
    summary: "removes an empty selector annotation, so that the cluster default applies, unless an override allows it",
    change: Change::Namespace(change),
};

fn change(cx: &Context<'_>, annotations: &Annotations) -> Option<Annotations> {
    if cx.settings.override_of("namespace-empty-selector").is_some_and(|(action, ..)| action <= Action::Audit) {
        return None;
    }
    let mut changed = annotations.clone();
    for empty in Namespace::new(annotations).selectors.iter().filter(|selector| selector.is_empty()) {
        *if empty.key == OPENSHIFT_SELECTOR {
            &mut changed.openshift_selector
        } else {
            &mut changed.scheduler_selector
        } = None;
    }
    (changed != *annotations).then_some(changed)
}
