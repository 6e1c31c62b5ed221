//! `content@1.0.0`. Records pin these documents, so none of them may ever change.

use serde_json::json;

use super::components::{Canonicalizer, FORM};

const MULTIPART: &str = "multipart/form-data; boundary=b";

fn content() -> Canonicalizer {
    let number = json!({ "type": "integer" });
    let numbers = json!({ "type": "array", "items": number });
    let line = json!({ "type": "object", "properties": { "n": number, "tags": numbers, "at": { "type": "object" } } });
    let properties = json!({
        "lines": { "type": "array", "items": line },
        "line": line,
        "ids[]": numbers,
        "names": { "type": "array", "items": { "type": "string" } },
        "csv": { "type": "array", "items": number, "x-delimiter": "," },
        "flag": { "type": "boolean" },
        "file": { "type": "string" },
    });
    let options = json!({ "media_types": ["application/*+json", "text/json", FORM, "multipart/form-data"], "binary_types": ["*/*"] });
    Canonicalizer::with("content", &json!({ "type": "object", "properties": properties }), &options, &[]).unwrap()
}

#[test]
fn forms_are_read_as_frameworks_write_them() {
    let content = content();
    for (form, expected) in [
        (
            "lines[][n]=1&lines[][tags][]=2&lines[][tags][]=3&lines[][n]=4",
            r#"{"lines":[{"n":1,"tags":[2,3]},{"n":4}]}"#,
        ),
        (
            "lines[][at][x]=a&lines[][at][y]=b&lines[][at][x]=c",
            r#"{"lines":[{"at":{"x":"a","y":"b"}},{"at":{"x":"c"}}]}"#,
        ),
        ("ids[]=1&csv=1,2&flag=True", r#"{"csv":[1,2],"flag":true,"ids[]":[1]}"#),
        (r#"line={"n":1}&lines={"n":2}&lines={"n":3}"#, r#"{"line":{"n":1},"lines":[{"n":2},{"n":3}]}"#),
        ("names=[1]", r#"{"names":["[1]"]}"#),
        ("", "{}"),
    ] {
        assert_eq!(content.form(form).as_deref(), Ok(expected));
    }
}

#[test]
fn the_media_type_decides_how_a_body_is_read() {
    let content = content();
    let part = |head: &str, text: &str| format!("--b\r\nContent-Disposition: form-data; {head}\r\n\r\n{text}\r\n--b--");
    for (media_type, body, expected) in [
        ("application/merge-patch+json", "{ }".into(), "{}"),
        ("text/json", "{ }".into(), "{}"),
        ("application/json", "{ }".into(), r#""data:application/json;base64,eyB9""#),
        ("a/b; filename=c", "x".into(), r#""data:a/b;%66ilename=c;base64,eA==""#),
        (MULTIPART, part("name=file", "é"), r#"{"file":"é"}"#),
        (MULTIPART, part("name=file", "\0"), r#"{"file":"data:text/plain;base64,AA=="}"#),
        (MULTIPART, part("name=file; filename=\"\"", ""), r#"{"file":"data:text/plain;filename=;base64,"}"#),
    ] {
        assert_eq!(content.body(media_type, &body).as_deref(), Ok(expected), "{body}");
    }
    assert!(content.body("multipart/mixed; boundary=b", part("name=a", "")).unwrap_err().starts_with("takes "));
    assert!(
        content.body(MULTIPART, format!("text\r\n{}", part("name=a", ""))).unwrap_err().contains("outside its parts")
    );
}

#[test]
fn options_that_cannot_work_are_refused() {
    for (options, reason) in [
        (json!({}), "list what the route takes"),
        (json!({ "media_types": ["application/xml"] }), "list it in `binary_types`"),
        (json!({ "media_types": ["application/json"], "other": 1 }), "unknown field `other`"),
    ] {
        assert!(Canonicalizer::with("content", &json!({}), &options, &[]).err().unwrap().contains(reason));
    }
}
