//! Requests that an operator hands in, to be read and never executed.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Administration;
use crate::protocol::{Code, Problem, Record, ReleaseId};
use crate::release::{Operation, RawBody, RawRequest, Reading};
use crate::sandbox::Meter;
use crate::service::head::Head;
use crate::service::tasks::blocking;

/// A request as a client would send it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SampleRequest {
    pub body: String,
    /// By default that of the record's first request, or else the route's default.
    pub major: Option<u64>,
    /// The path and query. It is needed only where the route has parameters.
    pub path: Option<String>,
    /// `application/json` by default.
    pub media_type: Option<String>,
    pub headers: Vec<(String, String)>,
}

impl SampleRequest {
    /// The request, and a release of its major.
    pub(super) fn resolve(
        &self,
        operation: &Operation,
        record: Option<&Record>,
    ) -> Result<(RawRequest, ReleaseId), Problem> {
        let lineage = &operation.lineage;
        let major = self.major.or(record.and_then(|record| Some(record.pin.as_ref()?.reader.major)));
        let candidates =
            (0..lineage.0.len()).filter(|&id| major.is_none_or(|major| lineage[id].version.major == major));
        let client = candidates.min_by_key(|&id| lineage[id].first_activated.unwrap_or(i64::MAX));
        let client = client.ok_or_else(|| Problem::refused(format!("{} has no such major", operation.name)))?;
        let route = &lineage[client].route;
        let target =
            self.path.clone().or_else(|| route.parameters().next().is_none().then(|| route.path())).unwrap_or_default();
        let headers: Vec<_> = self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value)).collect();
        let mut headers: Vec<_> = headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        if headers.iter().all(|(name, _)| *name != "content-type") {
            headers.push(("content-type", self.media_type.as_deref().unwrap_or("application/json").as_bytes()));
        }
        let head = Head { method: route.method(), target: &target, headers };
        if !route.matches_path(head.path()) {
            return Err(Problem::refused(format!("give a path that matches {}", route.path())));
        }
        Ok((
            head.raw_request(&operation.releases[client].release.definition, RawBody::Whole(self.body.clone().into()))?,
            client,
        ))
    }
}

impl Administration {
    pub(super) async fn with_reading<T: Send + 'static>(
        &self,
        operation: Arc<Operation>,
        raw: RawRequest,
        work: impl FnOnce(Reading<'_>) -> T + Send + 'static,
    ) -> Result<T, Problem> {
        if raw.size_bytes() > self.settings.max_body_bytes {
            return Err(Problem::new(Code::TooLarge, "the request is over the host's limit for bodies"));
        }
        let (max_depth, _exclusive) = (self.settings.max_depth, self.exclusive.lock().await);
        blocking(move || work(Reading { operation: &operation, request: &raw, max_depth, meter: Meter::default() }))
            .await
    }
}
