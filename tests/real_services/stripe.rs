//! Stripe's own SDKs, with the Stripe-style example, in front of a service that charges for every request it gets.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::json;

use super::{Gateway, fixture, packages, python_for};
use crate::applications::install::has_program;
use crate::providers::server::{Act, Server};
use crate::support::{Printed, Request};

struct Sdk {
    /// Runs the script that makes a charge.
    command: Command,
    /// Begins the name of each of the SDK's error classes.
    error_prefix: &'static str,
}

impl Sdk {
    fn python() -> Option<Self> {
        let mut command = python_for("stripe")?;
        command.arg(fixture("stripe/charge.py"));
        Some(Self { command, error_prefix: "" })
    }

    fn node() -> Option<Self> {
        has_program("node").and_then(|()| has_program("npm"))?;
        let script = "npm install --ignore-scripts --no-audit --no-fund";
        let folder = packages("stripe-node", &fixture("stripe/package.json"), script);
        let mut command = Command::new("node");
        command.arg(fixture("stripe/charge.cjs")).env("NODE_PATH", folder.join("node_modules"));
        Some(Self { command, error_prefix: "Stripe" })
    }

    /// The charge's id, or the class of the error. Without a key, the SDK makes its own.
    fn charge(&self, origin: &str, amount: u32, key: Option<&str>) -> String {
        let mut command = Command::new(self.command.get_program());
        // No proxy setting may lead the SDK away from loopback.
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.envs(self.command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.args(self.command.get_args()).args([origin.rsplit(':').next().unwrap(), &amount.to_string()]).args(key);
        let printed = Printed::by(&mut command).success();
        printed.trim().trim_start_matches(self.error_prefix).to_owned()
    }
}

/// Passes everything on, but closes its first connection in place of the reply.
struct LossyProxy {
    url: String,
    dropped_replies: Arc<AtomicUsize>,
}

impl LossyProxy {
    fn to(origin: &str) -> Self {
        let (listener, dropped_replies) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (address, dropped) = (origin.trim_start_matches("http://").to_owned(), dropped_replies.clone());
        thread::spawn(move || {
            for (index, client) in listener.incoming().map(Result::unwrap).enumerate() {
                let (server, dropped) = (TcpStream::connect(&address).unwrap(), dropped.clone());
                let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
                thread::spawn(move || io::copy(&mut from, &mut to).and_then(|_| to.shutdown(Shutdown::Write)));
                thread::spawn(move || {
                    if index > 0 {
                        _ = io::copy(&mut &server, &mut &client);
                    } else if (&server).read_exact(&mut [0]).is_ok() {
                        dropped.fetch_add(1, Ordering::SeqCst);
                    }
                    client.shutdown(Shutdown::Both)
                });
            }
        });
        Self { url, dropped_replies }
    }

    #[track_caller]
    fn charge(origin: &str, sdk: &Sdk, amount: u32, key: Option<&str>) -> String {
        let proxy = Self::to(origin);
        let result = sdk.charge(&proxy.url, amount, key);
        assert_eq!(proxy.dropped_replies.load(Ordering::SeqCst), 1);
        result
    }
}

/// Numbers its charges from `ch_1`.
fn payments() -> Server {
    let service = Server::start();
    service.script((1..=9).map(|number| Act::json(200, json!({ "id": format!("ch_{number}"), "object": "charge" }))));
    service
}

fn a_lost_reply_charges_once_and_a_changed_amount_is_an_idempotency_error(sdk: Sdk) {
    let service = payments();
    assert_eq!(LossyProxy::charge(&service.url, &sdk, 500, None), "ch_2");
    assert_eq!(service.take_calls().len(), 2, "without the gateway, the SDK's retry is a second charge");

    let gateway = Gateway::example("stripe-style", &service.url);
    let url = &gateway.host.url;
    assert_eq!(LossyProxy::charge(url, &sdk, 500, None), "ch_3");
    assert_eq!(service.take_calls().len(), 1);

    assert_eq!(LossyProxy::charge(url, &sdk, 500, Some("order-7")), "ch_4");
    assert_eq!(sdk.charge(url, 501, Some("order-7")), "IdempotencyError");
    assert_eq!(service.take_calls().len(), 1);

    // The service may have charged before it failed, so the SDK's retry must not reach it.
    service.script([Act::json(500, json!({ "error": { "type": "api_error" } }))]);
    assert_eq!(sdk.charge(url, 500, Some("order-8")), "APIError");
    assert_eq!(service.take_calls().len(), 1);
}

#[test]
fn the_node_sdk_charges_once() {
    let Some(sdk) = Sdk::node() else { return };
    a_lost_reply_charges_once_and_a_changed_amount_is_an_idempotency_error(sdk);
}

#[test]
fn the_python_sdk_charges_once() {
    let Some(sdk) = Sdk::python() else { return };
    a_lost_reply_charges_once_and_a_changed_amount_is_an_idempotency_error(sdk);
}

#[test]
fn the_example_has_one_key_space_and_tells_an_sdk_when_to_retry() {
    let service = Server::start();
    let gateway = Gateway::example("stripe-style", &service.url);
    let charge = Request::new("POST", &gateway.host.url, "/v1/charges").token("sk_test_local").key("k");
    let charge = charge.header("content-type", "application/x-www-form-urlencoded").body("amount=500");
    let error = |request: Request| {
        let reply = request.send();
        let should_retry = reply.header("stripe-should-retry").unwrap_or("unsaid");
        format!("{} {} {should_retry}", reply.status, reply.json()["error"]["type"].as_str().unwrap())
    };

    service.script([Act::Hang]);
    thread::scope(|threads| {
        threads.spawn(|| charge.send());
        service.await_calls(1);
        let duplicate = error(charge.clone());
        service.release();
        assert_eq!(duplicate, "409 invalid_request_error true");
    });
    assert_eq!(error(charge.target("/v1/refunds")), "400 idempotency_error false");
    assert_eq!(error(charge.header("stripe-account", "acct_2")), "400 idempotency_error false");
    assert_eq!(error(charge.without("authorization")), "401 invalid_request_error unsaid");
    service.script([Act::LoseReply]);
    assert_eq!(error(charge.key("lost")), "500 api_error false");
    assert_eq!(service.calls().len(), 2);
}
