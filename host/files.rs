//! Reads the user's own files, and says where one is wrong.

use std::ops::Range;
use std::path::Path;

use canonhost_mapping::json;
use serde_json::Value;

const MAX_FILE_BYTES: u64 = 64 << 20;

/// A fault in one of the user's files, with the place where that is known.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("{message}")]
pub struct FileError {
    message: String,
    #[source_code]
    text: Option<miette::NamedSource<String>>,
    #[label]
    span: Option<miette::SourceSpan>,
}

impl FileError {
    pub fn new(path: &Path, reason: impl std::fmt::Display) -> Box<Self> {
        Box::new(Self { message: format!("{}: {reason}", path.display()), text: None, span: None })
    }

    pub fn has_place(&self) -> bool {
        self.span.is_some()
    }

    pub fn at(path: &Path, text: &str, span: Option<Range<usize>>, reason: &str) -> Box<Self> {
        let Some(span) = span.filter(|span| span.end > 0) else { return Self::new(path, reason) };
        let line = text.bytes().take(span.start).filter(|byte| *byte == b'\n').count() + 1;
        Box::new(Self {
            message: format!("{}:{line}: {reason}", path.display()),
            text: Some(miette::NamedSource::new(path.display().to_string(), text.to_owned())),
            span: Some(span.into()),
        })
    }
}

/// A text file, the same whichever line ends it was saved with, and with or without a byte-order mark.
pub fn read_text(path: &Path) -> Result<String, Box<FileError>> {
    if path.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_BYTES) {
        return Err(FileError::new(path, format!("the file is over the limit of {} MiB", MAX_FILE_BYTES >> 20)));
    }
    let text = std::fs::read_to_string(path).map_err(|error| FileError::new(path, error))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

pub fn read_json(path: &Path) -> Result<Value, Box<FileError>> {
    json::parse(read_text(path)?.as_bytes()).map_err(|fault| FileError::new(path, fault))
}

pub fn read_bytes(path: &Path) -> Result<Vec<u8>, Box<FileError>> {
    std::fs::read(path).map_err(|error| FileError::new(path, error))
}
