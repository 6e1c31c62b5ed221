//! What an operator can set. The command line gives each its flag, its variable and its default.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::protocol::Keyring;
use crate::sandbox;
pub use crate::store::Settings as StoreSettings;

#[derive(Clone)]
pub struct Settings {
    pub max_body_bytes: usize,
    pub max_depth: usize,
    pub duplicate_wait: Duration,
    pub sweep_interval: Duration,
    pub ticket_lifetime: Duration,
    pub webhook_tries: u32,
    /// Calls to providers and to the service that may be in flight at once.
    pub max_calls: usize,
    /// Stands in for `[service] url`.
    pub upstream: Option<String>,
    pub hash_keys: Arc<Keyring>,
    pub issuers: Option<PathBuf>,
    /// Threads that serve requests.
    pub workers: usize,
    pub store: StoreSettings,
    pub sandbox: sandbox::Settings,
}

impl Settings {
    /// No host ever took a larger body, so none past this can be a byte-identical retry.
    pub const BODY_CEILING_BYTES: usize = 64 << 20;
    pub const DEPTH_CEILING: u8 = super::request::DEPTH_CEILING;
}
