use super::prelude::*;
use super::source::walk;
use super::{Place, Source};
use crate::syntax::Step;

pub(super) const RULE: Rule = Rule {
    id: "duplicate-key",
    default: Action::Deny,
    summary: "a placement field, or a key inside or around one, stands twice with different values",
    explanation: "kubectl keeps the last and says nothing; maps are not merged. This happens when a chart prints its \
        own `nodeSelector` and the user's.",
    examples: Examples::new(
        Example::Pod(
            "
            nodeSelector: {disk: ssd}
            nodeSelector: {kubernetes.io/os: linux}",
        ),
        Example::Pod("nodeSelector: {disk: ssd, kubernetes.io/os: linux}"),
    ),
    checks: &[Check::Source(check)],
    ..Rule::WARNING
};

const WATCHED: [&str; 5] = ["nodeSelector", "affinity", "nodeAffinity", "tolerations", "hostPort"];

fn check(source: &Source<'_>, report: &mut Report) {
    if source.object.pods().next().is_none() {
        return;
    }
    let is_watched = |key: &str| WATCHED.contains(&key);
    walk(source.tree, &mut Vec::new(), &mut |trail, node| {
        let Some(map) = node.as_map() else { return true };
        for lost in map.lost() {
            // A `spec` or `containers` that stands twice takes the fields inside the first with it.
            let matters = trail.iter().filter_map(Step::key).chain([lost.key.as_str()]).any(is_watched)
                || lost.node.any_entry(&|entry| is_watched(&entry.key));
            if !matters || map.entry(&lost.key).is_none_or(|kept| kept.node.to_json() == lost.node.to_json()) {
                continue;
            }
            let is_label =
                trail.last().and_then(Step::key).is_some_and(|key| matches!(key, "nodeSelector" | "matchLabels"));
            let path = FieldPath::from(trail.to_vec())
                .step(if is_label { Step::Entry } else { Step::Field }(lost.key.clone()));
            let message = format!("{} stands twice, and the first is silently lost", quoted(&lost.key));
            let violation =
                report.add(&lost.key, path.clone(), message).label("this one wins").hint("merge the two into one");
            violation.places.push(Place { path, label: "this one is lost".into(), span: Some(lost.highlight()) });
        }
        true
    });
}
