//! The web console's files. They hold no data: the page asks the admin API with a token that the operator gives it,
//! and since that is no cookie, no other site can send a request in the operator's name.

use actix_web::{HttpResponse, web};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { [$(($name, include_str!(concat!("console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = &files![
    "index.html",
    "icon.svg",
    "base.css",
    "parts.css",
    "api.js",
    "main.js",
    "parts/chart.js",
    "parts/dom.js",
    "parts/format.js",
    "parts/forms.js",
    "parts/record-facts.js",
    "parts/request.js",
    "parts/tree.js",
    "parts/widgets.js",
    "views/audit.js",
    "views/dead-letters.js",
    "views/explain.js",
    "views/overview.js",
    "views/plugins.js",
    "views/reconciliation.js",
    "views/record.js",
    "views/records.js",
    "views/resolve.js",
    "views/sign-in.js",
];

pub fn routes(config: &mut web::ServiceConfig) {
    config.service(web::redirect("/", "console/")).service(web::redirect("/console", "console/"));
    for &(name, text) in FILES {
        let media_type = match name.rsplit('.').next() {
            Some("html") => "text/html; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/javascript; charset=utf-8",
        };
        let serve = move || async move {
            HttpResponse::Ok()
                .content_type(media_type)
                .insert_header(("content-security-policy", POLICY))
                .insert_header(("x-content-type-options", "nosniff"))
                .insert_header(("referrer-policy", "no-referrer"))
                .insert_header(("cache-control", "no-cache"))
                .body(text)
        };
        config.route(&format!("/console/{}", name.trim_end_matches("index.html")), web::get().to(serve));
    }
}
