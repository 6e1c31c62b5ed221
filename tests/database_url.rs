//! The database URL means what it means to libpq, or the host does not start.

use std::fs::Permissions;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::cluster::{Cluster, unprivileged};
use crate::support::{Printed, canonhost, eventually, free_port, skip};

const PASSWORD: &str = "s3:cr+et";
const ACCESS_RULES: &str = "
    local all all trust
    host all postgres 127.0.0.1/32 trust
    hostssl all encrypted 127.0.0.1/32 trust
    hostnossl all plain 127.0.0.1/32 trust
    host all scram 127.0.0.1/32 scram-sha-256
    hostssl all certified 127.0.0.1/32 cert
";

/// Makes `server.crt` as PostgreSQL's manual does: its name is only in its subject, and it is its own root.
const SELF_SIGNED: &str = "req -new -x509 -subj /CN=localhost -keyout server.key -out server.crt";
const SIGNED_BY_CA: &str = "req -new -x509 -CA ca.crt -CAkey ca.key -subj /CN=db -keyout server.key -out server.crt \
    -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE";

/// A server with TLS. Its folder holds the certificates, and is the host's working folder and home.
struct Server(Cluster);

impl Server {
    fn start(make_certificate: &[&str]) -> Option<Self> {
        let server = Self(Cluster::empty().or_else(|| skip("PostgreSQL's server programs are not installed"))?);
        let cluster = &server.0;
        cluster.run("initdb", &["-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]);
        server.openssl("req -new -x509 -subj /CN=ca -keyout ca.key -out ca.crt");
        server.openssl("req -new -x509 -subj /CN=other -keyout other.key -out other.crt");
        make_certificate.iter().for_each(|command| server.openssl(command));
        server.write("pg_hba.conf", ACCESS_RULES);
        let socket = format!("unix_socket_directories = '{}'", cluster.folder.display());
        cluster.configure(&["ssl = on", "ssl_ca_file = 'ca.crt'", "log_connections = on", &socket]);
        cluster.resume();
        let roles = ["encrypted", "plain", "scram", "certified"];
        let sql = roles.map(|role| format!("create role {role} login superuser password '{PASSWORD}';")).concat();
        Printed::by(Command::new("psql").args(["-X", &cluster.url(), "-c", &sql])).success();
        Some(server)
    }

    fn openssl(&self, command: &str) {
        let new_key =
            if command.starts_with("req") { "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256" } else { "" };
        let arguments = command.split_whitespace().chain(new_key.split_whitespace());
        Printed::by(unprivileged("openssl").current_dir(&self.0.folder).args(arguments)).success();
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.0.folder.join(name), text).unwrap();
    }

    fn url(&self, user_and_host: &str, query: &str) -> String {
        format!("postgres://{user_and_host}:{}/postgres?{query}", self.0.port)
    }

    /// Starts a host and stops it again. An error holds what it printed instead of listening.
    fn try_host(&self, url: &str, environment: &[(&str, &str)]) -> Result<(), String> {
        let log = tempfile::NamedTempFile::new().unwrap();
        let mut serve = canonhost();
        serve.args(["serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"]);
        for (name, _) in std::env::vars().filter(|(name, _)| name.starts_with("PG")) {
            serve.env_remove(name);
        }
        serve.current_dir(&self.0.folder).env("HOME", &self.0.folder).stderr(log.reopen().unwrap());
        serve.env("CANONHOST_DATABASE_URL", url).env("CANONHOST_ADMIN_TOKEN", "the-admin-token-of-a-test");
        let mut host = serve.envs(environment.iter().copied()).spawn().unwrap();
        let printed = || std::fs::read_to_string(log.path()).unwrap();
        let result = eventually("the host listens or exits", || match host.try_wait().unwrap() {
            Some(_) => Some(Err(printed())),
            None => printed().contains("\"listening\"").then_some(Ok(())),
        });
        _ = host.kill();
        host.wait().unwrap();
        result
    }

    #[track_caller]
    fn accepts(&self, url: &str, environment: &[(&str, &str)]) {
        assert_eq!(self.try_host(url, environment), Ok(()), "{url}");
    }

    #[track_caller]
    fn refuses(&self, url: &str, environment: &[(&str, &str)], cause: &str) {
        let message = self.try_host(url, environment).expect_err(url);
        assert!(message.contains(cause), "{cause:?} is not in: {message}");
        assert!(!message.contains("hunter"), "a password is in: {message}");
    }

    fn log(&self) -> String {
        std::fs::read_to_string(self.0.folder.join("log")).unwrap()
    }
}

#[test]
fn root_certificate_is_the_only_trust_in_every_mode() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    let url = |query: &str| server.url("postgres@localhost", query);
    let system_trusts_ca = [("SSL_CERT_FILE", "ca.crt")];
    for mode in ["prefer", "require", "verify-ca", "verify-full"] {
        server.accepts(&url(&format!("sslmode={mode}&sslrootcert=ca.crt")), &[]);
        server.refuses(&url(&format!("sslmode={mode}&sslrootcert=other.crt")), &system_trusts_ca, "UnknownIssuer");
        server.refuses(&url(&format!("sslmode={mode}&sslrootcert=absent.crt")), &[], "absent.crt");
    }
    server.refuses(&url("sslmode=require&sslrootcert=ca.key"), &[], "must be PEM");
    server.refuses(&url(""), &[("PGSSLMODE", "require"), ("PGSSLROOTCERT", "other.crt")], "UnknownIssuer");
    server.accepts(&server.url("postgres@127.0.0.1", "sslmode=verify-ca&sslrootcert=ca.crt"), &[]);
    server.refuses(&server.url("postgres@127.0.0.1", "sslmode=verify-full&sslrootcert=ca.crt"), &[], "not valid for");

    server.accepts(&url("sslmode=require"), &[]);
    Printed::by(unprivileged("mkdir").arg(server.0.folder.join(".postgresql"))).success();
    std::fs::copy(server.0.folder.join("other.crt"), server.0.folder.join(".postgresql/root.crt")).unwrap();
    server.refuses(&url("sslmode=require"), &[], "UnknownIssuer");
    server.accepts(&url("sslmode=disable"), &[]);
}

#[test]
fn system_authorities_are_trusted_only_with_the_name_checked() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    let url = |query| server.url("postgres@localhost", query);
    let system_trusts_ca = [("SSL_CERT_FILE", "ca.crt")];
    server.accepts(&url("sslrootcert=system"), &system_trusts_ca);
    server.accepts(&url("sslmode=verify-full"), &system_trusts_ca);
    server.refuses(&url("sslrootcert=system"), &[("SSL_CERT_FILE", "other.crt")], "UnknownIssuer");
    server.refuses(&server.url("postgres@127.0.0.1", "sslrootcert=system"), &system_trusts_ca, "not valid for");
    server.refuses(&url("sslrootcert=system&sslmode=require"), &system_trusts_ca, "use sslmode=verify-full");
}

#[test]
fn revoked_certificate_is_refused() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    server.write("ca.cnf", "[ca]\ndefault_ca = own\n[own]\ndatabase = index\ncrlnumber = number\ndefault_md = sha256");
    server.write("index", "");
    server.write("number", "01");
    let url = server.url("postgres@localhost", "sslmode=verify-full&sslrootcert=ca.crt&sslcrl=ca.crl");
    let ca = "ca -config ca.cnf -cert ca.crt -keyfile ca.key";
    server.openssl(&format!("{ca} -gencrl -crldays 1 -out ca.crl"));
    server.accepts(&url, &[]);
    server.openssl(&format!("{ca} -revoke server.crt"));
    server.openssl(&format!("{ca} -gencrl -crldays 1 -out ca.crl"));
    server.refuses(&url, &[], "Revoked");
}

#[test]
fn self_signed_certificate_is_its_own_root() {
    let Some(server) = Server::start(&[SELF_SIGNED]) else { return };
    let url = |query| server.url("encrypted@localhost", query);
    server.accepts(&url("sslmode=require"), &[]);
    server.accepts(&url("sslmode=require&sslrootcert=server.crt"), &[]);
    server.refuses(&url("sslmode=require&sslrootcert=other.crt"), &[], "invalid peer certificate");
    server.refuses(&url("sslmode=verify-full&sslrootcert=server.crt"), &[], "subjectAltName");
}

#[test]
fn version_1_certificate_encrypts() {
    let request = "req -new -subj /CN=localhost -keyout server.key -out server.csr";
    let sign = "x509 -req -in server.csr -CA ca.crt -CAkey ca.key -out server.crt";
    let Some(server) = Server::start(&[request, sign]) else { return };
    server.accepts(&server.url("encrypted@localhost", "sslmode=require"), &[]);
    server.accepts(&server.url("encrypted@localhost", "sslmode=require&ssl_max_protocol_version=TLSv1.2"), &[]);
    server.refuses(&server.url("encrypted@localhost", "sslmode=require&sslrootcert=other.crt"), &[], "certificate");
}

#[test]
fn mode_decides_which_kinds_of_connection_are_tried() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    for user in ["encrypted@localhost", "plain@localhost"] {
        server.accepts(&server.url(user, "sslmode=allow"), &[]);
        server.accepts(&server.url(user, ""), &[]);
    }
    server.refuses(&server.url("encrypted@localhost", "sslmode=disable"), &[], "no encryption");
    server.refuses(&server.url("plain@localhost", "sslmode=require"), &[], "SSL encryption");
}

#[test]
fn required_channel_binding_binds_or_refuses() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    let password = [("PGPASSWORD", PASSWORD)];
    server.accepts(&server.url("scram@localhost", "channel_binding=require"), &password);
    server.refuses(&server.url("postgres@localhost", "channel_binding=require"), &[], "channel binding");
    server.refuses(&server.url("scram@localhost", "channel_binding=require&sslmode=disable"), &password, "needs TLS");
}

#[test]
fn client_certificate_authenticates() {
    let client = "req -new -x509 -CA ca.crt -CAkey ca.key -subj /CN=certified -keyout client.key -out client.crt";
    let Some(server) = Server::start(&[SIGNED_BY_CA, client]) else { return };
    let url = |query| server.url("certified@localhost", query);
    server.accepts(&url("sslcert=client.crt&sslkey=client.key"), &[]);
    let key = std::fs::read_to_string(server.0.folder.join("client.key")).unwrap();
    server.accepts(&url(""), &[("PGSSLCERT", "client.crt"), ("PGSSLKEY", &key)]);
    server.refuses(&url(""), &[], "client certificate");
    server.refuses(&url("sslcert=client.crt"), &[], "needs sslkey");
    server.refuses(&url("sslcert=client.crt&sslkey=other.key"), &[], "not the key");
}

#[test]
fn environment_and_password_file_supply_what_the_url_leaves_out() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    let port = server.0.port.to_string();
    let place = [("PGHOST", "localhost"), ("PGPORT", &port), ("PGUSER", "scram"), ("PGDATABASE", "postgres")];
    let with = |more: (&'static str, &'static str)| [&place[..], &[("PGAPPNAME", "billing"), more]].concat();
    server.accepts("postgresql://", &with(("PGPASSWORD", PASSWORD)));
    assert!(server.log().contains("user=scram database=postgres application_name=billing"));
    server.accepts("postgresql://scram:s3%3Acr+et@localhost", &with(("PGPASSWORD", "hunter2")));
    server.accepts("postgresql://?password=s3:cr+et", &place);
    server.refuses("postgresql://scram:hunter2@localhost", &place, "password authentication failed");
    server.refuses("postgresql://postgres@", &with(("PGOPTIONS", "-c absent=1")), "\"absent\"");
    server.refuses("postgresql://postgres@?options=-c%20absent%3D1", &place, "\"absent\"");

    server.write(".pgpass", &format!("# comment\r\nlocalhost:1:*:*:hunter2\r\n*:{port}:postgres:scram:s3\\:cr+et\r\n"));
    let set_mode = |mode| std::fs::set_permissions(server.0.folder.join(".pgpass"), Permissions::from_mode(mode));
    set_mode(0o644).unwrap();
    server.refuses("postgresql://", &place, "0600");
    set_mode(0o600).unwrap();
    server.accepts("postgresql://", &place);
    assert!(server.log().contains("user=scram database=postgres application_name=canonhost"));
}

#[test]
fn server_is_found_by_socket_address_or_list() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    let folder = server.0.folder.to_str().unwrap();
    server.accepts(&server.url(&format!("postgres@{}", folder.replace('/', "%2F")), "sslmode=require"), &[]);
    server.accepts(&server.url("plain@localhost", &format!("host={folder}&user=certified")), &[]);
    server.accepts(&server.url("encrypted@", "hostaddr=127.0.0.1"), &[]);
    let dead_then_alive = format!("postgres@127.0.0.1:{},localhost", free_port());
    server.accepts(&server.url(&dead_then_alive, "target_session_attrs=read-write&keepalives_count=3"), &[]);

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_then_alive = format!("postgres@{},localhost", silent.local_addr().unwrap());
    server.accepts(&server.url(&silent_then_alive, "connect_timeout=2"), &[]);
}

#[test]
fn what_is_misspelt_or_unsupported_is_refused() {
    let Some(server) = Server::start(&[SIGNED_BY_CA]) else { return };
    let faulty = [
        ("sslmod=require", "did you mean `sslmode`?"),
        ("ssl-ca=ca.crt", "did you mean `sslrootcert`?"),
        ("sslmode=verify_full", "did you mean `verify-full`?"),
        ("sslmode=", "must be one of"),
        ("sslmode", "without a value"),
        ("channel_binding=required", "did you mean `require`?"),
        ("search_path=app", "options=-c"),
        ("connect_timeout=5s", "whole number"),
        ("require_auth=scram-sha-256", "not supported"),
        ("gssencmode=require", "must be one of disable, prefer"),
        ("password=a&hunter2=b", "%26"),
    ];
    for (query, cause) in faulty {
        server.refuses(&server.url("postgres:hunter2@localhost", query), &[], cause);
    }
    server.refuses(&server.url("postgres@localhost", ""), &[("PGSSLMODE", "requre")], "PGSSLMODE");
    for password in ["hunter2/x", "x/hunter2", "hunter2?x", "1?hunter2"] {
        server.refuses(&server.url(&format!("postgres:{password}@localhost"), ""), &[], "in a password, write");
    }
}
