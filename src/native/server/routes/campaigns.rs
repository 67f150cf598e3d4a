//! `GET /campaigns` and `GET /campaigns/{id}`.

use hyper::StatusCode;
use percent_encoding::percent_decode_str;

use super::RouteResult;
use crate::domain::Timestamp;
use crate::native::server::Server;
use crate::native::server::response::{CACHE_ONE_SECOND, build_json_response, with_cache_control};
use crate::runtime::http_server::Response;

/// Builds a JSON object from `fields`, an encoded object without its braces, and `server_time`.
fn build_response_with_time(fields: &str, server_time: Timestamp) -> Response {
    let body = format!("{{{fields},\"server_time\":\"{}\"}}", server_time.to_rfc3339());
    with_cache_control(build_json_response(StatusCode::OK, body), CACHE_ONE_SECOND)
}

pub(super) async fn list_campaigns(server: &Server) -> RouteResult {
    let _permit = server.admission.in_flight().try_acquire()?;
    let snapshot = server.campaigns.wait_until_loaded().await?;
    Ok(build_response_with_time(&format!("\"campaigns\":{}", snapshot.list_json()), snapshot.get_time()))
}

pub(super) async fn get_campaign(server: &Server, campaign_id: &str) -> RouteResult {
    let _permit = server.admission.in_flight().try_acquire()?;
    let campaign = server.campaigns.find_campaign(&percent_decode_str(campaign_id).decode_utf8_lossy()).await?;
    let fields = campaign.details_json.trim_matches(['{', '}']);
    Ok(build_response_with_time(fields, server.campaigns.get_snapshot().get_time()))
}
