//! Servers to compare with, in actix and tokio-postgres: the mutation alone, and the textbook pattern. Neither
//! authenticates or validates. The same process also plays a provider and a subscriber.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

use actix_web::{App, HttpRequest, HttpResponse, HttpServer, web};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio_postgres::{Client, GenericClient, NoTls, Statement};

use crate::support::Database;

pub static RECEIVED: AtomicUsize = AtomicUsize::new(0);

const CONNECTIONS_PER_WORKER: usize = 12;

const INSERT_ORDER: &str =
    "insert into orders (customer, currency, items) values ($1, $2, $3::text::jsonb) returning id";
const CLAIM_KEY: &str = "insert into keys (key, digest) values ($1, $2) on conflict do nothing";
const RECORD_BODY: &str = "update keys set body = $2 where key = $1";

/// Gives the server's URL. It runs until the process ends.
pub fn start(database: &Database) -> String {
    database.script("create table keys (key text collate \"C\" primary key, digest bytea, body text, at timestamptz default now()); create index on keys (at)");
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, database_url) = (format!("http://{}", listener.local_addr().unwrap()), database.url.clone());
    let app = move || {
        let pool = Pool {
            url: database_url.clone(),
            idle: RefCell::default(),
            permits: Semaphore::new(CONNECTIONS_PER_WORKER),
        };
        App::new()
            .app_data(web::ThinData(Rc::new(pool)))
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

pub async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

/// A connection with its statements prepared, so that each takes one round trip.
struct Connection {
    client: Client,
    insert_order: Statement,
    claim_key: Statement,
    record_body: Statement,
}

/// One worker thread's connections. They are opened on demand, and are not checked before or after use.
struct Pool {
    url: String,
    idle: RefCell<Vec<Connection>>,
    permits: Semaphore,
}

impl Pool {
    async fn with_connection<T>(&self, work: impl AsyncFnOnce(&mut Connection) -> T) -> T {
        let _permit = self.permits.acquire().await.unwrap();
        let idle = self.idle.borrow_mut().pop();
        let mut connection = match idle {
            Some(connection) => connection,
            None => self.open().await,
        };
        let result = work(&mut connection).await;
        self.idle.borrow_mut().push(connection);
        result
    }

    async fn open(&self) -> Connection {
        let client = connect(&self.url).await;
        Connection {
            insert_order: client.prepare(INSERT_ORDER).await.unwrap(),
            claim_key: client.prepare(CLAIM_KEY).await.unwrap(),
            record_body: client.prepare(RECORD_BODY).await.unwrap(),
            client,
        }
    }
}

async fn insert_order(client: &impl GenericClient, insert: &Statement, order: &[u8]) -> String {
    let order: Value = serde_json::from_slice(order).unwrap();
    let (customer, currency, items) =
        (order["customer"].as_str(), order["currency"].as_str(), order["items"].to_string());
    let id: i64 = client.query_one(insert, &[&customer, &currency, &items]).await.unwrap().get(0);
    format!(r#"{{"id":{id}}}"#)
}

async fn bare(order: web::Bytes, pool: web::ThinData<Rc<Pool>>) -> HttpResponse {
    let insert =
        async |connection: &mut Connection| insert_order(&connection.client, &connection.insert_order, &order).await;
    HttpResponse::Created().body(pool.with_connection(insert).await)
}

/// Begin, claim, mutate, record, commit. It is timed on first attempts only.
async fn textbook(request: HttpRequest, order: web::Bytes, pool: web::ThinData<Rc<Pool>>) -> HttpResponse {
    let key = request.headers().get("idempotency-key").unwrap().to_str().unwrap();
    let digest = canonhost::protocol::Digest::of(&order);
    pool.with_connection(async |connection| {
        let transaction = connection.client.transaction().await.unwrap();
        if transaction.execute(&connection.claim_key, &[&key, &digest.as_bytes()]).await.unwrap() == 0 {
            return HttpResponse::Conflict().finish();
        }
        let body = insert_order(&transaction, &connection.insert_order, &order).await;
        transaction.execute(&connection.record_body, &[&key, &body]).await.unwrap();
        transaction.commit().await.unwrap();
        HttpResponse::Created().body(body)
    })
    .await
}

async fn sink(_: web::Bytes) -> HttpResponse {
    RECEIVED.fetch_add(1, Ordering::Relaxed);
    HttpResponse::Created().content_type("application/json").body("{}")
}
