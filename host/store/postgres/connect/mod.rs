//! Opens connections to the server that a database URL names.
//!
//! Operators try a URL with psql, so it must mean here what it means to libpq. What cannot be done as libpq does it is
//! refused, never ignored.

mod parameters;
mod password;
mod server;
mod tls;
mod url;
mod verifier;

use std::error::Error;
use std::time::Duration;

use rand::seq::SliceRandom;
use tokio_postgres::config::{ChannelBinding, LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use self::parameters::Parameters;
use self::server::Server;
use self::tls::Mode;

pub type Connection = tokio_postgres::Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>;

pub struct Connector {
    servers: Vec<Server>,
    mode: Mode,
    tls: MakeRustlsConnect,
    /// For each server, up to the end of authentication. The driver's own limit covers only the TCP handshake.
    timeout: Duration,
}

impl Connector {
    /// Reads the URL, the environment and the files that they name. No error quotes a password.
    pub fn new(url: &str) -> Result<Self, String> {
        let parameters = Parameters::new(url::parse(url)?)?;
        let servers = Server::list(&parameters)?;
        let mode = Mode::of(&parameters)?;
        let mode = if servers.iter().all(|server| server.is_socket) { Mode::Disable } else { mode };
        let timeout = parameters.positive("connect_timeout").map(|seconds| Duration::from_secs(seconds.into()));
        Ok(Self { servers, mode, tls: tls::configure(&parameters, mode)?, timeout: timeout.unwrap_or(Duration::MAX) })
    }

    /// Connects to the first server that accepts. The caller must poll the connection for the client to work.
    pub async fn connect(&self) -> Result<(Client, Connection), String> {
        let mut servers: Vec<_> = self.servers.iter().collect();
        if servers.iter().any(|server| server.config.get_load_balance_hosts() == LoadBalanceHosts::Random) {
            servers.shuffle(&mut rand::rng());
        }
        let mut failures = Vec::new();
        for server in servers {
            let cause = match tokio::time::timeout(self.timeout, self.connect_to(server)).await {
                Ok(Ok(connected)) => return Ok(connected),
                Ok(Err(cause)) => cause,
                Err(_) => "connect_timeout has passed".into(),
            };
            failures.push(format!("cannot connect to the database at {}: {cause}", server.address));
        }
        Err(failures.join("; "))
    }

    async fn connect_to(&self, server: &Server) -> Result<(Client, Connection), String> {
        let must_bind = server.config.get_channel_binding() == ChannelBinding::Require;
        let (first, second) = match self.mode {
            // The server offers no TLS on a socket, so libpq ignores `sslmode` there.
            _ if server.is_socket => (SslMode::Disable, None),
            Mode::Disable => (SslMode::Disable, None),
            Mode::Allow if !must_bind => (SslMode::Disable, Some((SslMode::Require, "with TLS"))),
            Mode::Prefer if !must_bind => (SslMode::Prefer, Some((SslMode::Disable, "without TLS"))),
            _ => (SslMode::Require, None),
        };
        let attempt = async |mode| server.config.clone().ssl_mode(mode).connect(self.tls.clone()).await;
        let error = match attempt(first).await {
            Ok(connected) => return Ok(connected),
            Err(error) => error,
        };
        // pg_hba.conf may admit only the other kind of connection. Unlike libpq, the host never answers a certificate
        // that failed verification by sending its password in the clear.
        match second.filter(|_| error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)) {
            Some((mode, how)) => {
                attempt(mode).await.map_err(|again| format!("{}; {how}: {}", describe(&error), describe(&again)))
            }
            None => Err(describe(&error)),
        }
    }
}

/// The driver's own message names only the stage that failed, and leaves the cause to its sources.
fn describe(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
