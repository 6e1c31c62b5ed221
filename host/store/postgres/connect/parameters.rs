//! libpq's connection parameters: which exist, which values they take here, and their environment variables.

use std::collections::BTreeMap;

use self::Values::{Integer, OneOf, Text, Unsupported};

enum Values {
    Text,
    Integer,
    OneOf(&'static [&'static str]),
    /// Ignoring it could give a connection that is less safe than the one that was asked for, or to another server.
    Unsupported,
}

const TLS_VERSIONS: &[&str] = &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"];

const KNOWN: &[(&str, Option<&str>, Values)] = &[
    ("host", Some("PGHOST"), Text),
    ("hostaddr", Some("PGHOSTADDR"), Text),
    ("port", Some("PGPORT"), Text),
    ("dbname", Some("PGDATABASE"), Text),
    ("user", Some("PGUSER"), Text),
    ("password", Some("PGPASSWORD"), Text),
    ("passfile", Some("PGPASSFILE"), Text),
    ("options", Some("PGOPTIONS"), Text),
    ("application_name", Some("PGAPPNAME"), Text),
    ("fallback_application_name", None, Text),
    // PGCLIENTENCODING describes a terminal, and the host always speaks UTF-8.
    ("client_encoding", None, OneOf(&["UTF8", "utf8", "UTF-8", "utf-8", "auto"])),
    ("connect_timeout", Some("PGCONNECT_TIMEOUT"), Integer),
    ("tcp_user_timeout", None, Integer),
    ("keepalives", None, Integer),
    ("keepalives_idle", None, Integer),
    ("keepalives_interval", None, Integer),
    ("keepalives_count", None, Integer),
    // The other values ask for a server on which the host could write no record.
    ("target_session_attrs", Some("PGTARGETSESSIONATTRS"), OneOf(&["any", "read-write", "primary"])),
    ("load_balance_hosts", Some("PGLOADBALANCEHOSTS"), OneOf(&["disable", "random"])),
    ("channel_binding", Some("PGCHANNELBINDING"), OneOf(&["disable", "prefer", "require"])),
    ("sslmode", Some("PGSSLMODE"), OneOf(&["disable", "allow", "prefer", "require", "verify-ca", "verify-full"])),
    ("sslnegotiation", Some("PGSSLNEGOTIATION"), OneOf(&["postgres", "direct"])),
    ("sslrootcert", Some("PGSSLROOTCERT"), Text),
    ("sslcrl", Some("PGSSLCRL"), Text),
    ("sslcert", Some("PGSSLCERT"), Text),
    ("sslkey", Some("PGSSLKEY"), Text),
    ("sslcertmode", Some("PGSSLCERTMODE"), OneOf(&["disable", "allow"])),
    ("sslsni", Some("PGSSLSNI"), OneOf(&["0", "1"])),
    ("ssl_min_protocol_version", Some("PGSSLMINPROTOCOLVERSION"), OneOf(TLS_VERSIONS)),
    ("ssl_max_protocol_version", Some("PGSSLMAXPROTOCOLVERSION"), OneOf(&["TLSv1.2", "TLSv1.3"])),
    // These values ask for nothing but what the host does anyway. No current server compresses.
    ("sslcompression", None, OneOf(&["0", "1"])),
    ("gssencmode", Some("PGGSSENCMODE"), OneOf(&["disable", "prefer"])),
    ("min_protocol_version", Some("PGMINPROTOCOLVERSION"), OneOf(&["3.0"])),
    ("max_protocol_version", None, OneOf(&["3.0", "3.2", "latest"])),
    ("service", Some("PGSERVICE"), Unsupported),
    ("require_auth", Some("PGREQUIREAUTH"), Unsupported),
    ("requirepeer", Some("PGREQUIREPEER"), Unsupported),
    ("requiressl", Some("PGREQUIRESSL"), Unsupported),
    ("sslcrldir", Some("PGSSLCRLDIR"), Unsupported),
    ("sslpassword", None, Unsupported),
    ("sslkeylogfile", None, Unsupported),
    ("krbsrvname", None, Unsupported),
    ("gsslib", None, Unsupported),
    ("gssdelegation", None, Unsupported),
    ("replication", None, Unsupported),
];

/// Parameters whose names and values have been checked. It has no `Debug`, since it holds the password.
pub struct Parameters(BTreeMap<&'static str, String>);

impl Parameters {
    /// The environment supplies whatever the URL leaves out.
    pub fn new(from_url: Vec<(String, String)>) -> Result<Self, String> {
        let mut given = BTreeMap::new();
        let mut follows_password = false;
        for (name, value) in from_url {
            let Some((name, ..)) = KNOWN.iter().find(|(known, ..)| *known == name) else {
                return Err(unknown_parameter(&name, follows_password));
            };
            follows_password = *name == "password";
            given.insert(*name, value);
        }
        for (name, variable, values) in KNOWN {
            if let Some(value) = given.get(name) {
                values.check(value).map_err(|fault| format!("the database URL's parameter `{name}` {fault}"))?;
            } else if let Some(variable) = variable
                && let Some(value) = std::env::var_os(variable).filter(|value| !value.is_empty())
            {
                let value = value.into_string().map_err(|_| format!("{variable} is not UTF-8 text"))?;
                values.check(&value).map_err(|fault| format!("the environment variable {variable} {fault}"))?;
                given.insert(name, value);
            }
        }
        Ok(Self(given))
    }

    /// As in libpq, an empty value asks for the default.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Zero and negative numbers ask for the default.
    pub fn positive(&self, name: &str) -> Option<u32> {
        self.get(name)?.parse().ok().filter(|number| *number > 0)
    }

    pub fn list(&self, name: &str) -> Vec<&str> {
        self.get(name).map(|list| list.split(',').collect()).unwrap_or_default()
    }
}

impl Values {
    fn check(&self, value: &str) -> Result<(), String> {
        match self {
            Integer if value.parse::<i32>().is_err() => Err("must be a whole number".into()),
            OneOf(allowed) if !allowed.contains(&value) => {
                let suggestion = nearest(value, allowed.iter().copied()).map(|it| format!("; did you mean `{it}`?"));
                Err(format!("must be one of {}{}", allowed.join(", "), suggestion.unwrap_or_default()))
            }
            Unsupported => Err("is not supported; remove it".into()),
            _ => Ok(()),
        }
    }
}

fn unknown_parameter(name: &str, follows_password: bool) -> String {
    // Other drivers' names for it are too far from libpq's to be found by their spelling.
    let is_root_certificate = ["ssl-ca", "sslca", "ssl_ca"].contains(&name);
    let suggestion =
        if is_root_certificate { Some("sslrootcert") } else { nearest(name, KNOWN.iter().map(|(known, ..)| *known)) };
    match suggestion {
        Some(known) => format!("the database URL has the unknown parameter `{name}`; did you mean `{known}`?"),
        // It may be the rest of a password that holds an ampersand.
        None if follows_password => {
            "the database URL has an unknown parameter after its password; remove it, or write & as %26".into()
        }
        None => format!(
            "the database URL has the unknown parameter `{name}`; remove it, or give a server setting as \
             options=-c%20NAME%3DVALUE"
        ),
    }
}

/// The nearest of the known words, if it is near enough to have been meant.
fn nearest<'a>(typed: &str, known: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_ascii_lowercase();
    let distances = known.map(|word| (strsim::damerau_levenshtein(&typed, &word.to_ascii_lowercase()), word));
    distances.filter(|(distance, word)| *distance <= word.len() / 3).min().map(|(_, word)| word)
}
