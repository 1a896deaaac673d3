use serde_json::{Value, json};

use super::*;
use crate::input::FileError;
use crate::syntax::to_yaml;

fn load(bytes: impl AsRef<[u8]>) -> Result<String, FileError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let mut written = Vec::new();
    write_snapshot(&read_snapshots(&[file.path().into()], &[], &mut |_, _| {})?, false, &mut written).unwrap();
    Ok(String::from_utf8(written).unwrap())
}

/// Large enough to be streamed.
fn nodes(with_kind: bool) -> Value {
    let node = |number: usize| {
        let mut node = json!({"metadata": {"name": format!("n{number}"), "labels": {"on": "yes"}, "annotations": {"note": "é".repeat(6000)}}});
        if with_kind {
            node = json!({"apiVersion": "v1", "kind": "Node", "metadata": node["metadata"]});
        }
        node
    };
    (0..200).map(node).collect()
}

#[test]
fn every_way_of_saving_a_large_snapshot_gives_the_same_cluster() {
    let (list, typed) = (
        json!({"apiVersion": "v1", "items": nodes(true), "kind": "List"}),
        json!({"items": nodes(false), "kind": "NodeList", "apiVersion": "v1"}),
    );
    let clean = load(list.to_string()).unwrap();
    assert_eq!((clean.lines().count(), load(&clean).unwrap() == clean), (202, true));
    let pretty = format!("\u{feff}{list:#}").replace('\n', "\r\n");
    let variants = [
        pretty.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        pretty.into_bytes(),
        typed.to_string().into_bytes(),
        list.to_string()
            .replace(r#"{"apiVersion":"v1","kind":"Node""#, r#"{"spec":{},"apiVersion":"v1","kind":"Node""#)
            .into_bytes(),
        list.to_string().replace(r#""on":"yes""#, r#""on":"yes"},"labels":{"on":"yes""#).into_bytes(),
        nodes(true).as_array().unwrap().iter().map(Value::to_string).collect::<String>().into_bytes(),
        to_yaml(&typed).unwrap().replace('\n', "\r\n").into_bytes(),
    ];
    for (index, variant) in variants.iter().enumerate() {
        assert!(load(variant).unwrap() == clean, "variant {index}");
    }
}

#[test]
fn a_broken_snapshot_is_an_error_and_never_an_empty_cluster() {
    let large = format!("{:#}", json!({"apiVersion": "v1", "kind": "List", "items": nodes(true)}));
    let cut = load(&large.as_bytes()[..large.len() - 40]).unwrap_err();
    assert!(cut.message.contains("invalid JSON") && cut.line > Some(2000), "{cut}");
    let line = large.lines().position(|line| line.contains("\"n150\"")).unwrap() as u32 + 1;
    assert_eq!(load(large.replace("\"n150\"", "150")).unwrap_err().line, Some(line));
    for (text, cause) in [
        ("", "empty"),
        ("apiVersion: v1\nkind: List\nitems: []", "no cluster facts"),
        ("The connection to the server was refused", "no `kind`"),
        ("{apiVersion: v1, kind: Node, metadata: {}}", "no `metadata.name`"),
        ("{apiVersion: v1, kind: Node, metadata: {name: a, labels: {b: 1}}}", "must be a string"),
    ] {
        assert!(load(text).unwrap_err().message.contains(cause), "{text}");
    }
}
