//! What operators can ask of a host. Each command is a type: the admin API, its OpenAPI document and the CLI all
//! take their routes and bodies from it.

pub mod apply;
pub mod explain;
pub mod import;
pub mod lifecycle;
pub mod listing;
pub mod records;
pub mod resolve;
pub mod subscribers;
pub mod tokens;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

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
    fn run(self, service: &Arc<Service>, actor: &str) -> impl Future<Output = Result<Self::Output, Problem>>;
}

macro_rules! command {
    ($type:ty: $access:ident $path:literal -> $output:ty, |$this:pat_param, $service:pat_param, $actor:pat_param| $body:expr) => {
        impl $crate::service::admin::Command for $type {
            type Output = $output;
            const ACCESS: $crate::service::admin::Access = $crate::service::admin::Access::$access;
            const PATH: &'static str = $path;

            async fn run(
                self,
                $service: &std::sync::Arc<$crate::service::Service>,
                $actor: &str,
            ) -> Result<$output, $crate::protocol::Problem> {
                let $this = self;
                $body
            }
        }
    };
}
use command;

/// An operator may see what a client may not.
pub fn with_cause(problem: Problem) -> anyhow::Error {
    anyhow::Error::msg(problem.cause.unwrap_or(problem.detail))
}
