//! Extends the expiry of a campaign's keys.

use std::sync::LazyLock;
use std::time::Duration;

use futures_util::future::try_join_all;
use redis::Script;

use super::preload::compute_default_ttl;
use crate::audit::{StepResult, WritePermit};
use crate::domain::Timestamp;
use crate::error::Result;
use crate::i18n::{self, op as message};
use crate::shop::{ResolvedCampaign, ShopBackend};

static EXTEND_SCRIPT: LazyLock<Script> = LazyLock::new(|| Script::new(include_str!("lua/extend.lua")));
/// The number of keys that are extended concurrently.
const BATCH_SIZE: usize = 500;

async fn extend_key(shop: &dyn ShopBackend, _permit: &WritePermit, key: &str, ttl: Duration) -> Result<bool> {
    shop.require_redis()?.run_script(EXTEND_SCRIPT.key(key).arg(ttl.as_millis().to_string())).await
}

/// Extends each of `keys`, given with its current expiry, to the campaign's default TTL.
pub async fn extend_expiry(
    shop: &dyn ShopBackend,
    permit: &WritePermit,
    campaign: &ResolvedCampaign,
    keys: &[(String, Timestamp)],
) -> Result<StepResult> {
    // Without an end time the TTL is 0, for which the script changes no key.
    let ttl = compute_default_ttl(campaign).unwrap_or_default();
    let zone = shop.config().get_time_zone();
    for batch in keys.chunks(BATCH_SIZE) {
        try_join_all(batch.iter().map(|(key, _)| extend_key(shop, permit, key, ttl)).collect::<Vec<_>>()).await?;
    }
    let format_expiry =
        |at: Option<_>| message::expires_at(i18n::format_or_unknown(at.map(|at| i18n::format_date_time(at, zone))));
    let before = format_expiry(keys.iter().map(|(_, expires_at)| *expires_at).min());
    let after = format_expiry(campaign.definition.get_key_expiry());
    Ok(StepResult::done(message::extended(i18n::format_key_count(keys.len())), before, after))
}
