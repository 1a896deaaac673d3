//! What an Argo CD Application deploys, as Argo CD's repo server would build it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use globset::Glob;

use super::checkout::Ours;
use super::deployer::Deployer;
use super::target::{Target, What};
use crate::input::{CHART_FILE, FoundFile, is_pattern, kustomization_in, matching, resolved};
use crate::manifest::Operation;
use crate::syntax::{Entry, Scalar, Tree, Value, documents};
use crate::templating::{Changes, Gap, Reason, Release, Resource, Setting, SettingKind, ValuesLayer};
use crate::text::{Str, has_variable};

/// The name and the address by which Argo CD knows the cluster that it runs in.
const OWN_CLUSTER: [&str; 2] = ["in-cluster", "kubernetes.default.svc"];

/// One source of an Application.
#[derive(Clone, Copy)]
struct Source<'a> {
    deployer: Deployer<'a>,
    tree: &'a Tree,
    /// All the Application's sources. One may lend its files to another.
    all: &'a [Tree],
    namespace: Option<&'a str>,
}

/// A target for each source. `place` is where the object that a person wrote has the Application's `spec`.
pub fn targets(deployer: Deployer<'_>, place: &str) -> Vec<Target> {
    let Some(spec) = deployer.object.tree.field("spec") else { return Vec::new() };
    let several = spec.list("sources");
    let all = if several.is_empty() { spec.field("source").map_or(&[][..], std::slice::from_ref) } else { several };
    let namespace = spec.word("destination.namespace");
    let mut targets = Vec::new();
    for (index, tree) in all.iter().enumerate() {
        let Some(mut target) = (Source { deployer, tree, all, namespace }).target() else { continue };
        let place = if several.is_empty() { format!("{place}.source") } else { format!("{place}.sources[{index}]") };
        target.takes.push((deployer.object.id, place));
        targets.push(Target { namespace: namespace.map(str::to_owned), cluster: cluster_of(spec), ..target });
    }
    targets
}

/// `None` for Argo CD's own cluster.
fn cluster_of(spec: &Tree) -> Option<Str> {
    let host = || spec.word("destination.server")?.split("://").last()?.rsplit('@').next();
    spec.word("destination.name")
        .or_else(host)
        .filter(|name| !OWN_CLUSTER.iter().any(|own| name.starts_with(own)))
        .map(Str::from)
}

impl Source<'_> {
    /// `None` for a source that only lends its files, and for a patch of an Application.
    fn target(self) -> Option<Target> {
        let Self { deployer, tree, .. } = self;
        let url = tree.word("repoURL")?;
        let folder = match (tree.field("chart"), tree.field("path")) {
            (Some(chart), _) if tree.word("chart").is_some() => Err(deployer.remote(chart, chart.as_written()?)),
            (_, Some(path)) if url.starts_with("oci://") => Err(deployer.remote(path, deployer.name())),
            (_, Some(path)) => deployer.folder(Some(url), path),
            (_, None) => return None,
        };
        Some(match folder {
            Ok(folder) => {
                self.in_folder(&folder).unwrap_or_else(|gap| deployer.target(What::Unbuildable(gap, None), &folder))
            }
            Err(gap) => {
                let release = tree
                    .field("helm")
                    .or(tree.field("chart"))
                    .and_then(|_| self.release(None).ok())
                    .map(|(release, _)| release);
                Target { what: What::Unbuildable(gap.clone(), release), ..deployer.unbuildable(gap) }
            }
        })
    }

    fn in_folder(self, folder: &Path) -> Result<Target, Gap> {
        let Self { deployer, tree, .. } = self;
        if let Some(plugin) = tree.get("plugin").filter(|plugin| !plugin.is_null()) {
            let gap = Gap::note(Reason::Plugin, deployer.error(plugin, "plugins are not run"), "");
            return Ok(deployer.unbuildable(gap));
        }
        // Without a key that says which tool it wants, Argo CD goes by the files.
        let is_free = !["helm", "kustomize", "directory"].iter().any(|tool| tree.field(tool).is_some());
        let may_be = |tool: &str| is_free || tree.field(tool).is_some();
        let kustomization = kustomization_in(folder).filter(|_| may_be("kustomize"));
        let chart = folder.join(CHART_FILE);
        if let Some(file) = kustomization.filter(|_| !is_free || !chart.is_file()) {
            return Ok(deployer.target(self.overlay(folder, file)?, folder));
        }
        if chart.is_file() && may_be("helm") {
            let (release, lacks_values) = self.release(Some(folder))?;
            let what = What::Chart(deployer.builder.chart(&chart), release, Vec::new());
            return Ok(Target { lacks_values, ..deployer.target(what, folder) });
        }
        let has_jsonnet = matching(folder, "*.jsonnet", &deployer.builder.bounds).is_ok_and(|found| !found.is_empty());
        if has_jsonnet {
            return Err(Gap::note(Reason::Plugin, deployer.error(tree, "Jsonnet is not run"), ""));
        }
        Ok(deployer.target(What::Folder(self.manifests(folder)), folder))
    }

    fn manifests(self, folder: &Path) -> Vec<FoundFile> {
        let mut files = self.deployer.files(folder, if self.tree.is_on("directory.recurse") { "**/*" } else { "*" });
        for (key, is_kept) in [("directory.include", true), ("directory.exclude", false)] {
            if let Some(Ok(glob)) = self.tree.word(key).map(Glob::new) {
                let matcher = glob.compile_matcher();
                files.retain(|file| matcher.is_match(file.path.strip_prefix(folder).unwrap_or(&file.path)) == is_kept);
            }
        }
        files
    }

    fn overlay(self, folder: &Path, kustomization: PathBuf) -> Result<What, Gap> {
        let Self { deployer, tree, .. } = self;
        let mut entries: Vec<Entry> = tree.field("kustomize").map_or(&[][..], Tree::entries).to_vec();
        if tree.is_on("kustomize.labelWithoutSelector") {
            entries.retain(|entry| entry.key != "commonLabels");
        }
        for entry in entries.iter_mut().filter(|entry| entry.key == "replicas") {
            // Argo CD takes a count in quotes too, and Kustomize does not.
            entry.node.edit_values(&mut |key, value| {
                if let ("count", Some(Ok(count))) = (key, value.as_text().map(str::parse)) {
                    value.value = Value::Scalar(Scalar::Int(count), count.to_string().into());
                }
            });
        }
        let components = deployer.components(tree.list("kustomize.components"), folder)?;
        let changes = Changes { file: deployer.object.file.clone(), folder: folder.into(), entries, components };
        let overlay = match deployer.builder.overlay(&kustomization) {
            Some(overlay) if changes.is_empty() => overlay,
            _ => deployer.builder.overlay_with(changes, &[Resource::Kustomization(kustomization)]),
        };
        Ok(What::Overlay(Arc::new(overlay), None))
    }

    /// The release, and whether some of its values are not known. `folder` is the chart's, if that is here.
    fn release(self, folder: Option<&Path>) -> Result<(Release, bool), Gap> {
        let Self { deployer, tree, namespace, .. } = self;
        let file = &deployer.object.file;
        let mut release = Release {
            name: Some(tree.word("helm.releaseName").unwrap_or(deployer.name()).into()),
            namespace: tree.word("helm.namespace").or(namespace).unwrap_or("default").into(),
            version: tree.word("helm.kubeVersion").and_then(|version| version.parse().ok()),
            api_versions: tree.list("helm.apiVersions").iter().filter_map(Tree::as_text).map(str::to_owned).collect(),
            skips_schema: tree.is_on("helm.skipSchemaValidation"),
            ..Release::default()
        };
        let mut lacks_values = false;
        for name in tree.list("helm.valueFiles") {
            match self.values_files(name, folder) {
                Ok(layers) => {
                    lacks_values |= layers.iter().any(Option::is_none);
                    release.values.extend(layers.into_iter().flatten());
                }
                Err(gap) if gap.reason == Reason::PathMissing && tree.is_on("helm.ignoreMissingValueFiles") => {}
                Err(gap) => return Err(gap),
            }
        }
        if let Some(values) = self.inline_values()? {
            lacks_values |= values.any_entry(&|entry| entry.node.as_text().is_some_and(has_variable));
            release.values.push(ValuesLayer::Inline(file.clone(), values));
        }
        for parameter in tree.list("helm.parameters") {
            let (Some(name), Some(value)) =
                (parameter.word("name"), parameter.as_map().and_then(|map| map.entry("value")))
            else {
                continue;
            };
            let text = self.with_build_variables(value.node.as_written().unwrap_or_default());
            lacks_values |= text.contains('$');
            let kind = if parameter.is_on("forceString") { SettingKind::Text } else { SettingKind::Typed };
            release.settings.push(Setting::of(name, &text, kind, file, value.highlight()));
        }
        for parameter in tree.list("helm.fileParameters") {
            let (Some(name), Some(path), Some(folder)) = (parameter.word("name"), parameter.field("path"), folder)
            else {
                continue;
            };
            let text = match deployer.values_file(self.path_of(path.as_written().unwrap_or_default(), folder), path)? {
                Some(ValuesLayer::File(source)) => Tree::of_text(&source.text, path.span),
                _ => continue,
            };
            let setting = Operation::of_setting(name, text, path.span);
            release.values.extend(setting.map(|setting| ValuesLayer::Inline(file.clone(), setting.into_tree())));
        }
        Ok((release, lacks_values))
    }

    /// `valuesObject` replaces `values`.
    fn inline_values(self) -> Result<Option<Tree>, Gap> {
        if let Some(values) = self.tree.field("helm.valuesObject") {
            return Ok(Some(values.clone()));
        }
        let Some(values) = self.tree.field("helm.values") else { return Ok(None) };
        let is_blank = values.as_text().is_some_and(|text| documents(text).next().is_none());
        match values.embedded().filter(|values| values.as_map().is_some()) {
            None if !is_blank => {
                Err(Gap::failed(self.deployer.error(values, "`values` must be a string that holds a YAML map")))
            }
            values => Ok(values),
        }
    }

    /// The files that one entry of `valueFiles` names. `None` stands for one that is encrypted.
    fn values_files(self, written: &Tree, folder: Option<&Path>) -> Result<Vec<Option<ValuesLayer>>, Gap> {
        let deployer = self.deployer;
        let name = self.with_build_variables(written.as_written().unwrap_or_default());
        let elsewhere =
            || Gap::note(Reason::ValuesMissing, deployer.error(written, "a values file is not in this repository"), "");
        let lender = name.strip_prefix('$').and_then(|rest| rest.split_once('/')).and_then(|(reference, rest)| {
            Some((self.all.iter().find(|source| source.word("ref") == Some(reference))?, rest))
        });
        let path = match (lender, folder) {
            // The scheme of the plugin helm-secrets.
            _ if name.starts_with("secrets") && name.contains("://") => return Ok(vec![None]),
            _ if name.contains("://") => return Err(elsewhere()),
            (Some((_, rest)), _) if rest.contains('$') => return Err(deployer.unknown(written)),
            (Some((lender, rest)), _) => {
                match (deployer.checkout.is(lender.word("repoURL")), deployer.checkout.path_of(rest)) {
                    (Ours::Yes, path) => path,
                    (Ours::Maybe, path) if path.exists() || self.tree.is_on("helm.ignoreMissingValueFiles") => path,
                    _ => return Err(elsewhere()),
                }
            }
            (None, _) if name.contains('$') => return Err(deployer.unknown(written)),
            (None, Some(folder)) => self.path_of(&name, folder),
            (None, None) => return Ok(Vec::new()),
        };
        if is_pattern(&name) && !path.exists() {
            let files = deployer.files(Path::new(""), &path.to_string_lossy());
            return files.into_iter().map(|file| deployer.values_file(file.path, written)).collect();
        }
        Ok(vec![deployer.values_file(path, written)?])
    }

    /// A name with a slash in front starts at the top of the repository.
    fn path_of(self, name: &str, folder: &Path) -> PathBuf {
        if name.starts_with('/') { self.deployer.checkout.path_of(name) } else { resolved(folder, name) }
    }

    /// Fills in those variables of Argo CD's build environment that the Application itself decides.
    fn with_build_variables(self, text: &str) -> String {
        let known = [
            ("ARGOCD_APP_NAMESPACE", self.namespace),
            ("ARGOCD_APP_NAME", Some(self.deployer.name())),
            ("ARGOCD_APP_SOURCE_PATH", self.tree.word("path")),
            ("ARGOCD_APP_SOURCE_REPO_URL", self.tree.word("repoURL")),
            ("ARGOCD_APP_SOURCE_TARGET_REVISION", self.tree.word("targetRevision")),
        ];
        let mut text = text.to_owned();
        for (name, value) in known {
            let value = value.unwrap_or_default();
            text = text.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value);
        }
        text
    }
}
