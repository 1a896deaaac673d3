//! Holds the reader against what kubectl makes of the same text.

use serde_json::{Value as Json, json};

use super::*;

fn read(text: &str) -> Vec<Json> {
    documents(text).map(|document| document.unwrap().1.to_json()).collect()
}

fn error(text: &str) -> SyntaxError {
    documents(text).find_map(Result::err).unwrap()
}

#[test]
fn types_scalars_as_kubectl_does() {
    let cases = [
        ("[y, Yes, ON, true, n, No, off]", json!([true, true, true, true, false, false, false])),
        (
            "[yEs, 'yes', !!str yes, !foo 1, 1:30, 2024-01-01, =]",
            json!(["yEs", "yes", "yes", "1", "1:30", "2024-01-01", "="]),
        ),
        (
            "[010, 0o10, 080, 0x1F, 0b11, 1_000, +5, 1e3, 80.0, -7, 1.5]",
            json!([8, 8, 80, 31, 3, 1000, 5, 1000, 80, -7, 1.5]),
        ),
        ("[~, null, 1.2.3, 0x, +inf, --5, 0x-1]", json!([null, null, "1.2.3", "0x", "+inf", "--5", "0x-1"])),
        ("[!!binary aGk=, !!int '3']", json!(["hi", 3])),
        ("{y: 1, off: 2, 010: 3, 1.0: 4}", json!({"true": 1, "false": 2, "8": 3, "1": 4})),
    ];
    for (text, expected) in cases {
        assert_eq!(read(text), [expected], "{text}");
    }
}

#[test]
fn merge_keys_override_what_stands_before_them() {
    let text =
        "a: &a {k: 1, p: 1}\nb: &b {k: 2, q: 2}\nbefore: {k: 0, <<: *a}\nafter: {<<: *a, k: 0}\nboth: {<<: [*a, *b]}";
    let (_, tree) = documents(text).next().unwrap().unwrap();
    let json = tree.to_json();
    assert_eq!(json["before"]["k"], 1);
    assert_eq!(json["after"]["k"], 0);
    assert_eq!(json["both"], json!({"k": 1, "p": 1, "q": 2}));
    assert!(tree.get("after").unwrap().as_map().unwrap().lost().is_empty());
}

#[test]
fn the_last_duplicate_wins_and_the_first_is_remembered() {
    for text in ["a: {x: 1}\na: {z: 2}", r#"{"a": {"x": 1}, "a": {"z": 2}}"#] {
        let (_, tree) = documents(text).next().unwrap().unwrap();
        assert_eq!(tree.to_json(), json!({"a": {"z": 2}}));
        assert_eq!(tree.as_map().unwrap().lost()[0].node.to_json(), json!({"x": 1}));
    }
}

#[test]
fn splits_documents() {
    let two = [json!({"a": 1}), json!({"b": 2})];
    for text in [
        "---\n# nothing\n--- # comment\na: 1\n---\nnull\n---\nb: 2\n---\n",
        "{\"a\": 1}{\"b\":\t2}",
        "{\"a\": 1}\n---\nb: 2",
        "{a: 1}\n---\n{b: 2}",
        "a: 1\n...\nignored: [\n---\nb: 2",
        "a: 1\n\u{feff}---\nb: 2",
    ] {
        assert_eq!(read(text), two, "{text}");
    }
}

#[test]
fn a_broken_document_names_its_line_and_hides_no_other() {
    let results: Vec<_> = documents("a: 1\n---\nb: 1\n c: 2\n---\nd: 1\n").collect();
    assert_eq!(results.iter().map(Result::is_ok).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(results[1].as_ref().unwrap_err().at.line, 4);
    assert_eq!(error("a: 1\n--- {b: 2}").at.line, 2);
    assert_eq!(error("{\n\"a\": 1\n\"b\": 2}").at.line, 3);
    assert_eq!(error("  a: 1\nb: 2").at.line, 2);
    assert!(error("a: 1\nb:\u{a0}2\nc: 3").message.contains("line 2 has a no-break space"));
    assert!(error("a\0:\0").message.contains("UTF-16"));
}

#[test]
fn decodes_what_editors_save() {
    let utf16 = |order: fn(u16) -> [u8; 2]| "\u{feff}a: é\r\n".encode_utf16().flat_map(order).collect::<Vec<u8>>();
    for bytes in [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), "\u{feff}a: é\r".into()] {
        assert_eq!(decode(&bytes), "a: é\n");
    }
}

#[test]
fn refuses_bombs() {
    let mut laughs = String::from("a0: &a0 [x, x, x, x, x, x, x, x, x]\n");
    let mut tower = String::from("a0: &a0 x\n");
    for level in 1..12 {
        laughs += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
        tower += &format!("a{level}: &a{level} {}*a{} {}\n", "[".repeat(100), level - 1, "]".repeat(100));
    }
    assert!(error(&laughs).message.contains("aliases expand past"));
    let deep_json = format!("{}1{}", "{\"a\":".repeat(5000), "}".repeat(5000));
    for text in [tower, "[".repeat(100_000), "- ".repeat(100_000), deep_json] {
        assert!(error(&text).message.contains("nested deeper"), "{}", error(&text));
    }
    assert!(error("a: &a [*a]").message.contains("alias"));
}

#[test]
fn locates_fields_or_their_nearest_ancestor() {
    let yaml = "x: 1\n---\nspec:\n  list:\n    - {é: 1, b: two}\n";
    let json = "{\"x\": 1}\n\n{\"spec\":\n{\"list\": [\n {\"é\": 1,   \"b\": 2}]}}";
    for (text, end) in [(yaml, 20), (json, 19)] {
        let (document, _) = documents(text).nth(1).unwrap().unwrap();
        let tree = document.reread(text).unwrap();
        let span = tree.locate(&FieldPath::of("spec.list").index(0).entry("b"));
        assert_eq!((span.start.line, span.end.column - span.start.column, span.end.column), (5, 6, end));
        assert_eq!(tree.locate(&FieldPath::of("spec.absent.deeper")).start.line, 3);
    }
}

#[test]
fn written_yaml_reads_back_the_same() {
    let words = [
        "yes",
        "y",
        "N",
        "off",
        "010",
        "0o7",
        "0b1",
        "1_000",
        "1e3",
        "+5",
        ".5",
        "1.",
        "0x1F",
        "",
        " a",
        "a ",
        "~",
        "null",
        "<<",
        "a: b",
        "a #b",
        "- a",
        "---",
        "---a",
        "...",
        "a\n---\nb",
        "a\n",
        "\n a\n\n",
        "\u{1b}[0m",
        "\u{85}",
        "é",
        "*a",
        "{a}",
        "1_",
        "0_8",
        "0X1f",
    ];
    let long = "word ".repeat(60) + "end";
    for word in words.into_iter().chain([long.as_str()]) {
        let value = json!({word: [word, {"k": word}], "empty": {}, "none": [], "number": 1.5});
        assert_eq!(read(&to_yaml(&value).unwrap()), [value], "{word:?}");
    }
}
