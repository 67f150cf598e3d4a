//! The requests that each virtual user sends, and the identity that it sends them with.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use reqwest::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::MAX_BUYER_COUNT;
use super::request_template::{RequestTemplate, parse_templates};
use crate::config::{ServeConfig, read_text};
use crate::domain::{CampaignId, Timestamp};
use crate::error::{Error, Result};
use crate::i18n::{self, drill as message};

const MAX_TEMPLATE_FILE_MEGABYTES: u64 = 1;
const MAX_TOKEN_FILE_MEGABYTES: u64 = 256;
/// Lifetime of a signed token. Exceeds `MAX_DURATION_SECONDS`, so that no token expires during a run.
const TOKEN_TTL_SECONDS: i64 = 2 * 3600;

/// Returns an HS256 JWT with `claims`, signed with `secret`.
fn sign_token(secret: &[u8], claims: &Value) -> Result<String> {
    EncodingKey::from_secret(secret)
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::HS256), claims, &key))
        .map_err(|cause| Error::failed(i18n::internal(cause)))
}

/// Reads one token per line from `path`. Strips quotes, and skips a `token` or `tokens` heading.
fn read_tokens(path: &Path) -> Result<Vec<Box<str>>> {
    let contents = read_text(path, MAX_TOKEN_FILE_MEGABYTES)?;
    Ok(contents
        .split(['\n', '\r'])
        .map(|line| line.trim().trim_matches('"'))
        .filter(|line| !line.is_empty())
        .skip_while(|line| matches!(line.to_lowercase().as_str(), "token" | "tokens"))
        // Each buyer uses one token, so further tokens would only use memory.
        .take(MAX_BUYER_COUNT as usize)
        .map(Into::into)
        .collect())
}

/// The source of the values for the `<token>` placeholder.
#[derive(Clone)]
enum TokenSource {
    /// The requests identify the buyer by id only.
    None,
    /// One token per buyer index.
    List(Arc<Vec<Box<str>>>),
    /// A JWT per buyer, with `claims` and the buyer id as `sub`.
    Signed { secret: Arc<[u8]>, claims: Value },
}

/// The placeholder values of one simulated buyer.
pub struct VirtualUser {
    buyer_id: String,
    token: String,
    /// The JSON response to the claim request, for the `<reply.*>` placeholders.
    pub claim_response: Value,
}

/// A claim request, followed by zero or more payment requests.
#[derive(Clone)]
pub struct Scenario {
    templates: Vec<RequestTemplate>,
    token_source: TokenSource,
    /// A substring that the response body of an accepted claim must contain.
    accepted_substring: Option<String>,
    campaign_id: CampaignId,
    /// Seven digits derived from the start time, so that each run uses new buyer ids.
    buyer_id_prefix: i64,
}

/// Prints only the origins, because the templates and tokens contain credentials.
impl std::fmt::Debug for Scenario {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.format_origins())
    }
}

impl Scenario {
    fn new(
        templates: Vec<RequestTemplate>,
        token_source: TokenSource,
        accepted_substring: Option<String>,
        campaign_id: &CampaignId,
    ) -> Self {
        let buyer_id_prefix = Timestamp::now().as_millis() / 1000 % 1_000_000 + 1_000_000;
        Self { templates, token_source, accepted_substring, campaign_id: campaign_id.clone(), buyer_id_prefix }
    }

    /// Loads the requests from `template_path`. `tokens_path` must be set if and only if they use `<token>`.
    pub fn from_files(
        template_path: &Path,
        tokens_path: Option<&Path>,
        accepted_substring: Option<String>,
        campaign_id: &CampaignId,
    ) -> Result<Self> {
        let source = read_text(template_path, MAX_TEMPLATE_FILE_MEGABYTES)?;
        let templates = parse_templates(&source)
            .map_err(|error| Error::invalid_input(message::bad_template(template_path.display(), error.line_number)))?;
        let uses_token = source.contains("<token>");
        let token_source = match tokens_path {
            None if uses_token => return Err(Error::invalid_input(message::needs_tokens())),
            None => TokenSource::None,
            Some(path) => {
                let tokens = read_tokens(path)?;
                if tokens.is_empty() || tokens.iter().any(|token| token.contains(char::is_control)) || !uses_token {
                    return Err(Error::invalid_input(message::bad_tokens(path.display())));
                }
                TokenSource::List(tokens.into())
            }
        };
        Ok(Self::new(templates, token_source, accepted_substring, campaign_id))
    }

    /// Builds the requests for the native sale API at `base_url`, which defaults to `config.listen`.
    /// Includes the payment requests only if `config` has a JWT secret to sign a service token with.
    pub fn for_native_api(config: &ServeConfig, base_url: Option<&str>, campaign_id: &CampaignId) -> Result<Self> {
        let default_url = if config.listen.ip().is_unspecified() {
            format!("http://127.0.0.1:{}", config.listen.port())
        } else {
            format!("http://{}", config.listen)
        };
        let base_url = base_url.unwrap_or(&default_url).trim_end_matches('/');
        let claims_url = format!("{base_url}/campaigns/<campaign>/claims");
        let mut jwt_claims = json!({ "exp": Timestamp::now().as_millis() / 1000 + TOKEN_TTL_SECONDS });
        if let Some(audience) = &config.jwt_audience {
            jwt_claims["aud"] = json!(audience);
        }
        let secret = config.jwt_secret().map_err(Error::invalid_input)?;
        let (identity_header, token_source) = match (&config.buyer_header, secret) {
            (Some(header), _) => (format!("{header}: <buyer>"), TokenSource::None),
            (None, Some(secret)) => (
                "Authorization: Bearer <token>".into(),
                TokenSource::Signed { secret: secret.into(), claims: jwt_claims.clone() },
            ),
            (None, None) => return Err(Error::invalid_input(i18n::config::no_identity())),
        };
        let mut source = format!("POST {claims_url}\n{identity_header}\n");
        if let Some(secret) = secret {
            jwt_claims["role"] = json!("service");
            let service_token = sign_token(secret, &jwt_claims)?;
            source += &format!("###\nGET {claims_url}/<reply.claim>?wait=20s\n{identity_header}\n");
            source += &format!("###\nPOST {claims_url}/<reply.claim>/confirm\nAuthorization: Bearer {service_token}\n");
        }
        let templates = parse_templates(&source).map_err(|_| Error::invalid_input(message::bad_url()))?;
        Ok(Self::new(templates, token_source, None, campaign_id))
    }

    /// Returns the distinct origins that the requests are sent to, as one string.
    pub fn format_origins(&self) -> String {
        i18n::format_list(self.templates.iter().filter_map(RequestTemplate::origin).collect::<BTreeSet<_>>())
    }

    pub fn has_payment_requests(&self) -> bool {
        self.templates.len() > 1
    }

    /// The number of tokens in the token file, or `None` if there is no such file.
    pub fn token_count(&self) -> Option<u32> {
        match &self.token_source {
            // `read_tokens` returns at most `MAX_BUYER_COUNT` tokens.
            TokenSource::List(tokens) => Some(tokens.len() as u32),
            TokenSource::None | TokenSource::Signed { .. } => None,
        }
    }

    /// Returns whether `body`, from a 2xx response, indicates an accepted claim.
    pub fn is_accepted(&self, body: &str) -> bool {
        self.accepted_substring.as_ref().is_none_or(|substring| body.contains(substring))
    }

    pub fn create_user(&self, buyer_index: u32) -> Result<VirtualUser> {
        // The id has only digits, because some shops require numeric buyer ids.
        let buyer_id = format!("{}{buyer_index:07}", self.buyer_id_prefix);
        let token = match &self.token_source {
            TokenSource::None => String::new(),
            TokenSource::List(tokens) => tokens.get(buyer_index as usize).map(ToString::to_string).unwrap_or_default(),
            TokenSource::Signed { secret, claims } => {
                let mut claims = claims.clone();
                claims["sub"] = json!(buyer_id);
                sign_token(secret, &claims)?
            }
        };
        Ok(VirtualUser { buyer_id, token, claim_response: Value::Null })
    }

    fn resolve_placeholder(&self, name: &str, user: &VirtualUser) -> Option<String> {
        match name {
            "campaign" => Some(self.campaign_id.to_string()),
            "buyer" => Some(user.buyer_id.clone()),
            "token" => Some(user.token.clone()),
            _ => {
                let field_path = name.strip_prefix("reply.")?;
                let value = field_path.split('.').try_fold(&user.claim_response, |value, field| value.get(field))?;
                Some(value.as_str().map_or_else(|| value.to_string(), String::from))
            }
        }
    }

    /// Builds request `step_index` for `user`, where 0 is the claim. Returns `None` after the last request.
    pub fn build_request(&self, client: &Client, step_index: usize, user: &VirtualUser) -> Option<RequestBuilder> {
        let template = self.templates.get(step_index)?;
        Some(template.build_request(client, |name| self.resolve_placeholder(name, user)))
    }
}
