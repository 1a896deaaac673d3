//! One file: its objects, its errors, or why it was passed over.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use super::classify::SkipReason;
use super::{ReadOptions, classify};
use crate::admission::{Kustomized, Provenance};
use crate::input::{FileError, FoundFile, read_text};
use crate::model::{
    Dropped, Kind, Object, TypeMeta, error_in, list_items, name_from_tree, object_from_tree, objects_in,
};
use crate::syntax::{Document, Entry, SyntaxError, Tree, documents};
use crate::text::has_variable;

/// What was read from one file.
pub struct ManifestFile {
    pub path: PathBuf,
    text: Text,
    pub manifests: Vec<Manifest>,
    pub errors: Vec<FileError>,
    /// If it is set, there are no manifests and no errors.
    pub skip: Option<SkipReason>,
}

/// Most files of a folder have no finding, so their text is read again instead of being kept.
enum Text {
    /// A named file may be a pipe.
    Kept(String),
    OnDisk {
        hash: u64,
    },
}

/// An object, and where it stands in its file.
pub struct Manifest {
    pub object: Object,
    /// `None` if nothing was.
    dropped: Option<Box<Dropped>>,
    pub kustomized: Kustomized,
    pub document: Document,
    /// Its position in the document's `items`.
    pub item: Option<usize>,
}

/// The documents of a file, sorted by what became of them.
#[derive(Default)]
struct Contents {
    manifests: Vec<Manifest>,
    errors: Vec<SyntaxError>,
    /// Documents that are no Kubernetes objects. That is a mistake only beside some that are.
    strangers: Vec<SyntaxError>,
}

impl ManifestFile {
    /// Reads text that is no file on disk.
    pub fn from_text(name: &Path, text: String, options: &ReadOptions<'_>) -> Self {
        Self::parse(&FoundFile { path: name.to_owned(), is_named: true }, text, Kustomized::NOT, options)
    }

    pub(super) fn failed(error: FileError) -> Self {
        let file = Self::empty(error.file.clone().into(), None);
        Self { errors: vec![error], ..file }
    }

    fn empty(path: PathBuf, skip: Option<SkipReason>) -> Self {
        Self { path, text: Text::Kept(String::new()), manifests: Vec::new(), errors: Vec::new(), skip }
    }

    pub(super) fn parse(found: &FoundFile, text: String, kustomized: Kustomized, options: &ReadOptions<'_>) -> Self {
        let path = found.path.clone();
        if classify::is_chart_template(&path, &text) {
            return Self::empty(path, Some(SkipReason::Template));
        }
        let mut contents = Contents::default();
        let mut is_unparsed = false;
        for document in documents(&text) {
            match document {
                Ok((document, tree)) => contents.add(&document, tree, kustomized, options),
                Err(error) => {
                    is_unparsed = true;
                    contents.errors.push(error);
                }
            }
        }
        let Contents { mut manifests, mut errors, strangers } = contents;
        if !manifests.is_empty() {
            errors.extend(strangers);
        }
        errors.sort_by_key(|error| error.at);
        if let Some(skip) = classify::by_content(found, &text, &errors, is_unparsed, manifests.is_empty()) {
            return Self::empty(path, Some(skip));
        }
        manifests.shrink_to_fit();
        let errors = errors.into_iter().map(|error| FileError::at(&path, error)).collect();
        let text = if found.is_named { Text::Kept(text) } else { Text::OnDisk { hash: hash(&text) } };
        Self { path, text, manifests, errors, skip: None }
    }

    /// `None` if the file has changed since it was read.
    pub(super) fn text(&self) -> Option<Cow<'_, str>> {
        match &self.text {
            Text::Kept(text) => Some(text.into()),
            Text::OnDisk { hash: known } => {
                read_text(&self.path).ok().filter(|text| hash(text) == *known).map(Cow::Owned)
            }
        }
    }
}

fn hash(text: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(text)
}

impl Manifest {
    /// For the request that judges it.
    pub fn provenance(&self) -> Provenance<'_> {
        Provenance::Draft { dropped: self.dropped.as_deref(), kustomized: self.kustomized }
    }
}

impl Contents {
    fn add(&mut self, document: &Document, mut tree: Tree, file: Kustomized, options: &ReadOptions<'_>) {
        let is_patch = file.is_patch || classify::is_patch(&tree);
        if is_patch {
            // In a patch a null deletes, and keys that start with `$` are directives.
            tree.retain(&|entry| !entry.node.is_null() && !entry.key.starts_with('$'));
        }
        let is_list = list_items(&tree).is_some();
        for (index, found) in objects_in(&tree, options.custom).into_iter().enumerate() {
            match found {
                Ok((type_meta, _)) if classify::is_tool_input(&type_meta) => {}
                Ok((type_meta, node)) => {
                    let Some((object, dropped)) = self.read(type_meta, node, options) else { continue };
                    self.manifests.push(Manifest {
                        object,
                        dropped: (!dropped.is_empty()).then(|| Box::new(dropped)),
                        kustomized: Kustomized { is_patch, ..file },
                        document: document.clone(),
                        item: is_list.then_some(index),
                    });
                }
                Err(error) if classify::is_meant_as_manifest(&tree) => self.errors.push(error),
                Err(error) => self.strangers.push(error),
            }
        }
    }

    /// Notes the error of an object that cannot be read. If others may depend on it, its name is kept.
    fn read(&mut self, type_meta: TypeMeta, node: &Tree, options: &ReadOptions<'_>) -> Option<(Object, Dropped)> {
        let error = match read_object(type_meta.clone(), node, options) {
            Ok(read) => return Some(read),
            Err(error) => error,
        };
        let mut named = name_from_tree(type_meta, node);
        named.default_to_namespace(options.namespace);
        let is_kept = named.kind().is_background();
        let is_at_a_variable =
            |entry: &Entry| entry.node.span.start == error.at && entry.node.as_text().is_some_and(has_variable);
        if !is_kept || !node.any_entry(&is_at_a_variable) {
            self.errors.push(error_in(&named, error));
        }
        is_kept.then(|| (named, Dropped::default()))
    }
}

fn read_object(type_meta: TypeMeta, node: &Tree, options: &ReadOptions<'_>) -> Result<(Object, Dropped), SyntaxError> {
    if type_meta.kind == Kind::Other {
        return Ok((name_from_tree(type_meta, node), Dropped::default()));
    }
    let mut mismatches = Vec::new();
    let mut object = object_from_tree(type_meta, node, options.custom, &mut mismatches)?;
    object.default_to_namespace(options.namespace);
    let dropped = Dropped::find(node, &object, &mismatches)?;
    Ok((object, dropped))
}
