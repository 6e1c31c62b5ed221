//! Which migrations a database still needs.

use super::error::{Result, StoreError};
use crate::protocol::Digest;

/// The ledger format that this host writes, which is the number of its migrations.
pub const FORMAT: i64 = 2;

/// The first format that records the checksums of its migrations.
pub const FORMAT_WITH_CHECKSUMS: i64 = 2;

pub struct Migrations(pub [&'static str; FORMAT as usize]);

impl Migrations {
    fn numbered(&self) -> impl Iterator<Item = (i64, &'static str)> {
        (1..).zip(self.0)
    }

    pub fn checksums(&self) -> impl Iterator<Item = (i64, Digest)> {
        self.numbered().map(|(version, sql)| (version, Digest::of(sql)))
    }

    /// The migrations after `applied`, unless the database was not made by this host's own.
    pub fn pending(&self, applied: i64, stored_checksums: &[(i64, Digest)]) -> Result<Vec<(i64, &'static str)>> {
        if applied > FORMAT {
            let reason = format!("a newer canonhost wrote this database: its format is {applied}, not {FORMAT}");
            return Err(StoreError::new(reason));
        }
        let own: Vec<_> = self.checksums().collect();
        if let Some((version, _)) = stored_checksums.iter().find(|stored| !own.contains(stored)) {
            return Err(StoreError::new(format!(
                "the checksum of this database's migration {version} differs from this host's, so their tables may \
                 differ too; use the build of canonhost that migrated it"
            )));
        }
        Ok(self.numbered().filter(|(version, _)| *version > applied).collect())
    }
}
