//! Explains why Helm failed. Helm's error may hold secrets, so only text that is also in the chart is quoted.

use super::Chart;
use super::dependencies::lacking;
use super::files::ChartFiles;
use crate::templating::tool::{Cause, known_cause};
use crate::text::{clip, quoted};

/// Anything shorter could stand in a template by chance.
const MIN_QUOTED_CHARS: usize = 6;
const MAX_QUOTED_CHARS: usize = 400;

const REFUSED: &str = "execution error at";

const CAUSES: [(&str, &str); 14] = [
    ("failed parsing --set", "a --set is not of the form KEY=VALUE; a comma in a value needs a backslash before it"),
    (REFUSED, "the chart refuses these values"),
    ("YAML parse error on", "a template does not print valid YAML; a value may need `quote`"),
    ("parse error at", "a template has a syntax error, or calls an unknown function"),
    ("nil pointer evaluating", "a template reads a field of a value that is not set"),
    ("associated with template", "a template includes one that is not defined"),
    ("executing \"", "a template cannot be run with these values"),
    ("specifications of the schema", "the values do not match the chart's `values.schema.json`"),
    ("chart requires kubeVersion", "the chart's `kubeVersion` rules out the Kubernetes version that it is built for"),
    ("failed to parse", "a values file is not valid YAML"),
    ("cannot load values.yaml", "a `values.yaml` is not valid YAML"),
    ("cannot load Chart.yaml", "a `Chart.yaml` is not valid YAML"),
    ("chart.metadata", "a `Chart.yaml` lacks a field, or has an invalid one"),
    ("error unpacking", "a subchart in `charts` cannot be read"),
];

pub(super) fn cause_of(error: &str, chart: &Chart, files: &ChartFiles) -> Option<Cause> {
    if let Some((_, names)) = error.split_once("missing in charts/ directory:") {
        let missing = names.split(',').map(str::trim).filter(|name| chart.has_dependency(name));
        return Some(Cause::Other(lacking(&chart.file.path, missing)));
    }
    let mut cause = known_cause(error, &CAUSES)?.to_owned();
    if let Some(place) = error.split([' ', '(', ')', '"']).find_map(|word| template_line(word, files)) {
        cause += &format!(", at {place}");
    }
    let own_words = match error.split_once(REFUSED) {
        Some((_, rest)) => rest.split_once("): ").map(|(_, message)| message),
        None => error.split_once(" at <.").and_then(|(_, rest)| rest.split_once('>')).map(|(field, _)| field),
    };
    if let Some(words) = own_words.and_then(|words| written_part(words, files)) {
        cause += &format!(": {}", quoted(words));
    }
    Some(Cause::Failed(cause))
}

/// `chart/templates/a.yaml:3`, if the word names a template of the chart.
fn template_line(word: &str, files: &ChartFiles) -> Option<String> {
    let mut parts = word.split(':');
    let name = parts.next()?;
    files.template(name)?;
    let line = parts.next().and_then(|line| line.parse::<u32>().ok());
    Some(line.map_or(name.into(), |line| format!("{name}:{line}")))
}

/// The longest start of a message that appears in a template. The rest may be a value, and so a secret.
fn written_part(message: &str, files: &ChartFiles) -> Option<String> {
    let message = clip(message.split(" Use --debug flag").next()?.trim(), MAX_QUOTED_CHARS);
    let templates = || files.0.iter().flat_map(|part| part.templates.values());
    let is_written = |end: &usize| templates().any(|template| template.file.text.contains(&message[..*end]));
    let ends: Vec<usize> = message.char_indices().map(|(at, c)| at + c.len_utf8()).collect();
    let written = ends.partition_point(is_written);
    if written < MIN_QUOTED_CHARS {
        return None;
    }
    let rest = if written < ends.len() { "..." } else { "" };
    Some(format!("{}{rest}", &message[..*ends.get(written - 1)?]))
}
