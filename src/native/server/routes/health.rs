//! `GET /healthz` and `GET /metrics`.

use hyper::StatusCode;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;
use tokio::time::timeout;

use super::RouteResult;
use crate::native::server::Server;
use crate::native::server::circuit_breaker::PROBE_TIMEOUT;
use crate::native::server::response::{ApiError, CACHE_NEVER, build_json_response, with_cache_control};
use crate::runtime::http_server::{Response, build_response};
use crate::runtime::metrics::{METRICS_CONTENT_TYPE, encode_metrics};

pub(super) async fn check_health(server: &Server) -> RouteResult {
    server.campaigns.wait_until_loaded().await?;
    if server.context.breaker.is_open() || server.shutdown.is_cancelled() {
        return Err(ApiError::Unavailable);
    }
    // A Redis that is out of memory or read-only answers the breaker's PING, but refuses claims.
    let writer = server.context.writer.clone();
    let campaigns = server.campaigns.get_snapshot().get_open_campaigns();
    let probe = server.run_on_main_runtime(async move { writer.probe_writes(&campaigns).await });
    timeout(PROBE_TIMEOUT, probe).await.map_err(|_| ApiError::Unavailable)??;
    Ok(with_cache_control(build_json_response(StatusCode::OK, "{\"status\":\"ready\"}".into()), CACHE_NEVER))
}

pub(super) fn get_metrics(server: &Server) -> Response {
    let mut registry = Registry::with_prefix("flashops");
    server.metrics.register_metrics(&mut registry);
    for (name, help, value) in [
        ("requests_in_flight", "Requests being answered", server.admission.in_flight().used_count()),
        ("waiters", "Requests waiting for a claim to settle", server.admission.waiters().used_count()),
        ("breaker_open", "1 while Redis does not answer", server.context.breaker.is_open().into()),
    ] {
        registry.register(name, help, ConstGauge::new(i64::from(value)));
    }
    build_response(StatusCode::OK, METRICS_CONTENT_TYPE, encode_metrics(&registry))
}
