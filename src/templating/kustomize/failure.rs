//! Says in our words why Kustomize failed. Its own error may quote a patch, a whole object or a Secret's literals.

use super::Root;
use crate::input::display_name;
use crate::templating::tool::known_cause;
use crate::text::quoted;

const CAUSES: [(&str, &str); 15] = [
    ("must specify --enable-helm", "`helmCharts` are not built; pipe in `kustomize build --enable-helm`"),
    ("external plugins disabled", "plugins are not run; pipe in the output of `kustomize build`"),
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
    ("loading KV pairs", "a generator's `literals`, `envs` or `files` cannot be read"),
    ("PatchTransformer", "a patch cannot be read"),
    ("operation does not apply", "a JSON patch names a path that its object does not have"),
];

pub(super) fn cause_of(error: &str, root: &Root) -> Option<String> {
    let cause = known_cause(error, &CAUSES)?;
    // The innermost base comes last, both in the error and among the members.
    let is_named = |name: &str| [format!("'{name}'"), format!("/{name}'")].iter().any(|mark| error.contains(mark));
    let named = root.members().filter_map(|layer| Some((layer, layer.input_called(is_named)?))).last();
    Some(match named {
        Some((layer, (name, line))) => {
            format!("{cause}: {}, at {}:{line}", quoted(name), display_name(&layer.file.path))
        }
        None => cause.into(),
    })
}
