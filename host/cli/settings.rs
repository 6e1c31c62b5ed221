//! A host's settings, each as a flag and as a variable.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::value_parser;
use humantime::parse_duration;

use crate::api::Listeners;
use crate::protocol::Keyring;
use crate::sandbox;
use crate::service::{Settings, StoreSettings};

#[derive(clap::Args)]
pub struct ListenerFlags {
    /// Where clients send their requests
    #[arg(long, env = "CANONHOST_LISTEN", default_value = "127.0.0.1:8080", value_parser = address)]
    listen: SocketAddr,
    /// Where the admin API, the console and the health checks are served
    #[arg(long, env = "CANONHOST_ADMIN_LISTEN", default_value = "127.0.0.1:8081", value_parser = address)]
    admin_listen: SocketAddr,
    /// A PEM certificate chain, which turns TLS on for both listeners
    #[arg(long, env = "CANONHOST_TLS_CERT", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of that certificate
    #[arg(long, env = "CANONHOST_TLS_KEY", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// How long an idle connection is kept; make it longer than your load balancer's, so that it is the one to close
    #[arg(long, env = "CANONHOST_KEEP_ALIVE", default_value = "75s", value_parser = parse_duration)]
    keep_alive: Duration,
    /// How long the host serves on after SIGTERM, with /readyz failing, so that a load balancer can turn away first
    #[arg(long, env = "CANONHOST_DRAIN_TIME", default_value = "0s", value_parser = parse_duration)]
    drain_time: Duration,
}

fn address(text: &str) -> std::io::Result<SocketAddr> {
    text.to_socket_addrs()?.next().ok_or(std::io::ErrorKind::AddrNotAvailable.into())
}

impl From<ListenerFlags> for Listeners {
    fn from(flags: ListenerFlags) -> Self {
        Self {
            public: flags.listen,
            admin: flags.admin_listen,
            tls: flags.tls_cert.zip(flags.tls_key),
            keep_alive: flags.keep_alive,
            drain_time: flags.drain_time,
        }
    }
}

#[derive(clap::Args)]
pub struct HostFlags {
    /// The largest request body, in bytes
    #[arg(long, env = "CANONHOST_MAX_BODY_BYTES", default_value_t = 10 << 20)]
    #[arg(value_parser = value_parser!(u32).range(1..=Settings::BODY_CEILING_BYTES as i64))]
    max_body_bytes: u32,
    /// How deep a request's arrays and objects may nest
    #[arg(long, env = "CANONHOST_MAX_DEPTH", default_value_t = 64, value_parser = value_parser!(u8).range(1..=Settings::DEPTH_CEILING as i64))]
    max_depth: u8,
    /// How long a duplicate waits for the first attempt before it is told `in-progress`
    #[arg(long, env = "CANONHOST_DUPLICATE_WAIT", default_value = "5s", value_parser = parse_duration)]
    duplicate_wait: Duration,
    /// How often expired records are deleted
    #[arg(long, env = "CANONHOST_SWEEP_INTERVAL", default_value = "5s", value_parser = parse_duration)]
    sweep_interval: Duration,
    /// How long an application has to claim a ticket
    #[arg(long, env = "CANONHOST_TICKET_LIFETIME", default_value = "60s", value_parser = parse_duration)]
    ticket_lifetime: Duration,
    /// How often a webhook is tried before it becomes a dead letter
    #[arg(long, env = "CANONHOST_WEBHOOK_TRIES", default_value_t = 84)]
    webhook_tries: u32,
    /// How many calls to providers and to the service may be in flight at once; one scope gets at most three quarters of them
    #[arg(long, env = "CANONHOST_MAX_CALLS", default_value_t = 512, value_parser = value_parser!(u16).range(2..))]
    max_calls: u16,
    /// The service's scheme, host and port, in place of `[service] url` in api.toml; with `application = true`, requests are only passed on to it
    #[arg(long, env = "CANONHOST_UPSTREAM", value_name = "URL", value_parser = crate::release::api::origin)]
    upstream: Option<String>,
    /// A TOML file of the issuers whose JWTs are accepted
    #[arg(long, env = "CANONHOST_ISSUERS")]
    issuers: Option<PathBuf>,
    /// Threads that serve requests [default: one for each core]
    #[arg(long, env = "CANONHOST_WORKERS")]
    workers: Option<NonZeroUsize>,
    /// How many effects may run at once on PostgreSQL; the host opens up to 8 connections more
    #[arg(long, env = "CANONHOST_CONNECTIONS", default_value_t = 24, value_parser = value_parser!(u16).range(2..))]
    connections: u16,
    /// How long an effect may take, or the service to answer a keyed mutation
    #[arg(long, env = "CANONHOST_EFFECT_TIMEOUT", default_value = "30s", value_parser = parse_duration)]
    effect_timeout: Duration,
    /// The largest outcome, in bytes
    #[arg(long, env = "CANONHOST_MAX_OUTCOME_BYTES", default_value_t = 1 << 20)]
    max_outcome_bytes: usize,
    #[command(flatten)]
    sandbox: SandboxFlags,
}

impl From<HostFlags> for Settings {
    fn from(flags: HostFlags) -> Self {
        Self {
            max_body_bytes: flags.max_body_bytes as usize,
            max_depth: flags.max_depth.into(),
            duplicate_wait: flags.duplicate_wait,
            sweep_interval: flags.sweep_interval,
            ticket_lifetime: flags.ticket_lifetime,
            webhook_tries: flags.webhook_tries,
            max_calls: flags.max_calls.into(),
            upstream: flags.upstream,
            hash_keys: Default::default(),
            issuers: flags.issuers,
            workers: flags.workers.or(std::thread::available_parallelism().ok()).map_or(1, usize::from),
            store: StoreSettings {
                connections: flags.connections,
                effect_timeout: flags.effect_timeout,
                max_outcome_bytes: flags.max_outcome_bytes,
            },
            sandbox: flags.sandbox.settings(),
        }
    }
}

#[derive(clap::Args)]
pub struct SandboxFlags {
    /// The most memory that one plugin call may use, in MiB
    #[arg(long, env = "CANONHOST_PLUGIN_MEMORY_MIB", default_value_t = 256)]
    #[arg(value_parser = value_parser!(u32).range(2..=4096))]
    plugin_memory_mib: u32,
    /// The largest component, in bytes
    #[arg(long, env = "CANONHOST_MAX_COMPONENT_BYTES", default_value_t = 64 << 20)]
    max_component_bytes: usize,
    /// Where compiled plugins are kept; only this user may be able to write there [default: ~/.cache/canonhost]
    #[arg(long, env = "CANONHOST_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
}

impl SandboxFlags {
    pub fn settings(&self) -> sandbox::Settings {
        let Self { plugin_memory_mib, max_component_bytes, .. } = *self;
        sandbox::Settings { plugin_memory_mib, max_component_bytes, cache_dir: self.cache_dir.clone() }
    }
}

pub const HASH_KEYS_VARIABLE: &str = "CANONHOST_HASH_KEYS";

/// They have no flag, since other users can read a command line.
pub fn hash_keys(text: &str) -> anyhow::Result<std::sync::Arc<Keyring>> {
    Ok(text.parse::<Keyring>().map_err(|reason| anyhow::anyhow!("{HASH_KEYS_VARIABLE}: {reason}"))?.into())
}
