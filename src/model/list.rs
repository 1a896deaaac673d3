//! Finds the objects in a document: itself, or the items of a list.

use super::{Kind, STORED_KINDS, TypeMeta, WorkloadKind, api_group};
use crate::syntax::{SyntaxError, Tree};
use crate::text::{is_typo_of, unknown_name};

/// The `apiVersion` and `kind` that a node states.
#[derive(Clone, Copy, Debug, Default)]
pub struct StatedType<'a> {
    pub api_version: Option<&'a str>,
    pub kind: Option<&'a str>,
}

impl<'a> StatedType<'a> {
    pub fn by(node: &'a Tree) -> Self {
        let text = |key: &str| node.text_at(key).filter(|text| !text.is_empty());
        Self { api_version: text("apiVersion"), kind: text("kind") }
    }

    /// What this list says of its items: `PodList` holds Pods, and a plain `List` says nothing.
    pub fn for_items(self) -> Self {
        let kind = self.kind.map(|kind| kind.strip_suffix("List").unwrap_or(kind)).filter(|kind| !kind.is_empty());
        Self { api_version: self.api_version.filter(|_| kind.is_some()), kind }
    }

    /// `inherited` stands in for an item that states nothing.
    pub fn type_meta(self, inherited: Self, custom: &[WorkloadKind]) -> Result<TypeMeta, String> {
        match (self.api_version.or(inherited.api_version), self.kind.or(inherited.kind)) {
            (Some(api_version), Some(kind)) => spelled_right(TypeMeta::new(api_version, kind, custom)),
            (None, Some(_)) => Err("the object has no `apiVersion`".into()),
            (_, None) => Err("not a Kubernetes object: it has no `kind`".into()),
        }
    }
}

/// The API server refuses `kind: deployment`. Passing it as a kind that Berth does not judge would hide that.
fn spelled_right(type_meta: TypeMeta) -> Result<TypeMeta, String> {
    let in_group =
        STORED_KINDS.iter().filter(|served| api_group(served.api_version) == api_group(&type_meta.api_version));
    match in_group
        .map(|served| served.name)
        .find(|name| type_meta.kind == Kind::Other && is_typo_of(&type_meta.kind_name, name))
    {
        Some(meant) => Err(unknown_name("kind", &type_meta.kind_name, [meant])),
        None => Ok(type_meta),
    }
}

/// To kubectl, any object with an `items` array is a list.
pub fn list_items(document: &Tree) -> Option<&[Tree]> {
    let items = document.get("items")?;
    let is_empty_list = items.is_null() && document.text_at("kind").is_some_and(|kind| kind.ends_with("List"));
    if is_empty_list { Some(&[]) } else { items.as_list() }
}

/// Each object of a document with its head, in order.
pub fn objects_in<'a>(document: &'a Tree, custom: &[WorkloadKind]) -> Vec<Result<(TypeMeta, &'a Tree), SyntaxError>> {
    let own = StatedType::by(document);
    let (items, inherited) = match list_items(document).filter(|_| own.kind.is_some()) {
        Some(items) => (items, own.for_items()),
        None => (std::slice::from_ref(document), StatedType::default()),
    };
    let object = |node: &'a Tree| {
        let type_meta = match list_items(node).filter(|_| !std::ptr::eq(node, document)) {
            Some(_) => Err("a List cannot stand inside a List".into()),
            None => StatedType::by(node).type_meta(inherited, custom),
        };
        type_meta.map(|type_meta| (type_meta, node)).map_err(|cause| SyntaxError::new(node.span.start, cause))
    };
    items.iter().map(object).collect()
}
