//! What the decisions need from schemas and plugins.

use std::collections::BTreeMap;

use canonhost_mapping::Fault;
use serde_json::Value;

use super::{Problem, ReleaseId, Step};

/// A request as one release's canonicalizer wrote it.
#[derive(Debug, Clone, PartialEq)]
pub struct CanonicalRequest {
    /// The bytes that are hashed, and that the effect receives.
    pub text: String,
    pub document: Value,
    pub volatile: BTreeMap<String, Value>,
    pub legacy: Option<LegacyInput>,
}

/// What an earlier system hashed in place of the document.
#[derive(Debug, Clone, PartialEq)]
pub struct LegacyInput {
    pub bytes: Vec<u8>,
    pub covers: Vec<String>,
}

/// Reads and translates one request. The inner result is a verdict on the request; the outer error means that no
/// verdict could be reached, and it ends the decision.
pub trait Interpreter {
    type Failure;

    /// The request as sent, under one release.
    fn read(&mut self, release: ReleaseId) -> Result<Result<CanonicalRequest, Problem>, Self::Failure>;

    /// The request's equivalent one step away, or the place where it has none.
    fn step(
        &mut self,
        step: Step,
        request: &CanonicalRequest,
    ) -> Result<Result<CanonicalRequest, Fault>, Self::Failure>;

    /// Whether one side of the step reads several requests as one where the other side tells them apart. A mismatch
    /// across such a step may be no more than another spelling of the recorded request.
    fn is_inexact(&self, step: Step) -> Result<bool, Self::Failure>;
}
