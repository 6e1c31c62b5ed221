//! Statements and rows in a form that both engines take.
//!
//! Shared queries are written for PostgreSQL, in the part of its dialect that SQLite also knows. The SQLite engine
//! respells table names, parameters and the functions `canonhost.now_ms` and `canonhost.each`.

use std::borrow::Cow;

use super::{Result, StoreError};
use crate::protocol::{Digest, IdempotencyKey, RecordKey, Scope};

/// The statement under `-- :name` in the module's `QUERIES`. A wrong name does not compile.
macro_rules! query {
    ($name:literal $(, $value:expr)* $(,)?) => {
        $crate::store::sql::Statement::new(const { $crate::store::sql::named(QUERIES, concat!("-- :", $name, "\n")) })
            $(.bind($value))*
    };
}
pub(super) use query;

pub const fn named(file: &'static str, heading: &str) -> &'static str {
    const fn find(text: &str, wanted: &str) -> usize {
        let (text, wanted) = (text.as_bytes(), wanted.as_bytes());
        let (mut at, mut matched) = (0, 0);
        while matched < wanted.len() && at + matched < text.len() {
            (at, matched) = if text[at + matched] == wanted[matched] { (at, matched + 1) } else { (at + 1, 0) };
        }
        assert!(matched == wanted.len(), "there is no such query, or it does not end in a semicolon");
        at
    }
    let rest = file.split_at(find(file, heading) + heading.len()).1;
    rest.split_at(find(rest, ";\n")).0
}

/// A null has a type too, since PostgreSQL fixes a statement's parameter types when it is first prepared.
#[derive(Debug, Clone)]
pub enum Cell {
    Integer(Option<i64>),
    Flag(Option<bool>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

#[derive(Debug, Clone)]
pub struct Statement {
    pub text: Cow<'static, str>,
    pub parameters: Vec<Cell>,
    pub is_guard: bool,
    pub is_for_request: bool,
}

impl Statement {
    pub fn new(text: impl Into<Cow<'static, str>>) -> Self {
        Self { text: text.into(), parameters: Vec::new(), is_guard: false, is_for_request: false }
    }

    pub fn bind(mut self, value: impl Bind) -> Self {
        value.bind_to(&mut self.parameters);
        self
    }

    /// A client is waiting, so the transaction does not queue behind operators' queries.
    pub fn for_request(self) -> Self {
        Self { is_for_request: true, ..self }
    }

    /// The transaction rolls back unless this returns a row.
    pub fn into_guard(self) -> Self {
        Self { is_guard: true, ..self }
    }
}

pub trait Bind {
    fn bind_to(self, parameters: &mut Vec<Cell>);
}

macro_rules! binds {
    ($($type:ty => $variant:ident $convert:expr;)*) => {$(
        impl Bind for Option<$type> {
            fn bind_to(self, parameters: &mut Vec<Cell>) {
                parameters.push(Cell::$variant(self.map($convert)));
            }
        }

        impl Bind for $type {
            fn bind_to(self, parameters: &mut Vec<Cell>) {
                Some(self).bind_to(parameters);
            }
        }
    )*};
}

binds! {
    i64 => Integer i64::from;
    bool => Flag bool::from;
    String => Text String::from;
    &str => Text String::from;
    &semver::Version => Text ToString::to_string;
    &[u8] => Bytes Vec::from;
    &Digest => Bytes |digest| digest.as_bytes().to_vec();
    std::time::Duration => Integer |duration| i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
}

/// Three parameters.
impl Bind for &RecordKey {
    fn bind_to(self, parameters: &mut Vec<Cell>) {
        [self.scope.as_str(), &self.operation, self.key.as_str()].into_iter().for_each(|part| part.bind_to(parameters));
    }
}

/// For `canonhost.each`.
impl Bind for &[i64] {
    fn bind_to(self, parameters: &mut Vec<Cell>) {
        serde_json::json!(self).to_string().bind_to(parameters);
    }
}

/// Columns are taken from it in order.
#[derive(Debug)]
pub struct Row(pub std::vec::IntoIter<Cell>);

impl Row {
    pub fn take<T: FromRow>(&mut self) -> Result<T> {
        T::from_row(self)
    }

    pub fn next_is_null(&self) -> bool {
        matches!(self.0.as_slice(), [Cell::Integer(None) | Cell::Flag(None) | Cell::Text(None) | Cell::Bytes(None), ..])
    }
}

pub trait FromRow: Sized {
    fn from_row(row: &mut Row) -> Result<Self>;
}

pub fn decode<T: FromRow>(rows: Vec<Row>) -> Result<Vec<T>> {
    rows.into_iter().map(|mut row| row.take()).collect()
}

pub fn damaged(what: impl std::fmt::Display) -> StoreError {
    StoreError::new(format!("the database holds what canonhost did not write: {what}"))
}

macro_rules! columns {
    ($($type:ty { $($pattern:pat => $value:expr),* })*) => {$(
        impl FromRow for $type {
            fn from_row(row: &mut Row) -> Result<Self> {
                match row.0.next() {
                    $(Some($pattern) => $value,)*
                    _ => Err(damaged(concat!("a column that is not ", stringify!($type)))),
                }
            }
        }
    )*};
}

columns! {
    i64 { Cell::Integer(Some(number)) => Ok(number) }
    bool { Cell::Flag(Some(flag)) => Ok(flag), Cell::Integer(Some(number)) => Ok(number != 0) }
    String { Cell::Text(Some(text)) => Ok(text) }
    Vec<u8> { Cell::Bytes(Some(bytes)) => Ok(bytes) }
    Digest { Cell::Bytes(Some(bytes)) => Ok(bytes.into()) }
    semver::Version { Cell::Text(Some(text)) => text.parse().map_err(damaged) }
    Scope { Cell::Text(Some(text)) => text.try_into().map_err(damaged) }
    IdempotencyKey { Cell::Text(Some(text)) => text.try_into().map_err(damaged) }
}

/// For a type that takes one column.
impl<T: FromRow> FromRow for Option<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        if row.next_is_null() {
            row.0.next();
            return Ok(None);
        }
        row.take().map(Some)
    }
}

impl<A: FromRow, B: FromRow> FromRow for (A, B) {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok((row.take()?, row.take()?))
    }
}

impl FromRow for RecordKey {
    fn from_row(row: &mut Row) -> Result<Self> {
        Ok(Self { scope: row.take()?, operation: row.take::<String>()?.into(), key: row.take()? })
    }
}

/// A column of JSON text.
pub struct Json<T>(pub T);

impl<T: serde::de::DeserializeOwned> FromRow for Json<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        serde_json::from_str(&row.take::<String>()?).map(Self).map_err(damaged)
    }
}

impl<T: serde::Serialize> Bind for Json<T> {
    fn bind_to(self, parameters: &mut Vec<Cell>) {
        serde_json::to_string(&self.0).ok().bind_to(parameters);
    }
}

/// A column that holds an enum's variant by name.
pub struct Name<T>(pub T);

impl<T: serde::de::DeserializeOwned> FromRow for Name<T> {
    fn from_row(row: &mut Row) -> Result<Self> {
        serde_json::from_value(row.take::<String>()?.into()).map(Self).map_err(damaged)
    }
}

impl<T: serde::Serialize> Bind for Name<T> {
    fn bind_to(self, parameters: &mut Vec<Cell>) {
        serde_json::json!(self.0).as_str().bind_to(parameters);
    }
}

/// Reads a struct from columns that stand in the order of the fields given.
macro_rules! from_columns {
    ($type:ty { $($field:ident),* $(,)? }) => {
        impl $crate::store::sql::FromRow for $type {
            fn from_row(row: &mut $crate::store::sql::Row) -> $crate::store::Result<Self> {
                Ok(Self { $($field: row.take()?),* })
            }
        }
    };
}
pub(super) use from_columns;
