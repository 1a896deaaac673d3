//! Finds the kustomizations that no other includes, and builds them.

mod failure;
mod layer;
mod origin;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use foldhash::{HashMap, HashSet};
pub use origin::written_object;

use self::layer::{Layer, LayerId};
use super::folder_argument;
use super::tool::{self, Call, Failure};
use crate::input::Bounds;
use crate::manifest::{ManifestFile, ReadOptions};

/// The kustomizations under the paths of a run, and all that they include.
pub struct Kustomizations {
    layers: Arc<[Layer]>,
    /// How many of `layers`, from the start, were found under the paths. The rest are only included.
    found: usize,
    /// By the real path of their file.
    ids: HashMap<PathBuf, LayerId>,
}

/// A kustomization that is built by itself.
#[derive(Clone)]
pub struct Root {
    layers: Arc<[Layer]>,
    id: LayerId,
    /// Itself, and all that it includes.
    members: Vec<LayerId>,
    stands_apart: bool,
}

impl Kustomizations {
    /// `files` are those with a kustomization's file name.
    pub fn load(files: &[&Path], bounds: &Bounds) -> Self {
        let mut layers: Vec<Layer> = Vec::new();
        let mut ids: HashMap<PathBuf, LayerId> = HashMap::default();
        for file in files {
            id_of(file, bounds, &mut layers, &mut ids);
        }
        let found = layers.len();
        let mut next = 0;
        while let Some(Layer { base_files, component_files, .. }) = layers.get(next) {
            let [bases, components] = [base_files.clone(), component_files.clone()]
                .map(|files| files.iter().filter_map(|file| id_of(file, bounds, &mut layers, &mut ids)).collect());
            layers[next].bases = bases;
            layers[next].components = components;
            next += 1;
        }
        Self { layers: layers.into(), found, ids }
    }

    /// Whether a file is one of the loaded kustomizations.
    pub fn has(&self, file: &Path) -> bool {
        file.canonicalize().is_ok_and(|file| self.ids.contains_key(&file))
    }

    /// The kustomizations that no other includes, and one from each cycle, so that Kustomize can report the cycle.
    pub fn roots(&self) -> Vec<Root> {
        let included: HashSet<LayerId> = self.layers.iter().flat_map(Layer::included).collect();
        let (inner, outer): (Vec<LayerId>, Vec<LayerId>) = (0..self.found).partition(|id| included.contains(id));
        let mut roots: Vec<Root> = Vec::new();
        let mut uses: HashMap<LayerId, usize> = HashMap::default();
        for id in outer.into_iter().chain(inner) {
            // A component is a change to whatever includes it, and nothing by itself.
            if uses.contains_key(&id) || self.layers[id].is_component() {
                continue;
            }
            let members = self.members_of(id);
            for member in &members {
                *uses.entry(*member).or_default() += 1;
            }
            roots.push(Root { layers: self.layers.clone(), id, members, stands_apart: false });
        }
        let is_shared_base = |id: &LayerId| !self.layers[*id].is_component() && uses.get(id) > Some(&1);
        for root in &mut roots {
            root.stands_apart = root.members.iter().any(is_shared_base);
        }
        roots
    }

    fn members_of(&self, root: LayerId) -> Vec<LayerId> {
        let mut members = vec![root];
        let mut seen: HashSet<LayerId> = [root].into_iter().collect();
        let mut next = 0;
        while let Some(member) = members.get(next).copied() {
            members.extend(self.layers[member].included().filter(|id| seen.insert(*id)));
            next += 1;
        }
        members
    }
}

/// Reads a kustomization unless it is known already. `None` for some other file of that name.
fn id_of(
    file: &Path,
    bounds: &Bounds,
    layers: &mut Vec<Layer>,
    ids: &mut HashMap<PathBuf, LayerId>,
) -> Option<LayerId> {
    let real = file.canonicalize().ok()?;
    if let Some(id) = ids.get(&real) {
        return Some(*id);
    }
    let id = layers.len();
    layers.push(Layer::read(file, bounds)?);
    ids.insert(real, id);
    Some(id)
}

impl Root {
    pub fn file(&self) -> &Path {
        &self.layers[self.id].file.path
    }

    fn members(&self) -> impl Iterator<Item = &Layer> {
        self.members.iter().map(|id| &self.layers[*id])
    }

    /// The manifests and patches that go into it.
    pub fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.members().flat_map(|layer| &layer.inputs)
    }

    /// `namespace` is the one that a kustomization further up sets.
    pub fn build(
        &self,
        namespace: Option<&str>,
        options: &ReadOptions<'_>,
        timeout: Duration,
    ) -> Result<ManifestFile, Failure> {
        if let Some(error) =
            self.members().find_map(|layer| layer.outside_input.clone().or_else(|| layer.remote_input()))
        {
            return Err(error.into());
        }
        let mut file = ManifestFile::from_build(self.file(), self.run_tool(timeout)?, namespace, options);
        file.source_map = Some(Box::new(self.clone()));
        file.stands_apart = self.stands_apart;
        Ok(file)
    }

    fn run_tool(&self, timeout: Duration) -> Result<String, Failure> {
        let run = |program: &'static str, verb: &str| {
            let args: [OsString; 2] = [verb.into(), folder_argument(self.file()).into()];
            let cause_of = &|error: &str| failure::cause_of(error, self);
            tool::run(&Call { program, args: &args, recipe: self.file(), timeout, cause_of })
        };
        match run("kustomize", "build") {
            Err(mut failure) if failure.missing_tool.is_some() => match run("kubectl", "kustomize") {
                Err(Failure { missing_tool: Some(_), .. }) => {
                    failure.error.message += ", and neither is `kubectl`";
                    Err(failure)
                }
                result => result,
            },
            result => result,
        }
    }
}
