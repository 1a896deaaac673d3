//! Has Helm run the Go templates of an ApplicationSet, which have the same functions as a chart's.

use std::ffi::OsString;
use std::path::Path;

use serde_json::{Value, json};

use crate::input::{CHART_FILE, FileError};
use crate::syntax::documents;
use crate::templating::tool::Call;
use crate::templating::{Builder, Gap};

/// The results stand in an object, since Helm takes nothing else.
const RESULTS: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: results}
results:
{{- range $parameters := .Files.Get "parameters.json" | fromJsonArray }}
  -
{{- range $index := until COUNT }}
    - {{ include (printf "text-%d" $index) $parameters | toJson }}
{{- end }}
{{- end }}
"#;

impl Builder {
    /// For each set of parameters, what each text becomes. `file` is where the texts are written.
    pub fn run_go_templates(&self, texts: &[&str], parameters: &[Value], file: &Path) -> Result<Vec<Vec<String>>, Gap> {
        self.may_run(file)?;
        let args: [OsString; 2] = ["template".into(), self.folder_with(chart_of(texts, parameters), file)?.into()];
        let output = self.run(&Call { program: "helm", args: &args, recipe: file, cause_of: &|_| None })?;
        let results = documents(&output).flatten().find_map(|(_, tree)| Some(tree.get("results")?.to_json()));
        let results = results.and_then(|results| serde_json::from_value(results).ok());
        results.ok_or_else(|| Gap::failed(FileError::new(file, "`helm` printed nothing for its templates")))
    }
}

/// The files of a chart that prints each text for each set of parameters.
fn chart_of(texts: &[&str], parameters: &[Value]) -> Vec<(String, String)> {
    let define = |(index, text): (usize, &&str)| format!("{{{{ define \"text-{index}\" }}}}{text}{{{{ end }}}}");
    vec![
        (CHART_FILE.into(), "{apiVersion: v2, name: texts, version: 1.0.0}".into()),
        ("parameters.json".into(), json!(parameters).to_string()),
        ("templates/_texts.tpl".into(), texts.iter().enumerate().map(define).collect()),
        ("templates/results.yaml".into(), RESULTS.replace("COUNT", &texts.len().to_string())),
    ]
}
