//! The media types that the stock plugins read.

/// `application/json` or a `+json` type, in UTF-8.
pub fn is_json(media_type: &str) -> bool {
    utf8_type(media_type).is_some_and(|name| name == "application/json" || name.ends_with("+json"))
}

pub fn is_form(media_type: &str) -> bool {
    utf8_type(media_type).is_some_and(|name| name == "application/x-www-form-urlencoded")
}

/// A media type without its parameters, in lower case.
pub fn base_type(media_type: &str) -> String {
    media_type.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

/// How `content@1.0.0` reads a body.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Json,
    Form,
    Multipart,
    Binary,
}

impl Format {
    /// How a body of this type can be read by value, if it can.
    pub fn of(media_type: &str) -> Option<Self> {
        match utf8_type(media_type) {
            Some(name) if name.ends_with("/json") || name.ends_with("+json") => Some(Self::Json),
            _ if is_form(media_type) => Some(Self::Form),
            _ => (base_type(media_type) == "multipart/form-data").then_some(Self::Multipart),
        }
    }
}

/// The media types that a route takes. In each, one `*` stands for any text, and `*/*` for any type.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default)]
pub struct Accepted {
    /// Those that are read by value.
    pub media_types: Vec<String>,
    /// Those that count by their bytes.
    pub binary_types: Vec<String>,
}

impl Accepted {
    pub fn format_of(&self, media_type: &str) -> Option<Format> {
        let name = base_type(media_type);
        let is_listed = |ranges: &[String]| {
            ranges.iter().map(|range| base_type(range)).any(|range| match range.split_once('*') {
                Some((start, end)) => range == "*/*" || name.strip_prefix(start).is_some_and(|it| it.ends_with(end)),
                None => range == name,
            })
        };
        let by_value = Format::of(media_type).filter(|_| is_listed(&self.media_types));
        // A retry has another boundary, so its bytes would make it another request.
        by_value
            .or_else(|| (is_listed(&self.binary_types) && !name.starts_with("multipart/")).then_some(Format::Binary))
    }

    pub fn all(&self) -> impl Iterator<Item = &str> {
        self.media_types.iter().chain(&self.binary_types).map(String::as_str)
    }
}

fn utf8_type(media_type: &str) -> Option<String> {
    let mut parts = media_type.split(';').map(|part| part.trim().to_ascii_lowercase());
    let name = parts.next()?;
    let allowed = |charset: &str| matches!(charset.trim_matches('"'), "utf-8" | "utf8");
    parts.all(|parameter| parameter.strip_prefix("charset=").is_none_or(allowed)).then_some(name)
}
