//! The gateway in front of a service that does nothing, so that every cost is the host's.

use actix_web::{App, HttpResponse, HttpServer, web};
use serde_json::json;

use crate::fixture::Fixture;
use crate::load::{Load, ORDER};
use crate::report;
use crate::support::Engine;

const LARGE_BYTES: usize = 1 << 20;
const STORED_KEYS: usize = 100;

/// Gives the service's URL. It runs until the process ends.
fn start_service() -> String {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let app = || {
        App::new()
            .app_data(web::PayloadConfig::new(2 * LARGE_BYTES))
            .route("/me", web::get().to(async || HttpResponse::Ok().json(json!({ "id": "bench" }))))
            .default_service(web::to(async |_: web::Bytes| HttpResponse::Created().json(json!({ "id": 1 }))))
    };
    std::thread::spawn(move || {
        actix_web::rt::System::new()
            .block_on(async { HttpServer::new(app).disable_signals().listen(listener)?.run().await })
    });
    url
}

fn follow(fixture: &Fixture, service: &str, cache_for: &str) {
    let api = format!(
        "[service]\nurl = \"{service}\"\nunprotected = [\"POST /open\"]\n\
         [caller]\nask = \"/me\"\nscope = \"/id\"\ncache_for = \"{cache_for}\""
    );
    fixture.file("api.toml", api);
    fixture.host.cli_with("apply", &[&fixture.project.path()]).success();
}

fn upload(load: &Load, boundary: &str, bytes: usize) -> Load {
    let head = "Content-Disposition: form-data; name=\"file\"; filename=\"a.txt\"";
    let body = format!("--{boundary}\r\n{head}\r\n\r\n{}\r\n--{boundary}--\r\n", "x".repeat(bytes));
    Load { media_type: format!("multipart/form-data; boundary={boundary}"), ..load.with(1, body) }
}

/// The load with a fixed set of keys, each of which has its record.
fn stored(fixture: &Fixture, load: &Load) -> Load {
    let prefix = format!("{:016x}", rand::random::<u64>());
    let rows = format!("canonhost.records where key like '%{prefix}%'");
    let load = Load { keys: Some((prefix, STORED_KEYS)), ..load.clone() };
    for seconds in 1.. {
        Load { seconds, ..load.clone() }.run();
        if fixture.database.count(&rows) == STORED_KEYS {
            break;
        }
    }
    load
}

pub fn forwarding() {
    let service = start_service();
    let hash_keys = [("CANONHOST_HASH_KEYS", "bench:a-secret-of-more-than-32-characters")];
    let [fixture, sqlite] = [Engine::Postgres, Engine::Sqlite].map(|engine| Fixture::with_settings(engine, &hash_keys));
    let to = |origin: &str, path: &str| Load::new(format!("{origin}{path}"), "the-clients-own");
    follow(&fixture, &service, "10s");
    follow(&sqlite, &service, "10s");

    let large = format!("[{}]", vec![ORDER; LARGE_BYTES / (ORDER.len() + 1)].join(","));
    for (size, body, connections) in [("small", ORDER, 32), ("1 MiB", &large, 4)] {
        let load = |origin: &str, path: &str| Load { connections, ..to(origin, path).with(1, body) };
        let row = |what: &str, load: Load| report(&format!("{what}, {size}"), load.warmed().summary());
        let keyed = load(&fixture.host.url, "/orders");
        row("Baseline: the service alone", load(&service, "/orders"));
        row("Passing on", load(&fixture.host.url, "/open"));
        row("First attempts on PostgreSQL", keyed.clone());
        row("First attempts on SQLite", load(&sqlite.host.url, "/orders"));
        let identical = stored(&fixture, &keyed);
        row("Respelled retries", identical.with(1, format!(" {body}")));
        row("Byte-identical retries", identical);
        let multipart = upload(&keyed, "first", body.len());
        row("Multipart first attempts", multipart.clone());
        row("Multipart retries with another boundary", upload(&stored(&fixture, &multipart), "second", body.len()));
    }

    follow(&fixture, &service, "0s");
    report("First attempts on PostgreSQL, `ask` uncached", to(&fixture.host.url, "/orders").warmed().summary());
    report("The host's peak memory", format!("{} MiB", fixture.memory_mib("VmHWM")));
}
