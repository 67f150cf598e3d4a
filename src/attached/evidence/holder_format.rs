//! Checks that the holders which a scan read are what `[shop.holders]` says they are.

use super::EvidenceCollector;
use crate::domain::counter::{DecodeError, detect_serializer};
use crate::domain::holder::{BuyerUnits, HolderSemantics, HolderWriteTime};
use crate::domain::member_format::UnmatchedIds;
use crate::domain::{LedgerTotals, UndecodableKey, Units};
use crate::error::Result;
use crate::shop::ShopReader;
use crate::shop::keys::{FlagValue, HolderKeys};

/// Maximum number of flags whose value is read.
const FLAG_SAMPLE_SIZE: usize = 100;

fn has_order(units: BuyerUnits) -> bool {
    (units.live + units.released).is_positive()
}

impl EvidenceCollector<'_> {
    fn list_buyers(&self, predicate: impl Fn(BuyerUnits) -> bool + Copy) -> Vec<&[u8]> {
        self.buyer_table.filter_buyers(predicate).map(|(buyer, _)| buyer).collect()
    }

    /// Returns why the holders of the first scan cannot be compared with the orders, if they cannot.
    pub async fn find_holder_format_error(
        &self,
        holders: &HolderKeys,
        holding: HolderSemantics,
        ledger: &LedgerTotals,
    ) -> Option<UndecodableKey> {
        let cause = match self.find_oversized_holder(holding, ledger) {
            Some(cause) => cause,
            None => {
                // The queues are read only to explain a mismatch.
                self.find_member_mismatch(holders, holding, 0)?;
                let (in_flight, _) =
                    self.shop.queues().read_in_flight_claims(self.campaign.id(), false, self.assumptions).await;
                self.find_member_mismatch(holders, holding, in_flight.message_count)?
            }
        };
        Some(UndecodableKey { key: holders.describe(), cause })
    }

    /// Finds a holder whose value exceeds the total. Such a value is an order id or a time, not a number of units.
    fn find_oversized_holder(&self, holding: HolderSemantics, ledger: &LedgerTotals) -> Option<DecodeError> {
        let max_units = holding.counts_units.then(|| ledger.total().units().max(ledger.settled_units()))?;
        let is_oversized = |units: BuyerUnits| units.live.is_positive() && units.held > max_units;
        let (buyer, units) = self
            .buyer_table
            .filter_buyers(is_oversized)
            .next()
            .filter(|_| holding.write_time != HolderWriteTime::Attempted)?;
        Some(DecodeError::NotUnits { buyer: String::from_utf8_lossy(buyer).into_owned(), value: units.held })
    }

    /// Detects holders whose ids have another format than the buyer ids of the orders.
    fn find_member_mismatch(
        &self,
        holders: &HolderKeys,
        holding: HolderSemantics,
        queued_count: u64,
    ) -> Option<DecodeError> {
        let unknown_members = self.list_buyers(|units| units.held.is_positive() && !has_order(units));
        // A serialiser's output has a more specific message of its own.
        if unknown_members.is_empty() || unknown_members.iter().any(|member| detect_serializer(member).is_some()) {
            return None;
        }
        let has_match =
            self.buyer_table.filter_buyers(|units| units.held.is_positive() && has_order(units)).next().is_some();
        let ids = UnmatchedIds {
            unknown_members,
            unheld_buyers: self.list_buyers(|units| units.live.is_positive() && units.held == Units::ZERO),
            // Holders that record every attempt need have no buyer in common with the orders.
            has_match: has_match || holding.write_time == HolderWriteTime::Attempted,
            is_single_key: holders.get_shared_key().is_some(),
            queued_count,
        };
        ids.find_format_mismatch()
    }

    /// Whether a sample of the per-buyer flags has values that flashops cannot reproduce.
    pub async fn has_opaque_flags(&self, holders: &HolderKeys) -> Result<bool> {
        let held = self.buyer_table.filter_buyers(|units| units.held.is_positive() && has_order(units));
        let buyers: Vec<_> = held.map(|(buyer, _)| buyer).take(FLAG_SAMPLE_SIZE).collect();
        Ok(self.shop.read_flag_value(holders, &buyers).await? == FlagValue::Opaque)
    }
}
