//! Header values with parameters: `Content-Type`, and a part's `Content-Disposition`.

pub struct HeaderValue<'a> {
    /// In lower case.
    name: Vec<u8>,
    /// Sorted by their names, which are unique and in lower case. A value has lost its quotes but keeps its
    /// backslashes, since services disagree on what those mean.
    parameters: Vec<(Vec<u8>, &'a [u8])>,
}

impl<'a> HeaderValue<'a> {
    pub fn parse(text: &'a [u8]) -> Option<Self> {
        let (name, mut rest) = word(text, b";")?;
        let mut parameters = Vec::new();
        while !rest.is_empty() {
            rest = rest.strip_prefix(b";")?.trim_ascii_start();
            if rest.is_empty() || rest.starts_with(b";") {
                continue;
            }
            let (name, after_name) = word(rest, b"=;")?;
            let after_equals = after_name.strip_prefix(b"=")?.trim_ascii_start();
            let (value, after_value) =
                after_equals.strip_prefix(b"\"").map_or_else(|| word(after_equals, b";"), quoted)?;
            parameters.push((name.to_ascii_lowercase(), value));
            rest = after_value.trim_ascii_start();
        }
        parameters.sort_unstable();
        parameters.dedup();
        let is_ambiguous = parameters.windows(2).any(|pair| pair[0].0 == pair[1].0);
        (!is_ambiguous).then(|| Self { name: name.to_ascii_lowercase(), parameters })
    }

    pub fn name(&self) -> &[u8] {
        &self.name
    }

    pub fn get(&self, name: &str) -> Option<&'a [u8]> {
        self.parameters.iter().find(|parameter| parameter.0 == name.as_bytes()).map(|parameter| parameter.1)
    }

    pub fn take(&mut self, name: &str) -> Option<&'a [u8]> {
        let value = self.get(name);
        self.parameters.retain(|parameter| parameter.0 != name.as_bytes());
        value
    }

    /// Whether the charset is UTF-8, or is not named.
    pub fn is_utf8(&self) -> bool {
        self.get("charset").is_none_or(|name| name.eq_ignore_ascii_case(b"utf-8") || name.eq_ignore_ascii_case(b"utf8"))
    }

    pub fn parameters(&self) -> impl Iterator<Item = (&[u8], &'a [u8])> {
        self.parameters.iter().map(|(name, value)| (name.as_slice(), *value))
    }
}

/// Splits off unquoted text, up to one of `ends`. Returns `None` if that text would need quotes.
fn word<'a>(text: &'a [u8], ends: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (word, rest) = text.split_at(text.iter().position(|byte| ends.contains(byte)).unwrap_or(text.len()));
    let word = word.trim_ascii();
    word.iter().all(|byte| byte.is_ascii_graphic() && !b"\"\\,".contains(byte)).then_some((word, rest))
}

/// Splits at the closing quote, and drops it.
fn quoted(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut end = 0;
    loop {
        match text.get(end)? {
            b'"' => return Some((&text[..end], &text[end + 1..])),
            b'\\' => end += 2,
            _ => end += 1,
        }
    }
}
