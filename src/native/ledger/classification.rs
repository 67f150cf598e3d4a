//! Decides which claims become orders. It enforces the stock and the buyer limit independently of Redis.

use foldhash::HashMap;

use super::campaign_row::{CampaignRow, CampaignStatus};
use super::claim_rows::ClaimRow;
use crate::domain::{BuyerId, OrderId, Units};
use crate::native::Claim;

/// What to do with a claim that has no row yet.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::native) enum RecordMode {
    Settle,
    /// Inserts a released row, so that a late message cannot turn the claim into an order.
    InsertTombstone,
}

/// A redelivery of a live order is in none of the lists.
#[derive(Default)]
pub(super) struct ClassifiedClaims<'a> {
    /// New claims that become orders.
    pub accepted: Vec<&'a Claim>,
    /// New claims that get a rejected or released row.
    pub refused: Vec<&'a Claim>,
    /// Claims whose id already has a row that is not a live order of the same quantity. Redis must not hold them.
    pub stale: Vec<&'a Claim>,
}

/// Classifies `claims` in order, and deducts the accepted units from `campaign.remaining`.
/// `existing_rows` are all rows of the buyers of `claims`.
pub(super) fn classify_claims<'a>(
    campaign: &mut CampaignRow,
    claims: &'a [Claim],
    existing_rows: &'a [ClaimRow],
    mode: RecordMode,
) -> ClassifiedClaims<'a> {
    let mut live_units = HashMap::<&BuyerId, Units>::default();
    // The quantity of each known claim, or `None` if it is not a live order.
    let mut known_claims = HashMap::<(&BuyerId, &OrderId), Option<Units>>::default();
    known_claims.reserve(claims.len());
    for ClaimRow { claim, state } in existing_rows {
        known_claims.insert((&claim.buyer, &claim.id), state.is_live().then_some(claim.quantity));
        *live_units.entry(&claim.buyer).or_default() += if state.is_live() { claim.quantity } else { Units::ZERO };
    }
    let mut classified = ClassifiedClaims::default();
    for claim in claims {
        if let Some(live_quantity) = known_claims.get(&(&claim.buyer, &claim.id)) {
            if *live_quantity != Some(claim.quantity) {
                classified.stale.push(claim);
            }
            continue;
        }
        let buyer_units = live_units.entry(&claim.buyer).or_default();
        let is_within_limits = claim.quantity <= campaign.remaining
            && campaign.definition.buyer_limit.is_none_or(|limit| *buyer_units + claim.quantity <= limit);
        let is_accepted = is_within_limits && mode == RecordMode::Settle && campaign.status != CampaignStatus::Closed;
        known_claims.insert((&claim.buyer, &claim.id), is_accepted.then_some(claim.quantity));
        if is_accepted {
            *buyer_units += claim.quantity;
            campaign.remaining -= claim.quantity;
            classified.accepted.push(claim);
        } else {
            classified.refused.push(claim);
        }
    }
    classified
}

#[cfg(test)]
mod tests {
    use super::super::campaign_row::CampaignDefinition;
    use super::*;
    use crate::domain::OrderState::{Confirmed, Rejected, Released, Unpaid};
    use crate::domain::{OrderState, Timestamp};

    /// Parses `"a1:2"` as the claim `a1` of buyer `a` for two units.
    fn parse_claim(text: &str) -> Claim {
        let (id, quantity) = text.split_once(':').unwrap();
        Claim { id: id.into(), buyer: id[..1].into(), quantity: Units(quantity.parse().unwrap()) }
    }

    /// Classifies `claims` in a campaign with five units left and a buyer limit of three. Returns the accepted,
    /// refused and stale ids, and the remaining units.
    fn classify(stage: CampaignStatus, mode: RecordMode, rows: &[(&str, OrderState)], claims: &str) -> String {
        let terms = CampaignDefinition {
            id: "s1".into(),
            name: None,
            item: None,
            total: Units(10),
            buyer_limit: Some(Units(3)),
            starts_at: Timestamp::from_millis(0),
            ends_at: Timestamp::from_millis(1),
            pay_within: None,
        };
        let mut campaign = CampaignRow {
            definition: terms,
            remaining: Units(5),
            returned: Units::ZERO,
            status: stage,
            is_paused: false,
            pause_token: String::new(),
            version: 1,
            sequence_number: 0,
        };
        let rows: Vec<_> =
            rows.iter().map(|(text, state)| ClaimRow { claim: parse_claim(text), state: *state }).collect();
        let claims: Vec<_> = claims.split(' ').map(parse_claim).collect();
        let ClassifiedClaims { accepted, refused, stale } = classify_claims(&mut campaign, &claims, &rows, mode);
        let join_ids = |claims: Vec<&Claim>| claims.iter().map(|claim| claim.id.as_str()).collect::<Vec<_>>().join(" ");
        format!("[{}] [{}] [{}] {}", join_ids(accepted), join_ids(refused), join_ids(stale), campaign.remaining.0)
    }

    #[test]
    fn settlement_enforces_stock_and_buyer_limit_and_is_idempotent() {
        for (name, rows, claims, expected) in [
            ("exact stock", &[][..], "a1:3 b1:2", "[a1 b1] [] [] 0"),
            ("smaller claim after a refusal", &[], "a1:3 b1:3 c1:2", "[a1 c1] [b1] [] 0"),
            ("buyer limit within a batch", &[], "a1:2 a2:2 a3:1", "[a1 a3] [a2] [] 2"),
            ("live rows count", &[("a1:1", Unpaid), ("a2:2", Confirmed)], "a3:1", "[] [a3] [] 5"),
            ("ended rows do not count", &[("a1:3", Released), ("a2:3", Rejected)], "a3:3", "[a3] [] [] 2"),
            ("redelivered order", &[("a1:2", Confirmed)], "a1:2", "[] [] [] 5"),
            ("redelivered after release", &[("a1:2", Released)], "a1:2", "[] [] [a1] 5"),
            ("same id, other quantity", &[("a1:2", Unpaid)], "a1:1", "[] [] [a1] 5"),
            ("accepted twice in a batch", &[], "a1:1 a1:1", "[a1] [] [] 4"),
            ("refused twice in a batch", &[], "a1:4 a1:4", "[] [a1] [a1] 5"),
        ] {
            assert_eq!(classify(CampaignStatus::Open, RecordMode::Settle, rows, claims), expected, "{name}");
        }
    }

    #[test]
    fn closed_campaign_and_tombstone_mode_accept_no_claim() {
        for (stage, mode, expected) in [
            (CampaignStatus::Closing, RecordMode::Settle, "[b1] [] [] 4"),
            (CampaignStatus::Closed, RecordMode::Settle, "[] [b1] [] 5"),
            (CampaignStatus::Open, RecordMode::InsertTombstone, "[] [b1] [] 5"),
        ] {
            assert_eq!(classify(stage, mode, &[("a1:1", Unpaid)], "a1:1 b1:1"), expected, "{stage:?}");
        }
    }
}
