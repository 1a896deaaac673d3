//! The engine's own decisions, and the scenario builder that the rules' tests share.

use serde_json::{Value, json};

use super::*;
use crate::manifest::{Manifest, ManifestFile, ReadOptions};
use crate::model::Body;
use crate::placement::Cluster;
use crate::policy::Layers;

pub const CLUSTER: &str = include_str!("../../examples/cluster.yaml");
const CONTROLLER: &str = "system:serviceaccount:kube-system:replicaset-controller";

pub fn policy_of(spec: &str) -> Policy {
    let mut layers = Layers::new(vocabulary()).unwrap();
    layers.add("test.yaml", &format!("{{apiVersion: berth/v1, kind: Policy, spec: {{{spec}}}}}"), false).unwrap();
    layers.finish()
}

fn read(text: &str, policy: &Policy) -> Vec<Manifest> {
    let file = ManifestFile::from_text(
        "test.yaml".as_ref(),
        text.into(),
        &ReadOptions { namespace: "shop", custom: policy.workload_kinds() },
    );
    assert_eq!(file.errors, [], "{text}");
    file.manifests
}

pub fn cluster_of(text: &str) -> Cluster {
    let mut cluster = Cluster::default();
    read(text, &policy_of("")).into_iter().for_each(|manifest| cluster.apply(manifest.object));
    cluster
}

/// Fields are given in flow style.
pub fn pod(fields: &str) -> String {
    pod_with("name: app", fields)
}

pub fn pod_with(meta: &str, fields: &str) -> String {
    format!("---\n{{apiVersion: v1, kind: Pod, metadata: {{{meta}}}, spec: {{{fields}}}}}\n")
}

pub fn workload(kind: &str, fields: &str, pod: &str) -> String {
    let version = crate::model::STORED_KINDS.iter().find(|served| served.name == kind).unwrap().api_version;
    let template = format!("{{metadata: {{labels: {{app: app}}}}, spec: {{{pod}}}}}");
    format!(
        "---\n{{apiVersion: {version}, kind: {kind}, metadata: {{name: app}}, spec: {{selector: {{}}, template: {template}, {fields}}}}}\n"
    )
}

pub fn ports(numbers: &[u16]) -> String {
    let ports: Vec<String> =
        numbers.iter().map(|port| format!("{{containerPort: {port}, hostPort: {port}}}")).collect();
    format!("containers: [{{name: app, ports: [{}]}}]", ports.join(", "))
}

pub fn terms(terms: &[&str]) -> String {
    let terms: Vec<String> = terms.iter().map(|term| format!("{{matchExpressions: [{term}]}}")).collect();
    format!("affinity: {{nodeAffinity: {{{}: {{nodeSelectorTerms: [{}]}}}}}}", crate::model::REQUIRED, terms.join(", "))
}

#[derive(Clone, Default)]
pub struct Scenario {
    pub policy: String,
    pub cluster: String,
    pub old: Option<String>,
    pub user: String,
    pub is_admission: bool,
}

impl Scenario {
    pub fn in_cluster() -> Self {
        Self { cluster: CLUSTER.into(), ..Self::default() }
    }

    pub fn under(&self, policy: &str) -> Self {
        Self { policy: policy.into(), ..self.clone() }
    }

    pub fn with(&self, objects: &str) -> Self {
        Self { cluster: format!("{}\n---\n{objects}", self.cluster), ..self.clone() }
    }

    fn updating(&self, old: &str) -> Self {
        Self { old: Some(old.into()), ..self.clone() }
    }

    fn by(&self, user: &str) -> Self {
        Self { user: user.into(), ..self.clone() }
    }

    fn run<T>(&self, text: &str, work: impl FnOnce(&Request, &Policy, Facts) -> T) -> T {
        let (policy, cluster) = (policy_of(&self.policy), cluster_of(&self.cluster));
        let read = |text: &str| {
            let mut manifest = read(text, &policy).remove(0);
            if let Body::Scale { of, .. } = &mut manifest.object.body {
                *of = Kind::StatefulSet;
            }
            manifest
        };
        let (manifest, old) = (read(text), self.old.as_deref().map(|old| read(old).object));
        let user = User { username: self.user.as_str().into(), groups: Vec::new() };
        let channel = if self.is_admission { Channel::Admission } else { Channel::Files };
        let request = Request::new(&manifest.object, &user, jiff::civil::date(2027, 6, 30), channel);
        work(
            &Request { old: old.as_ref(), inspection: manifest.inspection.as_deref(), ..request },
            &policy,
            Facts::of(&cluster),
        )
    }

    pub fn findings(&self, text: &str) -> Vec<Finding> {
        self.run(text, judge).findings
    }

    /// `expected` is like "deny:rule-a warn:rule-b".
    #[track_caller]
    pub fn expect(&self, text: &str, expected: &str) -> &Self {
        let found: Vec<String> =
            self.findings(text).iter().map(|f| format!("{}:{}", f.action.name(), f.rule.id)).collect();
        assert_eq!(found.join(" "), expected, "{text}");
        self
    }

    /// The message and hint of the first finding hold `words`.
    #[track_caller]
    pub fn says(&self, text: &str, words: &str) -> &Self {
        let violation = self.findings(text).remove(0).violation;
        let said = format!("{} | {}", violation.message, violation.hint);
        assert!(said.contains(words), "{said}");
        self
    }

    /// The patched object, which a second pass must leave alone.
    #[track_caller]
    fn patched(&self, text: &str) -> Value {
        let mut object = crate::syntax::documents(text).next().unwrap().unwrap().1.to_json();
        json_patch::patch(&mut object, &self.run(text, mutate).patch).unwrap();
        assert_eq!(self.run(&object.to_string(), mutate).patch.0, []);
        object
    }
}

#[test]
fn only_what_is_new_is_denied() {
    let update = Scenario::default().updating(&workload("Deployment", "", &ports(&[22])));
    update.expect(&workload("Deployment", "replicas: 5", &ports(&[22])), "warn:host-port-forbidden");
    update
        .expect(&workload("Deployment", "", &ports(&[6443, 22])), "deny:host-port-forbidden warn:host-port-forbidden");
}

#[test]
fn reordering_or_easing_a_violation_is_not_new_but_making_it_work_is() {
    let (scenario, web) =
        (Scenario::in_cluster().under("rules: {no-matching-node: deny}"), |pod: &str| workload("Deployment", "", pod));
    let clash = |values: &str| {
        web(&format!("nodeSelector: {{d: a}}, {}", terms(&[&format!("{{key: d, operator: In, values: [{values}]}}")])))
    };
    let update = scenario.updating(&clash("b, c"));
    update.expect(&clash("c, b"), "warn:affinity-unsatisfiable").expect(&clash("c"), "warn:affinity-unsatisfiable");
    update.expect(&clash("c, e"), "deny:affinity-unsatisfiable");

    let sized = |selector: &str, cpu: u32| {
        web(&format!("nodeSelector: {{{selector}}}, containers: [{{resources: {{requests: {{cpu: {cpu}}}}}}}]"))
    };
    scenario
        .updating(&sized("d: a", 1))
        .expect(&sized("d: a", 2), "warn:no-matching-node")
        .expect(&sized("d: b", 1), "deny:no-matching-node");
    scenario
        .updating(&sized("", 60))
        .expect(&sized("", 50), "warn:no-matching-node")
        .expect(&sized("", 70), "deny:no-matching-node");

    let master = "nodeSelector: {node-role.kubernetes.io/control-plane: ''}";
    let tolerating =
        web(&format!("{master}, tolerations: [{{key: node-role.kubernetes.io/control-plane, operator: Exists}}]"));
    for facts in [Scenario::in_cluster(), Scenario::default()] {
        facts.updating(&web(master)).expect(&tolerating, "deny:control-plane-requested");
        facts.updating(&tolerating).expect(&tolerating, "warn:control-plane-requested");
    }
}

#[test]
fn scaling_down_passes_and_scaling_further_up_does_not() {
    let stateful =
        workload("StatefulSet", "replicas: 5", &format!("nodeSelector: {{pool: general}}, {}", ports(&[22, 80])));
    let scale = |replicas: u32| {
        format!("{{apiVersion: autoscaling/v1, kind: Scale, metadata: {{name: app}}, spec: {{replicas: {replicas}}}}}")
    };
    let from_five =
        Scenario::in_cluster().with(&stateful).under("rules: {host-port-capacity: deny}").updating(&scale(5));
    from_five
        .expect(&scale(2), "")
        .expect(&scale(4), "warn:host-port-capacity")
        .expect(&scale(6), "deny:host-port-capacity");
}

#[test]
fn only_a_trusted_controller_inherits_the_verdict() {
    let owned = |owner: &str| {
        pod_with(&format!("name: p, ownerReferences: [{{{owner}, name: x, controller: true}}]"), &ports(&[22]))
    };
    let (judged, foreign) =
        (owned("apiVersion: apps/v1, kind: ReplicaSet"), owned("apiVersion: example.com/v1, kind: ReplicaSet"));
    let controller = Scenario::default().by(CONTROLLER);
    controller.expect(&judged, "audit:host-port-forbidden").expect(&foreign, "deny:host-port-forbidden");
    controller.expect(&pod(&ports(&[22])), "deny:host-port-forbidden");
    Scenario::default().by("tenant").expect(&judged, "deny:host-port-forbidden");
}

#[test]
fn a_mirror_pod_is_one_only_from_its_own_node() {
    let mirror = pod_with(
        "name: p, annotations: {kubernetes.io/config.mirror: x}",
        &format!("nodeName: n1, {}", ports(&[6443])),
    );
    Scenario::default().by("system:node:n1").expect(&mirror, "");
    Scenario::default().by("system:node:n2").expect(&mirror, "warn:node-name-set deny:host-port-forbidden");
}

#[test]
fn kube_system_keeps_the_rules_about_mistakes() {
    let fields = format!("nodeSelector: {{kubernetes.io/os: Linux}}, nodeName: n1, {}", ports(&[22]));
    Scenario::default().expect(&pod_with("name: p, namespace: kube-system", &fields), "warn:label-value-suspect");
}

#[test]
fn the_last_matching_override_wins_until_its_day_is_over() {
    let with = |second: &str| {
        let lift = "{reason: r, match: {namespaces: ['sh*']}, rules: {host-port-forbidden: warn}}";
        Scenario::default()
            .under(&format!("overrides: [{lift}, {{reason: r, rules: {{host-port-forbidden: ignore}}, {second}}}]"))
    };
    let ssh = workload("Deployment", "", &ports(&[22]));
    for applies in [
        "match: {}, expires: 2027-06-30",
        "match: {kinds: [Deployment], labelSelector: app=app}",
        "match: {users: ['ci:*']}",
    ] {
        with(applies).by("ci:bot").expect(&ssh, "");
    }
    for misses in [
        "match: {}, expires: 2027-06-29",
        "match: {kinds: [Deployment], names: [other]}",
        "match: {groups: ['*']}",
        "match: {namespaceSelector: '!tier'}",
    ] {
        with(misses).expect(&ssh, "warn:host-port-forbidden");
    }
}

#[test]
fn an_explicit_setting_replaces_the_default_for_daemonsets() {
    let daemon = workload("DaemonSet", "", "tolerations: [{operator: Exists}]");
    Scenario::default().expect(&daemon, "audit:control-plane-tolerated");
    Scenario::default().under("rules: {control-plane-tolerated: warn}").expect(&daemon, "warn:control-plane-tolerated");
}

#[test]
fn a_follow_on_is_dropped_unless_only_it_would_deny() {
    let both = pod("nodeSelector: {node-role.kubernetes.io/control-plane: ''}, tolerations: [{operator: Exists}]");
    let under = |rules: &str| Scenario::in_cluster().under(&format!("rules: {{{rules}}}"));
    under("").expect(&both, "deny:control-plane-requested");
    under("control-plane-requested: ignore").expect(&both, "");
    under("control-plane-requested: warn, control-plane-tolerated: deny")
        .expect(&both, "warn:control-plane-requested deny:control-plane-tolerated");
    let broken = pod(&format!("nodeSelector: {{a: b}}, {}", terms(&["{key: a, operator: DoesNotExist}"])));
    under("no-matching-node: deny").expect(&broken, "deny:affinity-unsatisfiable");
    under("affinity-unsatisfiable: ignore").expect(&broken, "warn:no-matching-node");
}

#[test]
fn the_override_in_a_hint_allows_exactly_that() {
    let strict = "hostPorts: {allow: [8080]}, rules: {control-plane-tolerated: deny}";
    let on_master = "nodeSelector: {node-role.kubernetes.io/control-plane: ''}, tolerations: [{operator: Exists}]";
    for (fields, left) in [(ports(&[10249]), ""), (on_master.into(), "audit:control-plane-requested")] {
        let hint = Scenario::default().under(strict).findings(&pod(&fields)).remove(0).violation.hint;
        let allowed =
            Scenario::default().under(&format!("{strict}, overrides: [{}]", hint.split_once("overrides: ").unwrap().1));
        allowed.expect(&pod(&fields), left).expect(&pod(&ports(&[10250])), "deny:host-port-forbidden");
        assert_eq!(allowed.findings(&pod_with("name: other", &fields))[0].action, Action::Deny);
    }
}

#[test]
fn an_unknown_namespace_is_not_an_unannotated_one() {
    let (scenario, edge) =
        (Scenario::default().under("defaultNodeSelector: pool=general"), pod("nodeSelector: {pool: edge}"));
    assert!(
        scenario
            .run(&edge, judge)
            .skipped
            .iter()
            .any(|skipped| skipped == ("selector-conflict", "the namespace is not known"))
    );
    scenario.expect(&edge, "").with(CLUSTER).expect(&edge, "deny:selector-conflict");
}

const ALL_MUTATIONS: &str = "defaultNodeSelector: pool=general, \
    mutations: {avoid-control-plane: true, remove-empty-selector: true, rewrite-deprecated-labels: true}";

#[test]
fn every_patch_applies_and_a_second_pass_changes_nothing() {
    let namespace = r#"{apiVersion: v1, kind: Namespace, metadata: {name: shop, annotations: {scheduler.alpha.kubernetes.io/defaultTolerations: '[{"KEY": "k", "operator": "Exists"}]'}}}"#;
    let scenario = Scenario::in_cluster().with(namespace).under(ALL_MUTATIONS);
    let beta = "{key: beta.kubernetes.io/os, operator: Exists}";
    for fields in [
        "containers: []".into(),
        "nodeSelector: null, tolerations: null, affinity: null".into(),
        "nodeSelector: {}, tolerations: [], affinity: {nodeAffinity: {}}".into(),
        "nodeSelector: {beta.kubernetes.io/os: linux}, tolerations: [{key: other}], affinity: {podAffinity: {}}".into(),
        terms(&[beta, "{key: disk, operator: Exists}"]),
    ] {
        let spec = scenario.patched(&pod(&fields))["spec"].take();
        assert_eq!(spec["nodeSelector"]["pool"], "general");
        assert_eq!(spec["tolerations"].as_array().unwrap().last().unwrap(), &json!({"key": "k", "operator": "Exists"}));
        assert!(!spec.to_string().contains("beta.kubernetes.io"), "{spec}");
        for term in spec["affinity"]["nodeAffinity"][crate::model::REQUIRED]["nodeSelectorTerms"].as_array().unwrap() {
            assert!(
                term.to_string()
                    .contains(r#"{"key":"node-role.kubernetes.io/control-plane","operator":"DoesNotExist"}"#)
            );
        }
    }
    let empty =
        "{apiVersion: v1, kind: Namespace, metadata: {name: x, annotations: {openshift.io/node-selector: , keep: me}}}";
    assert_eq!(scenario.expect(empty, "").patched(empty)["metadata"]["annotations"], json!({"keep": "me"}));
}

#[test]
fn mutations_leave_alone_what_they_must() {
    let scenario = Scenario::in_cluster()
        .with("{apiVersion: v1, kind: Namespace, metadata: {name: kube-system}}")
        .under(ALL_MUTATIONS);
    let is_patched = |scenario: &Scenario, text: &str| !scenario.run(text, mutate).patch.is_empty();
    assert!(is_patched(&scenario, &pod("")));
    assert!(!is_patched(&scenario.updating(&pod("")), &pod("")));
    assert!(!is_patched(&scenario, &pod_with("name: p, namespace: kube-system", "")));
    assert!(!is_patched(&scenario, &workload("Deployment", "", "")));
    assert!(!is_patched(
        &scenario.by("system:node:a"),
        &pod_with("name: p, annotations: {kubernetes.io/config.mirror: x}", "nodeName: a")
    ));
    let trial = scenario.under(&format!("{ALL_MUTATIONS}, maxAction: warn"));
    assert!(!is_patched(trial.expect(&pod(&ports(&[22])), "warn:host-port-forbidden"), &pod("")));
    assert_eq!(scenario.patched(&pod("nodeSelector: {pool: edge}"))["spec"]["nodeSelector"], json!({"pool": "edge"}));
    assert_eq!(
        scenario.patched(&pod(&terms(&[""])))["spec"]["affinity"].to_string().matches("DoesNotExist").count(),
        0
    );
}

#[test]
fn an_override_for_a_deployment_reaches_the_mutation_of_its_pods() {
    let owner = |kind: &str, name: &str| {
        format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]")
    };
    let set = format!(
        "{{apiVersion: apps/v1, kind: ReplicaSet, metadata: {{name: app-1, {}}}, spec: {{selector: {{}}}}}}",
        owner("Deployment", "app")
    );
    let lift = "overrides: [{reason: r, match: {kinds: [Deployment]}, rules: {control-plane-requested: ignore}}]";
    let scenario = Scenario::in_cluster()
        .with(&set)
        .with(&workload("Deployment", "", ""))
        .under(&format!("{ALL_MUTATIONS}, {lift}"));
    let owned = pod_with(&format!("name: p, {}", owner("ReplicaSet", "app-1")), "");
    assert_eq!(scenario.by(CONTROLLER).run(&owned, mutate).ids, ["namespace-selector"]);
    assert_eq!(scenario.by("tenant").run(&owned, mutate).ids, ["namespace-selector", "avoid-control-plane"]);
}
