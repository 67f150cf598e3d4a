//! Dispatches requests to the routes of `docs/openapi.yaml`.

mod campaigns;
mod claims;
mod health;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use hyper::Method;
use hyper::header::{ALLOW, HeaderValue};

use super::Server;
use super::response::ApiError;
use crate::runtime::http_server::{Request, Response, RuntimeIndex};

type RouteResult = Result<Response, ApiError>;

/// A parsed request path. `campaign_id` is still percent-encoded.
enum Route<'a> {
    Health,
    Metrics,
    ListCampaigns,
    GetCampaign { campaign_id: &'a str },
    CreateClaim { campaign_id: &'a str },
    GetClaim(ClaimPath<'a>),
    CancelClaim(ClaimPath<'a>),
    ConfirmClaim(ClaimPath<'a>),
}

/// The unvalidated ids in `/campaigns/{campaign_id}/claims/{claim_id}`.
#[derive(Clone, Copy)]
struct ClaimPath<'a> {
    campaign_id: &'a str,
    claim_id: &'a str,
}

impl<'a> Route<'a> {
    fn parse(path: &'a str) -> Option<Self> {
        let mut segments = path.trim_end_matches('/').split('/').skip(1);
        Some(match std::array::from_fn::<_, 6, _>(|_| segments.next()) {
            [Some("healthz"), None, ..] => Self::Health,
            [Some("metrics"), None, ..] => Self::Metrics,
            [Some("campaigns"), None, ..] => Self::ListCampaigns,
            [Some("campaigns"), Some(campaign_id), None, ..] => Self::GetCampaign { campaign_id },
            [Some("campaigns"), Some(campaign_id), Some("claims"), None, ..] => Self::CreateClaim { campaign_id },
            [Some("campaigns"), Some(campaign_id), Some("claims"), Some(claim_id), action, None] => {
                let path = ClaimPath { campaign_id, claim_id };
                match action {
                    None => Self::GetClaim(path),
                    Some("cancel") => Self::CancelClaim(path),
                    Some("confirm") => Self::ConfirmClaim(path),
                    Some(_) => return None,
                }
            }
            _ => return None,
        })
    }

    fn is_post(&self) -> bool {
        matches!(self, Self::CreateClaim { .. } | Self::CancelClaim(_) | Self::ConfirmClaim(_))
    }

    fn allows_method(&self, method: &Method) -> bool {
        if self.is_post() { method == Method::POST } else { method == Method::GET || method == Method::HEAD }
    }

    fn build_method_not_allowed(&self) -> Response {
        let allowed_methods = if self.is_post() { "POST" } else { "GET, HEAD" };
        let mut response = ApiError::MethodNotAllowed.into_response();
        response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed_methods));
        response
    }
}

/// Handles the requests of one connection.
pub(super) struct ConnectionHandler {
    server: Arc<Server>,
    peer: IpAddr,
    runtime_index: RuntimeIndex,
}

impl ConnectionHandler {
    pub fn new(server: Arc<Server>, peer: IpAddr, runtime_index: RuntimeIndex) -> Self {
        Self { server, peer, runtime_index }
    }

    pub async fn handle_request(self: Arc<Self>, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let Some(route) = Route::parse(head.uri.path()) else { return ApiError::NotFound.into_response() };
        if !route.allows_method(&head.method) {
            return route.build_method_not_allowed();
        }
        let server = &*self.server;
        let peer = self.peer;
        let headers = &head.headers;
        let result = match route {
            Route::CreateClaim { campaign_id } => {
                let started_at = Instant::now();
                let pending = claims::submit_claim(server, campaign_id, headers, body, peer, self.runtime_index).await;
                // Freed before the wait, so that the next request reuses this memory while it is in the CPU cache.
                drop(head);
                let result = async { pending?.wait_for_response().await }.await;
                server.metrics.record_claim(self.runtime_index, result.as_ref().err().copied(), started_at.elapsed());
                result
            }
            // The other routes are boxed, so that their state does not enlarge the future of a claim request.
            Route::Health => Box::pin(health::check_health(server)).await,
            Route::Metrics => Ok(health::get_metrics(server)),
            Route::ListCampaigns => Box::pin(campaigns::list_campaigns(server)).await,
            Route::GetCampaign { campaign_id } => Box::pin(campaigns::get_campaign(server, campaign_id)).await,
            Route::GetClaim(path) => Box::pin(claims::get_claim(server, path, headers, head.uri.query(), peer)).await,
            Route::CancelClaim(path) => Box::pin(claims::cancel_claim(server, path, headers, peer)).await,
            Route::ConfirmClaim(path) => Box::pin(claims::confirm_claim(server, path, headers, peer)).await,
        };
        result.unwrap_or_else(ApiError::into_response)
    }
}
