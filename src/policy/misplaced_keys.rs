//! Says where a key belongs if it is at the wrong level of a file, by searching the file's JSON Schema.

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::syntax::{SyntaxError, Tree, read_strict_with};
use crate::text::quoted;

/// Like `read_strict`. `schema` describes `T`, and is only made for an error.
pub fn read_placed<T: DeserializeOwned>(tree: &Tree, schema: impl Fn() -> Value) -> Result<T, SyntaxError> {
    read_strict_with(tree, |key| {
        let schema = schema();
        let mut homes = Vec::new();
        find_homes(key, &schema, "", &schema, &mut homes);
        let homes: Vec<String> = homes.iter().map(|home| describe(home)).collect();
        (!homes.is_empty()).then(|| format!("it belongs {}", homes.join(", or ")))
    })
}

fn describe(home: &str) -> String {
    match home.strip_suffix("[]") {
        _ if home.is_empty() => "at the top level".into(),
        Some(list) => format!("in an entry of {}", quoted(list)),
        None => format!("under {}", quoted(home)),
    }
}

/// Adds the path of each map that takes `key`, at or below `path`, which `part` describes. No schema here has a cycle.
fn find_homes(key: &str, part: &Value, path: &str, whole: &Value, homes: &mut Vec<String>) {
    let referred = part["$ref"].as_str().and_then(|reference| whole.pointer(reference.trim_start_matches('#')));
    let alternatives = ["allOf", "anyOf"].into_iter().filter_map(|word| part[word].as_array()).flatten();
    for same in referred.into_iter().chain(alternatives) {
        find_homes(key, same, path, whole, homes);
    }
    if let Some(items) = part.get("items") {
        find_homes(key, items, &format!("{path}[]"), whole, homes);
    }
    if let Some(named) = part.get("additionalProperties").filter(|named| named.get("$ref").is_some()) {
        find_homes(key, named, &format!("{path}.NAME"), whole, homes);
    }
    let Some(properties) = part["properties"].as_object() else { return };
    if properties.contains_key(key) {
        homes.push(path.into());
    }
    for (name, property) in properties {
        find_homes(key, property, format!("{path}.{name}").trim_start_matches('.'), whole, homes);
    }
}
