//! Claims, their ids, and the text encoding that Redis, the queues and the outbox share.

use std::borrow::Cow;
use std::str::Utf8Chunk;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use aws_lc_rs::digest::{Context, SHA256};
use ulid::{ULID_LEN, Ulid};

use crate::domain::{self, BuyerId, CampaignId, OrderId, Timestamp, Units};

pub const MAX_QUANTITY: Units = Units(1_000_000);
const MAX_BUYER_ID_BYTES: usize = 128;
const MAX_CLAIM_ID_BYTES: usize = 40;

/// One buyer's request for some units. Its `id` is also the id of the order that it becomes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Claim {
    pub id: OrderId,
    pub buyer: BuyerId,
    pub quantity: Units,
}

/// Whether `id` fits the ledger column and stays distinct from other ids when it is trimmed or printed.
pub fn is_valid_buyer_id(id: &str) -> bool {
    (1..=MAX_BUYER_ID_BYTES).contains(&id.len()) && id.trim() == id && !id.contains(char::is_control)
}

/// Decodes `bytes` as UTF-8. Invalid sequences become a control character, which makes the claim invalid. U+FFFD is
/// not used, because it would yield the valid id of a different buyer.
pub(super) fn decode_stored_text(bytes: &[u8]) -> Cow<'_, str> {
    let replace_invalid =
        |chunk: Utf8Chunk<'_>| [chunk.valid(), if chunk.invalid().is_empty() { "" } else { "\x1a" }].concat();
    str::from_utf8(bytes).map_or_else(|_| bytes.utf8_chunks().map(replace_invalid).collect(), Cow::Borrowed)
}

fn encode_ulid(ulid: Ulid) -> OrderId {
    (&*ulid.array_to_str(&mut [0; ULID_LEN])).into()
}

/// Returns a new ULID. Each process increments the 80-bit random part from its own random start.
pub fn generate_claim_id() -> OrderId {
    static START: LazyLock<u128> = LazyLock::new(rand::random);
    static COUNT: AtomicU64 = AtomicU64::new(0);
    encode_ulid(Ulid::from_parts(
        Timestamp::now().as_millis().unsigned_abs(),
        START.wrapping_add(COUNT.fetch_add(1, Relaxed).into()),
    ))
}

impl Claim {
    pub fn new(buyer: BuyerId, quantity: Units) -> Self {
        Self { id: generate_claim_id(), buyer, quantity }
    }

    /// Derives the claim's id from the request and its idempotency `key`. The same request yields the same claim, and
    /// no other buyer's request can.
    pub fn from_idempotency_key(campaign: &CampaignId, buyer: BuyerId, quantity: Units, key: &[u8]) -> Self {
        let mut hash = Context::new(&SHA256);
        hash.update(format!("{campaign}\n{buyer}\n{}\n", quantity.0).as_bytes());
        hash.update(key);
        // The default is unreachable: a SHA-256 digest is longer than a ULID.
        let prefix = hash.finish().as_ref().first_chunk().copied().unwrap_or_default();
        Self { id: encode_ulid(Ulid::from_bytes(prefix)), buyer, quantity }
    }

    pub fn is_valid_id(id: &str) -> bool {
        // Without an early exit, the compiler vectorizes the check. A reconcile checks millions of ids.
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() | matches!(byte, b'-' | b'_');
        (1..=MAX_CLAIM_ID_BYTES).contains(&id.len())
            && id.bytes().fold(true, |is_valid, byte| is_valid & is_allowed(byte))
    }

    /// Splits a `quantity:id` entry.
    pub fn split_entry(entry: &str) -> Option<(Units, &str)> {
        let (quantity, id) = entry.split_once(':')?;
        Some((Units(quantity.parse().ok()?), id))
    }

    /// Whether `buyer`, `quantity` and `id` are within the limits that the sale API enforces.
    pub fn is_valid(buyer: &str, quantity: Units, id: &str) -> bool {
        is_valid_buyer_id(buyer) && Self::is_valid_id(id) && (Units::ONE..=MAX_QUANTITY).contains(&quantity)
    }

    pub fn parse(buyer: &str, entry: &str) -> Option<Self> {
        let (quantity, id) = Self::split_entry(entry)?;
        Self::is_valid(buyer, quantity, id).then(|| Self { id: id.into(), buyer: buyer.into(), quantity })
    }

    pub fn from_domain_claim(claim: &domain::Claim) -> Option<Self> {
        Some(Self { id: claim.id.clone()?, buyer: claim.buyer.clone(), quantity: claim.units })
    }

    pub fn from_order(order: &domain::Order) -> Option<Self> {
        Some(Self { id: order.id.clone()?, buyer: order.buyer.clone(), quantity: order.quantity })
    }
}

impl From<Claim> for domain::Claim {
    fn from(Claim { id, buyer, quantity }: Claim) -> Self {
        Self { id: Some(id), buyer, units: quantity }
    }
}

/// Encoded claims, two lines for each: the buyer, then the entry `quantity:id`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClaimBatch(pub String);

impl ClaimBatch {
    /// Whether `text` can be a field of a batch. A line break, which only a manual SQL write can put in a row, would
    /// shift every later claim.
    pub fn is_encodable(text: &str) -> bool {
        !text.contains('\n')
    }

    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self(decode_stored_text(bytes).into())
    }

    pub fn push(&mut self, buyer: &str, quantity: Units, id: &str) {
        let separator = if self.0.is_empty() { "" } else { "\n" };
        self.0.extend([separator, buyer, "\n", itoa::Buffer::new().format(quantity.0), ":", id]);
    }

    /// Returns each buyer with its entry. If the line count is odd, the last buyer gets an empty entry.
    pub fn pairs(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut lines = self.0.split('\n').filter(|_| !self.0.is_empty());
        std::iter::from_fn(move || Some((lines.next()?, lines.next().unwrap_or(""))))
    }

    pub fn claims(&self) -> impl Iterator<Item = Claim> {
        self.pairs().filter_map(|(buyer, entry)| Claim::parse(buyer, entry))
    }
}

impl<'a> FromIterator<&'a Claim> for ClaimBatch {
    fn from_iter<I: IntoIterator<Item = &'a Claim>>(claims: I) -> Self {
        let mut batch = Self::default();
        claims.into_iter().for_each(|claim| batch.push(claim.buyer.as_str(), claim.quantity, claim.id.as_str()));
        batch
    }
}
