//! Takes a manifest through the real reader and the engine.

use std::panic::Location;
use std::path::Path;

use serde_json::Value;

use crate::admission::Provenance;
use crate::analysis::audit::audit;
use crate::check::{EXAMPLE_CLUSTER, Place, Violation};
use crate::engine::{Finding, Request, RunContext, Verdict, judge, mutate, vocabulary};
use crate::facts::{Facts, Rights};
use crate::index::Cluster;
use crate::load::{SnapshotFormat, write_snapshot};
use crate::manifest::{Manifest, ManifestFile, ReadOptions};
use crate::model::{Body, Kind, Object, ParseIssues, TypeMeta, UnusedValue, User};
use crate::policy::{Layers, Policy};
use crate::run::Run;
use crate::syntax::{FieldPath, Step, documents};

/// Snapshots are wrapped at this, so that they fit into a source file.
const WIDTH: usize = 100;
/// 2027-06-30, at noon.
const NOW: jiff::Timestamp = jiff::Timestamp::constant(1_814_356_800, 0);

/// All that a manifest is judged with.
#[derive(Clone, Default)]
pub struct Scenario {
    policy: String,
    cluster: String,
    siblings: String,
    old: Option<String>,
    user: String,
    is_review: bool,
    /// Whether the requester may list nodes and pods, and patch nodes.
    rights: Option<(bool, bool)>,
    deleted_pods: Vec<String>,
    pins: Option<Vec<(String, String)>>,
}

/// A file by itself, under the default policy.
pub fn alone() -> Scenario {
    Scenario::default()
}

/// A file, against `examples/cluster.yaml`.
pub fn in_cluster() -> Scenario {
    alone().with(EXAMPLE_CLUSTER)
}

/// The default policy, with a layer that has these fields in its `spec`.
pub fn policy_of(spec: &str) -> Policy {
    let mut layers = Layers::new(vocabulary()).unwrap();
    layers.add("test.yaml", &format!("{{apiVersion: berth/v1, kind: Policy, spec: {{{spec}}}}}"), false).unwrap();
    layers.finish().unwrap()
}

/// The index of these objects.
pub fn cluster_with(objects: &str) -> Cluster {
    let mut cluster = Cluster::default();
    for manifest in read(objects, &policy_of("")).manifests {
        cluster.coverage.infer(manifest.object.kind());
        cluster.apply(manifest.object);
    }
    cluster
}

/// Calls `simulate` on the index of these objects, which it must leave as it was.
pub fn leaves_as_it_was<T>(objects: &str, policy: &str, simulate: impl FnOnce(&mut Cluster, RunContext<'_>) -> T) -> T {
    let snapshot = |cluster: &Cluster| {
        let mut bytes = Vec::new();
        write_snapshot(cluster, SnapshotFormat::Json, &mut bytes).unwrap();
        String::from_utf8(bytes).unwrap()
    };
    let mut cluster = cluster_with(objects);
    let before = snapshot(&cluster);
    let (policy, user) = (policy_of(policy), User::default());
    let context = RunContext::new(&policy, &user, NOW);
    let result = simulate(&mut cluster, context);
    assert_eq!(snapshot(&cluster), before);
    result
}

fn read(text: &str, policy: &Policy) -> ManifestFile {
    let options = ReadOptions { namespace: "shop", custom: policy.workload_kinds() };
    let mut file = ManifestFile::from_text("test.yaml".as_ref(), text.into(), &options);
    assert_eq!(file.errors, [], "{text}");
    for manifest in &mut file.manifests {
        // Only a review says what a Scale is of.
        if let Body::Scale { of, .. } = &mut manifest.object.body {
            *of = Kind::StatefulSet;
        }
    }
    file
}

impl Scenario {
    /// Replaces the policy by one with these fields in its `spec`.
    pub fn under(&self, policy: &str) -> Self {
        Self { policy: policy.into(), ..self.clone() }
    }

    /// Adds objects to the cluster, or replaces their namesakes.
    pub fn with(&self, objects: &str) -> Self {
        Self { cluster: format!("{}\n---\n{objects}", self.cluster), ..self.clone() }
    }

    /// Other manifests of the same run.
    pub fn beside(&self, manifests: &str) -> Self {
        Self { siblings: manifests.into(), ..self.clone() }
    }

    /// Makes the request an update of this object.
    pub fn updating(&self, old: &str) -> Self {
        Self { old: Some(old.into()), ..self.clone() }
    }

    /// Names the requester.
    pub fn by(&self, user: &str) -> Self {
        Self { user: user.into(), ..self.clone() }
    }

    /// Makes the request come from an API server.
    pub fn at_webhook(&self) -> Self {
        Self { is_review: true, ..self.clone() }
    }

    /// Makes it a review for someone who may not list nodes.
    pub fn for_tenant(&self) -> Self {
        Self { rights: Some((false, false)), ..self.at_webhook() }
    }

    /// Makes it a review for someone who may patch nodes.
    pub fn for_administrator(&self) -> Self {
        Self { rights: Some((true, true)), ..self.at_webhook() }
    }

    /// One of the cluster's pods was deleted a moment ago.
    pub fn after_deleting(&self, pod: &str) -> Self {
        Self { deleted_pods: [self.deleted_pods.as_slice(), &[pod.into()]].concat(), ..self.clone() }
    }

    /// Makes it a review at a webhook whose record has these volumes and nodes.
    pub fn with_pins(&self, pins: &[(&str, &str)]) -> Self {
        let pins = pins.iter().map(|(volume, node)| ((*volume).into(), (*node).into())).collect();
        Self { pins: Some(pins), ..self.at_webhook() }
    }

    /// Calls `work` with the request for a manifest, and its facts.
    pub fn run<T>(&self, manifest: &str, work: impl FnOnce(&Request<'_>, Facts<'_>) -> T) -> T {
        let policy = policy_of(&self.policy);
        let mut cluster = cluster_with(&self.cluster);
        for pod in &self.deleted_pods {
            cluster.note_deletion(&TypeMeta::of(Kind::Pod), "shop", pod);
        }
        let record = |pins: &Vec<(String, String)>| pins.iter().map(|(key, node)| (key.into(), node.into())).collect();
        cluster.pins = self.pins.as_ref().map(record);
        let user = User { username: self.user.as_str().into(), groups: Vec::new() };
        let context = RunContext::new(&policy, &user, NOW);
        let files = [read(manifest, &policy), read(&self.siblings, &policy)];
        let manifest = &files[0].manifests[0];
        let old = self.old.as_ref().map(|old| read(old, &policy).manifests.remove(0).object);
        let request =
            Request { context, object: manifest.judged(), old: old.as_ref(), provenance: manifest.provenance() };
        if self.is_review {
            let rights =
                self.rights.map(|(may_list, may_patch)| Rights::new(may_list, may_patch).and_list_pods(may_list));
            let mut facts = context.facts(&cluster);
            facts.reader = rights.as_ref().map_or(facts.reader, Rights::reader);
            return work(&Request { provenance: Provenance::REVIEW, ..request }, facts);
        }
        let run = Run::new(context, &cluster, &files, false);
        work(&request, run.indexed().facts(&files[0]))
    }

    /// The findings of a manifest.
    pub fn findings(&self, manifest: &str) -> Vec<Finding> {
        self.run(manifest, judge).findings
    }

    /// Like "deny:rule-a warn:rule-b".
    ///
    /// In the tests of a rule, "" means that the rule ran and was silent. If it had to skip a check, the text says
    /// what it lacked, like "skipped:Nodes".
    #[track_caller]
    pub fn verdicts(&self, manifest: &str) -> String {
        let Verdict { findings, skipped, .. } = self.run(manifest, judge);
        let mut verdicts: Vec<String> = findings.iter().map(verdict).collect();
        let file = Path::new(Location::caller().file());
        let rule = file.file_stem().unwrap().to_str().unwrap().replace('_', "-");
        if findings.is_empty() {
            verdicts.extend(skipped.of(&rule).iter().map(|missing| format!("skipped:{missing:?}")));
        }
        verdicts.join(" ")
    }

    /// Fails unless there is exactly one finding.
    #[track_caller]
    pub fn only_finding(&self, manifest: &str) -> OnlyFinding {
        let findings = self.findings(manifest);
        let [finding] = findings.as_slice() else { panic!("expected one finding:\n{}", self.report(manifest)) };
        let Violation { message, hint, places, notes, .. } = &finding.violation;
        let words = format!("{message} | {hint}{} | {}", finding.override_hint(), notes.join(" | "));
        OnlyFinding { verdict: verdict(finding), field: field(&places[0].path), words }
    }

    /// Each finding with its action, message, places and hint, for a snapshot. Fails if there is none.
    #[track_caller]
    pub fn report(&self, manifest: &str) -> String {
        let findings = self.findings(manifest);
        assert!(!findings.is_empty(), "expected a finding for {manifest}");
        describe(&findings)
    }

    /// Like `report`, for a value that a chart has no use for.
    pub fn values_report(&self, unused: UnusedValue) -> String {
        let (document, tree) = documents("a: b").next().unwrap().unwrap();
        let issues = ParseIssues::of_values(&tree, vec![unused]);
        let values = Manifest::of_values(Object::named(Kind::Custom, "shop", "chart"), document, issues);
        let policy = policy_of(&self.policy);
        let user = User::default();
        let context = RunContext::new(&policy, &user, NOW);
        let request = context.request(&values.object, values.provenance());
        describe(&judge(&request, context.facts(&cluster_with(&self.cluster))).findings)
    }

    /// Like `report`, for what an audit of the cluster finds in the objects of this name. It may be empty.
    pub fn audit_report(&self, name: &str) -> String {
        describe(&self.audit_findings(name))
    }

    /// What an audit of the cluster finds in the objects of this name.
    pub fn audit_findings(&self, name: &str) -> Vec<Finding> {
        let policy = policy_of(&self.policy);
        let user = User::default();
        let context = RunContext::new(&policy, &user, NOW);
        let objects = audit(&cluster_with(&self.cluster), None, context).objects.into_iter();
        objects.filter(|((_, object), _)| object.name == name).flat_map(|(_, findings)| findings).collect()
    }

    /// The verdicts on what the mutating webhook leaves of a manifest.
    #[track_caller]
    pub fn admitted(&self, manifest: &str) -> String {
        self.verdicts(&self.patched(manifest).to_string())
    }

    /// The object after the mutating webhook, which a second pass must leave alone.
    #[track_caller]
    pub fn patched(&self, manifest: &str) -> Value {
        let (_, tree) = documents(manifest).next().unwrap().unwrap();
        let mut object = tree.to_json();
        json_patch::patch(&mut object, &self.run(manifest, mutate).patch).unwrap();
        assert_eq!(self.run(&object.to_string(), mutate).patch.0, []);
        object
    }
}

/// The one finding of a manifest.
pub struct OnlyFinding {
    /// Like "deny:rule-a".
    pub verdict: String,
    /// Like `spec.nodeSelector[disk]`.
    pub field: String,
    words: String,
}

impl OnlyFinding {
    /// Its message, its hint or a note holds these words.
    #[track_caller]
    pub fn assert_says(&self, words: &str) {
        assert!(self.words.contains(words), "{}", self.words);
    }
}

fn describe(findings: &[Finding]) -> String {
    let mut lines = Vec::new();
    for finding in findings {
        let Violation { message, hint, places, notes, .. } = &finding.violation;
        lines.push(format!("{}[{}]: {message}", finding.action.name(), finding.rule.id));
        for Place { path, label, .. } in places {
            lines.push(format!("at {} {label}", field(path)));
        }
        lines.extend(notes.iter().map(|note| format!("note: {note}")));
        lines.push(format!("help: {hint}{}", finding.override_hint()));
    }
    lines.iter().map(|line| wrapped(line)).collect::<Vec<_>>().join("\n")
}

fn verdict(finding: &Finding) -> String {
    format!("{}:{}", finding.action.name(), finding.rule.id)
}

/// Unlike in a report, the key that a user chose is shown, and the longest field names are cut.
fn field(path: &FieldPath) -> String {
    let mut field = path.to_string().replace("DuringSchedulingIgnoredDuringExecution", "…");
    if let Some(Step::Entry(key)) = path.steps().last() {
        field += &format!("[{key}]");
    }
    field
}

fn wrapped(text: &str) -> String {
    let mut lines = vec![String::new()];
    for word in text.split_whitespace() {
        let line = lines.last_mut().unwrap();
        if line.is_empty() {
            *line += word;
        } else if line.len() + word.len() < WIDTH {
            *line += &format!(" {word}");
        } else {
            lines.push(format!("    {word}"));
        }
    }
    lines.join("\n")
}
