//! The listener that operators use. Only the health checks and the console's own files need no token.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use actix_web::{HttpRequest, HttpResponse, web};
use futures_util::StreamExt;
use serde::Deserialize;
use subtle::ConstantTimeEq;

use super::{console, openapi, response};
use crate::protocol::{Code, Digest, Problem};
use crate::service::Service;
use crate::service::admin::apply::{Apply, Upload};
use crate::service::admin::import::ImportEvent;
use crate::service::admin::{
    Access, Command, TokenRole, apply, explain, lifecycle, listing, records, redact, resolve, search, subscribers,
    tokens,
};

/// The holder of the token that the host was started with, in the audit log.
const ROOT: &str = "root";

const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

pub const UPLOAD_PATH: &str = "/plugins";
pub const IMPORT_PATH: &str = "/records/import";
pub const METRICS_PATH: &str = "/metrics";
pub const OPENAPI_PATH: &str = "/openapi.json";

/// Something that is done once for each command.
pub trait ForEachCommand {
    fn command<C: Command>(&mut self);
}

pub fn for_each_command(each: &mut impl ForEachCommand) {
    each.command::<apply::Apply>();
    each.command::<lifecycle::Activate>();
    each.command::<lifecycle::Deactivate>();
    each.command::<lifecycle::Retire>();
    each.command::<listing::ListReleases>();
    each.command::<listing::ListPlugins>();
    each.command::<listing::ListActivity>();
    each.command::<listing::ListObservations>();
    each.command::<listing::ListAudit>();
    each.command::<listing::DescribeApi>();
    each.command::<tokens::CreateToken>();
    each.command::<tokens::ListTokens>();
    each.command::<tokens::RevokeToken>();
    each.command::<records::ShowRecord>();
    each.command::<search::ListRecords>();
    each.command::<search::ListReconciliations>();
    each.command::<redact::Redact>();
    each.command::<explain::Explain>();
    each.command::<resolve::Resolve>();
    each.command::<subscribers::AddSubscriber>();
    each.command::<subscribers::RotateSecret>();
    each.command::<subscribers::RemoveSubscriber>();
    each.command::<subscribers::ListSubscribers>();
    each.command::<subscribers::ListDeadLetters>();
    each.command::<subscribers::Redeliver>();
}

pub struct Admin {
    service: Arc<Service>,
    root_token: Digest,
}

type Answer = Result<HttpResponse, Problem>;

impl actix_web::ResponseError for Problem {
    fn error_response(&self) -> HttpResponse {
        response::of_problem(&self.clone().for_operator(), &response::new_request_id(), None)
    }
}

impl Admin {
    pub fn new(service: Arc<Service>, root_token: &str) -> Self {
        Self { service, root_token: Digest::of(root_token) }
    }

    /// Gives the name of the token's holder.
    async fn authorize(&self, request: &HttpRequest, access: Access) -> Result<String, Problem> {
        let token = super::head(request).bearer()?;
        if Digest::of(token).as_bytes().ct_eq(self.root_token.as_bytes()).into() {
            return Ok(ROOT.into());
        }
        let holder = self.service.admin.find_admin(token).await?;
        if access == Access::Change && holder.role != TokenRole::Admin {
            return Err(Problem::new(Code::Forbidden, "this token is read-only"));
        }
        Ok(holder.name)
    }
}

impl ForEachCommand for web::ServiceConfig {
    fn command<C: Command>(&mut self) {
        self.route(C::PATH, if C::ACCESS == Access::Read { web::get() } else { web::post() }.to(run::<C>));
    }
}

pub fn routes(config: &mut web::ServiceConfig) {
    for_each_command(config);
    config
        .route(UPLOAD_PATH, web::post().to(upload))
        .route(IMPORT_PATH, web::post().to(import))
        .route(METRICS_PATH, web::get().to(metrics))
        .route(OPENAPI_PATH, web::get().to(describe))
        .route("/healthz", web::get().to(async || "ok\n"))
        .route("/readyz", web::get().to(readiness))
        .configure(console::routes)
        .default_service(web::to(unknown));
}

fn json(value: impl serde::Serialize) -> Answer {
    Ok(HttpResponse::Ok().insert_header(("cache-control", "no-store")).json(value))
}

fn malformed(error: impl std::fmt::Display) -> Problem {
    Problem::new(Code::RequestInvalid, error.to_string())
}

async fn read_body(payload: web::Payload, limit: usize) -> Result<web::Bytes, Problem> {
    let too_large = |_| Problem::new(Code::TooLarge, format!("the request is over the limit of {limit} bytes"));
    payload.to_bytes_limited(limit).await.map_err(too_large)?.map_err(malformed)
}

async fn run<C: Command>(request: HttpRequest, payload: web::Payload, admin: web::Data<Admin>) -> Answer {
    let actor = admin.authorize(&request, C::ACCESS).await?;
    let settings = &admin.service.settings;
    let limit = match C::ACCESS {
        Access::Change => 4 * settings.sandbox.max_component_bytes.max(16 << 20),
        _ => 16 * settings.max_body_bytes.max(1 << 16),
    };
    let command: C = match C::ACCESS {
        Access::Read => web::Query::<C>::from_query(request.query_string()).map_err(malformed)?.into_inner(),
        _ => serde_json::from_slice(&read_body(payload, limit).await?).map_err(malformed)?,
    };
    finish(command, admin, actor).await
}

/// A command runs to its end even if its connection is reset.
async fn finish(command: impl Command, admin: web::Data<Admin>, actor: String) -> Answer {
    let running = actix_web::rt::spawn(async move { command.run(&admin.service.admin, &actor).await });
    json(running.await.map_err(Problem::unavailable)??)
}

async fn upload(request: HttpRequest, payload: web::Payload, admin: web::Data<Admin>) -> Answer {
    let actor = admin.authorize(&request, Access::Change).await?;
    let component = read_body(payload, admin.service.settings.sandbox.max_component_bytes).await?;
    finish(Apply { plugins: vec![Upload { label: "the upload".into(), component }], ..Apply::default() }, admin, actor)
        .await
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ImportOptions {
    release: Option<semver::Version>,
}

async fn import(request: HttpRequest, mut payload: web::Payload, admin: web::Data<Admin>) -> Answer {
    let actor = admin.authorize(&request, Access::Change).await?;
    let options = web::Query::<ImportOptions>::from_query(request.query_string()).map_err(malformed)?.into_inner();
    let no_room = |error| {
        let folder = std::env::temp_dir();
        Problem::unavailable(format!(
            "the host cannot keep the file in its temporary folder {}: {error}",
            folder.display()
        ))
    };
    let mut file = tempfile::tempfile().map_err(no_room)?;
    while let Some(chunk) = payload.next().await {
        file.write_all(&chunk.map_err(malformed)?).map_err(no_room)?;
    }
    let events = admin.service.admin.import(file, options.release, actor);
    let lines = futures_util::stream::unfold(Some(events), async |events| {
        let mut events = events?;
        let is_last = |event: &ImportEvent| matches!(event, ImportEvent::Done(_) | ImportEvent::Failed(_));
        let is_over = tokio::time::timeout(PROGRESS_INTERVAL, events.wait_for(is_last)).await.is_ok();
        let line = format!("{}\n", serde_json::json!(*events.borrow()));
        Some((Ok::<_, Problem>(web::Bytes::from(line)), (!is_over).then_some(events)))
    });
    Ok(HttpResponse::Ok().content_type("application/jsonl").streaming(lines))
}

async fn metrics(request: HttpRequest, admin: web::Data<Admin>) -> Answer {
    admin.authorize(&request, Access::Read).await?;
    let media_type = "application/openmetrics-text; version=1.0.0; charset=utf-8";
    Ok(HttpResponse::Ok().content_type(media_type).body(admin.service.admin.scrape().await))
}

async fn describe(request: HttpRequest, admin: web::Data<Admin>) -> Answer {
    admin.authorize(&request, Access::Read).await?;
    json(openapi::document())
}

async fn readiness(admin: web::Data<Admin>) -> Answer {
    match admin.service.is_ready() {
        true => Ok(HttpResponse::Ok().body("ready\n")),
        false => Err(Problem::unavailable("the database is away, the host is stopping, or it cannot read api.toml")),
    }
}

async fn unknown(request: HttpRequest, admin: web::Data<Admin>) -> Answer {
    admin.authorize(&request, Access::Read).await?;
    Err(Problem::new(Code::RouteUnknown, format!("the admin API has no such route; {OPENAPI_PATH} lists them")))
}
