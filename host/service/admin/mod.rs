//! What operators can ask of a host. Each command is a type: the admin API, its OpenAPI document and the CLI all
//! take their routes and bodies from it.

pub mod apply;
pub mod explain;
pub mod import;
pub mod lifecycle;
pub mod listing;
pub mod records;
pub mod redact;
pub mod resolve;
pub mod sample;
pub mod search;
pub mod subscribers;
pub mod tokens;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Service;
use crate::protocol::Problem;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// A GET with its fields in the query.
    Read,
    /// A POST that changes nothing.
    Ask,
    /// A POST that needs a full admin token.
    Change,
}

pub trait Command: Serialize + DeserializeOwned + JsonSchema + 'static {
    type Output: Serialize + DeserializeOwned + JsonSchema;
    const ACCESS: Access;
    const PATH: &'static str;

    /// `actor` is the name that the audit log gives.
    fn run(self, service: &Service, actor: &str) -> impl Future<Output = Result<Self::Output, Problem>>;
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    /// False if things already stood so.
    pub changed: bool,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Counted {
    pub count: usize,
}

fn page_size(limit: Option<u16>) -> i64 {
    limit.unwrap_or(100).clamp(1, 1000).into()
}
