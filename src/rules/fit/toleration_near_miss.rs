//! A toleration that just misses its taint fails in silence: the pod runs, but elsewhere.

use std::cell::OnceCell;

use crate::admission::Context;
use crate::check::{Check, Missing, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::facts::Facts;
use crate::model::{PREFER_NO_SCHEDULE, Toleration, label};
use crate::policy::Action;
use crate::rules::BROKEN_CONSTRAINTS;
use crate::scheduler::AdmittedPod;
use crate::text::{distance, is_one_slip_from, is_typo_of, quoted};
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "toleration-near-miss",
    summary: "a toleration matches no taint, but nearly matches one that keeps the pod off nodes",
    topic: Topic::Prediction,
    default: Action::Warn,
    for_daemonsets: None,
    follows: BROKEN_CONSTRAINTS,
    checks: &[Check::Pod(Needs::Nodes, check)],
    page: include_str!("toleration_near_miss.md"),
};

/// Distributions and versions have these names for one taint.
const ROLES: [&str; 3] = [label::MASTER_ROLE, label::CONTROL_PLANE_ROLE, "node-role.kubernetes.io/controlplane"];

fn check(cx: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    if !cx.provenance.is_whole() && cx.is_garbled(&pod.path("tolerations")) {
        return report.skip(Missing::Variable);
    }
    let in_the_way = OnceCell::new();
    let work = pod.facts.work;
    for (toleration, origin) in work.each(pod.tolerations(), Cost::LOOKUP) {
        if !is_meant_for_a_lasting_taint(toleration, pod.facts) || matches_any_taint(toleration, pod.facts) {
            continue;
        }
        let taints = work.each(in_the_way.get_or_init(|| pod.taints_in_the_way()), Cost::LOOKUP);
        let near = taints.filter(|(taint, _)| is_near(&toleration.key, &taint.key));
        // Comparing the values takes a table of one by the other.
        let near = near.take_while(|(taint, _)| {
            work.pay(Cost::COPY + Cost::GLANCE * (taint.value.len() * toleration.value.len() / 4))
        });
        let nearest =
            near.min_by_key(|(taint, _)| (taint.key != toleration.key, distance(&taint.value, &toleration.value)));
        let Some((taint, tainted)) = nearest else { continue };
        let kept_off = pod.facts.describe_nodes(&pod.node_sets().selected.clone().and(tainted));
        // A tenant who guesses a taint's key must not learn its value from the message.
        let is_shown = taint.value.is_empty() || cx.facts.shows_near_miss(&toleration.value, &taint.value);
        let (near, remedy) = if is_shown {
            (quoted(taint), format!("tolerate `{}`", Toleration::of(taint)))
        } else {
            (format!("a taint with the key {}", quoted(&taint.key)), "use that taint's key and value".into())
        };
        let message = format!(
            "the toleration {} matches no taint, while {near} keeps the pod off {kept_off}",
            quoted(toleration)
        );
        report
            .violation(OffendingValue::toleration(toleration), pod.toleration_path(origin), message)
            .hint(format!("to run there, {remedy}; otherwise remove it"));
    }
}

fn is_meant_for_a_lasting_taint(toleration: &Toleration, facts: Facts<'_>) -> bool {
    !toleration.key.is_empty()
        && !facts.transient_taints.has(&toleration.key)
        && toleration.effect != PREFER_NO_SCHEDULE
}

fn matches_any_taint(toleration: &Toleration, facts: Facts<'_>) -> bool {
    let on_nodes = facts.cluster.nodes.taints().with_key(&toleration.key).map(|(taint, _)| taint);
    let pools = facts.written_pools();
    let in_pools = pools.iter().flat_map(|pool| &pool.taints);
    facts.work.each(on_nodes.chain(in_pools), Cost::COMPARE).any(|taint| toleration.tolerates(taint))
}

fn is_near(tolerated: &str, tainted: &str) -> bool {
    if ROLES.contains(&tolerated) && ROLES.contains(&tainted) {
        return true;
    }
    if !is_typo_of(tolerated, tainted) {
        return false;
    }
    // A long shared prefix must not make `example.com/a` a typo of `example.com/b`.
    let name = label::without_prefix(tainted);
    is_typo_of(label::without_prefix(tolerated), name) || (name.len() > 2 && is_one_slip_from(tolerated, tainted))
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;
    use rstest::rstest;

    use crate::testing::{GENERAL, Scenario, in_cluster, node, pod};

    #[test]
    fn another_value() {
        assert_snapshot!(in_cluster().report(&pod("tolerations: [{key: dedicated, value: gpus}]")), @r#"
        warn[toleration-near-miss]: the toleration `{key: dedicated, value: "gpus"}` matches no taint, while
            `dedicated=gpu:NoSchedule` keeps the pod off gpu-1
        at spec.tolerations[0]
        help: to run there, tolerate `{key: dedicated, value: "gpu", effect: NoSchedule}`; otherwise remove
            it
        "#);
    }

    #[rstest]
    #[case::typo_in_the_key("{key: dedicatd, value: gpu}", "`dedicated=gpu:NoSchedule` keeps the pod off gpu-1")]
    #[case::another_effect("{key: dedicated, value: gpu, effect: NoExecute}", "keeps the pod off gpu-1")]
    #[case::old_role("{key: node-role.kubernetes.io/master, operator: Exists}", "keeps the pod off control-1")]
    fn names_the_taint(#[case] toleration: &str, #[case] words: &str) {
        let finding = in_cluster().only_finding(&pod(&format!("tolerations: [{toleration}]")));
        assert_eq!(finding.verdict, "warn:toleration-near-miss");
        assert_eq!(finding.field, "spec.tolerations[0]");
        finding.assert_says(words);
    }

    #[rstest]
    #[case::nothing_like_a_taint(in_cluster(), pod("tolerations: [{key: spot}]"))]
    #[case::the_nodes_are_not_selected(in_cluster(), pod(&format!("{GENERAL}, tolerations: [{{key: dedicated}}]")))]
    #[case::a_pool_has_the_taint(
        in_cluster().under("nodePools: [{name: p, taints: [dedicated=db]}]"),
        pod("tolerations: [{key: dedicated, value: db}]")
    )]
    #[case::only_the_prefix_is_shared(
        in_cluster().with(&node("n1", "", "taints: [{key: example.com/a, effect: NoSchedule}]")),
        pod("tolerations: [{key: example.com/b}]")
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] manifest: String) {
        assert_eq!(scenario.verdicts(&manifest), "");
    }
}
