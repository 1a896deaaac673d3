//! What is valid in a node group, but probably not what its author wants.

use super::schema::Match;
use super::values::{Parsed, Pattern, Selector};
use super::{GroupPolicy, Policy, SourceLocation};
use crate::constraints::solver::{implies, may_meet};
use crate::constraints::{Constraints, Requirement, requirements_of};
use crate::facts::Facts;
use crate::model::LabelSelector;
use crate::scheduler::{NodeGroup, nearest_miss};
use crate::text::{listed, quoted};
use crate::work::Work;

type Patterns = Option<Vec<Parsed<Pattern>>>;

impl Policy {
    /// Warnings, each with the part of a group that it is about.
    pub(super) fn lint_groups(&self, facts: Facts<'_>) -> Vec<(&SourceLocation, String)> {
        let mut warnings = Vec::new();
        for group in &self.groups {
            let name = quoted(&group.nodes.name);
            if let Some(miss) = describe_lack_of_members(&group.nodes, facts) {
                let warning = format!("the node group {name} matches no known node or pool{miss}");
                warnings.push((&group.origins.members, warning));
            }
            for lack in describe_lacks_of_taints(&group.nodes, facts) {
                warnings.push((&group.origins.members, format!("the node group {name} {lack}")));
            }
            for (entry, at) in group.entries() {
                let typos = entry.describe_typos(self).into_iter();
                warnings.extend(typos.map(|typo| (at, format!("this entry of the node group {name} {typo}"))));
            }
            for (entry, at) in group.allow.iter().flatten().zip(&group.origins.allow) {
                // An entry with `requests` is meant to admit anyone who requests the device; quotas limit that.
                if entry.is_open_to_tenants() && entry.requests.is_none() {
                    let warning = format!(
                        "this `allow` of the node group {name} rests only on what a tenant chooses (kinds, names, \
                         labels, claims); add `namespaces`, `users` or `groups`"
                    );
                    warnings.push((at, warning));
                }
            }
            for (entry, at) in group.require.iter().zip(&group.origins.require) {
                for conflict in self.groups.iter().filter_map(|other| describe_conflict(group, entry, other, facts)) {
                    let warning =
                        format!("the node group {name} requires pods that {conflict}, so they can land nowhere");
                    warnings.push((at, warning));
                }
            }
        }
        warnings
    }
}

/// The reason why a group matches nothing; `None` if it has a member, or no nodes are known.
fn describe_lack_of_members(group: &NodeGroup, facts: Facts<'_>) -> Option<String> {
    if facts.known_nodes().is_none() || group.is_known(facts) {
        return None;
    }
    let Some(selector) = group.selectors.first() else {
        return Some(format!(": none has the taint {}", listed(group.taints.iter().map(quoted))));
    };
    let constraints = Constraints { own: requirements_of(selector).collect(), ..Constraints::default() };
    Some(nearest_miss(&constraints, facts).map(|miss| format!(": {}", miss.description)).unwrap_or_default())
}

/// One message for each of the group's taints that one of its nodes or pools lacks.
fn describe_lacks_of_taints(group: &NodeGroup, facts: Facts<'_>) -> Vec<String> {
    let nodes = &facts.cluster.nodes;
    let members = group.nodes(nodes, facts.work).into_owned();
    let mut pools = facts.pools().to_vec();
    pools.retain(|pool| !pool.is_vague() && group.has_some_of(pool, facts.work));
    let mut lacks = Vec::new();
    for marker in group.taints.iter().filter(|_| !group.is_marked_by_taints) {
        let bare = members.clone().without(&marker.tainted_nodes(nodes, Work::UNLIMITED));
        if !bare.is_empty() {
            lacks.push(format!("lacks its taint {} on {}", quoted(marker), nodes.list_names(&bare)));
        } else if let Some(pool) = pools.iter().find(|pool| !pool.taints.iter().any(|taint| marker.marks(taint))) {
            lacks.push(format!("lacks its taint {} in the pool {}", quoted(marker), quoted(&pool.name)));
        }
    }
    lacks
}

/// How `other` keeps out some of the pods that `entry`, in the `require` of `group`, selects.
fn describe_conflict(group: &GroupPolicy, entry: &Match, other: &GroupPolicy, facts: Facts<'_>) -> Option<String> {
    let is_itself = group.nodes.name == other.nodes.name;
    let name = quoted(&other.nodes.name);
    let verb = if other.forbid.iter().any(|forbidden| forbidden.may_overlap(entry)) {
        Some("forbids")
    } else if other.allow.as_ref().is_some_and(|allowed| !entry.is_covered_by(allowed)) {
        Some("does not allow")
    } else {
        None
    };
    match verb {
        Some(verb) if is_itself => return Some(format!("it {verb}")),
        Some(verb) if lies_within(&group.nodes, &other.nodes, facts) => {
            return Some(format!("{name} {verb}, which has all its nodes"));
        }
        _ => {}
    }
    // Each pair is reported once.
    let is_rival = other.nodes.name < group.nodes.name && other.require.iter().any(|theirs| theirs.may_overlap(entry));
    (is_rival && are_apart(&group.nodes, &other.nodes, facts))
        .then(|| format!("{name} requires too, which has none of its nodes"))
}

fn lies_within(inner: &NodeGroup, outer: &NodeGroup, facts: Facts<'_>) -> bool {
    let by_selectors = inner.selectors.first().zip(outer.selectors.first());
    if by_selectors.is_some_and(|(inner, outer)| is_narrower(inner, outer)) {
        return true;
    }
    let (nodes, work) = (&facts.cluster.nodes, facts.work);
    let pools = facts.pools();
    inner.is_known(facts)
        && inner.nodes(nodes, work).is_within(&outer.nodes(nodes, work))
        && pools.iter().filter(|pool| inner.has_some_of(pool, work)).all(|pool| outer.has_all_of(pool, work))
}

fn are_apart(left: &NodeGroup, right: &NodeGroup, facts: Facts<'_>) -> bool {
    let by_selectors = left.selectors.first().zip(right.selectors.first());
    if by_selectors.is_some_and(|(left, right)| !can_both_match(left, right)) {
        return true;
    }
    let (nodes, work) = (&facts.cluster.nodes, facts.work);
    left.is_known(facts)
        && right.is_known(facts)
        && !left.nodes(nodes, work).overlaps(&right.nodes(nodes, work))
        && !facts.pools().iter().any(|pool| left.has_some_of(pool, work) && right.has_some_of(pool, work))
}

fn is_narrower(narrow: &LabelSelector, wide: &LabelSelector) -> bool {
    let demands: Vec<Requirement<'_>> = requirements_of(narrow).collect();
    requirements_of(wide).all(|wanted| implies(&demands, &wanted, Work::UNLIMITED))
}

fn can_both_match(left: &LabelSelector, right: &LabelSelector) -> bool {
    may_meet(&requirements_of(left).collect::<Vec<_>>(), right, Work::UNLIMITED)
}

impl Match {
    fn patterns(&self) -> [&Patterns; 6] {
        [&self.namespaces, &self.kinds, &self.names, &self.users, &self.groups, &self.requests]
    }

    fn selectors(&self) -> [Option<&LabelSelector>; 2] {
        [&self.namespace_selector, &self.label_selector].map(|selector| selector.as_ref().map(Selector::get))
    }

    fn flags(&self) -> [Option<bool>; 2] {
        [self.mirror_pods, self.has_claims]
    }

    /// Whether one pod can match both. `namespaces` and `namespaceSelector` are assumed to select different namespaces.
    fn may_overlap(&self, other: &Self) -> bool {
        let share_a_name = |(left, right): (&Patterns, &Patterns)| match (left, right) {
            (Some(left), Some(right)) => {
                left.iter().any(|left| right.iter().any(|right| takes_in(left, right) || takes_in(right, left)))
            }
            _ => true,
        };
        let by_name_and_by_label = |named: &Self, labelled: &Self| {
            (named.namespaces.is_some() && named.namespace_selector.is_none())
                && (labelled.namespaces.is_none() && labelled.namespace_selector.is_some())
        };
        let selectors = self.selectors().into_iter().zip(other.selectors());
        let flags = self.flags().into_iter().zip(other.flags());
        self.patterns().into_iter().zip(other.patterns()).all(share_a_name)
            && selectors.filter_map(|(left, right)| left.zip(right)).all(|(left, right)| can_both_match(left, right))
            && flags.filter_map(|(left, right)| left.zip(right)).all(|(left, right)| left == right)
            && !by_name_and_by_label(self, other)
            && !by_name_and_by_label(other, self)
    }

    /// Whether every pod that matches `self` matches one of `entries`. Each namespace may be covered by another entry.
    fn is_covered_by(&self, entries: &[Self]) -> bool {
        let is_covered = |part: &Self| entries.iter().any(|entry| entry.covers(part));
        match &self.namespaces {
            Some(all) => {
                all.iter().all(|one| is_covered(&Self { namespaces: Some(vec![one.clone()]), ..self.clone() }))
            }
            None => is_covered(self),
        }
    }

    fn covers(&self, other: &Self) -> bool {
        let has_all_names = |(wide, narrow): (&Patterns, &Patterns)| match (wide, narrow) {
            (None, _) => true,
            (Some(wide), None) => wide.iter().any(|wide| wide.text == "*"),
            (Some(wide), Some(narrow)) => narrow.iter().all(|narrow| wide.iter().any(|wide| takes_in(wide, narrow))),
        };
        let has_all_labels = |(wide, narrow): (Option<&LabelSelector>, Option<&LabelSelector>)| {
            wide.is_none_or(|wide| is_narrower(narrow.unwrap_or(&LabelSelector::default()), wide))
        };
        self.patterns().into_iter().zip(other.patterns()).all(has_all_names)
            && self.selectors().into_iter().zip(other.selectors()).all(has_all_labels)
            && self.flags().into_iter().zip(other.flags()).all(|(wide, narrow)| wide.is_none() || wide == narrow)
    }
}

/// Whether `wide` matches every name that `narrow` does. Exact for names and prefixes, a guess for other globs.
fn takes_in(wide: &Parsed<Pattern>, narrow: &Parsed<Pattern>) -> bool {
    wide.text == narrow.text || wide.value.matches(&narrow.text)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use crate::testing::{GROUPS, Scenario, alone, in_groups, node_pool, pod, policy_of};

    const SPOT: &str = "name: spot, selector: karpenter.sh/capacity-type=spot";
    const FOR_SHOP: &str = "require: [{namespaces: [shop]}]";

    fn lint(scenario: &Scenario, groups: &str) -> Vec<String> {
        let policy = policy_of(&format!("nodeGroups: [{groups}]"));
        scenario.run(&pod(""), |_, facts| policy.lint_groups(facts).into_iter().map(|(_, text)| text).collect())
    }

    #[rstest]
    #[case::a_typo("{name: g, selector: team=payment}", "matches no known node or pool")]
    #[case::an_unused_taint("{name: g, taints: [edge]}", "none has the taint `edge`")]
    #[case::a_missing_taint("{name: g, selector: team=payments, taints: [a]}", "lacks its taint `a` on payments-1")]
    #[case::a_mistyped_kind(&format!("{{{SPOT}, forbid: [{{kinds: [Statefulset]}}]}}"), "did you mean `StatefulSet`?")]
    #[case::two_names_in_one(&format!("{{{SPOT}, forbid: [{{namespaces: ['a,b']}}]}}"), "no namespace can have")]
    #[case::a_kind("{name: g, selector: pool=gpu, allow: [{kinds: [DaemonSet]}]}", "what a tenant chooses")]
    #[case::required_but_not_allowed(&format!("{{{SPOT}, allow: [], {FOR_SHOP}}}"), "pods that it does not allow")]
    #[case::forbidden_by_a_wider_group(
        &format!("{{{SPOT}, {FOR_SHOP}}}, {{name: wide, selector: pool=general, forbid: [{{hasClaims: true}}]}}"),
        "pods that `wide` forbids"
    )]
    #[case::required_twice(
        &format!("{{{SPOT}, {FOR_SHOP}}}, {{name: gpu, selector: pool=gpu, require: [{{namespaces: ['sh*']}}]}}"),
        "pods that `gpu` requires too"
    )]
    fn warns(#[case] groups: &str, #[case] words: &str) {
        let [warning] = &lint(&in_groups(), groups)[..] else { panic!("{:?}", lint(&in_groups(), groups)) };
        assert!(warning.contains(words), "{warning}");
    }

    #[rstest]
    #[case::a_sound_policy(in_groups(), GROUPS.trim_start_matches("nodeGroups: [").trim_end_matches(']'))]
    #[case::no_nodes(alone(), "{name: g, selector: a=b}")]
    #[case::only_a_pool(in_groups().with(&node_pool("p", "", "")), "{name: g, selector: karpenter.sh/nodepool=p}")]
    #[case::a_kind_in_a_namespace(alone(), "{name: g, selector: a=b, allow: [{kinds: [DaemonSet], namespaces: [a]}]}")]
    #[case::a_part_is_forbidden(
        in_groups(),
        &format!("{{name: wide, selector: pool=general, {FOR_SHOP}}}, {{{SPOT}, forbid: [{{hasClaims: true}}]}}")
    )]
    fn is_silent(#[case] scenario: Scenario, #[case] groups: &str) {
        assert_eq!(lint(&scenario, groups), [""; 0]);
    }
}
