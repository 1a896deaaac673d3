//! Builds manifests from the YAML that a user would write, given in flow style. Objects are in the namespace `shop`.

use crate::model::{Kind, PREFERRED, REQUIRED};

/// The label of a control-plane node.
pub const MASTER: &str = "node-role.kubernetes.io/control-plane: ''";

// Fields of a pod spec.
pub const ON_MASTER: &str = "nodeSelector: {node-role.kubernetes.io/control-plane: ''}";
pub const GENERAL: &str = "nodeSelector: {pool: general}";
pub const BLANKET: &str = "tolerations: [{operator: Exists}]";
pub const UPLOADS: &str = "volumes: [{name: data, persistentVolumeClaim: {claimName: uploads}}]";

/// A RuntimeClass that selects nodes with `kata=true`.
pub const KATA_CLASS: &str = "{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: kata},
    scheduling: {nodeSelector: {kata: 'true'}}}";

fn object(kind: Kind, meta: &str, rest: &str) -> String {
    let api_version = kind.info().api_version;
    let name = kind.name();
    format!("---\n{{apiVersion: {api_version}, kind: {name}, metadata: {{{meta}}}, {rest}}}\n")
}

/// The Pod `app`.
pub fn pod(fields: &str) -> String {
    pod_with("name: app", fields)
}

/// A Pod with these fields in its metadata and its spec.
pub fn pod_with(meta: &str, fields: &str) -> String {
    object(Kind::Pod, meta, &format!("spec: {{{fields}}}"))
}

/// The workload `app`, with fields of its own spec and of its pods', which have the label `app=app`.
pub fn workload(kind: &str, fields: &str, pod: &str) -> String {
    let (kind, _) = Kind::stored().find(|(known, _)| known.name() == kind).unwrap();
    let template = format!("{{metadata: {{labels: {{app: app}}}}, spec: {{{pod}}}}}");
    object(kind, "name: app", &format!("spec: {{selector: {{}}, template: {template}, {fields}}}"))
}

/// The Namespace `shop` with these annotations.
pub fn namespace(annotations: &[(&str, &str)]) -> String {
    let annotations: Vec<String> = annotations.iter().map(|(key, value)| format!("{key}: {value}")).collect();
    object(Kind::Namespace, &format!("name: shop, annotations: {{{}}}", annotations.join(", ")), "")
}

/// A Node of unknown size.
pub fn node(name: &str, labels: &str, spec: &str) -> String {
    let meta = format!("name: {name}, labels: {{kubernetes.io/hostname: {name}, {labels}}}");
    object(Kind::Node, &meta, &format!("spec: {{{spec}}}"))
}

/// A budget over the pods of `workload`.
pub fn budget(name: &str, limit: &str) -> String {
    let spec = format!("spec: {{selector: {{matchLabels: {{app: app}}}}, {limit}}}");
    object(Kind::PodDisruptionBudget, &format!("name: {name}"), &spec)
}

/// The Eviction of a pod.
pub fn eviction(pod: &str) -> String {
    object(Kind::Eviction, &format!("name: {pod}"), "")
}

/// A Binding of the pod `app`.
pub fn binding(namespace: &str, node: &str) -> String {
    object(Kind::Binding, &format!("name: app, namespace: {namespace}"), &format!("target: {{name: {node}}}"))
}

/// A Scale of the StatefulSet `app`.
pub fn scale(replicas: u32) -> String {
    object(Kind::Scale, "name: app", &format!("spec: {{replicas: {replicas}}}"))
}

/// The `ownerReferences` of an object that a workload of `apps/v1` controls.
pub fn owned_by(kind: &str, name: &str) -> String {
    format!("ownerReferences: [{{apiVersion: apps/v1, kind: {kind}, name: {name}, controller: true}}]")
}

/// One container with these host ports.
pub fn ports(numbers: &[u16]) -> String {
    let ports: Vec<String> =
        numbers.iter().map(|port| format!("{{containerPort: {port}, hostPort: {port}}}")).collect();
    format!("containers: [{{name: app, ports: [{}]}}]", ports.join(", "))
}

/// One of `matchExpressions`, with one value.
pub fn expression(key: &str, operator: &str, value: &str) -> String {
    format!("{{key: {key}, operator: {operator}, values: ['{value}']}}")
}

/// A required node affinity, with each term given by its expressions.
pub fn terms(terms: &[&str]) -> String {
    let terms: Vec<String> = terms.iter().map(|term| format!("{{matchExpressions: [{term}]}}")).collect();
    raw_terms(&terms.join(", "))
}

/// A required node affinity, with its terms written out.
pub fn raw_terms(terms: &str) -> String {
    format!("affinity: {{nodeAffinity: {{{REQUIRED}: {{nodeSelectorTerms: [{terms}]}}}}}}")
}

/// A node affinity with one preferred term.
pub fn preferred(weight: u32, expressions: &str) -> String {
    let term = format!("{{weight: {weight}, preference: {{matchExpressions: [{expressions}]}}}}");
    format!("affinity: {{nodeAffinity: {{{PREFERRED}: [{term}]}}}}")
}

/// A pod anti-affinity with one required term.
pub fn anti_affinity(fields: &str) -> String {
    format!("affinity: {{podAntiAffinity: {{{REQUIRED}: [{{{fields}}}]}}}}")
}
