//! Exact JSON documents and the declared mappings between them.
//!
//! Adapters use this crate to translate, and the host uses it to check that they did as they declared.

mod entry;
pub mod form;
pub mod json;
pub mod media;
mod pointer;
mod program;
pub mod schema;
mod sources;
pub mod spelling;
mod transform;

pub use entry::{Entry, EntryText, Retype};
pub use pointer::{Pointer, Segment, escape};
pub use program::{Direction, Program};
#[doc(hidden)]
pub use sources::SOURCES;
pub use transform::Transform;

/// What is wrong at one place in a document.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub pointer: String,
    pub reason: String,
}

impl Fault {
    pub fn new(pointer: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { pointer: pointer.into(), reason: reason.into() }
    }

    /// A fault at the current value. Callers prefix its pointer with [`Fault::within`] as they unwind, so that
    /// a walk that finds nothing builds no pointers.
    pub fn here(reason: impl Into<String>) -> Self {
        Self::new("", reason)
    }

    #[must_use]
    pub fn within(mut self, key: &str) -> Self {
        self.pointer = format!("/{}{}", escape(key), self.pointer);
        self
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.pointer.as_str() {
            "" => f.write_str(&self.reason),
            pointer => write!(f, "{pointer}: {}", self.reason),
        }
    }
}

impl std::error::Error for Fault {}
