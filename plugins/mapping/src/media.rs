//! The media types that the stock plugins read.

/// `application/json` or a `+json` type, in UTF-8.
pub fn is_json(media_type: &str) -> bool {
    utf8_type(media_type).is_some_and(|name| name == "application/json" || name.ends_with("+json"))
}

pub fn is_form(media_type: &str) -> bool {
    utf8_type(media_type).is_some_and(|name| name == "application/x-www-form-urlencoded")
}

fn utf8_type(media_type: &str) -> Option<String> {
    let mut parts = media_type.split(';').map(|part| part.trim().to_ascii_lowercase());
    let name = parts.next()?;
    let allowed = |charset: &str| matches!(charset.trim_matches('"'), "utf-8" | "utf8");
    parts.all(|parameter| parameter.strip_prefix("charset=").is_none_or(allowed)).then_some(name)
}
