//! Reads an effect's SQL as far as the host must. It knows only quotes and comments, and leaves the rest to the database.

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

/// A table's name follows these words.
const BEFORE_TABLE: [&str; 6] = ["from", "into", "join", "only", "update", "using"];

const OUTBOX: &str = "canonhost_outbox";

pub struct Statement {
    pub text: String,
    pub line: usize,
    pub is_set_local: bool,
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
pub fn statements(sql: &str, dialect: Dialect) -> Result<Vec<Statement>, String> {
    let tokens = tokens(sql, dialect)?;
    let mut statements = Vec::new();
    for tokens in tokens.split(|&(start, end)| &sql[start..end] == ";") {
        let (Some(&(start, _)), Some(&(_, end))) = (tokens.first(), tokens.last()) else { continue };
        let word =
            |index: usize| tokens.get(index).map(|&(start, end)| sql[start..end].to_lowercase()).unwrap_or_default();
        let line = line_of(sql, start);
        let is_set_local = word(0) == "set" && word(1) == "local";
        let is_forbidden = match is_set_local {
            true => ["session", "session_authorization", "transaction"].contains(&word(2).as_str()),
            false => FORBIDDEN.contains(&word(0).as_str()) || (word(0) == "set" && word(1) != "constraints"),
        };
        if is_forbidden {
            let words: Vec<_> = (0..if is_set_local { 3 } else { 1 }).map(word).collect();
            return Err(format!(
                "line {line}: `{}` would end the record's transaction, steer it or outlast it; leave it out",
                words.join(" ")
            ));
        }
        let mut text = sql[start..end].to_owned();
        // On PostgreSQL the outbox is in the host's schema, which is not on an effect's search path.
        for index in (1..tokens.len()).rev().filter(|_| dialect == Dialect::Postgres) {
            if word(index).trim_matches('"') == OUTBOX && BEFORE_TABLE.contains(&word(index - 1).as_str()) {
                text.insert_str(tokens[index].0 - start, "canonhost.");
            }
        }
        statements.push(Statement { text, line, is_set_local });
    }
    if statements.is_empty() {
        return Err("there is no statement".into());
    }
    Ok(statements)
}

fn words(sql: &str, dialect: Dialect) -> Vec<&str> {
    tokens(sql, dialect).unwrap_or_default().into_iter().map(|(start, end)| &sql[start..end]).collect()
}

/// Whether the text itself changes a setting, the role or the mode of a constraint.
pub fn changes_settings(sql: &str, dialect: Dialect) -> bool {
    let words = words(sql, dialect);
    let starts_with_set = |statement: &[&str]| statement.first().is_some_and(|word| word.eq_ignore_ascii_case("set"));
    words.split(|word| *word == ";").any(starts_with_set) || sql.to_ascii_lowercase().contains("set_config")
}

/// The names that the text may give to an error: those of its constraints, and its strings.
pub fn error_names(sql: &str, dialect: Dialect) -> Vec<String> {
    let words = words(sql, dialect);
    let constraints = words.windows(2).filter(|pair| pair[0].eq_ignore_ascii_case("constraint"));
    let constraints = constraints.map(|pair| pair[1].trim_matches(['"', '\'', '`', '[', ']']));
    // Also the strings inside a quoted block of code.
    let strings = words.iter().filter(|word| word.contains('\'')).flat_map(|word| word.split('\''));
    constraints.chain(strings).filter(|name| is_one_word(name)).map(str::to_owned).collect()
}

/// Whether an error's name could be a constraint's or a column's, unlike most messages.
pub fn is_one_word(name: &str) -> bool {
    !name.is_empty() && name.chars().all(|character| character.is_alphanumeric() || "_.-".contains(character))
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
