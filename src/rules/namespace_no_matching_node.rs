use super::prelude::*;
use crate::model::{Namespace, SelectorAnnotation};
use crate::placement::diagnosis::nearest_miss;
use crate::placement::{Constraints, Origin, pairs};

pub(super) const RULE: Rule = Rule {
    id: "namespace-no-matching-node",
    topic: Topic::Prediction,
    summary: "a namespace's selector matches no node and no declared pool",
    explanation: "Every pod of the namespace will stay Pending. If an autoscaler creates such nodes on demand, declare \
        them under `nodePools`.",
    examples: Examples::in_cluster(
        Example::Namespace("openshift.io/node-selector: pool=generl"),
        Example::Namespace("openshift.io/node-selector: pool=general"),
    ),
    checks: &[Check::Namespace(check)],
    ..Rule::WARNING
};

fn check(cx: &Context<'_>, namespace: &Namespace, report: &mut Report) {
    let Some(nodes) = cx.nodes() else { return report.skip(Missing::Nodes) };
    let Some(SelectorAnnotation { key, parsed: Ok(labels), .. }) = namespace.selector() else { return };
    let constraints = Constraints { own: pairs(labels, Origin::Annotation(key)).collect(), ..Constraints::default() };
    let in_a_pool = || cx.policy().pools.iter().any(|pool| pool.could_match(&constraints));
    if let Some(miss) = nearest_miss(&constraints, nodes).filter(|_| !in_a_pool()) {
        let message = format!("`{key}` ({}) matches none of the {}", quoted(labels), count(nodes.all().len(), "node"));
        report.add(labels, FieldPath::of("metadata.annotations").entry(key), message).hint(miss.description);
    }
}
