//! Snapshot files. The watch loop and live reads are tested against a scripted API server, in `tests/cli`.

use rstest::rstest;
use serde_json::{Value, json};

use super::{SnapshotFormat, read_snapshots, write_snapshot};
use crate::input::FileError;
use crate::syntax::to_yaml;

fn load(bytes: impl AsRef<[u8]>) -> Result<String, FileError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    let cluster =
        read_snapshots(&[file.path().into()], &crate::input::Excludes::default(), &[], &mut |_, _| {})?.cluster;
    let mut written = Vec::new();
    write_snapshot(&cluster, SnapshotFormat::Json, &mut written).unwrap();
    Ok(String::from_utf8(written).unwrap())
}

/// Large enough together to be streamed.
fn metadata() -> impl Iterator<Item = Value> {
    let annotations = json!({"note": "é".repeat(6000)});
    (0..200)
        .map(move |number| json!({"name": format!("n{number}"), "labels": {"on": "yes"}, "annotations": annotations}))
}

fn nodes() -> Vec<Value> {
    metadata().map(|metadata| json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})).collect()
}

fn list() -> Value {
    json!({"apiVersion": "v1", "items": nodes(), "kind": "List"})
}

/// As the API serves it: the items have no kind, and here the list's comes after them.
fn typed_list() -> Value {
    let items: Value = metadata().map(|metadata| json!({"metadata": metadata})).collect();
    json!({"items": items, "kind": "NodeList", "apiVersion": "v1"})
}

fn saved_on_windows() -> String {
    format!("\u{feff}{:#}", list()).replace('\n', "\r\n")
}

fn edited(from: &str, to: &str) -> String {
    let text = list().to_string();
    assert!(text.contains(from));
    text.replace(from, to)
}

#[rstest]
#[case::by_berth(load(list().to_string()).unwrap())]
#[case::indented_with_crlf(saved_on_windows())]
#[case::utf16(saved_on_windows().encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>())]
#[case::typed(typed_list().to_string())]
#[case::kind_not_first(edited(r#"{"apiVersion":"v1","kind":"Node""#, r#"{"spec":{},"apiVersion":"v1","kind":"Node""#))]
#[case::repeated_key(edited(r#""on":"yes""#, r#""on":"yes"},"labels":{"on":"yes""#))]
#[case::one_object_after_another(nodes().iter().map(Value::to_string).collect::<String>())]
#[case::yaml(to_yaml(&typed_list()).unwrap().replace('\n', "\r\n"))]
fn every_way_of_saving_a_large_snapshot_gives_the_same_cluster(#[case] saved: impl AsRef<[u8]>) {
    let clean = load(list().to_string()).unwrap();
    assert_eq!(clean.lines().count(), 202);
    assert_eq!(load(saved).unwrap(), clean);
}

#[rstest]
#[case::before_the_items(edited(r#""items""#, r#""coveredKinds":["Pod","OfALaterRelease"],"items""#))]
#[case::after_them(edited(r#""kind":"List""#, r#""kind":"List","coveredKinds":["Pod"]"#))]
#[case::small("{apiVersion: v1, kind: NodeList, coveredKinds: [Pod], items: [{metadata: {name: a}}]}")]
fn a_snapshot_keeps_what_it_covers(#[case] saved: impl AsRef<[u8]>) {
    let written: Value = serde_json::from_str(&load(saved).unwrap()).unwrap();
    assert_eq!(written["coveredKinds"], json!(["Pod", "Node"]));
}

#[test]
fn files_that_do_not_say_what_they_cover_give_a_snapshot_that_does_not() {
    assert!(!load(list().to_string()).unwrap().contains("coveredKinds"));
}

#[test]
fn a_large_snapshot_that_is_cut_off_is_an_error() {
    let whole = format!("{:#}", list());
    let error = load(&whole.as_bytes()[..whole.len() - 40]).unwrap_err();
    assert!(error.message.contains("invalid JSON"), "{error}");
    assert!(error.line > Some(2000), "{error}");
}

#[test]
fn an_error_in_a_large_snapshot_names_its_line() {
    let whole = format!("{:#}", list());
    let line = whole.lines().position(|line| line.contains("\"n150\"")).unwrap() as u32 + 1;
    assert_eq!(load(whole.replace("\"n150\"", "150")).unwrap_err().line, Some(line));
}

#[rstest]
#[case::empty_file("", "empty")]
#[case::empty_list("apiVersion: v1\nkind: List\nitems: []", "no cluster facts")]
#[case::error_message("The connection to the server was refused", "no `kind`")]
#[case::nameless("{apiVersion: v1, kind: Node, metadata: {}}", "no `metadata.name`")]
#[case::mistyped("{apiVersion: v1, kind: Node, metadata: {name: a, labels: {b: 1}}}", "must be a string")]
fn a_broken_snapshot_is_never_an_empty_cluster(#[case] text: &str, #[case] cause: &str) {
    let error = load(text).unwrap_err();
    assert!(error.message.contains(cause), "{error}");
}
