//! Reads counters and sold-out flags, with commands that a read-only user may send.

use redis::Pipeline;

use super::AttachedShop;
use crate::config::{CounterSemantics, HolderFormat, NegativeCounterPolicy};
use crate::domain::counter::{DecodeError, JAVA_MAGIC, parse_stored_units};
use crate::domain::evidence::CounterProbe;
use crate::domain::{Counter, CounterState, Timestamp, UndecodableKey, Units};
use crate::error::Result;
use crate::shop::keys::CounterKey;
use crate::shop::{CounterReading, FencingToken, ResolvedCampaign, ShopReader};
use crate::stores::redis::{Replies, ignore_permission_error};

/// Maximum number of counters that one pipeline reads.
const COUNTER_BATCH_SIZE: usize = 200;
/// The reply of `PTTL` for a key that does not exist.
const TTL_KEY_MISSING: i64 = -2;

/// A counter reading, and the sample derived from it.
pub struct CounterSample {
    pub reading: CounterReading,
    /// `None` if the counter is missing or cannot be decoded.
    pub probe: Option<CounterProbe>,
}

/// Returns `key` as Java's default serializer encodes it.
fn encode_java_key(key: &str) -> Vec<u8> {
    [JAVA_MAGIC, b"t", &(key.len() as u16).to_be_bytes(), key.as_bytes()].concat()
}

/// Appends the commands whose replies `decode_counter` consumes.
fn append_counter_commands(commands: &mut Pipeline, counter: &CounterKey) {
    match &counter.field {
        Some(field) => commands.cmd("HGET").arg(&counter.key).arg(field),
        None => commands.cmd("GET").arg(&counter.key),
    };
    commands.cmd("PTTL").arg(&counter.key).cmd("GET").arg(counter.build_parked_key());
    commands.cmd("HMGET").arg(counter.build_guard_key()).arg(&["writes", "moved", "lost"]);
}

impl AttachedShop {
    /// Whether the shop leaves the counter negative after it rejects a claim.
    pub fn stays_below_zero(&self) -> bool {
        self.config()
            .shop
            .counter
            .as_ref()
            .is_some_and(|counter| counter.below_zero == Some(NegativeCounterPolicy::StaysNegative))
    }

    /// Whether the counter stores the sold units instead of the remaining units.
    pub fn counts_sold(&self) -> bool {
        self.config().shop.counter.as_ref().is_some_and(|counter| counter.semantics == CounterSemantics::Sold)
    }

    /// Converts the stored value `raw` to remaining units. Returns `None` if that needs a total that is unknown.
    fn compute_remaining_units(&self, campaign: &ResolvedCampaign, raw: Units) -> Option<Units> {
        if self.counts_sold() { campaign.definition.total.map(|total| total - raw) } else { Some(raw) }
    }

    fn decode_counter(
        &self,
        replies: &mut Replies,
        campaign: &ResolvedCampaign,
        counter: &CounterKey,
    ) -> Result<CounterReading> {
        let stored = replies.parse_next_unless_wrong_type::<Option<Vec<u8>>>()?;
        let ttl = replies.parse_next::<i64>()?;
        // A user whose ACL covers only the shop's keys can still monitor it, but cannot read the parked and guard keys.
        let parked_reply = ignore_permission_error(replies.parse_next::<Option<i64>>())?;
        let is_parked_key_denied = parked_reply.is_none();
        let parked = parked_reply.flatten().map(Units);
        let (writes, moved, lost): (Option<String>, Option<i64>, Option<i64>) =
            ignore_permission_error(replies.parse_next())?.unwrap_or_default();
        let to_unreadable_state =
            |cause| CounterState::Unreadable(UndecodableKey { key: counter.format_label(), cause });
        let state = match stored.map(|stored| stored.as_deref().map(parse_stored_units)) {
            None => to_unreadable_state(DecodeError::WrongType),
            Some(None) if counter.field.is_some() && ttl == TTL_KEY_MISSING => CounterState::HashMissing,
            Some(None) => CounterState::Missing,
            Some(Some(Err(cause))) => to_unreadable_state(cause),
            Some(Some(Ok(raw))) => match self.compute_remaining_units(campaign, raw) {
                None => CounterState::NeedsTotal(raw),
                Some(remaining) => {
                    let on_sale = if self.stays_below_zero() { remaining.at_least_zero() } else { remaining };
                    CounterState::Present(Counter { raw, on_sale, parked, expires_at: Timestamp::now().add_ttl(ttl) })
                }
            },
        };
        let to_units = |number: Option<i64>| Units(number.unwrap_or_default());
        let may_be_paused = is_parked_key_denied && state.units().is_some_and(|units| !units.is_positive());
        Ok(CounterReading {
            may_be_paused,
            state,
            fencing_token: FencingToken::new(writes.unwrap_or_default()),
            net_adjustment: to_units(moved),
            lost_units: to_units(lost),
        })
    }

    /// Returns one reading for each of `campaigns` that has a counter key.
    pub async fn read_counter_batches(&self, campaigns: &[&ResolvedCampaign]) -> Result<Vec<CounterReading>> {
        let counters: Vec<_> =
            campaigns.iter().filter_map(|campaign| Some((*campaign, campaign.keys.counter.as_ref()?))).collect();
        let mut readings = Vec::new();
        for batch in counters.chunks(COUNTER_BATCH_SIZE) {
            let mut commands = redis::pipe();
            batch.iter().for_each(|(_, counter)| append_counter_commands(&mut commands, counter));
            let mut replies = self.require_redis()?.read_in_any_order(commands).await?;
            for (campaign, counter) in batch {
                readings.push(self.decode_counter(&mut replies, campaign, counter)?);
            }
        }
        Ok(readings)
    }

    /// Reads the counter of `campaign`. If it is missing, checks whether a serializer has encoded its key.
    pub async fn read_and_diagnose_counter(&self, campaign: &ResolvedCampaign) -> Result<Option<CounterReading>> {
        let (Some(mut reading), Some(counter)) = (self.read_counters(&[campaign]).await?.pop(), &campaign.keys.counter)
        else {
            return Ok(None);
        };
        if reading.state.is_missing() {
            let mut commands = redis::pipe();
            commands.cmd("EXISTS").arg(encode_java_key(&counter.key)).cmd("EXISTS").arg(format!("\"{}\"", counter.key));
            if let Some(field) = &counter.field {
                commands.cmd("HEXISTS").arg(&counter.key).arg(encode_java_key(field));
            }
            let mut replies = self.require_redis()?.read_in_order(commands).await?;
            for cause in [DecodeError::JavaKey, DecodeError::QuotedKey, DecodeError::JavaKey] {
                if ignore_permission_error(replies.parse_next::<Option<bool>>())?.flatten() == Some(true) {
                    reading.state = CounterState::Unreadable(UndecodableKey { key: counter.format_label(), cause });
                }
            }
        }
        Ok(Some(reading))
    }

    /// Reads the counter, and the size of a holder set if that is equal immediately before and after.
    /// Returns `None` if no counter is mapped.
    pub async fn sample_counter(&self, campaign: &ResolvedCampaign) -> Result<Option<CounterSample>> {
        let Some(counter) = &campaign.keys.counter else { return Ok(None) };
        let holder_set = campaign.keys.holders.as_ref().filter(|holders| holders.form == HolderFormat::Set);
        let mut commands = redis::pipe();
        holder_set.iter().for_each(|holder_set| _ = commands.cmd("SCARD").arg(&holder_set.prefix));
        append_counter_commands(&mut commands, counter);
        holder_set.iter().for_each(|holder_set| _ = commands.cmd("SCARD").arg(&holder_set.prefix));
        let mut replies = self.require_redis()?.read_in_order(commands).await?;
        let take_set_size =
            |replies: &mut Replies| holder_set.map_or(Ok(None), |_| replies.parse_next_unless_wrong_type::<i64>());
        let size_before = take_set_size(&mut replies)?;
        let reading = self.decode_counter(&mut replies, campaign, counter)?;
        let size_after = take_set_size(&mut replies)?;
        let holders = size_before.filter(|_| size_before == size_after).map(Units);
        let probe = reading
            .state
            .units()
            .map(|counter| CounterProbe { counter: counter.at_least_zero(), holder_count: holders });
        Ok(Some(CounterSample { reading, probe }))
    }

    /// Returns the keys of `campaign` that will expire, and when. Per-buyer keys are excluded.
    pub async fn read_campaign_expiries(&self, campaign: &ResolvedCampaign) -> Result<Vec<(String, Timestamp)>> {
        let counter =
            campaign.keys.counter.iter().flat_map(|counter| [counter.key.clone(), counter.build_parked_key()]);
        let keys: Vec<_> = counter
            .chain(campaign.keys.holders.iter().filter_map(|holders| holders.get_shared_key().cloned()))
            .collect();
        self.read_expiries(keys).await
    }

    /// Returns those of `keys` that will expire, and when.
    pub async fn read_expiries(&self, keys: Vec<String>) -> Result<Vec<(String, Timestamp)>> {
        let mut commands = redis::pipe();
        keys.iter().for_each(|key| _ = commands.cmd("PTTL").arg(key));
        let mut replies = self.require_redis()?.read_in_any_order(commands).await?;
        let mut expiries = Vec::new();
        for key in keys {
            let expiry = ignore_permission_error(replies.parse_next())?.and_then(|ttl| Timestamp::now().add_ttl(ttl));
            expiries.extend(expiry.map(|expiry| (key, expiry)));
        }
        Ok(expiries)
    }

    /// Returns the keys of the sold-out flags that are set.
    pub async fn read_sold_out_flags(&self, campaign: &ResolvedCampaign) -> Result<Vec<String>> {
        let mut flag_keys = Vec::new();
        for (key, flag) in campaign.keys.sold_out.iter().zip(&self.config().shop.sold_out) {
            let is_set = match &flag.value {
                None => self.require_redis()?.read(redis::cmd("EXISTS").arg(key)).await?,
                Some(value) => {
                    self.require_redis()?.read::<Option<Vec<u8>>>(redis::cmd("GET").arg(key)).await?.as_deref()
                        == Some(value.as_bytes())
                }
            };
            flag_keys.extend(is_set.then(|| key.clone()));
        }
        Ok(flag_keys)
    }
}
