//! Files as people keep them in a repository, turned into objects that remember where they stood.

mod classify;
mod kustomize;
mod locate;

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

pub use classify::SkipReason;
pub use locate::{Location, Locator};

use crate::input::{Excludes, FileError, FoundFile, find_files, read_text};
use crate::model::{Body, Kind, Meta, Object, TypeMeta, WorkloadKind, list_items, object_from_tree, objects_in};
use crate::rules::{Inspection, Source};
use crate::syntax::{Document, SyntaxError, Tree, documents};

/// Below this, starting threads costs more than it saves.
const PARALLEL_FROM: usize = 16;

pub struct ReadOptions<'a> {
    /// For objects that name none.
    pub namespace: &'a str,
    pub custom: &'a [WorkloadKind],
}

pub struct ManifestFile {
    pub path: PathBuf,
    text: Text,
    pub manifests: Vec<Manifest>,
    pub errors: Vec<FileError>,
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

fn hash(text: &str) -> u64 {
    foldhash::quality::FixedState::default().hash_one(text)
}

pub struct Manifest {
    pub object: Object,
    pub inspection: Option<Box<Inspection>>,
    /// A Kustomize patch.
    pub is_partial: bool,
    pub document: Document,
    /// Its position in the document's `items`.
    pub item: Option<usize>,
}

/// Reads files and folders. What cannot be read becomes a file with an error and no manifests.
pub fn read_files(paths: &[PathBuf], excludes: &Excludes, options: &ReadOptions<'_>) -> Vec<ManifestFile> {
    let (found, errors) = find_files(paths, excludes);
    let patches = kustomize::patch_files(found.iter().map(|found| found.path.as_path()));
    let mut files = map_in_order(&found, |found| match read_text(&found.path) {
        Ok(text) => ManifestFile::parse(found, text, patches.contains(&found.path), options),
        Err(error) => ManifestFile::failed(error),
    });
    files.extend(errors.into_iter().map(ManifestFile::failed));
    files
}

/// Maps on all cores where that pays.
pub fn map_in_order<'a, T: Sync, U: Send>(items: &'a [T], map: impl Fn(&'a T) -> U + Sync + Send) -> Vec<U> {
    if items.len() < PARALLEL_FROM { items.iter().map(map).collect() } else { items.par_iter().map(map).collect() }
}

impl ManifestFile {
    fn failed(error: FileError) -> Self {
        Self {
            path: error.file.clone().into(),
            text: Text::Kept(String::new()),
            manifests: Vec::new(),
            errors: vec![error],
            skip: None,
        }
    }

    pub fn from_text(name: &Path, text: String, options: &ReadOptions<'_>) -> Self {
        Self::parse(&FoundFile { path: name.to_owned(), is_named: true }, text, false, options)
    }

    fn parse(found: &FoundFile, text: String, is_patch: bool, options: &ReadOptions<'_>) -> Self {
        let path = &found.path;
        let (mut manifests, mut broken, mut strangers, mut unreadable) =
            (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let mut skip = classify::by_place(path, &text);
        for document in documents(if skip.is_some() { "" } else { &text }) {
            let (document, mut tree) = match document {
                Ok(parsed) => parsed,
                Err(error) => {
                    unreadable.push(error);
                    continue;
                }
            };
            let is_partial = is_patch || classify::is_partial(&tree);
            if is_partial {
                // In a patch a null deletes, and keys that start with `$` are directives.
                tree.retain(&|entry| !entry.node.is_null() && !entry.key.starts_with('$'));
            }
            let is_list = list_items(&tree).is_some();
            for (index, object) in objects_in(&tree, options.custom).into_iter().enumerate() {
                match object {
                    Ok((type_meta, _)) if classify::is_tool_input(&type_meta) => {}
                    Ok((type_meta, node)) => match read_object(type_meta, node, options) {
                        Ok((object, inspection)) => {
                            let (document, item) = (document.clone(), is_list.then_some(index));
                            manifests.push(Manifest { object, inspection, is_partial, document, item });
                        }
                        Err(error) => broken.push(error),
                    },
                    Err(error) if classify::is_meant_as_manifest(&tree) => broken.push(error),
                    Err(error) => strangers.push(error),
                }
            }
        }
        // Beside real objects, a document that is none is a mistake.
        let mut errors: Vec<SyntaxError> = broken.into_iter().chain(unreadable).collect();
        errors.extend(strangers.into_iter().filter(|_| !manifests.is_empty()));
        errors.sort_by_key(|error| error.at);
        skip = skip.or_else(|| classify::by_content(found, &text, &errors, manifests.is_empty()));
        if skip.is_some() {
            (manifests, errors) = (Vec::new(), Vec::new());
        }
        manifests.shrink_to_fit();
        let errors = errors.into_iter().map(|error| FileError::at(path, error)).collect();
        let text = if found.is_named { Text::Kept(text) } else { Text::OnDisk { hash: hash(&text) } };
        Self { path: path.clone(), text, manifests, errors, skip }
    }

    /// `None` if the file has changed since it was read.
    fn text(&self) -> Option<Cow<'_, str>> {
        match &self.text {
            Text::Kept(text) => Some(text.into()),
            Text::OnDisk { hash: known } => {
                read_text(&self.path).ok().filter(|text| hash(text) == *known).map(Cow::Owned)
            }
        }
    }
}

fn read_object(
    type_meta: TypeMeta,
    node: &Tree,
    options: &ReadOptions<'_>,
) -> Result<(Object, Option<Box<Inspection>>), SyntaxError> {
    if type_meta.kind == Kind::Other {
        let text = |key: &str| node.get("metadata").and_then(|meta| meta.text_at(key)).unwrap_or_default().into();
        let meta = Meta { name: text("name"), namespace: text("namespace"), ..Meta::default() };
        return Ok((Object { type_meta, meta, body: Body::Unread }, None));
    }
    let mut mismatches = Vec::new();
    let mut object = object_from_tree(type_meta, node, options.custom, &mut mismatches)?;
    object.default_to_namespace(options.namespace);
    let inspection = Inspection::of(&Source { tree: node, object: &object, mismatches: &mismatches });
    // A value of the wrong type that no rule speaks for still makes the API server refuse the object.
    let reported: foldhash::HashSet<_> =
        inspection.violations.iter().flat_map(|found| &found.places).map(|place| &place.path).collect();
    match mismatches.iter().find(|mismatch| !reported.contains(&mismatch.path)) {
        Some(mismatch) => Err(SyntaxError::new(mismatch.span.start, mismatch.message())),
        None => Ok((object, (!inspection.violations.is_empty()).then(|| Box::new(inspection)))),
    }
}
