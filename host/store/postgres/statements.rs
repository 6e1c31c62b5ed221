//! The statements that requests run, and their parameters.

use std::sync::LazyLock;

use tokio_postgres::types::Type;

use super::session::{FrequentStatement, Parameter};
use crate::protocol::{Digest, RecordKey};
use crate::store::attempt::NewRecord;

/// The fields of `canonhost.new_record`, as the first parameters of a statement: each one's type, and its array's.
const RECORD_TYPES: [(Type, Type); 12] = {
    const TEXT: (Type, Type) = (Type::TEXT, Type::TEXT_ARRAY);
    const BYTES: (Type, Type) = (Type::BYTEA, Type::BYTEA_ARRAY);
    const INTEGER: (Type, Type) = (Type::INT8, Type::INT8_ARRAY);
    [TEXT, TEXT, TEXT, TEXT, TEXT, BYTES, INTEGER, BYTES, BYTES, TEXT, INTEGER, TEXT]
};
const RECORD_FIELDS: &str = "$1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12";

fn after_one_record<const N: usize>(rest: [Type; N]) -> Vec<Type> {
    RECORD_TYPES.into_iter().map(|(one, _)| one).chain(rest).collect()
}

pub fn after_many_records<const N: usize>(rest: [Type; N]) -> Vec<Type> {
    RECORD_TYPES.into_iter().map(|(_, many)| many).chain(rest).collect()
}

/// Scopes, operations and keys.
pub static LOOK_UP: LazyLock<FrequentStatement> = LazyLock::new(|| {
    FrequentStatement::new("select * from canonhost.look_up_records($1, $2, $3)", vec![Type::TEXT_ARRAY; 3])
});

/// The generation, the scope, the operation, the key, and for how long to revoke tickets.
pub static PROBE: LazyLock<FrequentStatement> = LazyLock::new(|| {
    let types = vec![Type::INT8, Type::TEXT, Type::TEXT, Type::TEXT, Type::INT8];
    FrequentStatement::new("select canonhost.probe($1, $2, $3, $4, $5)", types)
});

/// The record, the generation, the outcome's status, headers and body, the call, and its lease.
pub static INSERT_RECORD: LazyLock<FrequentStatement> = LazyLock::new(|| {
    FrequentStatement::new(
        &format!("select * from canonhost.insert_record(row({RECORD_FIELDS}), $13, $14, $15, $16, $17, $18)"),
        after_one_record([Type::INT8, Type::INT8, Type::TEXT, Type::BYTEA, Type::TEXT, Type::INT8]),
    )
});

fn array_of_records() -> String {
    format!("array(select member::canonhost.new_record from unnest({RECORD_FIELDS}) member)")
}

/// The records, and the generation.
pub static INSERT_FORWARDED: LazyLock<FrequentStatement> = LazyLock::new(|| {
    let select = format!("select * from canonhost.insert_forwarded({}, $13)", array_of_records());
    FrequentStatement::new(&select, after_many_records([Type::INT8]))
});

/// An array for each field of `canonhost.settlement`.
pub static SETTLE: LazyLock<FrequentStatement> = LazyLock::new(|| {
    let [text, integer, bytes] = [Type::TEXT_ARRAY, Type::INT8_ARRAY, Type::BYTEA_ARRAY];
    FrequentStatement::new(
        "select canonhost.settle_records(array(\
         select member::canonhost.settlement from unnest($1, $2, $3, $4, $5, $6, $7, $8, $9) member))",
        [&text, &text, &text, &integer, &bytes, &integer, &text, &bytes, &integer].map(Type::clone).into(),
    )
});

/// The calls of one effect's functions.
pub struct EffectStatements {
    /// The record, the request, its volatile values, the generation, and the largest outcome.
    pub alone: FrequentStatement,
    /// The same, with an array for each member's values, and then the time that the batch may take.
    pub shared: FrequentStatement,
}

impl EffectStatements {
    pub fn new(function: &str) -> Self {
        let records = array_of_records();
        Self {
            alone: FrequentStatement::of_effect(
                &format!("select canonhost.{function}($13::jsonb, $1, $3, $14::jsonb, row({RECORD_FIELDS}), $15, $16)"),
                after_one_record([Type::TEXT, Type::TEXT, Type::INT8, Type::INT8]),
            ),
            shared: FrequentStatement::of_effect(
                &format!(
                    "select canonhost.{function}_shared(null, null, null, null, {records}, $13::jsonb[], $14::jsonb[], \
                     $15, $16, $17)"
                ),
                after_many_records([Type::TEXT_ARRAY, Type::TEXT_ARRAY, Type::INT8, Type::INT8, Type::INT8]),
            ),
        }
    }
}

/// The fields of `canonhost.new_record`, each for every one of some records.
#[derive(Default)]
pub struct RecordColumns<'a> {
    scopes: Vec<&'a str>,
    operations: Vec<&'a str>,
    keys: Vec<&'a str>,
    releases: Vec<String>,
    readers: Vec<Option<String>>,
    canonicalizers: Vec<Option<&'a [u8]>>,
    response_versions: Vec<Option<i64>>,
    digests: Vec<Option<&'a [u8]>>,
    request_hashes: Vec<Option<&'a [u8]>>,
    hash_keys: Vec<Option<&'a str>>,
    retentions_ms: Vec<Option<i64>>,
    details: Vec<Option<String>>,
}

/// Lists the columns in the order of the type's fields, whole or at an index.
macro_rules! in_order {
    ($columns:expr $(, $index:literal)?) => {
        vec![
            &$columns.scopes$([$index])?, &$columns.operations$([$index])?, &$columns.keys$([$index])?,
            &$columns.releases$([$index])?, &$columns.readers$([$index])?, &$columns.canonicalizers$([$index])?,
            &$columns.response_versions$([$index])?, &$columns.digests$([$index])?, &$columns.request_hashes$([$index])?,
            &$columns.hash_keys$([$index])?, &$columns.retentions_ms$([$index])?, &$columns.details$([$index])?,
        ]
    };
}

impl<'a> RecordColumns<'a> {
    /// There must be at least one record.
    pub fn new(records: impl IntoIterator<Item = (&'a RecordKey, &'a NewRecord)>) -> Self {
        let mut columns = Self::default();
        for (key, record) in records {
            let pin = record.pin.as_ref();
            columns.scopes.push(key.scope.as_str());
            columns.operations.push(&key.operation);
            columns.keys.push(key.key.as_str());
            columns.releases.push(record.release());
            columns.readers.push(pin.map(|pin| pin.reader.to_string()));
            columns.canonicalizers.push(record.canonicalizer().map(Digest::as_bytes));
            columns.response_versions.push(pin.map(|pin| pin.response_version.into()));
            columns.digests.push(record.digest.as_ref().map(Digest::as_bytes));
            columns.request_hashes.push(record.request_hash.as_ref().map(Digest::as_bytes));
            columns.hash_keys.push(record.hash_key.as_deref());
            columns.retentions_ms.push(record.retention_ms);
            columns.details.push(record.details_json());
        }
        columns
    }

    /// The first record's fields, and then the rest.
    pub fn first_and<'b>(&'b self, rest: &[Parameter<'b>]) -> Vec<Parameter<'b>> {
        let fields: Vec<Parameter<'b>> = in_order!(self, 0);
        [&fields, rest].concat()
    }

    /// An array for each field, and then the rest.
    pub fn all_and<'b>(&'b self, rest: &[Parameter<'b>]) -> Vec<Parameter<'b>> {
        let fields: Vec<Parameter<'b>> = in_order!(self);
        [&fields, rest].concat()
    }
}
