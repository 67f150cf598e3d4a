//! Schedules the order scans. A scan is the only expensive read, so one runs at a time, and the delay after it is
//! proportional to its duration.

use std::cmp::Reverse;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::{Instant, sleep};

use super::Sample;
use super::context::{CollectorContext, TICK};
use crate::domain::{CampaignId, Phase, Timestamp};
use crate::error::ErrorKind;
use crate::shop::ResolvedCampaign;

/// The delay after a scan as a multiple of its duration, which limits scans to 2% of one connection.
const IDLE_FACTOR: u32 = 50;
/// Replaces `IDLE_FACTOR` until every campaign has been scanned once.
const INITIAL_IDLE_FACTOR: u32 = 3;
const MAX_DELAY: Duration = Duration::from_secs(300);
/// The scan interval of unchanged campaigns is at least this duration times the number of campaigns.
const IDLE_INTERVAL_PER_CAMPAIGN: Duration = Duration::from_millis(500);

/// The last order scan of one campaign.
struct ScanRecord {
    started_at: Instant,
    /// Whether the scan failed or followed a change. One more scan follows the last change.
    needs_rescan: bool,
}

/// The priority of a scan that is due. Fields compare in declaration order, and the greatest value runs first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ScanPriority {
    overdue: Duration,
    is_focused: bool,
    phase: Reverse<Phase>,
}

/// Scans the orders of one campaign at a time. An unchanged campaign is scanned at most once per `min_idle_interval`.
pub(super) async fn run_scan_loop(context: CollectorContext, min_idle_interval: Duration) {
    let mut records = HashMap::<CampaignId, ScanRecord>::default();
    loop {
        let campaigns = context.campaign_list.borrow().clone();
        let focus = context.focus.borrow().clone();
        let now = Timestamp::now();
        let idle_interval = min_idle_interval.max(IDLE_INTERVAL_PER_CAMPAIGN * campaigns.len() as u32);
        let next = context.changed_campaigns.with_lock(|changed_ids| {
            let get_priority = |campaign: &ResolvedCampaign| {
                let is_focused = focus.as_ref() == Some(campaign.id());
                let overdue = match records.get(campaign.id()) {
                    None => Duration::MAX,
                    Some(record) if is_focused => record.started_at.elapsed().checked_sub(TICK)?,
                    Some(record) if record.needs_rescan || changed_ids.contains(campaign.id()) => {
                        record.started_at.elapsed().checked_sub(2 * TICK)?
                    }
                    Some(record) if record.started_at.elapsed() >= idle_interval => Duration::ZERO,
                    Some(_) => return None,
                };
                // The focused campaign must not wait until every other campaign has had its first scan.
                let overdue = if is_focused && overdue > 2 * TICK { Duration::MAX } else { overdue };
                Some(ScanPriority { overdue, is_focused, phase: Reverse(campaign.definition.get_phase(now)) })
            };
            // `max_by_key` returns the last of equal elements, so reversing selects the lowest id.
            let next = campaigns
                .iter()
                .rev()
                .filter_map(|campaign| Some((get_priority(campaign)?, campaign)))
                .max_by_key(|(priority, _)| *priority);
            next.map(|(_, campaign)| (campaign, changed_ids.remove(campaign.id())))
        });
        let Some((campaign, has_changed)) = next else {
            sleep(TICK / if campaigns.is_empty() { 20 } else { 2 }).await;
            continue;
        };
        let started_at = Instant::now();
        let ledger = context.shop.ledger().sum_orders(campaign).await;
        records.insert(campaign.id().clone(), ScanRecord { started_at, needs_rescan: has_changed || ledger.is_err() });
        let idle_factor = if records.len() < campaigns.len() { INITIAL_IDLE_FACTOR } else { IDLE_FACTOR };
        let delay = match &ledger {
            Err(error) if error.kind == ErrorKind::Unreachable => TICK,
            _ => (started_at.elapsed() * idle_factor).min(MAX_DELAY),
        };
        context.send_sample(Sample::Ledger(campaign.id().clone(), ledger), idle_interval + 2 * delay).await;
        sleep(delay).await;
    }
}
