//! Holds the verdicts on node groups against the scheduler's filters, for seeded random clusters, policies and pods.

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed};

use crate::engine::with_admitted_pods;
use crate::model::{LabelSelector, Labels};
use crate::scheduler::filters::Filters;
use crate::testing::{Scenario, alone, namespace, node, pod, terms};

/// Each group has labels of its own, so that no policy contradicts itself. The last is known by its taint.
const SELECTORS: [&[&str]; 4] =
    [&["a=1", "a", "a in (1,2)", "a!=1"], &["b=1", "b=1,c=1", "b=2,!c", "b,c!=2"], &["d=1", "d>1", "d<2"], &[""]];
const KEYS: [&str; 4] = ["a", "b", "c", "d"];
const TAINTS: [&str; 4] = ["t0", "t1", "t2", "t3"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Standing {
    Free,
    NotAllowed,
    Forbidden,
    Required,
}

#[derive(Clone, Debug)]
struct Node {
    labels: Vec<(&'static str, &'static str)>,
    taints: Vec<&'static str>,
}

#[derive(Clone, Debug)]
struct Group {
    selector: &'static str,
    taint: &'static str,
    declares_its_taint: bool,
    standing: Standing,
}

#[derive(Clone, Debug)]
struct World {
    nodes: Vec<Node>,
    groups: Vec<Group>,
}

fn labels(most: usize) -> impl Strategy<Value = Vec<(&'static str, &'static str)>> {
    subsequence(KEYS.to_vec(), 0..=most)
        .prop_flat_map(|keys| keys.into_iter().map(|key| (Just(key), select(vec!["1", "2"]))).collect::<Vec<_>>())
}

fn group(index: usize) -> impl Strategy<Value = Group> {
    let mut standings = vec![Standing::Free, Standing::NotAllowed, Standing::Forbidden];
    // No mutation can hold a pod to a taint.
    if index < 3 {
        standings.push(Standing::Required);
    }
    (select(SELECTORS[index]), any::<bool>(), select(standings)).prop_map(move |(selector, declares, standing)| Group {
        selector,
        taint: TAINTS[index],
        declares_its_taint: declares || selector.is_empty(),
        standing,
    })
}

fn world() -> impl Strategy<Value = World> {
    let node = (labels(4), subsequence(TAINTS.to_vec(), 0..=1)).prop_map(|(labels, taints)| Node { labels, taints });
    (prop::collection::vec(node, 2..10), (0..4).map(group).collect::<Vec<_>>())
        .prop_map(|(nodes, groups)| World { nodes, groups })
}

/// The fields of a pod spec.
fn placement() -> impl Strategy<Value = String> {
    let tests = ["In, values: ['1']", "In, values: ['1', '2']", "NotIn, values: ['1']", "Exists", "DoesNotExist"];
    let expression = (select(KEYS.to_vec()), select([&tests[..], &["Gt, values: ['1']"]].concat()))
        .prop_map(|(key, test)| format!("{{key: {key}, operator: {test}}}"));
    let term = prop::collection::vec(expression, 1..3).prop_map(|expressions| expressions.join(", "));
    let tolerated = subsequence([&TAINTS[..], &["''"]].concat(), 0..=2);
    (labels(1), prop::collection::vec(term, 0..3), tolerated).prop_map(|(selected, required, tolerated)| {
        let tolerations: Vec<String> =
            tolerated.iter().map(|key| format!("{{key: {key}, operator: Exists}}")).collect();
        let required: Vec<&str> = required.iter().map(String::as_str).collect();
        let affinity = if required.is_empty() { String::new() } else { terms(&required) };
        format!("nodeSelector: {{{}}}, tolerations: [{}], {affinity}", pairs(&selected), tolerations.join(", "))
    })
}

fn pairs(labels: &[(&str, &str)]) -> String {
    labels.iter().map(|(key, value)| format!("{key}: '{value}'")).collect::<Vec<_>>().join(", ")
}

impl Group {
    fn has(&self, node: &Node) -> bool {
        if self.selector.is_empty() {
            return node.taints.contains(&self.taint);
        }
        let labels: Labels = node.labels.iter().map(|(key, value)| ((*key).into(), (*value).into())).collect();
        self.selector.parse::<LabelSelector>().unwrap().matches(&labels)
    }

    fn is_broken_on(&self, node: &Node) -> bool {
        match self.standing {
            Standing::Free => false,
            Standing::NotAllowed | Standing::Forbidden => self.has(node),
            Standing::Required => !self.has(node),
        }
    }

    fn to_yaml(&self) -> String {
        let mut fields = vec![format!("name: {}", self.taint)];
        if !self.selector.is_empty() {
            fields.push(format!("selector: '{}'", self.selector));
        }
        if self.declares_its_taint {
            fields.push(format!("taints: ['{}:NoSchedule']", self.taint));
        }
        let entries = match self.standing {
            Standing::Free => "allow: [{namespaces: ['sh*']}], require: [{hasClaims: true}]",
            Standing::NotAllowed => "allow: [{namespaces: [other]}, {requests: [cpu]}]",
            Standing::Forbidden => "allow: [{}], forbid: [{hasClaims: false}]",
            Standing::Required => "require: [{kinds: [Pod]}]",
        };
        format!("{{{}, {entries}}}", fields.join(", "))
    }
}

impl World {
    fn scenario(&self, is_mutating: bool) -> Scenario {
        let groups: Vec<String> = self.groups.iter().map(Group::to_yaml).collect();
        let policy = format!("nodeGroups: [{}], mutations: {{node-groups: {is_mutating}}}", groups.join(", "));
        let mut scenario = alone().under(&policy).with(&namespace(&[])).at_webhook();
        for (index, Node { labels, taints }) in self.nodes.iter().enumerate() {
            let taints: Vec<String> = taints.iter().map(|key| format!("{{key: {key}, effect: NoSchedule}}")).collect();
            let spec = format!("taints: [{}]", taints.join(", "));
            scenario = scenario.with(&node(&format!("n{index}"), &pairs(labels), &spec));
        }
        scenario
    }

    /// The nodes that pass the scheduler's filters.
    fn fitting(&self, manifest: &str) -> Vec<usize> {
        let look = |pod: &crate::scheduler::AdmittedPod<'_>| {
            let feasible = Filters::new(pod, &[]).run().feasible;
            pod.nodes().names(&feasible).iter().map(|name| name[1..].parse().unwrap()).collect()
        };
        self.scenario(false).run(manifest, |request, facts| with_admitted_pods(request, facts, look)).remove(0)
    }

    fn is_wrong(&self, node: usize) -> bool {
        self.groups.iter().any(|group| group.is_broken_on(&self.nodes[node]))
    }

    fn trespasses(&self, manifest: &str) -> bool {
        self.fitting(manifest).into_iter().any(|node| self.is_wrong(node))
    }

    fn knows_every_group(&self) -> bool {
        self.groups.iter().all(|group| self.nodes.iter().any(|node| group.has(node)))
    }
}

fn is_denied(scenario: &Scenario, manifest: &str) -> bool {
    scenario.verdicts(manifest).contains("deny:node-group-")
}

fn seeded() -> Config {
    Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_pod_is_denied_exactly_if_it_fits_a_wrong_node(world in world(), fields in placement()) {
        let manifest = pod(&fields);
        let is_denied = is_denied(&world.scenario(false), &manifest);
        prop_assert!(is_denied || !world.trespasses(&manifest));
        // A group without a member is judged on what the policy says of it.
        prop_assert!(!is_denied || world.trespasses(&manifest) || !world.knows_every_group());
    }

    #[test]
    fn a_mutated_pod_that_is_admitted_fits_no_wrong_node_and_has_lost_no_right_one(
        world in world(),
        fields in placement(),
    ) {
        let scenario = world.scenario(true);
        let patched = scenario.patched(&pod(&fields)).to_string();
        prop_assert!(is_denied(&scenario, &patched) || !world.trespasses(&patched));
        let kept = world.fitting(&patched);
        prop_assert!(world.fitting(&pod(&fields)).iter().all(|node| world.is_wrong(*node) || kept.contains(node)));
    }

    #[test]
    fn with_the_mutation_a_plain_pod_is_admitted(world in world()) {
        let scenario = world.scenario(true);
        let patched = scenario.patched(&pod("")).to_string();
        prop_assert!(!scenario.verdicts(&patched).contains("deny:"), "{}", scenario.report(&patched));
        prop_assert!(!world.trespasses(&patched));
    }
}
