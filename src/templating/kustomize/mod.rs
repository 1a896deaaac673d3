//! Builds a kustomization, and keeps what it takes to trace the output.

mod changes;
mod charts;
mod confined;
mod failure;
mod layer;
mod origin;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use changes::{Changes, Resource};
use foldhash::HashMap;
pub(super) use layer::Layer;
pub use origin::written_object;

use self::confined::Reach;
use super::helm::api_versions;
use super::tool::Call;
use super::{Builder, Chart, Gap, Reason, Release, path_argument};
use crate::input::{FileError, is_encrypted, real_path};
use crate::manifest::SourceFile;
use crate::model::Version;

/// A position among the members of an overlay.
type LayerId = usize;
const TOP: LayerId = 0;

/// A kustomization with all that it includes.
pub struct Overlay {
    /// The one that is built comes first.
    members: Vec<Member>,
    /// A finding that cannot be traced points at this file.
    home: Arc<SourceFile>,
    /// The top layer is a deployer's changes, and no kustomization of the repository.
    has_changes: bool,
}

struct Member {
    layer: Arc<Layer>,
    bases: Vec<LayerId>,
    components: Vec<LayerId>,
}

impl Builder {
    /// `None` for some other file of a kustomization's name.
    pub fn overlay(&self, file: &Path) -> Option<Overlay> {
        Some(Overlay::from_top(self.layer(file)?, self))
    }

    /// A deployer's changes on top of some resources.
    pub fn overlay_with(&self, changes: Changes, resources: &[Resource]) -> Overlay {
        let mut overlay = Overlay::from_top(Arc::new(changes.into_layer(resources, &self.bounds)), self);
        match resources {
            [Resource::Kustomization(file)] => overlay.home = self.source(file).unwrap_or(overlay.home),
            [Resource::Text(output)] if output.made_by.is_some() => overlay.home = output.clone(),
            _ => {}
        }
        Overlay { has_changes: true, ..overlay }
    }

    fn layer(&self, file: &Path) -> Option<Arc<Layer>> {
        let real = real_path(&file.with_file_name(""))?.join(file.file_name()?);
        self.layers.get(real, || Layer::read(file, self).map(Arc::new))
    }
}

impl Overlay {
    fn from_top(top: Arc<Layer>, builder: &Builder) -> Self {
        let home = top.file.clone();
        let mut ids: HashMap<*const Layer, LayerId> = [(Arc::as_ptr(&top), TOP)].into_iter().collect();
        let mut members = vec![Member { layer: top, bases: Vec::new(), components: Vec::new() }];
        let mut next = TOP;
        while let Some(layer) = members.get(next).map(|member| member.layer.clone()) {
            let mut id_of = |file: &PathBuf| {
                let layer = builder.layer(file)?;
                Some(*ids.entry(Arc::as_ptr(&layer)).or_insert_with(|| {
                    members.push(Member { layer, bases: Vec::new(), components: Vec::new() });
                    members.len() - 1
                }))
            };
            let bases = layer.base_files.iter().filter_map(&mut id_of).collect();
            let components = layer.component_files.iter().filter_map(&mut id_of).collect();
            members[next] = Member { layer, bases, components };
            next += 1;
        }
        Self { members, home, has_changes: false }
    }

    /// Its kustomization, or the nearest thing to one.
    pub fn file(&self) -> &Path {
        &self.home.path
    }

    fn layers(&self) -> impl Iterator<Item = &Layer> {
        self.members.iter().map(|member| &*member.layer)
    }

    /// A component is a change to whatever includes it, and nothing by itself.
    pub fn is_component(&self) -> bool {
        self.members[TOP].layer.is_component()
    }

    /// The kustomizations that it is made of, its own first, each with whether it is a component.
    pub fn kustomizations(&self) -> impl Iterator<Item = (&Path, bool)> {
        self.layers().skip(usize::from(self.has_changes)).map(|layer| (layer.file.path.as_path(), layer.is_component()))
    }

    /// The manifests, patches and values files that go into it.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.layers().flat_map(|layer| &layer.inputs)
    }

    /// Its `helmCharts`.
    pub fn charts(&self) -> impl Iterator<Item = (&Arc<Chart>, &Release)> {
        self.layers().flat_map(|layer| &layer.charts).map(|inflated| (&inflated.chart, &inflated.release))
    }

    /// What Kustomize prints. `version` is the cluster's.
    pub fn build(&self, version: Option<Version>, builder: &Builder) -> Result<String, Gap> {
        builder.may_run(self.file())?;
        let flags = self.flags(version)?;
        let top = &self.members[TOP].layer;
        let folder = if self.has_changes { changes::write(top, builder)? } else { path_argument(&top.folder) };
        let run = |program: &'static str, verb: &str| {
            let args: Vec<OsString> = [verb.into(), folder.clone().into()].into_iter().chain(flags.clone()).collect();
            builder.run(&Call {
                program,
                args: &args,
                recipe: self.file(),
                cause_of: &|error| failure::cause_of(error, self),
            })
        };
        let output = match run("kustomize", "build") {
            Err(gap) if gap.reason == Reason::ToolMissing => match run("kubectl", "kustomize") {
                // The first gap may be for lack of Helm.
                Err(Gap { reason: Reason::ToolMissing, .. }) => Err(gap),
                output => output,
            },
            output => output,
        };
        output.map_err(|gap| self.encrypted_input(builder).filter(|_| gap.reason == Reason::BuildFailed).unwrap_or(gap))
    }

    /// Lifts a restriction only if the build needs that, and if it is safe.
    fn flags(&self, version: Option<Version>) -> Result<Vec<OsString>, Gap> {
        let mut reaches: Vec<Reach> = Vec::new();
        for layer in self.layers() {
            reaches.push(layer.reach.clone()?);
            confined::check_local(layer)?;
        }
        let mut flags: Vec<String> = Vec::new();
        if reaches.iter().any(|reach| reach.is_unchecked) {
            return Ok(Vec::new());
        }
        // Kustomize reads a chart's `values.yaml` itself, wherever the chart is.
        if reaches.iter().any(|reach| reach.leaves_its_folder) || self.charts().next().is_some() {
            flags.push("--load-restrictor=LoadRestrictionsNone".into());
        }
        if self.charts().next().is_some() && !reaches.iter().any(|reach| reach.has_plugins) {
            let mut others: Vec<String> = Vec::new();
            for (chart, release) in self.charts() {
                chart.check_in_place()?;
                others.extend(release.api_versions.iter().cloned());
            }
            flags.push("--enable-helm".into());
            flags.extend(api_versions(&others).split(',').map(|served| format!("--helm-api-versions={served}")));
            flags.extend(version.map(|version| format!("--helm-kube-version={version}")));
        }
        Ok(flags.into_iter().map(OsString::from).collect())
    }

    fn encrypted_input(&self, builder: &Builder) -> Option<Gap> {
        let mut inputs = self.inputs().cloned().chain(self.layers().flat_map(Layer::generator_inputs));
        let input = inputs.find(|input| builder.source(input).is_ok_and(|source| is_encrypted(&source.text)))?;
        Some(Gap::note(Reason::ValuesMissing, FileError::new(&input, "the file is encrypted"), ""))
    }
}
