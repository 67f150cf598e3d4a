//! A queued message. Only the fields that the config maps are displayed, because a body can hold personal data.

use serde::Serialize;
use serde_json::Value;

use crate::config::{MessageFieldNames, QueueConfig};
use crate::domain::counter::{DecodeError, detect_serializer};
use crate::domain::{BuyerId, CampaignId, OrderId, Units};
use crate::i18n::{format_or_dash, label};
use crate::state::compute_digest;

#[derive(Clone, PartialEq, Eq, Serialize)]
pub struct Message {
    /// The stream entry id or the job id, or otherwise a digest of the body.
    pub id: String,
    pub campaign: Option<CampaignId>,
    pub buyer: Option<BuyerId>,
    pub order: Option<OrderId>,
    pub quantity: Units,
    /// Whether a consumer has received it.
    #[serde(skip)]
    pub(super) is_delivered: bool,
    /// The alternating field names and values of a stream entry, or otherwise only the body.
    #[serde(skip)]
    pub(super) parts: Vec<Vec<u8>>,
}

impl std::fmt::Debug for Message {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Message").field("id", &self.id).finish_non_exhaustive()
    }
}

/// Returns the string or integer at `path`, such as `user.id`. Returns `None` if there is none, or `body` is not JSON.
fn find_json_field(body: &[u8], path: &str) -> Option<String> {
    let document: Value = serde_json::from_slice(body).ok()?;
    match path.split('.').try_fold(&document, |value, name| value.get(name))? {
        Value::String(text) => Some(text.clone()),
        // A number that exceeds 64 bits has been rounded, and would be a different id.
        Value::Number(number) if !number.is_f64() => Some(number.to_string()),
        _ => None,
    }
}

impl Message {
    pub(super) fn from_body(body: Vec<u8>, fields: &MessageFieldNames, is_delivered: bool) -> Self {
        let id = compute_digest(&[&body])[..12].to_owned();
        Self::new(id, vec![body], fields, is_delivered, |parts, path| find_json_field(&parts[0], path))
    }

    /// Each of `fields` is a field of the entry, or a path into the JSON value of any field.
    pub(super) fn from_stream_entry(
        id: String,
        parts: Vec<Vec<u8>>,
        fields: &MessageFieldNames,
        is_delivered: bool,
    ) -> Self {
        Self::new(id, parts, fields, is_delivered, |parts, path| {
            let pairs = parts.as_chunks::<2>().0;
            let pair = pairs.iter().find(|[name, _]| name == path.as_bytes());
            let direct_value = pair.and_then(|[_, value]| match detect_serializer(value) {
                None => String::from_utf8(value.clone()).ok(),
                Some(DecodeError::QuotedValue) => serde_json::from_slice(value).ok(),
                Some(_) => None,
            });
            direct_value.or_else(|| pairs.iter().find_map(|[_, value]| find_json_field(value, path)))
        })
    }

    fn new(
        id: String,
        parts: Vec<Vec<u8>>,
        fields: &MessageFieldNames,
        is_delivered: bool,
        find_field: fn(&[Vec<u8>], &str) -> Option<String>,
    ) -> Self {
        let get_field = |path: &Option<String>| find_field(&parts, path.as_ref()?);
        Self {
            id,
            campaign: get_field(&fields.campaign).as_deref().map(Into::into),
            buyer: get_field(&fields.buyer).as_deref().map(Into::into),
            order: get_field(&fields.order).as_deref().map(Into::into),
            // A missing or invalid quantity counts as one unit.
            quantity: get_field(&fields.quantity)
                .and_then(|text| text.parse().ok())
                .map_or(Units::ONE, Units)
                .max(Units::ONE),
            is_delivered,
            parts,
        }
    }

    /// Sets a missing campaign to the only campaign of `queue`, if it has only one.
    pub(super) fn with_default_campaign(self, queue: &QueueConfig) -> Self {
        Self { campaign: self.campaign.or_else(|| queue.get_single_campaign().cloned()), ..self }
    }

    pub fn get_column_headers() -> [String; 5] {
        [label::message(), label::campaign(), label::buyer(), label::order(), label::units()]
    }

    pub fn format_cells(&self) -> [String; 5] {
        [
            self.id.clone(),
            format_or_dash(self.campaign.as_ref()),
            format_or_dash(self.buyer.as_ref()),
            format_or_dash(self.order.as_ref()),
            self.quantity.to_string(),
        ]
    }

    /// The whole message as JSON, for the state store. A part that is not UTF-8 is an array of bytes.
    pub(super) fn to_archive(&self) -> Value {
        let encode_part =
            |bytes: &Vec<u8>| str::from_utf8(bytes).map_or_else(|_| Value::from(bytes.clone()), Value::from);
        serde_json::json!({ "id": self.id, "parts": self.parts.iter().map(encode_part).collect::<Vec<_>>() })
    }
}
