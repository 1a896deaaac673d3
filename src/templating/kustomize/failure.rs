//! Says in our words why Kustomize failed. Its own error may quote a patch, a whole object or a Secret's literals.

use super::Overlay;
use crate::input::{FileError, display_name};
use crate::templating::tool::{Cause, known_cause, missing_tool};
use crate::templating::{Gap, Reason};
use crate::text::quoted;

pub(super) const PIPE_IT_IN: &str = "run `kustomize build FOLDER | berth validate -` instead";

const CAUSES: [(&str, &str); 19] = [
    ("requires helm V3", "this Kustomize runs only Helm 3; install a newer Kustomize"),
    ("missing in charts/ directory", "a chart of `helmCharts` lacks a dependency in its `charts` folder"),
    ("unable to run: 'helm", "Helm cannot build a chart of `helmCharts`"),
    ("cycle detected", "a kustomization includes itself"),
    ("is not in or below", "a file is not in or below the folder of the kustomization that names it"),
    ("already registered id", "two resources have the same kind, namespace and name"),
    ("MalformedYAMLError", "a file is not valid YAML"),
    ("no such file or directory", "a file or folder does not exist"),
    ("unable to find one of", "a folder has no kustomization"),
    ("invalid Kustomization", "a kustomization is not valid YAML, or has an unknown field"),
    ("is empty", "a kustomization is empty"),
    ("missing metadata.name", "an object has no `metadata.name`"),
    ("unique target for patch", "a patch is for an object that is not among the resources"),
    ("no resource matches strategic merge patch", "a patch is for an object that is not among the resources"),
    ("failed to find an object with", "a patch is for an object that is not among the resources"),
    ("nothing selected by", "a replacement's source is not among the resources"),
    ("loading KV pairs", "a generator's `literals`, `envs` or `files` cannot be read"),
    ("PatchTransformer", "a patch cannot be read"),
    ("operation does not apply", "a JSON patch names a path that its object does not have"),
];

pub(super) fn cause_of(error: &str, overlay: &Overlay) -> Option<Cause> {
    let cause_here = |words: &str| FileError::new(overlay.file(), words);
    if ["external plugins disabled", "must specify --enable-helm"].iter().any(|mark| error.contains(mark)) {
        return Some(Cause::Other(Gap::error(Reason::Plugin, cause_here("plugins are not run"), PIPE_IT_IN)));
    }
    if error.contains("is 'helm' installed?") && error.contains("executable file not found") {
        return Some(Cause::Other(missing_tool("helm", overlay.file())));
    }
    let cause = known_cause(error, &CAUSES)?;
    // The innermost base comes last, both in the error and among the members.
    let is_named = |name: &str| [format!("'{name}'"), format!("/{name}'")].iter().any(|mark| error.contains(mark));
    let named = overlay.layers().filter_map(|layer| Some((layer, layer.input_called(is_named)?))).last();
    Some(Cause::Failed(match named {
        Some((layer, (name, line))) => {
            format!("{cause}: {}, at {}:{line}", quoted(name), display_name(&layer.file.path))
        }
        None => cause.into(),
    }))
}
