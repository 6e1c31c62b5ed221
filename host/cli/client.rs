//! A client of the admin API.

use anyhow::{Context, anyhow};
use reqwest::{Method, RequestBuilder, Response};

use crate::service::admin::{Access, Command};

pub const TOKEN_VARIABLE: &str = "CANONHOST_ADMIN_TOKEN";
pub const URL_VARIABLE: &str = "CANONHOST_ADMIN_URL";
const DEFAULT_URL: &str = "http://127.0.0.1:8081";

pub fn admin_token() -> Option<String> {
    std::env::var(TOKEN_VARIABLE).ok().map(|token| token.trim().to_owned()).filter(|token| !token.is_empty())
}

pub struct Client {
    http: reqwest::Client,
    url: String,
    token: String,
}

impl Client {
    pub fn new() -> anyhow::Result<Self> {
        let url =
            std::env::var(URL_VARIABLE).unwrap_or_else(|_| DEFAULT_URL.into()).trim().trim_end_matches('/').to_owned();
        let token = admin_token().with_context(|| format!("set {TOKEN_VARIABLE} to an admin token of the host"))?;
        let builder = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        // Loading the certificate authorities takes longer than most commands do.
        let builder = if url.starts_with("https") { builder } else { builder.tls_certs_only([]) };
        Ok(Self { http: builder.build()?, url, token })
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    /// A problem becomes an error with its detail.
    pub async fn fetch(&self, request: RequestBuilder) -> anyhow::Result<Response> {
        let unreachable =
            |error| anyhow!("the host at {} ({URL_VARIABLE}) did not answer: {}", self.url, explain(error));
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let problem: serde_json::Value = response.json().await.unwrap_or_default();
        Err(problem["detail"]
            .as_str()
            .map_or_else(|| anyhow!("{} answered {status}", self.url), |detail| anyhow!("{detail}")))
    }

    pub async fn send<C: Command>(&self, command: C) -> anyhow::Result<C::Output> {
        let request = match C::ACCESS {
            Access::Read => self.request(Method::GET, C::PATH).query(&command),
            Access::Ask | Access::Change => self.request(Method::POST, C::PATH).json(&command),
        };
        Ok(self.fetch(request).await?.json().await?)
    }
}

/// Without the URL, whose query may hold a key.
pub fn explain(error: reqwest::Error) -> String {
    crate::delivery::http::explain(error.without_url())
}
