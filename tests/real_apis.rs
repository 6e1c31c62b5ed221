//! Real APIs' published schemas, version after version.

use std::path::{Path, PathBuf};

use canonhost::files::read_json;
use serde_json::Value;
use tempfile::TempDir;

use crate::support::project::{Spec, answer_questions};
use crate::support::{Printed, World, canonhost, public_data, repository};

/// Each version's name and schema, in order.
fn versions(api: &Path) -> Vec<(String, PathBuf)> {
    let files = api.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let named =
        files.filter_map(|file| Some((file.file_name()?.to_str()?.strip_suffix(".schema.json")?.to_owned(), file)));
    let mut versions: Vec<_> = named.collect();
    versions.sort_by_key(|(name, _)| (!name.contains("beta"), name.clone()));
    versions
}

/// Gives the release's manifest, and what the command said.
fn draft(project: &Path, major: usize, schema: &Path) -> (PathBuf, String) {
    let mut command = canonhost();
    command.args(["release", "new"]).arg(project).args(["pay", &format!("{major}.0.0"), "--schema"]).arg(schema);
    (project.join(format!("releases/pay/{major}.0.0/release.toml")), Printed::by(&mut command).success())
}

/// Stores each example under its own version, retries it as every other, and counts the replays.
fn replay_across_versions(api: &Path) -> usize {
    let (world, versions) = (World::on_sqlite(), versions(api));
    let mut stored = Vec::new();
    for (major, (name, schema)) in (1..).zip(&versions) {
        answer_questions(&draft(world.project.path(), major, schema).0);
        world.host.cli_with("apply", &[&world.project.path()]).success();
        for (title, body) in read_json(&api.join(format!("{name}.examples.json"))).unwrap().as_object().unwrap() {
            let request = world.pay(body).key(&format!("{name} {title}")).major(major as u64);
            // Some of the vendors' examples break their own schemas.
            stored.extend((request.send().verdict() == "executed").then_some((major, request)));
        }
    }
    let mut replays = 0;
    for (own, request) in &stored {
        // A version can say a request if it takes it under a new key, and reads it as the same document.
        let readings: Vec<Value> = (1..=versions.len())
            .map(|major| {
                let sample = serde_json::json!({ "major": major, "body": String::from_utf8_lossy(&request.body) });
                let question = serde_json::json!({ "record": { "scope": "alice", "operation": "pay", "key": "new" }, "requests": [sample] });
                world.host.admin("POST", "/records/explain").body(question).send().json()["requests"][0]["steps"][0]["canonical"].take()
            })
            .collect();
        for major in (1..=versions.len()).filter(|major| major != own) {
            let verdict = request.major(major as u64).send().verdict();
            let between = &readings[major.min(*own) - 1..major.max(*own)];
            if between.iter().all(|reading| *reading == readings[own - 1]) {
                assert_eq!(verdict, "replayed", "{:?} as {}", request.headers, versions[major - 1].0);
                replays += 1;
            } else {
                assert!(
                    ["request-invalid", "key-reused"].contains(&verdict.as_str()),
                    "{verdict}: {:?} as {major}",
                    request.headers
                );
            }
        }
    }
    println!("{} examples stored, {replays} replays from other versions", stored.len());
    assert_eq!(world.database.count("canonhost.records"), stored.len());
    replays
}

#[test]
fn adyen_payments_replay_across_ten_versions() {
    let Some(api) = public_data("apis/adyen/checkout-payments") else { return };
    assert_eq!(versions(&api).len(), 10);
    assert!(replay_across_versions(&api) > 500);
}

#[test]
fn squares_recursive_catalog_object_replays_across_versions() {
    let Some(api) = public_data("apis/square/connect-catalogObject") else { return };
    assert!(replay_across_versions(&api) > 10);
}

#[test]
fn drafts_of_real_apis_need_the_editing_that_the_docs_say() {
    let Some(apis) = public_data("apis") else { return };
    let folders = |parent: PathBuf| parent.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut apis: Vec<_> = folders(apis).flat_map(folders).filter(|api| api.is_dir()).collect();
    apis.sort();
    let mut table = "| API | Step | Entries drafted | Needed editing |\n|---|---|---|---|\n".to_owned();
    for api in apis {
        let name = api.iter().rev().take(2).map(|part| part.to_str().unwrap()).collect::<Vec<_>>();
        for pair in versions(&api).windows(2) {
            let project = TempDir::new().unwrap();
            Spec::new("1.0.0", &read_json(&pair[0].1).unwrap()).write(project.path());
            let (manifest, said) = draft(project.path(), 2, &pair[1].1);
            let release: toml::Table = std::fs::read_to_string(manifest).unwrap().parse().unwrap();
            let entries = release["adapter"]["map"].as_array().unwrap();
            let has = |kind| entries.iter().any(|entry| entry.get(kind).is_some());
            assert!(
                !(has("added") && has("removed")),
                "{name:?} {}: a rename may have been drafted silently",
                pair[1].0
            );
            let questions =
                release["adapter"].get("open_questions").map_or(Vec::new(), |it| it.as_array().unwrap().clone());
            let asked = [
                ("renamed", "possible renames"),
                ("required", "required fields"),
                ("to `map`", "changed types or values"),
            ];
            let mut rest: Vec<_> = questions.iter().map(|question| question.as_str().unwrap()).collect();
            let mut reasons = Vec::new();
            for (marker, what) in asked {
                let count = rest.extract_if(.., |question| question.contains(marker)).count();
                reasons.extend((count > 0).then(|| format!("{what} ({count})")));
            }
            assert!(
                rest.is_empty() && (!questions.is_empty() || said.contains("It passes")),
                "{name:?} {}: {rest:?} {said}",
                pair[1].0
            );
            let editing = if reasons.is_empty() { "no".into() } else { format!("yes: {}", reasons.join(", ")) };
            table += &format!(
                "| {} {} | {} to {} | {} | {editing} |\n",
                name[1],
                name[0],
                pair[0].0,
                pair[1].0,
                entries.len()
            );
        }
    }
    insta::assert_snapshot!(table);

    let (unedited, steps) = (table.matches("| no |").count(), table.lines().count() - 2);
    let totals = format!("{unedited} of the {steps} drafts needed no editing");
    let page = std::fs::read_to_string(repository().join("docs/guides/drafting.md")).unwrap();
    assert!(page.contains(&totals), "docs/guides/drafting.md should say: {totals}");
}
