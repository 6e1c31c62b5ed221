//! Asks a question about a shared schema once, in a file that each release which has that schema names.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use canonhost_mapping::schema::Schema;
use canonhost_mapping::{Pointer, Segment};
use serde_json::Value;

use super::map::{Map, Wording, list};
use crate::release::check::findings::Gap;

const FOLDER: &str = "maps";

/// The part of a map that concerns one named schema, at one place, and that has a question.
pub struct Section {
    at: Pointer,
    /// The schema's name, and the text that its file would have.
    content: (String, String),
    questions: usize,
}

/// The innermost named schema around a field of the body, and where that lies.
fn owner(graph: &Schema, field: &Pointer) -> Option<(Pointer, String)> {
    field.0.first().filter(|part| **part == Segment::Key("body".into()))?;
    (1..field.0.len()).rev().find_map(|length| {
        let place = graph.at(&Pointer(field.0[1..length].to_vec()))?;
        let names = place.nodes().filter(|node| node.properties.is_some() || !node.all.is_empty());
        let name = names.filter_map(|node| node.location.strip_prefix("/$defs/")).find(|name| !name.contains('/'))?;
        Some((field.prefix(length), name.to_owned()))
    })
}

/// `schema` is that of the new body.
pub fn sections(map: &Map, schema: Option<&Value>, question: Wording) -> Vec<Section> {
    let Some(graph) = schema.filter(|_| !map.open.is_empty()).map(Schema::new) else { return Vec::new() };
    let owners: BTreeSet<_> = map.open.iter().filter_map(|gap| owner(&graph, &gap.note.at)).collect();
    let section = |(at, name): (Pointer, String)| {
        let is_own = |field: &Pointer| owner(&graph, field).is_some_and(|(place, _)| place == at);
        let relative = |field: &Pointer| Pointer([&field.0[..1], &field.0[at.0.len()..]].concat());
        let gaps = |gaps: &[Gap]| -> Vec<Gap> {
            let mut own: Vec<_> = gaps.iter().filter(|gap| is_own(&gap.note.at)).cloned().collect();
            for Gap { note, .. } in &mut own {
                let inside = relative(&note.at);
                (note.what, note.at) = (note.what.replace(&note.at.to_string(), &inside.to_string()), inside);
            }
            own
        };
        let additions = map.additions.iter().filter(|field| is_own(field)).map(relative).collect();
        let own = Map { settled: gaps(&map.settled), open: gaps(&map.open), additions };
        let text =
            format!("# How {name} changes, wherever it is used. Here /body stands for it.\n{}", own.lines(question));
        Section { at, content: (name, text), questions: own.open.len() }
    };
    owners.into_iter().map(section).collect()
}

/// The files for the sections that occur more than once.
pub struct SharedMaps(HashMap<(String, String), (PathBuf, usize)>);

impl SharedMaps {
    pub fn new<'a>(project: &Path, major: u64, sections: impl Iterator<Item = &'a Section>) -> Self {
        let mut counts = BTreeMap::new();
        sections.for_each(|it| counts.entry(&it.content).or_insert((0, it.questions)).0 += 1);
        let (mut files, mut taken) = (HashMap::new(), BTreeSet::new());
        for (content, (_, questions)) in counts.into_iter().filter(|(_, (count, _))| *count > 1) {
            let mut name = format!("{}-{major}", content.0);
            let path = |name: &str| Path::new(FOLDER).join(format!("{name}.toml"));
            while project.join(path(&name)).exists() || !taken.insert(name.to_lowercase()) {
                name.push('_');
            }
            files.insert(content.clone(), (path(&name), questions));
        }
        Self(files)
    }

    /// Takes the shared sections out of a map, and gives the manifest's line that names them.
    pub fn take_from(&self, map: &mut Map, schema: Option<&Value>, sections: &[Section]) -> String {
        let mut shared: Vec<_> = sections.iter().filter_map(|it| Some((&it.at, &self.0.get(&it.content)?.0))).collect();
        let Some(graph) = schema.filter(|_| !shared.is_empty()).map(Schema::new) else { return String::new() };
        let stays =
            |gap: &Gap| owner(&graph, &gap.note.at).is_none_or(|(place, _)| shared.iter().all(|it| *it.0 != place));
        map.settled.retain(stays);
        map.open.retain(stays);
        // An outer schema's entries may move an inner one, so the inner ones run first.
        shared.sort_by_key(|(at, _)| std::cmp::Reverse(at.0.len()));
        let line = |(at, file): &(&Pointer, &PathBuf)| {
            format!("{{ file = \"../../../{}\", at = {} }}", file.display(), toml::Value::from(at.to_string()))
        };
        list("shared_maps", shared.iter().map(line))
    }

    /// Gives each file with the number of its questions.
    pub fn write(&self, project: &Path) -> std::io::Result<Vec<(PathBuf, usize)>> {
        let write = |((_, text), (file, questions)): (&(String, String), &(PathBuf, usize))| {
            std::fs::create_dir_all(project.join(FOLDER))?;
            std::fs::write(project.join(file), text).map(|()| (project.join(file), *questions))
        };
        self.0.iter().map(write).collect()
    }
}
