//! What the API server refuses, or the scheduler cannot parse, in a pod's selectors, affinity and tolerations.

use super::label::{self, KEY_SYNTAX, VALUE_SYNTAX};
use super::{
    EFFECTS, Expression, LabelSelector, LabelTest, Labels, NO_EXECUTE, NodeTerm, PREFERRED, PodSpec, REQUIRED,
    Toleration,
};
use crate::syntax::FieldPath;
use crate::text::{nearest, quoted};

const NODE_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"];
const LABEL_OPERATORS: &[&str] = &["In", "NotIn", "Exists", "DoesNotExist"];

pub struct Fault {
    /// From the pod spec down.
    pub path: FieldPath,
    pub problem: String,
    pub fix: String,
}

/// A problem and its fix.
type Flaw = (String, String);

#[derive(Default)]
struct Faults(Vec<Fault>);

/// `is_accepted` says that an API server has taken the spec, so that features behind a gate are on.
pub fn faults(spec: &PodSpec, is_accepted: bool) -> Vec<Fault> {
    let mut faults = Faults::default();
    faults.labels(&spec.node_selector, &|| FieldPath::of("nodeSelector"));
    let node_affinity = || FieldPath::of("affinity.nodeAffinity");
    let terms = || node_affinity().field(REQUIRED).field("nodeSelectorTerms");
    if spec.required_terms().is_some_and(<[NodeTerm]>::is_empty) {
        let fix = "list at least one term under `nodeSelectorTerms`, or remove the affinity";
        faults.add(Some(("the required node affinity has no terms".into(), fix.into())), terms);
    }
    for (at, term) in spec.required_terms().unwrap_or_default().iter().enumerate() {
        faults.node_term(term, &|| terms().index(at));
    }
    for (at, preferred) in spec.affinity.node_affinity.preferred.iter().enumerate() {
        let path = || node_affinity().field(PREFERRED).index(at);
        faults.add(weight(preferred.weight), || path().field("weight"));
        faults.node_term(&preferred.preference, &|| path().field("preference"));
    }
    for (site, term) in spec.affinity.pod_terms() {
        let path = || site.path(FieldPath::default());
        faults.add(site.weight.and_then(weight), path);
        faults.add(topology_key(&term.topology_key), || path().field("topologyKey"));
        faults.selector(term.label_selector.as_ref(), &|| path().field("labelSelector"));
        faults.selector(term.namespace_selector.as_ref(), &|| path().field("namespaceSelector"));
    }
    for (at, spread) in spec.topology_spread_constraints.iter().enumerate() {
        faults.selector(spread.label_selector.as_ref(), &|| {
            FieldPath::of("topologySpreadConstraints").index(at).field("labelSelector")
        });
    }
    for (at, written) in spec.tolerations.iter().enumerate() {
        faults.add(toleration(written, is_accepted), || FieldPath::of("tolerations").index(at));
    }
    faults.0
}

impl Faults {
    fn add(&mut self, flaw: Option<Flaw>, path: impl Fn() -> FieldPath) {
        self.0.extend(flaw.map(|(problem, fix)| Fault { path: path(), problem, fix }));
    }

    fn labels(&mut self, labels: &Labels, path: &dyn Fn() -> FieldPath) {
        labels.iter().for_each(|(name, text)| self.add(key(name).or_else(|| value(text)), || path().entry(name)));
    }

    fn expressions(&mut self, expressions: &[Expression], operators: &[&str], path: &dyn Fn() -> FieldPath) {
        for (at, written) in expressions.iter().enumerate() {
            self.add(expression(written, operators), || path().field("matchExpressions").index(at));
        }
    }

    fn selector(&mut self, selector: Option<&LabelSelector>, path: &dyn Fn() -> FieldPath) {
        if let Some(selector) = selector {
            self.labels(&selector.match_labels, &|| path().field("matchLabels"));
            self.expressions(&selector.match_expressions, LABEL_OPERATORS, path);
        }
    }

    fn node_term(&mut self, term: &NodeTerm, path: &dyn Fn() -> FieldPath) {
        self.expressions(&term.match_expressions, NODE_OPERATORS, path);
        for (at, field) in term.match_fields.iter().enumerate() {
            let is_valid = field.is_valid_field() && field.values.iter().all(|name| label::is_dns_subdomain(name));
            let flaw = || {
                let problem = format!(
                    "`matchFields` cannot test {} with {} {:?}",
                    quoted(&field.key),
                    field.operator,
                    field.values
                );
                (problem, "it takes only `metadata.name`, with In or NotIn and one node name; labels go in `matchExpressions`".into())
            };
            self.add((!is_valid).then(flaw), || path().field("matchFields").index(at));
        }
    }
}

/// The fix for `key:value` or `key=value`, written where YAML wants `key: value`.
pub fn pair_hint(text: &str) -> Option<String> {
    let (key, value) = text.split_once([':', '=']).filter(|(key, _)| label::is_key(key))?;
    Some(format!("write `{key}: {}`, with a space after the colon", value.trim()))
}

fn key(key: &str) -> Option<Flaw> {
    (!label::is_key(key))
        .then(|| (format!("{} is not a label key", quoted(key)), pair_hint(key).unwrap_or(KEY_SYNTAX.into())))
}

fn value(value: &str) -> Option<Flaw> {
    (!label::is_value(value)).then(|| (format!("{} is not a label value", quoted(value)), VALUE_SYNTAX.into()))
}

fn topology_key(name: &str) -> Option<Flaw> {
    let missing = || {
        (
            "a pod affinity term has no `topologyKey`".into(),
            "name a node label, such as `kubernetes.io/hostname`".into(),
        )
    };
    if name.is_empty() { Some(missing()) } else { key(name) }
}

fn weight(weight: i64) -> Option<Flaw> {
    (!(1..=100).contains(&weight))
        .then(|| (format!("a preferred term has the weight {weight}"), "set `weight` to 1-100".into()))
}

fn one_of(what: &str, written: &str, valid: &[&str]) -> Option<Flaw> {
    let fix = || {
        format!(
            "did you mean `{}`? It must be one of {}",
            nearest(written, valid.iter().copied()).unwrap_or_default(),
            valid.join(", ")
        )
    };
    (!valid.contains(&written)).then(|| (format!("{} is not {what}", quoted(written)), fix()))
}

fn expression(expression: &Expression, operators: &[&str]) -> Option<Flaw> {
    let Expression { key: name, operator, values } = expression;
    let arity = || {
        let (needs, fix) = match (operator.as_str(), values.as_slice()) {
            ("In" | "NotIn", _) => {
                ("needs at least one value".into(), "list the values, or use Exists or DoesNotExist")
            }
            ("Gt" | "Lt", [bound]) => {
                (format!("needs an integer, not {}", quoted(bound)), "compare with a whole number, in quotes")
            }
            ("Gt" | "Lt", _) => ("needs exactly one value".into(), "give one whole number, in quotes"),
            _ => ("takes no values".to_owned(), "remove `values`, or use In or NotIn"),
        };
        (format!("`{operator}` on {} {needs}", quoted(name)), fix.into())
    };
    key(name)
        .or_else(|| one_of("an operator", operator, operators))
        .or_else(|| (expression.test() == LabelTest::Invalid).then(arity))
        .or_else(|| values.iter().find_map(|text| value(text)))
}

fn toleration(toleration: &Toleration, is_accepted: bool) -> Option<Flaw> {
    let Toleration { key: name, operator, value: text, effect, toleration_seconds } = toleration;
    let flaw =
        |problem: &str, fix: &str| Some((format!("the toleration {} {problem}", quoted(toleration)), fix.into()));
    let operators: &[&str] = if is_accepted { &["Equal", "Exists", "Gt", "Lt"] } else { &["Equal", "Exists"] };
    if let Some(unknown) =
        Some(operator).filter(|name| !name.is_empty()).and_then(|name| one_of("a toleration operator", name, operators))
    {
        return Some(unknown);
    }
    match (name.as_str(), operator.as_str()) {
        ("", operator) if operator != "Exists" => {
            flaw("has no key", "name the taint's key; only `operator: Exists` works without one")
        }
        (_, "Exists") if !text.is_empty() => {
            flaw("has a value, which `Exists` does not take", "remove `value`, or use `operator: Equal`")
        }
        _ if toleration_seconds.is_some() && effect != NO_EXECUTE => {
            flaw("has `tolerationSeconds`", "that needs `effect: NoExecute`")
        }
        _ => (Some(name).filter(|name| !name.is_empty()).and_then(|name| key(name)))
            .or_else(|| value(text).filter(|_| matches!(operator.as_str(), "" | "Equal")))
            .or_else(|| one_of("a taint effect", effect, &EFFECTS).filter(|_| !effect.is_empty())),
    }
}
