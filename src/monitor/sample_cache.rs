//! Caches the latest samples, to select the campaigns whose stock may be counted twice.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::Sample;
use crate::config::QueueRole;
use crate::domain::{CampaignId, Counter, LedgerTotals, Phase, Timestamp, Units};
use crate::queues::QueueDepth;
use crate::shop::{ResolvedCampaign, Shop};

/// Returns the larger of the unsold units and the stock row, so that a restock does not appear as a surplus over an
/// outdated total.
pub(super) fn get_available_units(ledger: &LedgerTotals) -> Units {
    ledger.unsold_units().max(ledger.remaining.unwrap_or(Units::ZERO))
}

/// The latest samples of a campaign whose sum exceeds its total.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Candidate {
    pub ledger: LedgerTotals,
    counter_units: Units,
    on_sale: Units,
    backlog: u64,
}

#[derive(Default)]
struct SampleTables {
    ledgers: HashMap<CampaignId, LedgerTotals>,
    counters: HashMap<CampaignId, Counter>,
    /// Keyed by the queue's index in the config.
    depths: HashMap<usize, QueueDepth>,
}

/// The latest successful samples of each ledger, counter and queue.
#[derive(Clone, Default)]
pub(super) struct SampleCache(Arc<Mutex<SampleTables>>);

impl SampleCache {
    pub fn record_sample(&self, sample: &Sample) {
        let mut tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        match sample {
            Sample::Ledger(id, Ok(ledger)) => _ = tables.ledgers.insert(id.clone(), *ledger),
            Sample::Queue(index, Ok(depth)) => _ = tables.depths.insert(*index, depth.clone()),
            Sample::Counters(Ok(readings)) => {
                for (id, reading) in readings {
                    match reading.state.as_present() {
                        Some(counter) => tables.counters.insert(id.clone(), *counter),
                        None => tables.counters.remove(id),
                    };
                }
            }
            _ => {}
        }
    }

    /// Returns the cached samples of `campaign` if its counter plus its backlog exceeds its available units.
    pub fn find_candidate(&self, shop: &Shop, campaign: &ResolvedCampaign, now: Timestamp) -> Option<Candidate> {
        // A native ledger rejects every claim beyond its stock.
        if shop.capabilities().enforces_total || campaign.definition.get_phase(now) == Phase::Ended {
            return None;
        }
        let tables = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let id = campaign.id();
        let ledger = *tables.ledgers.get(id)?;
        let counter = tables.counters.get(id)?;
        let is_claim_queue = |index: usize| {
            let config = &shop.queues().as_slice()[index].config;
            config.role == QueueRole::Claims && config.carries_campaign(id)
        };
        let depths = tables.depths.iter().filter(|(index, _)| is_claim_queue(**index));
        let backlog = depths.map(|(_, depth)| depth.get_campaign_backlog(id)).fold(0, u64::saturating_add);
        let on_sale = counter.on_sale.at_least_zero();
        let counter_units = on_sale + counter.parked.unwrap_or(Units::ZERO);
        let is_candidate = counter_units + count_as_units(backlog) > get_available_units(&ledger);
        is_candidate.then_some(Candidate { ledger, counter_units, on_sale, backlog })
    }
}

/// Returns a lower bound on the units in `message_count` messages, each of which claims at least one.
pub(super) fn count_as_units(message_count: u64) -> Units {
    Units(message_count.min(Units::MAX.0.unsigned_abs()).cast_signed())
}
