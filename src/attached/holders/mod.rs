//! Reads holders of all four forms, in pages that are small enough not to block Redis.

mod flags;

use super::AttachedShop;
use crate::config::HolderFormat;
use crate::domain::buyer_table::{BuyerRecordBuffer, BuyerTable, ScanPass};
use crate::domain::counter::{DecodeError, parse_stored_units};
use crate::domain::{UndecodableKey, Units};
use crate::error::Result;
use crate::shop::keys::HolderKeys;
use crate::shop::{ResolvedCampaign, ShopReader};
use crate::stores::redis::{SCAN_PAGE_SIZE, ScanEvent, ScanPage, ScanTarget};

/// The result of reading holders. The outer error is a failed request. The inner one is a key that cannot be decoded.
pub type HolderResult<T> = Result<Result<T, UndecodableKey>>;

fn build_decode_error(key: &[u8], cause: DecodeError) -> UndecodableKey {
    UndecodableKey { key: key.escape_ascii().to_string(), cause }
}

/// Parses the value `stored` at `key`. A missing value is zero units.
fn parse_holder_units(key: &[u8], stored: Option<&[u8]>) -> Result<Units, UndecodableKey> {
    stored.map_or(Ok(Units::ZERO), parse_stored_units).map_err(|cause| build_decode_error(key, cause))
}

impl AttachedShop {
    /// Returns the units that each of `buyers` holds, in the same order.
    pub async fn read_held_units(&self, holders: &HolderKeys, buyers: &[&[u8]]) -> HolderResult<Vec<Units>> {
        let redis = self.require_redis()?;
        let key = holders.prefix.as_bytes();
        let mut held = Vec::with_capacity(buyers.len());
        for page in buyers.chunks(SCAN_PAGE_SIZE) {
            let mut commands = redis::pipe();
            match holders.form {
                HolderFormat::Set => _ = commands.cmd("SMISMEMBER").arg(key).arg(page),
                HolderFormat::Hash => _ = commands.cmd("HMGET").arg(key).arg(page),
                HolderFormat::Flag => {
                    page.iter().for_each(|buyer| _ = commands.cmd("EXISTS").arg(holders.build_buyer_key(buyer)))
                }
                HolderFormat::Count => {
                    page.iter().for_each(|buyer| _ = commands.cmd("GET").arg(holders.build_buyer_key(buyer)))
                }
            }
            let mut replies = redis.read_in_any_order(commands).await?;
            let build_type_error = |key: &[u8]| Err(build_decode_error(key, DecodeError::WrongType));
            let mut units = Vec::with_capacity(page.len());
            match holders.form {
                HolderFormat::Set => match replies.parse_next_unless_wrong_type::<Vec<i64>>()? {
                    Some(members) => units.extend(members.into_iter().map(Units).map(Ok)),
                    None => units.push(build_type_error(key)),
                },
                HolderFormat::Hash => match replies.parse_next_unless_wrong_type::<Vec<Option<Vec<u8>>>>()? {
                    Some(values) => units.extend(values.iter().map(|value| parse_holder_units(key, value.as_deref()))),
                    None => units.push(build_type_error(key)),
                },
                HolderFormat::Flag => {
                    for _ in page {
                        units.push(Ok(Units(replies.parse_next()?)));
                    }
                }
                HolderFormat::Count => {
                    for key in page.iter().map(|buyer| holders.build_buyer_key(buyer)) {
                        let stored = replies.parse_next_unless_wrong_type::<Option<Vec<u8>>>()?;
                        units.push(stored.map_or_else(
                            || build_type_error(&key),
                            |stored| parse_holder_units(&key, stored.as_deref()),
                        ));
                    }
                }
            }
            match units.into_iter().collect::<Result<Vec<_>, _>>() {
                Ok(units) => held.extend(units),
                Err(unreadable) => return Ok(Err(unreadable)),
            }
        }
        Ok(Ok(held))
    }

    /// Returns the number of buyers in a holder set or hash, and zero for per-buyer keys.
    pub async fn count_holders(&self, campaign: &ResolvedCampaign) -> Result<Units> {
        let Some(holders) = campaign.keys.holders.as_ref().filter(|holders| holders.get_shared_key().is_some()) else {
            return Ok(Units::ZERO);
        };
        let command = if holders.form == HolderFormat::Set { "SCARD" } else { "HLEN" };
        self.require_redis()?.read(redis::cmd(command).arg(&holders.prefix)).await.map(Units)
    }

    /// Returns whether any holder exists. For per-buyer keys it scans the keyspace.
    pub async fn has_holders(&self, campaign: &ResolvedCampaign) -> Result<bool> {
        let Some(holders) = &campaign.keys.holders else { return Ok(false) };
        let mut buyer_table = BuyerTable::default();
        let mut buffer = buyer_table.create_buffer();
        let is_unreadable = self.scan_holders(campaign, holders, &mut buffer).await?.is_err();
        buyer_table.merge_buffers(ScanPass::First, [buffer]);
        Ok(is_unreadable || buyer_table.filter_buyers(|units| units.held.is_positive()).next().is_some())
    }

    /// Adds every holder to `buffer`. A holder that exists throughout the scan is read at least once.
    pub async fn scan_holders(
        &self,
        campaign: &ResolvedCampaign,
        holders: &HolderKeys,
        buffer: &mut BuyerRecordBuffer,
    ) -> HolderResult<()> {
        let key = holders.prefix.clone();
        let targets = match holders.form {
            HolderFormat::Set => vec![ScanTarget::Set(key)],
            HolderFormat::Hash => vec![ScanTarget::Hash(key)],
            HolderFormat::Flag | HolderFormat::Count => {
                let nodes = self.require_redis()?.list_primaries().await?;
                nodes.into_iter().map(|node| ScanTarget::StringKeys(holders.build_scan_pattern(), node)).collect()
            }
        };
        for target in targets {
            let mut scan = self.require_redis()?.scan(target);
            loop {
                let result = match scan.next().await? {
                    ScanEvent::Page(page) => self.record_holder_page(&page, campaign, holders, buffer).await?,
                    ScanEvent::End => break,
                    ScanEvent::WrongType => Err(build_decode_error(holders.prefix.as_bytes(), DecodeError::WrongType)),
                };
                if result.is_err() {
                    return Ok(result);
                }
            }
        }
        Ok(Ok(()))
    }

    /// Adds the holders in one `page` of a scan to `buffer`.
    async fn record_holder_page(
        &self,
        page: &ScanPage,
        campaign: &ResolvedCampaign,
        holders: &HolderKeys,
        buffer: &mut BuyerRecordBuffer,
    ) -> HolderResult<()> {
        let extract_buyers = || {
            page.iter()
                .filter(|key| !campaign.keys.is_non_holder_key(key))
                .filter_map(|key| holders.extract_buyer_id(key))
        };
        match holders.form {
            HolderFormat::Set => page.iter().for_each(|buyer| buffer.add_holder(buyer, Units::ONE)),
            HolderFormat::Flag => extract_buyers().for_each(|buyer| buffer.add_holder(buyer, Units::ONE)),
            HolderFormat::Hash => {
                return Ok(page.as_chunks().0.iter().try_for_each(|[buyer, stored]| {
                    parse_holder_units(holders.prefix.as_bytes(), Some(stored))
                        .map(|held| buffer.add_holder(buyer, held))
                }));
            }
            HolderFormat::Count => {
                return self.record_buyer_holders(holders, &extract_buyers().collect::<Vec<_>>(), buffer).await;
            }
        }
        Ok(Ok(()))
    }

    /// Reads the holders of `buyers` and adds them to `buffer`.
    pub async fn record_buyer_holders(
        &self,
        holders: &HolderKeys,
        buyers: &[&[u8]],
        buffer: &mut BuyerRecordBuffer,
    ) -> HolderResult<()> {
        let held = self.read_held_units(holders, buyers).await?;
        Ok(held.map(|held| buyers.iter().zip(held).for_each(|(buyer, held)| buffer.add_holder(buyer, held))))
    }
}
