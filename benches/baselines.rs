//! Servers to compare with, in actix and sqlx: the mutation alone, and the textbook pattern. Neither authenticates
//! or validates. The same process also plays a provider and a subscriber.

use std::sync::atomic::{AtomicUsize, Ordering};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use serde_json::Value;
use sqlx::postgres::PgPoolOptions;
use sqlx::{PgConnection, PgPool};

use crate::support::Database;

pub static RECEIVED: AtomicUsize = AtomicUsize::new(0);

/// Gives the server's URL. It runs until the process ends.
pub fn start(database: &Database) -> String {
    database.script("create table keys (key text collate \"C\" primary key, digest bytea, body text, at timestamptz default now()); create index on keys (at)");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, database_url) = (format!("http://{}", listener.local_addr().unwrap()), database.url.clone());
    let app = move || {
        let pool =
            PgPoolOptions::new().max_connections(12).test_before_acquire(false).connect_lazy(&database_url).unwrap();
        App::new()
            .app_data(web::Data::new(pool))
            .route("/bare", web::post().to(bare))
            .route("/textbook", web::post().to(textbook))
            .route("/sink", web::post().to(sink))
    };
    std::thread::spawn(move || {
        actix_web::rt::System::new()
            .block_on(async { HttpServer::new(app).disable_signals().listen(listener)?.run().await })
    });
    url
}

async fn insert_order(connection: &mut PgConnection, order: &[u8]) -> String {
    let order: Value = serde_json::from_slice(order).unwrap();
    let insert =
        sqlx::query_scalar("insert into orders (customer, currency, items) values ($1, $2, $3::jsonb) returning id");
    let insert =
        insert.bind(order["customer"].as_str()).bind(order["currency"].as_str()).bind(order["items"].to_string());
    let id: i64 = insert.fetch_one(connection).await.unwrap();
    format!(r#"{{"id":{id}}}"#)
}

async fn bare(order: web::Bytes, pool: web::Data<PgPool>) -> HttpResponse {
    HttpResponse::Created().body(insert_order(&mut pool.acquire().await.unwrap(), &order).await)
}

/// Begin, claim, mutate, record, commit. It is timed on first attempts only.
async fn textbook(request: HttpRequest, order: web::Bytes, pool: web::Data<PgPool>) -> HttpResponse {
    let (key, digest) =
        (request.headers().get("idempotency-key").unwrap().to_str().unwrap(), canonhost::protocol::Digest::of(&order));
    let mut transaction = pool.begin().await.unwrap();
    let claim = sqlx::query("insert into keys (key, digest) values ($1, $2) on conflict do nothing")
        .bind(key)
        .bind(digest.as_bytes());
    if claim.execute(&mut *transaction).await.unwrap().rows_affected() == 0 {
        return HttpResponse::Conflict().finish();
    }
    let body = insert_order(&mut transaction, &order).await;
    sqlx::query("update keys set body = $2 where key = $1")
        .bind(key)
        .bind(&body)
        .execute(&mut *transaction)
        .await
        .unwrap();
    transaction.commit().await.unwrap();
    HttpResponse::Created().body(body)
}

async fn sink(_: web::Bytes) -> HttpResponse {
    RECEIVED.fetch_add(1, Ordering::Relaxed);
    HttpResponse::Created().content_type("application/json").body("{}")
}
