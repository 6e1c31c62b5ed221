//! The servers that the parameters name, each with the driver's configuration for it.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, LoadBalanceHosts, SslNegotiation, TargetSessionAttrs};

use super::parameters::Parameters;
use super::password::PasswordFile;

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_APPLICATION_NAME: &str = "canonhost";
/// Each build of libpq knows one of these. They are those of Debian and Red Hat, of macOS, and of PostgreSQL itself.
const SOCKET_FOLDERS: [&str; 3] = ["/var/run/postgresql", "/private/tmp", "/tmp"];

/// The driver could take a list of hosts, but then they would share one password and one `sslmode`.
pub struct Server {
    /// The host and port, for messages.
    pub address: String,
    pub is_socket: bool,
    pub config: Config,
}

impl Server {
    pub fn list(parameters: &Parameters) -> Result<Vec<Self>, String> {
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| parameters.list(name));
        let count = hosts.len().max(addresses.len()).max(1);
        if !hosts.is_empty() && !addresses.is_empty() && hosts.len() != addresses.len() {
            return Err("the database's `host` and `hostaddr` must be lists of the same length".into());
        } else if ports.len() > 1 && ports.len() != count {
            return Err("the database's `port` must be one port, or one for each host".into());
        }
        let user = match parameters.get("user") {
            Some(user) => user.to_owned(),
            None => whoami::username().map_err(|error| format!("the database URL must name a user: {error}"))?,
        };
        let database = parameters.get("dbname").unwrap_or(&user);
        let password = parameters.get("password");
        let password_file = if password.is_none() { PasswordFile::read(parameters) } else { PasswordFile::default() };

        let server = |index: usize| {
            let [host, address] = [&hosts, &addresses].map(|list| list.get(index).copied().filter(|it| !it.is_empty()));
            let port = parse_port(ports.get(index).or(ports.first()).copied())?;
            // The driver starts TLS only with a host name, so an address stands in for a missing one.
            let host = host.filter(|host| !(host.starts_with('/') && address.is_some())).or(address);
            let host = host.unwrap_or_else(|| default_host(port));
            let mut config = shared_config(parameters);
            config.host(host).port(port).user(&user).dbname(database);
            if let Some(address) = address {
                let address: IpAddr = address.parse().map_err(|_| "the database's `hostaddr` must be an IP address")?;
                config.hostaddr(address);
            }
            if let Some(password) = password.map(String::from).or(password_file.find(host, port, database, &user)) {
                config.password(password);
            }
            Ok(Self { address: format!("{host}, port {port}"), is_socket: host.starts_with('/'), config })
        };
        (0..count).map(server).collect()
    }
}

fn parse_port(port: Option<&str>) -> Result<u16, &'static str> {
    match port {
        None | Some("") => Ok(DEFAULT_PORT),
        Some(port) => port.parse().ok().filter(|port| *port > 0).ok_or("the database's port must be from 1 to 65535"),
    }
}

fn default_host(port: u16) -> &'static str {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or("localhost")
}

/// Uses the typed setters, so that each number has libpq's unit whichever one the driver's own parser would give it.
fn shared_config(parameters: &Parameters) -> Config {
    let mut config = Config::new();
    let application_name = parameters.get("application_name").or(parameters.get("fallback_application_name"));
    config.application_name(application_name.unwrap_or(DEFAULT_APPLICATION_NAME));
    if let Some(options) = parameters.get("options") {
        config.options(options);
    }
    config.channel_binding(match parameters.get("channel_binding") {
        Some("disable") => ChannelBinding::Disable,
        Some("require") => ChannelBinding::Require,
        _ => ChannelBinding::Prefer,
    });
    if parameters.get("sslnegotiation") == Some("direct") {
        config.ssl_negotiation(SslNegotiation::Direct);
    }
    // A primary that takes no writes is of no use to the host, so `primary` need not be told from `read-write`.
    if matches!(parameters.get("target_session_attrs"), Some("read-write" | "primary")) {
        config.target_session_attrs(TargetSessionAttrs::ReadWrite);
    }
    if parameters.get("load_balance_hosts") == Some("random") {
        config.load_balance_hosts(LoadBalanceHosts::Random);
    }
    if let Some(milliseconds) = parameters.positive("tcp_user_timeout") {
        config.tcp_user_timeout(Duration::from_millis(milliseconds.into()));
    }
    config.keepalives(parameters.get("keepalives").is_none_or(|flag| flag.parse() != Ok(0)));
    if let Some(seconds) = parameters.positive("keepalives_idle") {
        config.keepalives_idle(Duration::from_secs(seconds.into()));
    }
    if let Some(seconds) = parameters.positive("keepalives_interval") {
        config.keepalives_interval(Duration::from_secs(seconds.into()));
    }
    if let Some(count) = parameters.positive("keepalives_count") {
        config.keepalives_retries(count);
    }
    config
}
