//! Encodes Prometheus metrics in the OpenMetrics text format, and serves them at `/metrics`.

use std::time::Duration;

use hyper::header::{ALLOW, HeaderValue};
use hyper::{Method, StatusCode};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;

use super::http_server::{self, Request, Response, build_response};

pub const METRICS_CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
/// Longer than the usual scrape intervals, so that a scraper can reuse its connection.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(90);

pub fn encode_metrics(registry: &Registry) -> String {
    let mut text = String::new();
    // Writing to a `String` cannot fail.
    _ = prometheus_client::encoding::text::encode(&mut text, registry);
    text
}

async fn handle_request<F: Future<Output = String>>(request: Request, render: impl Fn() -> F) -> Response {
    let mut response = Response::default();
    if request.uri().path() != "/metrics" {
        *response.status_mut() = StatusCode::NOT_FOUND;
    } else if matches!(*request.method(), Method::GET | Method::HEAD) {
        response = build_response(StatusCode::OK, METRICS_CONTENT_TYPE, render().await);
    } else {
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        response.headers_mut().insert(ALLOW, HeaderValue::from_static("GET,HEAD"));
    }
    response
}

/// Serves the text that `render` returns at `GET /metrics`, until this future is dropped.
pub async fn serve_metrics<F>(listener: TcpListener, render: impl Fn() -> F + Clone + Send + Sync + 'static)
where
    F: Future<Output = String> + Send + 'static,
{
    let shutdown = CancellationToken::new();
    let _close_connections = shutdown.clone().drop_guard();
    let handler = move |request| handle_request(request, render.clone());
    http_server::serve(listener, &[Handle::current()], CLIENT_TIMEOUT, shutdown, |_, _| handler.clone()).await;
}
