//! From an empty folder to a served release: `init`, `dev`, `release new`, `release check` and `release diff`.

use std::fs;
use std::path::Path;
use std::process::{Child, Command};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::project::{Spec, object};
use crate::support::{Printed, canonhost, eventually, repository};

fn run(folder: &Path, words: &str) -> Printed {
    Printed::by(canonhost().current_dir(folder).args(words.split(' ').map(|word| word.replace('␣', " "))))
}

fn write(folder: &Path, name: &str, text: impl ToString) {
    fs::write(folder.join(name), text.to_string()).unwrap();
}

pub struct Dev {
    process: Child,
    output: tempfile::NamedTempFile,
}

impl Dev {
    pub fn start(folder: &Path, project: &str) -> Self {
        let output = tempfile::NamedTempFile::new().unwrap();
        let log = fs::File::options().append(true).open(&output).unwrap();
        let mut dev = canonhost();
        dev.current_dir(folder).args(["dev", project, "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
        Self { process: dev.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap(), output }
    }

    pub fn line(&mut self, containing: &str) -> String {
        eventually(containing, || {
            let output = fs::read_to_string(&self.output).unwrap();
            assert!(self.process.try_wait().unwrap().is_none(), "{output}");
            output
                .split_inclusive('\n')
                .find(|line| line.contains(containing) && line.ends_with('\n'))
                .map(str::to_owned)
        })
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}

fn shell(folder: &Path, script: &str) -> String {
    Printed::by(Command::new("sh").current_dir(folder).env("no_proxy", "*").args(["-ec", script])).success()
}

#[test]
fn the_readme_takes_a_newcomer_to_a_replay_and_a_conflict() {
    let checkout = TempDir::new().unwrap();
    shell(
        checkout.path(),
        &format!("mkdir examples; cp -r '{}' examples", repository().join("examples/orders").display()),
    );
    _ = fs::remove_dir_all(checkout.path().join("examples/orders/.canonhost"));
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    assert!(readme.contains("cargo run -- dev examples/orders"));
    let mut dev = Dev::start(checkout.path(), "examples/orders");
    let curl = dev.line("curl ");
    let [first, second] = [(); 2].map(|()| shell(checkout.path(), &curl));
    assert!(
        first.starts_with("HTTP/1.1 201")
            && !first.contains("replayed")
            && second.contains("idempotent-replayed: true"),
        "{first}"
    );

    let block = readme
        .split("```sh\n")
        .filter_map(|rest| rest.split("```").next())
        .find(|block| block.contains(".canonhost/env"))
        .unwrap();
    let address = curl.split('/').nth(2).unwrap();
    let printed = shell(checkout.path(), &block.replace("127.0.0.1:8080", address));
    let promised: Vec<_> = block
        .lines()
        .filter_map(|line| line.split_once("# → "))
        .map(|(_, answer)| answer.trim_end_matches('…'))
        .collect();
    assert_eq!(printed.lines().count(), promised.len());
    for (line, promised) in printed.lines().zip(promised) {
        assert!(line.starts_with(promised), "the README promises {promised}, and gets {line}");
    }
}

#[test]
fn dev_replaces_an_edited_release_and_survives_a_broken_one() {
    let folder = TempDir::new().unwrap();
    run(folder.path(), "init notes").success();
    run(folder.path(), "init notes").refusal(&["exists already"]);
    run(folder.path(), "dev notes --listen 0.0.0.0:0").refusal(&["loopback"]);
    let mut dev = Dev::start(folder.path(), "notes");
    let curl = dev.line("curl ");
    assert!(shell(folder.path(), &curl).ends_with(r#"{"id":1}"#));

    let release = folder.path().join("notes/releases/create-note/1.0.0");
    write(&release, "request.schema.json", "{ broken");
    dev.line("still served");
    assert!(shell(folder.path(), &curl).contains("idempotent-replayed"));
    write(&release, "request.schema.json", object(&["text"], json!({ "text": {}, "pinned": {} })));
    dev.line("replaced create-note 1.0.0, and dropped its records");
    assert!(shell(folder.path(), &curl).ends_with(r#"{"id":2}"#));
}

#[test]
fn a_draft_settles_what_it_can_and_asks_about_the_rest() {
    let folder = TempDir::new().unwrap();
    let (project, text) = (folder.path(), json!({ "type": "string" }));
    let new = |version: &str, required: &[&str], properties: Value| {
        write(project, "schema.json", object(required, properties));
        run(project, &format!("release new . pay {version} --schema schema.json")).success()
    };
    new("1.0.0", &[], json!({ "name": text }));
    new("1.1.0", &[], json!({ "name": text, "note": text, "rush": { "type": "boolean", "default": false } }));
    new("2.0.0", &[], json!({ "name": text, "note": { "type": "string", "maxLength": 9 } }));
    assert_eq!(run(project, "release check .").success().lines().count(), 3);
    assert!(
        new("3.0.0", &["country"], json!({ "full_name": text, "note": text, "country": text }))
            .contains("needs editing")
    );
    run(project, "release check .")
        .refusal(&["Was it renamed, perhaps to /body/full_name", "/body/country is new and required"]);
    run(project, "release new . pay 3.0.0 --schema schema.json").refusal(&["exists already"]);

    let manifest =
        |version: &str| fs::read_to_string(project.join("releases/pay").join(version).join("release.toml")).unwrap();
    let drafts = ["1.1.0", "2.0.0", "3.0.0"].map(manifest).join("\n-----\n");
    let head = manifest("3.0.0").split("map = ").next().unwrap().to_owned();
    let map = r#"map = [{ moved = "/body/name", to = "/body/full_name" }, { added = "/body/country", legacy_default = "DE" }]"#;
    write(&project.join("releases/pay/3.0.0"), "release.toml", head + map);
    run(project, "release check .").success();
    let explained =
        [run(project, "release diff . pay 2.0.0").success(), run(project, "release diff releases/pay/3.0.0").success()];
    insta::assert_snapshot!([drafts, explained.join("\n-----\n")].join("\n-----\n"));
}

const API: &str = "openapi: 3.0.3
x-shared:
  money: &money { type: number, minimum: 0, exclusiveMinimum: true }
paths:
  /accounts/{id}/payments:
    parameters:
      - { name: id, in: path, required: true }
      - $ref: '#/components/parameters/Dry'
    post:
      parameters:
        - { name: X-Warehouse, in: header }
        - { name: Idempotency-Key, in: header }
        - { name: X-Request-Id, in: header }
      requestBody: { $ref: '#/components/requestBodies/Payment' }
      responses:
        201: { description: Made }
components:
  parameters:
    Dry: { name: dry, in: query }
  requestBodies:
    Payment:
      content:
        application/json:
          schema: { $ref: '#/components/schemas/Payment' }
  schemas:
    Payment:
      type: object
      required: [id, amount]
      properties:
        id: { type: string, readOnly: true }
        amount: *money
        tip: { <<: *money, nullable: true }
        description: { type: string, enum: [NO, on], nullable: true, description: Prose }
        parent: { allOf: [{ $ref: '#/components/schemas/Payment' }], nullable: true }
        payer: { $ref: 'people.json#/Person' }
";

#[test]
fn a_release_comes_from_an_openapi_file_however_it_was_saved() {
    let draft = |api: &str| {
        let folder = TempDir::new().unwrap();
        write(folder.path(), "api.yaml", api);
        write(folder.path(), "people.json", json!({ "Person": object(&[], json!({ "name": { "type": "string" } })) }));
        let printed =
            run(folder.path(), "release new . pay 1.0.0 --openapi api.yaml --route POST␣/accounts/{id}/payments");
        let files = ["release.toml", "request.schema.json"]
            .map(|file| fs::read_to_string(folder.path().join("releases/pay/1.0.0").join(file)));
        assert_eq!(printed.succeeded, folder.path().join("releases").exists());
        (printed, files.map(Result::unwrap_or_default).join("\n"))
    };
    let (printed, files) = draft(API);
    assert!(printed.success().contains("It passes"));
    insta::assert_snapshot!(files);
    assert_eq!(draft(&format!("\u{feff}\r\n{}", API.replace('\n', "\r\n"))).1, files);

    let place = "api.yaml at #/components/schemas/Payment/properties/payer";
    draft(&API.replace("#/Person", "#/Persn")).0.refusal(&[place, "leads nowhere"]);
    draft(&API.replace("people.json", "https://schemas.example/people.json")).0.refusal(&[place, "remote"]);
    draft(&API.replace("amount: *money", "amount: *mony")).0.refusal(&["api.yaml", "line 31"]);
    draft(&API.replace("/accounts/{id}/payments", "/accounts/{id}/payment"))
        .0
        .refusal(&["perhaps with POST /accounts/{id}/payment"]);
}

#[test]
fn recorded_traffic_shows_what_would_be_refused() {
    let folder = TempDir::new().unwrap();
    Spec::new("1.0.0", &crate::requests::payment()).write(folder.path());
    let good = json!({ "path": "/pay", "body": { "amount": 1 } });
    let bad = [
        json!({ "path": "/pay", "body": { "amount": 1, "gift": true } }),
        json!({ "method": "PUT", "path": "/pay", "body": "{}" }),
    ];
    write(folder.path(), "traffic.jsonl", format!("\u{feff}{good}\r\n\r\n{}\r\n{}", bad[0], bad[1]));
    let printed = run(folder.path(), "release check . --requests traffic.jsonl");
    assert!(
        printed.stdout.contains("line 3: request-invalid: Correct the request: /body/gift")
            && printed.stdout.contains("line 4: route-unknown")
    );
    printed.refusal(&["2 of 3 requests would be refused"]);
    write(folder.path(), "traffic.jsonl", good);
    assert!(run(folder.path(), "release check . --requests traffic.jsonl").success().contains("all 1 requests"));
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(run(repository(), &format!("completions {shell}")).success().contains("deactivate"));
    }
}
