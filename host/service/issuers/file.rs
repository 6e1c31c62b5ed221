//! The file in which the operator names the issuers.

use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde::{Deserialize, Deserializer, de};

use crate::files::read_text;
use crate::release::Endpoint;

/// Google documents that a token may have either as its `iss`, so one user's retry may have the other.
const GOOGLE: [&str; 2] = ["https://accounts.google.com", "accounts.google.com"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    issuer: Vec<IssuerSettings>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct IssuerSettings {
    pub name: String,
    /// Every spelling of this issuer's `iss`. They all give the same scopes.
    #[serde(rename = "issuer", deserialize_with = "one_or_more")]
    pub spellings: Vec<String>,
    #[serde(rename = "audience", deserialize_with = "one_or_more")]
    pub audiences: Vec<String>,
    #[serde(rename = "audience_claim", deserialize_with = "one_or_more", default = "standard_audience_claim")]
    pub audience_claims: Vec<String>,
    pub scope_claim: String,
    pub jwks_url: Option<String>,
    pub key_file: Option<PathBuf>,
}

pub fn read(path: &Path) -> anyhow::Result<Vec<IssuerSettings>> {
    let file: File = toml::from_str(&read_text(path)?).with_context(|| path.display().to_string())?;
    let mut issuers: Vec<IssuerSettings> = Vec::new();
    for mut issuer in file.issuer {
        if issuer.spellings.iter().any(|spelling| GOOGLE.contains(&spelling.as_str())) {
            issuer.spellings.extend(GOOGLE.map(String::from));
        }
        issuer.key_file = issuer.key_file.map(|file| path.with_file_name("").join(file));
        issuer.check()?;
        issuers.iter().try_for_each(|earlier| issuer.check_distinct_from(earlier))?;
        issuers.push(issuer);
    }
    Ok(issuers)
}

impl IssuerSettings {
    fn check(&self) -> anyhow::Result<()> {
        let name = &self.name;
        // A scope is `name:claim`, so two issuers' scopes differ before the first colon.
        ensure!(!name.is_empty() && !name.contains(':'), "the issuer name {name:?} is empty or holds a colon");
        match (&self.jwks_url, &self.key_file) {
            (Some(url), None) => {
                let url = Endpoint::parse(url).map_err(anyhow::Error::msg).context("jwks_url")?;
                let is_local = ["localhost", "127.0.0.1", "[::1]"].contains(&url.host_str().unwrap_or_default());
                ensure!(url.scheme() == "https" || is_local, "the `jwks_url` of {name} must be https");
            }
            (None, Some(_)) => {}
            _ => bail!("the issuer {name} needs either `jwks_url` or `key_file`"),
        }
        Ok(())
    }

    fn check_distinct_from(&self, earlier: &Self) -> anyhow::Result<()> {
        let (name, other) = (&self.name, &earlier.name);
        ensure!(name != other, "the issuer {name} repeats another's `name`; `issuer` and `audience` can be lists");
        match self.spellings.iter().find(|spelling| earlier.spellings.contains(spelling)) {
            Some(shared) if GOOGLE.contains(&shared.as_str()) => bail!(
                "the issuers {other} and {name} are both Google, so one user would have two scopes and a retry could \
                 execute again; keep the one whose name your records use, which now accepts both spellings of `iss`"
            ),
            Some(_) => {
                bail!("the issuer {name} repeats the `issuer` of {other}; keep one, whose `audience` can be a list")
            }
            None => Ok(()),
        }
    }
}

fn standard_audience_claim() -> Vec<String> {
    vec!["aud".into()]
}

fn one_or_more<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Strings {
        One(String),
        More(Vec<String>),
    }
    match Strings::deserialize(deserializer)? {
        Strings::One(text) => Ok(vec![text]),
        Strings::More(list) if list.is_empty() => Err(de::Error::custom("an empty list would accept no token")),
        Strings::More(list) => Ok(list),
    }
}
