//! The parameters that the generators of an ApplicationSet give, as far as the repository shows them.

use std::path::Path;

use foldhash::HashMap;
use globset::GlobBuilder;
use serde_json::{Map, Value, json};

use super::checkout::Ours;
use super::deployer::Deployer;
use super::parameters::{Parameters, UNKNOWN, fill_in_known, lookup};
use crate::input::matching;
use crate::model::{LabelSelector, Labels};
use crate::syntax::{Entry, Tree, read_strict};
use crate::templating::{Gap, Reason};
use crate::text::quoted;

/// Argo CD allows a matrix or a merge inside another, and no more.
const MAX_NESTING: usize = 2;
/// A matrix multiplies them.
const MAX_APPLICATIONS: usize = 5_000;

/// One set of parameters for each Application.
pub fn generate(deployer: Deployer<'_>, generator: &Tree, nesting: usize) -> Result<Vec<Parameters>, Gap> {
    let Some(entry) = generator.entries().iter().find(|entry| entry.key != "selector") else { return Ok(Vec::new()) };
    let spec = &entry.node;
    let mut all = match entry.key.as_str() {
        "list" => list(deployer, spec)?,
        "git" => git(deployer, spec)?,
        "clusters" => vec![any_cluster()],
        "matrix" if nesting < MAX_NESTING => matrix(deployer, spec.list("generators"), nesting + 1)?,
        "merge" if nesting < MAX_NESTING => merge(deployer, spec, nesting + 1)?,
        other => {
            return Err(unknown(
                deployer,
                spec,
                &format!("the generator {} needs more than the repository", quoted(other)),
            ));
        }
    };
    for parameters in &mut all {
        if let Some(mut values) = spec.field("values").cloned() {
            values.edit_texts(&mut |text| *text = fill_in_known(text, &parameters.values).into());
            let map = Tree::of_entries(vec![Entry::new("values", values.span, values)], spec.span);
            parameters.lay_over(Parameters::written_in(&deployer.object.file, &map));
        }
    }
    if let Some(Ok(selector)) = generator.field("selector").map(read_strict::<LabelSelector>) {
        all.retain(|parameters| may_match(&selector, parameters));
    }
    Ok(all)
}

fn unknown(deployer: Deployer<'_>, at: &Tree, cause: &str) -> Gap {
    Gap::note(Reason::UnknownGenerator, deployer.error(at, cause), "")
}

fn may_match(selector: &LabelSelector, parameters: &Parameters) -> bool {
    let mut labels = Labels::default();
    for (key, _) in selector.tests() {
        match lookup(&parameters.values, key) {
            Some(value) if value.contains(UNKNOWN) => return true,
            Some(value) => labels.insert(key, value.into()),
            None if parameters.is_guessed => return true,
            None => {}
        }
    }
    selector.matches(&labels)
}

fn list(deployer: Deployer<'_>, spec: &Tree) -> Result<Vec<Parameters>, Gap> {
    let mut elements: Vec<Tree> = spec.list("elements").to_vec();
    if let Some(text) = spec.field("elementsYaml").filter(|text| text.as_text() != Some("")) {
        let more = text.embedded().ok_or_else(|| unknown(deployer, text, "`elementsYaml` holds no list"))?;
        elements.extend(more.items().iter().cloned());
    }
    Ok(elements.iter().map(|element| Parameters::written_in(&deployer.object.file, element)).collect())
}

/// Which clusters Argo CD has is not in the repository. Often their names make no difference to what is deployed.
pub fn any_cluster() -> Parameters {
    let metadata = json!({"labels": {}, "annotations": {}});
    let values = json!({"name": UNKNOWN, "nameNormalized": UNKNOWN, "server": UNKNOWN, "metadata": metadata});
    Parameters { is_guessed: true, ..Parameters::of(values) }
}

fn git(deployer: Deployer<'_>, spec: &Tree) -> Result<Vec<Parameters>, Gap> {
    let ours = deployer.checkout.is(spec.word("repoURL"));
    let are_files = !spec.list("files").is_empty();
    let patterns = spec.list(if are_files { "files" } else { "directories" });
    let (excluding, including): (Vec<&Tree>, Vec<&Tree>) =
        patterns.iter().partition(|pattern| pattern.is_on("exclude"));
    let is_excluded = |name: &str| {
        let mut globs =
            excluding.iter().filter_map(|it| GlobBuilder::new(it.word("path")?).literal_separator(true).build().ok());
        globs.any(|glob| glob.compile_matcher().is_match(name))
    };
    let mut all = Vec::new();
    for pattern in including.iter().filter_map(|pattern| pattern.word("path")).filter(|_| ours != Ours::No) {
        let found = matching(&deployer.checkout.top, pattern.trim_start_matches('/'), &deployer.builder.bounds);
        for path in found.unwrap_or_default().into_iter().map(|found| found.path) {
            let name = deployer.checkout.name_of(&path);
            let is_hidden = name.split('/').any(|part| part.starts_with('.'));
            if is_excluded(&name) {
                continue;
            } else if are_files {
                all.extend(of_file(deployer, &path, &name, spec));
            } else if path.is_dir() && !is_hidden {
                all.push(Parameters::of(path_parameters(&name, None, spec)));
            }
        }
    }
    if all.is_empty() && ours != Ours::Yes {
        return Err(unknown(deployer, spec, "the generator reads another repository"));
    }
    Ok(all)
}

/// A file holds one set of parameters, or a list of them.
fn of_file(deployer: Deployer<'_>, path: &Path, name: &str, spec: &Tree) -> Vec<Parameters> {
    let Ok(file) = deployer.builder.source(path) else { return Vec::new() };
    let (folder, file_name) = name.rsplit_once('/').unwrap_or((".", name));
    let whole = file.trees().first().cloned().unwrap_or_else(Tree::empty);
    let with_path = |set: &Tree| {
        let mut parameters = Parameters::written_in(&file, set);
        parameters.lay_over(Parameters::of(path_parameters(folder, Some(file_name), spec)));
        parameters
    };
    whole.as_list().unwrap_or(std::slice::from_ref(&whole)).iter().map(with_path).collect()
}

fn path_parameters(folder: &str, file_name: Option<&str>, spec: &Tree) -> Value {
    let normalized =
        |name: &str| name.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric() && c != '.', "-");
    let segments: Vec<&str> = folder.split('/').collect();
    let basename = segments.last().copied().unwrap_or_default();
    let mut path =
        json!({"path": folder, "basename": basename, "basenameNormalized": normalized(basename), "segments": segments});
    if let Some(name) = file_name {
        path["filename"] = name.into();
        path["filenameNormalized"] = normalized(name).into();
    }
    match spec.word("pathParamPrefix") {
        Some(prefix) => Map::from_iter([(prefix.into(), json!({"path": path}))]).into(),
        None => json!({"path": path}),
    }
}

/// Each set of the first generator with each of the second, which may use the first's parameters.
fn matrix(deployer: Deployer<'_>, generators: &[Tree], nesting: usize) -> Result<Vec<Parameters>, Gap> {
    let [first, second] = generators else { return Ok(Vec::new()) };
    let mut all = Vec::new();
    for outer in generate(deployer, first, nesting)? {
        let mut second = second.clone();
        let elements = second.word("list.elementsYaml").filter(|text| text.contains("{{")).map(str::to_owned);
        let file = &deployer.object.file.path;
        let printed = elements
            .as_deref()
            .map(|text| deployer.builder.run_go_templates(&[text], std::slice::from_ref(&outer.values), file));
        let printed =
            printed.transpose().map_err(|gap| Gap { is_an_error: false, ..gap })?.map(|texts| texts.concat().concat());
        second.edit_texts(&mut |text| {
            *text = match &printed {
                Some(printed) if elements.as_deref() == Some(text) => printed.into(),
                _ => fill_in_known(text, &outer.values).into(),
            }
        });
        for mut inner in generate(deployer, &second, nesting)? {
            inner.lay_over(outer.clone());
            all.push(inner);
        }
        if all.len() > MAX_APPLICATIONS {
            let cause = format!("the matrix gives more than the limit of {MAX_APPLICATIONS} Applications");
            return Err(Gap::failed(deployer.error(first, cause)));
        }
    }
    Ok(all)
}

/// The sets of the first generator, each with those of the others laid over it that have its merge keys.
fn merge(deployer: Deployer<'_>, spec: &Tree, nesting: usize) -> Result<Vec<Parameters>, Gap> {
    let Some((first, others)) = spec.list("generators").split_first() else { return Ok(Vec::new()) };
    let keys_of = |parameters: &Parameters| -> Vec<Option<String>> {
        spec.list("mergeKeys").iter().map(|key| lookup(&parameters.values, key.as_text()?)).collect()
    };
    let is_open =
        |keys: &[Option<String>]| keys.iter().any(|key| key.as_deref().is_none_or(|key| key.contains(UNKNOWN)));
    let mut all = generate(deployer, first, nesting)?;
    let any_cluster = all.iter().find(|base| base.is_guessed && is_open(&keys_of(base))).cloned();
    let mut positions: HashMap<Vec<Option<String>>, usize> = all.iter().map(keys_of).zip(0..).collect();
    for other in others {
        for upper in generate(deployer, other, nesting)? {
            let keys = keys_of(&upper);
            if is_open(&keys) && upper.is_guessed {
                return Err(unknown(deployer, other, "the merge depends on the labels of Argo CD's clusters"));
            }
            // A set that names a cluster is taken as a sign that Argo CD has it.
            if let Some(base) = any_cluster.clone().filter(|_| !positions.contains_key(&keys)) {
                positions.insert(keys.clone(), all.len());
                all.push(base);
            }
            if let Some(base) = positions.get(&keys).and_then(|position| all.get_mut(*position)) {
                base.lay_over(upper);
            }
        }
    }
    Ok(all)
}
