//! A Django REST framework service under gunicorn, with and without the gateway.

use tempfile::TempDir;

use super::{Gateway, fixture, is_replay, python_for};
use crate::applications::Process;
use crate::support::{Printed, Reply, Request, canonhost, free_port};

/// These describe one connection or one moment, and not the answer.
const INCIDENTAL_HEADERS: [&str; 4] = ["connection", "date", "keep-alive", "transfer-encoding"];

/// The service, with a database of its own.
struct Shop {
    gunicorn: Process,
    folder: TempDir,
}

impl Shop {
    /// `None` if the test has been reported as skipped.
    fn start() -> Option<Self> {
        let (mut command, folder, port) = (python_for("django")?, TempDir::new().unwrap(), free_port());
        command.args(["-m", "gunicorn", "shop.wsgi", "--preload", "--no-control-socket", "--bind"]);
        command.arg(format!("127.0.0.1:{port}")).current_dir(fixture("django"));
        command.env("SHOP_DATABASE", folder.path().join("shop.db")).env("PYTHONDONTWRITEBYTECODE", "1");
        // The order of the methods in `Allow` is that of a set.
        command.env("PYTHONHASHSEED", "0");
        Some(Self { gunicorn: Process::listening(&mut command, port), folder })
    }

    fn gateway(&self) -> Gateway {
        let (project, url) = (self.folder.path().join("project"), &self.gunicorn.url);
        Printed::by(canonhost().arg("init").arg(&project).args(["--upstream", url, "--ask", "/me"])).success();
        Gateway::start(&project, url)
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        self.gunicorn.stop();
    }
}

/// As Alice, and as yet to no origin.
fn request(method: &str, target: &str) -> Request {
    Request::new(method, "", target).header("host", "shop.test").header("authorization", "Token token-of-alice")
}

fn order(body: &str) -> Request {
    request("POST", "/orders/").body(body)
}

/// An upload of more than 2.5 MiB, which Django keeps in a file, with every byte value in it.
fn receipt(boundary: &str, first_byte: u8) -> Request {
    let part = format!("--{boundary}\r\nContent-Disposition: form-data; name=");
    let head = format!("{part}\"note\"\r\n\r\nlunch\r\n{part}\"file\"; filename=\"scan.bin\"\r\n\r\n");
    let file: Vec<u8> = (0..=255).cycle().skip(first_byte.into()).take(3 << 20).collect();
    let body = [head.as_bytes(), &file, format!("\r\n--{boundary}--\r\n").as_bytes()].concat();
    let media_type = format!("multipart/form-data; boundary={boundary}");
    Request { body, ..request("POST", "/orders/receipts/").header("content-type", &media_type) }
}

fn send(origin: &str, request: &Request) -> Reply {
    Request { origin: origin.into(), ..request.clone() }.send()
}

fn answer(reply: &Reply) -> (u16, Vec<String>, String) {
    let mut headers: Vec<_> = reply.headers.iter().filter(|it| !INCIDENTAL_HEADERS.contains(&it.0.as_str())).collect();
    headers.sort_by_key(|(name, _)| name.as_str());
    let lines = headers.iter().map(|(name, value)| format!("{name}: {}", value.to_str().unwrap()));
    (reply.status, lines.collect(), reply.text())
}

/// Each request with the status that Django gives it, in an order in which it does.
fn requests() -> Vec<(u16, Request)> {
    let form = "application/x-www-form-urlencoded";
    vec![
        (201, order(r#"{"item":"tea","quantity":2}"#)),
        (201, order(r#"{"item":"café","unknown":{"extra":[1]}}"#)),
        (201, order("item=green+tea").header("content-type", form)),
        (400, order(r#"{"item":"","quantity":-1}"#)),
        (400, order(r#"{"item":"#)),
        (400, order("")),
        (415, order("<item/>").header("content-type", "text/xml")),
        (200, request("GET", "/orders/")),
        (200, request("HEAD", "/orders/")),
        (200, request("OPTIONS", "/orders/")),
        (200, request("GET", "/orders/export/")),
        (304, request("GET", "/orders/1/").header("if-none-match", "*")),
        (301, request("GET", "/orders?page=%32")),
        (302, request("POST", "/orders/1/reorder/").without("content-type")),
        (200, request("PUT", "/orders/1/").body(r#"{"item":"milk"}"#)),
        (200, request("PATCH", "/orders/1/").body(r#"{"quantity":3}"#)),
        (200, request("GET", "/preferences?b=1&a=%2F&b=+").header("cookie", "theme=light; seen=1")),
        (200, request("POST", "/preferences").header("cookie", "theme=light")),
        (201, receipt("boundary", 0)),
        (400, request("POST", "/orders/receipts/").header("content-type", "multipart/form-data; boundary=b")),
        (401, request("GET", "/orders/").without("authorization")),
        (401, order(r#"{"item":"tea"}"#).without("authorization")),
        (401, order(r#"{"item":"tea"}"#).header("authorization", "Token expired")),
        (403, request("POST", "/orders/1/refund/")),
        (404, request("PATCH", "/orders/1/").header("authorization", "Token token-of-bob").body("{}")),
        (404, request("GET", "/nowhere")),
        (404, request("POST", "/nowhere")),
        (405, request("PUT", "/orders/").body("{}")),
    ]
}

#[test]
fn answers_are_the_same_with_and_without_the_gateway() {
    let Some((alone, behind)) = Shop::start().and_then(|alone| Some((alone, Shop::start()?))) else { return };
    let gateway = behind.gateway();
    for (round, has_key) in [false, true].into_iter().enumerate() {
        let deletion = (204, request("DELETE", &format!("/orders/{}/", round + 2)));
        let last_read = (200, request("GET", "/orders/"));
        for (index, (status, request)) in requests().into_iter().chain([deletion, last_read]).enumerate() {
            let request = if has_key { request.key(&format!("key-{index}")) } else { request };
            let [mut expected, mut actual] = [&alone.gunicorn.url, &gateway.host.url].map(|it| send(it, &request));
            let name = format!("{} {}, number {index}, with a key: {has_key}", request.method, request.target);
            assert_eq!(expected.status, status, "{name}: {}", expected.text());
            if has_key && status == 401 {
                // The refusal that the gateway relays is that of `/me`, which allows other methods and, as a read, has an ETag.
                for name in ["allow", "etag"] {
                    expected.headers.remove(name);
                    actual.headers.remove(name);
                }
            }
            assert_eq!(answer(&actual), answer(&expected), "{name}");
        }
    }
}

#[test]
fn a_retry_writes_once() {
    let Some(shop) = Shop::start() else { return };
    let gateway = shop.gateway();
    let send = |request: &Request| send(&gateway.host.url, request);
    let (tea, reorder) = (order(r#"{"item":"tea","quantity":2}"#), request("POST", "/orders/1/reorder/"));
    for (key, first, retry) in [
        ("order", &tea, &order(r#"{ "quantity": 2, "item": "tea" }"#)),
        ("redirect", &reorder, &reorder),
        ("upload", &receipt("first", 0), &receipt("second", 0)),
    ] {
        let (first, retry) = (send(&first.key(key)), send(&retry.key(key)));
        assert_eq!((is_replay(&first), is_replay(&retry)), (false, true), "{key}: {}", retry.text());
        assert_eq!((retry.status, retry.header("location")), (first.status, first.header("location")), "{key}");
        assert_eq!(retry.text(), first.text());
    }
    for changed in [order(r#"{"item":"tea","quantity":3}"#).key("order"), receipt("first", 1).key("upload")] {
        assert_eq!(send(&changed).header("canonhost-problem"), Some("key-reused"));
    }
    assert_eq!(send(&request("GET", "/orders/export/")).text(), "tea\ntea\nlunch\n");

    let for_bob = send(&tea.key("order").header("authorization", "Token token-of-bob"));
    assert_eq!((for_bob.status, is_replay(&for_bob)), (201, false));
}
