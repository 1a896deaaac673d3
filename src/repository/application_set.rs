//! The Applications that an ApplicationSet makes.

use std::cell::Cell;
use std::sync::Arc;

use foldhash::HashMap;
use serde_json::Value;

use super::argo;
use super::deployer::{Deployer, Written};
use super::generators::{any_cluster, generate};
use super::parameters::{Filled, Parameters, UNKNOWN, is_a_name, lookup, replace_actions};
use super::target::{Target, What};
use crate::input::CHART_FILE;
use crate::manifest::SourceFile;
use crate::syntax::{Entry, Tree};
use crate::templating::{Gap, Reason};
use crate::text::Str;

const PATCH: &str = "templatePatch";

/// What each text of a template has become.
type Printed = HashMap<Str, String>;

pub fn targets(deployer: Deployer<'_>) -> Vec<Target> {
    let Some(spec) = deployer.object.tree.field("spec") else { return Vec::new() };
    let of_generator = |generator: &Tree| {
        let Some(template) = template_of(spec, generator) else { return Vec::new() };
        let made = generate(deployer, generator, 0).and_then(|all| {
            let printed =
                if spec.is_on("goTemplate") { run_go_templates(deployer, &template, &all)? } else { Vec::new() };
            Ok(targets_of(deployer, &template, &all, &printed))
        });
        made.unwrap_or_else(|gap| not_followed(deployer, &template, gap))
    };
    spec.list("generators").iter().flat_map(of_generator).collect()
}

fn template_of(spec: &Tree, generator: &Tree) -> Option<Tree> {
    let of_generator = generator.entries().iter().find_map(|entry| entry.node.field("template"));
    let layers: Vec<&Tree> = of_generator.into_iter().chain(spec.field("template")).collect();
    Some(what_matters(&Tree::merged(&layers)?, spec))
}

/// The charts that the template names without any parameter are still not deployed with their defaults.
fn not_followed(deployer: Deployer<'_>, template: &Tree, gap: Gap) -> Vec<Target> {
    let mut charts: Vec<Target> = Vec::new();
    for target in targets_of(deployer, template, &[any_cluster()], &[]) {
        let release = match target.what {
            What::Chart(_, release, _) => Some(release),
            What::Unbuildable(..) if target.path.join(CHART_FILE).is_file() => None,
            _ => continue,
        };
        charts.push(Target { what: What::Unbuildable(gap.clone(), release), ..target });
    }
    if charts.is_empty() { vec![deployer.unbuildable(gap)] } else { charts }
}

/// `printed` has what Helm has made of the template's texts, for each set of parameters.
fn targets_of(deployer: Deployer<'_>, template: &Tree, all: &[Parameters], printed: &[Printed]) -> Vec<Target> {
    let mut targets = Vec::new();
    let mut without_a_folder = None;
    for (index, parameters) in all.iter().enumerate() {
        let Written { id, file, .. } = deployer.object;
        let filled = Filled { template: file.clone(), written: parameters.written.clone() };
        let file = SourceFile::made(&file.path, String::new(), Arc::new(filled));
        let application = Written { id: *id, file, tree: application(template, parameters, printed.get(index)) };
        for mut target in argo::targets(Deployer { object: &application, ..deployer }, "spec.template.spec") {
            if target.name.as_ref().is_some_and(|name| name.contains(UNKNOWN)) {
                target.name = Some(deployer.name().into());
            }
            let files = parameters.written.iter().map(|(file, _)| file.path.clone());
            target.parameter_files = files.filter(|path| *path != application.file.path).collect();
            // If a guessed cluster has no folder, this Argo CD does not have that cluster.
            match &mut target.what {
                What::Unbuildable(gap, None)
                    if parameters.is_guessed && matches!(gap.reason, Reason::PathMissing | Reason::RemoteSource) =>
                {
                    gap.is_an_error = false;
                    without_a_folder.get_or_insert(target);
                }
                _ => targets.push(target),
            }
        }
    }
    if targets.is_empty() { without_a_folder.into_iter().collect() } else { targets }
}

/// One Application, with its positions in the set.
fn application(template: &Tree, Parameters { values, is_guessed, .. }: &Parameters, printed: Option<&Printed>) -> Tree {
    let value_of =
        |name: &str| lookup(values, name).or_else(|| is_guessed.then(|| UNKNOWN.into()).filter(|_| is_a_name(name)));
    let mut application = template.clone();
    application.edit_texts(&mut |text| {
        *text = match printed.and_then(|printed| printed.get(text)) {
            Some(printed) => printed.replace("<no value>", UNKNOWN).into(),
            None => replace_actions(text, value_of).into(),
        }
    });
    let patch = application.field(PATCH).and_then(Tree::embedded);
    patch.and_then(|patch| Tree::merged(&[&patch, &application])).unwrap_or(application)
}

/// The parts of a template that decide what is deployed, with the set's patch beside them.
fn what_matters(template: &Tree, spec: &Tree) -> Tree {
    let part = |key: &str, kept: &[&str]| {
        let Entry { key_span, node, .. } = template.as_map()?.entry(key)?;
        let entries = node.entries().iter().filter(|entry| kept.contains(&entry.key.as_str())).cloned().collect();
        Some(Entry::new(key, *key_span, Tree::of_entries(entries, node.span)))
    };
    let patch = spec.as_map().and_then(|spec| spec.entry(PATCH)).cloned();
    let entries = [part("metadata", &["name"]), part("spec", &["source", "sources", "destination"]), patch];
    Tree::of_entries(entries.into_iter().flatten().collect(), template.span)
}

/// For each set of parameters, what becomes of the texts that do more than name one.
fn run_go_templates(deployer: Deployer<'_>, template: &Tree, all: &[Parameters]) -> Result<Vec<Printed>, Gap> {
    let mut texts: Vec<Str> = Vec::new();
    template.clone().edit_texts(&mut |text| {
        let does_more = Cell::new(false);
        replace_actions(text, |action| {
            does_more.set(does_more.get() || !(action.starts_with('.') && is_a_name(action)));
            None
        });
        texts.extend(does_more.get().then(|| text.clone()));
    });
    if texts.is_empty() || all.is_empty() {
        return Ok(Vec::new());
    }
    let values: Vec<Value> = all.iter().map(|parameters| parameters.values.clone()).collect();
    let for_helm: Vec<String> = texts.iter().map(|text| replace_actions(text, in_helms_words)).collect();
    let for_helm: Vec<&str> = for_helm.iter().map(String::as_str).collect();
    let printed = deployer.builder.run_go_templates(&for_helm, &values, &deployer.object.file.path).map_err(|gap| {
        match gap.reason {
            Reason::BuildFailed => {
                Gap::note(Reason::UnknownGenerator, deployer.error(template, "Berth cannot run its Go template"), "")
            }
            _ => gap,
        }
    })?;
    Ok(printed.into_iter().map(|printed| texts.iter().cloned().zip(printed).collect()).collect())
}

/// Argo CD's own `normalize` and `slugify` turn a text into a name. Helm lacks them.
fn in_helms_words(action: &str) -> Option<String> {
    const TO_A_NAME: &str = r#"lower | replace "_" "-" | replace "/" "-" | replace " " "-""#;
    let function =
        ["normalize", "slugify"].into_iter().find(|name| action.split([' ', '|']).any(|word| word == *name))?;
    let piped = match action.strip_prefix(function) {
        Some(argument) => format!("{argument} | {TO_A_NAME}"),
        None => action.replace(function, TO_A_NAME),
    };
    Some(format!("{{{{{piped}}}}}"))
}
