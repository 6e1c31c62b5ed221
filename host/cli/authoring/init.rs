//! `canonhost init`.

use std::path::Path;

use anyhow::{Context, ensure};

use crate::cli::output::say;

const RELEASE: &str = "releases/create-note/1.0.0";

macro_rules! starter {
    ($folder:expr, $name:literal) => {
        ($folder, $name, include_str!(concat!("starter/", $name)))
    };
}

const FILES: [(&str, &str, &str); 6] = [
    starter!("", "setup.sqlite.sql"),
    starter!("", "setup.postgres.sql"),
    starter!(RELEASE, "release.toml"),
    starter!(RELEASE, "request.schema.json"),
    starter!(RELEASE, "effect.sqlite.sql"),
    starter!(RELEASE, "effect.postgres.sql"),
];

pub fn init(project: &Path) -> anyhow::Result<()> {
    let files = FILES.map(|(folder, name, text)| (project.join(folder).join(name), text));
    for (path, _) in &files {
        ensure!(!path.exists(), "{} exists already, so nothing was written", path.display());
    }
    for folder in [RELEASE, "plugins"].map(|folder| project.join(folder)) {
        std::fs::create_dir_all(&folder).with_context(|| folder.display().to_string())?;
    }
    files.iter().try_for_each(|(path, text)| std::fs::write(path, text))?;
    say!("Made {0}, with the operation create-note. Run it with: canonhost dev {0}", project.display());
    Ok(())
}
