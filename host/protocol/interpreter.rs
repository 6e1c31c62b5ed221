//! The interface through which the pure decisions use schemas and plugins.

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
    /// What is hashed in place of `text`, if the document holds its own key or version.
    pub intent: Option<String>,
}

/// What an earlier system hashed in place of the document.
#[derive(Debug, Clone, PartialEq)]
pub struct LegacyInput {
    pub bytes: Vec<u8>,
    pub covers: Vec<String>,
}

/// Why a request was not read or translated. The two must never be confused: a refusal is a verdict that a client may
/// act on, while a failure says nothing about the request.
#[derive(Debug, Clone)]
pub enum InterpretError<R, F> {
    Refused(R),
    Failed(F),
}

impl<R, F> From<F> for InterpretError<R, F> {
    fn from(failure: F) -> Self {
        Self::Failed(failure)
    }
}

impl<R, F> InterpretError<R, F> {
    /// Gives the refusal, so that a caller can handle it and pass a failure on with `?`.
    pub fn into_refusal(self) -> Result<R, F> {
        match self {
            Self::Refused(refusal) => Ok(refusal),
            Self::Failed(failure) => Err(failure),
        }
    }

    pub fn map_failure<T>(self, convert: impl FnOnce(F) -> T) -> InterpretError<R, T> {
        match self {
            Self::Refused(refusal) => InterpretError::Refused(refusal),
            Self::Failed(failure) => InterpretError::Failed(convert(failure)),
        }
    }

    pub fn map_refusal<T>(self, convert: impl FnOnce(R) -> T) -> InterpretError<T, F> {
        match self {
            Self::Refused(refusal) => InterpretError::Refused(convert(refusal)),
            Self::Failed(failure) => InterpretError::Failed(failure),
        }
    }
}

impl<R: Into<Self>, F: Into<Self>> From<InterpretError<R, F>> for Problem {
    fn from(error: InterpretError<R, F>) -> Self {
        error.into_refusal().map_or_else(Into::into, Into::into)
    }
}

/// Reads and translates one request.
pub trait Interpreter {
    /// Why no verdict could be reached. It ends the decision.
    type Failure;

    /// Reads the raw request as one release does.
    fn read(&mut self, release: ReleaseId) -> Result<CanonicalRequest, InterpretError<Problem, Self::Failure>>;

    /// Gives the request's equivalent one step away. A refusal names the field that has no equivalent.
    fn step(
        &mut self,
        step: Step,
        request: &CanonicalRequest,
    ) -> Result<CanonicalRequest, InterpretError<Fault, Self::Failure>>;

    /// Takes a request one step by the declaration alone, whatever its spelling and whether or not the target takes it.
    /// The result can cast doubt on a mismatch, but never proves a match.
    fn step_loosely(
        &mut self,
        step: Step,
        request: &CanonicalRequest,
    ) -> Result<Option<CanonicalRequest>, Self::Failure>;

    /// Whether one side of the step reads several requests as one where the other side tells them apart. A mismatch
    /// across such a step may be no more than another spelling of the recorded request.
    fn is_inexact(&self, step: Step) -> Result<bool, Self::Failure>;
}
