//! Turns the documents of a text into manifests.

use super::fields::{Fields, is_passed_on};
use super::kustomize::Kustomized;
use super::{DeployerKind, ReadOptions, classify};
use crate::admission::{Completeness, Provenance};
use crate::model::{
    Body, IsVariable, Kind, Meta, Object, ParseIssues, Slot, StrayKey, TypeMeta, api_group, error_in, is_custom_group,
    list_items, name_from_tree, object_from_tree, objects_in, read_draft, template_objects,
};
use crate::syntax::{Document, Entry, FieldPath, Step, SyntaxError, Tree, documents};
use crate::text::{Str, has_variable};

/// Where a HelmRelease, a Flux Kustomization and an Argo CD Application say which namespace they install into.
const TARGET_NAMESPACES: [&str; 3] =
    ["spec.targetNamespace", "spec.destination.namespace", "spec.template.spec.destination.namespace"];

/// The custom kinds whose names end like this make no pods, and often stand beside a workload.
const PODLESS_KINDS: [&str; 17] = [
    "Monitor",
    "Rule",
    "Secret",
    "SecretStore",
    "SecretProviderClass",
    "Certificate",
    "Issuer",
    "Route",
    "Policy",
    "VirtualService",
    "Middleware",
    "Autoscaler",
    "ScaledObject",
    "Authentication",
    "Ingress",
    "Binding",
    "Dashboard",
];

/// An object, and where it stands in its file.
pub struct Manifest {
    pub object: Object,
    /// For a kind that Berth does not know, the pods that its placement fields describe.
    fields: Option<Box<Object>>,
    /// `None` if parsing lost nothing.
    issues: Option<Box<ParseIssues>>,
    pub completeness: Completeness,
    gains_labels: bool,
    /// For a custom resource whose operator may make pods, the namespace in which it would.
    pub operated: Option<Str>,
    /// What it deploys has been built.
    is_followed: bool,
    pub role: ManifestRole,
    pub document: Document,
    /// The way from the top of the document to the object.
    pub path: FieldPath,
}

/// What a manifest is to the cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ManifestRole {
    Applied,
    /// An OpenShift Template, which is applied only as the objects in it.
    Template,
    InTemplate,
    /// No object, but the values of a chart, or patches.
    Values,
}

impl Manifest {
    /// A manifest that carries the parse issues of a chart's values. `chart` gives only its name and namespace.
    pub fn of_values(chart: Object, document: Document, issues: ParseIssues) -> Self {
        Self {
            object: Object { body: Body::Workload(Box::default()), ..chart },
            fields: None,
            issues: Some(Box::new(issues)),
            completeness: Completeness::Values,
            gains_labels: false,
            operated: None,
            is_followed: false,
            role: ManifestRole::Values,
            document,
            path: FieldPath::default(),
        }
    }

    /// The placement fields among some values or patches; `None` if there are none. `owner` gives only a name.
    pub fn by_shape(owner: &Object, document: Document, values: &Tree) -> Option<Self> {
        let (mut fields, issues) = Fields::find(values).to_object(&owner.type_meta, &Tree::empty()).ok()??;
        fields.meta = owner.meta.clone();
        let values = Self::of_values(owner.clone(), document, issues);
        Some(Self { fields: Some(Box::new(fields)), completeness: Completeness::Fields, ..values })
    }

    /// Leaves the placement fields at and below a place to the build that has taken them.
    pub fn leave_to_a_build(&mut self, place: &str) {
        self.is_followed = true;
        self.operated = None;
        let is_there = |path: &FieldPath| {
            let below = path.steps().first().and_then(Step::key).and_then(|group| group.strip_prefix(place));
            below.is_some_and(|below| below.is_empty() || below.starts_with(['.', '[']))
        };
        if let Some(Object { body: Body::Workload(workload), .. }) = self.fields.as_deref_mut() {
            workload.other_templates.retain(|(slot, _)| !matches!(slot, Slot::Fields(path) if is_there(path)));
        }
        // A duplicate key is lost before the build, and a field outside the values never gets there.
        if let Some(issues) = &mut self.issues {
            issues.stray_keys.retain(|stray| stray.is_outside_values() || !is_there(&stray.path));
            issues.mistyped_selectors.retain(|mismatch| !is_there(&mismatch.path));
        }
    }

    /// The object that the rules see: its placement fields for an unknown kind, and else the object itself.
    pub fn judged(&self) -> &Object {
        self.fields.as_deref().unwrap_or(&self.object)
    }

    /// Whether the paths of its findings lead through [`Fields`], and not through the object as it was written.
    pub(super) fn has_fields(&self) -> bool {
        self.fields.is_some()
    }

    /// Whether it is a custom resource in which no rule has anything to look at.
    pub fn is_unjudged(&self) -> bool {
        matches!(self.object.kind(), Kind::Other | Kind::Custom)
            && matches!(self.role, ManifestRole::Applied | ManifestRole::InTemplate)
            && is_custom_group(api_group(&self.object.type_meta.api_version))
            && self.judged().pods().next().is_none()
            && !self.is_followed
    }

    /// Whether it is a workload that Kustomize has yet to finish.
    pub fn is_unfinished_workload(&self) -> bool {
        self.object.kind().is_workload() && (self.gains_labels || self.completeness == Completeness::Patch)
    }

    pub fn provenance(&self) -> Provenance<'_> {
        Provenance::Draft(crate::admission::Document {
            issues: self.issues.as_deref(),
            completeness: self.completeness,
            gains_labels: self.gains_labels,
        })
    }
}

/// The documents of a text, sorted by what became of them.
#[derive(Default)]
pub(super) struct Contents {
    pub manifests: Vec<Manifest>,
    /// In the order of the text.
    pub errors: Vec<SyntaxError>,
    /// Some document is not valid YAML.
    pub is_unparsed: bool,
    /// SOPS has made some document unreadable.
    pub is_encrypted: bool,
    /// Documents that are not Kubernetes objects. They are errors only in a file that also has objects.
    strangers: Vec<SyntaxError>,
}

/// What the objects of one document have in common.
struct Setting<'a> {
    document: &'a Document,
    is_patch: bool,
    /// `None` if its text has no variable.
    is_variable: Option<IsVariable>,
    kustomized: &'a Kustomized<'a>,
    options: &'a ReadOptions<'a>,
}

impl Contents {
    pub fn of(text: &str, kustomized: &Kustomized<'_>, options: &ReadOptions<'_>) -> Self {
        let mut contents = Self::default();
        for document in documents(text) {
            match document {
                Ok((document, tree)) => {
                    let is_patch = kustomized.is_patch || classify::is_patch(&tree);
                    let test: IsVariable = if kustomized.may_have_vars { has_variable_or_var } else { has_variable };
                    let is_variable = test(document.text(text)).then_some(test);
                    let errors_before = contents.errors.len();
                    let is_by_sops = classify::is_encrypted_by_sops(&tree);
                    if !is_by_sops || !tree.text_at("kind").is_none_or(|kind| kind.starts_with("ENC[")) {
                        contents
                            .add(tree, &Setting { document: &document, is_patch, is_variable, kustomized, options });
                    }
                    if is_by_sops {
                        contents.is_encrypted = true;
                        contents.errors.truncate(errors_before);
                    }
                }
                Err(error) => {
                    contents.is_unparsed = true;
                    contents.errors.push(error);
                }
            }
        }
        if !contents.manifests.is_empty() {
            contents.errors.append(&mut contents.strangers);
        }
        contents.errors.sort_by_key(|error| error.at);
        contents.manifests.shrink_to_fit();
        contents
    }

    fn add(&mut self, mut tree: Tree, setting: &Setting<'_>) {
        if setting.is_patch {
            // In a patch a null deletes, and keys that start with `$` are directives.
            tree.retain(&|entry| !entry.node.is_null() && (!entry.key.starts_with('$') || has_variable(&entry.key)));
        }
        let is_list = list_items(&tree).is_some();
        for (index, found) in objects_in(&tree, setting.options.custom).into_iter().enumerate() {
            let path = if is_list { FieldPath::of("items").index(index) } else { FieldPath::default() };
            match found {
                Ok((type_meta, _)) if classify::is_tool_input(&type_meta) => {}
                Ok((type_meta, node)) if template_objects(node).is_empty() => {
                    self.add_object(type_meta, node, ManifestRole::Applied, path, setting);
                }
                Ok((type_meta, node)) => self.add_template(type_meta, node, path, setting),
                Err(error) if classify::is_meant_as_manifest(&tree) => self.errors.push(error),
                Err(error) => self.strangers.push(error),
            }
        }
    }

    fn add_template(&mut self, type_meta: TypeMeta, template: &Tree, path: FieldPath, setting: &Setting<'_>) {
        self.add_object(type_meta, template, ManifestRole::Template, path.clone(), setting);
        for (index, object) in template_objects(template).iter().enumerate() {
            let is_list = list_items(object).is_some();
            for (item, found) in objects_in(object, setting.options.custom).into_iter().enumerate() {
                let path = path.clone().field("objects").index(index);
                let path = if is_list { path.field("items").index(item) } else { path };
                match found {
                    Ok((type_meta, node)) => self.add_object(type_meta, node, ManifestRole::InTemplate, path, setting),
                    Err(error) => self.errors.push(error),
                }
            }
        }
    }

    fn add_object(
        &mut self,
        type_meta: TypeMeta,
        node: &Tree,
        role: ManifestRole,
        path: FieldPath,
        setting: &Setting<'_>,
    ) {
        let mut fields = None;
        let (object, issues) = if type_meta.kind == Kind::Other {
            let object = name_from_tree(type_meta, node);
            let found = if role == ManifestRole::Template { None } else { self.read_fields(&object, node, setting) };
            let (found, issues) = found.unzip();
            fields = found.map(Box::new);
            (object, issues.unwrap_or_default())
        } else {
            let Some(read) = self.read(type_meta, node, setting) else { return };
            read
        };
        let completeness = if fields.is_some() {
            Completeness::Fields
        } else if setting.is_patch {
            Completeness::Patch
        } else if issues.variables.hide_placement() {
            Completeness::AllButVariables
        } else {
            Completeness::Whole
        };
        self.manifests.push(Manifest {
            operated: operated_namespace(&object, node, setting),
            object,
            fields,
            issues: (!issues.is_empty()).then(|| Box::new(issues)),
            completeness,
            gains_labels: setting.kustomized.gains_labels,
            is_followed: false,
            role,
            document: setting.document.clone(),
            path,
        });
    }

    fn read_fields(&mut self, owner: &Object, node: &Tree, setting: &Setting<'_>) -> Option<(Object, ParseIssues)> {
        if !Fields::may_be_in(&owner.type_meta) {
            return None;
        }
        let (mut object, issues) = match placement_in(owner, node) {
            Ok(found) => found?,
            Err(error) => {
                self.errors.push(error_in(owner, error));
                return None;
            }
        };
        // The overrides that count are those of the namespace where the pods will run.
        let target = TARGET_NAMESPACES.iter().find_map(|path| node.at(&FieldPath::of(path))?.as_text());
        if let Some(target) = target {
            object.meta.namespace = target.into();
        }
        object.default_to_namespace(setting.kustomized.namespace.unwrap_or(setting.options.namespace));
        Some((object, issues))
    }

    /// Notes the error of an object that cannot be read. If others may depend on it, its name is kept.
    fn read(&mut self, type_meta: TypeMeta, node: &Tree, setting: &Setting<'_>) -> Option<(Object, ParseIssues)> {
        let ReadOptions { namespace, custom } = setting.options;
        let is_kept = type_meta.kind.is_fact_only();
        // A fact-only object with a variable is treated as wholly unknown, since a partial one would mislead.
        let is_variable = if is_kept { None } else { setting.is_variable };
        let read = read_draft(node, is_variable, |tree, mismatches| {
            let mut object = object_from_tree(type_meta.clone(), tree, custom, mismatches)?;
            object.default_to_namespace(namespace);
            Ok(object)
        });
        let error = match read {
            Ok((mut object, issues)) if is_kept && setting.is_variable.is_some() && has_a_hole(&object) => {
                object.body = Body::Unread;
                return Some((object, issues));
            }
            Ok(read) => return Some(read),
            Err(error) => error,
        };
        let mut named = name_from_tree(type_meta, node);
        named.default_to_namespace(namespace);
        let is_at_a_variable =
            |entry: &Entry| entry.node.span.start == error.at && entry.node.as_text().is_some_and(has_variable);
        let is_beside_the_point = named.kind().is_incidental();
        if !is_beside_the_point && (!is_kept || !node.any_entry(&is_at_a_variable)) {
            self.errors.push(error_in(&named, error));
        }
        is_kept.then(|| (named, ParseIssues::default()))
    }
}

fn operated_namespace(object: &Object, node: &Tree, setting: &Setting<'_>) -> Option<Str> {
    let TypeMeta { kind, api_version, kind_name } = &object.type_meta;
    if *kind != Kind::Other
        || !is_custom_group(api_group(api_version))
        || PODLESS_KINDS.iter().any(|end| kind_name.ends_with(end))
    {
        return None;
    }
    let named = TARGET_NAMESPACES.iter().chain(&["metadata.namespace"]).find_map(|path| node.word(path));
    Some(named.or(setting.kustomized.namespace).unwrap_or(setting.options.namespace).into())
}

/// Like `has_variable`, but also for the `$(NAME)` of Kustomize's `vars`.
fn has_variable_or_var(text: &str) -> bool {
    has_variable(text) || text.contains("$(")
}

/// An object with a pod for each group of placement fields in a kind that Berth does not know.
fn placement_in(owner: &Object, node: &Tree) -> Result<Option<(Object, ParseIssues)>, SyntaxError> {
    let mut fields = Fields::find(node);
    let slipped = DeployerKind::of(&owner.type_meta).map(|kind| kind.take_slipped(&mut fields)).unwrap_or_default();
    let mut found = fields.to_object(&owner.type_meta, node)?;
    // An operator may have names of its own, such as `node_affinity`, so a field with an unknown key is left alone.
    let is_the_operators = |stray: &mut StrayKey| {
        !stray.path.steps().first().and_then(Step::key).is_some_and(|place| is_passed_on(&owner.type_meta, place))
    };
    let odd: Vec<StrayKey> =
        found.iter_mut().flat_map(|(_, issues)| issues.stray_keys.extract_if(.., is_the_operators)).collect();
    if !odd.is_empty() {
        fields.drop_fields_with(&odd);
        found = fields.to_object(&owner.type_meta, node)?;
    }
    if !slipped.is_empty() {
        let type_meta = TypeMeta { kind: Kind::Custom, ..owner.type_meta.clone() };
        let without_pods = Object { type_meta, meta: owner.meta.clone(), body: Body::Workload(Box::default()) };
        found.get_or_insert((without_pods, ParseIssues::default())).1.stray_keys.extend(slipped);
    }
    Ok(found)
}

/// Whether a variable in a fact would be mistaken for a real value. Pools, claims and autoscalers allow variables.
fn has_a_hole(fact: &Object) -> bool {
    if fact.kind().is_pool() || matches!(fact.body, Body::PersistentVolumeClaim(_) | Body::Autoscaler(_)) {
        return false;
    }
    let without_name = Object { meta: Meta::default(), ..fact.clone() };
    has_variable(&without_name.to_json().to_string())
}
