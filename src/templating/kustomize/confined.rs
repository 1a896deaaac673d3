//! Keeps Kustomize from reading anything outside the repository.
//!
//! By itself it takes a base from anywhere, and a file only from the kustomization's own folder. Flux lifts the second
//! rule, so Berth must too. It does so only where it has seen every name that Kustomize could open.

use std::path::Path;

use super::failure::PIPE_IT_IN;
use super::layer::{Layer, PLUGIN_LISTS, all_lists};
use crate::input::{FileError, KUSTOMIZATION_NAMES, normalized, real_path};
use crate::syntax::{SyntaxError, Tree, documents};
use crate::templating::{Builder, Gap, Reason};
use crate::text::quoted;

/// The keys of a kustomization. Kustomize also takes them in any other case, in which Berth would not follow them.
const KNOWN_KEYS: &str = "apiVersion kind metadata openapi namePrefix nameSuffix namespace commonLabels labels \
    commonAnnotations patchesStrategicMerge patchesJson6902 patches images imageTags replacements replicas vars \
    sortOptions resources components crds bases configMapGenerator secretGenerator helmGlobals helmCharts \
    generatorOptions configurations generators transformers validators buildMetadata";
/// Nothing below these keys names a file. Every other string may.
const PLAIN_KEYS: &str = "apiVersion kind metadata namePrefix nameSuffix namespace commonLabels labels annotations \
    commonAnnotations patch jsonOp target targets source images imageTags replicas vars literals options \
    generatorOptions fieldSpecs valuesInline name releaseName";

/// What a kustomization makes Kustomize open.
#[derive(Clone, Copy, Default)]
pub(super) struct Reach {
    /// A file in the repository, but not below its own folder.
    pub leaves_its_folder: bool,
    /// Something that Berth has not seen, or that lies outside a tree that is no repository.
    pub is_unchecked: bool,
    /// It configures a plugin, which may be Helm's.
    pub has_plugins: bool,
}

impl Reach {
    /// Fails on a name that is outside the repository.
    pub fn of(layer: &Layer, builder: &Builder) -> Result<Self, Gap> {
        let is_known = |key: &str| KNOWN_KEYS.split_whitespace().any(|known| known == key);
        let entries = layer.tree.entries();
        let has_known_keys = !entries.is_empty() && entries.iter().all(|entry| is_known(&entry.key));
        let is_unchecked = !has_known_keys || has_tags(&layer.file.text);
        let mut check = Check { layer, builder, reach: Self { is_unchecked, ..Self::default() } };
        check.names_in(&layer.tree, &layer.file.path)?;
        for plugin in PLUGIN_LISTS.iter().flat_map(|key| layer.tree.list(key)) {
            check.plugin(plugin)?;
        }
        Ok(check.reach)
    }
}

struct Check<'a> {
    layer: &'a Layer,
    builder: &'a Builder,
    reach: Reach,
}

impl Check<'_> {
    /// The names in a plugin's configuration are relative to the kustomization too.
    fn plugin(&mut self, entry: &Tree) -> Result<(), Gap> {
        let source = entry.as_text().and_then(|name| self.builder.source(&self.layer.path_of(name)).ok());
        let inline = entry.embedded();
        let (file, configurations) = match &source {
            Some(source) => (&source.path, source.trees()),
            None => (&self.layer.file.path, inline.as_slice()),
        };
        let text = source.as_ref().map_or(entry.as_text().unwrap_or_default(), |source| &source.text);
        // A folder's configurations are built first, and so may say anything.
        self.reach.is_unchecked |= configurations.is_empty() || documents(text).count() != configurations.len();
        self.reach.is_unchecked |= has_tags(text);
        self.reach.has_plugins |= text.contains("Helm") || text.contains('\\') || configurations.is_empty();
        for configuration in configurations {
            self.names_in(configuration, file)?;
        }
        Ok(())
    }

    fn names_in(&mut self, tree: &Tree, file: &Path) -> Result<(), Gap> {
        // A plugin takes a number for the name that it prints as.
        let printed = tree.as_written().filter(|_| tree.as_text().is_none()).map(|_| tree.to_json().to_string());
        if let Some(text) = printed.as_deref().or(tree.as_text()) {
            // A generator takes `KEY=FILE`.
            for name in [text].into_iter().chain(text.split_once('=').map(|(_, name)| name)) {
                self.name(name)
                    .map_err(|cause| Gap::outside(FileError::at(file, SyntaxError::new(tree.span.start, cause))))?;
            }
        }
        let is_plain = |key: &str| PLAIN_KEYS.split_whitespace().any(|plain| plain == key);
        let values = tree.entries().iter().filter(|entry| !is_plain(&entry.key)).map(|entry| &entry.node);
        for inner in values.chain(tree.items()) {
            self.names_in(inner, file)?;
        }
        Ok(())
    }

    fn name(&mut self, name: &str) -> Result<(), String> {
        // Kustomize removes `..` before it follows links, and the system after.
        let joined = self.layer.folder.join(name);
        let cleaned = real_path(&self.layer.folder).map(|folder| normalized(&folder.join(name)));
        for path in [joined].into_iter().chain(cleaned) {
            let Some(real) = real_path(&path) else { continue };
            let bounds = &self.builder.bounds;
            let mut reached = KUSTOMIZATION_NAMES.iter().map(|file| path.join(file)).chain([path.clone()]);
            if reached.any(|path| !bounds.allow_reference(&path)) {
                let name = quoted(name);
                return Err(format!(
                    "{name} is outside the repository and the named paths, so it is not read; name that folder too"
                ));
            }
            let is_elsewhere = real.is_file() && real_path(&self.layer.folder).is_none_or(|own| !real.starts_with(own));
            self.reach.leaves_its_folder |= is_elsewhere;
            // A name with a line break in it is taken for a patch, and so is not followed.
            self.reach.is_unchecked |= name.contains('\n') || (!real.is_dir() && !bounds.contain(&real));
        }
        Ok(())
    }
}

/// With `!!binary`, a name could be written in base64.
fn has_tags(text: &str) -> bool {
    ["!!b", "!<", "%TAG"].iter().any(|mark| text.contains(mark))
}

/// Fails on the first thing that Kustomize would fetch.
pub(super) fn check_local(layer: &Layer) -> Result<(), Gap> {
    let lists = all_lists();
    let is_remote =
        |name: &&Tree| name.as_text().is_some_and(|name| looks_remote(name) && !layer.path_of(name).exists());
    let Some(remote) = layer.names_in(&lists).find(is_remote) else { return Ok(()) };
    let cause = format!("{} is remote", quoted(without_credentials(remote.as_text().unwrap_or_default())));
    Err(remote_gap(layer, remote, cause))
}

pub(super) fn remote_gap(layer: &Layer, name: &Tree, cause: String) -> Gap {
    let advice =
        "Berth fetches nothing, so keep a copy in the repository, or run `kustomize build FOLDER | berth validate -`";
    Gap::error(Reason::RemoteBase, FileError::at(&layer.file.path, SyntaxError::new(name.span.start, cause)), advice)
}

pub(super) fn plugin_gap(layer: &Layer, at: &Tree, cause: &str) -> Gap {
    Gap::error(Reason::Plugin, FileError::at(&layer.file.path, SyntaxError::new(at.span.start, cause)), PIPE_IT_IN)
}

/// A URL, or one of the short forms that git takes.
pub(super) fn looks_remote(name: &str) -> bool {
    let first = name.split(['/', ':']).next().unwrap_or(name);
    !name.contains(' ') && (name.contains("://") || first.eq_ignore_ascii_case("github.com") || first.contains('@'))
}

fn without_credentials(url: &str) -> String {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let host = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", host.rfind('@').and_then(|at| rest.get(at + 1..)).unwrap_or(rest))
}
