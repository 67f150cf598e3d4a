//! Authenticates a buyer, by JWT or by a header from a trusted proxy, or the payment service, by JWT.

use std::net::IpAddr;

use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName};
use ipnet::IpNet;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::Deserialize;
use serde_json::Value;

use super::response::ApiError;
use crate::config::ServeConfig;
use crate::domain::BuyerId;
use crate::error::{Error, Result};
use crate::i18n;
use crate::native::is_valid_buyer_id;

/// Headers that a proxy adds to a request that it forwards.
const FORWARDING_HEADERS: [&str; 6] =
    ["x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-real-ip", "forwarded", "via"];

struct TokenVerifier {
    key: DecodingKey,
    validation: Validation,
}

pub struct Authenticator {
    token_verifier: Option<TokenVerifier>,
    buyer_header: Option<HeaderName>,
    /// The trusted address ranges. With `buyer_header`, it is empty only if the server listens on loopback.
    trusted_proxies: Vec<IpNet>,
}

pub struct Caller {
    pub buyer: Option<BuyerId>,
    pub is_service: bool,
}

#[derive(Deserialize)]
struct TokenClaims {
    #[serde(default)]
    sub: Value,
    #[serde(default)]
    role: Value,
}

fn parse_buyer_id(id: &str) -> Result<BuyerId, ApiError> {
    if is_valid_buyer_id(id) { Ok(id.into()) } else { Err(ApiError::BadBuyer) }
}

impl Authenticator {
    pub fn new(config: &ServeConfig) -> Result<Self> {
        config.find_authentication_error().map_or(Ok(()), |message| Err(Error::invalid_input(message)))?;
        let mut validation = Validation::new(Algorithm::HS256);
        validation.leeway = 0;
        validation.validate_nbf = true;
        if let Some(audience) = &config.jwt_audience {
            validation.set_audience(&[audience]);
            validation.set_required_spec_claims(&["exp", "aud"]);
        }
        let key = config.jwt_secret().map_err(Error::invalid_input)?.map(DecodingKey::from_secret).transpose();
        Ok(Self {
            token_verifier: key
                .map_err(|cause| Error::invalid_input(i18n::internal(cause)))?
                .map(|key| TokenVerifier { key, validation }),
            // Config validation has already rejected an invalid header name.
            buyer_header: config.buyer_header.as_ref().and_then(|name| name.parse().ok()),
            trusted_proxies: config.trusted_proxies.clone(),
        })
    }

    /// Returns the claims of the bearer token, or `None` if it is absent or invalid.
    fn verify_token(&self, headers: &HeaderMap) -> Option<TokenClaims> {
        let TokenVerifier { key, validation } = self.token_verifier.as_ref()?;
        let (scheme, token) = headers.get(AUTHORIZATION)?.as_bytes().split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then_some(())?;
        jsonwebtoken::decode(token.trim_ascii(), key, validation).ok().map(|data| data.claims)
    }

    /// Without `trusted_proxies`, only a local client that connects directly may name a buyer. A local proxy
    /// may be passing on a remote client's header.
    fn is_trusted_peer(&self, headers: &HeaderMap, peer: IpAddr) -> bool {
        if self.trusted_proxies.is_empty() {
            peer.is_loopback() && !FORWARDING_HEADERS.iter().any(|name| headers.contains_key(*name))
        } else {
            self.trusted_proxies.iter().any(|range| range.contains(&peer))
        }
    }

    /// Returns the buyer in `buyer_header`, if `peer` is trusted to set that header.
    fn read_buyer_header(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Option<BuyerId>, ApiError> {
        let header = self.buyer_header.iter().filter(|_| self.is_trusted_peer(headers, peer));
        let mut values = header.flat_map(|name| headers.get_all(name));
        match (values.next().filter(|value| !value.is_empty()), values.next()) {
            (None, None) => Ok(None),
            (Some(value), None) => {
                parse_buyer_id(str::from_utf8(value.as_bytes()).map_err(|_| ApiError::BadBuyer)?).map(Some)
            }
            // The header occurs more than once, so one value came from the client.
            _ => Err(ApiError::BadBuyer),
        }
    }

    pub fn authenticate_caller(&self, headers: &HeaderMap, peer: IpAddr) -> Result<Caller, ApiError> {
        let header_buyer = self.read_buyer_header(headers, peer)?;
        let token = self.verify_token(headers);
        let is_service = token.as_ref().is_some_and(|claims| claims.role == "service");
        let buyer = match (header_buyer, token.map(|claims| claims.sub)) {
            (Some(buyer), _) => Some(buyer),
            (_, Some(Value::String(id))) if !id.is_empty() => Some(parse_buyer_id(&id)?),
            (_, Some(Value::Number(id))) if !id.is_f64() => Some(parse_buyer_id(&id.to_string())?),
            _ if is_service => None,
            _ => return Err(ApiError::Unauthorized),
        };
        Ok(Caller { buyer, is_service })
    }
}
