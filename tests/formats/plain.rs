//! `plain@1.0.0` gives two requests one document exactly when they are the same.

use std::collections::HashMap;
use std::sync::LazyLock;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use wasmtime::component::{Component, Linker};
use wasmtime::{Config, Engine, ResourceLimiter, Store};

use super::components::{Body, Canonicalizer, FORM, Request, canonical_json, canonicalizer, request_with_body};
use super::inputs::{self, mutated, number_text, seeded};
use crate::support::repository;

const JSON: &str = "application/json";
const MULTIPART: &str = "multipart/form-data; boundary=b";

fn document(request: &Request) -> String {
    static PLAIN: LazyLock<Canonicalizer> = LazyLock::new(|| Canonicalizer::unconfigured("plain"));
    let canonical = PLAIN.call(request).expect("plain refuses nothing");
    assert!(canonical.volatile.is_empty() && canonical.legacy.is_none());
    canonical.document
}

fn post(media_type: &str, bytes: impl AsRef<[u8]>) -> Request {
    let request = request_with_body(media_type, bytes);
    request.with("method", "POST").with("path", "/pay").with("query", "").with("omit", "[]")
}

fn bodiless() -> Request {
    Request { body: Body::Absent, ..post("", "") }
}

impl Request {
    /// Sets one of the pairs in which the host describes the request.
    fn with(mut self, name: &str, value: &str) -> Self {
        self.path.retain(|pair| pair.0 != name);
        self.path.push((name.into(), value.into()));
        self
    }
}

/// How the body was read: `json`, `pairs`, `parts` or `bytes`.
fn reading(document: &str) -> String {
    let document: Value = serde_json::from_str(document).unwrap();
    document["body"].as_object().and_then(|body| body.keys().next().cloned()).unwrap_or_default()
}

/// The inputs of one class must share a document, which no other class has.
#[track_caller]
fn assert_classes<T: std::fmt::Debug>(request: impl Fn(&T) -> Request, classes: &[&[T]]) {
    let mut seen = HashMap::new();
    for class in classes {
        let expected = document(&request(&class[0]));
        for input in *class {
            assert_eq!(document(&request(input)), expected, "{input:?} differs from {:?}", class[0]);
        }
        if let Some(other) = seen.insert(expected, &class[0]) {
            panic!("{:?} matches {other:?}", class[0]);
        }
    }
}

/// A multipart body from the headers and content of each part.
fn multipart(boundary: &str, parts: &[(impl AsRef<str>, impl AsRef<str>)]) -> String {
    let parts = parts.iter().map(|(head, content)| (head.as_ref(), content.as_ref()));
    let parts: String = parts.map(|(head, content)| format!("--{boundary}\r\n{head}\r\n\r\n{content}\r\n")).collect();
    format!("{parts}--{boundary}--\r\n")
}

fn field(name: &str) -> String {
    format!("Content-Disposition: form-data; name=\"{name}\"")
}

#[test]
fn no_release_can_name_it() {
    let refusal = Canonicalizer::with("plain", &json!({}), &json!({}), &[]).err().unwrap();
    assert!(refusal.starts_with("plain needs no release"), "{refusal}");
}

#[test]
fn the_method_path_version_and_headers_count() {
    let with_headers = |headers: &[(&str, &str)]| Request {
        headers: headers.iter().map(|&(name, value)| (name.into(), value.into())).collect(),
        ..bodiless()
    };
    let classes: &[&[Request]] = &[
        &[bodiless(), bodiless().with("method", "POST"), bodiless().with("omit", r#"["/body/id"]"#)],
        &[bodiless().with("method", "PUT")],
        &[bodiless().with("path", "/pay/")],
        &[bodiless().with("path", "/p%61y")],
        &[bodiless().with("version", "")],
        &[bodiless().with("version", "2")],
        &[with_headers(&[("version", "2")])],
        &[with_headers(&[("a", "")])],
        &[with_headers(&[("a", "1"), ("b", "2")]), with_headers(&[("b", "2"), ("a", "1")])],
        &[with_headers(&[("a", "1b2")])],
        &[bodiless().with("query", "a=1")],
        &[post(FORM, "a=1")],
    ];
    assert_classes(Request::clone, classes);
}

#[test]
fn without_a_body_its_type_and_encoding_do_not_count() {
    let absent = [bodiless(), post(JSON, ""), post(FORM, ""), post("", "").with("content-encoding", "gzip")];
    assert_classes(Request::clone, &[&absent, &[post(JSON, "{}")], &[post(JSON, "null")], &[post(JSON, " ")]]);
}

#[test]
fn a_media_type_counts_without_its_spelling() {
    let classes: &[&[&str]] = &[
        &[JSON, " Application/JSON ", "application/json;charset=UTF-8", "application/json ; Charset=\"utf8\";"],
        &["application/json; charset=latin1", "application/json;charset=LATIN1"],
        &["application/json; charset=utf-8; charset=latin1"],
        &["application/merge-patch+json"],
        &["application/json; v=1; w=a", "application/json;W=\"a\";v=1"],
        &["application/json; v=1; w=A"],
        &["application/json; v=\"1; w=a\""],
        &["application/json; v=\"1"],
        &["application/json, text/plain"],
        &["text/plain", "TEXT/plain; charset=utf-8"],
        &[""],
    ];
    assert_classes(|media_type| post(media_type, "{}"), classes);
    for (media_type, expected) in [("a/b+json", "json"), ("application/json;charset=utf-16", "bytes"), ("", "bytes")] {
        assert_eq!(reading(&document(&post(media_type, "{}"))), expected, "{media_type}");
    }
}

#[test]
fn an_encoded_body_counts_by_its_bytes() {
    let classes: &[&[(&str, &str)]] = &[
        &[("", "{}"), ("identity", "{ }"), (" Identity", "{}")],
        &[("gzip", "{}"), ("GZIP", "{}")],
        &[("gzip", "{ }")],
        &[("br", "{}")],
    ];
    assert_classes(|(encoding, body)| post(JSON, body).with("content-encoding", encoding), classes);
}

#[test]
fn json_counts_by_value() {
    let classes: &[&[&str]] = &[
        &["10.50", "10.5", "1.05e1", "105E-1", "0.0105e+03", "\u{feff} 10.5\r\n\t"],
        &["-10.5"],
        &["\"10.5\""],
        &["0", "-0", "0.0", "-0e-7", "0e99999999999999999999"],
        &["100", "1e2", "100.0"],
        &["9007199254740992"],
        &["9007199254740993"],
        &["1e5000", "10e4999"],
        &["1e5001"],
        &[r#""é/😀\n\u0000""#, r#""\u00E9\/\ud83d\ude00\u000a\u0000""#],
        &[r#""e\u0301/😀\n\u0000""#],
        &[r#"{"a":1,"ab":[2,3]}"#, r#"{ "ab" : [ 2 , 3 ] , "\u0061" : 1 }"#],
        &[r#"{"a":1,"ab":[3,2]}"#],
        &[r#"{"a":1,"ab":[23]}"#],
        &[r#"{"a":null}"#],
        &[r#"{"a":""}"#],
        &[r#"{"a":{}}"#],
        &[r#"{"a":[]}"#],
        &["{}"],
        &[r#"["a","b"]"#],
        &[r#"["a,\"b"]"#],
        &["[[],[]]"],
        &["[[[]]]"],
    ];
    assert_classes(|body| post(JSON, body), classes);
}

#[test]
fn long_arrays_and_objects_count_in_every_element() {
    let array = |changed: usize| Value::from_iter((0..3000).map(|index| if index == changed { 0 } else { index }));
    let object = |changed| Value::from_iter((0..3000).map(|index| (index.to_string(), index == changed)));
    let values: Vec<_> = [0, 1, 1000, 2999].into_iter().flat_map(|changed| [array(changed), object(changed)]).collect();
    let spell = |value| [0, 1].map(|seed| respell(value, &mut ChaCha8Rng::seed_from_u64(seed)));
    let classes: Vec<_> = values.iter().map(spell).collect();
    assert_classes(|body| post(JSON, body), &classes.iter().map(<[_; 2]>::as_slice).collect::<Vec<_>>());
}

#[test]
fn doubtful_json_counts_by_its_bytes() {
    let nested = |depth: usize| format!("{}1{}", r#"{"a":["#.repeat(depth / 2), "]}".repeat(depth / 2));
    assert_eq!(reading(&document(&post(JSON, nested(256)))), "json");
    for body in [
        r#"{"a":1,"\u0061":1}"#,
        r#""\ud800""#,
        r#""\ud800\u0041""#,
        r#""\udc00""#,
        "\u{feff}\u{feff}1",
        "[1,]",
        "01",
        "1.",
        "1 2",
        "NaN",
        "1e99999999999999999999",
        "10e9223372036854775807",
        &format!("[{}]", nested(256)),
    ] {
        assert_eq!(reading(&document(&post(JSON, body))), "bytes", "{body}");
        assert_classes(|body| post(JSON, body), &[&[body.to_owned()], &[format!("{body} ")]]);
    }
    assert_eq!(reading(&document(&post(JSON, b"\"\xff\""))), "bytes");
}

#[test]
fn forms_and_queries_count_by_their_pairs() {
    let classes: &[&[&str]] = &[
        &["a=x+y&b=é", "b=%c3%A9&%61=x%20y", "&a=x y&&b=é&"],
        &["a=x%2By&b=é"],
        &["a=1&a=2&b=3", "a=1&b=3&a=2"],
        &["a=2&a=1&b=3"],
        &["a=1%26a=2&b=3"],
        &["a"],
        &["a="],
        &["a%3D"],
        &["a==", "a=%3d"],
        &["a=%ff"],
        &["a=%fe"],
        &["a=5%&b=1", "b=%31&a=5%"],
        &["a=5%25&b=1"],
        &["m[a]=1&m[b]=2&i[0][p]=3&i[1][p]=4", "i[1][p]=4&m%5Bb%5D=2&i[0][p]=3&m[a]=1"],
        &["m[a][]=1&m[b][]=2&m[a][]=3", "m[b][]=2&m[a][]=1&m[a][]=3"],
    ];
    assert_classes(|form| post(FORM, form), classes);
    assert_classes(|query| bodiless().with("query", query), classes);
}

#[test]
fn fields_that_a_service_writes_to_one_place_keep_their_order() {
    for (first, second) in [
        ("a[][x]=1&a[][y]=2&a[][x]=3", "a[][x]=1&a[][x]=3&a[][y]=2"),
        ("a[b][][x]=1&a[b][][y]=2", "a[b][][y]=2&a[b][][x]=1"),
        ("a=1&a0=0&a[x]=2", "a[x]=2&a0=0&a=1"),
        ("a[b]=1&a[b][c]=2", "a[b][c]=2&a[b]=1"),
        ("a[]=1&a[0]=2", "a[0]=2&a[]=1"),
        ("a=1&A=2", "A=2&a=1"),
        ("a.b=1&a_b=2", "a_b=2&a.b=1"),
    ] {
        let (before, after) = (format!("z=9&{first}"), format!("{first}&z=9"));
        assert_classes(|form| post(FORM, form), &[&[before, after], &[format!("z=9&{second}")]]);
    }
}

#[test]
fn multipart_counts_by_its_parts() {
    let file = "Content-Disposition: form-data; name=\"f\"; filename=\"a.txt\"\r\nContent-Type: text/plain";
    let respelled = "content-type:Text/Plain; charset=UTF-8\r\ncontent-disposition: form-data;filename=a.txt; NAME=f";
    let note = field("note");
    let upload = |head: &str, content: &str| post(MULTIPART, multipart("b", &[(&*note, "hi"), (head, content)]));
    let mixed = |parts: &[(&str, &str)]| post("multipart/mixed; boundary=b", multipart("b", parts));
    let reordered = multipart("=_x y", &[(respelled, "1--b"), (&note, "hi")]);
    let classes: &[&[Request]] = &[
        &[upload(file, "1--b"), post("Multipart/Form-Data;boundary=\"=_x y\"", format!("\r\n{}", reordered.trim()))],
        &[upload(file, "1")],
        &[upload(file, "1\r\n")],
        &[upload(file, "")],
        &[upload(&file.replace("a.txt", "A.txt"), "1")],
        &[upload(&file.replace("a.txt", "\\a.txt"), "1")],
        &[upload(&file.replace("\"f\"", "\"g\""), "1")],
        &[upload(&file.replace("plain", "csv"), "1")],
        &[upload(&format!("{file}\r\nContent-Transfer-Encoding: base64"), "1")],
        &[upload(&note, "ho")],
        &[post(MULTIPART, multipart("b", &[(&note, "ho"), (&note, "hi")]))],
        &[mixed(&[(file, "1"), (&note, "hi")])],
        &[mixed(&[(&note, "hi"), (file, "1")])],
        &[post(MULTIPART, "--b--\r\n"), post("multipart/form-data; boundary=c", "--c--")],
        &[post(MULTIPART, "before\r\n--b--\r\n")],
        &[post(MULTIPART, "--b--\r\nafter")],
    ];
    assert_classes(Request::clone, classes);
    assert!(classes.iter().all(|class| reading(&document(&class[0])) == "parts"));
}

#[test]
fn multipart_that_the_parser_would_read_in_part_counts_by_its_bytes() {
    for body in [
        "--b\r\nX: 1\r\nX: 2\r\n\r\nrepeated header\r\n--b--",
        "--b\r\n\r\nno headers\r\n\r\nmore\r\n--b--",
        "--b\r\nX: 1\n\nbare line feeds\r\n\r\nmore\r\n--b--",
        "--b\r\nX: 1\r\n\r\nhidden\n--b\nX: 2\n\npart\r\n--b--",
        "--b\r\nX: 1\r\n\r\nlonger\r\n--bc\r\nX: 2\r\n\r\ndelimiter\r\n--b--",
        "--b\r\nX: 1\r\n\r\ncut short",
        "--b--\r\n--b\r\nX: 1\r\n\r\nafter the end\r\n--b--",
        "text--b--",
        "no delimiter",
    ] {
        assert_eq!(reading(&document(&post(MULTIPART, body))), "bytes", "{body:?}");
    }
    let types: &[&[&str]] = &[&["multipart/form-data"], &[MULTIPART], &["multipart/form-data; boundary=c"]];
    assert_classes(|media_type| post(media_type, "--b\r\n--c"), types);
}

#[test]
fn omitted_members_and_fields_do_not_count() {
    let omit = r#"["/body/id", "/body/m/a~1b", "/body/list/1/id", "/query/v"]"#;
    let members: &[&[&str]] = &[
        &[r#"{"n":1}"#, r#"{"id":"k","n":1}"#, &format!(r#"{{"n":1,"\u0069d":["{}"]}}"#, "k".repeat(999))],
        &[r#"{"n":1,"v":2}"#],
        &[r#"{"m":{}}"#, r#"{"m":{"a/b":1}}"#],
        &[r#"{"m":{"id":1}}"#],
        &[r#"{"list":[{},{}]}"#, r#"{"list":[{},{"id":1}]}"#],
        &[r#"{"list":[{"id":1},{}]}"#],
        &[r#"{"id":1,"id":2,"n":1}"#],
    ];
    assert_classes(|body| post(JSON, body).with("omit", omit), members);
    let fields: &[&[&str]] = &[&["n=1", "id=k&n=1", "n=1&m%5Ba/b%5D=k"], &["n=1&id[x]=k"], &["n=1&v=2"]];
    assert_classes(|form| post(FORM, form).with("omit", omit), fields);
    assert_classes(|query| bodiless().with("query", query).with("omit", omit), &[&["", "v=1", "v=2"], &["id=1"]]);

    let (id, file) = (field("id"), field("id") + "; filename=a");
    let parts: &[&[(&str, &str)]] = &[&[(&id, "1"), (&id, "2")], &[(&file, "1")], &[(&file, "2")]];
    assert_classes(|part| post(MULTIPART, multipart("b", &[*part])).with("omit", omit), parts);
}

#[test]
fn known_requests_keep_their_documents() {
    let full = Request { headers: vec![("stripe-account".into(), "acct_1".into())], ..post(FORM, "b[]=2&a=x+y&c") };
    let documents = [
        bodiless(),
        post(JSON, r#"{"amount":10.50,"note":"é","tags":[true,null,{}]}"#),
        post(JSON, json!({ "list": vec![1; 5000], "text": "x".repeat(300) }).to_string()),
        full.with("version", "2024-06-20").with("query", "expand=card"),
        post(MULTIPART, multipart("b", &[(field("f") + "; filename=a.txt\r\nContent-Type: text/plain", "hello")])),
        post("application/xml", "<pay/>").with("content-encoding", "gzip"),
    ]
    .map(|request| document(&request));
    for document in &documents {
        assert_eq!(canonical_json(document).as_ref(), Ok(document));
    }
    // Stored records depend on these, so they are not a snapshot that a command could rewrite.
    assert_eq!(documents.as_slice(), include_str!("plain-documents.jsonl").lines().collect::<Vec<_>>());
}

/// Writes a value with its members in a random order, and with random spaces, escapes and exponents.
fn respell(value: &Value, random: &mut ChaCha8Rng) -> String {
    let text = match value {
        Value::Number(number) => match random.random_range(0..3) {
            0 => format!("{number}.00"),
            1 if number.as_i64() != Some(0) => format!("{number}00E-2"),
            _ => number.to_string(),
        },
        Value::String(text) if random.random() => {
            format!("\"{}\"", text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect::<String>())
        }
        Value::Array(elements) => {
            format!("[{}]", elements.iter().map(|element| respell(element, random)).collect::<Vec<_>>().join(","))
        }
        Value::Object(members) => {
            let member = |(key, value)| format!("{}:{}", respell(&json!(key), random), respell(value, random));
            let mut members: Vec<_> = members.iter().map(member).collect();
            members.shuffle(random);
            format!("{{{}}}", members.join(","))
        }
        _ => value.to_string(),
    };
    if random.random() { format!(" {text}\n") } else { text }
}

/// The values of each name.
fn form_fields() -> impl Strategy<Value = Vec<(String, Vec<String>)>> {
    btree_map("[a-c]{1,2}\\[[xy]\\]", vec("[12 &=%+é\r]{0,2}", 1..3), 1..4).prop_map(Vec::from_iter)
}

/// The fields as a form and as multipart, each with its names interleaved at random.
fn form_documents(fields: &[(String, Vec<String>)], seed: u64) -> [String; 2] {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let mut values: HashMap<_, _> = fields.iter().map(|(name, values)| (name, values.iter())).collect();
    let mut names: Vec<_> = fields.iter().flat_map(|(name, values)| vec![name; values.len()]).collect();
    names.shuffle(random);
    let pairs: Vec<_> = names.into_iter().map(|name| (name, values.get_mut(name).unwrap().next().unwrap())).collect();

    let mut encode = |text: &str| match random.random() {
        true => text.bytes().map(|byte| format!("%{byte:02x}")).collect::<String>(),
        false => url::form_urlencoded::byte_serialize(text.as_bytes()).collect(),
    };
    let form: Vec<_> = pairs.iter().map(|(name, value)| format!("{}={}", encode(name), encode(value))).collect();
    let parts: Vec<_> = pairs.iter().map(|(name, value)| (field(name), value)).collect();
    let upload = post(&format!("multipart/form-data; boundary={seed}"), multipart(&seed.to_string(), &parts));
    [document(&post(FORM, form.join("&"))), document(&upload)]
}

fn json_and_a_mutation() -> impl Strategy<Value = (String, Vec<u8>)> {
    let texts = prop_oneof![inputs::json().prop_map(|value| value.to_string()), number_text()];
    texts.prop_flat_map(|text| (Just(text.clone()), mutated(Just(text), b"{}[]\",:\\ 01.-eu")))
}

fn multipart_and_a_mutation() -> impl Strategy<Value = (String, Vec<u8>)> {
    let head = field("f") + "; filename=\"a\\\"b\"\r\nContent-Type: a/b; c=\"d\"; charset=e";
    let body = multipart("b", &[(&*head, "one\r\n\r\ntwo"), ("X: 1\r\nY: 2", "")]);
    (Just(body.clone()), mutated(Just(body), b"\r\n-b:;=\"\\ /X"))
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn respelled_json_keeps_its_document(value in inputs::json(), seed: u64) {
        let respelled = document(&post(JSON, respell(&value, &mut ChaCha8Rng::seed_from_u64(seed))));
        prop_assert_eq!(reading(&respelled), "json");
        prop_assert_eq!(respelled, document(&post(JSON, value.to_string())));
    }

    #[test]
    fn edited_json_matches_exactly_when_the_json_canonicalizer_says_so((text, edited) in json_and_a_mutation()) {
        let edited_document = document(&post(JSON, &edited));
        let is_same = canonical_json(&edited) == canonical_json(&text);
        prop_assert_eq!(edited_document == document(&post(JSON, &text)), is_same);
        match canonical_json(&edited) {
            Ok(canonical) => prop_assert_eq!(edited_document, document(&post(JSON, canonical))),
            // These are the two things that only plain reads.
            Err(reason) if reason.contains("exponent") || reason.contains("\\u0000") => {}
            Err(_) => prop_assert_ne!(reading(&edited_document), "json"),
        }
    }

    #[test]
    fn respelled_fields_keep_their_document(fields in form_fields(), seeds: [u64; 2]) {
        prop_assert_eq!(form_documents(&fields, seeds[0]), form_documents(&fields, seeds[1]));
    }

    #[test]
    fn a_changed_field_changes_the_document(fields in form_fields(), index: prop::sample::Index, change in 0..4) {
        let mut changed = fields.clone();
        let (name, values) = index.get_mut(&mut changed);
        match change {
            0 => name.insert(0, 'z'),
            1 => values[0].push(' '),
            2 => values.push(values[0].clone()),
            _ => values.reverse(),
        }
        for (before, after) in form_documents(&fields, 0).into_iter().zip(form_documents(&changed, 0)) {
            prop_assert_eq!(before == after, fields == changed);
        }
    }

    #[test]
    fn edited_multipart_matches_only_if_its_spelling_alone_changed((body, edited) in multipart_and_a_mutation()) {
        let telling = |bytes: &[u8]| -> Vec<u8> {
            bytes.iter().filter(|byte| !b" \t\r\n\x0c;\"".contains(byte)).map(u8::to_ascii_lowercase).collect()
        };
        if document(&post(MULTIPART, &edited)) == document(&post(MULTIPART, &body)) {
            prop_assert_eq!(telling(&edited), telling(body.as_bytes()));
        }
    }

    #[test]
    fn any_request_is_accepted(
        media_type in mutated(prop::sample::select(&[JSON, FORM, MULTIPART][..]).prop_map(String::from), b";=\"\\ "),
        body in vec(any::<u8>(), 0..40),
        query in "[a%&=+\\[\\]é0]{0,12}",
        omit in mutated(Just(r#"["/query/a/0","/body",""]"#.to_owned()), b"/~\"[],"),
    ) {
        let request = post(&String::from_utf8_lossy(&media_type), body).with("query", &query);
        document(&request.with("omit", &String::from_utf8_lossy(&omit)));
    }
}

/// What one call took, and how it read the body.
#[derive(Debug, Default)]
struct Cost {
    fuel: u64,
    initial_memory_bytes: usize,
    memory_bytes: usize,
    reading: String,
}

impl ResourceLimiter for Cost {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        if current == 0 {
            self.initial_memory_bytes = desired;
        }
        self.memory_bytes = desired;
        Ok(true)
    }

    fn table_growing(&mut self, _: usize, _: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        Ok(true)
    }
}

fn cost(request: &Request) -> Cost {
    static METERED: LazyLock<Component> = LazyLock::new(|| {
        let engine = Engine::new(Config::new().consume_fuel(true)).unwrap();
        Component::from_file(&engine, repository().join("plugins/released/plain-1.0.0.wasm")).unwrap()
    });
    let mut store = Store::new(METERED.engine(), Cost::default());
    store.limiter(|cost| cost);
    store.set_fuel(u64::MAX).unwrap();
    let guest =
        canonicalizer::Canonicalizer::instantiate(&mut store, &METERED, &Linker::new(METERED.engine())).unwrap();
    let canonical = guest.canonhost_plugin_canonicalization().call_canonicalize(&mut store, &[], request).unwrap();
    let fuel = u64::MAX - store.get_fuel().unwrap();
    Cost { fuel, reading: reading(&canonical.unwrap().document), ..store.into_data() }
}

#[test]
fn a_small_request_takes_little_fuel_and_never_grows_the_memory() {
    let fields: Vec<_> = (0..14).map(|index| (format!("field_{index}"), "some text")).collect();
    let form: Vec<_> = fields.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let parts: Vec<_> = fields.iter().take(4).map(|(name, value)| (field(name), value)).collect();
    for request in [
        post(JSON, Value::from_iter(fields.clone()).to_string()),
        post(FORM, form.join("&")),
        post(MULTIPART, multipart("b", &parts)),
    ] {
        let cost = cost(&request.with("omit", r#"["/body/request_id"]"#));
        eprintln!("{cost:?}");
        assert!(cost.fuel < 500_000 && cost.memory_bytes == cost.initial_memory_bytes, "{cost:?}");
    }
}

/// `CANONHOST_TEST_PLAIN_MIB=64` tries the largest body that a host can be set to take.
#[test]
fn the_costliest_bodies_stay_within_a_plugins_limits() {
    let mebibytes = std::env::var("CANONHOST_TEST_PLAIN_MIB").map_or(10, |text| text.parse().unwrap());
    let size: usize = mebibytes << 20;
    let repeated = |start: &str, item: &str, end: &str| [start, &item.repeat(size / item.len()), end].concat();
    let numbered = |start: &str, item: &dyn Fn(u32) -> String, end: &str| {
        let mut body = start.to_owned();
        // An odd factor shuffles the numbers without repeating one.
        for number in (0_u32..).map(|index| index.wrapping_mul(2_654_435_761) & 0xff_ffff) {
            if body.len() >= size {
                break;
            }
            body.push_str(&item(number));
        }
        body + end
    };
    let deep = format!("{}1{},", r#"{"":"#.repeat(255), "}".repeat(255));
    let long_part = |number| format!("--b\r\n{}\r\n\r\n\r\n", field(&format!("{number:08000}")));
    let tiny_parts = if mebibytes > 12 { "bytes" } else { "parts" };
    let cases: [(&str, &str, &str, &dyn Fn() -> String); 12] = [
        ("tiny numbers", JSON, "json", &|| repeated("[", "1,", "1]")),
        ("tiny keys", JSON, "json", &|| numbered("{", &|number| format!("\"{number:x}\":1.5,"), "\"\":1}")),
        ("one key repeated", JSON, "bytes", &|| repeated("{", "\"\":1,", "\"\":1}")),
        ("one string", JSON, "json", &|| repeated("{\"a\":\"", ":", "\"}")),
        ("deep objects", JSON, "json", &|| repeated("[", &deep, "1]")),
        ("endless nesting", JSON, "bytes", &|| repeated("", "[", "")),
        ("tiny pairs", FORM, "bytes", &|| repeated("", "a&", "")),
        ("a million pairs", FORM, "pairs", &|| {
            numbered("", &|number| format!("{number:0width$}&", width = mebibytes.max(9) - 1), "")
        }),
        ("one name", FORM, "pairs", &|| repeated("", "a", "")),
        ("tiny parts", MULTIPART, tiny_parts, &|| repeated("", "--b\r\na:\r\n\r\n\r\n", "--b--")),
        ("long part names", MULTIPART, "parts", &|| numbered("", &long_part, "--b--")),
        ("one part", MULTIPART, "parts", &|| repeated("--b\r\na:\r\n\r\nx", "--b", "\r\n--b--")),
    ];
    for (name, media_type, expected, body) in cases {
        let cost = cost(&post(media_type, body()));
        eprintln!("{name}: {} fuel a byte, {} MiB", cost.fuel / size as u64, cost.memory_bytes >> 20);
        assert_eq!(cost.reading, expected, "{name}");
        assert!(cost.fuel < 10_000 * size as u64, "{name}: {cost:?}");
        // The list of fields has a fixed limit and all else grows with the body, so 64 MiB fits in a plugin's 256.
        assert!(cost.memory_bytes < (48 << 20) + size * 13 / 4, "{name}: {cost:?}");
    }
}
