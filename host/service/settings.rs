//! What an operator can set, each as a flag and as a variable.

use std::time::Duration;

use crate::{sandbox, store};

#[derive(Debug, Clone, clap::Args)]
#[group(id = "service")]
pub struct Settings {
    /// The largest request body, in bytes
    #[arg(long, env = "CANONHOST_MAX_BODY_BYTES", default_value_t = 1 << 20, value_parser = clap::value_parser!(u32).range(1..=Self::BODY_CEILING_BYTES as i64))]
    pub max_body_bytes: u32,
    /// How deep a request's arrays and objects may nest
    #[arg(long, env = "CANONHOST_MAX_DEPTH", default_value_t = 64, value_parser = clap::value_parser!(u8).range(1..=200))]
    pub max_depth: u8,
    /// How long a duplicate waits for the first attempt before it is told `in-progress`
    #[arg(long, env = "CANONHOST_DUPLICATE_WAIT", default_value = "5s", value_parser = humantime::parse_duration)]
    pub duplicate_wait: Duration,
    /// How often expired records are deleted
    #[arg(long, env = "CANONHOST_SWEEP_INTERVAL", default_value = "5s", value_parser = humantime::parse_duration)]
    pub sweep_interval: Duration,
    /// How long an application has to claim a ticket
    #[arg(long, env = "CANONHOST_TICKET_LIFETIME", default_value = "60s", value_parser = humantime::parse_duration)]
    pub ticket_lifetime: Duration,
    /// How often a webhook is tried before it becomes a dead letter
    #[arg(long, env = "CANONHOST_WEBHOOK_TRIES", default_value_t = 84)]
    pub webhook_tries: u32,
    /// A TOML file of the issuers whose JWTs are accepted
    #[arg(long, env = "CANONHOST_ISSUERS")]
    pub issuers: Option<std::path::PathBuf>,
    /// Threads that serve requests [default: one for each core]
    #[arg(long, env = "CANONHOST_WORKERS")]
    workers: Option<std::num::NonZeroUsize>,
    #[command(flatten)]
    pub store: store::Settings,
    #[command(flatten)]
    pub sandbox: sandbox::Settings,
}

impl Settings {
    /// No host ever took a larger body, so none past this can be a byte-identical retry.
    pub const BODY_CEILING_BYTES: usize = 64 << 20;

    pub fn workers(&self) -> usize {
        self.workers.or(std::thread::available_parallelism().ok()).map_or(1, usize::from)
    }
}
