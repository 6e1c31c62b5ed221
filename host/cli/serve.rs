//! `canonhost serve`.

use anyhow::{Context, ensure};
use tracing_subscriber::EnvFilter;

use super::client::{TOKEN_VARIABLE, admin_token};
use super::settings::{HASH_KEYS_VARIABLE, HostFlags, ListenerFlags, hash_keys};
use crate::api::Listeners;
use crate::service::{Service, Settings};

const MIN_EXPOSED_TOKEN_BYTES: usize = 16;

#[derive(clap::Args)]
pub struct Serve {
    /// sqlite://PATH or postgres://…
    #[arg(long, env = "CANONHOST_DATABASE_URL", default_value = "sqlite://canonhost.db", hide_env_values = true)]
    database_url: String,
    #[command(flatten)]
    listeners: ListenerFlags,
    #[command(flatten)]
    settings: HostFlags,
}

/// The libraries' own logs can quote what a client or the database sent.
pub fn log_filter() -> EnvFilter {
    EnvFilter::try_from_env("CANONHOST_LOG").unwrap_or_else(|_| EnvFilter::new("canonhost=info"))
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let listeners = Listeners::from(self.listeners);
        let token = admin_token().with_context(|| format!("set {TOKEN_VARIABLE} to a long random secret"))?;
        ensure!(
            token.len() >= MIN_EXPOSED_TOKEN_BYTES || listeners.admin.ip().is_loopback(),
            "{TOKEN_VARIABLE} needs at least {MIN_EXPOSED_TOKEN_BYTES} characters, since the admin listener is not on loopback"
        );
        tracing_subscriber::fmt()
            .json()
            .flatten_event(true)
            .with_env_filter(log_filter())
            .with_writer(std::io::stderr)
            .init();
        let hash_keys = hash_keys(&std::env::var(HASH_KEYS_VARIABLE).unwrap_or_default())?;
        let service = Service::start(&self.database_url, Settings { hash_keys, ..self.settings.into() }).await?;
        let bound = listeners.bind(&service, &token)?;
        tracing::info!(public_url = bound.public_url, admin_url = bound.admin_url, "listening");
        bound.serve().await
    }
}
