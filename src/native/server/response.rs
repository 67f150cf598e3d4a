//! The API's responses and error codes.

use hyper::StatusCode;
use hyper::header::{CACHE_CONTROL, HeaderValue, RETRY_AFTER, WWW_AUTHENTICATE};

use crate::domain::OrderId;
use crate::runtime::http_server::{Response, build_response};

pub const CACHE_ONE_SECOND: &str = "public, max-age=1";
pub const CACHE_NEVER: &str = "no-store";

/// An error response. Each variant's snake-case name is a released error code and metric label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr, strum::VariantArray, strum::EnumCount)]
#[strum(serialize_all = "snake_case")]
pub enum ApiError {
    SoldOut,
    LimitReached,
    NotStarted,
    Ended,
    Paused,
    Confirmed,
    Released,
    Rejected,
    BadBody,
    BadQuantity,
    BadBuyer,
    BadIdempotencyKey,
    BadWait,
    Unauthorized,
    Blocked,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    Timeout,
    BodyTooLarge,
    RateLimited,
    /// Redis or SQL is unreachable.
    Unavailable,
    NotLoaded,
    Overloaded,
    BacklogFull,
}

impl ApiError {
    pub fn status_code(self) -> StatusCode {
        use ApiError::*;
        match self {
            SoldOut | LimitReached | NotStarted | Ended | Paused | Confirmed | Released | Rejected => {
                StatusCode::CONFLICT
            }
            BadBody | BadQuantity | BadBuyer | BadIdempotencyKey | BadWait => StatusCode::BAD_REQUEST,
            Unauthorized => StatusCode::UNAUTHORIZED,
            Blocked | Forbidden => StatusCode::FORBIDDEN,
            NotFound => StatusCode::NOT_FOUND,
            MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
            Timeout => StatusCode::REQUEST_TIMEOUT,
            BodyTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            RateLimited => StatusCode::TOO_MANY_REQUESTS,
            Unavailable | NotLoaded | Overloaded | BacklogFull => StatusCode::SERVICE_UNAVAILABLE,
        }
    }

    /// Returns the explanation for an error that the caller must correct.
    fn error_message(self) -> Option<&'static str> {
        Some(match self {
            Self::BadBody | Self::BodyTooLarge => {
                "Send no body, or a JSON object with only a quantity, of at most 4 KB."
            }
            Self::BadQuantity => "The quantity must be a whole number from 1 to 1000000.",
            Self::BadBuyer => "A buyer's id is 1 to 128 bytes of UTF-8, with no control characters or outer spaces.",
            Self::BadIdempotencyKey => "Send one Idempotency-Key of 1 to 255 bytes.",
            Self::BadWait => "Write wait like 10s.",
            Self::Unauthorized => {
                "Send a signed, unexpired bearer token with sub and exp, or come through a gateway that is in trusted_proxies."
            }
            Self::Forbidden => "This needs a token whose role is service.",
            _ => return None,
        })
    }

    pub fn into_response(self) -> Response {
        let (message_prefix, message) = self.error_message().map_or(("", ""), |message| ("\",\"message\":\"", message));
        let mut response = build_json_response(
            self.status_code(),
            ["{\"error\":\"", self.into(), message_prefix, message, "\"}"].concat(),
        );
        let extra_header = match self.status_code() {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, "Bearer")),
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, "1")),
            _ => None,
        };
        response.headers_mut().extend(extra_header.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

pub fn build_json_response(status: StatusCode, body: String) -> Response {
    build_response(status, "application/json", body)
}

/// Builds the body `{"claim": id, "status": state}`. A valid claim id needs no JSON escaping.
pub fn build_claim_response(status: StatusCode, id: &OrderId, state: &str) -> Response {
    build_json_response(status, ["{\"claim\":\"", id.as_str(), "\",\"status\":\"", state, "\"}"].concat())
}

pub fn with_cache_control(mut response: Response, policy: &'static str) -> Response {
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static(policy));
    response
}
