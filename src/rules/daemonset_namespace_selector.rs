use super::prelude::*;
use crate::model::LabelTest;
use crate::placement::filters::{repelling, selected};
use crate::placement::solver::Conjunction;
use crate::placement::{Constraints, NodeSet, Requirement};

pub(super) const RULE: Rule = Rule {
    id: "daemonset-namespace-selector",
    summary: "a DaemonSet will get pods for nodes that its namespace's selector rules out",
    explanation: "The DaemonSet controller does not read the annotation. It makes a pod for every node that the \
        template allows, the selector is merged in afterwards, and the pods for the other nodes stay \
        Pending.",
    examples: Examples::in_cluster(
        Example::Workload("DaemonSet", "", ""),
        Example::Workload("DaemonSet", "", "nodeSelector: {pool: general}"),
    )
    .under("defaultNodeSelector: pool=general"),
    checks: &[Check::WholePod(check)],
    ..Rule::WARNING
};

fn check(pod: &PodView<'_>, report: &mut Report) {
    if !pod.is_daemon() {
        return;
    }
    if pod.cx.namespace.is_none() {
        return report.skip(Missing::Namespace);
    }
    let Some((selector, origin)) = pod.cx.imposed().selector else { return };
    let own = Constraints { imposed: Vec::new(), ..pod.constraints.clone() };
    let is_implied = |pair: &Requirement<'_>| {
        let opposite = Requirement { test: LabelTest::NotIn(pair.wanted_values()), ..*pair };
        let with_opposite = Conjunction::new(own.own.iter().chain([&opposite]));
        !own.alternatives().any(|term| with_opposite.admits(term))
    };
    let missing: Vec<&Requirement<'_>> = pod.constraints.imposed.iter().filter(|pair| !is_implied(pair)).collect();
    let stranded = pod.cx.nodes().map(|nodes| {
        selected(&own, nodes)
            .without(&repelling(pod, nodes, |_| true))
            .without(&nodes.matching(missing.iter().copied()))
    });
    if missing.is_empty() || stranded.as_ref().is_some_and(NodeSet::is_empty) {
        return;
    }
    let which =
        stranded.map_or("nodes".into(), |set| format!("{} ({})", count(set.len(), "node"), pod.nodes().describe(&set)));
    let message = format!(
        "the controller will make pods for {which} that {} ({origin}) rules out, and they will stay Pending",
        quoted(selector)
    );
    let copied: Vec<String> =
        missing.iter().map(|pair| format!("{}: \"{}\"", pair.key, pair.wanted_values().concat())).collect();
    report
        .add(selector, pod.path("nodeSelector"), message)
        .hint(format!("copy it into the template: `nodeSelector: {{{}}}`", copied.join(", ")));
}
