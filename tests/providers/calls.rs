//! What a provider is sent, and where.

use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use serde_json::json;

use super::server::{Act, CREATED, Server};
use super::{DEDUPLICATES, PAYMENT, calling, front, openssl, retry_until_created, schema};
use crate::support::project::{Spec, object};
use crate::support::{Host, Request, World};

const TRACE: &str = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01";

#[test]
fn provider_gets_the_canonical_request_and_only_the_declared_headers() {
    let (mut world, provider) = (World::on_sqlite(), Server::start());
    world.restart(&[("PAYMENTS_SECRET", "Bearer made-for-this-test")]);
    let text = json!({ "type": "string" });
    let currency = json!({ "type": "string", "default": "EUR" });
    let schema = object(&["amount"], json!({ "amount": { "type": "number" }, "currency": currency, "ip": text }));
    let spec = Spec::new("1.0.0", &schema).keys("query = [\"note\"]\nheaders = [\"X-Till\"]");
    let options = "scope_header = \"X-Customer\"\ntracing_headers = [\"traceparent\"]\n\
                   secret_headers = { Authorization = \"PAYMENTS_SECRET\" }\n[volatile]\nip = \"/body/ip\"";
    world.release(calling(spec, &format!("{}/charges?api=3", provider.url), options));
    provider.script([Act::Answer(201, "location: /charges/7\r\nset-cookie: a=b\r\n".into(), "done".into())]);

    let request = world.pay(r#"{ "ip": "first", "amount": 9007199254740993.50 }"#).target("/pay?note=a%26b=c");
    let request = request.header("x-till", "4").header("cookie", "c=d").header("x-customer", "bob");
    request.header("traceparent", TRACE).gets("executed");
    let replay = request.body(r#"{"amount":9007199254740993.5,"ip":"second"}"#).gets("replayed");
    assert_eq!((replay.header("location"), replay.header("set-cookie")), (Some("/charges/7"), None));
    assert_eq!(replay.text(), "done");

    let [call] = &provider.calls()[..] else { panic!("{:?}", provider.calls()) };
    assert_eq!((call.method.as_str(), call.target.as_str()), ("POST", "/charges?api=3&note=a%26b%3Dc"));
    assert_eq!(call.body, r#"{"amount":9007199254740993.5,"currency":"EUR","ip":"first"}"#);
    assert_eq!(
        ["authorization", "x-customer", "x-till", "traceparent", "cookie"].map(|name| call.header(name)),
        [Some("Bearer made-for-this-test"), Some("alice"), Some("4"), Some(TRACE), None]
    );
}

#[test]
fn secret_is_never_stored_and_a_missing_one_stops_the_call() {
    let (mut world, provider) = (World::on_sqlite(), Server::start());
    let options = format!("{DEDUPLICATES}\nsecret_headers = {{ X-Api-Key = \"PAYMENTS_SECRET\" }}");
    let spec = calling(Spec::new("1.0.0", &schema()), &provider.url, &options);
    world.publish(spec.clone()).refusal(&["PAYMENTS_SECRET"]);
    let with_secret = Host::start_with(&world.database, &[("PAYMENTS_SECRET", "made-for-this-test")]);
    let without_secret = std::mem::replace(&mut world.host, with_secret);
    world.release(spec);
    world.pay(PAYMENT).via(&without_secret).gets("unavailable");
    assert!(without_secret.log().contains("PAYMENTS_SECRET"));
    assert_eq!((provider.calls().len(), world.database.count("canonhost.records")), (0, 0));

    provider.script([Act::status(500)]);
    world.pay(PAYMENT).gets("unavailable");
    assert_eq!(provider.calls()[0].header("x-api-key"), Some("made-for-this-test"));
    let written = world.database.value("select call from canonhost.calls") + &world.host.log();
    assert!(!written.contains("made-for-this-test"));
}

#[test]
fn pending_call_keeps_its_url_body_and_key_across_an_upgrade() {
    let (world, old, new) = (World::on_sqlite(), Server::start(), Server::start());
    front(&world, &old, DEDUPLICATES);
    old.script([Act::LoseReply]);
    world.pay(PAYMENT).gets("unavailable");

    let renamed = Spec::new("2.0.0", &object(&["total"], json!({ "total": { "type": "number" } })));
    world.release(calling(renamed, &new.url, "").mapped("1.0.0", r#"{ moved = "/body/amount", to = "/body/total" }"#));
    let upgraded = world.pay(r#"{"total":5}"#).major(2);
    upgraded.gets("unavailable");
    old.script([Act::created()]);
    retry_until_created(&upgraded);
    let calls = old.calls();
    assert!(calls.len() >= 3 && new.calls().is_empty());
    assert!(calls.iter().all(|call| call.headers == calls[0].headers && call.body == PAYMENT), "{calls:?}");

    world.database.try_query("delete from canonhost.records").unwrap();
    upgraded.gets("executed");
    upgraded.token(&world.host.token("bob")).gets("executed");
    let later = new.calls();
    assert_eq!(later[0].header("idempotency-key"), calls[0].header("idempotency-key"));
    assert_ne!(later[1].header("idempotency-key"), calls[0].header("idempotency-key"));
}

#[test]
fn path_value_stays_in_its_segment() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    let spec = Spec::new("1.0.0", &schema()).route("PUT /pay/{id}");
    world.release(calling(spec, &format!("{}/accounts/{{id}}/charge", provider.url), ""));
    let put = |id: &str| {
        let mut request = world.pay(PAYMENT).key(id).target(&format!("/pay/{id}"));
        request.method = "PUT".into();
        request
    };
    for id in ["a%2Fb", "a%3Fb%3Dc", "a%23b", "%40b", "%252e%252e", "a%5Cb", "a%0D%0Ab", "%7Bid%7D", "%C3%A9"] {
        put(id).gets("executed");
        let call = provider.take_calls().remove(0);
        assert_eq!((call.method.as_str(), call.target), ("PUT", format!("/accounts/{id}/charge")));
    }
    for id in ["%2e%2e", "%2E", "..%2Fother", "a%2F..%2Fb", "..%5Cother", "..%3B"] {
        assert_eq!(put(id).gets("request-invalid").json()["pointer"], "/path/id");
    }
    assert!(provider.calls().is_empty());
}

#[test]
fn release_cannot_let_a_request_choose_the_host() {
    let world = World::on_sqlite();
    for url in ["http://{id}/a", "http://localhost:{id}/a", "http://localhost/a?to={id}", "http://localhost/{other}"] {
        let spec = Spec::new("1.0.0", &schema()).route("POST /pay/{id}");
        world.publish(calling(spec, url, "")).refusal(&["[effect.http]", "the URL's path"]);
    }
}

#[test]
fn redirect_is_the_outcome_and_is_not_followed() {
    let (world, provider, elsewhere) = (World::on_sqlite(), Server::start(), Server::start());
    front(&world, &provider, "");
    provider.script([Act::with_header(307, &format!("location: {}", elsewhere.url))]);
    assert_eq!(world.pay(PAYMENT).gets("executed").status, 307);
    assert_eq!(world.pay(PAYMENT).gets("replayed").header("location"), Some(elsewhere.url.as_str()));
    assert_eq!((provider.calls().len(), elsewhere.calls().len()), (1, 0));
}

#[test]
fn provider_gets_its_key_in_the_header_that_the_release_names() {
    let (world, provider) = (World::on_sqlite(), Server::start());
    front(&world, &provider, "");
    world.pay(PAYMENT).gets("executed");
    world.database.try_query("delete from canonhost.records").unwrap();
    front(&world, &provider, "key_header = \"PayPal-Request-Id\"");
    world.pay(PAYMENT).gets("executed");

    let [by_default, named] = &provider.calls()[..] else { panic!("{:?}", provider.calls()) };
    let key = by_default.header("idempotency-key").unwrap();
    assert_eq!((named.header("paypal-request-id"), named.header("idempotency-key")), (Some(key), None));
}

#[test]
fn calls_in_flight_are_bounded_and_one_scope_cannot_take_them_all() {
    let (mut world, provider) = (World::on_sqlite(), Server::start());
    world.restart(&[("CANONHOST_MAX_CALLS", "4"), ("CANONHOST_DUPLICATE_WAIT", "200ms")]);
    front(&world, &provider, "");
    let [alice, bob, carol] = ["alice", "bob", "carol"].map(|scope| world.pay(PAYMENT).token(&world.host.token(scope)));
    let start_hanging_call = |request: Request| {
        let earlier_calls = provider.calls().len();
        provider.script([Act::Hang, Act::created()]);
        let client = std::thread::spawn(move || request.gets("executed"));
        provider.await_calls(earlier_calls + 1);
        client
    };

    let mut clients = Vec::from(["a", "b", "c"].map(|key| start_hanging_call(alice.key(key))));
    alice.gets("unavailable");
    clients.push(start_hanging_call(bob));
    carol.gets("unavailable");
    assert_eq!((provider.calls().len(), world.database.count("canonhost.records")), (4, 4));

    provider.release();
    clients.into_iter().for_each(|client| _ = client.join().unwrap());
    alice.gets("executed");
    carol.gets("executed");
}

#[test]
fn provider_is_called_over_tls_only_with_a_trusted_certificate() {
    let (mut world, mut provider) = (World::on_sqlite(), Server::closed());
    let folder = world.project.path().to_owned();
    openssl(
        &folder,
        "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out certificate.pem -days 2 \
         -subj /CN=provider -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE",
    );
    let certificate = folder.join("certificate.pem");
    let tls = rustls::ServerConfig::builder_with_provider(canonhost::tls::cryptography().into());
    let tls = tls.with_safe_default_protocol_versions().unwrap().with_no_client_auth().with_single_cert(
        vec![CertificateDer::from_pem_file(&certificate).unwrap()],
        PrivateKeyDer::from_pem_file(folder.join("key.pem")).unwrap(),
    );
    provider.open(Some(Arc::new(tls.unwrap())));
    world.release(calling(Spec::new("1.0.0", &schema()), &format!("https://{}", provider.address), ""));
    world.pay(PAYMENT).key("untrusted").gets("unavailable");
    assert!(provider.calls().is_empty());

    world.restart(&[("SSL_CERT_FILE", certificate.to_str().unwrap())]);
    assert_eq!(world.pay(PAYMENT).gets("executed").text(), CREATED);
}
