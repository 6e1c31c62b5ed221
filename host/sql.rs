//! Splits an effect's SQL into statements. It knows only quotes and comments, and leaves the rest to the database.

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Sqlite,
    Postgres,
}

impl Dialect {
    pub fn name(self) -> &'static str {
        match self {
            Self::Sqlite => "sqlite",
            Self::Postgres => "postgres",
        }
    }
}

/// These end or steer the transaction, or leave state on a connection that other requests will use.
const FORBIDDEN: [&str; 18] = [
    "abort",
    "attach",
    "begin",
    "commit",
    "deallocate",
    "detach",
    "discard",
    "end",
    "listen",
    "load",
    "pragma",
    "prepare",
    "release",
    "reset",
    "rollback",
    "savepoint",
    "start",
    "vacuum",
];

pub struct Statement<'a> {
    pub text: &'a str,
    pub line: usize,
}

/// Where each token starts and ends, without white space and comments.
fn tokens(sql: &str, dialect: Dialect) -> Result<Vec<(usize, usize)>, String> {
    let (mut tokens, mut at) = (Vec::new(), 0);
    while let Some(first) = sql[at..].chars().next() {
        let rest = &sql[at..];
        let is_postgres = dialect == Dialect::Postgres;
        let in_word = |c: char| c.is_alphanumeric() || c == '_';
        let through = |from: usize, end: &str| rest[from..].find(end).map(|found| from + found + end.len());
        let dollar_tag =
            rest.strip_prefix('$').filter(|tag| is_postgres && !tag.starts_with(|c: char| c.is_ascii_digit()));
        let dollar_tag = dollar_tag.map(|tag| &rest[..rest.len() - tag.trim_start_matches(in_word).len()]);
        let length = match first {
            '-' if rest.starts_with("--") => through(2, "\n").or(Some(rest.len())),
            '/' if rest.starts_with("/*") => block_comment(rest, is_postgres),
            'e' | 'E' if is_postgres && rest[1..].starts_with('\'') => {
                quoted(&rest[1..], true).map(|length| length + 1)
            }
            '\'' | '"' => quoted(rest, false),
            '`' if !is_postgres => quoted(rest, false),
            '[' if !is_postgres => through(1, "]"),
            '$' if let Some(tag) = dollar_tag.filter(|tag| rest[tag.len()..].starts_with('$')) => {
                through(tag.len() + 1, &rest[..=tag.len()])
            }
            _ if in_word(first) || first == '$' => rest.find(|c| !in_word(c) && c != '$').or(Some(rest.len())),
            _ => Some(first.len_utf8()),
        };
        let length =
            length.ok_or_else(|| format!("a quote or comment on line {} is never closed", line_of(sql, at)))?;
        if !first.is_whitespace() && !rest.starts_with("--") && !rest.starts_with("/*") {
            tokens.push((at, at + length));
        }
        at += length;
    }
    Ok(tokens)
}

fn line_of(sql: &str, at: usize) -> usize {
    sql[..at].matches('\n').count() + 1
}

fn quoted(text: &str, backslash_escapes: bool) -> Option<usize> {
    let (bytes, mut at) = (text.as_bytes(), 1);
    loop {
        match *bytes.get(at)? {
            b'\\' if backslash_escapes => at += 2,
            quote if quote == bytes[0] && bytes.get(at + 1) == Some(&quote) => at += 2,
            quote if quote == bytes[0] => return Some(at + 1),
            _ => at += 1,
        }
    }
}

fn block_comment(text: &str, nests: bool) -> Option<usize> {
    let (mut depth, mut at) = (1, 2);
    while depth > 0 {
        (depth, at) = match text.as_bytes().get(at..at + 2)? {
            b"*/" => (depth - 1, at + 2),
            b"/*" if nests => (depth + 1, at + 2),
            _ => (depth, at + 1),
        };
    }
    Some(at)
}

/// The statements of an effect, unless one of them could separate the effect from its record.
pub fn of_effect(sql: &str, dialect: Dialect) -> Result<Vec<Statement<'_>>, String> {
    let tokens = tokens(sql, dialect)?;
    let mut statements = Vec::new();
    for tokens in tokens.split(|&(start, end)| &sql[start..end] == ";") {
        let (Some(&(start, _)), Some(&(_, end))) = (tokens.first(), tokens.last()) else { continue };
        let word =
            |index: usize| tokens.get(index).map(|&(start, end)| sql[start..end].to_lowercase()).unwrap_or_default();
        let line = line_of(sql, start);
        let outlasts = word(0) == "set" && word(1) != "local" && word(1) != "constraints";
        if FORBIDDEN.contains(&word(0).as_str()) || outlasts {
            return Err(format!(
                "line {line}: `{}` would end the record's transaction, steer it or outlast it; leave it out",
                word(0)
            ));
        }
        statements.push(Statement { text: &sql[start..end], line });
    }
    if statements.is_empty() {
        return Err("there is no statement".into());
    }
    Ok(statements)
}

/// The same for any two texts that differ only in comments, in layout, or in the case of unquoted words.
pub fn normalized(sql: &str, dialect: Dialect) -> String {
    let token = |(start, end)| match &sql[start..end] {
        quoted if quoted.contains(['\'', '"', '`', '[', '$']) => quoted.to_owned(),
        word => word.to_ascii_lowercase(),
    };
    let joined = |tokens: Vec<_>| tokens.into_iter().map(token).collect::<Vec<_>>().join(" ");
    tokens(sql, dialect).map_or_else(|_| sql.to_owned(), joined).trim_end_matches([' ', ';']).to_owned()
}

/// Checks the names of the columns that an effect's last statement returns.
pub fn check_outcome_columns<'a>(names: impl Iterator<Item = &'a str>) -> Result<(), String> {
    let mut names: Vec<_> = names.collect();
    names.sort_unstable();
    match names.as_slice() {
        ["body", "status"] | ["body", "headers", "status"] => Ok(()),
        _ => Err(format!(
            "the last statement must return the columns `status`, `body` and optionally `headers`, but returns [{}]",
            names.join(", ")
        )),
    }
}
