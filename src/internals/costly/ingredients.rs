//! The ways in which a pod spec can be made large. Each adds `count` of something, and they are worst in combination.
//!
//! The names of labels, taints, ports and claims are those of the benchmark's cluster, so that lookups find matches.

use serde_json::{Value, json};

use crate::model::label::HOSTNAME;
use crate::model::{PREFERRED, REQUIRED};

/// A name, and what it does to a pod spec.
pub(super) type Ingredient = (&'static str, fn(&mut Value, usize));

pub(super) const INGREDIENTS: &[Ingredient] = &[
    ("wanted-values", |spec, count| require(spec, [term("k", "In", names(count))])),
    ("excluded-values", |spec, count| require(spec, [term("k", "NotIn", names(count))])),
    ("suspect-values", |spec, count| require(spec, [term("kubernetes.io/os", "In", names(count))])),
    ("host-terms", |spec, count| {
        require(spec, names(count).into_iter().map(|name| term(HOSTNAME, "NotIn", vec![name])))
    }),
    ("bounds", |spec, count| require(spec, (0..count).map(|bound| term(HOSTNAME, "Gt", vec![bound.to_string()])))),
    ("empty-terms", |spec, count| require(spec, (0..count).map(|_| json!({})))),
    ("one-large-clash", one_large_clash),
    ("live-preferences", |spec, count| prefer(spec, count, &term("k", "Exists", Vec::new()))),
    ("dead-preferences", |spec, count| prefer(spec, count, &term("k", "DoesNotExist", Vec::new()))),
    ("invalid-preferences", |spec, count| prefer(spec, count, &term("k", "In", vec!["?".into()]))),
    ("labels", |spec, count| spec["nodeSelector"] = names(count).into_iter().map(|key| (key, "v")).collect()),
    ("near-misses", |spec, count| {
        tolerate(spec, count, |at| json!({"key": format!("dedicated.example.com/tean-{at}")}))
    }),
    ("one-key", |spec, count| tolerate(spec, count, |at| json!({"key": TEAM_TAINT, "value": at.to_string()}))),
    ("blankets", |spec, count| tolerate(spec, count, |_| json!({"operator": "Exists"}))),
    ("anti-affinity", |spec, count| repeat_term(spec, "podAntiAffinity", count)),
    ("affinity", |spec, count| repeat_term(spec, "podAffinity", count)),
    ("spreads", spreads),
    ("ports", |spec, count| listen(spec, count, |at| json!({"containerPort": 1, "hostPort": 1 + at % 65_535}))),
    ("addresses", |spec, count| listen(spec, count, |at| json!({"hostPort": 9100, "hostIP": format!("::{at:x}")}))),
    ("containers", containers),
    ("pod-level-pages", |spec, count| {
        let limits: Value = (1..=count).map(|size| (format!("hugepages-{size}"), size)).collect();
        spec["resources"] = json!({"requests": {"cpu": 1}, "limits": limits});
    }),
    ("claims", claims),
    ("missing-claims", |spec, count| {
        mount(spec, count, |name| json!({"persistentVolumeClaim": {"claimName": format!("a-b-c-{name}-1")}}))
    }),
    ("ephemeral-volumes", |spec, count| mount(spec, count, |_| json!({"ephemeral": {}}))),
    ("own-spreads", own_spreads),
    ("unmatched-terms", unmatched_terms),
    ("long-node-name", |spec, count| spec["nodeName"] = json!("ip-10-".repeat(count.min(42)))),
    // No node suits the pod, but only the last filters say so.
    ("unknown-topology", |spec, _| {
        extend(&mut spec["affinity"]["podAffinity"][REQUIRED], [json!({"topologyKey": "x"})])
    }),
    ("environment", |spec, count| {
        spec["containers"][0]["env"] = json!([{"name": "A", "value": "<".repeat(16 * count)}])
    }),
];

const TEAM_TAINT: &str = "dedicated.example.com/team-1";

pub(super) fn names(count: usize) -> Vec<String> {
    // Out of order, so that sorting them costs something.
    (0..count).map(|at| format!("{:x}", at.wrapping_mul(7_919) % 1_000_003)).collect()
}

fn extend(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    let mut elements = list.as_array_mut().map(std::mem::take).unwrap_or_default();
    elements.extend(more);
    *list = elements.into();
}

fn term(key: &str, operator: &str, values: Vec<String>) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
}

fn require(spec: &mut Value, terms: impl IntoIterator<Item = Value>) {
    extend(&mut spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"], terms);
}

fn prefer(spec: &mut Value, count: usize, term: &Value) {
    extend(
        &mut spec["affinity"]["nodeAffinity"][PREFERRED],
        (0..count).map(|_| json!({"weight": 1, "preference": term})),
    );
}

/// One unsatisfiable term, whose smallest clash needs every one of its expressions.
fn one_large_clash(spec: &mut Value, count: usize) {
    let mut term = term("k", "In", names(count));
    let excluding = |name: String| json!({"key": "k", "operator": "NotIn", "values": [name]});
    extend(&mut term["matchExpressions"], names(count).into_iter().map(excluding));
    require(spec, [term]);
}

fn tolerate(spec: &mut Value, count: usize, toleration: impl Fn(usize) -> Value) {
    extend(&mut spec["tolerations"], (0..count).map(toleration));
}

/// Each term is about every pod of the cluster.
fn repeat_term(spec: &mut Value, field: &str, count: usize) {
    let term = json!({"labelSelector": {}, "namespaceSelector": {}, "topologyKey": HOSTNAME});
    extend(&mut spec["affinity"][field][REQUIRED], (0..count).map(|_| term.clone()));
}

fn spreads(spec: &mut Value, count: usize) {
    let selector = json!({"matchExpressions": [{"key": "k", "operator": "DoesNotExist"}]});
    let hard = "DoNotSchedule";
    let spread = |key| json!({"maxSkew": 1, "topologyKey": key, "whenUnsatisfiable": hard, "labelSelector": selector});
    extend(&mut spec["topologySpreadConstraints"], names(count).into_iter().map(spread));
}

fn listen(spec: &mut Value, count: usize, port: impl Fn(usize) -> Value) {
    extend(&mut spec["containers"][0]["ports"], (0..count).map(port));
}

fn containers(spec: &mut Value, count: usize) {
    let container = |name: String| json!({"resources": {"limits": {format!("a.b/{name}"): 1}}});
    extend(&mut spec["containers"], names(count).into_iter().map(container));
}

fn mount(spec: &mut Value, count: usize, source: impl Fn(&str) -> Value) {
    let volume = |name: String| {
        let mut volume = source(&name);
        volume["name"] = name.into();
        volume
    };
    extend(&mut spec["volumes"], names(count).into_iter().map(volume));
}

fn claims(spec: &mut Value, count: usize) {
    mount(spec, count, |_| json!({"persistentVolumeClaim": {"claimName": "data-db-0-0"}}));
}

/// Spread constraints that select the pod itself, so that each counts pods in every node's domain.
fn own_spreads(spec: &mut Value, count: usize) {
    let own = json!({"matchLabels": {"app": "costly"}});
    let spread =
        json!({"maxSkew": 1, "topologyKey": HOSTNAME, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": own});
    extend(&mut spec["topologySpreadConstraints"], (0..count).map(|_| spread.clone()));
}

/// Affinity terms that match nothing, so that each searches every pod and template of the cluster.
fn unmatched_terms(spec: &mut Value, count: usize) {
    let nothing = json!({"matchExpressions": [{"key": "k", "operator": "Exists"}]});
    let term = json!({"labelSelector": nothing, "namespaceSelector": {}, "topologyKey": HOSTNAME});
    for field in ["podAffinity", "podAntiAffinity"] {
        extend(&mut spec["affinity"][field][REQUIRED], (0..count.div_ceil(2)).map(|_| term.clone()));
    }
}
