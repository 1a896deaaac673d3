//! Reads an object whose kind is known, from JSON text or from a tree.

use serde::de::{DeserializeOwned, DeserializeSeed, Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{
    Body, Budget, Kind, Meta, Namespace, Node, NodeSpec, NodeStatus, Object, Pod, RuntimeClass, RuntimeOverhead,
    RuntimeScheduling, Template, TypeMeta, Workload, WorkloadKind, api_group, label, null_as_empty,
};
use crate::syntax::{self, FieldPath, Mismatch, Position, SyntaxError, Value, parse_json, read_lenient};
use crate::text::Str;

/// The usual shape of an object. What a kind does not need is `IgnoredAny`.
#[derive(Default, Deserialize)]
#[serde(
    default,
    expecting = "an object",
    bound = "Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default"
)]
struct Standard<Spec, Status = IgnoredAny> {
    #[serde(deserialize_with = "null_as_empty")]
    metadata: Meta,
    #[serde(deserialize_with = "null_as_empty")]
    spec: Spec,
    #[serde(deserialize_with = "null_as_empty")]
    status: Status,
}

mod wire {
    use super::{Meta, RuntimeOverhead, RuntimeScheduling, Str, Template};

    records! {
        /// The kinds that keep their fields at the top, or need only a few.
        pub struct Flat {
            pub metadata: Meta,
            pub template: Option<Template>,
            pub scheduling: RuntimeScheduling,
            pub overhead: RuntimeOverhead,
            pub target: Target,
            pub delete_options: DeleteOptions,
        }

        pub struct Target {
            pub kind: Str,
            pub name: Str,
        }

        pub struct DeleteOptions {
            pub dry_run: Vec<Str>,
        }

        pub struct Scaling {
            pub replicas: i64,
            pub min_replicas: Option<i64>,
            pub scale_target_ref: Target,
        }
    }
}

/// Somewhere that an object can be read from, once.
trait Source {
    type Error;

    fn read<T: DeserializeOwned>(self) -> Result<T, Self::Error>;
}

struct Stream<'de, D>(D, std::marker::PhantomData<&'de ()>);

impl<'de, D: Deserializer<'de>> Source for Stream<'de, D> {
    type Error = D::Error;

    fn read<T: DeserializeOwned>(self) -> Result<T, D::Error> {
        T::deserialize(self.0)
    }
}

impl Source for (&syntax::Tree, &mut Vec<Mismatch>) {
    type Error = SyntaxError;

    fn read<T: DeserializeOwned>(self) -> Result<T, SyntaxError> {
        read_lenient(self.0, &FieldPath::default(), self.1)
    }
}

fn read<S: Source>(type_meta: TypeMeta, source: S) -> Result<Object, S::Error> {
    let (meta, body) = match type_meta.kind {
        Kind::Pod => standard(source, |spec, status| Body::Pod(Box::new(Pod { spec, status })))?,
        Kind::Node => standard(source, node)?,
        Kind::PersistentVolume => standard(source, |spec, IgnoredAny| Body::PersistentVolume(spec))?,
        Kind::PersistentVolumeClaim => standard(source, |spec, IgnoredAny| Body::PersistentVolumeClaim(spec))?,
        Kind::PodDisruptionBudget => standard(source, |spec, status| Body::Budget(Box::new(Budget { spec, status })))?,
        Kind::Scale => standard(source, |spec: wire::Scaling, IgnoredAny| Body::Scale {
            replicas: spec.replicas,
            of: Kind::Other,
        })?,
        Kind::HorizontalPodAutoscaler => standard(source, |spec: wire::Scaling, IgnoredAny| Body::Autoscaler {
            target_kind: spec.scale_target_ref.kind,
            target_name: spec.scale_target_ref.name,
            min_replicas: spec.min_replicas.unwrap_or(1),
        })?,
        Kind::Namespace | Kind::Custom | Kind::Other => standard(source, |IgnoredAny, IgnoredAny| Body::Unread)?,
        Kind::PodTemplate | Kind::RuntimeClass | Kind::Binding | Kind::Eviction => flat(type_meta.kind, source.read()?),
        _ => standard(source, |spec, IgnoredAny| Body::Workload(Box::new(Workload { spec, ..Workload::default() })))?,
    };
    let mut object = Object { type_meta, meta, body };
    match &mut object.body {
        Body::Unread if object.type_meta.kind == Kind::Namespace => {
            object.meta.labels.insert(label::NAMESPACE_NAME, object.meta.name.clone());
            object.body = Body::Namespace(Namespace::new(&object.meta.annotations));
        }
        // In this version an empty selector covers no pod.
        Body::Budget(budget) if object.type_meta.api_version == "policy/v1beta1" => {
            budget.spec.selector.take_if(|selector| selector.is_empty());
        }
        _ => {}
    }
    Ok(object)
}

fn standard<S: Source, Spec: DeserializeOwned + Default, Status: DeserializeOwned + Default>(
    source: S,
    body: impl FnOnce(Spec, Status) -> Body,
) -> Result<(Meta, Body), S::Error> {
    let Standard { metadata, spec, status } = source.read()?;
    Ok((metadata, body(spec, status)))
}

fn node(spec: NodeSpec, status: NodeStatus) -> Body {
    let allocatable = if status.allocatable.is_empty() { status.capacity } else { status.allocatable };
    Body::Node(Node { spec, allocatable })
}

fn flat(kind: Kind, flat: wire::Flat) -> (Meta, Body) {
    let body = match kind {
        Kind::Binding => Body::Binding { node: flat.target.name },
        Kind::Eviction => Body::Eviction { dry_run: !flat.delete_options.dry_run.is_empty() },
        Kind::RuntimeClass => {
            Body::RuntimeClass(Box::new(RuntimeClass { scheduling: flat.scheduling, overhead: flat.overhead }))
        }
        _ => {
            let other_templates =
                flat.template.map(|template| (FieldPath::of("template"), template)).into_iter().collect();
            Body::Workload(Box::new(Workload { other_templates, ..Workload::default() }))
        }
    };
    (flat.metadata, body)
}

/// Reads an object from a tree. Values of the wrong type are added to `mismatches` and read as empty.
pub fn object_from_tree(
    type_meta: TypeMeta,
    tree: &syntax::Tree,
    custom: &[WorkloadKind],
    mismatches: &mut Vec<Mismatch>,
) -> Result<Object, SyntaxError> {
    let mut object = read(type_meta, (tree, &mut *mismatches))?;
    if object.kind() == Kind::Custom {
        let kinds =
            custom.iter().filter(|kind| kind.is(api_group(&object.type_meta.api_version), &object.type_meta.kind_name));
        let mut workload = Workload::default();
        for (path, node) in kinds.flat_map(|kind| &kind.pod_templates).flat_map(|pattern| expand(pattern, tree)) {
            let template = read_lenient(node, &path, mismatches)?;
            workload.other_templates.push((path, template));
        }
        object.body = Body::Workload(Box::new(workload));
    }
    Ok(object)
}

/// Like `object_from_tree`, where a value of the wrong type is an error.
pub fn well_typed_object(
    type_meta: TypeMeta,
    tree: &syntax::Tree,
    custom: &[WorkloadKind],
) -> Result<Object, SyntaxError> {
    let mut mismatches = Vec::new();
    let object = object_from_tree(type_meta, tree, custom, &mut mismatches)?;
    mismatches.first().map_or(Ok(object), |first| Err(SyntaxError::new(first.span.start, first.message())))
}

/// The nodes that a `podTemplates` pattern leads to.
fn expand<'a>(pattern: &str, root: &'a syntax::Tree) -> Vec<(FieldPath, &'a syntax::Tree)> {
    let mut reached = vec![(FieldPath::default(), root)];
    for part in pattern.split('.') {
        let name = part.trim_end_matches("[]");
        let mut next = Vec::new();
        for (path, node) in reached.into_iter().filter_map(|(path, node)| Some((path.field(name), node.get(name)?))) {
            match &node.value {
                Value::List(items) if name != part => {
                    next.extend(items.iter().enumerate().map(|(index, item)| (path.clone().index(index), item)));
                }
                Value::Map(map) if name != part => {
                    let below = |key: &Str| path.clone().step(syntax::Step::Field(key.clone()));
                    next.extend(map.entries().iter().map(|entry| (below(&entry.key), &entry.node)));
                }
                _ if node.is_null() => {}
                _ => next.push((path, node)),
            }
        }
        reached = next;
    }
    reached
}

/// Reads an object from JSON in one pass, without building a tree.
#[derive(Clone, Copy)]
pub struct JsonObject<'a> {
    pub type_meta: &'a TypeMeta,
    pub custom: &'a [WorkloadKind],
}

impl JsonObject<'_> {
    pub fn read(self, json: &str) -> serde_json::Result<Object> {
        self.deserialize(&mut serde_json::Deserializer::from_str(json))
    }
}

impl<'de> DeserializeSeed<'de> for JsonObject<'_> {
    type Value = Object;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Object, D::Error> {
        if self.type_meta.kind != Kind::Custom {
            return read(self.type_meta.clone(), Stream(input, std::marker::PhantomData));
        }
        // Templates may stand anywhere in a custom kind, so it takes the way through a tree.
        parse_json(<&RawValue>::deserialize(input)?.get(), Position::START)
            .and_then(|(tree, _)| well_typed_object(self.type_meta.clone(), &tree, self.custom))
            .map_err(|error| D::Error::custom(error.message))
    }
}
