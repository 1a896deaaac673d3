//! Finds the objects in a document: itself, or the items of a list.

use super::{Kind, TypeMeta, WorkloadKind, api_group, is_custom_group};
use crate::syntax::{SyntaxError, Tree};
use crate::text::{is_typo_of, quoted, unknown_name};

/// Groups that people write by analogy with `storage.k8s.io`.
const NEVER_SERVED: [&str; 5] = ["apps.k8s.io", "batch.k8s.io", "core.k8s.io", "policy.k8s.io", "apps.kubernetes.io"];

/// The `apiVersion` and `kind` written in a YAML map.
#[derive(Clone, Copy, Debug, Default)]
pub struct StatedType<'a> {
    pub api_version: Option<&'a str>,
    pub kind: Option<&'a str>,
}

impl<'a> StatedType<'a> {
    /// What stands in a map's `apiVersion` and `kind`. An empty string counts as absent.
    pub fn by(node: &'a Tree) -> Self {
        let text = |key: &str| node.text_at(key).filter(|text| !text.is_empty());
        Self { api_version: text("apiVersion"), kind: text("kind") }
    }

    /// What this list says of its items: `PodList` holds Pods, and a plain `List` says nothing.
    pub fn for_items(self) -> Self {
        match self.kind.map(|kind| kind.strip_suffix("List").unwrap_or(kind)) {
            None | Some("") => Self::default(),
            kind => Self { api_version: self.api_version, kind },
        }
    }

    /// `inherited` comes from the enclosing list, and fills in a missing `apiVersion` or `kind`.
    pub fn type_meta(self, inherited: Self, custom: &[WorkloadKind]) -> Result<TypeMeta, String> {
        match (self.api_version.or(inherited.api_version), self.kind.or(inherited.kind)) {
            (Some(api_version), Some(kind)) => spelled_right(TypeMeta::new(api_version, kind, custom)),
            (None, Some(_)) => Err("the object has no `apiVersion`".into()),
            (_, None) => Err("not a Kubernetes object: it has no `kind`".into()),
        }
    }
}

/// The API server refuses `kind: deployment` and `apiVersion: app/v1`. Passing either as a kind that Berth does not
/// judge would hide that.
fn spelled_right(type_meta: TypeMeta) -> Result<TypeMeta, String> {
    if type_meta.kind != Kind::Other {
        return Ok(type_meta);
    }
    let group = api_group(&type_meta.api_version);
    let TypeMeta { api_version, kind_name, .. } = &type_meta;
    // No CustomResourceDefinition can be in such a group, so a built-in kind's name there is a mistake.
    let is_of_kubernetes = !is_custom_group(group) || NEVER_SERVED.contains(&group);
    for (kind, _) in Kind::stored() {
        if kind.group() == group && is_typo_of(kind_name, kind.name()) {
            return Err(unknown_name("kind", kind_name, [kind.name()]));
        }
        let is_a_slip = kind.group().contains('.') && is_typo_of(group, kind.group());
        if kind.name().eq_ignore_ascii_case(kind_name) && (is_of_kubernetes || is_a_slip) {
            let (written, right) = (quoted(api_version), kind.info().api_version);
            return Err(format!("{written} has no kind {}; write `apiVersion: {right}`", quoted(kind.name())));
        }
    }
    if !kind_name.is_ascii() {
        return Err(format!("the kind {} has letters that are not ASCII; type it again", quoted(kind_name)));
    }
    Ok(type_meta)
}

/// To kubectl, any object with an `items` array is a list.
pub fn list_items(document: &Tree) -> Option<&[Tree]> {
    let items = document.get("items")?;
    let is_empty_list = items.is_null() && document.text_at("kind").is_some_and(|kind| kind.ends_with("List"));
    if is_empty_list { Some(&[]) } else { items.as_list() }
}

/// Each object of a document with its type, in order.
pub fn objects_in<'a>(document: &'a Tree, custom: &[WorkloadKind]) -> Vec<Result<(TypeMeta, &'a Tree), SyntaxError>> {
    let typed = |node: &'a Tree, inherited: StatedType<'_>| match StatedType::by(node).type_meta(inherited, custom) {
        Ok(type_meta) => Ok((type_meta, node)),
        Err(cause) => Err(SyntaxError::new(node.span.start, cause)),
    };
    let own = StatedType::by(document);
    let (Some(items), Some(_)) = (list_items(document), own.kind) else {
        return vec![typed(document, StatedType::default())];
    };
    let item = |item: &'a Tree| match list_items(item) {
        Some(_) => Err(SyntaxError::new(item.span.start, "a List cannot stand inside a List")),
        None => typed(item, own.for_items()),
    };
    items.iter().map(item).collect()
}

/// The objects that an OpenShift Template makes; none for any other kind.
pub fn template_objects(object: &Tree) -> &[Tree] {
    match StatedType::by(object) {
        StatedType { api_version: Some("template.openshift.io/v1" | "v1"), kind: Some("Template") } => {
            object.get("objects").map_or(&[], Tree::items)
        }
        _ => &[],
    }
}
