//! Requests that an operator hands in, to be read and never executed.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Administration;
use crate::protocol::{Code, KeySpace, Problem, Record, RecordKey, Route};
use crate::release::{Operation, RawBody};
use crate::service::catalog::Snapshot;
use crate::service::head::Head;
use crate::service::request::{RoutedRequest, named_version};
use crate::service::tasks::blocking;

/// A request as a client would send it.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct SampleRequest {
    pub body: String,
    /// By default that of the record's first request, or else the route's default.
    pub major: Option<u64>,
    /// By default the route's, or `POST` where no release describes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    /// The path and query. It is needed only where the route has parameters, or no release describes it.
    pub path: Option<String>,
    /// `application/json` by default.
    pub media_type: Option<String>,
    pub headers: Vec<(String, String)>,
}

/// A sample with all that it left out filled in.
pub(super) struct CompleteSample {
    method: String,
    target: String,
    headers: Vec<(String, String)>,
    pub body: RawBody,
}

/// The route of an operation's major, or of its default major.
fn route_of(operation: &Operation, major: Option<u64>) -> Result<(&Route, u64), Problem> {
    let nodes = operation.lineage.0.iter().filter(|node| major.is_none_or(|major| node.version.major == major));
    let node = nodes.min_by_key(|node| node.first_activated.unwrap_or(i64::MAX));
    let node = node.ok_or_else(|| Problem::refused(format!("{} has no such major", operation.name)))?;
    Ok((&node.route, node.version.major))
}

impl SampleRequest {
    /// `operation` is the one that the operator named.
    pub(super) fn complete(
        &self,
        admin: &Administration,
        catalog: &Snapshot,
        operation: &str,
        key: &RecordKey,
        record: Option<&Record>,
    ) -> Result<CompleteSample, Problem> {
        if self.body.len() > admin.settings.max_body_bytes {
            return Err(Problem::new(Code::TooLarge, "the request is over the host's limit for bodies"));
        }
        let pin = record.and_then(|record| record.pin.as_ref());
        let named =
            if operation == KeySpace::SHARED { pin.and_then(|pin| pin.operation.as_deref()) } else { Some(operation) };
        // In a shared key space the request may be on any route.
        let named = named.filter(|_| self.path.is_none() || *key.operation != *KeySpace::SHARED);
        let major = self.major.or(pin.map(|pin| pin.reader.major));
        let route = named.map(|name| route_of(&catalog.served(name)?.operation, major)).transpose()?;
        let fixed_path = route.filter(|(route, _)| route.parameters().next().is_none()).map(|(route, _)| route.path());
        let mut sample = CompleteSample {
            method: self
                .method
                .as_deref()
                .or(route.map(|(route, _)| route.method()))
                .unwrap_or("POST")
                .to_ascii_uppercase(),
            target: self.path.clone().or(fixed_path).unwrap_or_default(),
            headers: self.headers.iter().map(|(name, value)| (name.to_ascii_lowercase(), value.clone())).collect(),
            body: RawBody::Whole(self.body.clone().into()),
        };
        match route {
            Some((route, _)) if !route.matches_path(sample.head().path()) => {
                return Err(Problem::refused(format!("give a path that matches {}", route.path())));
            }
            None if !sample.target.starts_with('/') => {
                return Err(Problem::refused("give the request's path, as with --path /orders"));
            }
            _ => {}
        }
        if sample.head().all("content-type").next().is_none() {
            sample
                .headers
                .push(("content-type".into(), self.media_type.as_deref().unwrap_or("application/json").into()));
        }
        // A gateway fingerprints the version as it was named, so none is made up for it.
        let implied = route.map(|(_, major)| major).filter(|_| catalog.service().is_none());
        if let Some(major) = self.major.or(implied) {
            sample.name_version(catalog, major);
        }
        Ok(sample)
    }
}

impl CompleteSample {
    pub fn head(&self) -> Head<'_> {
        let headers = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
        Head { method: &self.method, target: &self.target, headers, ..Head::default() }
    }

    /// Makes the request one of this major, unless it is that already or names a version itself.
    fn name_version(&mut self, catalog: &Snapshot, major: u64) {
        let api = catalog.api_settings().cloned().unwrap_or_default();
        let names_one = named_version(&api, &self.head()) != api.version.default;
        if names_one || RoutedRequest::new(catalog, &self.head()).is_ok_and(|routed| routed.major() == Some(major)) {
            return;
        }
        let label = major.checked_sub(1).and_then(|index| api.version.labels.get(index as usize));
        let version = label.cloned().unwrap_or_else(|| major.to_string());
        match &api.version.query {
            Some(name) => {
                let pair = url::form_urlencoded::Serializer::new(String::new()).append_pair(name, &version).finish();
                self.target = format!("{}{}{pair}", self.target, if self.target.contains('?') { '&' } else { '?' });
            }
            None => self.headers.push((api.version_header().into(), version)),
        }
    }
}

impl Administration {
    pub(super) async fn run_plugins<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Problem> {
        let _exclusive = self.exclusive.lock().await;
        blocking(work).await
    }
}
