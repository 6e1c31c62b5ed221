//! How `release check` reads `api.toml`. Its refusals are one snapshot, so that their wording gets reviewed.

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::project::{Spec, object};
use crate::support::{Printed, canonhost};

const SERVICE: &str = "[service]\nurl = \"http://127.0.0.1:8000\"\n";

const EVERYTHING: &str = r#"key_header = "Request-Id"
key_required = true
key_space = "path"
headers = ["Shop-Account"]

[service]
url = "https://127.0.0.1:8000"
not_executed = [401, 429]
unprotected = ["POST /login"]
deduplicates_for = "24h"
retention = "7d"
observe = false

[caller]
credentials = ["Cookie"]
ask = "/me"
scope = "/id"
scope_headers = ["Host"]
cache_for = "1m"

[version]
header = "Shop-Version"
labels = ["2026-01-01", "2027-01-01"]
default = "2026-01-01"

[errors]
body = { error = { code = "{code}" } }

[errors.key-reused]
status = 400
headers = { Should-Retry = "false" }
"#;

fn check(text: impl AsRef<[u8]>, releases: &[Spec]) -> Printed {
    let project = TempDir::new().unwrap();
    std::fs::write(project.path().join("api.toml"), text).unwrap();
    for release in releases {
        release.write(project.path());
    }
    Printed::by(canonhost().current_dir(project.path()).args(["release", "check", "."]).env("NO_COLOR", "1"))
}

#[test]
fn file_that_breaks_a_rule_is_refused_at_the_place() {
    let service = |lines: &str| format!("{SERVICE}{lines}");
    let caller = |lines: &str| format!("{SERVICE}[caller]\n{lines}");
    let mistakes = [
        ("broken TOML", "[service".into()),
        ("a misspelled key", "key_requried = true".into()),
        ("an unknown key space", "key_space = \"route\"".into()),
        ("two places for the key", "key_header = \"Request-Id\"\nkey_field = \"/body/id\"".into()),
        ("a key in the path", "key_field = \"/path/id\"".into()),
        ("a credential as the key", "key_header = \"Authorization\"".into()),
        ("a fingerprinted credential", "headers = [\"Authorization\"]".into()),
        ("a service without a URL", "[service]\nobserve = true".into()),
        ("both a URL and middleware", service("application = true")),
        ("observing middleware", "[service]\napplication = true\nobserve = true".into()),
        ("middleware that deduplicates", "[service]\napplication = true\ndeduplicates_for = \"1h\"".into()),
        ("a caller beside middleware", "[service]\napplication = true\n[caller]\napi_key = true".into()),
        ("a URL with a path", "[service]\nurl = \"http://127.0.0.1:8000/api\"".into()),
        ("a URL of another scheme", "[service]\nurl = \"ftp://127.0.0.1\"".into()),
        ("a URL with a password", "[service]\nurl = \"http://user:password@127.0.0.1\"".into()),
        ("a success that did not execute", service("not_executed = [200]")),
        ("an unprotected route without a method", service("unprotected = [\"/login\"]")),
        ("a duration without a unit", service("deduplicates_for = \"24\"")),
        ("no retention", service("retention = \"0s\"")),
        ("neither ask nor an API key", caller("")),
        ("both ask and an API key", caller("ask = \"/me\"\nscope = \"/id\"\napi_key = true")),
        ("ask without a scope", caller("ask = \"/me\"")),
        ("ask that is no path", caller("ask = \"me\"\nscope = \"/id\"")),
        ("a scope beside an API key", caller("api_key = true\nscope = \"/id\"")),
        ("no credentials", caller("api_key = true\ncredentials = []")),
        ("a credential in the scope", caller("api_key = true\nscope_headers = [\"Cookie\"]")),
        ("a path to ask without a service", "[caller]\nask = \"/me\"\nscope = \"/id\"".into()),
        ("an API key without a service", "[caller]\napi_key = true".into()),
        ("two places for the version", "[version]\nheader = \"Version\"\nquery = \"version\"".into()),
        ("a repeated label", "[version]\nlabels = [\"a\", \"a\"]".into()),
        ("a default that is no label", "[version]\nlabels = [\"a\"]\ndefault = \"b\"".into()),
        ("an unknown problem", "[errors.key-reuse]\nstatus = 400".into()),
        ("a problem as a success", "[errors.key-reused]\nstatus = 200".into()),
        ("one status for every problem", "[errors]\nstatus = 400".into()),
        ("a header that frames the answer", "[errors.key-reused]\nheaders = { Content-Length = \"0\" }".into()),
    ];
    let refusals = mistakes.map(|(name, text): (&str, String)| {
        let printed = check(format!("{text}\n"), &[]);
        assert!(!printed.succeeded && printed.stderr.contains("api.toml:"), "{name}: {printed:?}");
        format!("## {name}\n{}\n", printed.stderr.trim_end())
    });
    insta::assert_snapshot!(refusals.join("\n"));
}

#[test]
fn file_is_checked_together_with_the_releases() {
    let sql = Spec::new("1.0.0", &object(&[], json!({})));
    let described = sql.clone().without_sql().tables("[effect]\nservice = true");
    check(SERVICE, std::slice::from_ref(&described)).success();
    check("", &[described]).refusal(&["[service]"]);
    check(format!("{SERVICE}[caller]\napi_key = true"), &[sql]).refusal(&["api_key"]);
}

#[test]
fn file_is_read_however_it_was_saved() {
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    assert_eq!(check(as_on_windows(EVERYTHING), &[]).success(), check(EVERYTHING, &[]).success());
    let wrong = EVERYTHING.replace("status = 400", "status = 200");
    let place = ["api.toml:29:9"];
    check(&wrong, &[]).refusal(&place);
    check(as_on_windows(&wrong), &[]).refusal(&place);
    check(b"key_header = \"\xff\"", &[]).refusal(&["api.toml", "UTF-8"]);
}

#[test]
fn json_schema_accepts_every_setting_and_no_misspelled_one() {
    let schema = Printed::by(canonhost().args(["release", "schema", "--api"])).json();
    let is_valid = |text: &str| {
        let file: Value = json!(text.parse::<toml::Table>().unwrap());
        jsonschema::is_valid(&schema, &file)
    };
    assert!(is_valid(EVERYTHING) && is_valid("[service]\napplication = true"));
    for (right, wrong) in
        [("key_required", "key_requried"), ("\"path\"", "\"route\""), ("observe", "watch"), ("status", "code")]
    {
        assert!(!is_valid(&EVERYTHING.replace(right, wrong)), "{wrong}");
    }
}
