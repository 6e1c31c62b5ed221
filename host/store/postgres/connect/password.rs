//! The password file, whose lines read `host:port:database:user:password`.

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use super::parameters::Parameters;

/// Holds no lines if there is no usable file: as in libpq, the server may yet ask for no password.
#[derive(Default)]
pub struct PasswordFile(String);

impl PasswordFile {
    pub fn read(parameters: &Parameters) -> Self {
        let given = parameters.get("passfile").map(PathBuf::from);
        let Some(path) = given.clone().or_else(|| Some(std::env::home_dir()?.join(".pgpass"))) else {
            return Self::default();
        };
        let text = path.metadata().and_then(|metadata| {
            if metadata.permissions().mode() & 0o077 != 0 {
                return Err(std::io::Error::other("others have access to it; its permissions must be 0600 or less"));
            }
            std::fs::read(&path)
        });
        match text {
            Ok(text) => Self(String::from_utf8_lossy(&text).into_owned()),
            Err(error) => {
                if given.is_some() || error.kind() != ErrorKind::NotFound {
                    tracing::warn!(path = %path.display(), %error, "ignoring the password file");
                }
                Self::default()
            }
        }
    }

    /// The password on the first line that matches. A socket folder also goes by the name `localhost`.
    pub fn find(&self, host: &str, port: u16, database: &str, user: &str) -> Option<String> {
        let alias = if host.starts_with('/') { "localhost" } else { host };
        let port = port.to_string();
        self.0.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
            let rest = after_match(line, host).or_else(|| after_match(line, alias))?;
            let rest = [&port, database, user].into_iter().try_fold(rest, after_match)?;
            Some(split_field(rest).0)
        })
    }
}

/// What follows the first field, if that is `wanted` or the wildcard.
fn after_match<'a>(line: &'a str, wanted: &str) -> Option<&'a str> {
    let (field, rest) = split_field(line);
    rest.filter(|_| field == wanted || line.starts_with("*:"))
}

/// The first field with its backslash escapes undone, and what follows its colon.
fn split_field(line: &str) -> (String, Option<&str>) {
    let mut field = String::new();
    let mut characters = line.chars();
    while let Some(character) = characters.next() {
        match character {
            ':' => return (field, Some(characters.as_str())),
            '\\' => field.push(characters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    (field, None)
}
