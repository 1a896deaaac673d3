//! Each function takes any bytes, and panics only if the product does or breaks a promise.

use std::sync::LazyLock;

use jiff::Timestamp;

use super::{cluster_of, manifests};
use crate::analysis::RunContext;
use crate::analysis::explain::explain;
use crate::engine::{Request, judge, mutate, vocabulary};
use crate::manifest::Locator;
use crate::model::{Annotations, LabelSelector, Namespace, Quantity, User, parse_selector};
use crate::placement::{Cluster, Facts};
use crate::policy::testing::TestFile;
use crate::policy::{Action, Layers, Policy, PortRange};
use crate::report::{Row, text};
use crate::rules::{Channel, RULES};
use crate::server::review::read_review;
use crate::syntax::{decode, documents, to_yaml};
use crate::text::is_disruptive;

const EVERYTHING_ON: &str = "
apiVersion: berth/v1
kind: Policy
spec:
  defaultNodeSelector: kubernetes.io/os=linux
  nodePools: [{name: burst, labels: {pool: [burst, spot]}, taints: [dedicated=burst], maxNodes: 2}]
  workloadKinds: [{group: example.com, kind: Fleet, podTemplates: ['spec.ships[].template']}]
  mutations: {remove-empty-selector: true, avoid-control-plane: true, rewrite-deprecated-labels: true}
";
const EXAMPLE_CLUSTER: &str = include_str!("../../examples/cluster.yaml");

static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| cluster_of(EXAMPLE_CLUSTER));
static POLICY: LazyLock<Option<Policy>> = LazyLock::new(|| compile(EVERYTHING_ON));

fn compile(text: &str) -> Option<Policy> {
    let mut layers = Layers::new(vocabulary()).ok()?;
    layers.add("policy.yaml", text, false).ok()?;
    Some(layers.finish())
}

pub fn review(bytes: &[u8]) {
    assert!(POLICY.is_some());
    let Some((policy, review)) =
        POLICY.as_ref().and_then(|policy| Some((policy, read_review(bytes, policy.workload_kinds()).ok()?)))
    else {
        return;
    };
    if let Some(object) = &review.object {
        let context = RunContext::new(policy, &review.user, Timestamp::UNIX_EPOCH);
        let request = Request { old: review.old.as_ref(), ..context.request(object, Channel::Admission) };
        judge(&request, policy, Facts::of(&CLUSTER));
        mutate(&request, policy, Facts::of(&CLUSTER));
    }
}

pub fn manifest(bytes: &[u8]) {
    POLICY.iter().for_each(|policy| judge_text(&decode(bytes), policy));
    for (_, tree) in documents(&decode(bytes)).flatten() {
        let written = to_yaml(&tree.to_json()).unwrap_or_default();
        let again = documents(&written).flatten().next().map(|(_, tree)| tree.to_json());
        // Only objects are ever written.
        assert!(tree.as_map().is_none() || again == Some(tree.to_json()), "{written:?} does not read back");
    }
}

fn judge_text(text: &str, policy: &Policy) {
    let (file, user, facts) = (manifests(text, policy), User::default(), Facts::of(&CLUSTER));
    let (context, mut locator) = (RunContext::new(policy, &user, Timestamp::UNIX_EPOCH), Locator::new(&file));
    for manifest in &file.manifests {
        let request =
            Request { inspection: manifest.inspection.as_deref(), ..context.request(&manifest.object, Channel::Files) };
        mutate(&request, policy, facts);
        explain(&manifest.object, false, true, context, facts);
        for finding in judge(&request, policy, facts).findings {
            let location = locator.locate(manifest, &finding.violation.places);
            assert!(location.is_some(), "a finding in a file has no line");
            let shown = text::render(&Row::new(finding, manifest.object.reference(), location), false);
            assert!(!shown.chars().any(|c| c != '\n' && is_disruptive(c)), "{shown:?} could drive a terminal");
        }
    }
}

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
        assert_eq!(Quantity::parse(&amount.to_string()), Some(amount));
    }
    if let Some(range) = PortRange::parse(&text) {
        assert_eq!(PortRange::parse(&range.to_string()), Some(range));
    }
}

pub fn policy(bytes: &[u8]) {
    let text = decode(bytes);
    documents(&text).flatten().for_each(|(_, tree)| drop(TestFile::read(&tree, &vocabulary())));
    if let Some(policy) = compile(&text) {
        policy.lint(jiff::civil::Date::MAX, |_| Action::Deny);
        judge_text(include_str!("../../examples/router.yaml"), &policy);
    }
}

/// Valid inputs for a target to start from.
pub fn seeds(target: &str) -> Vec<String> {
    let examples = RULES.iter().map(|rule| rule.examples.bad.manifest());
    let wrapped = |manifest: String| {
        let object = documents(&manifest).flatten().next()?.1.to_json();
        let (group, version) = object["apiVersion"].as_str().map(|text| text.split_once('/').unwrap_or(("", text)))?;
        let kind = serde_json::json!({"group": group, "version": version, "kind": object["kind"]});
        let operation = if object["kind"] == "Deployment" { "UPDATE" } else { "CREATE" };
        let request = serde_json::json!({"uid": "1", "kind": kind, "operation": operation, "object": object, "oldObject": object});
        Some(
            serde_json::json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request})
                .to_string(),
        )
    };
    let selectors =
        ["a=b, example.com/c=", "a in (b,c),!d,e!=f,g>1", r#"[{"key":"a","operator":"Exists"}]"#, "1.5Gi", "80-90/UDP"];
    match target {
        "review" => examples.filter_map(wrapped).collect(),
        "manifest" => examples
            .chain([
                include_str!("../../examples/review.json").into(),
                "a: &a {b: !!str 1}\nc: {<<: *a}\nd: |\n  e\n".into(),
            ])
            .collect(),
        "policy" => [EVERYTHING_ON, crate::policy::DEFAULT_POLICY, include_str!("../../examples/policy.yaml")]
            .map(String::from)
            .into(),
        _ => selectors.map(String::from).into(),
    }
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
        let targets =
            [("review", review as fn(&[u8])), ("manifest", manifest), ("selectors", selectors), ("policy", policy)];
        for (name, target) in targets {
            let seeds = seeds(name);
            for _ in 0..1000 {
                let mut input = rng.choice(&seeds).unwrap().clone().into_bytes();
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
