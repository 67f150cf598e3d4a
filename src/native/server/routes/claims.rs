//! The routes under `/campaigns/{id}/claims`: create, get, cancel and confirm.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use hyper::header::{HeaderName, HeaderValue};
use hyper::{HeaderMap, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};
use tokio::time::timeout;

use super::{ClaimPath, RouteResult};
use crate::config::parse_duration;
use crate::domain::{OrderId, OrderState, Units};
use crate::native::server::Server;
use crate::native::server::admission::ConcurrencyPermit;
use crate::native::server::authentication::Caller;
use crate::native::server::batch_queue::ClaimResultHandle;
use crate::native::server::campaign_cache::CachedCampaign;
use crate::native::server::response::{ApiError, CACHE_NEVER, build_claim_response, with_cache_control};
use crate::native::server::status_poller::ClaimStatus;
use crate::native::{Claim, ClaimResult, MAX_QUANTITY};
use crate::runtime::http_server::{Response, RuntimeIndex};

static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");
const MAX_BODY_BYTES: usize = 4096;
const MAX_IDEMPOTENCY_KEY_BYTES: usize = 255;
const MAX_LONG_POLL_DURATION: Duration = Duration::from_secs(60);

fn parse_quantity(body: &[u8]) -> Result<Units, ApiError> {
    if body.trim_ascii().is_empty() {
        return Ok(Units::ONE);
    }
    let mut fields: Map<String, Value> = serde_json::from_slice(body).map_err(|_| ApiError::BadBody)?;
    let quantity = fields.remove("quantity").map_or(Some(1), |quantity| quantity.as_i64()).map(Units);
    // A misspelt field would otherwise silently buy one unit.
    if !fields.is_empty() {
        return Err(ApiError::BadBody);
    }
    quantity.filter(|quantity| (Units::ONE..=MAX_QUANTITY).contains(quantity)).ok_or(ApiError::BadQuantity)
}

async fn read_quantity(body: Incoming, client_timeout: Duration) -> Result<Units, ApiError> {
    if body.size_hint().lower() > MAX_BODY_BYTES as u64 {
        return Err(ApiError::BodyTooLarge);
    }
    match timeout(client_timeout, Limited::new(body, MAX_BODY_BYTES).collect()).await {
        Ok(Ok(body)) => parse_quantity(&body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(ApiError::BodyTooLarge),
        Ok(Err(_)) => Err(ApiError::BadBody),
        Err(_) => Err(ApiError::Timeout),
    }
}

fn parse_idempotency_key(headers: &HeaderMap) -> Result<Option<&[u8]>, ApiError> {
    let mut keys = headers.get_all(&IDEMPOTENCY_KEY).into_iter().map(HeaderValue::as_bytes);
    match (keys.next(), keys.next()) {
        (key, None) if key.is_none_or(|key| (1..=MAX_IDEMPOTENCY_KEY_BYTES).contains(&key.len())) => Ok(key),
        _ => Err(ApiError::BadIdempotencyKey),
    }
}

/// Parses the `wait` parameter, in seconds or with a unit. Returns zero if `query` has none.
fn parse_wait(query: Option<&str>) -> Result<Duration, ApiError> {
    let mut parameters = url::form_urlencoded::parse(query.unwrap_or("").as_bytes());
    let Some((_, value)) = parameters.find(|(name, _)| name == "wait") else { return Ok(Duration::ZERO) };
    let wait = value.parse().map(Duration::from_secs).or_else(|_| parse_duration(&value));
    Ok(wait.map_err(|_| ApiError::BadWait)?.min(MAX_LONG_POLL_DURATION))
}

fn parse_claim_id(id: &str) -> Result<OrderId, ApiError> {
    if Claim::is_valid_id(id) { Ok(id.into()) } else { Err(ApiError::NotFound) }
}

/// `state` is `None` for a claim that is not settled yet.
fn build_status_response(id: &OrderId, state: Option<OrderState>) -> Response {
    with_cache_control(build_claim_response(StatusCode::OK, id, state.map_or("queued", OrderState::name)), CACHE_NEVER)
}

struct AuthorizedRequest {
    caller: Caller,
    campaign: Arc<CachedCampaign>,
    client_address: IpAddr,
}

/// Authenticates the caller, finds the campaign and applies the block list, from which a service is exempt.
async fn authorize_request(
    server: &Server,
    campaign_id: &str,
    headers: &HeaderMap,
    peer: IpAddr,
) -> Result<AuthorizedRequest, ApiError> {
    let caller = server.authenticator.authenticate_caller(headers, peer)?;
    let client_address = server.admission.resolve_client_address(headers, peer);
    let campaign = server.campaigns.find_campaign(&percent_decode_str(campaign_id).decode_utf8_lossy()).await?;
    if !caller.is_service && campaign.block_filter.is_blocked(caller.buyer.as_ref(), client_address) {
        return Err(ApiError::Blocked);
    }
    Ok(AuthorizedRequest { caller, campaign, client_address })
}

/// A claim that has been submitted to the batcher and has no result yet.
pub(super) struct PendingClaim<'a> {
    id: OrderId,
    result: ClaimResultHandle,
    campaign: Arc<CachedCampaign>,
    _permit: ConcurrencyPermit<'a>,
}

impl PendingClaim<'_> {
    pub async fn wait_for_response(self) -> RouteResult {
        Err(match self.result.wait().await? {
            ClaimResult::Accepted | ClaimResult::Repeated => {
                return Ok(build_claim_response(StatusCode::ACCEPTED, &self.id, "queued"));
            }
            ClaimResult::SoldOut => ApiError::SoldOut,
            ClaimResult::LimitReached => ApiError::LimitReached,
            ClaimResult::NotStarted => ApiError::NotStarted,
            ClaimResult::Ended => ApiError::Ended,
            ClaimResult::Paused => ApiError::Paused,
            ClaimResult::BacklogFull => ApiError::BacklogFull,
            ClaimResult::KeysMissing => self.campaign.rejection.unwrap_or(ApiError::NotLoaded),
            ClaimResult::Malformed => ApiError::BadBuyer,
        })
    }
}

pub(super) async fn submit_claim<'a>(
    server: &'a Server,
    campaign_id: &str,
    headers: &HeaderMap,
    body: Incoming,
    peer: IpAddr,
    runtime_index: RuntimeIndex,
) -> Result<PendingClaim<'a>, ApiError> {
    // The body is read first, so that a slow client does not hold a concurrency permit.
    let quantity = if body.is_end_stream() {
        Ok(Units::ONE)
    } else {
        Box::pin(read_quantity(body, server.config.client_timeout)).await
    };
    let permit = server.admission.in_flight().try_acquire()?;
    let AuthorizedRequest { caller, campaign, client_address } =
        authorize_request(server, campaign_id, headers, peer).await?;
    let buyer = caller.buyer.ok_or(ApiError::Unauthorized)?;
    let quantity = quantity?;
    let idempotency_key = parse_idempotency_key(headers)?;
    server.admission.check_rate_limits(&buyer, client_address)?;
    let batcher = &campaign.tasks.batcher;
    let claim = match idempotency_key {
        // The sold-out cache is bypassed: only Redis knows whether this repeats an accepted claim.
        Some(key) => Claim::from_idempotency_key(campaign.row.id(), buyer, quantity, key),
        None if batcher.is_sold_out() => return Err(ApiError::SoldOut),
        None => Claim::new(buyer, quantity),
    };
    let result = batcher.submit_claim(runtime_index, &claim);
    Ok(PendingClaim { id: claim.id, result, campaign, _permit: permit })
}

pub(super) async fn get_claim(
    server: &Server,
    path: ClaimPath<'_>,
    headers: &HeaderMap,
    query: Option<&str>,
    peer: IpAddr,
) -> RouteResult {
    let wait = parse_wait(query);
    let is_long_poll = wait.is_ok_and(|wait| !wait.is_zero());
    let limiter = if is_long_poll { server.admission.waiters() } else { server.admission.in_flight() };
    let _permit = limiter.try_acquire()?;
    let AuthorizedRequest { caller, campaign, .. } = authorize_request(server, path.campaign_id, headers, peer).await?;
    let wait = wait?;
    let owner = caller.buyer.filter(|_| !caller.is_service);
    let ClaimStatus { claim, mut state, settlement } =
        campaign.tasks.status_poller.find_claim(parse_claim_id(path.claim_id)?, owner).await?;
    // After a timeout or at shutdown, the claim is reported as still queued.
    if state.is_none()
        && is_long_poll
        && let Some(Ok(Ok(settled_state))) = server.shutdown.run_until_cancelled(timeout(wait, settlement)).await
    {
        state = Some(settled_state);
    }
    Ok(build_status_response(&claim.id, state))
}

pub(super) async fn cancel_claim(
    server: &Server,
    path: ClaimPath<'_>,
    headers: &HeaderMap,
    peer: IpAddr,
) -> RouteResult {
    let _permit = server.admission.in_flight().try_acquire()?;
    let AuthorizedRequest { caller, campaign, .. } = authorize_request(server, path.campaign_id, headers, peer).await?;
    let buyer = caller.buyer.ok_or(ApiError::Unauthorized)?;
    let poller = &campaign.tasks.status_poller;
    let ClaimStatus { claim, mut state, settlement } =
        poller.find_claim(parse_claim_id(path.claim_id)?, Some(buyer.clone())).await?;
    // Stops the poller from polling the ledger for this claim.
    drop(settlement);
    let claim_id = claim.id.clone();
    if matches!(state, None | Some(OrderState::Unpaid)) {
        let writer = server.context.writer.clone();
        let campaign_id = campaign.row.id().clone();
        server.run_on_main_runtime(async move { writer.cancel_claim(&campaign_id, &claim).await }).await?;
        campaign.tasks.batcher.clear_sold_out();
        state = poller.find_claim(claim_id.clone(), Some(buyer)).await?.state;
    }
    if state == Some(OrderState::Confirmed) {
        Err(ApiError::Confirmed)
    } else {
        Ok(build_status_response(&claim_id, state))
    }
}

pub(super) async fn confirm_claim(
    server: &Server,
    path: ClaimPath<'_>,
    headers: &HeaderMap,
    peer: IpAddr,
) -> RouteResult {
    let _permit = server.admission.in_flight().try_acquire()?;
    let AuthorizedRequest { caller, campaign, .. } = authorize_request(server, path.campaign_id, headers, peer).await?;
    if !caller.is_service {
        return Err(ApiError::Forbidden);
    }
    let claim_id = parse_claim_id(path.claim_id)?;
    let writer = server.context.writer.clone();
    let order_id = claim_id.clone();
    match server.run_on_main_runtime(async move { writer.confirm_order(campaign.row.id(), &order_id).await }).await? {
        state @ Some(OrderState::Confirmed) => Ok(build_status_response(&claim_id, state)),
        Some(OrderState::Released) => Err(ApiError::Released),
        Some(OrderState::Rejected) => Err(ApiError::Rejected),
        None => Err(ApiError::NotFound),
        Some(OrderState::Unpaid) => Err(ApiError::Unavailable),
    }
}
