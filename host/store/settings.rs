//! The limits that the store works within.

use std::time::Duration;

#[derive(Debug, Clone)]
pub struct Settings {
    /// How many effects may run at once on PostgreSQL.
    pub connections: u16,
    pub effect_timeout: Duration,
    pub max_outcome_bytes: usize,
}

/// How many batches of look-ups may run at once, each on a connection of its own.
pub(super) const LOOK_UP_CONNECTIONS: usize = 2;
