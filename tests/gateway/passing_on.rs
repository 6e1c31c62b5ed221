//! Reads, requests without a key and unprotected routes go to the service and back, changed only as a proxy must.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::service::{Act, Service, answer};
use super::setup::*;
use crate::providers::openssl;
use crate::providers::server::{CREATED, Server};
use crate::support::cluster::Cluster;
use crate::support::{Database, Request};

#[test]
fn passing_on_needs_no_caller_and_leaves_no_record() {
    let gateway = Gateway::new(Api { service: r#"unprotected = ["POST /login", "PUT /files/{name}"]"#, ..USUAL });
    let with = |method: &str, target: &str| Request { method: method.into(), ..gateway.post("k").target(target) };
    let requests = [
        with("GET", "/pay"),
        with("OPTIONS", "/pay"),
        gateway.keyless(),
        gateway.keyless().without("authorization"),
        with("POST", "/login"),
        with("POST", "/login?next=/"),
        with("POST", "/login").key(""),
        with("PUT", "/files/a.txt"),
    ];
    for request in requests.iter().chain(&requests) {
        assert_eq!(request.gets("executed").json()["id"], gateway.service.call_count());
    }
    assert_eq!((gateway.service.call_count(), gateway.service.lookups().len(), record_count(&gateway)), (16, 0, 0));
    assert_eq!(counted(&gateway.host, "passed-on"), 16);

    for (key, method, target) in [("a", "PUT", "/login"), ("b", "POST", "/login/again"), ("c", "PUT", "/files/..")] {
        with(method, target).key(key).gets("executed");
        with(method, target).key(key).gets("replayed");
    }
}

#[test]
fn service_gets_the_target_and_headers_as_sent_but_for_those_of_the_hop() {
    let gateway = Gateway::new(USUAL);
    let target = "/a%2fb/./c//d;v=1/%7Eu/../e?x=1&x=%20&y=a+b&&z=[1]|{2}";
    for (method, key) in [("GET", ""), ("POST", ""), ("POST", "Idempotency-Key: k\r\n")] {
        let reply = gateway
            .send_raw(&format!(
                "{method} {target} HTTP/1.1\r\nHost: shop.test:8443\r\nAuthorization: Bearer alice.1\r\n{key}\
                 X-Tag: b\r\nCookie: a=1\r\nX-Tag: a\r\nCookie: b=2\r\nX-Tag: c\r\nX-Empty:\r\nX-Name: Zoë\r\n\
                 Connection: close, X-Private\r\nX-Private: 1\r\nKeep-Alive: timeout=5\r\nTE: gzip\r\n\
                 Proxy-Authorization: Basic eDp5\r\nProxy-Connection: keep-alive\r\n\
                 Canonhost-Scope: bob\r\nCANONHOST-Anything: 1\r\nX-Forwarded-For: 192.0.2.1\r\nContent-Length: 0\r\n\r\n"
            ))
            .read_until_closed();
        assert!(reply.starts_with("HTTP/1.1 201"), "{reply}");
        let call = gateway.service.last_call();
        assert_eq!((call.method.as_str(), call.target.as_str()), (method, target));
        assert_eq!(call.header("host"), ["shop.test:8443"]);
        assert_eq!(call.header("authorization"), ["Bearer alice.1"]);
        assert_eq!((call.header("x-tag"), call.header("cookie")), (vec!["b", "a", "c"], vec!["a=1", "b=2"]));
        assert_eq!((call.header("x-empty"), call.header("x-name")), (vec![""], vec!["Zoë"]));
        assert_eq!(call.header("x-forwarded-for").join(", "), "192.0.2.1, 127.0.0.1");
        assert_eq!(call.header("x-forwarded-proto"), ["http"]);
        let of_the_hop = ["x-private", "keep-alive", "te", "proxy-authorization", "proxy-connection"];
        let never_sent = ["user-agent", "accept", "accept-encoding", "content-type"];
        for name in [&of_the_hop[..], &["canonhost-scope", "canonhost-anything"], &never_sent].concat() {
            assert!(call.header(name).is_empty(), "{name} reached the service in {call:?}");
        }
    }

    gateway.get("/").token(&gateway.token).header("x-forwarded-proto", "https").gets("executed");
    let call = gateway.service.last_call();
    assert_eq!((call.header("authorization"), call.header("x-forwarded-proto")), (vec![], vec!["https"]));
    assert_eq!((call.header("x-forwarded-for"), call.header("transfer-encoding")), (vec!["127.0.0.1"], vec![]));
}

#[test]
fn client_gets_the_answer_as_sent_and_no_redirect_is_followed() {
    let (gateway, elsewhere) = (Gateway::new(USUAL), Service::start());
    let headers = format!(
        "location: {}/moved\r\nset-cookie: a=1\r\nset-cookie: b=2\r\ncontent-encoding: br\r\n\
         connection: x-private\r\nx-private: 1\r\nkeep-alive: timeout=1\r\n",
        elsewhere.url
    );
    for request in [gateway.get("/"), gateway.keyless()] {
        gateway.service.script([Act::Write(answer(307, &headers, "not really compressed"))]);
        let reply = request.header("accept-encoding", "br").send();
        assert_eq!((reply.status, reply.text().as_str()), (307, "not really compressed"));
        assert_eq!(Vec::from_iter(reply.headers.get_all("set-cookie")), ["a=1", "b=2"]);
        assert_eq!((reply.header("content-encoding"), reply.header("content-length")), (Some("br"), Some("21")));
        assert_eq!((reply.header("x-private"), reply.header("keep-alive")), (None, None));
        assert_eq!(gateway.service.last_call().header("accept-encoding"), ["br"]);
    }
    gateway.service.script([Act::Write(answer(307, &headers, ""))]);
    assert_eq!(gateway.post("k").gets("executed").status, 307);
    assert_eq!(gateway.post("k").gets("replayed").header("location"), Some(&*format!("{}/moved", elsewhere.url)));
    assert_eq!(elsewhere.call_count(), 0);

    gateway.service.script([Act::WriteAndClose("HTTP/1.0 200 OK\r\n\r\nends with the connection")]);
    let reply = gateway.get("/").send();
    assert_eq!((reply.text().as_str(), reply.header("content-type")), ("ends with the connection", None));
}

#[test]
fn answers_without_a_body_keep_their_headers_and_the_connection_in_step() {
    let gateway = Gateway::new(USUAL);
    let mut client = gateway.send_raw("");
    for (method, status, header) in [
        ("HEAD", "200 OK", "content-length: 1234\r\n"),
        ("HEAD", "200 OK", "etag: \"of-unknown-length\"\r\n"),
        ("DELETE", "204 No Content", "x-deleted: 1\r\n"),
        ("GET", "304 Not Modified", "etag: \"a\"\r\n"),
        ("GET", "200 OK", "content-length: 0\r\n"),
    ] {
        gateway.service.script([Act::Write(format!("HTTP/1.1 {status}\r\n{header}\r\n"))]);
        client.write(format!("{method} /file HTTP/1.1\r\nhost: h\r\n\r\n"));
        let head = client.read_through("\r\n\r\n");
        assert!(head.starts_with(&format!("HTTP/1.1 {status}")) && head.contains(header), "{method}: {head:?}");
        assert_eq!(head.contains("content-length"), header.contains("content-length"), "{method}: {head:?}");
    }
}

#[test]
fn bodies_stream_both_ways_beyond_every_limit() {
    let limits = [("CANONHOST_MAX_BODY_BYTES", "1024"), ("CANONHOST_MAX_OUTCOME_BYTES", "1024")];
    let gateway = Gateway::on(sqlite(), USUAL, &limits);
    gateway.service.script([Act::HoldUnread]);
    let mut client = gateway.send_raw("POST /up HTTP/1.1\r\nhost: h\r\ntransfer-encoding: chunked\r\n\r\n3\r\none\r\n");
    let mut service = gateway.service.held();
    service.read_through("one");
    client.write("3\r\ntwo\r\n0\r\n\r\n");
    assert!(service.read_through("0\r\n\r\n").contains("two"));
    service.write("HTTP/1.1 200 OK\r\nconnection: close\r\ntransfer-encoding: chunked\r\n\r\n5\r\nthree\r\n");
    client.read_through("three");
    service.write("4\r\nfour\r\n0\r\n\r\n");
    assert!(client.read_through("0\r\n\r\n").contains("four"));

    let large = "0123456789".repeat(300_000);
    gateway.service.script([Act::json(200, &large)]);
    assert!(gateway.keyless().body(&large).send().text() == large);
    let call = gateway.service.last_call();
    assert!(call.text() == large);
    assert_eq!(call.header("content-length"), ["3000000"]);
}

#[test]
fn websocket_passes_through_and_connect_is_refused() {
    let (gateway, elsewhere) = (Gateway::new(USUAL), Service::start());
    let handshake = "GET /live HTTP/1.1\r\nhost: h\r\nconnection: Upgrade\r\nupgrade: websocket\r\n\
                     sec-websocket-version: 13\r\nsec-websocket-key: dGhlIHNhbXBsZSBub25jZQ==\r\n\r\n";
    gateway.service.script([Act::Hold, Act::status(403)]);
    let (mut client, mut service) = (gateway.send_raw(handshake), gateway.service.held());
    let call = gateway.service.last_call();
    assert_eq!((call.header("upgrade"), call.header("sec-websocket-version")), (vec!["websocket"], vec!["13"]));
    service.write(
        "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: websocket\r\n\
         sec-websocket-accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\ngreeting",
    );
    let head = client.read_through("\r\n\r\n").to_lowercase();
    for expected in ["http/1.1 101", "connection: upgrade", "upgrade: websocket", "sec-websocket-accept: s3p"] {
        assert!(head.contains(expected), "{head}");
    }
    assert!(!head.contains("transfer-encoding"), "{head}");
    assert_eq!(client.read_through("greeting"), "greeting");
    client.write("ping");
    assert_eq!(service.read_through("ping"), "ping");
    service.write("pong");
    assert_eq!(client.read_through("pong"), "pong");
    drop(client);
    assert_eq!(service.read_until_closed(), "");

    assert!(gateway.send_raw(handshake).read_through("from_service").starts_with("HTTP/1.1 403"));

    let connect = format!("CONNECT {0} HTTP/1.1\r\nhost: {0}\r\n\r\n", elsewhere.address);
    let refusal = gateway.send_raw(&connect).read_through("\r\n\r\n");
    assert!(refusal.starts_with("HTTP/1.1 4"), "{refusal}");
    assert_eq!((gateway.service.call_count(), elsewhere.call_count()), (2, 0));
}

#[test]
fn service_is_reached_over_tls_only_with_a_trusted_certificate() {
    let api = Api { caller: API_KEY, ..USUAL };
    let (mut gateway, mut service) = (Gateway::new(api), Server::closed());
    let folder = tempfile::TempDir::new().unwrap();
    openssl(
        folder.path(),
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem -days 2 \
         -subj /CN=service -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    );
    let certificate = folder.path().join("certificate.pem");
    let tls = rustls::ServerConfig::builder_with_provider(canonhost::tls::cryptography().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_file(&certificate).unwrap()],
        PrivateKeyDer::from_pem_file(folder.path().join("key.pem")).unwrap(),
    );
    service.open(Some(Arc::new(tls.unwrap())));
    apply_text(&gateway, &api.text(&format!("https://{}", service.address))).success();
    gateway.get("/").gets("unavailable");
    gateway.post("k").gets("unavailable");
    assert!(service.calls().is_empty());

    // The certificate is checked against the configured address, whatever the client calls the host.
    gateway.restart(&[("SSL_CERT_FILE", certificate.to_str().unwrap())]);
    for request in [gateway.get("/"), gateway.post("k")] {
        assert_eq!(request.header("host", "shop.test").gets("executed").text(), CREATED);
    }
    assert_eq!(service.calls()[1].header("host"), Some("shop.test"));
}

#[test]
fn reads_flow_while_the_database_is_away_and_keyed_mutations_do_only_when_observing() {
    let Some(cluster) = Cluster::private(&[]) else { return };
    Database::at(&cluster.url()).script("create database observed");
    let observed = Database::at(&format!("postgres://postgres@127.0.0.1:{}/observed", cluster.port));
    let observer = Gateway::on(observed, Api { service: "observe = true", ..USUAL }, &[]);
    let gateway =
        Gateway::on(Database::at(&cluster.url()), Api { service: r#"unprotected = ["POST /in"]"#, ..USUAL }, &[]);

    cluster.run("pg_ctl", &["-m", "immediate", "stop"]);
    gateway.post("k").gets("unavailable");
    for request in [gateway.get("/"), gateway.keyless(), gateway.post("k").target("/in"), observer.post("k")] {
        assert_eq!(request.gets("executed").status, 201);
    }
    assert_eq!(gateway.host.admin("GET", "/readyz").send().status, 200);
    assert_eq!(gateway.service.call_count(), 3);

    cluster.resume();
    assert_eq!(retry_while(&gateway.post("k"), "unavailable").json()["id"], 4);
}
