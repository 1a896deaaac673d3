//! Reads policy files and folders.

use std::path::{Path, PathBuf};

use super::{Bounds, FileError, display_name, has_data_extension, link_leads_outside, read_text};
use crate::engine::vocabulary;
use crate::policy::{DEFAULT_POLICY_NAME, Layers, OPENSHIFT_LAYER, Policy};
use crate::text::unknown_choice;

/// With a name after it, this stands for a shipped layer wherever a policy file may be named.
pub const BUILT_IN: &str = "builtin:";
const SHIPPED_LAYERS: [(&str, &str); 4] = [
    ("local-volumes", include_str!("../../policies/local-volumes.yaml")),
    ("openshift", OPENSHIFT_LAYER),
    ("production", include_str!("../../policies/production.yaml")),
    ("strict", include_str!("../../policies/strict.yaml")),
];

/// The policy files as they were at one moment, so that a reload can tell whether anything changed.
#[derive(Clone, Debug, PartialEq)]
pub struct PolicyTexts(Vec<Argument>);

/// One path of the command line, with the name and text of each of its files.
#[derive(Clone, Debug, PartialEq)]
struct Argument {
    path: PathBuf,
    is_folder: bool,
    files: Vec<(PathBuf, String)>,
}

/// Lays the policies of these files and folders over the built-in default, in order.
pub fn load_policy(paths: &[PathBuf]) -> Result<Policy, FileError> {
    PolicyTexts::read(paths)?.compile()
}

impl PolicyTexts {
    pub fn read(paths: &[PathBuf]) -> Result<Self, FileError> {
        let mut arguments = Vec::new();
        for path in paths {
            if let Some(name) = path.to_str().and_then(|path| path.strip_prefix(BUILT_IN)) {
                let text = shipped_layer(name).map_err(|cause| FileError::new(path, cause))?;
                let files = vec![(path.clone(), text.into())];
                arguments.push(Argument { path: path.clone(), is_folder: false, files });
                continue;
            }
            let is_folder = path.is_dir();
            let names = if is_folder {
                files_of(path).map_err(|error| FileError::new(path, error))?
            } else {
                vec![path.clone()]
            };
            let mut files = Vec::new();
            // Outside a repository, a folder of links is how Nix and the like install a configuration.
            let bounds = Bounds::of(std::slice::from_ref(path));
            for name in names {
                if bounds.are_repositories() && !bounds.contain(&name) {
                    return Err(link_leads_outside(&name, "pass its target to --policy"));
                }
                let text = read_text(&name)?;
                files.push((name, text));
            }
            arguments.push(Argument { path: path.clone(), is_folder, files });
        }
        Ok(Self(arguments))
    }

    /// Parses the texts, and lays them over the built-in default.
    pub fn compile(&self) -> Result<Policy, FileError> {
        self.layers()?.finish().map_err(|(location, problem)| FileError::in_policy(&location, problem))
    }

    fn layers(&self) -> Result<Layers, FileError> {
        let mut layers =
            Layers::new(vocabulary()).map_err(|error| FileError::at(Path::new(DEFAULT_POLICY_NAME), error))?;
        for Argument { path, is_folder, files } in &self.0 {
            let mut policies = 0;
            for (file, text) in files {
                policies +=
                    layers.add(&display_name(file), text, *is_folder).map_err(|error| FileError::at(file, error))?;
            }
            if policies == 0 {
                return Err(FileError::new(path, "holds no `kind: Policy`"));
            }
        }
        Ok(layers)
    }
}

/// Whether a path holds a policy, which may need other layers to be complete.
pub fn is_a_layer(path: &Path) -> bool {
    PolicyTexts::read(&[path.into()]).is_ok_and(|texts| texts.layers().is_ok())
}

/// Whether a path stands for a shipped layer.
pub fn is_shipped(path: &Path) -> bool {
    path.to_str().is_some_and(|name| name.starts_with(BUILT_IN))
}

/// The text of a shipped layer, or else an error that lists them.
pub fn shipped_layer(name: &str) -> Result<&'static str, String> {
    let found = SHIPPED_LAYERS.iter().find(|(known, _)| *known == name).map(|(_, text)| *text);
    found.ok_or_else(|| unknown_choice("shipped layer", name, &SHIPPED_LAYERS.map(|(known, _)| known)))
}

/// In name order. Dot files are left out, which also skips the inner folders of a mounted ConfigMap.
fn files_of(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut files: Vec<PathBuf> =
        std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<_>>()?;
    files.retain(|file| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        has_data_extension(file)
            && !name.starts_with('.')
            && !name.ends_with(".schema.json")
            && !name.starts_with("kustomization.")
    });
    files.sort();
    Ok(files)
}
