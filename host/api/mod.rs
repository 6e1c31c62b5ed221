//! The two HTTP listeners. This is the only code that knows actix.

mod admin;
mod body;
mod body_budget;
mod console;
mod open_files;
pub mod openapi;
mod proxy;
mod public;
mod response;
pub mod tls;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use actix_web::dev::Server;
use actix_web::{App, HttpRequest, HttpServer, web};
use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};

pub use self::admin::IMPORT_PATH;
use crate::service::{Head, Service};

const HEAD_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Listeners {
    pub public: SocketAddr,
    pub admin: SocketAddr,
    /// The PEM files of a certificate chain and its private key, which turn TLS on for both.
    pub tls: Option<(PathBuf, PathBuf)>,
    /// How long an idle connection is kept.
    pub keep_alive: Duration,
    /// How long the host serves on after it has been told to stop, while it reports that it is not ready.
    pub drain_time: Duration,
}

pub struct Bound {
    pub public_url: String,
    pub admin_url: String,
    servers: [Server; 2],
    signals: [tokio::signal::unix::Signal; 2],
    service: Arc<Service>,
    drain_time: Duration,
}

impl Listeners {
    pub fn bind(&self, service: &Arc<Service>, admin_token: &str) -> anyhow::Result<Bound> {
        let tls = self.tls.as_ref().map(|(chain, key)| tls::config(chain, key)).transpose()?;
        let grace = service.settings.store.effect_timeout + service.settings.duplicate_wait;
        let public = web::Data::new(public::Public::new(service.clone()));
        let admin = web::Data::new(admin::Admin::new(service.clone(), admin_token));
        let clients = open_files::clients_per_worker(&service.settings);
        macro_rules! bind {
            ($address:expr, $workers:expr, $app:expr) => {{
                let server = HttpServer::new(move || $app)
                    .workers($workers)
                    .max_connections(clients)
                    .keep_alive(self.keep_alive)
                    .client_request_timeout(HEAD_TIMEOUT)
                    .shutdown_timeout(grace.as_secs())
                    .disable_signals();
                let (bound, scheme) = match tls.clone() {
                    Some(tls) => (server.bind_rustls_0_23($address, tls), "https"),
                    None => (server.bind($address), "http"),
                };
                let server = bound.with_context(|| format!("cannot listen on {}", $address))?;
                (format!("{scheme}://{}", server.addrs()[0]), server.run())
            }};
        }
        let (public_url, public) = bind!(
            self.public,
            service.settings.workers,
            App::new().app_data(public.clone()).default_service(web::to(public::handle))
        );
        let (admin_url, admin) = bind!(self.admin, 1, App::new().app_data(admin.clone()).configure(admin::routes));
        let signals = [signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?];
        Ok(Bound {
            public_url,
            admin_url,
            servers: [public, admin],
            signals,
            service: service.clone(),
            drain_time: self.drain_time,
        })
    }
}

impl Bound {
    /// Serves until SIGTERM or SIGINT, and then finishes the requests that are under way.
    pub async fn serve(self) -> anyhow::Result<()> {
        let Self { servers: [public, admin], signals: [mut terminate, mut interrupt], service, drain_time, .. } = self;
        let handles = [public.handle(), admin.handle()];
        let stopping = service.clone();
        tokio::spawn(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
            }
            tracing::info!("stopping");
            stopping.begin_draining();
            tokio::time::sleep(drain_time).await;
            stopping.begin_shutdown();
            for handle in handles {
                handle.stop(true).await;
            }
        });
        tokio::try_join!(public, admin)?;
        service.finish_shutdown().await;
        Ok(())
    }
}

fn head(request: &HttpRequest) -> Head<'_> {
    let mut headers: Vec<_> = request.headers().iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    // HTTP/2 names the host in the target.
    let authority = request.uri().authority().filter(|_| !request.headers().contains_key("host"));
    headers.extend(authority.map(|authority| ("host", authority.as_str().as_bytes())));
    // A middleware reaches this host by the host's own name, which is no part of its client's request.
    if request.headers().contains_key(Head::MIDDLEWARE_HEADER) {
        headers.retain(|(name, _)| *name != "host");
        headers.iter_mut().filter(|(name, _)| *name == "canonhost-host").for_each(|(name, _)| *name = "host");
    }
    Head {
        method: request.method().as_str(),
        target: request.uri().path_and_query().map_or("/", |target| target.as_str()),
        headers,
        peer: request.peer_addr().map(|peer| peer.ip()),
        is_tls: request.app_config().secure(),
        is_http2: request.version() == actix_web::http::Version::HTTP_2,
    }
}
