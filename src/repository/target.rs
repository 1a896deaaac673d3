//! One thing that is deployed, and how it is built.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::substitute::{Substituted, Variables};
use crate::input::FoundFile;
use crate::manifest::{ManifestFile, ReadOptions, SourceFile, SourceMap, kustomizations_above, read_found};
use crate::model::Version;
use crate::templating::{BuildKind, Builder, Changes, Chart, ChartOutput, Gap, Overlay, Reason, Release, Resource};
use crate::text::Str;

/// An object among all that have been read: the positions of its file, and of its manifest there.
pub type ObjectId = (usize, usize);

/// The words by which a text shows that it may deploy any folder, or else a chart.
const DEPLOYING: [&str; 2] = ["kind: Application", "kustomize.toolkit.fluxcd.io"];
const RELEASING: [&str; 1] = ["helm.toolkit.fluxcd.io"];

/// A chart, an overlay or a folder, with what its deployer adds.
pub struct Target {
    pub what: What,
    /// Its folder. For what is not in the repository, the file that asks for it.
    pub path: PathBuf,
    /// That of its deployer.
    pub name: Option<Str>,
    /// For the objects that name none.
    pub namespace: Option<String>,
    /// The cluster that its deployer names, if that is not the deployer's own.
    pub cluster: Option<Str>,
    /// Some of its values are secret or unknown, so Helm may refuse it through no fault of the repository.
    pub lacks_values: bool,
    /// The files from which an ApplicationSet has its parameters.
    pub parameter_files: Vec<PathBuf>,
    /// The places of other objects whose placement fields go into it.
    pub takes: Vec<(ObjectId, String)>,
}

pub enum What {
    /// With the changes of each post-renderer.
    Chart(Arc<Chart>, Release, Vec<Changes>),
    Overlay(Arc<Overlay>, Option<Variables>),
    /// Plain manifests.
    Folder(Vec<FoundFile>),
    /// It cannot be built. If it is a chart, its values files may still be here.
    Unbuildable(Gap, Option<Release>),
}

/// What a target may deploy in turn. Those that may deploy more are built first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Leads {
    Anywhere,
    ToCharts,
    Nowhere,
}

/// What became of a target.
#[derive(Default)]
pub struct Outcome {
    pub files: Vec<ManifestFile>,
    pub gap: Option<Gap>,
    pub chart_output: Option<ChartOutput>,
}

impl Leads {
    pub fn of_text(text: &str) -> Self {
        Self::by(|words| words.iter().any(|word| text.contains(word)))
    }

    fn by(mentions: impl Fn(&[&str]) -> bool) -> Self {
        if mentions(&DEPLOYING) {
            Self::Anywhere
        } else if mentions(&RELEASING) {
            Self::ToCharts
        } else {
            Self::Nowhere
        }
    }
}

impl Target {
    pub fn new(what: What, path: &Path) -> Self {
        Self {
            what,
            path: path.into(),
            name: None,
            namespace: None,
            cluster: None,
            lacks_values: false,
            parameter_files: Vec::new(),
            takes: Vec::new(),
        }
    }

    pub fn kind(&self) -> BuildKind {
        match &self.what {
            What::Chart(..) => BuildKind::Chart,
            What::Overlay(..) => BuildKind::Kustomization,
            What::Folder(_) | What::Unbuildable(..) => BuildKind::Release,
        }
    }

    pub fn release(&self) -> Option<&Release> {
        match &self.what {
            What::Chart(_, release, _) | What::Unbuildable(_, Some(release)) => Some(release),
            _ => None,
        }
    }

    pub fn values_files(&self) -> impl DoubleEndedIterator<Item = &Path> {
        self.release().into_iter().flat_map(Release::files).map(|file| file.path.as_path())
    }

    /// The charts that it is made of, its own first.
    pub fn charts(&self) -> Vec<&Arc<Chart>> {
        match &self.what {
            What::Chart(chart, ..) => vec![chart],
            What::Overlay(overlay, _) => overlay.charts().map(|(chart, _)| chart).collect(),
            What::Folder(_) | What::Unbuildable(..) => Vec::new(),
        }
    }

    /// The folders of the kustomizations and charts that it is made of.
    pub fn parts(&self) -> Vec<&Path> {
        let mut parts: Vec<&Path> = Vec::new();
        if let What::Overlay(overlay, _) = &self.what {
            parts.extend(overlay.kustomizations().filter_map(|(file, _)| file.parent()));
        }
        for chart in self.charts() {
            parts.push(chart.folder());
            parts.extend(chart.local_dependencies());
        }
        parts
    }

    /// The manifests and patches that it is made of.
    pub fn inputs(&self) -> Vec<&Path> {
        match &self.what {
            What::Overlay(overlay, _) => {
                overlay.inputs().map(PathBuf::as_path).chain(overlay.kustomizations().map(|(file, _)| file)).collect()
            }
            What::Folder(files) => files.iter().map(|file| file.path.as_path()).collect(),
            What::Chart(..) | What::Unbuildable(..) => Vec::new(),
        }
    }

    pub fn leads(&self, builder: &Builder) -> Leads {
        let inputs = self.inputs().into_iter().filter_map(|input| builder.source(input).ok());
        let of_charts = self.charts().into_iter().map(|chart| Leads::by(|words| chart.mentions(words)));
        inputs.map(|input| Leads::of_text(&input.text)).chain(of_charts).min().unwrap_or(Leads::Nowhere)
    }

    /// `version` is that of its cluster.
    pub fn build(&self, version: Option<Version>, builder: &Builder, options: &ReadOptions<'_>) -> Outcome {
        let options = &ReadOptions { namespace: self.namespace.as_deref().unwrap_or(options.namespace), ..*options };
        let outcome = match &self.what {
            What::Chart(chart, release, changes) => {
                let release = Release { version: release.version.or(version), ..release.clone() };
                build_chart(chart, &release, changes, builder, options).map_err(|gap| self.excused(gap))
            }
            What::Overlay(overlay, variables) => overlay.build(version, builder).and_then(|text| {
                let text = match variables {
                    Some(variables) => variables.fill_in(&text, overlay.file())?,
                    None => text,
                };
                // A base that is built by itself may be for the namespace that a kustomization further up sets.
                let above = self.name.is_none().then(|| kustomizations_above([overlay.file()].into_iter()));
                let namespace = above.as_ref().and_then(|above| above.of(overlay.file()).namespace);
                let source_map: Arc<dyn SourceMap> = match variables {
                    Some(variables) => {
                        Arc::new(Substituted { overlay: overlay.clone(), places: variables.places.clone() })
                    }
                    None => overlay.clone(),
                };
                let file =
                    ManifestFile::from_build(SourceFile::made(overlay.file(), text, source_map), namespace, options);
                Ok(Outcome { files: vec![file], ..Outcome::default() })
            }),
            What::Folder(files) => Ok(Outcome { files: read_found(files, options), ..Outcome::default() }),
            What::Unbuildable(gap, _) => Err(gap.clone()),
        };
        outcome.unwrap_or_else(|gap| {
            let chart = if let What::Chart(chart, ..) = &self.what { Some(&**chart) } else { None };
            let files = self.release().map(|release| release.by_shape(chart)).unwrap_or_default();
            Outcome { files, gap: Some(gap), chart_output: None }
        })
    }

    fn excused(&self, gap: Gap) -> Gap {
        if self.lacks_values && gap.reason == Reason::BuildFailed {
            Gap::note(Reason::ValuesMissing, gap.cause, "")
        } else {
            gap
        }
    }
}

fn build_chart(
    chart: &Arc<Chart>,
    release: &Release,
    post_renderers: &[Changes],
    builder: &Builder,
    options: &ReadOptions<'_>,
) -> Result<Outcome, Gap> {
    let output = chart.build(release, builder)?;
    let mut source = output.source.clone();
    for changes in post_renderers {
        let overlay = Arc::new(builder.overlay_with(changes.clone(), &[Resource::Text(source)]));
        source = SourceFile::made(overlay.file(), overlay.build(None, builder)?, overlay.clone());
    }
    Ok(Outcome { files: vec![ManifestFile::from_build(source, None, options)], gap: None, chart_output: Some(output) })
}
