//! The answers that the host gives in place of an outcome.

use canonhost_mapping::Fault;

macro_rules! codes {
    ($($variant:ident = $status:literal $name:literal,)*) => {
        /// Stable names that clients act on.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
        pub enum Code {
            $($variant,)*
        }

        impl Code {
            /// Those that a client can get, and not only an operator.
            pub fn public_names() -> impl Iterator<Item = &'static str> {
                [$($name),*].into_iter().filter(|name| !["forbidden", "not-found", "refused"].contains(name))
            }

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            pub fn status(self) -> u16 {
                match self {
                    $(Self::$variant => $status,)*
                }
            }
        }
    };
}

codes! {
    KeyMissing = 400 "key-missing",
    KeyInvalid = 400 "key-invalid",
    RequestInvalid = 400 "request-invalid",
    VersionUnknown = 400 "version-unknown",
    Unauthenticated = 401 "unauthenticated",
    Forbidden = 403 "forbidden",
    RouteUnknown = 404 "route-unknown",
    NotFound = 404 "not-found",
    MethodUnknown = 405 "route-unknown",
    RepresentationUnavailable = 406 "representation-unavailable",
    InProgress = 409 "in-progress",
    NeedsReconciliation = 409 "needs-reconciliation",
    VersionRetired = 410 "version-retired",
    RecordRedacted = 410 "record-redacted",
    TooLarge = 413 "too-large",
    MediaTypeUnsupported = 415 "media-type-unsupported",
    KeyReused = 422 "key-reused",
    Refused = 422 "refused",
    EffectFailed = 500 "effect-failed",
    PluginFailed = 500 "plugin-failed",
    ReleaseNotActive = 503 "release-not-active",
    Unavailable = 503 "unavailable",
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{detail}")]
pub struct Problem {
    pub code: Code,
    /// Tells the client what to do.
    pub detail: String,
    /// Into the canonical request.
    pub pointer: Option<String>,
    /// Each wrong field of a request that is invalid.
    pub faults: Box<[Fault]>,
    /// For the operator's log. The client never sees it.
    pub cause: Option<String>,
    /// The methods that the path does have.
    pub allow: Option<Box<str>>,
}

impl Problem {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code, detail: detail.into(), pointer: None, faults: Box::default(), cause: None, allow: None }
    }

    pub fn invalid(fault: Fault) -> Self {
        Self::invalid_in(vec![fault])
    }

    pub fn invalid_in(faults: Vec<Fault>) -> Self {
        let all: Vec<_> = faults.iter().map(ToString::to_string).collect();
        let first = faults.first().map(|fault| fault.pointer.clone()).unwrap_or_default();
        let problem = Self::new(Code::RequestInvalid, format!("Correct the request: {}.", all.join("; "))).at(first);
        Self { faults: faults.into(), ..problem }
    }

    /// An operator's command that cannot be carried out as it stands.
    pub fn refused(detail: impl Into<String>) -> Self {
        Self::new(Code::Refused, detail)
    }

    pub fn unavailable(cause: impl ToString) -> Self {
        Self::new(Code::Unavailable, "The outcome is unknown. Retry with the same key.").because(cause)
    }

    pub fn route_unknown() -> Self {
        Self::new(Code::RouteUnknown, "No operation has this path. Check the URL.")
    }

    pub fn invalid_token() -> Self {
        Self::new(Code::Unauthenticated, "This token is unknown or revoked. Send a valid one.")
    }

    pub fn in_progress() -> Self {
        Self::new(Code::InProgress, "The first attempt with this key has not settled yet. Retry with the same key.")
    }

    pub fn ambiguous_call() -> Self {
        let detail =
            "This mutation may or may not have been carried out. Do not use a new key; ask the operator to resolve it.";
        Self::new(Code::NeedsReconciliation, detail)
    }

    #[must_use]
    pub fn at(self, pointer: String) -> Self {
        Self { pointer: Some(pointer).filter(|pointer| !pointer.is_empty()), ..self }
    }

    /// An operator may see what a client may not.
    pub fn for_operator(self) -> Self {
        Self { detail: self.cause.unwrap_or(self.detail), cause: None, ..self }
    }

    #[must_use]
    pub fn because(self, cause: impl ToString) -> Self {
        Self { cause: Some(cause.to_string()), ..self }
    }
}
