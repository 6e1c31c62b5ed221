//! The database: one interface, [`Store`], over PostgreSQL and SQLite.
//!
//! Each subject has a file that declares its typed queries and builds its transactions from them. An engine supplies
//! the SQL of those queries, and the two paths that every request takes: the attempt and the look-up.

mod attempt;
mod audit;
mod batching;
mod calls;
mod catalog;
mod effect;
mod engine;
mod error;
mod hosts;
mod ledger;
mod middleware;
mod migrations;
mod observations;
mod outbox;
mod postgres;
mod query;
mod reconciliations;
mod records;
mod settings;
mod sqlite;
mod tokens;

pub use self::attempt::{Attempt, AttemptResult, ImportRow, LookupResult, NewRecord, Settlement, Work};
pub use self::audit::{Audit, AuditEntry};
pub use self::calls::{CallTry, StoredCall};
pub use self::catalog::{CatalogChange, ConfiguredPlugin, PluginInfo, StoredListing, StoredRelease};
pub use self::effect::{ErrorNames, PreparedEffect, RejectionRule};
pub use self::error::{EffectError, StoreError};
pub use self::hosts::HostStatus;
pub use self::ledger::{PinCount, Store};
pub use self::migrations::FORMAT;
pub use self::observations::Observation;
pub use self::outbox::{DeadLetter, Delivery, DeliveryResults, OUTBOX_BATCH_BYTES, Postponement, Subscriber};
pub use self::reconciliations::Reconciliation;
pub use self::records::{RecordFilter, RecordSummary};
pub use self::settings::Settings;
pub use self::sqlite::ScratchDatabase;
pub use self::tokens::{Token, TokenRole};
