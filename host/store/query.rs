//! Typed queries. Each is declared once as a Rust function, and written for each engine in that engine's own SQL. The
//! drivers do all encoding and decoding.

use std::marker::PhantomData;
use std::time::Duration;

use semver::Version;
use tokio_postgres::types::{FromSqlOwned, ToSql, Type};

use super::error::{Result, StoreError};
use crate::protocol::{Digest, IdempotencyKey, Outcome, RecordKey, Scope};

/// Declares a function for each named query in `postgres/queries/FILE.sql` and `sqlite/queries/FILE.sql`, or with a
/// path in front, in one engine's file alone. A function's return type is that of one row. A query that either file
/// lacks does not compile.
macro_rules! queries {
    ($file:literal; $($declarations:tt)*) => {
        $crate::store::query::queries!(
            @declare include_str!(concat!("postgres/queries/", $file, ".sql")),
            include_str!(concat!("sqlite/queries/", $file, ".sql")); $($declarations)*
        );
    };
    (only $path:literal; $($declarations:tt)*) => {
        $crate::store::query::queries!(@declare include_str!($path), include_str!($path); $($declarations)*);
    };
    (@declare $postgres:expr, $sqlite:expr; $(
        $visibility:vis fn $name:ident($($parameter:ident: $type:ty),* $(,)?) $(-> $row:ty)?;
    )*) => {$(
        #[allow(unused_parens, reason = "without a row type the parentheses are the unit type")]
        $visibility fn $name($($parameter: $type),*) -> $crate::store::query::Query<($($row)?)> {
            const HEADING: &str = concat!("-- name: ", stringify!($name), "\n");
            $crate::store::query::Query::new(
                const { $crate::store::query::find_query($postgres, HEADING) },
                const { $crate::store::query::find_query($sqlite, HEADING) },
                &[$(&$parameter),*],
            )
        }
    )*};
}
pub(super) use queries;

/// The text from a heading up to the first semicolon that ends a line.
pub const fn find_query(file: &'static str, heading: &str) -> &'static str {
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

/// A query with its parameters, whose rows are of type `T`.
#[must_use]
pub struct Query<T = ()> {
    pub postgres: &'static str,
    pub sqlite: &'static str,
    pub parameters: Parameters,
    pub is_required: bool,
    row: PhantomData<fn() -> T>,
}

impl<T> Query<T> {
    pub fn new(postgres: &'static str, sqlite: &'static str, values: &[&dyn Bind]) -> Self {
        let mut parameters = Parameters::new();
        values.iter().for_each(|value| value.bind(&mut parameters));
        Self { postgres, sqlite, parameters, is_required: false, row: PhantomData }
    }

    /// The transaction rolls back unless this query returns a row.
    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }
}

/// Whether a client is waiting. Its queries do not queue behind those of operators and background work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Request,
    Background,
}

/// A value that both drivers can send.
pub trait Parameter: ToSql + rusqlite::ToSql + Send + Sync {}
impl<T: ToSql + rusqlite::ToSql + Send + Sync> Parameter for T {}

pub type Parameters = Vec<(Box<dyn Parameter>, Type)>;

/// A value that fills one or more of a query's parameters.
pub trait Bind {
    fn bind(&self, parameters: &mut Parameters);
}

macro_rules! bind_as {
    ($($type:ty => $sql_type:ident $convert:expr;)*) => {$(
        impl Bind for Option<$type> {
            fn bind(&self, parameters: &mut Parameters) {
                parameters.push((Box::new(self.map($convert)), Type::$sql_type));
            }
        }

        impl Bind for $type {
            fn bind(&self, parameters: &mut Parameters) {
                Some(*self).bind(parameters);
            }
        }
    )*};
}

bind_as! {
    i64 => INT8 i64::from;
    Duration => INT8 milliseconds;
    &str => TEXT String::from;
    &Version => TEXT ToString::to_string;
    &[u8] => BYTEA Vec::from;
    &Digest => BYTEA |digest| digest.as_bytes().to_vec();
    &[i64] => TEXT |list| serde_json::json!(list).to_string();
}

pub fn milliseconds(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

/// The scope, the operation and the key.
impl Bind for &RecordKey {
    fn bind(&self, parameters: &mut Parameters) {
        [self.scope.as_str(), &self.operation, self.key.as_str()].iter().for_each(|part| part.bind(parameters));
    }
}

/// The status, the headers and the body.
impl Bind for Option<&Outcome> {
    fn bind(&self, parameters: &mut Parameters) {
        self.map(|outcome| i64::from(outcome.status)).bind(parameters);
        self.and_then(Outcome::headers_json).as_deref().bind(parameters);
        self.map(|outcome| &*outcome.body).bind(parameters);
    }
}

/// Stored as JSON text.
pub struct Json<T>(pub T);

impl<T: serde::Serialize> Bind for Json<T> {
    fn bind(&self, parameters: &mut Parameters) {
        serde_json::json!(self.0).to_string().as_str().bind(parameters);
    }
}

/// A driver's row, read from left to right.
pub trait Columns {
    fn next<T: FromSqlOwned + rusqlite::types::FromSql>(&mut self) -> Result<T>;

    fn read<T: FromRow>(&mut self) -> Result<T>
    where
        Self: Sized,
    {
        T::from_row(self)
    }
}

pub struct Cursor<'a, R> {
    row: &'a R,
    next: usize,
}

impl<'a, R> Cursor<'a, R> {
    pub fn new(row: &'a R) -> Self {
        Self { row, next: 0 }
    }

    fn advance(&mut self) -> usize {
        self.next += 1;
        self.next - 1
    }
}

impl Columns for Cursor<'_, tokio_postgres::Row> {
    fn next<T: FromSqlOwned>(&mut self) -> Result<T> {
        Ok(self.row.try_get(self.advance())?)
    }
}

impl Columns for Cursor<'_, rusqlite::Row<'_>> {
    fn next<T: rusqlite::types::FromSql>(&mut self) -> Result<T> {
        Ok(self.row.get(self.advance())?)
    }
}

/// A value that is read from one or more columns.
pub trait FromRow: Sized + Send + 'static {
    fn from_row(row: &mut impl Columns) -> Result<Self>;
}

macro_rules! read_as {
    ($($type:ty => $stored:ty, $convert:expr;)*) => {$(
        impl FromRow for $type {
            fn from_row(row: &mut impl Columns) -> Result<Self> {
                row.next::<$stored>().and_then($convert)
            }
        }

        impl FromRow for Option<$type> {
            fn from_row(row: &mut impl Columns) -> Result<Self> {
                row.next::<Option<$stored>>()?.map($convert).transpose()
            }
        }
    )*};
}

read_as! {
    i16 => i16, Ok;
    i32 => i32, Ok;
    i64 => i64, Ok;
    bool => bool, Ok;
    String => String, Ok;
    Vec<u8> => Vec<u8>, Ok;
    Digest => Vec<u8>, |bytes| Ok(bytes.into());
    Version => String, |text| text.parse().map_err(StoreError::damaged);
    Scope => String, |text| text.try_into().map_err(StoreError::damaged);
    IdempotencyKey => String, |text| text.try_into().map_err(StoreError::damaged);
}

impl FromRow for () {
    fn from_row(_: &mut impl Columns) -> Result<Self> {
        Ok(())
    }
}

impl<A: FromRow, B: FromRow> FromRow for (A, B) {
    fn from_row(row: &mut impl Columns) -> Result<Self> {
        Ok((row.read()?, row.read()?))
    }
}

impl FromRow for RecordKey {
    fn from_row(row: &mut impl Columns) -> Result<Self> {
        Ok(Self { scope: row.read()?, operation: row.read::<String>()?.into(), key: row.read()? })
    }
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(StoreError::damaged)
}

/// Reads a struct from columns that stand in the order of the fields given.
macro_rules! from_columns {
    ($type:ty { $($field:ident),* $(,)? }) => {
        impl $crate::store::query::FromRow for $type {
            fn from_row(row: &mut impl $crate::store::query::Columns) -> $crate::store::error::Result<Self> {
                Ok(Self { $($field: row.read()?),* })
            }
        }
    };
}
pub(super) use from_columns;

/// The row of a query that always gives one.
pub fn only_row<T>(mut rows: Vec<T>) -> Result<T> {
    rows.pop().ok_or_else(|| StoreError::damaged("a table without its one row"))
}
