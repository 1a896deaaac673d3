//! Nodes may stop carrying a deprecated label with any upgrade.

use crate::admission::Context;
use crate::check::{Check, Needs, OffendingValue, Reporter, Rule, Topic};
use crate::constraints::Requirement;
use crate::model::label;
use crate::policy::Action;
use crate::scheduler::AdmittedPod;
use crate::syntax::FieldPath;
use crate::work::Cost;

pub(super) const RULE: Rule = Rule {
    id: "label-deprecated",
    summary: "a deprecated node label is selected on",
    topic: Topic::Mistake,
    default: Action::Warn,
    for_daemonsets: None,
    follows: &[],
    checks: &[Check::Pod(Needs::Nothing, check_selectors), Check::Pod(Needs::Nothing, check_topology_keys)],
    page: include_str!("label_deprecated.md"),
};

fn check_selectors(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    // Staying off the control plane takes both labels, since some nodes have only the old one.
    let avoids = |requirement: &Requirement<'_>, key: &str| requirement.key == key && !requirement.needs_label();
    let avoids_new_role = pod.constraints.all().any(|requirement| avoids(requirement, label::CONTROL_PLANE_ROLE));
    for requirement in pod.facts.work.each(pod.constraints.all(), Cost::COMPARE) {
        let is_a_fallback = requirement.needs_label() && is_beside_its_replacement(requirement, pod);
        if !(is_a_fallback || (avoids_new_role && avoids(requirement, label::MASTER_ROLE))) {
            check_key(requirement.key, || pod.requirement_path(requirement), report);
        }
    }
}

/// Terms are ORed, so where another term asks for the new label and not the old, the old one can only add nodes.
fn is_beside_its_replacement(old: &Requirement<'_>, pod: &AdmittedPod<'_>) -> bool {
    let Some(new) = label::replacement(old.key) else { return false };
    let needs = |term: &[Requirement<'_>], key: &str| term.iter().any(|other| other.key == key && other.needs_label());
    let is_always_needed = pod.constraints.common().any(|other| other.key == old.key);
    let mut terms = pod.constraints.alternatives();
    !is_always_needed
        && terms.any(|term| pod.facts.work.pay(Cost::GLANCE * term.len()) && needs(term, new) && !needs(term, old.key))
}

fn check_topology_keys(_: &Context<'_>, pod: &AdmittedPod<'_>, report: &mut Reporter<'_>) {
    for (at, spread) in pod.facts.work.each(&pod.spec.topology_spread_constraints, Cost::COMPARE).enumerate() {
        check_key(
            &spread.topology_key,
            || pod.path("topologySpreadConstraints").index(at).field("topologyKey"),
            report,
        );
    }
    for (site, term) in pod.facts.work.each(pod.spec.affinity.pod_terms(), Cost::COMPARE) {
        check_key(&term.topology_key, || site.path(pod.spec_path()).field("topologyKey"), report);
    }
}

fn check_key(key: &str, path: impl Fn() -> FieldPath, report: &mut Reporter<'_>) {
    if let Some(new) = label::replacement(key) {
        report
            .violation(OffendingValue::Key(key.into()), path(), format!("the node label `{key}` is deprecated"))
            .hint(format!("use `{new}`"));
    }
}

#[cfg(test)]
mod tests {
    use insta::assert_snapshot;

    use crate::testing::{alone, anti_affinity, pod, terms};

    const OFF_MASTERS: &str = "{key: node-role.kubernetes.io/master, operator: DoesNotExist}";
    const OFF_CONTROL_PLANE: &str = "{key: node-role.kubernetes.io/control-plane, operator: DoesNotExist}";

    #[test]
    fn in_a_selector() {
        assert_snapshot!(alone().report(&pod("nodeSelector: {beta.kubernetes.io/os: linux}")), @"
        warn[label-deprecated]: the node label `beta.kubernetes.io/os` is deprecated
        at spec.nodeSelector[beta.kubernetes.io/os]
        help: use `kubernetes.io/os`
        ");
    }

    #[test]
    fn as_a_topology_key() {
        assert_snapshot!(alone().report(&pod(&anti_affinity("topologyKey: failure-domain.beta.kubernetes.io/zone"))), @"
        warn[label-deprecated]: the node label `failure-domain.beta.kubernetes.io/zone` is deprecated
        at spec.affinity.podAntiAffinity.required…[0].topologyKey
        help: use `topology.kubernetes.io/zone`
        warn[separation-no-effect]: the anti-affinity has no `labelSelector`, so it matches no pod
        at spec.affinity.podAntiAffinity.required…[0].labelSelector
        help: give the pod a label, and select that
        ");
    }

    #[test]
    fn keeping_off_the_old_role_alone() {
        assert_snapshot!(alone().report(&pod(&terms(&[OFF_MASTERS]))), @"
        warn[label-deprecated]: the node label `node-role.kubernetes.io/master` is deprecated
        at spec.affinity.nodeAffinity.required….nodeSelectorTerms[0].matchExpressions[0]
        help: use `node-role.kubernetes.io/control-plane`
        ");
    }

    #[test]
    fn an_old_label_in_a_second_term_is_a_fallback() {
        let [old, new] =
            ["beta.kubernetes.io/os", "kubernetes.io/os"].map(|key| format!("{{key: {key}, operator: Exists}}"));
        assert_eq!(alone().verdicts(&pod(&terms(&[&new, &old]))), "");
        assert_eq!(alone().verdicts(&pod(&terms(&[&format!("{new}, {old}")]))), "warn:label-deprecated");
    }

    #[test]
    fn keeping_off_both_roles() {
        assert_eq!(alone().verdicts(&pod(&terms(&[&[OFF_MASTERS, OFF_CONTROL_PLANE].join(", ")]))), "");
    }
}
