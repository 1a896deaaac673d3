//! Each function takes any bytes, and panics only if the product does or breaks a promise.

use std::sync::LazyLock;

use jiff::Timestamp;
use serde_json::json;

use super::{cluster_of, manifests};
use crate::admission::Provenance;
use crate::analysis::explain::explain;
use crate::check::{EXAMPLE_CLUSTER, Page};
use crate::engine::{Request, RunContext, judge, mutate, vocabulary};
use crate::facts::Facts;
use crate::index::Cluster;
use crate::manifest::Locator;
use crate::model::label::{HOSTNAME, OS};
use crate::model::{Annotations, LabelSelector, Namespace, Quantity, User, parse_selector};
use crate::policy::{Layers, Policy, PortRange, TestFile};
use crate::report::{Look, Row, text};
use crate::server::review::read_review;
use crate::syntax::{decode, documents, to_yaml};
use crate::text::is_disruptive;
use crate::work::{Allowance, REVIEW_STEPS};

const EVERYTHING_ON: &str = "
apiVersion: berth/v1
kind: Policy
spec:
  defaultNodeSelector: kubernetes.io/os=linux
  nodePools: [{name: burst, labels: {pool: [burst, spot]}, taints: [dedicated=burst], maxNodes: 2}]
  workloadKinds: [{group: example.com, kind: Fleet, podTemplates: ['spec.ships[].template']}]
  mutations: {remove-empty-selector: true, avoid-control-plane: true, rewrite-deprecated-labels: true}
  podDefaults:
    - {priorityClassName: system-cluster-critical, tolerations: [{key: spot, operator: Exists}], spreadOver: [pool]}
  customRules:
    - {id: of-pod, message: m, action: deny, require: 'pod.tolerations.all(t, t.key in pod.labels || t.key != \"x\")'}
    - id: sizes
      message: m
      require: size(pod.nodeSelector) + size(pod.nodeAffinityKeys) + size(pod.requests) + size(workload.budgets) < 9
    - {id: of-reach, message: m, require: 'pod.spreadKeys.all(k, size(reach.values(k)) > size(reach.groups))'}
";

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| cluster_of(EXAMPLE_CLUSTER));
static LARGE_CLUSTER: LazyLock<Cluster> = LazyLock::new(large_cluster);
static POLICY: LazyLock<Option<Policy>> = LazyLock::new(|| compile(EVERYTHING_ON));

fn compile(text: &str) -> Option<Policy> {
    let mut layers = Layers::new(vocabulary()).ok()?;
    layers.add("policy.yaml", text, false).ok()?;
    layers.finish().ok()
}

/// The body of a request to the webhook.
pub fn review(bytes: &[u8]) {
    review_in(&CLUSTER, bytes);
}

/// Like `review`, in a cluster that is large enough for the cost of a review to show. The first call builds it.
pub fn review_at_scale(bytes: &[u8]) {
    review_in(&LARGE_CLUSTER, bytes);
}

fn review_in(cluster: &Cluster, bytes: &[u8]) {
    assert!(POLICY.is_some());
    let Some(policy) = POLICY.as_ref() else { return };
    let Ok(review) = read_review(bytes, policy.workload_kinds()) else { return };
    let Some(object) = &review.object else { return };
    let context = RunContext::new(policy, &review.user, Timestamp::UNIX_EPOCH);
    let provenance = Provenance::Review { is_dry_run: false, issues: review.issues.as_deref() };
    let request = Request { context, object, old: review.old.as_ref(), provenance };
    let allowance = Allowance::for_each_pass(REVIEW_STEPS);
    let facts = Facts { work: allowance.work(), ..context.facts(cluster) };
    judge(&request, facts);
    facts.work.start_pass();
    mutate(&request, facts);
}

/// 1,000 nodes with a taint on every tenth, and 10,000 pods that are all unlike.
fn large_cluster() -> Cluster {
    let mut items = Vec::new();
    let node_name = |at: usize| format!("ip-10-{at}.eu-west-1.compute.internal");
    for at in 0..1_000 {
        let taint = json!({"key": format!("dedicated.example.com/team-{}", at / 10), "effect": "NoSchedule"});
        let labels = json!({HOSTNAME: node_name(at), OS: "linux"});
        let spec = json!({"taints": if at % 10 == 0 { vec![taint] } else { Vec::new() }});
        let metadata = json!({"name": node_name(at), "labels": labels});
        items.push(json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata, "spec": spec}));
    }
    for at in 0..10_000 {
        let name = format!("team-{}", at % 100);
        let metadata = json!({"name": format!("p{at}"), "namespace": name, "labels": {"job": at.to_string()}});
        let spec =
            json!({"nodeName": node_name(at % 1_000), "containers": [{"ports": [{"hostPort": 9100 + at / 1_000}]}]});
        items.push(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
        if at < 100 {
            items.push(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
        }
    }
    cluster_of(&json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string())
}

/// A file of manifests.
pub fn manifest(bytes: &[u8]) {
    if let Some(policy) = POLICY.as_ref() {
        judge_text(&decode(bytes), policy);
    }
    for (_, tree) in documents(&decode(bytes)).flatten() {
        let written = to_yaml(&tree.to_json()).unwrap_or_default();
        let again = documents(&written).flatten().next().map(|(_, tree)| tree.to_json());
        // Only objects are ever written.
        assert!(tree.as_map().is_none() || again == Some(tree.to_json()), "{written:?} does not read back");
    }
}

fn judge_text(text: &str, policy: &Policy) {
    let file = manifests(text, policy);
    let user = User::default();
    let context = RunContext::new(policy, &user, Timestamp::UNIX_EPOCH);
    let facts = context.facts(&CLUSTER);
    let mut locator = Locator::new(&file);
    for manifest in &file.manifests {
        let request = context.request(manifest.judged(), manifest.provenance());
        mutate(&request, facts);
        explain(&request, facts);
        for finding in judge(&request, facts).findings {
            let location = locator.locate(manifest, &finding.violation.places);
            assert!(location.is_some(), "a finding in a file has no line");
            let row = Row::new(finding, manifest.object.reference(), location);
            let shown = text::render(&row, None, Look { width: 80, colour: false, verbose: true });
            assert!(!shown.chars().any(|c| c != '\n' && is_disruptive(c)), "{shown:?} could drive a terminal");
        }
    }
}

/// The small languages: selectors, tolerations, quantities and port ranges.
pub fn selectors(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let annotation = Some(text.as_ref().into());
    Namespace::new(&Annotations {
        openshift_selector: annotation.clone(),
        default_tolerations: annotation,
        ..Annotations::default()
    });
    let general = text.parse::<LabelSelector>();
    if let Ok(labels) = parse_selector(&text) {
        assert_eq!(parse_selector(&labels.to_string()).as_ref(), Ok(&labels));
        assert!(general.is_ok(), "an annotation is also a label selector");
    }
    if let Some(amount) = Quantity::parse(&text) {
        assert_eq!(Quantity::parse(&amount.notation()), Some(amount));
    }
    if let Some(range) = PortRange::parse(&text) {
        assert_eq!(PortRange::parse(&range.to_string()), Some(range));
    }
}

/// A policy file, or a PolicyTest.
pub fn policy(bytes: &[u8]) {
    let text = decode(bytes);
    for (_, tree) in documents(&text).flatten() {
        let _ = TestFile::read(&tree);
    }
    if let Some(policy) = compile(&text) {
        policy.lint(jiff::civil::Date::MAX, policy.facts(&CLUSTER));
        judge_text(include_str!("../../examples/router.yaml"), &policy);
    }
}

/// Valid inputs for a target to start from.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    if target == "costly" {
        return super::costly::recipes(0);
    }
    if target == "allocator" {
        let mut random = fastrand::Rng::with_seed(1);
        return (0..20).map(|_| (0..400).map(|_| random.u8(..)).collect()).collect();
    }
    text_seeds(target).into_iter().map(String::into_bytes).collect()
}

fn text_seeds(target: &str) -> Vec<String> {
    let examples = crate::rules::all().map(|rule| Page::of(rule.page).bad.to_owned());
    let selectors =
        ["a=b, example.com/c=", "a in (b,c),!d,e!=f,g>1", r#"[{"key":"a","operator":"Exists"}]"#, "1.5Gi", "80-90/UDP"];
    match target {
        "review" => examples.filter_map(|manifest| review_of(&manifest)).collect(),
        "manifest" => examples
            .chain([
                include_str!("../../examples/review.json").into(),
                "a: &a {b: !!str 1}\nc: {<<: *a}\nd: |\n  e\n".into(),
            ])
            .collect(),
        "device_selector" => super::devices::SELECTORS.map(String::from).into(),
        "policy" => [
            EVERYTHING_ON,
            crate::policy::DEFAULT_POLICY,
            include_str!("../../examples/policy.yaml"),
            include_str!("../../examples/company.yaml"),
        ]
        .map(String::from)
        .into(),
        _ => selectors.map(String::from).into(),
    }
}

fn review_of(manifest: &str) -> Option<String> {
    let (_, tree) = documents(manifest).flatten().next()?;
    let object = tree.to_json();
    let api_version = object["apiVersion"].as_str()?;
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let request = json!({
        "uid": "1",
        "kind": {"group": group, "version": version, "kind": object["kind"]},
        "operation": if object["kind"] == "Deployment" { "UPDATE" } else { "CREATE" },
        "object": object,
        "oldObject": object,
    });
    Some(json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPLICES: [&str; 22] = [
        "null",
        "{}",
        "[]",
        "-1",
        "9223372036854775807",
        "\"\"",
        "\n",
        ": ",
        "- ",
        "&a ",
        "*a",
        "<<: ",
        "---\n",
        "é",
        "\u{1b}",
        "\\u001b",
        "%",
        "\"",
        ",",
        "  ",
        "0",
        "yes",
    ];

    #[test]
    fn damaged_inputs_break_no_promise() {
        let mut rng = fastrand::Rng::with_seed(3);
        let targets = [
            ("review", review as fn(&[u8]), 1000),
            ("manifest", manifest, 1000),
            ("selectors", selectors, 1000),
            ("policy", policy, 1000),
            ("device_selector", super::super::devices::selector, 200),
            ("allocator", super::super::devices::allocator, 20),
        ];
        for (name, target, runs) in targets {
            let seeds = seeds(name);
            for _ in 0..runs {
                let mut input = rng.choice(&seeds).unwrap().clone();
                for _ in 0..rng.usize(0..3) {
                    let start = rng.usize(..=input.len());
                    let end = input.len().min(start + rng.usize(..8));
                    input.splice(start..end, rng.choice(SPLICES).unwrap().bytes());
                }
                target(&input);
            }
        }
    }
}
