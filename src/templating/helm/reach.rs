//! Tells whether the parts of a placement field are anywhere in what a chart has rendered.

use foldhash::{HashMap, HashSet};

use super::template::has_word;
use crate::manifest::shapes::has_placeholder;
use crate::syntax::{FieldPath, FlowYaml, Scalar, Step, Tree, Value, documents};

/// A rendered field whose name has one of these is about placement, be it a pod's or an operator's.
const PLACING_WORDS: [&str; 7] = ["selector", "affinity", "toleration", "spread", "classname", "scheduler", "node"];

/// A part of a field that reaches a pod as a whole or not at all: a label, an element of a list, a name.
pub struct Piece {
    pub path: FieldPath,
    pub text: String,
    /// The words to look for in the output. They survive if a chart turns, say, a selector into an affinity.
    words: Vec<String>,
}

/// Splits the placement field `field`, which is at `path`, into pieces.
pub fn pieces(field: &str, path: &FieldPath, value: &Tree) -> Vec<Piece> {
    let piece = |step: Option<Step>, part: &Tree| {
        let mut words = Vec::new();
        collect_words(part, false, &mut words);
        let text = match step.as_ref().and_then(Step::key) {
            Some(key) if field == "nodeSelector" => {
                words.push(key.into());
                format!("{key}={}", part.as_written().unwrap_or_default())
            }
            _ => FlowYaml::of(part).to_string(),
        };
        words.retain(|word| !has_placeholder(word));
        Piece { path: step.into_iter().fold(path.clone(), FieldPath::step), text, words }
    };
    let mut pieces = Vec::new();
    for (index, item) in value.items().iter().enumerate() {
        pieces.push(piece(Some(Step::Index(index)), item));
    }
    for entry in value.entries() {
        if field != "affinity" || entry.node.as_map().is_some() {
            pieces.push(piece(Some(Step::Field(entry.key.clone())), &entry.node));
        }
    }
    if value.as_text().is_some() {
        pieces.push(piece(None, value));
    }
    pieces
}

/// The scalars at or below a value, as Helm prints them.
fn collect_words(value: &Tree, with_keys: bool, words: &mut Vec<String>) {
    match &value.value {
        Value::Scalar(Scalar::Null, _) => {}
        Value::Scalar(Scalar::Text, text) => words.push(text.as_str().into()),
        Value::Scalar(..) => words.push(value.to_json().to_string()),
        Value::List(items) => {
            for item in items {
                collect_words(item, with_keys, words);
            }
        }
        Value::Map(map) => {
            for entry in map.entries() {
                words.extend(with_keys.then(|| entry.key.to_string()));
                collect_words(&entry.node, with_keys, words);
            }
        }
    }
}

/// The places of the output to which a placement field may have gone.
#[derive(Default)]
pub struct Rendered {
    /// The words of each field that is about placement, and the fields that have a word.
    fields: Vec<HashSet<String>>,
    with_word: HashMap<String, Vec<usize>>,
    /// An operator's chart passes the fields of its pods on in a configuration file or an argument.
    texts: Vec<String>,
}

impl Rendered {
    /// What a chart has put into its own objects, and what it has passed on to the releases that it deploys.
    pub fn of(output: &str) -> (Self, Self) {
        let (mut own, mut passed_on) = (Self::default(), Self::default());
        for (_, tree) in documents(output).flatten() {
            match tree.text_at("kind") {
                Some("CustomResourceDefinition") => {}
                Some("Application" | "ApplicationSet" | "HelmRelease") => passed_on.add(&tree),
                _ => own.add(&tree),
            }
        }
        (own, passed_on)
    }

    fn add(&mut self, value: &Tree) {
        self.texts.extend(value.as_text().filter(|text| text.contains([':', '='])).map(str::to_owned));
        for item in value.items() {
            self.add(item);
        }
        // An environment variable has its name beside its value.
        let name = value.text_at("name").filter(|_| value.get("value").is_some());
        for entry in value.entries() {
            if is_placing(&entry.key) || name.is_some_and(is_placing) {
                self.add_field(&entry.node);
            }
            self.add(&entry.node);
        }
    }

    fn add_field(&mut self, value: &Tree) {
        let mut words = Vec::new();
        collect_words(value, true, &mut words);
        let words: HashSet<String> = words.into_iter().collect();
        for word in &words {
            self.with_word.entry(word.clone()).or_default().push(self.fields.len());
        }
        self.fields.push(words);
    }

    /// Whether one place has all the words of a piece.
    pub fn has(&self, Piece { words, .. }: &Piece) -> bool {
        let candidates = words.iter().map(|word| self.with_word.get(word).map_or(&[][..], Vec::as_slice));
        let Some(candidates) = candidates.min_by_key(|fields| fields.len()) else { return true };
        candidates.iter().any(|field| words.iter().all(|word| self.fields[*field].contains(word)))
            || self.texts.iter().any(|text| words.iter().all(|word| word.is_empty() || has_word(text, word)))
    }
}

/// Whether a field of this name is about placement.
pub fn is_placing(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    PLACING_WORDS.iter().any(|word| name.contains(word))
}
