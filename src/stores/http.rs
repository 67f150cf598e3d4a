//! HTTP requests that are bounded in time and size, and whose errors contain no secret.

use std::sync::Arc;

use reqwest::{Client, RequestBuilder, StatusCode};
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::sync::OnceCell;

use super::{CONNECT_TIMEOUT, RESPONSE_TIMEOUT, build_timeout_error, build_unreachable_error};
use crate::config::Endpoint;
use crate::error::{Error, Result, StoreKind};
use crate::i18n::{self, store as message};

const MAX_BODY_MEGABYTES: usize = 16;

#[derive(Clone, Default)]
pub struct HttpClient {
    /// Built on first use: loading certificates would delay the console's first frame.
    client: Arc<OnceCell<Client>>,
    uses_proxy: bool,
    /// The PEM certificates that replace the system's root certificates.
    ca_certificates: Option<Arc<[u8]>>,
}

impl HttpClient {
    /// A client that honours `HTTPS_PROXY`, for webhooks, which are usually external. The default connects directly.
    pub fn with_system_proxy() -> Self {
        Self { uses_proxy: true, ..Self::default() }
    }

    /// A client that trusts the `ca_file` of `endpoint`, or a clone of this one if it has none.
    pub fn for_endpoint(&self, endpoint: &Endpoint) -> Result<Self> {
        Ok(endpoint
            .read_ca_certificates()?
            .map_or_else(|| self.clone(), |pem| Self { ca_certificates: Some(pem.into()), ..Self::default() }))
    }

    async fn get_client(&self) -> Result<&Client> {
        let build = || async {
            let builder = Client::builder()
                .connect_timeout(CONNECT_TIMEOUT)
                .timeout(RESPONSE_TIMEOUT)
                .redirect(reqwest::redirect::Policy::none());
            let builder = match &self.ca_certificates {
                Some(pem) => builder.tls_certs_only(reqwest::Certificate::from_pem_bundle(pem)?),
                None => builder,
            };
            if self.uses_proxy { builder } else { builder.no_proxy() }.build()
        };
        self.client
            .get_or_try_init(build)
            .await
            .map_err(|source| Error::failed(i18n::internal(&source)).with_source(source))
    }

    /// Sends a request, and returns the status and the body. Errors identify the server by `name` and `address`.
    pub async fn send_request(
        &self,
        name: &str,
        address: &str,
        build_request: impl FnOnce(&Client) -> RequestBuilder,
    ) -> Result<(StatusCode, Vec<u8>)> {
        let map_driver_error = |source: reqwest::Error| {
            // The URL can contain a secret.
            let source = source.without_url();
            let error = if source.is_timeout() {
                build_timeout_error(name, address, RESPONSE_TIMEOUT)
            } else {
                build_unreachable_error(name, address, format_root_cause(&source))
            };
            error.with_origin(StoreKind::Http).with_source(source)
        };
        let mut response = build_request(self.get_client().await?).send().await.map_err(map_driver_error)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(map_driver_error)? {
            if body.len() + chunk.len() > MAX_BODY_MEGABYTES << 20 {
                return Err(Error::failed(message::http_too_large(address, MAX_BODY_MEGABYTES)));
            }
            body.extend_from_slice(&chunk);
        }
        Ok((response.status(), body))
    }
}

/// A GET request for `url` with the user and password of `credentials`. A password alone is a bearer token.
pub fn build_authenticated_get(client: &Client, mut url: url::Url, credentials: &Endpoint) -> RequestBuilder {
    // Both fail only for URLs that cannot have a user, which then have none to remove.
    _ = url.set_username("");
    _ = url.set_password(None);
    match (credentials.user(), credentials.password()) {
        (user, None) if user.is_empty() => client.get(url),
        (user, Some(token)) if user.is_empty() => client.get(url).bearer_auth(token),
        (user, password) => client.get(url).basic_auth(user, password),
    }
}

/// The message of the last error in the source chain of `error`.
pub fn format_root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

/// Raises the soft limit on open files, usually 1,024, to the hard limit. Each connection uses a file descriptor.
pub fn raise_open_file_limit() {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum.or(Some(1 << 16));
    // If this fails, the process still works within the current limit.
    _ = setrlimit(Resource::Nofile, limit);
}
